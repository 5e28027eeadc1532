/*
 * sql_huge_buffers.c
 *	  How much of the pool is really on huge pages.
 */
#include "postgres.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_huge_page_distribution);

/* SQL: a row for each node that holds buffers, and one for those not located. */
Datum
numa_huge_page_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 0);
	NpHugeSurvey *survey;

	np_segment_require();
	survey = np_survey_huge_pages(max_samples);
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		const NpHugeCounts *counts = &survey->node[node];

		if (counts->resident == 0)
			continue;
		np_put_int(&rows, node < NP_NODE_LIMIT ? node : NP_NO_NODE);
		np_put_count(&rows, true, counts->resident);
		np_put_count(&rows, survey->knows_huge, counts->huge);
		np_put_bool(&rows, survey->exact);
		np_row_end(&rows);
	}
	return 0;
}
