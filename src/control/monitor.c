/*
 * monitor.c
 *	  The background worker that follows changes, measures, and keeps up homes.
 */
#include "postgres.h"

#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "control/control.h"

/* Nothing announces a change of CPUs or cpuset to an unprivileged process. */
#define IDLE_INTERVAL_MS 5000
#define BACKGROUND_INTERVAL_MS 1000
#define SAMPLE_INTERVAL_MS 30000

PGDLLEXPORT void np_monitor_main(Datum arg);

/* Not during a rebalance: our sample would be in its way, and it ends with its own. */
static void
sample_pool(TimestampTz now)
{
	static TimestampTz last_sample;
	NpRebalance rebalance;

	if (last_sample == 0 || now < last_sample)
		last_sample = now;
	if (!TimestampDifferenceExceeds(last_sample, now, SAMPLE_INTERVAL_MS))
		return;
	np_rebalance_progress(&rebalance);
	if (rebalance.pid != 0 || !np_topology_is_active())
		return;
	np_off_plan_watch();
	last_sample = now;
}

/* This also brings home those who stayed free while the load was not known. */
static void
follow_homes(void)
{
	static bool followed;
	static uint32 followed_generation;
	static bool was_known;
	uint32 generation = np_homes_generation();
	bool known = np_load_is_known();

	if (!followed || generation != followed_generation || known != was_known)
	{
		np_residents_follow();
		np_log_faults();
	}
	followed = true;
	was_known = known;
	followed_generation = generation;
	if (np_mode_is_active(NP_MODE_AUTO) && np_residents_exist())
		np_load_want();
}

/* Returns how long to sleep. */
static long
do_round(bool reloaded)
{
	static TimestampTz last_look;
	TimestampTz now = GetCurrentTimestamp();
	long since_look = TimestampDifferenceMilliseconds(last_look, now);
	long sleep = IDLE_INTERVAL_MS;

	np_prefault_launch();
	if (reloaded || now < last_look || since_look >= IDLE_INTERVAL_MS)
	{
		np_changes_follow(reloaded);
		np_prefault_launch();
		sample_pool(now);
		last_look = now;
	}
	else
		sleep -= since_look;

	if (reloaded)
	{
		np_backends_follow_config();
		np_log_faults();
	}
	follow_homes();
	if (np_background_follow())
		sleep = Min(sleep, BACKGROUND_INTERVAL_MS);
	if (np_load_sample())
	{
		np_groups_review();
		if (np_mode_is_active(NP_MODE_AUTO))
			np_spill_check();
	}
	np_log_new_faults();
	return Min(sleep,
			   np_load_is_wanted() ? NP_LOAD_INTERVAL_MS : NP_LOAD_SLOW_INTERVAL_MS);
}

/* The monitor.  Runs until it is told to stop, or the postmaster dies. */
void
np_monitor_main(Datum arg)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "numa_placement monitor", ALLOCSET_DEFAULT_SIZES);

	np_worker_begin(NP_WORKER_MONITOR);
	MemoryContextSwitchTo(context);

	while (!ShutdownRequestPending)
	{
		long sleep = do_round(np_worker_handle_interrupts());

		MemoryContextReset(context);

		/* Waiting to become the follower may have used up a signal's wake-up. */
		if (ShutdownRequestPending || ConfigReloadPending)
			continue;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 sleep, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}

	/* Not 0, so that the postmaster starts another unless it is shutting down. */
	proc_exit(1);
}

/*
 * When a server has a monitor.
 *
 * It takes a background worker slot, so it is started only where it has work:
 * with the server, or by the first session to see a reload that gives it some.
 */

static bool
is_wanted(void)
{
	return IsPostmasterEnvironment && np_topology_is_active() &&
		   (np_mode_is_active(NP_MODE_AUTO) || np_topology.nodes == NP_NODES_LIST ||
			np_prefault == NP_MODE_ON || np_setting_lists_processes());
}

static NpFeature
describe(void)
{
	if (np_worker_exists(NP_WORKER_MONITOR))
		return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "watching for changes");
	if (is_wanted())
		return np_worker_no_slot(
			"follow changes, measure load, prefault or pin recovery");
	if (!IsPostmasterEnvironment)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
						  "there is no postmaster");
	return np_mode_idle_reason("enabled", NP_MODE_AUTO);
}

/* At start: has the postmaster start a monitor, if one is wanted. */
void
np_monitor_register(void)
{
	if (is_wanted())
		np_worker_register(NP_WORKER_MONITOR);
}

/* Publishes whether there is one.  In the postmaster, once shared memory exists. */
void
np_monitor_publish(void)
{
	np_feature_publish(NP_FEATURE_MONITOR, describe());
}

/* From a session: asks for a monitor if one is wanted and there is none. */
void
np_monitor_launch(void)
{
	if (!is_wanted() || np_worker_exists(NP_WORKER_MONITOR))
		return;
	(void) np_worker_launch(NP_WORKER_MONITOR);

	/*
	 * One that is still overdue was registered at start, and the postmaster tries again
	 * by itself.  It has its slot, which describe() would blame; the status knows
	 * better.
	 */
	if (np_worker_state(NP_WORKER_MONITOR) != NP_WORKER_OVERDUE)
		np_monitor_publish();
}
