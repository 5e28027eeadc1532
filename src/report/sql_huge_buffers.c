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
	bool knows_huge = np_segment.hugetlb || np_transparent_page_size() == 0 ||
					  np_call_works(NP_CALL_MREMAP);
	const NpSampledBuffer *sample;
	NpPoolScan *scan;

	/* By node number, and last for buffers that could not be located. */
	uint64 resident[NP_NODE_LIMIT + 1] = {0};
	uint64 huge[NP_NODE_LIMIT + 1] = {0};

	np_segment_require();
	scan = np_pool_scan_begin(max_samples, NP_SCAN_HUGE);
	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		int node = sample->node >= 0 ? sample->node : NP_NODE_LIMIT;

		resident[node] += np_sample_is_resident(sample) ? sample->weight : 0;
		huge[node] += sample->is_huge ? sample->weight : 0;
	}
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		if (resident[node] == 0)
			continue;
		np_put_int(&rows, node < NP_NODE_LIMIT ? node : NP_NO_NODE);
		np_put_count(&rows, true, resident[node]);
		np_put_count(&rows, knows_huge, huge[node]);
		np_put_bool(&rows, np_pool_scan_is_exact(max_samples));
		np_row_end(&rows);
	}
	return 0;
}
