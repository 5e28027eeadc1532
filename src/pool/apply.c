/*
 * apply.c
 *	  Turning a plan into the kernel's memory policies.
 *
 * A policy splits the mapping that it is set on, and every fork() would pay for
 * each piece.  But on small pages it is also stored with the shared object.  So
 * it is set through a short-lived second mapping, and holds for all processes.
 * Huge pages allow neither; they are interleaved, and prefaulting does the rest.
 *
 * The kernel takes the policies one by one, and may refuse any.  np_apply_plan() hides
 * that: it ends with the policies of one plan on the whole segment, and says which.
 */
#include "postgres.h"

#include "pool/pool.h"

/* Bounds the mappings that exist at once, for vm.max_map_count's sake. */
#define RANGES_PER_ALIAS 32

/* An alias covers at most one part in so many of the segment, for VmPeak's sake. */
#define ALIAS_DIVISOR 32

/* The policy for what np_plan_range() answers: a node, or one of its stand-ins. */
NpPolicy
np_apply_policy_for(const NpPlan *plan, int node)
{
	NpSet nodes;

	if (node == NP_UNPLACED)
		return np_policy_local();
	if (node != NP_INTERLEAVED)
		return np_policy_prefer_node(node);
	np_shares_nodes(&plan->pool, &nodes);
	return np_policy_interleave(&nodes);
}

/* The longest range from "start" that has one policy. */
static NpRange
longest_range(const NpPlan *plan, Size start, Size end, bool interleave_all)
{
	NpRange range = {start, start, NP_UNPLACED};

	while (range.end < end)
	{
		NpRange next = np_plan_range(plan, range.end);

		if (interleave_all && next.node != NP_UNPLACED)
			next.node = NP_INTERLEAVED;
		if (range.end > start && next.node != range.node)
			break;
		range.node = next.node;
		range.end = Min(next.end, end);
	}
	return range;
}

/* Sets the range's policy at "address".  "verify": a sandbox may only feign that. */
static bool
apply_range(const NpPlan *plan, NpRange range, char *address, bool verify)
{
	NpPolicy policy = np_apply_policy_for(plan, range.node);
	NpPolicy none = np_policy_local();
	Size size = range.end - range.start;

	if (range.node == NP_UNPLACED)
		return true;

	/*
	 * The kernel skips a mapping that has the policy already, though the shared object
	 * may have got stripes since.  A mapping keeps the interleaving of a fallback, and
	 * hands it on to its aliases, so that is taken off first.
	 */
	if (range.node == NP_INTERLEAVED && !np_segment.hugetlb &&
		!np_policy_set_range(address, size, &none))
		return false;
	return np_policy_set_range(address, size, &policy) &&
		   (!verify || np_policy_holds_at(address, &policy));
}

/* As np_apply_exactly(), with no more than "at_once" ranges in one alias. */
static bool
apply_through_aliases(const NpPlan *plan, char *address, Size start, Size end,
					  int at_once)
{
	Size longest =
		np_round_up(plan->layout.size / ALIAS_DIVISOR, plan->layout.page_size);
	bool applied = true;

	Assert(start % np_segment.layout.small_page_size == 0);
	for (Size next = start; applied && next < end;)
	{
		NpRange ranges[RANGES_PER_ALIAS];
		Size first = next;
		Size limit = Min(end, first + longest);
		int count = 0;
		char *alias;

		np_check_for_interrupts();
		while (count < at_once && next < limit)
		{
			ranges[count] = longest_range(plan, next, limit, false);
			next = ranges[count++].end;
		}
		alias = np_mapping_alias(address + (first - start), next - first);
		if (alias == NULL)
			return false;
		for (int i = 0; applied && i < count; i++)
			applied = apply_range(plan, ranges[i], alias + (ranges[i].start - first),
								  ranges[i].start == start);
		np_mapping_drop(alias, next - first);
	}
	return applied;
}

/*
 * Sets the policies of the offsets "start" to "end" on a mapping of small pages,
 * at "address", that holds them or is going to.  Can be cancelled.  Returns false
 * with errno set.
 */
