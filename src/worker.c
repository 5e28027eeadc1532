/*
 * worker.c
 *	  Starting the extension's background workers, and knowing whether they run.
 *
 * They connect to no database, and so can start before recovery does.
 *
 * The postmaster forgets a worker that it could not fork, and tells at most the
 * process that asked, which may be gone.  So a worker signs in here, and one
 * that has not done so in time is asked for again.  Should both come after all,
 * the second leaves at once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "shared.h"
#include "worker.h"

/* How long the postmaster may take to start a worker. */
#define START_SECONDS 10

/* The same at the start of the server, which may have much memory to set up yet. */
#define FIRST_START_SECONDS 60

/* How long it waits before it replaces one that was registered at start. */
#define RESTART_SECONDS 10

/* One for each kind of worker.  Protected by NP_LOCK_STATE. */
typedef struct Presence
{
	Latch *latch;	 /* of the worker that has signed in, or NULL */
	TimestampTz due; /* when one should have done so; 0 if none is expected */
} Presence;

static Presence *presence;

/* Those that the postmaster starts, and restarts, by itself. */
static bool registered[NP_NUM_WORKERS];

/* Each has a function np_NAME_main(). */
static const char *const names[NP_NUM_WORKERS] = {
	[NP_WORKER_MONITOR] = "monitor",
	[NP_WORKER_PREFAULT] = "prefault",
	[NP_WORKER_COLLAPSE] = "collapse",
};

static BackgroundWorker
describe(NpWorker which, int restart_seconds)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time = restart_seconds,
		.bgw_library_name = "numa_placement",
	};

	snprintf(worker.bgw_function_name, BGW_MAXLEN, "np_%s_main", names[which]);
	snprintf(worker.bgw_name, BGW_MAXLEN, "numa_placement %s", names[which]);
	snprintf(worker.bgw_type, BGW_MAXLEN, "numa_placement %s", names[which]);
	return worker;
}

static TimestampTz
seconds_from_now(int seconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), seconds * 1000);
}

/*
 * From _PG_init(): has the postmaster keep this worker running.  If no slot is
 * free, the worker is just absent.
 */
void
np_worker_register(NpWorker which)
{
	BackgroundWorker worker = describe(which, RESTART_SECONDS);
	const void *newest = BackgroundWorkerList.head.next;

	/* Only the list shows whether it was taken. */
	Assert(process_shared_preload_libraries_in_progress);
	RegisterBackgroundWorker(&worker);
	registered[which] = BackgroundWorkerList.head.next != newest;
}

/* The room that np_workers_shmem_init() takes. */
Size
np_workers_shmem_size(void)
{
	return NP_NUM_WORKERS * sizeof(Presence);
}

/* In the postmaster, which is about to start the registered workers. */
void
np_workers_shmem_init(void)
{
	presence = np_shared_allocate("numa_placement workers", np_workers_shmem_size());
	for (int which = 0; which < NP_NUM_WORKERS; which++)
		if (registered[which])
			presence[which].due = seconds_from_now(FIRST_START_SECONDS);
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
	BackgroundWorker worker = describe(which, BGW_NEVER_RESTART);
	NpWorkerState state;
	bool launched = true;

	Assert(IsUnderPostmaster);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	state = state_of(&presence[which]);
	if (!registered[which] && (state == NP_WORKER_ABSENT || state == NP_WORKER_OVERDUE))
	{
		launched = RegisterDynamicBackgroundWorker(&worker, NULL);
		presence[which].due = launched ? seconds_from_now(START_SECONDS) : 0;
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
	return np_feature(NP_FAILED, NP_REASON_NO_WORKER_SLOT,
					  "Raise max_worker_processes and restart.",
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

static void
sign_out(int code, Datum arg)
{
	NpWorker which = DatumGetInt32(arg);
	Presence gone = {.due = registered[which] ?
								seconds_from_now(RESTART_SECONDS + START_SECONDS) :
								0};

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
		presence[which] = (Presence){.latch = MyLatch};
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (!first)
		proc_exit(0);
	before_shmem_exit(sign_out, Int32GetDatum(which));

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
}

/* For a worker's loop.  Returns whether the configuration was reloaded. */
bool
np_worker_handle_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}
