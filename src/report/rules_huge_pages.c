/*
 * rules_huge_pages.c
 *	  The rules of the advice on huge pages.
 */
#include "postgres.h"

#include "report/report.h"

/* "try" is the default, so it takes a sign that someone wanted huge pages. */
static bool
fell_back(const NpFacts *facts)
{
	if (!facts->settings.huge_pages_try || facts->segment.huge)
		return false;
	if (facts->settings.huge_page_size_chosen)
		return true;

	/* Transparent ones fulfil the wish, but do not use what was reserved for it.
	 * What the cgroup does not allow was reserved for someone else. */
	return facts->segment.code != NP_REASON_UNSUPPORTED_SIZE &&
		   ((facts->settings.huge_pages_chosen && !facts->segment.transparent) ||
			(facts->kernel.has_free_huge_pages &&
			 facts->segment.enlarge_limit == NULL));
}

/* Reserved huge pages were wanted, and the server is on small ones. */
void
np_rule_huge_pages_fell_back(const NpFacts *facts, NpFindings *findings)
{
	if (fell_back(facts))
		np_found(findings,
				 np_preload_gains(facts).huge_pages ? NP_REMEDY_PRELOAD :
													  np_remedy_get_huge_pages(facts),
				 "%s", facts->segment.reason);
}

/* A node has too few huge pages for its share. */
void
np_rule_huge_pool_short(const NpFacts *facts, NpFindings *findings)
{
	StringInfoData text;

	if (facts->segment.code != NP_REASON_HUGE_POOL_SHORT)
		return;
	initStringInfo(&text);
	np_foreach_node_of (node, facts)
		if (node->short_of_huge_pages)
			appendStringInfo(&text,
							 "%snode %d has " UINT64_FORMAT
							 " huge pages and needs " UINT64_FORMAT,
							 text.len > 0 ? "; " : "", node->id, node->huge_pages,
							 node->huge_pages_needed);
	np_found(findings, np_remedy_get_huge_pages(facts), "%s",
			 text.len > 0 ? text.data : facts->segment.reason);
	findings->explained[NP_REASON_HUGE_POOL_SHORT] = true;
}

/* The server will crash when it touches more huge pages than its cgroup allows. */
void
np_rule_cgroup_huge_page_limit(const NpFacts *facts, NpFindings *findings)
{
	const NpSegmentFacts *segment = &facts->segment;

	if (segment->code != NP_REASON_CGROUP_LIMIT || !segment->huge)
		return;
	np_found(findings, segment->command, "shared memory takes %s, but %s",
			 np_pretty(segment->size), segment->reason);
	findings->explained[NP_REASON_CGROUP_LIMIT] = true;
}

/* Transparent huge pages come first, since they need no root and no arithmetic. */
static const char *
shrink_page_tables(const NpFacts *facts)
{
	if (np_preload_gains(facts).huge_pages)
		return NP_REMEDY_PRELOAD;
	if (facts->segment.could_be_transparent && !facts->settings.not_preloaded)
		return "ALTER SYSTEM SET numa_placement.transparent_huge_pages = on; "
			   "-- then restart the server";
	return np_remedy_get_huge_pages(facts);
}

/* The pool is so large that small pages cost much memory. */
void
np_rule_large_page_tables(const NpFacts *facts, NpFindings *findings)
{
	uint64 each = np_page_tables_each(facts);
	uint64 now = facts->kernel.page_tables;

	if (!np_page_tables_matter(facts) || fell_back(facts) ||
		facts->segment.code == NP_REASON_UNSUPPORTED_SIZE)
		return;
	np_found(findings, shrink_page_tables(facts),
			 "on small pages, a connection that reads the whole pool needs %s of page "
			 "tables, or %s at max_connections; the machine has %s of them now",
			 np_pretty(each), np_pretty(each * facts->settings.max_connections),
			 now > 0 ? np_pretty(now) : "an unknown amount");
}
