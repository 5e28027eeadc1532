/*
 * features_huge.c
 *	  The states of the features for huge pages and prefault.
 */
#include "postgres.h"

#include "report/report.h"

NpFeature
np_describe_huge_page_limit(void)
{
	NpCgroupShortfall shortfall;

	if (!np_budget_lacks_huge_pages(&shortfall))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "no cgroup limit on huge pages is below the segment's size");
	return np_feature(
		NP_PARTIAL, NP_REASON_CGROUP_LIMIT,
		psprintf("The server will crash with SIGBUS as its buffers fill. Raise "
				 "the limit to " UINT64_FORMAT " or more.",
				 shortfall.needed),
		"shared memory takes %s of huge pages%s, but %s allows only %s",
		np_size_text(np_segment.layout.size).text,
		shortfall.needed > np_segment.layout.size ? " and others take more" : "",
		shortfall.limit.file, np_size_text(shortfall.limit.bytes).text);
}

NpFeature
np_describe_pgproc_small_pages(void)
{
	return np_feature_read(NP_FEATURE_PGPROC_SMALL_PAGES);
}

NpFeature
np_describe_prefault(void)
{
	return np_feature_read(NP_FEATURE_PREFAULT);
}

NpFeature
np_describe_transparent_huge_pages(void)
{
	return np_transparent_describe();
}
