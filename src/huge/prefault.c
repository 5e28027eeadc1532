/*
 * prefault.c
 *	  Whether the segment is allocated ahead of need.  filler.c does the work.
 *
 * On reserved huge pages this is also how stripes, unequal shares and a changed plan
 * come about: the postmaster's mapping only interleaves, so a worker has to reach each
 * page first, under a policy of its own.  Without policies it is how the pool is placed
 * at all, on pages of any kind; see touch.c.
 *
 * The feature's outcome is also the order to the filler.  We set it to
 * NP_REASON_IN_PROGRESS, and only the filler takes that back.
 */
#include "postgres.h"

#include "huge/huge.h"

/* The nodes of the cpuset when the segment was created. */
static NpSet first_nodes;

/*
 * Has the cpuset lost reserved huge pages that the segment has yet to get?
 *
 * The kernel creates a segment only if the cpuset has the huge pages for it,
 * but keeps no promise once that loses a node.  We could then spend the last
 * pages on unused buffers, and whoever needs one next would get SIGBUS.
 */
bool
np_prefault_lacks_huge_pages(void)
{
	NpSet nodes;
	NpHugePool pool;
	uint64 wanted;
	uint64 available = 0;

	if (!np_segment.hugetlb)
		return false;
	np_cgroup_nodes(&nodes);
	if (np_set_covers(&nodes, &first_nodes))
		return false;

	/* Both are upper bounds of the pages that the segment has yet to get. */
	wanted = np_divide_up(np_segment.layout.size - np_segment_allocated(),
						  np_segment.page_size);
	if (np_huge_pool_read(NP_NO_NODE, np_segment.page_size, &pool))
		wanted = Min(wanted, pool.reserved);

	np_foreach_member (node, &nodes)
		if (np_huge_pool_read(node, np_segment.page_size, &pool))
			available += pool.free;
	return available < wanted;
}

/*
 * Gives the order to prefault, or the limit that forbids it.  Allocating up to a
 * cgroup's limit would bring on the crash that lurks there.
 */
NpOutcome
np_prefault_check_limits(void)
{
	const NpLayout *layout = &np_segment.layout;
	NpOutcome outcome = {NP_REASON_IN_PROGRESS, NP_PREFAULT_ALL,
						 .amount = layout->size};
	NpCgroupLimit limit;

	/* A little lead on small pages is safe under any limit, as each step asks again. */
	if ((np_segment.hugetlb || np_prefault == NP_MODE_ON) &&
		np_budget_excludes_segment(&limit))
	{
		outcome.code = NP_REASON_CGROUP_LIMIT;
		outcome.amount = limit.bytes;
		strlcpy(outcome.file, limit.file, sizeof(outcome.file));
	}
	else if (np_prefault_lacks_huge_pages())
		outcome.code = NP_REASON_CPUSET_TOO_SMALL;
	else if (np_prefault != NP_MODE_ON && !np_budget_segment_is_set_aside())
	{
		/*
		 * Nobody has asked for all those pages, and they could be wanted for something
		 * else.  Much of what lies beyond the pool a stock server may never touch.
		 */
		outcome.detail = NP_PREFAULT_WITH_FILL;
		outcome.amount = np_round_up(np_array_end(&layout->blocks), layout->page_size) -
						 np_segment_allocation_origin();
	}
	return outcome;
}

static NpOutcome
decide(const NpPlan *plan, bool replanned)
{
	bool several_nodes = np_set_count(&np_topology.used) > 1;
	bool needed = np_segment.hugetlb && plan->buffers != NP_ARRANGE_OFF &&
				  (replanned || (plan->nstripes > 0 && plan->pool.count > 1));

	if (np_prefault == NP_MODE_OFF)
		return (NpOutcome){needed ? NP_REASON_PREFAULT_NEEDED : NP_REASON_SWITCHED_OFF};
	if (!np_topology_is_active())
		return (NpOutcome){NP_REASON_DISABLED};
	if (plan->layout.by_touch)
		return np_prefault_check_limits();
	if (np_prefault == NP_MODE_AUTO && !needed)
		return (NpOutcome){NP_REASON_NOT_NEEDED};
	if (np_segment.base == NULL || !IsPostmasterEnvironment)
		return (NpOutcome){NP_REASON_NOT_POSSIBLE};

	/* Without policies, the worker would put everything on its own node. */
	if (several_nodes && !np_call_works(NP_CALL_MBIND))
		return (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_MBIND};
	if ((np_segment.hugetlb ? np_plan_places_anything(plan) || several_nodes :
							  plan->buffers == NP_ARRANGE_OFF && several_nodes) &&
		!np_call_works(NP_CALL_SET_MEMPOLICY))
		return (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_SET_MEMPOLICY};
	if (!np_call_works(NP_CALL_MADVISE))
		return (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_MADVISE};
	if (!np_can_populate())
		return (NpOutcome){NP_REASON_KERNEL_TOO_OLD};
	return np_prefault_check_limits();
}

/*
 * Orders prefault if this plan or the setting calls for it, and else records why not.
 * First in the postmaster, then "replanned" after each change.
 */
void
np_prefault_consider(const NpPlan *plan, bool replanned)
{
	NpReason code = np_outcome(NP_FEATURE_PREFAULT).code;

	if (!replanned)
		np_cgroup_nodes(&first_nodes);

	/* A filler that is at work follows a new plan by itself. */
	if (!replanned || (code != NP_REASON_IN_PROGRESS && code != NP_REASON_OK))
		np_outcome_set(NP_FEATURE_PREFAULT, decide(plan, replanned));
}
