/*
 * guard.c
 *	  Setting a group free when being confined has come to make it wait.
 *
 * A decision cannot know what else will start on the node during a long query.
 * So the monitor watches how long the members of each "auto" group stand in the
 * run queue, and lets the group go if they do so while CPUs elsewhere idle.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "affinity/groups.h"
#include "monitor/guard.h"
#include "os/cpus.h"

/* A member waits if it does so this part of the time, this many samples in a row. */
#define WAITING_FRACTION 0.25
#define WAITING_SAMPLES 3

typedef struct Watch
{
	int pid;
	int samples;
	double wait_seconds;
} Watch;

static bool
keeps_waiting(Watch *watch, int pid, double elapsed_seconds)
{
	double wait_seconds = 0;
	bool waited =
		pid != 0 && np_process_wait_seconds(pid, &wait_seconds) && pid == watch->pid &&
		wait_seconds - watch->wait_seconds > elapsed_seconds * WAITING_FRACTION;

	*watch = (Watch){pid, waited ? watch->samples + 1 : 0, wait_seconds};
	return watch->samples >= WAITING_SAMPLES;
}

/* For the monitor, after each sample of the load: sets free the groups that wait. */
void
np_guard_check(void)
{
	static Watch *watches;
	static TimestampTz checked;
	TimestampTz now = GetCurrentTimestamp();
	double elapsed_seconds = (double) (now - checked) / USECS_PER_SEC;
	int count = np_process_count();
	int *pids = palloc(count * sizeof(int));

	if (watches == NULL)
		watches = MemoryContextAllocZero(TopMemoryContext, count * sizeof(Watch));
	checked = now;

	np_groups_list_watched(pids);
	for (int number = 0; number < count; number++)
		if (keeps_waiting(&watches[number], pids[number], elapsed_seconds))
			np_group_relieve((NpProcess){number, pids[number]});
	pfree(pids);
}
