/*
 * slots.c
 *	  Each process's reasons to be pinned, and the CPU mask that follows from them.
 *
 * An idle session runs none of our code, so any process may change any slot.
 * It does so under the lock, and sets the masks after releasing it, because
 * sched_setaffinity() can wait for a migration.  It then looks at the slot
 * again, so that of two who race, the last leaves the right mask.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "os/cpus.h"
#include "process/slots.h"
#include "process/stats.h"
#include "shared.h"
#include "topology.h"

/* Protected by NP_LOCK_PINS. */
typedef struct SharedSlots
{
	NpSet recovery_nodes;
	NpSlot slots[FLEXIBLE_ARRAY_MEMBER];
} SharedSlots;

NpSlot *np_slots;

static SharedSlots *shared;

/* The slots whose masks this process is to set when it unlocks, and their span. */
static bool *changed;
static int first_changed = PG_INT32_MAX;
static int last_changed = -1;

Size
np_slots_shmem_size(void)
{
	return add_size(offsetof(SharedSlots, slots),
					mul_size(MaxBackends + NUM_AUXILIARY_PROCS, sizeof(NpSlot)));
}

void
np_slots_shmem_init(void)
{
	shared = np_shared_allocate("numa_placement slots", np_slots_shmem_size());
	np_slots = shared->slots;
	for (int i = 0; i < np_slot_count(); i++)
		np_slot_reset(&np_slots[i], 0);
	if (changed == NULL)
		changed =
			MemoryContextAllocZero(TopMemoryContext, np_slot_count() * sizeof(bool));
}

/*
 * In the postmaster, whose mask every process will inherit.  After a crash it
 * may have been confined by settings that no longer hold.
 */
void
np_slots_confine_server(void)
{
	static bool restarted;

	if (np_topology.confined || (restarted && np_topology.nodes == NP_LIST))
		(void) np_affinity_set(0, &np_topology.free_mask);
	restarted = true;
}

/* The process that has this PGPROC, or 0.  A free one may keep its old "pid". */
int
np_proc_pid(int index)
{
	return ProcGlobal->allProcs[index].procLatch.owner_pid;
}

void
np_slot_reset(NpSlot *slot, int pid)
{
	*slot = (NpSlot){.pid = pid, .home = NP_NO_NODE};
}

void
np_slot_changed(NpSlot *slot)
{
	int index = (int) (slot - np_slots);

	slot->touched = changed[index] = true;
	first_changed = Min(first_changed, index);
	last_changed = Max(last_changed, index);
}

void
np_slots_set_recovery_nodes(const NpSet *nodes)
{
	if (np_set_equal(nodes, &shared->recovery_nodes))
		return;
	shared->recovery_nodes = *nodes;
	for (int i = MaxBackends; i < np_slot_count(); i++)
		if (np_slots[i].recovering)
			np_slot_changed(&np_slots[i]);
}

/* Empty if the process is to run free. */
static void
wanted_nodes(const NpSlot *slot, NpSet *nodes)
{
	const NpClaim *claim = &(slot->leader ? slot->leader : slot)->group.claim;

	np_set_clear(nodes);
	for (int i = 0; i < claim->count; i++)
		np_set_add(nodes, claim->node[i]);
	if (claim->count == 0 && slot->at_home)
		np_set_add(nodes, slot->home);
	else if (slot->recovering)
		*nodes = shared->recovery_nodes;
	np_set_intersect(nodes, &np_topology.cpu_nodes);
}

static void
set_mask(NpSlot *slot, int pid, const NpSet *nodes)
{
	NpSet cpus = np_topology.free_mask;

	if (!np_set_is_empty(nodes))
	{
		np_machine_cpus(&np_topology.machine, nodes, &cpus);
		np_set_intersect(&cpus, &np_topology.allowed_cpus);
	}
	slot->failed = !np_affinity_set(pid, &cpus) && errno != ESRCH;
	if (slot->failed)
	{
		np_stats_count(np_set_next(nodes, -1), NP_FAILURES);
		(void) np_affinity_set(pid, &np_topology.free_mask);
	}
}

