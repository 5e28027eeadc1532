/*
 * status.c
 *	  What the extension is doing: in one row, by feature, and during a rebalance.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "memory/current.h"
#include "memory/rebalance.h"
#include "memory/segment.h"
#include "monitor/describe.h"
#include "rows.h"
#include "topology.h"
#include "worker.h"

PG_FUNCTION_INFO_V1(numa_placement_status);
PG_FUNCTION_INFO_V1(numa_placement_features);
PG_FUNCTION_INFO_V1(numa_rebalance_progress);

static const char *const state_names[] = {
	[NP_INACTIVE] = "inactive",
	[NP_ACTIVE] = "active",
	[NP_PARTIAL] = "partial",
	[NP_FAILED] = "failed",
};

static const char *const feature_names[NP_NUM_FEATURES] = {
	[NP_FEATURE_NODES] = "nodes",
	[NP_FEATURE_HUGE_PAGE_LIMIT] = "huge_page_limit",
	[NP_FEATURE_BUFFERS] = "buffers",
	[NP_FEATURE_WEIGHTS] = "weights",
	[NP_FEATURE_PGPROC_SMALL_PAGES] = "pgproc_small_pages",
	[NP_FEATURE_MONITOR] = "monitor",
	[NP_FEATURE_PGPROC] = "pgproc",
	[NP_FEATURE_PREFAULT] = "prefault",
	[NP_FEATURE_PROCESS_MEMORY] = "process_memory",
	[NP_FEATURE_PIN_WORKERS] = "pin_workers",
	[NP_FEATURE_PARALLEL_MEMORY] = "parallel_memory",
	[NP_FEATURE_PIN_BACKENDS] = "pin_backends",
	[NP_FEATURE_RECOVERY_NODES] = "recovery_nodes",
	[NP_FEATURE_REBALANCE] = "rebalance",
	[NP_FEATURE_PAGE_REPORTS] = "page_reports",
};

/* Without a monitor, nobody else would notice. */
static void
check_for_new_nodes(NpFeature *monitor)
{
	NpTopology *fresh = palloc(sizeof(NpTopology));

	np_topology_read(fresh);
	if (np_enabled &&
		np_set_count(&fresh->used) > Max(np_set_count(&np_topology.used), 1))
		*monitor =
			np_feature(NP_PARTIAL, NP_REASON_RESTART_NEEDED, "Restart the server.",
					   "nodes %s have become usable, but the server started with one",
					   np_set_text(&fresh->used).text);
	pfree(fresh);
}

static void
read_features(NpFeature *features)
{
	np_features_read(features);
	np_describe_features(features);
	if (np_worker_state(NP_WORKER_MONITOR) == NP_WORKER_OVERDUE)
		features[NP_FEATURE_MONITOR] = np_worker_overdue(NP_WORKER_MONITOR);
	if (features[NP_FEATURE_MONITOR].state == NP_INACTIVE)
		check_for_new_nodes(&features[NP_FEATURE_MONITOR]);
}

static void
put_feature(NpRows *rows, const NpFeature *feature, const char *reason)
{
	np_put_text(rows, state_names[feature->state]);
	np_put_text(rows, np_reason_code(feature->code));
	np_put_text(rows, reason);
	np_put_text(rows, feature->hint);
}

/* Features that stand ready or watch over others do not make the extension active. */
static bool
is_at_work(const NpFeature *features, int id)
{
	return features[id].state == NP_ACTIVE && id != NP_FEATURE_MONITOR &&
		   id != NP_FEATURE_REBALANCE && id != NP_FEATURE_PAGE_REPORTS &&
		   id != NP_FEATURE_NODES;
}

/*
 * The code and hint are those of the first feature that is amiss, or else of the
 * first that is notable, or at work.  The reason goes on with the others of note.
 */
static NpFeature
sum_up(const NpFeature *features, StringInfo reason)
{
	const NpFeature *buffers = &features[NP_FEATURE_BUFFERS];
	const NpFeature *first = NULL;
	NpFeature summary;
	NpState state = NP_INACTIVE;

	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		if (features[id].state >= NP_PARTIAL && state < NP_PARTIAL)
		{
			first = &features[id];
			state = NP_PARTIAL;
		}
		if (features[id].notable && first == NULL)
			first = &features[id];
		if (is_at_work(features, id))
			state = Max(state, NP_ACTIVE);
	}
	if (buffers->state == NP_FAILED || features[NP_FEATURE_NODES].state == NP_FAILED)
		state = NP_FAILED;

	for (int id = 0; first == NULL && id < NP_NUM_FEATURES; id++)
		if (is_at_work(features, id))
			first = &features[id];
	summary = first != NULL ? *first : *buffers;
	summary.state = state;

	appendStringInfoString(reason, summary.reason);
	for (int id = 0; id < NP_NUM_FEATURES; id++)
		if ((features[id].state >= NP_PARTIAL || features[id].notable) &&
			strstr(reason->data, features[id].reason) == NULL)
			appendStringInfo(reason, "; %s", features[id].reason);
	return summary;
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
	NpFeature summary = np_mode_idle_reason("enabled", NP_MODE_OFF);
	StringInfoData reason;
	NpPlan plan;

	initStringInfo(&reason);
	read_features(features);
	np_current_plan_read(&plan);
	if (np_enabled)
		summary = sum_up(features, &reason);

	put_feature(&rows, &summary, np_enabled ? reason.data : summary.reason);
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

	read_features(features);
	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		np_put_text(&rows, feature_names[id]);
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
