/*
 * features_huge.c
 *	  The states of the features for huge pages and prefault.
 */
#include "postgres.h"

#include "report/report.h"

NpFeature
np_describe_huge_page_limit(void)
{
	return np_feature_read(NP_FEATURE_HUGE_PAGE_LIMIT);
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
