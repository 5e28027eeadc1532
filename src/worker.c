/*
 * worker.c
 *	  What the extension's background workers have in common.
 *
 * They connect to no database, and so can start before recovery does.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "utils/guc.h"

#include "worker.h"

#define MONITOR_RESTART_SECONDS 10

static BackgroundWorker
describe(NpWorker which)
{
	const char *name = which == NP_WORKER_MONITOR ? "monitor" : "prefault";
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time =
			which == NP_WORKER_MONITOR ? MONITOR_RESTART_SECONDS : BGW_NEVER_RESTART,
		.bgw_library_name = "numa_placement",
	};

	snprintf(worker.bgw_function_name, BGW_MAXLEN, "np_%s_main", name);
	snprintf(worker.bgw_name, BGW_MAXLEN, "numa_placement %s", name);
	snprintf(worker.bgw_type, BGW_MAXLEN, "numa_placement %s", name);
	return worker;
}

/* From _PG_init().  Returns whether a slot was free, which only the list shows. */
bool
np_worker_register(NpWorker which)
{
	BackgroundWorker worker = describe(which);
	const void *newest = BackgroundWorkerList.head.next;

	RegisterBackgroundWorker(&worker);
	return BackgroundWorkerList.head.next != newest;
}

/* From any process but the postmaster.  Returns whether a slot was free. */
bool
np_worker_launch(NpWorker which)
{
	BackgroundWorker worker = describe(which);

	/* The server would keep it over a crash, and we would launch a second. */
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

/* "purpose" continues "to". */
NpFeature
np_worker_no_slot(const char *purpose)
{
	return np_feature(NP_FAILED, "no_worker_slot",
					  "Raise max_worker_processes and restart.",
					  "no background worker slot is free to %s", purpose);
}

void
np_worker_begin(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
}

/* Returns whether the configuration was reloaded. */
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
