/*
 * monitor_state.c
 *	  Whether there is a monitor, and how to get one.
 *
 * It takes a background worker slot, so it is started only where it has work:
 * with the server, or by the first session to see a reload that gives it some.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/latch.h"

#include "process/monitor_state.h"
#include "shared.h"
#include "topology.h"
#include "worker.h"

typedef struct SharedMonitor
{
	pg_atomic_flag exists; /* set by whoever launches it; it may not run yet */
	Latch *volatile latch; /* written by the monitor alone */
} SharedMonitor;

static SharedMonitor *shared;

/* The postmaster restarts a monitor that was registered at start. */
static bool registered;

static bool
is_wanted(void)
{
	NpSet listed;

	return IsPostmasterEnvironment && np_topology_is_active() &&
		   (np_topology_calls_for(NP_AUTO) || np_topology.nodes == NP_LIST ||
			np_prefault == NP_ON || np_setting_recovery_nodes(&listed));
}

static void
publish(bool exists)
{
	if (exists)
		np_feature_publish(NP_FEATURE_MONITOR,
						   np_feature(NP_ACTIVE, "ok", NULL, "watching for changes"));
	else if (is_wanted())
		np_feature_publish(
			NP_FEATURE_MONITOR,
			np_worker_no_slot("follow changes, measure load, prefault or pin "
							  "recovery"));
	else if (!IsPostmasterEnvironment)
		np_feature_publish(
			NP_FEATURE_MONITOR,
			np_feature(NP_INACTIVE, "not_possible", NULL, "there is no postmaster"));
	else
		np_feature_publish(NP_FEATURE_MONITOR,
						   np_topology_idle_reason("enabled", NP_AUTO));
}

void
np_monitor_register(void)
{
	registered = is_wanted() && np_worker_register(NP_WORKER_MONITOR);
}

Size
np_monitor_shmem_size(void)
{
	return sizeof(SharedMonitor);
}

void
np_monitor_shmem_init(void)
{
	shared = np_shared_allocate("numa_placement monitor", np_monitor_shmem_size());
	pg_atomic_init_flag(&shared->exists);
	if (registered)
		(void) pg_atomic_test_set_flag(&shared->exists);
	publish(registered);
}

bool
np_monitor_exists(void)
{
	return !pg_atomic_unlocked_test_flag(&shared->exists);
}

/* If one is wanted and there is none. */
void
np_monitor_launch(void)
{
	if (!is_wanted() || !pg_atomic_test_set_flag(&shared->exists))
		return;
	if (!np_worker_launch(NP_WORKER_MONITOR))
		pg_atomic_clear_flag(&shared->exists);
	publish(np_monitor_exists());
}

static void
detach(int code, Datum arg)
{
	shared->latch = NULL;
	if (!registered)
		pg_atomic_clear_flag(&shared->exists);
}

void
np_monitor_attach(void)
{
	before_shmem_exit(detach, 0);
	shared->latch = MyLatch;
}

void
np_monitor_wake(void)
{
	Latch *latch = shared->latch;

	if (latch != NULL)
		SetLatch(latch);
}