bool
np_apply_exactly(const NpPlan *plan, char *address, Size start, Size end)
{
	return apply_through_aliases(plan, address, start, end, RANGES_PER_ALIAS);
}

/* Interleaves whatever the plan places, on the segment's own mapping. */
static bool
interleave_mapping(const NpPlan *plan, Size start, Size end)
{
	while (start < end)
	{
		NpRange range = longest_range(plan, start, end, true);

		if (!apply_range(plan, range, np_segment.base + start, true))
			return false;
		start = range.end;
	}
	return true;
}

/* After a failure, which leaves errno set, only some of the policies are in force. */
static bool
apply_to_segment(const NpPlan *plan, int at_once)
{
	Size end;

	for (Size start = 0; start < plan->layout.size; start = end)
	{
		end = np_layout_mapping_end(&plan->layout, start);

		/* Locked pages are all there, and an alias would count as locked too. */
		if (end == plan->layout.small_end)
			continue;
		if (np_segment.hugetlb ? !interleave_mapping(plan, start, end) :
								 !apply_through_aliases(plan, np_segment.base + start,
														start, end, at_once))
			return false;
	}
	return true;
}

/*
 * Gives the whole segment the plan's policies, or on huge pages interleaving.  If the
 * kernel refuses, falls back on the "old" plan, if there is one, and then on plain
 * interleaving; and replaces the plan by the one to publish.  Moves no page.  A plan
 * that is carried out by touch has no policies.
 *
 * A fallback has the code STRIPES_FAILED, or CALL_REFUSED if it is for good.  The
 * amount is 1 if there was an old plan.  After POLICY_FAILED or a cancel the policies
 * are a mixture, and the caller must see to it that this is called again.
 */
NpOutcome
np_apply_plan(NpPlan *plan, const NpPlan *old)
{
	NpOutcome fault = {.code = NP_REASON_STRIPES_FAILED, .amount = old != NULL};

	if (plan->layout.by_touch || apply_to_segment(plan, RANGES_PER_ALIAS))
		return (NpOutcome){NP_REASON_OK};
	fault.error = errno;

	/* Range by range it takes a single mapping, in case mappings are what is short. */
	if (old != NULL && apply_to_segment(old, 1))
	{
		*plan = *old;
		fault.detail = NP_KEPT_OLD_PLAN;
		return fault;
	}

	/* This takes no second mapping at all. */
	*plan = np_plan_without_stripes(plan);
	if (!interleave_mapping(plan, 0, plan->layout.size))
	{
		fault.code = NP_REASON_POLICY_FAILED;
		fault.error = errno;
		*plan = old != NULL ? *old : np_plan_none(&np_segment.layout);
	}
	else if (!np_call_works(NP_CALL_MREMAP) && !np_segment.hugetlb)
		fault = (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_MREMAP};
	return fault;
}

/* The plan in force.  Written at start and after a change, under NP_LOCK_STATE. */
static NpPlan *current;

/* In the postmaster.  The first plan is all zero, and places nothing. */
void
np_current_shmem(void)
{
	current = np_shared_part("plan", sizeof(NpPlan));
}

/* np_plan_range() of the plan in force, without the cost of a copy. */
NpRange
np_current_plan_range(Size offset)
{
	NpRange range;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_SHARED);
	range = np_plan_range(current, offset);
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return range;
}

/*
 * How many buffers in a row are expected on one node.  0 if nothing is known.  Takes no
 * lock, since this only sizes queues and thresholds.
 */
int
np_current_stripe_buffers(void)
{
	return Max(current->stripe_buffers, (int) (np_segment.layout.page_size / BLCKSZ));
}

/*
 * Copies the plan that is in force.  It may be outdated by the time it is used.
 * Without preloading it is one that places nothing.
 */
void
np_current_plan_read(NpPlan *plan)
{
	if (np_is_preloaded())
		np_shared_copy(plan, current, sizeof(NpPlan), LW_SHARED);
	else
		*plan = np_plan_none(&np_segment.layout);
}

/* Makes this the plan in force, once its policies are set. */
void
np_current_plan_publish(const NpPlan *plan)
{
	np_shared_copy(current, plan, sizeof(NpPlan), LW_EXCLUSIVE);
}
