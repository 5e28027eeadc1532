/*
 * sql_databases.c
 *	  Where each database's buffers are.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "utils/lsyscache.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_database_distribution);

static void
put_count(NpRows *rows, const char *name, NpDatabaseCount count, bool exact)
{
	np_put_name(rows, name);
	np_put_int(rows, count.node);
	np_put_count(rows, true, count.buffers);
	np_put_bool(rows, exact);
	np_row_end(rows);
}

/* SQL: a row for each database and node that has buffers of it. */
Datum
numa_database_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 0);
	NpDatabaseSurvey *survey;

	/*
	 * The shared catalogs, and databases that are being created.  By node number,
	 * and last for buffers that could not be located.
	 */
	int64 nameless[NP_NODE_LIMIT + 1] = {0};

	np_segment_require();
	survey = np_survey_databases(max_samples, true);
	for (int i = 0; i < survey->count; i++)
	{
		NpDatabaseCount count = survey->items[i];
		const char *name = get_database_name(count.database);

		if (name != NULL)
			put_count(&rows, name, count, survey->exact);
		else
			nameless[count.node >= 0 ? count.node : NP_NODE_LIMIT] += count.buffers;
	}
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		NpDatabaseCount count = {InvalidOid, node < NP_NODE_LIMIT ? node : NP_NO_NODE,
								 nameless[node]};

		if (count.buffers > 0)
			put_count(&rows, NULL, count, survey->exact);
	}
	return 0;
}
