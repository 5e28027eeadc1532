/*
 * worker.c
 *	  Starting the extension's background workers, and knowing whether they run.
 *
 * They connect to no database, and so can start before recovery does.  They are
 * registered after those of all other libraries, and so take only slots that are left.
 *
 * The postmaster forgets a worker that it could not fork, and tells at most the
 * process that asked, which may be gone.  So a worker signs in here, and one
 * that has not done so in time is asked for again.  Should both come after all,
 * the second leaves at once.
 *
 * Nor does anyone notice a worker that is stopped or stuck.  So each notes the time
 * as it goes round its loop.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "core/core.h"

/* How long the postmaster may take to start a worker. */
#define START_SECONDS 10

/* The same at the start of the server, which may have much memory to set up yet. */
#define FIRST_START_SECONDS 60

/* How long it waits before it replaces one that was registered at start. */
#define RESTART_SECONDS 10

/* Several times the longest sleep or step of any worker. */
#define SILENT_SECONDS 30

/* How long one that has been silent for so long may take to answer. */
#define ANSWER_MS 2000
#define ANSWER_POLL_MS 10

/* One for each kind of worker.  Protected by NP_LOCK_STATE. */
typedef struct Presence
{
	Latch *latch;	 /* of the worker that has signed in, or NULL */
	TimestampTz due; /* when one should have done so; 0 if none is expected */
	int pid;		 /* of the last one to sign in; 0 if another has been asked for */
} Presence;

/* Times, which need no lock. */
typedef struct Pulse
{
	pg_atomic_uint64 heard; /* written by the worker */
	pg_atomic_uint64 woken; /* by whoever first found it silent after that */
} Pulse;

typedef struct SharedWorkers
{
	Presence presence[NP_NUM_WORKERS];
	Pulse pulse[NP_NUM_WORKERS];
} SharedWorkers;

static Presence *presence;
static Pulse *pulse;

/* In a worker, its own. */
static Pulse *my_pulse;

/*
 * The postmaster's entries for those that it starts, and restarts, by itself; else
 * NULL.  Only the postmaster may follow these pointers.
 */
static RegisteredBgWorker *registered[NP_NUM_WORKERS];

/* The slots that the server and other libraries took at start. */
static int foreign_slots;

/* The name by which a worker finds this very file among the loaded libraries. */
static char library_name[sizeof(((BackgroundWorker *) NULL)->bgw_library_name)];

/* Each has a function np_NAME_main(). */
static const char *const names[NP_NUM_WORKERS] = {
	[NP_WORKER_MONITOR] = "monitor",
	[NP_WORKER_PREFAULT] = "prefault",
	[NP_WORKER_COLLAPSE] = "collapse",
};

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

static TimestampTz
seconds_from_now(int seconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), seconds * 1000);
}

/* In the postmaster, once all libraries are loaded and before any other call. */
void
np_workers_init(void)
{
	foreign_slots = np_count_registered_workers();
	np_library_name(library_name, sizeof(library_name));
}

/*
 * Has the postmaster keep this worker running.  If no slot is free, the worker is just
 * absent.  To be called before shared memory is created.
 */
void
np_worker_register(NpWorker which)
{
	BackgroundWorker worker = np_worker_define(names[which], RESTART_SECONDS);

	registered[which] = np_register_worker_late(&worker);
}

/*
 * In the postmaster, while it sets up shared memory: gives back the slot of a worker
 * that has turned out to have no work.  That worker is never started.
 */
