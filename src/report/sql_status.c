/*
 * sql_status.c
 *	  What the extension is doing: in one row, by feature, and during a rebalance.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_placement_status);
PG_FUNCTION_INFO_V1(numa_placement_features);
PG_FUNCTION_INFO_V1(numa_rebalance_progress);

static void
put_feature(NpRows *rows, const NpFeature *feature, const char *reason)
{
	np_put_text(rows, np_state_name(feature->state));
	np_put_text(rows, np_reason_code(feature->code));
	np_put_text(rows, reason);
	np_put_text(rows, feature->hint);
}

static const char *
mode_name(NpArrangement mode)
{
	return mode == NP_ARRANGE_STRIPED	 ? "striped" :
		   mode == NP_ARRANGE_INTERLEAVE ? "interleave" :
										   "off";
}

/* SQL: one row that sums up the features and the plan. */
Datum
numa_placement_status(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpFeature features[NP_NUM_FEATURES];
	NpFeature summary;
	StringInfoData reason;
	NpPlan plan;

	initStringInfo(&reason);
	np_status_read_features(features);
	np_current_plan_read(&plan);
	summary = np_status_sum_up(features, &reason);

	put_feature(&rows, &summary, reason.data);
	np_put_nodes(&rows, &np_topology.used);
	np_put_text(&rows, mode_name(plan.buffers));
	np_put_text(&rows, mode_name(plan.procs_too_small ? NP_ARRANGE_OFF : plan.pgproc));
	np_put_count(&rows, np_segment.base != NULL, np_segment.page_size);
	np_put_count(&rows, plan.buffers != NP_ARRANGE_OFF && plan.nstripes > 0,
				 (uint64) plan.stripe_buffers * BLCKSZ);
	np_row_end(&rows);
	return 0;
}

/* SQL: a row for each feature. */
Datum
numa_placement_features(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpFeature features[NP_NUM_FEATURES];

	np_status_read_features(features);
	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		np_put_text(&rows, np_feature_name(id));
		put_feature(&rows, &features[id], features[id].reason);
		np_row_end(&rows);
	}
	return 0;
}

/* SQL: one row while a rebalance runs, and else none. */
Datum
numa_rebalance_progress(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpRebalance progress;

	np_rebalance_progress(&progress);
	if (progress.pid == 0)
		return 0;
	np_put_int(&rows, progress.pid);
	np_put(&rows, true, TimestampTzGetDatum(progress.started));
	np_put_count(&rows, true, np_segment.layout.size);
	np_put_count(&rows, true, progress.done_bytes);
	np_put_count(&rows, true, progress.moved);
	np_put_count(&rows, true, progress.failed);
	np_row_end(&rows);
	return 0;
}
