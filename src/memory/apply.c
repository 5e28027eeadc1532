/*
 * apply.c
 *	  Turning a plan into the kernel's memory policies.
 *
 * A policy splits the mapping that it is set on, and every fork() would pay for
 * each piece.  But on small pages it is also stored with the shared object.  So
 * it is set through a short-lived second mapping, and holds for all processes.
 * Huge pages allow neither; they are interleaved, and prefault.c does the rest.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "memory/apply.h"
#include "memory/segment.h"
#include "os/mappings.h"

/* Bounds the mappings that exist at once, for vm.max_map_count's sake. */
#define RANGES_PER_ALIAS 32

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

	return range.node == NP_UNPLACED ||
		   (np_policy_set_range(address, range.end - range.start, &policy) &&
			(!verify || np_policy_holds_at(address, &policy)));
}

/*
 * Sets the policies of the offsets "start" to "end" on a mapping of small pages,
 * at "address", that holds them or is going to.  Can be cancelled.
 */
bool
np_apply_exactly(const NpPlan *plan, char *address, Size start, Size end)
{
	bool applied = true;

	Assert(start % np_segment.layout.small_page_size == 0);
	for (Size next = start; applied && next < end;)
	{
		NpRange ranges[RANGES_PER_ALIAS];
		Size first = next;
		int count = 0;
		char *alias;

		CHECK_FOR_INTERRUPTS();
		while (count < RANGES_PER_ALIAS && next < end)
		{
			ranges[count] = longest_range(plan, next, end, false);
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

/*
 * Gives the whole segment the plan's policies, or on huge pages interleaving.
 * Moves no page.  After a failure, which leaves errno set, or after a cancel, only
 * some of them are in force.
 */
bool
np_apply_plan(const NpPlan *plan)
{
	Size end;

	for (Size start = 0; start < plan->layout.size; start = end)
	{
		end = np_layout_mapping_end(&plan->layout, start);

		/* Locked pages are all there, and an alias would count as locked too. */
		if (end == plan->layout.small_end)
			continue;
		if (np_segment.hugetlb ?
				!interleave_mapping(plan, start, end) :
				!np_apply_exactly(plan, np_segment.base + start, start, end))
			return false;
	}
	return true;
}

/* The way out if no second mapping can be had.  It needs none. */
bool
np_apply_interleaving(const NpPlan *plan)
{
	return interleave_mapping(plan, 0, plan->layout.size);
}
