/*
 * refresh.c
 *	  A session's part in keeping the list of homes up to date.
 *
 * A session reads the catalog as a transaction begins, if the list is known to be
 * outdated, and at login if the list looks wrong: on a standby that is the only sign
 * of a change.  It also reads it after a statement of its own that may have altered
 * it, and publishes that reading once the transaction has committed.
 *
 * A user's commit never reads the catalog, and an error in reading it reaches only the
 * log.  The list then stays as it was.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/parsenodes.h"
#include "storage/ipc.h"
#include "utils/resowner.h"

#include "homes/homes.h"

/* The edition that this session failed to read, and does not try again. */
static uint32 failed_edition;

/* Of this transaction. */
static bool altered;
static NpHomeList *reading;
static uint32 edition;

/* Can this utility statement change the homes?  The caller sees to DROP DATABASE. */
bool
np_session_homes_can_alter(const Node *statement)
{
	if (IsA(statement, RenameStmt))
	{
		ObjectType type = ((const RenameStmt *) statement)->renameType;

		return type == OBJECT_DATABASE || type == OBJECT_ROLE;
	}
	return IsA(statement, AlterDatabaseSetStmt) || IsA(statement, AlterRoleSetStmt) ||
		   IsA(statement, DropRoleStmt);
}

/* At login the server has just taken our setting from the catalog. */
static bool
list_contradicts_setting(void)
{
	NpSet own;
	NpSet listed;
	NpHome home;
	NpHomeSource source = np_setting_home_nodes(&own);
	bool found = np_homes_find(NP_HOME_BY_OID,
							   (NpHomeKey){MyDatabaseId, MyProc->roleId}, &home) &&
				 !home.assigned;

	np_set_unpack(&listed, &home.nodes);
	if (source == NP_HOME_FROM_SESSION)
		return false;
	return found != (source == NP_HOME_FROM_CATALOG) ||
		   (found && !np_set_equal(&own, &listed));
}

static bool
may_read(void)
{
	return np_enabled && MyBackendType == B_BACKEND && !proc_exit_inprogress &&
		   !IsSubTransaction() && !IsInParallelMode();
}

/*
 * Sets "reading", or leaves it NULL if a catalog is locked or an error occurs.  Only a
 * cancel, which is meant for the user's statement, is raised again.
 */
static void
read_catalog(void)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	Assert(reading == NULL);
	edition = np_homes_edition();
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		MemoryContextSwitchTo(TopTransactionContext);
		reading = np_home_catalog_read(false);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(TopTransactionContext);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = owner;
		reading = NULL;
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		ereport(
			LOG_SERVER_ONLY,
			(errmsg("numa_placement: could not read the home nodes: %s",
					error->message),
			 errdetail(
				 "The homes stay as they were, until a later session can read them."),
			 errhidestmt(true)));
		failed_edition = edition;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
}

/* Setting all sessions' masks may take a while, so a monitor does it if it can. */
static void
publish(void)
{
	bool changed = np_homes_publish(reading, edition, altered);

	reading = NULL;
	if (!changed)
		return;
	if (np_worker_exists(NP_WORKER_MONITOR))
	{
		np_resident_follow_settings();
		np_worker_wake(NP_WORKER_MONITOR);
	}
	else
		np_residents_follow();
}

/*
 * In a transaction that has changed nothing so far: brings the list up to date if it
 * is not, or at login if it may not be.
 */
void
np_session_homes_catch_up(bool at_login)
{
	Assert(!altered);
	if (!may_read() || failed_edition == np_homes_edition())
		return;
	if (np_homes_are_outdated() ||
		(at_login && (np_homes_are_old() || list_contradicts_setting())))
	{
		read_catalog();
		publish();
	}
}

/*
 * After a statement that can have changed the homes: prepares the list for the commit.
 * A subtransaction may yet be rolled back by itself, so there the reading is left to
 * the next transaction of any session.  So it is without "may_cancel": reading would
 * act on a cancel that the server has let pass.
 */
void
np_session_homes_note_altered(bool may_cancel)
{
	altered = true;
	if (reading != NULL)
		pfree(reading);
	reading = NULL;
	if (may_cancel && may_read())
	{
		CommandCounterIncrement();
		read_catalog();
	}
}

/* After a transaction.  Raises no error, and is idle unless that altered homes. */
void
np_session_homes_end_transaction(bool committed)
{
	if (likely(!altered))
		return;
	if (committed)
		publish();
	altered = false;
	reading = NULL;
}
