/*
 * session.c
 *	  What a backend or parallel worker does as it starts, runs statements and exits.
 *
 * This is on the path of every statement.  Unless a setting or the topology has
 * changed, that costs a few comparisons.
 *
 * A user's commit does none of this work.  Whatever can take long or raise an error is
 * done before the first statement of a transaction, which then has nothing to lose.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "nodes/parsenodes.h"
#include "storage/ipc.h"

#include "session/session.h"

static bool attached;
static bool logged_in;
static uint32 seen_generation;

/* A change has been seen, which this session must follow if there is no monitor. */
static bool must_follow;

/* This transaction is past the start of its first statement. */
static bool under_way;

static void
detach(int code, Datum arg)
{
	np_groups_detach();
	np_backend_detach();
	np_resident_detach();
	np_affinity_forget_self();
	np_affinity_apply();
}

static void
attach(void)
{
	attached = np_settings_changed = true;

	/* before_shmem_exit() would upset an enclosing PG_ENSURE_ERROR_CLEANUP. */
	on_shmem_exit(detach, 0);
	np_groups_attach();
}

/* Applies the settings and the topology to this process.  Short, and never fails. */
static pg_noinline void
refresh(void)
{
	uint32 generation;

	/* Temporary tables are dropped late in the exit, when we may have detached. */
	if (proc_exit_inprogress)
		return;
	if (!attached)
		attach();

	np_settings_changed = false;
	must_follow = !IsParallelWorker();

	generation = np_topology_generation();
	(void) np_topology_sync();
	np_private_memory_refresh(generation != seen_generation);
	seen_generation = generation;

	np_groups_publish_settings();
	if (MyBackendType == B_BACKEND)
	{
		np_resident_follow_settings();
		np_backend_follow_settings();
	}
}

/*
 * For a client that has authenticated.  It has no settings yet, and is about to fill
 * its caches, so it goes to the home that these names had when the list was read.
 */
void
np_session_log_in(const char *database, const char *role)
{
	NpHomeKey names = {np_home_name_hash(database), np_home_name_hash(role)};
	NpHome listed;
	NpSet home;

	if (np_homes_find(NP_HOME_BY_NAME, names, &listed))
		np_set_unpack(&home, &listed.nodes);
	else
		(void) np_setting_home_nodes(&home);
	if (np_set_is_empty(&home))
		return;
	attach();
	np_resident_log_in(&home);
}

static inline void
refresh_if_changed(void)
{
	if (unlikely(np_settings_changed || np_topology_generation() != seen_generation))
		refresh();
}

/* The work that sessions do for the whole server.  May take long, and be cancelled. */
static pg_noinline void
catch_up(void)
{
	/* A worker that writes without our hooks may get here from a deferred trigger. */
	if (proc_exit_inprogress || TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	if (must_follow && !np_worker_exists(NP_WORKER_MONITOR))
	{
		if (np_changes_are_pending())
			np_changes_follow(false);
		np_monitor_launch();
		refresh_if_changed();
	}
	must_follow = false;
	np_session_homes_catch_up(false);
}

/* Before each statement: acts on a change of settings, topology or homes, if any. */
void
np_session_statement(void)
{
	bool first = !under_way;

	under_way = true;
	refresh_if_changed();
	if (first && unlikely(must_follow || np_homes_are_outdated()))
		catch_up();
}

/*
 * Does the server refuse this statement while anyone else is connected to a database?
 * All but a renaming it refuses in a transaction block anyway.
 */
static bool
needs_database_alone(const Node *statement)
{
	if (IsA(statement, RenameStmt))
		return ((const RenameStmt *) statement)->renameType == OBJECT_DATABASE;
	return (IsA(statement, DropdbStmt) || IsA(statement, CreatedbStmt) ||
			IsA(statement, AlterDatabaseStmt)) &&
		   !IsTransactionBlock();
}

/*
 * The same for a utility statement, unless that ends a transaction or a part of one.
 * The result is for np_session_after_utility(), when the statement may have been freed.
 */
NpUtilityKind
np_session_before_utility(const Node *statement)
{
	const TransactionStmt *control = (const TransactionStmt *) statement;

	if (IsA(statement, TransactionStmt) && control->kind != TRANS_STMT_BEGIN &&
		control->kind != TRANS_STMT_START)
		return NP_UTILITY_TRANSACTION;
	np_session_statement();
	if (needs_database_alone(statement))
		np_visit_hold();
	if (IsA(statement, DropdbStmt))
		return NP_UTILITY_DROP_DATABASE;
	return np_session_homes_can_alter(statement) ? NP_UTILITY_HOMES : NP_UTILITY_OTHER;
}

/* After one has succeeded.  A SET takes effect before the session goes idle. */
void
np_session_after_utility(NpUtilityKind kind)
{
	if (kind == NP_UTILITY_TRANSACTION)
		return;
	refresh_if_changed();
	np_homes_after_statement(NULL);
	if (kind == NP_UTILITY_HOMES || kind == NP_UTILITY_DROP_DATABASE)
		np_session_homes_note_altered(kind == NP_UTILITY_HOMES);
}

/*
 * A process's first commit is part of its start, and the earliest that we hear of it.
 * A client backend has its role's settings by then, and a parallel worker knows its
 * leader.
 */
static pg_noinline void
first_commit(void)
{
	logged_in = true;
	if (MyBackendType == B_BACKEND)
	{
		refresh();
		np_session_homes_catch_up(true);
	}
	else if (InitializingParallelWorker && !attached && MyProc->lockGroupLeader != NULL)
	{
		attach();
		np_resident_join_leader();
		np_group_join();
	}
}

/* The callback for transactions, in every process. */
void
np_session_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && unlikely(!logged_in))
		first_commit();
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
			 event == XACT_EVENT_PREPARE)
	{
		under_way = false;
		np_visit_release();
		np_session_homes_end_transaction(event == XACT_EVENT_COMMIT);
	}
}

/* For a plan that needs parallel mode.  If true, np_group_close() must follow. */
bool
np_session_begin_parallel(QueryDesc *query, uint64 count)
{
	NpGroupWork work;

	/* The executor starts no workers for a plan that is fetched in parts. */
	if (count != 0 || query->already_executed || !IsUnderPostmaster ||
		IsParallelWorker() || proc_exit_inprogress)
		return false;
	work = np_shape_of_plan(query->planstate, np_local_scans_begin(query));
	return work.workers > 0 && np_group_open(work);
}

/* After such a plan has run, and before its group is closed. */
void
np_session_end_parallel(QueryDesc *query)
{
	if (query->estate->es_instrument != 0 &&
		np_mode_is_active(np_pin_workers_mode(np_pin_workers)))
	{
		NpClaim claim = np_group_claim();

		np_explain_note_group(query->estate, &claim);
	}
}
