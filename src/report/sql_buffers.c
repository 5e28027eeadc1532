/*
 * sql_buffers.c
 *	  Where the buffer pool is.
 */
#include "postgres.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_buffer_distribution);

/* SQL: a row for each node that has buffers, or is planned to. */
Datum
numa_buffer_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 0);
	bool located = np_can_locate_pages();
	bool knows_resident = np_segment.hugetlb || np_call_works(NP_CALL_MINCORE);
	NpSurvey *survey;
	NpPlan plan;
	bool planned;

	np_segment_require();
	np_current_plan_read(&plan);
	planned = plan.buffers != NP_ARRANGE_OFF;
	survey = np_survey_buffers(&plan, max_samples);

	/* The last row, without a node, is for buffers that could not be located. */
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		bool is_node = node < NP_NODE_LIMIT;
		const NpBufferCounts *counts = is_node ? &survey->node[node] : &survey->nowhere;
		int64 planned_buffers = is_node ? np_plan_buffers_on(&plan, node) : 0;
		bool known = located || !is_node;

		if (planned_buffers == 0 && counts->resident == 0 && counts->used == 0)
			continue;
		np_put_int(&rows, is_node ? node : NP_NO_NODE);
		np_put_count(&rows, planned && is_node, planned_buffers);
		np_put_count(&rows, known && knows_resident, counts->resident);
		np_put_count(&rows, known, counts->used);
		np_put_count(&rows, known, counts->dirty);
		np_put_count(&rows, planned && is_node && located, counts->misplaced);
		np_put_bool(&rows, np_pool_scan_is_exact(max_samples));
		np_row_end(&rows);
	}
	return 0;
}
