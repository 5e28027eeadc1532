/*
 * refuse.c
 *	  Run a command under a seccomp filter, as containers and systemd do.
 */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

/* Apart from the statuses that the command is likely to have. */
#define FAILED 125

int
main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	uint32_t action;

	if (argc < 5 || strcmp(argv[3], "--") != 0)
		errx(FAILED, "usage: refuse EPERM|ENOSYS|KILL CALL[,CALL...] -- COMMAND...");
	if (strcmp(argv[1], "EPERM") == 0)
		action = SCMP_ACT_ERRNO(EPERM);
	else if (strcmp(argv[1], "ENOSYS") == 0)
		action = SCMP_ACT_ERRNO(ENOSYS);
	else if (strcmp(argv[1], "KILL") == 0)
		action = SCMP_ACT_KILL_PROCESS;
	else
		errx(FAILED, "\"%s\" is not EPERM, ENOSYS or KILL", argv[1]);

	for (char *name = strtok(argv[2], ","); name != NULL; name = strtok(NULL, ","))
	{
		int call = seccomp_syscall_resolve_name(name);

		if (call == __NR_SCMP_ERROR)
			errx(FAILED, "there is no system call \"%s\"", name);
		if ((errno = -seccomp_rule_add(filter, action, call, 0)) != 0)
			err(FAILED, "could not refuse %s", name);
	}
	if ((errno = -seccomp_load(filter)) != 0)
		err(FAILED, "could not load the filter");
	execvp(argv[4], argv + 4);
	err(FAILED, "%s", argv[4]);
}
