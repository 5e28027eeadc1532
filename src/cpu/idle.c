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
 * postmaster, and the monitor signals those that it finds idle.
 * A busy process is never signalled, and has nothing to keep account of.  Nor is one
 * that waits outside the server's own code: the signal would cut short a sleep, or fail
 * a library that does not repeat an interrupted call, as during an LDAP login.
 */
#include "postgres.h"

#include <signal.h>

#include "cpu/cpu.h"

/*
 * The server has no use for this one.  A process without a handler ignores it, so no
 * harm is done if a pid has just passed to a stranger.
 */
#define UNMAP_SIGNAL SIGWINCH

/*
 * How long a process must have been idle.  One sample that is taken at the slow pace
 * covers this, and a process that falls idle unmaps within 9 seconds.
 */
#define IDLE_TIME (2500 * NP_MILLISECOND)

/*
 * A process is idle while it has less than this part of a CPU.  One of a thousand
 * busy sessions has little, and the server's other processes wake now and then to
 * look for work.
 */
#define IDLE_SESSION_PART 0.0005
#define IDLE_OTHER_PART 0.02

/* What the monitor remembers of a process. */
typedef struct Watched
{
	int pid;
	NpTime since;	/* the start of the stretch of time that is being judged */
	double seconds; /* its CPU time by then */
	bool has_run;	/* since we last made sure that it has nothing mapped */
	uint64 faults;	/* when it was last signalled */
} Watched;

/*
 * A terminal sends the signal to all.  Without a PGPROC, a process may have detached
 * the segment, and have private memory at its addresses.
 */
static void
handle_signal(SIGNAL_ARGS)
{
	int saved = errno;

	if (MyProc != NULL)
		np_segment_unmap_huge_pages();
	errno = saved;
}

/* In the postmaster, once the segment is set up: gives its children the handler. */
void
np_idle_install(void)
{
	Assert(!IsUnderPostmaster);
	if (np_segment.layout.huge_page_size > 0)
		pqsignal(UNMAP_SIGNAL, handle_signal);
}

/*
 * Has a stretch of idleness just ended?  It is judged as a whole, since samples may be
 * so short that one look for work would pass for being busy.
 */
static bool
has_idled(NpProcess process, Watched *watched, NpTime now)
{
	double part = process.number < MaxConnections ? IDLE_SESSION_PART : IDLE_OTHER_PART;
	double seconds = np_usage_of(process).seconds;
	bool is_busy;

	if (watched->pid != process.pid)
		*watched = (Watched){
			.pid = process.pid, .since = now, .seconds = seconds, .has_run = true};
	is_busy = seconds - watched->seconds >
			  part * np_seconds(Max(now - watched->since, IDLE_TIME));
	if (!is_busy && now - watched->since < IDLE_TIME)
		return false;
	watched->has_run |= seconds > watched->seconds;
	watched->since = now;
	watched->seconds = seconds;
	return !is_busy;
}

/* Signals the process if it has been idle long enough, and may have pages mapped. */
static void
look_at(NpProcess process, Watched *watched, NpTime now)
{
	const volatile PGPROC *proc = &ProcGlobal->allProcs[process.number];
	NpProcessStat stat;

	/* All of the server's own waits are reported, and expect signals. */
	if (!has_idled(process, watched, now) || !watched->has_run ||
		proc->wait_event_info == 0)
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

/* For the monitor, after each sample: has the idle processes unmap, and does so too. */
void
np_idle_watch(void)
{
	static Watched *watched; /* by process number */
	static NpTime own_due;
	NpTime now = np_now();

	if (np_segment.layout.huge_page_size == 0)
		return;
	if (watched == NULL)
		watched = MemoryContextAllocZero(TopMemoryContext,
										 np_process_count() * sizeof(Watched));
	if (np_is_due(&own_due, IDLE_TIME))
		np_segment_unmap_huge_pages();
	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);

		if (process.pid != 0 && process.pid != MyProcPid)
			look_at(process, &watched[number], now);
	}
}