static void
apply(NpSlot *slot)
{
	NpSet applied;
	int applied_pid = 0;

	for (;;)
	{
		NpSet nodes;
		bool outdated;
		int pid;

		LWLockAcquire(np_lock(NP_LOCK_PINS), LW_SHARED);
		outdated = np_topology_sync();
		pid = slot->touched ? slot->pid : 0;
		wanted_nodes(slot, &nodes);
		LWLockRelease(np_lock(NP_LOCK_PINS));

		if (pid == 0 ||
			(pid == applied_pid && !outdated && np_set_equal(&nodes, &applied)))
			return;
		set_mask(slot, pid, &nodes);
		applied = nodes;
		applied_pid = pid;
	}
}

/* A new topology is published before pins are made to fit it, so none is missed. */
void
np_slots_lock(void)
{
	LWLockAcquire(np_lock(NP_LOCK_PINS), LW_EXCLUSIVE);
	(void) np_topology_sync();
}

void
np_slots_unlock(void)
{
	LWLockRelease(np_lock(NP_LOCK_PINS));
	for (int i = first_changed; i <= last_changed; i++)
	{
		if (changed[i])
			apply(&np_slots[i]);
		changed[i] = false;
	}
	first_changed = PG_INT32_MAX;
	last_changed = -1;
}

/* The nodes to which we have pinned this process, if any. */
void
np_slot_pinned_nodes(const NpSlot *slot, int pid, NpSet *nodes)
{
	np_set_clear(nodes);
	LWLockAcquire(np_lock(NP_LOCK_PINS), LW_SHARED);
	if (slot->pid == pid && !slot->failed)
		wanted_nodes(slot, nodes);
	LWLockRelease(np_lock(NP_LOCK_PINS));
}

/* Has someone else, with taskset perhaps, confined the process?  Then we keep off. */
bool
np_slot_has_own_mask(const NpSlot *slot, int pid)
{
	NpSet nodes;
	NpSet cpus;

	np_slot_pinned_nodes(slot, pid, &nodes);
	return np_set_is_empty(&nodes) && np_affinity_get(pid, &cpus) &&
		   !np_set_covers(&cpus, &np_topology.allowed_cpus);
}

/* Is this a mask that someone else has narrowed, and that may stand? */
static bool
is_foreign_mask(int pid, const NpSet *kept_cpus)
{
	NpSet cpus;

	return np_affinity_get(pid, &cpus) && !np_set_covers(&cpus, kept_cpus) &&
		   np_set_covers(&np_topology.allowed_cpus, &cpus);
}

/*
 * After a change of topology, which the masks that we have set do not follow by
 * themselves.  "kept_cpus" were allowed before it and still are.  "everyone"
 * adds the postmaster and all that inherited its mask.
 */
void
np_slots_reapply(const NpSet *kept_cpus, bool everyone)
{
	if (everyone && PostmasterPid != 0 && !is_foreign_mask(PostmasterPid, kept_cpus))
		(void) np_affinity_set(PostmasterPid, &np_topology.free_mask);

	for (int i = 0; i < np_slot_count(); i++)
	{
		NpSlot *slot = &np_slots[i];
		int pid = np_proc_pid(i);
		bool foreign;
		bool has_slot;

		if (pid == 0)
			continue;
		foreign = is_foreign_mask(pid, kept_cpus);
		np_slots_lock();
		has_slot = slot->pid == pid;
		if (has_slot && (slot->at_home || slot->recovering ||
						 (!foreign && (everyone || slot->touched))))
			np_slot_changed(slot);
		np_slots_unlock();
		if (everyone && !has_slot && !foreign)
			(void) np_affinity_set(pid, &np_topology.free_mask);
	}
}
