/*
 * workers.c
 *	  The lives of the monitor and the filler.
 *
 * Both run the same loop over a table of tasks.  Each round calls every task.  A task
 * does whatever is due, and returns when it next has work.  The worker then sleeps
 * until the earliest of those times, or until it is woken.
 *
 * A worker takes one of the server's slots, so it runs only where it has work.  The
 * monitor starts with the server, or when a session sees a reload that gives it some.
 * With several nodes it launches the filler.  With one, it takes the filler's steps.
 */
#include "postgres.h"

#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"

#include "control/control.h"

/*
 * Nothing announces a change of CPUs or cpuset to an unprivileged process.  The second
 * is for a monitor that is there for transparent huge pages alone.
 */
#define CHANGES_INTERVAL (5 * NP_SECOND)
#define RARE_CHANGES_INTERVAL (60 * NP_SECOND)

#define BACKGROUND_INTERVAL NP_SECOND
#define SAMPLE_INTERVAL (30 * NP_SECOND)

PGDLLEXPORT void np_monitor_main(Datum arg);
PGDLLEXPORT void np_filler_main(Datum arg);

/* "reloaded": the settings were read anew just now.  May return NP_NEVER. */
typedef NpTime (*Task)(bool reloaded);

/* Follows the machine and the settings, and launches the filler if it has work. */
static NpTime
follow_changes(bool reloaded)
{
	static NpTime due;
	static bool watching; /* for good, since nodes that are lost may come back */

	if (!reloaded && np_now() < due)
		return due;
	np_changes_follow(reloaded);
	if (reloaded)
	{
		np_backends_follow_config();
		np_log_faults();
	}
	if (np_filling_worker == NP_WORKER_FILLER && np_filler_has_work() &&
		!np_worker_exists(NP_WORKER_FILLER))
	{
		np_worker_launch(NP_WORKER_FILLER);
		np_log_faults();
	}
	watching |= np_server_needs_watching() || np_filling_worker == NP_WORKER_FILLER;
	due = np_now() + (watching ? CHANGES_INTERVAL : RARE_CHANGES_INTERVAL);
	return due;
}

/* Not during a rebalance: our sample would be in its way, and it ends with its own. */
static NpTime
sample_pool(bool reloaded)
{
	static NpTime due;
	NpRebalance rebalance;

	if (due == 0)
		due = np_now() + SAMPLE_INTERVAL;
	if (np_is_due(&due, SAMPLE_INTERVAL) || reloaded)
	{
		np_rebalance_progress(&rebalance);
		if (rebalance.pid == 0 && np_topology_is_active())
			np_off_plan_watch();
	}
	return due;
}

/* A new list of homes may have a fault, which no mechanism records. */
static NpTime
follow_homes(bool reloaded)
{
	static uint32 logged_generation;
	NpTime due = np_homes_step();

	if (logged_generation != np_homes_generation())
		np_log_faults();
	logged_generation = np_homes_generation();
	return due;
}

static NpTime
confine_background(bool reloaded)
{
	static NpTime due;
	static uint32 generation;

	if (np_now() >= due || reloaded || generation != np_topology_generation())
	{
		generation = np_topology_generation();
		due = np_background_follow() ? np_now() + BACKGROUND_INTERVAL : NP_NEVER;
	}
	return due;
}

/*
 * Measures the use of the CPUs, and acts on each new sample.  Unless someone wants
 * fresh samples, the filler's frequent rounds must not bring more of them.
 */
static NpTime
watch_load(bool reloaded)
{
	static NpTime due;

	if ((np_now() >= due || reloaded || np_load_is_wanted()) && np_load_sample())
	{
		due = np_now() + NP_LOAD_SLOW_INTERVAL_MS * NP_MILLISECOND;
		np_groups_review();
		np_idle_watch();
		if (np_mode_is_active(NP_MODE_AUTO))
			np_spill_check();
	}
	return np_load_is_wanted() ? np_now() + NP_LOAD_INTERVAL_MS * NP_MILLISECOND : due;
}

static NpTime
fill_if_alone(bool reloaded)
{
	return np_filling_worker == NP_WORKER_MONITOR ? np_filler_step(reloaded) : NP_NEVER;
}

/* clang-format off */
static const Task monitor_tasks[] = {
	follow_changes,
	sample_pool,
	follow_homes,
	confine_background,
	watch_load,
	fill_if_alone,
	NULL
};
/* clang-format on */

static const Task filler_tasks[] = {np_filler_step, NULL};

/* Runs until it is told to stop, the postmaster dies, or no task will be due again. */
static void
run_worker(NpWorker which, const Task *tasks)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "numa_placement worker", ALLOCSET_DEFAULT_SIZES);

	np_worker_begin(which);
	MemoryContextSwitchTo(context);

	while (!ShutdownRequestPending)
	{
		bool reloaded = ConfigReloadPending;
		NpTime due = NP_NEVER;

		if (reloaded)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		for (const Task *task = tasks; *task != NULL; task++)
		{
			NpTime next = (*task)(reloaded);

			due = Min(due, next);
		}
		np_log_new_faults();
		MemoryContextReset(context);
		if (due == NP_NEVER)
			proc_exit(0);
		np_worker_sleep_until(due);
	}

	/* Not 0, so that another is started unless the server is shutting down. */
	np_filler_stop();
	proc_exit(1);
}

/* The main function of the worker "numa_placement monitor". */
void
np_monitor_main(Datum arg)
{
	run_worker(NP_WORKER_MONITOR, monitor_tasks);
}

/* The main function of the worker "numa_placement filler". */
void
np_filler_main(Datum arg)
{
	run_worker(NP_WORKER_FILLER, filler_tasks);
}

/* Once the segment exists. */
static bool
monitor_is_wanted(void)
{
	return np_server_needs_watching() || np_segment.layout.huge_page_size > 0;
}

/*
 * Last in the hook that requests shared memory: has the postmaster start a monitor, if
 * one may be wanted.
 */
void
np_monitor_register(void)
{
	np_workers_init(np_transparent_prepare_start() || np_server_needs_watching());
}

/* In the postmaster, once the segment is set up: keeps the monitor if it has work. */
void
np_monitor_confirm(void)
{
	NpFeature transparent = np_describe_transparent_huge_pages();

	if (!monitor_is_wanted())
		np_worker_withdraw_monitor();
	else if (transparent.state == NP_ACTIVE)
		ereport(LOG, (errmsg("numa_placement: %s", transparent.reason)));
}

/* From a session: asks for a monitor if one is wanted and there is none. */
void
np_monitor_launch(void)
{
	NpWorkerState before = np_worker_state(NP_WORKER_MONITOR, NULL);

	if (!monitor_is_wanted())
		return;
	np_worker_launch(NP_WORKER_MONITOR);
	if (before != NP_WORKER_NO_SLOT &&
		np_worker_state(NP_WORKER_MONITOR, NULL) == NP_WORKER_NO_SLOT)
		np_log_faults();
}
