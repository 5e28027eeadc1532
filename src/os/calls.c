/*
 * calls.c
 *	  Find out which system calls this server may make, and load libnuma.
 *
 * A seccomp filter can answer a call by killing the process, and some versions
 * of libnuma make such calls as they load.  So the library is not linked, and
 * under a filter each step is first rehearsed in a child.  The postmaster does
 * this once; all other processes inherit the filter and the answers alike.
 * Without preloading a backend does it, and the postmaster never sees the child.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/ipc.h"

#include "os/os.h"

/* A step to rehearse other than a call. */
#define LOAD_LIBNUMA NP_NUM_CALLS

NpLibnuma np_libnuma;

static int outcome[NP_NUM_CALLS]; /* as np_call_obstacle() returns it */
static bool filtered;

static const struct
{
	const char *name;
	long number;
} calls[NP_NUM_CALLS] = {
	[NP_CALL_MBIND] = {"mbind", SYS_mbind},
	[NP_CALL_GET_MEMPOLICY] = {"get_mempolicy", SYS_get_mempolicy},
	[NP_CALL_SET_MEMPOLICY] = {"set_mempolicy", SYS_set_mempolicy},
	[NP_CALL_MOVE_PAGES] = {"move_pages", SYS_move_pages},
	[NP_CALL_MINCORE] = {"mincore", SYS_mincore},
	[NP_CALL_MREMAP] = {"mremap", SYS_mremap},
	[NP_CALL_MADVISE] = {"madvise", SYS_madvise},
	[NP_CALL_MLOCK] = {"mlock", SYS_mlock},
	[NP_CALL_GETCPU] = {"getcpu", SYS_getcpu},
	[NP_CALL_GETAFFINITY] = {"sched_getaffinity", SYS_sched_getaffinity},
	[NP_CALL_SETAFFINITY] = {"sched_setaffinity", SYS_sched_setaffinity},
};

/*
 * A call's first argument in a probe.  The others are 0, which makes a range or a
 * mask empty.  That is not enough where the call is about the caller as a whole: to
 * RHEL 9, an empty CPU mask means "forget the mask".  Those calls get a policy or a
 * pid that cannot exist.
 */
static long
harmless_argument(NpCall call)
{
	return call == NP_CALL_SET_MEMPOLICY ? 255 :
		   call == NP_CALL_SETAFFINITY	 ? PG_INT32_MAX :
										   0;
}

/*
 * Takes a step in a way that can change nothing.  A complaint about the arguments
 * shows that a call got through.  Returns 0 or an errno.
 */
static int
attempt(int step)
{
	struct rlimit limit;
	long result;

	if (step == LOAD_LIBNUMA)
		return dlopen(NP_LIBNUMA, RTLD_NOW) == NULL ? ENOENT : 0;
	if (step == NP_CALL_GETCPU)
		result = sched_getcpu(); /* which seldom needs the kernel */
	else
		result =
			syscall(calls[step].number, harmless_argument(step), 0L, 0L, 0L, 0L, 0L);
	if (result >= 0 || errno == EINVAL ||
		(step == NP_CALL_SETAFFINITY && errno == ESRCH))
		return 0;

	/* That is a limit which allows no locked memory, and is reported as such. */
	if (step == NP_CALL_MLOCK && errno == EPERM &&
		getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == 0)
		return 0;
	return errno;
}

/*
 * The child of a backend must not act as that backend: not on a signal for their
 * process group, nor by its exit callbacks if a library calls exit().
 */
static pid_t
fork_bystander(void)
{
	sigset_t all;
	sigset_t saved;
	pid_t child;

	(void) sigfillset(&all);
	(void) sigprocmask(SIG_SETMASK, &all, &saved);
	child = fork();
	if (child == 0)
		on_exit_reset();
	else
		(void) sigprocmask(SIG_SETMASK, &saved, NULL);
	return child;
}

/* Takes the step in a child.  Returns 0, an errno or NP_OBSTACLE_KILLED. */
static int
rehearse(int step)
{
	int status;
	pid_t child = fork_bystander();

	if (child < 0)
		return errno;
	if (child == 0)
	{
		/* A limit of 1 also keeps a core dump from going to a pipe. */
		struct rlimit no_core = {1, 1};

		(void) setrlimit(RLIMIT_CORE, &no_core);
		(void) close(STDERR_FILENO);
		_exit(attempt(step));
	}
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : NP_OBSTACLE_KILLED;
}

/* Returns 0, or why libnuma's calls cannot be used. */
static int
load_libnuma(void)
{
	int rehearsed = filtered ? rehearse(LOAD_LIBNUMA) : 0;
	void *library;

	/* If no child could be forked, loading has not been shown to be safe. */
	if (rehearsed != 0)
		return rehearsed == NP_OBSTACLE_KILLED ? NP_OBSTACLE_LIBNUMA_KILLED :
			   rehearsed == ENOENT			   ? NP_OBSTACLE_NO_LIBNUMA :
												 rehearsed;
	library = dlopen(NP_LIBNUMA, RTLD_NOW | RTLD_LOCAL);
	if (library == NULL)
		return NP_OBSTACLE_NO_LIBNUMA;

	np_libnuma.mbind = dlsym(library, "mbind");
	np_libnuma.get_mempolicy = dlsym(library, "get_mempolicy");
	np_libnuma.set_mempolicy = dlsym(library, "set_mempolicy");
	np_libnuma.move_pages = dlsym(library, "move_pages");
	if (!np_libnuma.mbind || !np_libnuma.get_mempolicy || !np_libnuma.set_mempolicy ||
		!np_libnuma.move_pages)
		return NP_OBSTACLE_NO_LIBNUMA;
	return 0;
}

/*
 * Finds out which calls work, and loads libnuma.  Once, before any
 * np_call_works().  May fork children and wait for them.  Never fails.
 */
void
np_calls_probe(void)
{
	uint64 seccomp;
	bool need_libnuma = false;
	int libnuma_outcome;

	filtered = !np_read_field("/proc/self/status", "Seccomp", &seccomp) || seccomp != 0;
	for (int call = 0; call < NP_NUM_CALLS; call++)
	{
		outcome[call] = filtered ? rehearse(call) : attempt(call);
		need_libnuma |= call <= NP_CALL_MOVE_PAGES && outcome[call] == 0;
	}

	/* If all its calls are refused, libnuma would only print complaints. */
	libnuma_outcome = need_libnuma ? load_libnuma() : 0;
	for (int call = 0; call <= NP_CALL_MOVE_PAGES; call++)
		if (outcome[call] == 0)
			outcome[call] = libnuma_outcome;
}

/* May this call be made?  If not, errno is left as after a refusal.  Costs nothing. */
bool
np_call_works(NpCall call)
{
	if (outcome[call] != 0)
		errno = outcome[call] > 0 ? outcome[call] : EPERM;
	return outcome[call] == 0;
}

/* The call's name, as a seccomp profile has it. */
const char *
np_call_name(NpCall call)
{
	return calls[call].name;
}

/* What is in the call's way: 0 if nothing, else an errno or an NP_OBSTACLE_ value. */
int
np_call_obstacle(NpCall call)
{
	return outcome[call];
}

/* May a seccomp filter be in force?  False only if the kernel says that none is. */
bool
np_calls_are_filtered(void)
{
	return filtered;
}
