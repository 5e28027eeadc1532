/*
 * sql_huge_pages.c
 *	  Whether huge pages are in use, and what it would take.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"
#include "utils/guc.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_huge_page_status);
PG_FUNCTION_INFO_V1(numa_huge_page_pools);

/*
 * Most servers have huge_pages = try and no reserved pages.  That is called a fall-back
 * only where the advice has a finding for it.
 */
static NpHugeVerdict
verdict_to_show(const NpFacts *facts)
{
	const NpSegmentFacts *segment = &facts->segment;
	NpHugeVerdict verdict = segment->verdict;
	bool lacks_pages = !segment->huge && (verdict.code == NP_REASON_TOO_FEW_PAGES ||
										  verdict.code == NP_REASON_CGROUP_LIMIT);

	if (lacks_pages && !np_fell_back(facts) && !np_page_tables_matter(facts))
	{
		verdict.code = NP_REASON_NOT_NEEDED;
		verdict.reason = "reserved huge pages are optional for this server";
	}
	if (segment->transparent)
		verdict.reason =
			psprintf("%s; shared buffers get transparent huge pages", verdict.reason);
	return verdict;
}

/* SQL: one row, with the verdict on huge pages and the command that would mend it. */
Datum
numa_huge_page_status(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	NpFacts *facts = np_facts_gather_system();
	Size page_size = np_segment_huge_page_size();
	NpCgroupLimit limit;
	bool limited = np_cgroup_huge_page_limit(page_size, &limit);
	NpHugeVerdict verdict = verdict_to_show(facts);

	np_put_text(&rows, GetConfigOption("huge_pages", false, false));
	np_put_bool(&rows, np_segment.hugetlb);
	np_put_count(&rows, true, np_segment.page_size);
	np_put_count(&rows, true, np_segment.layout.size);
	np_put_count(&rows, true, np_huge_pages_needed(page_size));
	np_put_text(&rows, verdict.reason);
	np_put_text(&rows, verdict.command);
	np_put_text(&rows, np_reason_code(verdict.code));
	np_put_count(&rows, true, page_size);
	np_put_bool(&rows, facts->segment.transparent);
	np_put_count(&rows, limited, limit.bytes);
	np_row_end(&rows);
	return 0;
}

/* SQL: a row for each node and size of reserved huge page. */
Datum
numa_huge_page_pools(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	Size sizes[NP_MAX_HUGE_SIZES];
	int nsizes = np_huge_page_sizes(sizes);
	Size our_size = np_segment.base != NULL ? np_segment_huge_page_size() : 0;
	NpShares wanted;
	NpPlan plan;

	np_current_plan_read(&plan);
	(void) np_shares_wanted(&wanted);
	for (int i = 0; i < np_topology.machine.nnodes * nsizes; i++)
	{
		int node = np_topology.machine.nodes[i / nsizes].id;
		Size size = sizes[i % nsizes];
		bool ours = size == our_size && huge_pages != HUGE_PAGES_OFF;
		NpHugePool pool;

		if (!np_huge_pool_read(node, size, &pool))
			continue;
		np_put_int(&rows, node);
		np_put_count(&rows, true, size);
		np_put_count(&rows, true, pool.total);
		np_put_count(&rows, true, pool.free);
		np_put_count(&rows, true, pool.surplus);
		np_put_count(&rows, plan.buffers != NP_ARRANGE_OFF,
					 ours ? np_shares_huge_pages(&plan.pool, node, size) : 0);
		np_put_count(&rows, true, ours ? np_shares_huge_pages(&wanted, node, size) : 0);
		np_put_count(&rows, true, ours ? np_missing_huge_pages(&wanted, node) : 0);
		np_row_end(&rows);
	}
	return 0;
}
