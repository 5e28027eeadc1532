/*
 * usage.c
 *	  Whether a process keeps waiting for a CPU, or has no use for one.
 *
 * The kernel adds up a process's time in the run queue, but only when the wait is
 * over.  One that starves shows none, and is known by being runnable and not running.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "cpu/cpu.h"

/* A process waits if it does so this part of the time, this many samples in a row. */
#define WAITING_FRACTION 0.25
#define WAITING_SAMPLES 3

/* With less than this part of a CPU, it starves if it is runnable, and else sleeps. */
#define RUNNING_FRACTION 0.1
#define SLEEPING_SAMPLES 3

/*
 * Looks at the process, once for each sample of the load; "elapsed_seconds" have
 * passed since the last call.  A pid of 0 means that nobody is watched now, and
 * another pid than before starts afresh.  False if the kernel does not tell.
 * This reads /proc, so hold no lock.
 */
bool
np_keeps_waiting(NpWaitWatch *watch, int pid, double elapsed_seconds)
{
	NpActivity last = watch->last;
	NpActivity now;
	bool ran;
	bool waited;
	bool slept;

	if (pid == 0 || !np_process_activity(pid, &now))
	{
		*watch = (NpWaitWatch){0};
		return false;
	}
	if (pid != watch->pid)
	{
		*watch = (NpWaitWatch){.pid = pid, .last = now};
		return false;
	}

	ran = now.run_seconds - last.run_seconds > elapsed_seconds * RUNNING_FRACTION;
	waited =
		now.wait_seconds - last.wait_seconds > elapsed_seconds * WAITING_FRACTION ||
		(!ran && last.runnable && now.runnable);
	slept = !ran && !waited && !now.runnable;

	watch->waiting_samples =
		waited ? Min(watch->waiting_samples + 1, WAITING_SAMPLES) : 0;
	watch->sleeping_samples =
		slept ? Min(watch->sleeping_samples + 1, SLEEPING_SAMPLES) : 0;
	watch->last = now;
	return watch->waiting_samples == WAITING_SAMPLES;
}

/* After np_keeps_waiting(): has the process wanted next to no CPU for some time? */
bool
np_keeps_sleeping(const NpWaitWatch *watch)
{
	return watch->sleeping_samples == SLEEPING_SAMPLES;
}

/*
 * Watching what the members of confined groups do.
 *
 * A decision cannot know what else will start on the node during a long query, nor
 * all that the query will do.  So the monitor finds out which members wait for a
 * CPU, sleep, or read from storage, and groups.c acts on that.
 */

typedef struct Watch
{
	NpWaitWatch cpu;
	uint32 group;
	uint64 read_at_first; /* from storage, when the process was first seen in that */
} Watch;

static void
look_at(NpConduct *conduct, Watch *watch, double elapsed_seconds)
{
	bool is_new = conduct->pid != watch->cpu.pid || conduct->group != watch->group;
	uint64 read = 0;

	watch->group = conduct->group;
	conduct->waits = np_keeps_waiting(&watch->cpu, conduct->pid, elapsed_seconds);
	conduct->sleeps = np_keeps_sleeping(&watch->cpu);
	if (conduct->pid == 0 || !np_process_read_bytes(conduct->pid, &read))
		return;
	if (is_new)
		watch->read_at_first = read;
	conduct->read_bytes = read - Min(read, watch->read_at_first);
}

/* For the monitor, after each sample of the load. */
void
np_guard_check(void)
{
	static Watch *watches;
	static TimestampTz checked;
	TimestampTz now = GetCurrentTimestamp();
	double elapsed_seconds = (double) (now - checked) / USECS_PER_SEC;
	int count = np_process_count();
	NpConduct *conduct = palloc(count * sizeof(NpConduct));
	bool any = np_groups_list_confined(conduct);

	if (watches == NULL)
		watches = MemoryContextAllocZero(TopMemoryContext, count * sizeof(Watch));
	checked = now;

	for (int number = 0; number < count; number++)
		look_at(&conduct[number], &watches[number], elapsed_seconds);
	if (any)
		np_groups_review(conduct);
	pfree(conduct);
}
