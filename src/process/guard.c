/*
 * guard.c
 *	  Setting a group free when its pin has come to make it wait.
 *
 * A decision cannot know what else will start on the node during a long query.
 * So the monitor watches how long the members of each "auto" group stand in the
 * run queue, and lets the group go if they do so while CPUs elsewhere idle.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "os/cpus.h"
#include "process/groups.h"
#include "process/guard.h"
#include "process/load.h"
#include "settings.h"

/* A member waits if it does so this part of the time, this many samples in a row. */
#define WAITING_FRACTION 0.25
#define WAITING_SAMPLES 3

typedef struct Watch
{
	int pid;
	int samples;
	double wait_seconds;
} Watch;

/* The leader of the slot's group if that is pinned by "auto", else NULL. */
static NpSlot *
watched_leader(NpSlot *slot)
{
	NpSlot *leader = slot->leader ? slot->leader : slot;

	return leader->group.claim.count > 0 && leader->group.pin_mode == NP_AUTO ? leader :
																				NULL;
}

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

/* After each sample of the load. */
void
np_guard_check(void)
{
	static Watch *watches;
	static TimestampTz checked;
	TimestampTz now = GetCurrentTimestamp();
	double elapsed_seconds = (double) (now - checked) / USECS_PER_SEC;
	int count = np_slot_count();
	int *pids = palloc(count * sizeof(int));

	if (watches == NULL)
		watches = MemoryContextAllocZero(TopMemoryContext, count * sizeof(Watch));
	checked = now;

	np_slots_lock();
	for (int i = 0; i < count; i++)
		pids[i] = watched_leader(&np_slots[i]) ? np_slots[i].pid : 0;
	np_slots_unlock();

	for (int i = 0; i < count; i++)
	{
		NpSlot *leader;

		if (!keeps_waiting(&watches[i], pids[i], elapsed_seconds))
			continue;
		np_slots_lock();
		leader = watched_leader(&np_slots[i]);
		if (leader != NULL && np_load_idle_outside(&leader->group.claim) >= 0.5)
			np_group_set_free(leader);
		np_slots_unlock();
	}
	pfree(pids);
}
