/*
 * database_facts.c
 *	  Gathering what the advice on homes may know about each database.
 *
 * The load is that of the sessions that are there now, each over its whole life.
 * Unlike pg_stat_database, that has a known period, and leaves out waits.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "report/report.h"

/* A younger session counts as this old, so that logging in is not taken for load. */
#define YOUNGEST_SECONDS 2.0

static double
session_load(const PgBackendStatus *status, TimestampTz now)
{
	double age = (double) (now - status->st_proc_start_timestamp) / USECS_PER_SEC;
	NpActivity times;

	return np_process_activity(status->st_procpid, &times) ?
			   times.run_seconds / Max(age, YOUNGEST_SECONDS) :
			   0;
}

static double
database_load(Oid database)
{
	TimestampTz now = GetCurrentTimestamp();
	double load = 0;

	for (int i = 1; i <= pgstat_fetch_stat_numbackends(); i++)
	{
		PgBackendStatus *status = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (status->st_backendType == B_BACKEND && status->st_databaseid == database &&
			status->st_procpid != MyProcPid)
			load += session_load(status, now);
	}
	return load;
}

/* Fills in the databases that have buffers in a sample.  Needs a transaction. */
void
np_database_facts_gather(NpFacts *facts, int max_samples)
{
	NpDatabaseSurvey *survey = np_survey_databases(max_samples);
	NpHomeList *homes = np_home_catalog_read(true);
	NpDatabaseFacts *database = NULL;

	facts->databases = palloc0((survey->count + 1) * sizeof(NpDatabaseFacts));
	for (int i = 0; i < survey->count; i++)
	{
		NpDatabaseCount count = survey->items[i];

		if (i == 0 || count.database != survey->items[i - 1].database)
		{
			const char *name = get_database_name(count.database);

			database = name != NULL ? &facts->databases[facts->ndatabases++] : NULL;
			if (database == NULL)
				continue;
			database->name = quote_identifier(name);
			database->load = database_load(count.database);
			(void) np_home_list_of_database(homes, count.database, &database->home);
			CHECK_FOR_INTERRUPTS();
		}
		if (database == NULL)
			continue;
		database->buffers += count.buffers * BLCKSZ;
		if (np_set_has(&database->home, count.node))
			database->at_home += count.buffers * BLCKSZ;
	}
}
