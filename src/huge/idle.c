/*
 * idle.c
 *	  Making idle processes unmap our transparent huge pages.
 *
 * A process that touches one byte of a huge page has all of it resident.  That takes
 * no memory, but when memory runs out, the kernel kills the process with the most
 * resident, and the death of any of the server's restarts the server.  Unmapping loses
 * no data, and each huge page comes back in one fault.
 *
 * Only a process itself can unmap, and an idle one runs none of our hooks; the
 * checkpointer and its kin never do.  So all inherit a signal handler from the
 * postmaster, and the worker that makes the pages signals those that it finds idle.
 * A busy process is never signalled, and has nothing to keep account of.  Nor is one
 * that waits outside the server's own code: the signal would cut short a sleep, or fail
 * a library that does not repeat an interrupted call, as during an LDAP login.
 */
#include "postgres.h"

#include <signal.h>

#include "portability/instr_time.h"

#include "huge/huge.h"

/*
 * The server has no use for this one.  A process without a handler ignores it, so no
 * harm is done if a pid has just passed to a stranger.
 */
#define UNMAP_SIGNAL SIGWINCH

/* A process is found idle after one to two of these. */
#define INTERVAL_MS 3000

/*
 * A process is idle if it has had less than this share of a CPU.  One of a thousand
 * busy sessions has little, and the server's other processes wake now and then to
 * look for work.
 */
#define IDLE_SESSION_SHARE 0.0005
#define IDLE_OTHER_SHARE 0.02

/* What the worker remembers of a process. */
typedef struct Watched
{
	int pid;
	double cpu_seconds; /* at the last look */
	bool has_run;		/* since we last made sure that it has nothing mapped */
	uint64 faults;		/* when it was last signalled */
} Watched;

/* Safe in a signal handler: np_segment does not change, and the call takes no lock. */
static void
unmap_huge_pages(void)
{
	const NpSpan *span = &np_segment.huge_span;

	np_pages_unmap(np_segment.base + span->start, span->end - span->start);
}

/*
 * A terminal sends the signal to all.  Without a PGPROC, a process may have detached
 * the segment, and have private memory at its addresses.
 */
static void
handle_signal(SIGNAL_ARGS)
{
	int saved = errno;

	if (MyProc != NULL)
		unmap_huge_pages();
	errno = saved;
}

/* In the postmaster, if the pool is to get huge pages: readies its children for us. */
void
np_idle_install(void)
{
	Assert(!IsUnderPostmaster);
	pqsignal(UNMAP_SIGNAL, handle_signal);
}

/* Is it in one of the server's own waits, all of which expect signals? */
static bool
reports_wait(NpProcess process)
{
	const volatile PGPROC *proc = &ProcGlobal->allProcs[process.number];

	return proc->wait_event_info != 0;
}

/* Signals the process if it has been idle for the "seconds" since the last look. */
static void
look_at(NpProcess process, Watched *watched, double seconds)
{
	double share =
		process.number < MaxConnections ? IDLE_SESSION_SHARE : IDLE_OTHER_SHARE;
	double used = -watched->cpu_seconds;
	NpProcessStat stat;

	if (!np_process_cpu_seconds(process.pid, &watched->cpu_seconds))
		return;
	used += watched->cpu_seconds;
	watched->has_run |= used > 0;
	if (used > share * seconds || !watched->has_run || !reports_wait(process))
		return;
	watched->has_run = false;

	/* Our own signal makes it run too, but only a fault can have mapped a page. */
	if (np_process_stat(process.pid, &stat))
	{
		if (stat.faults == watched->faults)
			return;
		watched->faults = stat.faults;
	}
	watched->has_run = kill(process.pid, UNMAP_SIGNAL) != 0;
}

/*
 * For the worker that makes huge pages: has every idle process unmap them, itself
 * included.  Call it as often as is convenient, and at the latest after the
 * milliseconds that it returns.
 */
long
np_idle_watch(void)
{
	static Watched *watched; /* by process number */
	static instr_time last_look;
	instr_time now;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(now);
	elapsed = now;
	INSTR_TIME_SUBTRACT(elapsed, last_look);
	if (watched == NULL)
	{
		watched = MemoryContextAllocZero(TopMemoryContext,
										 np_process_count() * sizeof(Watched));
		INSTR_TIME_SET_ZERO(elapsed);
	}
	else if (INSTR_TIME_GET_MILLISEC(elapsed) < INTERVAL_MS)
		return INTERVAL_MS - (long) INSTR_TIME_GET_MILLISEC(elapsed);
	last_look = now;

	unmap_huge_pages();
	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);

		if (process.pid != watched[number].pid)
			watched[number] = (Watched){.pid = process.pid};
		if (process.pid != 0 && process.pid != MyProcPid)
			look_at(process, &watched[number], INSTR_TIME_GET_DOUBLE(elapsed));
	}
	return INTERVAL_MS;
}