void
np_worker_withdraw(NpWorker which)
{
	Assert(!IsUnderPostmaster);
	if (registered[which] != NULL)
		registered[which]->rw_terminate = true;
	registered[which] = NULL;
	presence[which].due = 0;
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

/* In the postmaster, which is about to start the registered workers. */
void
np_workers_shmem(void)
{
	SharedWorkers *shared = np_shared_part("workers", sizeof(SharedWorkers));

	if (shared == NULL)
		return;
	presence = shared->presence;
	pulse = shared->pulse;
	for (int which = 0; which < NP_NUM_WORKERS; which++)
	{
		pg_atomic_init_u64(&pulse[which].heard, 0);
		pg_atomic_init_u64(&pulse[which].woken, 0);
		if (registered[which])
			presence[which].due = seconds_from_now(FIRST_START_SECONDS);
	}
}

static NpWorkerState
state_of(const Presence *worker)
{
	if (worker->latch != NULL)
		return NP_WORKER_RUNNING;
	if (worker->due == 0)
		return NP_WORKER_ABSENT;
	return GetCurrentTimestamp() < worker->due ? NP_WORKER_STARTING : NP_WORKER_OVERDUE;
}

/* As it is this instant. */
NpWorkerState
np_worker_state(NpWorker which)
{
	Presence worker;

	np_shared_copy(&worker, &presence[which], sizeof(Presence), LW_SHARED);
	return state_of(&worker);
}

/* Does it run, or can it be expected to soon? */
bool
np_worker_exists(NpWorker which)
{
	NpWorkerState state = np_worker_state(which);

	return state == NP_WORKER_STARTING || state == NP_WORKER_RUNNING;
}

/*
 * Asks the postmaster for the worker, unless it exists.  Does not wait.  Returns
 * false if no background worker slot is free.  Not for the postmaster itself.
 */
bool
np_worker_launch(NpWorker which)
{
	/* The server would keep one that restarts over a crash, and we would lose track. */
	BackgroundWorker worker = np_worker_define(names[which], BGW_NEVER_RESTART);
	NpWorkerState state;
	bool launched = true;

	Assert(IsUnderPostmaster);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	state = state_of(&presence[which]);
	if (!registered[which] && (state == NP_WORKER_ABSENT || state == NP_WORKER_OVERDUE))
	{
		launched = RegisterDynamicBackgroundWorker(&worker, NULL);
		presence[which] =
			(Presence){.due = launched ? seconds_from_now(START_SECONDS) : 0};
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return launched;
}

/* Cuts the worker's sleep short, if it runs. */
void
np_worker_wake(NpWorker which)
{
	Presence worker;

	np_shared_copy(&worker, &presence[which], sizeof(Presence), LW_SHARED);
	if (worker.latch != NULL)
		SetLatch(worker.latch);
}

/* The state of a feature for which no slot was free.  "purpose" continues "to". */
NpFeature
np_worker_no_slot(const char *purpose)
{
	return np_feature(NP_FAILED, NP_REASON_NO_WORKER_SLOT, NP_HINT_MORE_WORKER_SLOTS,
					  "no background worker slot is free to %s", purpose);
}

/* The state of a feature whose worker is NP_WORKER_OVERDUE. */
NpFeature
np_worker_overdue(NpWorker which)
{
	return np_feature(NP_FAILED, NP_REASON_WORKER_NOT_STARTED,
					  "It is tried again. If the log says that the server could not "
					  "fork, raise its limit on processes or memory.",
					  "the background worker \"numa_placement %s\" has not started",
					  names[which]);
}

/* The clock may just have been set forward, so a silent worker is asked first. */
static bool
is_stalled(NpWorker which)
{
	uint64 heard = pg_atomic_read_u64(&pulse[which].heard);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz woken = (TimestampTz) pg_atomic_read_u64(&pulse[which].woken);

	if (!TimestampDifferenceExceeds((TimestampTz) heard, now, SILENT_SECONDS * 1000))
		return false;
	if (woken <= (TimestampTz) heard || woken > now)
	{
		woken = now;
		pg_atomic_write_u64(&pulse[which].woken, (uint64) woken);
		np_worker_wake(which);
	}
	for (long waited = TimestampDifferenceMilliseconds(woken, now);
		 waited < ANSWER_MS && pg_atomic_read_u64(&pulse[which].heard) == heard;
		 waited += ANSWER_POLL_MS)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(ANSWER_POLL_MS * 1000L);
	}
	return pg_atomic_read_u64(&pulse[which].heard) == heard;
}

/*
 * For a worker that has work to do: if it has not come, has exited or is stuck, gives
 * the state that says so.  Else returns false.  The first to find one stuck waits for
 * two seconds, so the caller must hold no lock.
 */
bool
np_worker_is_amiss(NpWorker which, NpFeature *feature)
{
	Presence worker;

	Assert(np_holds_no_lock());
	np_shared_copy(&worker, &presence[which], sizeof(Presence), LW_SHARED);
	if (state_of(&worker) == NP_WORKER_OVERDUE)
		*feature = np_worker_overdue(which);
	else if (worker.latch == NULL && worker.pid != 0)
		*feature = np_feature(
			NP_FAILED, NP_REASON_WORKER_NOT_STARTED,
			registered[which] || which != NP_WORKER_MONITOR ?
				"It is started again within seconds. The log says why it exited." :
				"The next connection starts another. The log says why it exited.",
			"the background worker \"numa_placement %s\" has exited", names[which]);
	else if (worker.latch != NULL && is_stalled(which))
		*feature =
			np_feature(NP_FAILED, NP_REASON_WORKER_STALLED,
					   psprintf("If it was stopped, run \"kill -CONT %d\". Otherwise "
								"/proc/%d/wchan shows what it waits for.",
								worker.pid, worker.pid),
					   "the background worker \"numa_placement %s\" does not respond",
					   names[which]);
	else
		return false;
	return true;
}

static void
sign_out(int code, Datum arg)
{
	NpWorker which = DatumGetInt32(arg);
	Presence gone = {.due = registered[which] ?
								seconds_from_now(RESTART_SECONDS + START_SECONDS) :
								0,
					 .pid = MyProcPid};

	/* An error may have left a lock held, and no transaction's abort releases it. */
	LWLockReleaseAll();
	np_shared_copy(&presence[which], &gone, sizeof(Presence), LW_EXCLUSIVE);
}

/* The first call of a worker.  Exits if another of its kind is running. */
void
np_worker_begin(NpWorker which)
{
	bool first;

	Assert(MyBackendType == B_BG_WORKER);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	first = presence[which].latch == NULL;
	if (first)
	{
		my_pulse = &pulse[which];
		np_worker_show_life();
		presence[which] = (Presence){.latch = MyLatch, .pid = MyProcPid};
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (!first)
		proc_exit(0);
	before_shmem_exit(sign_out, Int32GetDatum(which));

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
}

/* For a worker, at least every few seconds, lest it be reported as stuck. */
void
np_worker_show_life(void)
{
	Assert(my_pulse != NULL);
	pg_atomic_write_u64(&my_pulse->heard, (uint64) GetCurrentTimestamp());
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
	if (my_pulse == NULL)
		return;
	np_worker_show_life();

	/* Not 0, so that the postmaster starts another unless it is shutting down. */
	if (ShutdownRequestPending && INTERRUPTS_CAN_BE_PROCESSED())
		proc_exit(1);
}

/* For a worker's loop.  Shows life, and returns whether settings were reloaded. */
bool
np_worker_handle_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	np_worker_show_life();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}
