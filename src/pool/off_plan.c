/*
 * off_plan.c
 *	  Whether the pool was last measured where the plan says.
 *
 * Every policy is only a preference, and others can move our pages, so a plan in
 * force proves nothing.  The pool is sampled after a new plan, after a rebalance,
 * and now and then by the monitor.
 */
#include "postgres.h"

#include <math.h>

#include "pool/pool.h"

/* The monitor takes a small sample first, and a large one only if that looks wrong. */
#define SMALL_SAMPLE 512
#define LARGE_SAMPLE 4096

/* The last result.  Written by whoever has measured, under NP_LOCK_STATE. */
static NpOffPlan *shared;

/* In the postmaster.  An empty pool is on plan. */
void
np_off_plan_shmem(void)
{
	shared = np_shared_part("off plan", sizeof(NpOffPlan));
}

/* Copies the last result. */
void
np_off_plan_read(NpOffPlan *last)
{
	np_shared_copy(last, shared, sizeof(NpOffPlan), LW_SHARED);
}

/* The node's reserved huge pages that anyone uses.  0 unless the segment has such. */
static uint64
huge_pages_in_use(int node)
{
	NpHugePool pool;

	if (!np_segment.hugetlb || !np_huge_pool_read(node, np_segment.page_size, &pool))
		return 0;
	return pool.total - Min(pool.total, pool.free);
}

/*
 * The kernel does not say whose a huge page is.  So this counts generously what may
 * be ours: what was found, what the sample may have missed, and a share of the rest
 * of the segment.
 */
static uint64
own_huge_pages(const NpPlan *plan, uint64 held, const NpMisplacement *pool)
{
	uint64 missed = (uint64) (2 * sqrt((double) held * (double) pool->sample_size));

	return np_divide_up(held + missed, np_segment.page_size) +
		   np_shares_rest_pages(&plan->pool);
}

/*
 * Samples the pool, and judges whether it is further from the plan than stray pages and
 * sampling explain.  If "wary", half of that is enough.
 */
static void
measure(NpOffPlan *result, const NpPlan *plan, int samples, bool wary)
{
	int emphasis = wary ? 2 : 1;
	bool by_shares = plan->nstripes == 0 || plan->layout.by_touch;
	uint64 in_use[NP_MAX_NODES] = {0};
	NpMisplacement pool;
	NpSurvey *survey;
	double noise;

	memset(result, 0, sizeof(NpOffPlan));
	if (plan->buffers == NP_ARRANGE_OFF)
		return;

	/* Before the sample, or pages that we allocate meanwhile would count as others'. */
	for (int i = 0; i < plan->pool.count; i++)
		in_use[i] = huge_pages_in_use(plan->pool.node[i]);
	survey = np_survey_buffers(plan, samples);
	pool = np_survey_misplacement(survey, plan);
	result->resident = pool.resident;
	result->misplaced = pool.misplaced;
	result->count = plan->pool.count;
	pool.misplaced *= emphasis;
	result->off_plan = np_misplacement_matters(&pool);

	noise = (double) pool.resident / 25 + emphasis * (double) pool.page_size +
			2 * sqrt((double) pool.resident * (double) pool.sample_size);

	/* Dealing puts a node up to a stripe ahead, and the first is always missed. */
	if (plan->layout.by_touch)
		noise += 2.0 * emphasis * plan->stripe_buffers * BLCKSZ;
	for (int i = 0; i < plan->pool.count && (result->off_plan || by_shares); i++)
	{
		int node = plan->pool.node[i];
		uint64 held = survey->node[node].resident * BLCKSZ;
		uint64 due = (uint64) ((double) pool.resident *
							   (double) np_plan_buffers_on(plan, node) / NBuffers);

		result->nodes[i].id = node;
		result->nodes[i].held = held;
		result->nodes[i].due = due;

		/* Where np_plan_allows() takes any of the nodes, compare the shares. */
		if (by_shares && emphasis * fabs((double) held - (double) due) > noise)
			result->off_plan = true;

		/* "held" is a lower bound, so blame others only where pages are missed. */
		if (held + pool.page_size < due)
			result->nodes[i].others_huge =
				in_use[i] - Min(in_use[i], own_huge_pages(plan, held, &pool));
	}
	pfree(survey);
}

/* With a serial number, only if nobody has published since that was read. */
static void
publish(NpOffPlan *result, const uint64 *serial)
{
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	result->serial = shared->serial + 1;
	if (serial == NULL || *serial == shared->serial)
		*shared = *result;
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/*
 * For whoever has changed the plan or moved the pages: samples the pool, publishes
 * the result, and returns whether it is off plan.  Can be cancelled.
 */
bool
np_off_plan_measure(const NpPlan *plan)
{
	NpOffPlan result;

	Assert(np_holds_no_lock());
	measure(&result, plan, LARGE_SAMPLE, false);
	publish(&result, NULL);
	return result.off_plan;
}

/*
 * For the monitor: the same, but cheaper while all is well.  A pool that is off plan
 * stays so until it is well within bounds, or chance would make the status flicker.
 */
void
np_off_plan_watch(void)
{
	const NpArray *blocks = &np_segment.layout.blocks;
	NpOffPlan before;
	NpOffPlan result;
	NpPlan plan;

	/* In this order, so that a result for an outdated plan is dropped. */
	Assert(np_holds_no_lock());
	np_off_plan_read(&before);
	np_current_plan_read(&plan);

	if (!before.off_plan)
		measure(&result, &plan, SMALL_SAMPLE, true);
	if (before.off_plan || result.off_plan)
		measure(&result, &plan, LARGE_SAMPLE, before.off_plan);
	publish(&result, &before.serial);

	/* Huge pages that we keep mapped could not be moved without a capability. */
	if (np_segment.hugetlb && plan.buffers != NP_ARRANGE_OFF)
	{
		Size start = np_round_down(blocks->start, np_segment.page_size);

		np_pages_unmap(np_segment.base + start,
					   np_round_up(np_array_end(blocks), np_segment.page_size) - start);
	}
}

/*
 * The reserved huge pages that other programs held on a node which has less than its
 * share of the pool, as last measured.  0 for any other node, and without preloading.
 */
uint64
np_off_plan_huge_pages_taken(int node)
{
	NpOffPlan last;

	if (!np_is_preloaded() || !np_segment.hugetlb)
		return 0;
	np_off_plan_read(&last);
	for (int i = 0; last.off_plan && i < last.count; i++)
		if (last.nodes[i].id == node)
			return last.nodes[i].others_huge;
	return 0;
}

/* The huge pages that the node lacks for its share, without those that others hold. */
uint64
np_missing_huge_pages(const NpShares *shares, int node)
{
	return np_shares_missing_huge_pages(shares, node,
										np_off_plan_huge_pages_taken(node));
}
