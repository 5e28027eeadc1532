/*
 * apply.c
 *	  Turning a plan into the kernel's memory policies.
 *
 * A policy splits the mapping that it is set on, and every fork() would pay for
 * each piece.  But on small pages it is also stored with the shared object.  So
 * it is set through a short-lived second mapping, and holds for all processes.
 * Huge pages allow neither; they are interleaved, and prefault.c does the rest.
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
 * at "address", that holds them or is going to.  Can be cancelled.
 */
bool
np_apply_exactly(const NpPlan *plan, char *address, Size start, Size end)
{
	return apply_through_aliases(plan, address, start, end, RANGES_PER_ALIAS);
}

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
 * Gives the whole segment the policies of the "wanted" plan, or on huge pages
 * interleaving.  If the kernel refuses, falls back on the "old" plan, if there is one,
 * and then on plain interleaving.  Moves no page.
 *
 * Can be cancelled.  Then, and if nothing could be applied, the policies are a mixture,
 * and the caller must see to it that this is called again.
 */
NpApplied
np_apply_plan(const NpPlan *wanted, const NpPlan *old)
{
	NpApplied result = {.outcome = NP_APPLIED_WANTED, .plan = *wanted};

	if (apply_to_segment(wanted, RANGES_PER_ALIAS))
		return result;
	result.error = errno;

	/* Range by range it takes a single mapping, in case mappings are what is short. */
	if (old != NULL && apply_to_segment(old, 1))
	{
		result.outcome = NP_APPLIED_OLD;
		result.plan = *old;
		return result;
	}

	/* This takes no second mapping at all. */
	result.outcome = NP_APPLIED_INTERLEAVING;
	result.plan = np_plan_without_stripes(wanted);
	if (interleave_mapping(&result.plan, 0, result.plan.layout.size))
		return result;

	result.error = errno;
	result.outcome = NP_APPLIED_NOTHING;
	result.plan = old != NULL ? *old : np_plan_none(&wanted->layout);
	return result;
}

/*
 * The plan that is in force.
 */

/* Written at start and by the follower (monitor/changes.c), under NP_LOCK_STATE. */
static NpPlan *current;

/* The first plan places nothing. */
void
np_current_shmem(void)
{
	current = np_shared_part("plan", sizeof(NpPlan));
	if (current == NULL)
		return;
	current->buffers = current->pgproc = NP_ARRANGE_OFF;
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

/* For the postmaster or the follower, once the plan's policies are set. */
void
np_current_plan_publish(const NpPlan *plan)
{
	np_shared_copy(current, plan, sizeof(NpPlan), LW_EXCLUSIVE);
}
