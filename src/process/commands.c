/*
 * commands.c
 *	  The SQL functions that change something.
 */
#include "postgres.h"

#include "memory/rebalance.h"
#include "process/backends.h"
#include "process/changes.h"
#include "process/stats.h"
#include "rows.h"
#include "shared.h"

PG_FUNCTION_INFO_V1(numa_rebalance);
PG_FUNCTION_INFO_V1(numa_placement_stats_reset);

Datum
numa_rebalance(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpRebalance result;
	const char *reason;

	np_changes_follow();
	reason = np_rebalance_run(&result);
	if (result.moved > 0)
		np_backends_place_again();

	np_put_count(&rows, true, result.moved);
	np_put_count(&rows, true, result.failed);
	np_put_text(&rows, reason);
	np_row_end(&rows);
	return 0;
}

Datum
numa_placement_stats_reset(PG_FUNCTION_ARGS)
{
	np_require_preload();
	np_stats_reset();
	PG_RETURN_VOID();
}
