/*
 * features_pool.c
 *	  The states of the features for the placement of shared memory.
 */
#include "postgres.h"

#include "report/report.h"

NpFeature
np_describe_buffers(void)
{
	return np_feature_read(NP_FEATURE_BUFFERS);
}

NpFeature
np_describe_weights(void)
{
	return np_feature_read(NP_FEATURE_WEIGHTS);
}

NpFeature
np_describe_pgproc(void)
{
	return np_feature_read(NP_FEATURE_PGPROC);
}

NpFeature
np_describe_rebalance(void)
{
	return np_feature_read(NP_FEATURE_REBALANCE);
}

/* A report that falls short does not spoil the placement, so this never warns. */
NpFeature
np_describe_page_reports(void)
{
	if (np_segment.base == NULL)
		return np_feature(NP_INACTIVE, NP_REASON_NO_PROCFS, NULL,
						  "/proc is not readable");
	if (!np_can_locate_pages())
		return np_feature_refused(NP_INACTIVE, NP_CALL_GET_MEMPOLICY,
								  "ask where pages are");
	if (!np_segment.hugetlb && !np_call_works(NP_CALL_MINCORE))
		return np_feature_refused(NP_INACTIVE, NP_CALL_MINCORE,
								  "count unused resident pages");
	if (np_procfs_is_foreign())
		return np_feature(
			NP_INACTIVE, NP_REASON_NO_PROCFS,
			"Mount a /proc for the server's pid namespace, and restart.",
			"/proc belongs to another pid namespace, so reports cannot say "
			"where other processes and their memory are");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "the kernel tells where pages are");
}
