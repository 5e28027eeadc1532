/*
 * worker.c
 *	  Starting the extension's background workers, and knowing whether they run.
 *
 * They connect to no database, and so can start before recovery does.  The monitor is
 * registered after the workers of all other libraries, and the filler is launched later
 * still.  So they take only slots that are left.
 *
 * The postmaster forgets a worker that it could not fork, and tells at most the
 * process that asked, which may be gone.  Nor does anyone notice a worker that is
 * stopped or stuck.  So each has a deadline by which it must sign in, or show life
 * again.  One that has not come is asked for anew.  Should both come after all, the
 * second leaves at once.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "core/core.h"

/* How long a worker may take to start, or to wake up once its sleep is over. */
#define WAKING_TIME (10 * NP_SECOND)

/* The same at the start of the server, which may have much memory to set up yet. */
#define FIRST_START_TIME (60 * NP_SECOND)

/* Several times the longest step of any worker. */
#define WORKING_TIME (30 * NP_SECOND)

/* How long the postmaster waits before it replaces a monitor that it has started. */
#define RESTART_SECONDS 10

/* One for each kind of worker.  Protected by NP_LOCK_STATE, except for the deadline. */
typedef struct Presence
{
	NpWorkerState state; /* as of the last event; np_worker_state() adds the deadline */
	int pid;			 /* of the last one to sign in */
	Latch *latch;		 /* of the one that is running, or NULL */
	pg_atomic_uint64 deadline;
} Presence;

static Presence *presence;

/* In a worker, its own. */
static Presence *me;

/* Which worker takes the filler's steps. */
NpWorker np_filling_worker;

/*
 * The postmaster's entry for a monitor that it starts, and restarts, by itself; else
 * NULL.  Only the postmaster may follow this pointer.
 */
static RegisteredBgWorker *registered_monitor;
static bool monitor_was_refused;

/* The slots that the server and other libraries took at start. */
static int foreign_slots;

/* The name by which a worker finds this very file among the loaded libraries. */
static char library_name[sizeof(((BackgroundWorker *) NULL)->bgw_library_name)];

/* The last word of the worker's title.  It is static. */
const char *
np_worker_name(NpWorker which)
{
	return which == NP_WORKER_MONITOR ? "monitor" : "filler";
}

/* The worker "numa_placement NAME", which runs np_NAME_main() and needs no database. */
BackgroundWorker
np_worker_define(const char *name, int restart_seconds)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time = restart_seconds,
	};

	strlcpy(worker.bgw_library_name, library_name, sizeof(library_name));
	snprintf(worker.bgw_function_name, BGW_MAXLEN, "np_%s_main", name);
	snprintf(worker.bgw_name, BGW_MAXLEN, "numa_placement %s", name);
	snprintf(worker.bgw_type, BGW_MAXLEN, "numa_placement %s", name);
	return worker;
}

/* Is there work for a monitor, other than on transparent huge pages? */
bool
np_server_needs_watching(void)
{
	return IsPostmasterEnvironment && np_topology_is_active() &&
		   (np_mode_is_active(NP_MODE_AUTO) || np_topology.nodes == NP_NODES_LIST ||
			np_prefault == NP_MODE_ON || np_setting_lists_processes());
}

/*
 * In the hook that requests shared memory.  "with_monitor" has the postmaster keep a
 * monitor running, if a slot is free.
 */
void
np_workers_init(bool with_monitor)
{
	BackgroundWorker monitor;

	foreign_slots = np_count_registered_workers();
	np_library_name(library_name, sizeof(library_name));

	monitor = np_worker_define(np_worker_name(NP_WORKER_MONITOR), RESTART_SECONDS);
	if (with_monitor)
		registered_monitor = np_register_worker_late(&monitor);
	monitor_was_refused = with_monitor && registered_monitor == NULL;
}

/* In the postmaster, which is about to start the registered workers. */
void
np_workers_shmem(void)
{
	presence = np_shared_part("workers", NP_NUM_WORKERS * sizeof(Presence));
	if (presence == NULL)
		return;

	/* With several nodes, the monitor's other tasks cannot wait for a compaction. */
	np_filling_worker =
		np_set_count(&np_topology.used) > 1 ? NP_WORKER_FILLER : NP_WORKER_MONITOR;

	for (int which = 0; which < NP_NUM_WORKERS; which++)
		pg_atomic_init_u64(&presence[which].deadline, np_now() + FIRST_START_TIME);
	if (registered_monitor != NULL)
		presence[NP_WORKER_MONITOR].state = NP_WORKER_STARTING;
	else if (monitor_was_refused)
		presence[NP_WORKER_MONITOR].state = NP_WORKER_NO_SLOT;
}

/*
 * In the postmaster, while it sets up shared memory: gives back the slot of a monitor
 * that has turned out to have no work.  That monitor is never started.
 */
void
np_worker_withdraw_monitor(void)
{
	Assert(!IsUnderPostmaster);
	if (registered_monitor != NULL)
		registered_monitor->rw_terminate = true;
	registered_monitor = NULL;
	presence[NP_WORKER_MONITOR].state = NP_WORKER_ABSENT;
}

