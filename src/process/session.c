/*
 * session.c
 *	  What a backend or parallel worker does as it starts, runs statements and exits.
 *
 * This is on the path of every statement.  Unless a setting or the topology has
 * changed, that costs two comparisons.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "storage/ipc.h"

#include "process/backends.h"
#include "process/changes.h"
#include "process/groups.h"
#include "process/monitor_state.h"
#include "process/private_memory.h"
#include "process/session.h"
#include "topology.h"

typedef struct ParallelPlan
{
	int workers;
	bool has_hash;
} ParallelPlan;

static bool attached;
static uint32 seen_generation;

static void
detach(int code, Datum arg)
{
	NpSlot *self = np_slot_of(MyProc);

	np_slots_lock();
	self->pid = 0;
	np_group_leave(self);
	np_backend_leave(self);
	np_slot_reset(self, 0);
	np_slots_unlock();
}

static void
attach(void)
{
	NpSlot *self = np_slot_of(MyProc);

	attached = np_settings_changed = true;

	/* Not before_shmem_exit(), which would upset an enclosing PG_ENSURE_ERROR_CLEANUP.
	 */
	on_shmem_exit(detach, 0);
	np_slots_lock();
	np_slot_reset(self, MyProcPid);
	self->is_client = MyBackendType == B_BACKEND;
	np_slots_unlock();
}

static pg_noinline void
refresh(void)
{
	NpSlot *self = np_slot_of(MyProc);
	uint32 generation;

	/* Not yet, or no longer: temporary tables are dropped late in the exit. */
	if (!attached && !proc_exit_inprogress)
		attach();
	if (proc_exit_inprogress)
		return;
	np_settings_changed = false;

	if (!np_monitor_exists() && !IsParallelWorker())
	{
		if (np_changes_in_settings())
			np_changes_follow();
		np_monitor_launch();
	}
	generation = np_topology_generation();
	(void) np_topology_sync();
	np_private_memory_refresh(generation != seen_generation);
	seen_generation = generation;

	/* Others read these, but only we write them. */
	self->pin_workers = (uint8) np_pin_workers;
	self->parallel_memory = (uint8) np_parallel_memory;
	self->follows_config = np_pin_backends_from_config;
	if (self->is_client && self->pin_backends != np_pin_backends)
		np_backend_place(self, self, np_pin_backends);
}

void
np_session_statement(void)
{
	if (unlikely(np_settings_changed || np_topology_generation() != seen_generation))
		refresh();
}

/*
 * A process's first commit is the earliest that we hear of it.  A client backend
 * has its role's settings by then, and a parallel worker knows its leader.  Later
 * commits make a SET take effect without waiting for the next statement.
 */
void
np_session_transaction(XactEvent event, void *arg)
{
	if (likely(!np_settings_changed) || event != XACT_EVENT_PRE_COMMIT)
		return;
	if (MyBackendType == B_BACKEND)
		refresh();
	else if (InitializingParallelWorker && !attached && MyProc->lockGroupLeader != NULL)
	{
		attach();
		np_group_join();
	}
}

static bool
inspect_plan(PlanState *node, void *arg)
{
	ParallelPlan *found = arg;

	if (IsA(node, GatherState))
		found->workers = Max(found->workers, ((Gather *) node->plan)->num_workers);
	else if (IsA(node, GatherMergeState))
		found->workers = Max(found->workers, ((GatherMerge *) node->plan)->num_workers);
	else if (IsA(node, HashState))
		found->has_hash |= node->plan->parallel_aware;
	return planstate_tree_walker(node, inspect_plan, found);
}

/* For a plan that needs parallel mode.  If true, np_group_close() must follow. */
bool
np_session_begin_parallel(QueryDesc *query, uint64 count)
{
	ParallelPlan found = {0};

	/* The executor starts no workers for a plan that is fetched in parts. */
	if (count != 0 || query->already_executed || !IsUnderPostmaster ||
		IsParallelWorker() || proc_exit_inprogress)
		return false;
	(void) inspect_plan(query->planstate, &found);
	found.workers = Min(found.workers, max_parallel_workers);
	return found.workers > 0 && np_group_open(found.workers, found.has_hash);
}
