/*
 * commands.c
 *	  The SQL functions that change something.
 */
#include "postgres.h"

#include "session/session.h"

PG_FUNCTION_INFO_V1(numa_rebalance);
PG_FUNCTION_INFO_V1(numa_placement_stats_reset);

/* SQL: follows any change, then moves the pages that are off plan.  Gives one row. */
Datum
numa_rebalance(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpRebalance result = {0};
	const char *reason;

	np_changes_follow(true);
	reason = np_rebalance_obstacle();
	if (reason == NULL)
	{
		result = np_rebalance_run();
		reason = np_rebalance_remark(&result);
	}
	if (result.moved > 0)
		np_backends_place_again();

	np_put_count(&rows, true, result.moved);
	np_put_count(&rows, true, result.failed);
	np_put_text(&rows, reason);
	np_row_end(&rows);
	return 0;
}

/* SQL: sets the counts of all three views of statistics to zero. */
Datum
numa_placement_stats_reset(PG_FUNCTION_ARGS)
{
	np_require_preload();
	np_stats_reset();
	PG_RETURN_VOID();
}