static bool
is_late(Presence *worker)
{
	return np_now() > (NpTime) pg_atomic_read_u64(&worker->deadline);
}

/* As it is this instant.  "pid" may be NULL, and is good for a worker that has come. */
NpWorkerState
np_worker_state(NpWorker which, int *pid)
{
	Presence *worker = &presence[which];
	NpWorkerState state;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_SHARED);
	state = worker->state;
	if (state == NP_WORKER_STARTING && is_late(worker))
		state = NP_WORKER_OVERDUE;
	else if (state == NP_WORKER_RUNNING && is_late(worker))
		state = NP_WORKER_STALLED;
	if (pid != NULL)
		*pid = worker->pid;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return state;
}

/* Is it there, or can it be expected soon? */
bool
np_worker_exists(NpWorker which)
{
	NpWorkerState state = np_worker_state(which, NULL);

	return state == NP_WORKER_STARTING || state == NP_WORKER_RUNNING ||
		   state == NP_WORKER_STALLED;
}

/* Does the postmaster restart this worker by itself? */
bool
np_worker_is_registered(NpWorker which)
{
	return which == NP_WORKER_MONITOR && registered_monitor != NULL;
}

/*
 * How many slots our workers hold, if that leaves none for the workers that
 * are started on demand.  Otherwise 0.
 */
int
np_workers_holding_last_slots(void)
{
	int held = 0;

	for (int which = 0; which < NP_NUM_WORKERS; which++)
		held += np_worker_exists(which);
	return foreign_slots + held >= max_worker_processes ? held : 0;
}

/*
 * Asks the postmaster for the worker, unless it runs or is still expected.  Does not
 * wait; np_worker_state() tells what came of it.  Not for the postmaster itself.
 */
void
np_worker_launch(NpWorker which)
{
	/* The server would keep one that restarts over a crash, and we would lose track. */
	BackgroundWorker entry = np_worker_define(np_worker_name(which), BGW_NEVER_RESTART);
	Presence *worker = &presence[which];
	bool asked_before;

	Assert(IsUnderPostmaster);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	asked_before =
		worker->state == NP_WORKER_STARTING || worker->state == NP_WORKER_OVERDUE;
	if (!np_worker_is_registered(which) && worker->state != NP_WORKER_RUNNING &&
		(!asked_before || is_late(worker)))
	{
		if (!RegisterDynamicBackgroundWorker(&entry, NULL))
			worker->state = NP_WORKER_NO_SLOT;
		else
			worker->state = asked_before ? NP_WORKER_OVERDUE : NP_WORKER_STARTING;
		pg_atomic_write_u64(&worker->deadline, np_now() + WAKING_TIME);
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/* Cuts the worker's sleep short, if it runs. */
void
np_worker_wake(NpWorker which)
{
	Latch *latch;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_SHARED);
	latch = presence[which].latch;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (latch != NULL)
		SetLatch(latch);
}

static void
promise_life_by(NpTime deadline)
{
	pg_atomic_write_u64(&me->deadline, deadline);
}

/* A worker exits with the code 0 only when it has no work left. */
static void
sign_out(int code, Datum arg)
{
	/* An error may have left a lock held, and no transaction's abort releases it. */
	LWLockReleaseAll();
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	me->state = code == 0 ? NP_WORKER_ABSENT : NP_WORKER_EXITED;
	me->latch = NULL;
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/* The first call of a worker.  Exits if another of its kind is running. */
void
np_worker_begin(NpWorker which)
{
	Assert(MyBackendType == B_BG_WORKER);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	if (presence[which].state != NP_WORKER_RUNNING)
	{
		me = &presence[which];
		me->state = NP_WORKER_RUNNING;
		me->pid = MyProcPid;
		me->latch = MyLatch;
		promise_life_by(np_now() + WORKING_TIME);
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (me == NULL)
		proc_exit(0);
	before_shmem_exit(sign_out, 0);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
}

/* For a worker: sleeps until that time, or until it is woken or signalled. */
void
np_worker_sleep_until(NpTime due)
{
	NpTime now = np_now();

	/* A task that waited for something else may have used up a signal's wake-up. */
	if (due < now || ShutdownRequestPending || ConfigReloadPending)
		due = now;
	promise_life_by(due + WAKING_TIME);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 (long) np_divide_up(due - now, NP_MILLISECOND), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	promise_life_by(np_now() + WORKING_TIME);
	CHECK_FOR_INTERRUPTS();
}

/*
 * CHECK_FOR_INTERRUPTS() for long work that a worker may do as well as a session.  A
 * worker that has been told to stop exits here, so that a shutdown does not wait for
 * it.
 */
void
np_check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	if (me == NULL)
		return;
	promise_life_by(np_now() + WORKING_TIME);

	/* Not 0, so that the postmaster starts another unless it is shutting down. */
	if (ShutdownRequestPending && INTERRUPTS_CAN_BE_PROCESSED())
		proc_exit(1);
}
