/*
 * rules_pool.c
 *	  The rules of the advice on where the buffer pool lies.
 */
#include "postgres.h"

#include <math.h>

#include "report/report.h"

/* A node holds much more than its share of the buffers in use. */
void
np_rule_lopsided_pool(const NpFacts *facts, NpFindings *findings)
{
	const NpPoolFacts *pool = &facts->pool;
	double used = (double) pool->used;
	const NpNodeFacts *worst = NULL;
	double worst_excess;

	/* Misplaced buffers would be the cause, and have a finding of their own. */
	if (facts->nnodes < 2 || pool->homed || np_pool_exceeds_nodes(facts) ||
		pool->used < 64 * NP_MB || np_misplacement_matters(&pool->survey))
		return;

	/* Allow for a stripe or page that is dealt whole, and for four standard deviations.
	 */
	worst_excess = NP_SHARE_SLACK * used +
				   (double) Max(pool->stripe_size, pool->survey.page_size) +
				   2 * sqrt(used * (double) pool->survey.sample_size);
	np_foreach_node_of (node, facts)
	{
		double excess = (double) node->used - np_fair_share(facts, node) * used;

		if (excess > worst_excess)
		{
			worst = node;
			worst_excess = excess;
		}
	}
	if (worst != NULL)
		np_found(
			findings, np_remedy_place_pool(facts),
			"node %d holds %d%% of the %s of buffers in use, and its fair share is %d%%",
			worst->id, np_percent(np_ratio(worst->used, pool->used)),
			np_pretty(pool->used), np_percent(np_fair_share(facts, worst)));
}

/* Many buffers are not where the plan has them. */
void
np_rule_misplaced_buffers(const NpFacts *facts, NpFindings *findings)
{
	const NpMisplacement *survey = &facts->pool.survey;

	/* Neither a rebalance nor a restart helps a pool that does not fit. */
	if (!np_misplacement_matters(survey) || np_pool_exceeds_nodes(facts))
		return;
	np_found(findings, np_remedy_place_pool(facts),
			 "%d%% of the %s of resident buffers are not on their planned node",
			 np_percent(np_ratio(survey->misplaced, survey->resident)),
			 np_pretty(survey->resident));
	findings->explained[NP_REASON_OFF_PLAN] = true;
}

/* The pool spills whatever the plan.  The other nodes may be meant for others. */
void
np_rule_pool_exceeds_nodes(const NpFacts *facts, NpFindings *findings)
{
	uint64 memory = np_nodes_memory(facts);
	bool listed = facts->settings.nodes_listed;

	if (!np_pool_exceeds_nodes(facts))
		return;
	np_found(findings,
			 np_remedy_shrink_pool(memory / 2,
								   listed ? "add nodes to numa_placement.nodes" : NULL),
			 "the buffer pool takes %s, but the nodes %s have only %s",
			 np_pretty(facts->pool.size),
			 listed ? "in numa_placement.nodes" : "that the server can use",
			 np_pretty(memory));
	findings->explained[NP_REASON_OFF_PLAN] = true;
}

/*
 * Never swapoff, which takes everyone's pages back at once.  Where memory is short
 * the pool must shrink, but by half at most, since the shortage may pass.
 */
static const char *
stop_swapping(const NpFacts *facts)
{
	const NpPoolFacts *pool = &facts->pool;
	uint64 room = facts->kernel.memory_room;

	if (room < pool->swapped)
		return np_remedy_shrink_pool(
			Max((pool->used + pool->unlocated + room) / 4 * 3, pool->size / 2),
			"give the server more memory");
	if (facts->kernel.swappiness > 1)
		return "sysctl -w vm.swappiness=1 # there is room, and buffers come back as "
			   "they are used";
	return "There is room again, and buffers come back as they are used. If this "
		   "recurs, reserve huge pages, which are never swapped out.";
}

/* A hit in the pool costs a read from disk. */
void
np_rule_pool_swapped_out(const NpFacts *facts, NpFindings *findings)
{
	const NpPoolFacts *pool = &facts->pool;
	uint64 in_use = pool->used + pool->unlocated + pool->swapped;

	if (pool->swapped < Max(in_use / 10, 16 * NP_MB) ||
		pool->swapped < 10 * pool->survey.sample_size)
		return;
	np_found(findings, stop_swapping(facts),
			 "%s of the %s of buffers in use are swapped out", np_pretty(pool->swapped),
			 np_pretty(in_use));
}
