/*
 * numa_placement.c
 *	  Spread shared memory and processes over NUMA nodes: the hooks' wiring.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "fmgr.h"
#include "libpq/auth.h"
#include "storage/ipc.h"
#include "tcop/utility.h"

#include "session/session.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;
static ClientAuthentication_hook_type next_client_authentication;
static ExecutorRun_hook_type next_executor_run;
static ProcessUtility_hook_type next_process_utility;

/* The parts of the shared state, in the order in which they are set up. */
static void
set_up_parts(void)
{
	np_features_shmem();
	np_faults_shmem();
	np_topology_shmem();
	np_segment_shmem();
	np_current_shmem();
	np_map_shmem();
	np_off_plan_shmem();
	np_homes_shmem();
	np_rebalance_shmem();
	np_stats_shmem();
	np_usage_shmem();
	np_load_shmem();
	np_affinity_shmem();
	np_groups_shmem();
	np_boards_shmem();
	np_backends_shmem();
	np_changes_shmem();
	np_workers_shmem();
}

static void
shmem_request(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	np_shared_request(set_up_parts);
	np_monitor_register();
	np_placement_prepare();
}

static void
shmem_startup(void)
{
	if (next_shmem_startup != NULL)
		next_shmem_startup();
	np_shared_attach_locks();
	set_up_parts();
	np_affinity_confine_server();
	np_start_segment();
	np_idle_install();
	np_monitor_confirm();
	np_private_memory_start();
	np_log_hidden_load();
	np_log_faults();
}

static void
client_authentication(Port *port, int status)
{
	if (next_client_authentication != NULL)
		next_client_authentication(port, status);
	if (status == STATUS_OK && MyBackendType == B_BACKEND)
		np_session_log_in(port->database_name, port->user_name);
}

static pg_noinline void
run_in_group(NP_EXECUTOR_RUN_PARAMS)
{
	PG_TRY();
	{
		next_executor_run(NP_EXECUTOR_RUN_ARGS);
		np_session_end_parallel(query);
	}
	PG_FINALLY();
	{
		np_group_close();
	}
	PG_END_TRY();
}

static pg_noinline void
run_in_parallel(NP_EXECUTOR_RUN_PARAMS)
{
	if (np_session_begin_parallel(query, count))
		run_in_group(NP_EXECUTOR_RUN_ARGS);
	else
		next_executor_run(NP_EXECUTOR_RUN_ARGS);
	np_local_scans_end(query);
}

static void
executor_run(NP_EXECUTOR_RUN_PARAMS)
{
	np_session_statement();
	if (unlikely(IsParallelWorker()))
		np_local_scans_join(query);
	if (unlikely(query->plannedstmt->parallelModeNeeded))
		run_in_parallel(NP_EXECUTOR_RUN_ARGS);
	else
		next_executor_run(NP_EXECUTOR_RUN_ARGS);
	np_homes_after_statement(query->estate);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	NpUtilityKind kind = np_session_before_utility(statement->utilityStmt);

	next_process_utility(statement, text, read_only_tree, context, params, environment,
						 destination, completion);
	np_session_after_utility(kind);
}

/* Defines the settings and installs the hooks.  Does nothing unless preloaded. */
void
_PG_init(void)
{
	/*
	 * Restart-only settings cannot be defined later.  Nor are the others, so a role's
	 * or a database's values stay mere text.  np_report_begin() does the rest.
	 */
	if (!process_shared_preload_libraries_in_progress)
		return;

	np_settings_define();
	np_calls_probe();
	np_topology_init();
	np_explain_install();

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = shmem_request;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
	next_client_authentication = ClientAuthentication_hook;
	ClientAuthentication_hook = client_authentication;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = executor_run;
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	RegisterXactCallback(np_session_transaction, NULL);
}
