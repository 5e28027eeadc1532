/*
 * off_plan.c
 *	  Whether the pool was last measured where the plan says, and if not, what helps.
 *
 * Every policy is only a preference, and others can move our pages, so a plan in
 * force proves nothing.  The pool is sampled after a new plan, after a rebalance,
 * and now and then by the monitor.  Only the measurement is kept.  The remedy
 * depends on the room that the nodes have, and is worked out for whoever asks.
 */
#include "postgres.h"

#include <math.h>

#include "pool/pool.h"

/* A glance is all that a healthy server pays for.  It never decides against one. */
#define GLANCE_SAMPLES 512
#define VERDICT_SAMPLES 4096

#define RUN_REBALANCE "SELECT numa_rebalance()"
#define GIVE_CAPABILITY "move_pages() and " NP_CAPABILITY

/* In bytes.  All zero if the pool is on plan. */
typedef struct Measurement
{
	bool off_plan;
	uint64 resident;
	uint64 misplaced;
	int count;
	struct
	{
		int id;
		uint64 held;
		uint64 due;			/* its share of what is resident */
		uint64 others_huge; /* in pages: the reserved huge ones that others hold */
	} nodes[NP_MAX_NODES];
} Measurement;

/* Written by whoever has measured, under NP_LOCK_STATE. */
typedef struct SharedOffPlan
{
	uint64 serial; /* counts the measurements */
	Measurement last;
} SharedOffPlan;

static SharedOffPlan *shared;

/* In the postmaster.  An empty pool is on plan. */
void
np_off_plan_shmem(void)
{
	shared = np_shared_part("off plan", sizeof(SharedOffPlan));
}

/* By position in the plan's pool.  All 0 unless we are on reserved huge pages. */
static void
count_huge_pages_in_use(const NpPlan *plan, uint64 in_use[NP_MAX_NODES])
{
	NpHugePool pool;

	for (int i = 0; i < plan->pool.count; i++)
		in_use[i] =
			np_segment.hugetlb &&
					np_huge_pool_read(plan->pool.node[i], np_segment.page_size, &pool) ?
				pool.total - Min(pool.total, pool.free) :
				0;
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

static void
note_survey(Measurement *result, const NpSurvey *survey, const NpPlan *plan,
			const uint64 *huge_in_use)
{
	NpMisplacement pool = np_survey_misplacement(survey, plan);

	result->resident = pool.resident;
	result->misplaced = pool.misplaced;
	result->count = plan->pool.count;
	for (int i = 0; i < plan->pool.count; i++)
	{
		int node = plan->pool.node[i];
		uint64 held = survey->node[node].resident * BLCKSZ;
		uint64 due = (uint64) ((double) pool.resident *
							   (double) np_plan_buffers_on(plan, node) / NBuffers);

		result->nodes[i].id = node;
		result->nodes[i].held = held;
		result->nodes[i].due = due;

		/* "held" is a lower bound, so blame others only where pages are missed. */
		if (held + pool.page_size < due)
			result->nodes[i].others_huge =
				huge_in_use[i] - Min(huge_in_use[i], own_huge_pages(plan, held, &pool));
	}
}

/* With "wary", half of what would matter is enough. */
static void
measure(Measurement *result, const NpPlan *plan, int samples, bool wary)
{
	uint64 huge_in_use[NP_MAX_NODES] = {0};
	NpSurvey *survey;

	memset(result, 0, sizeof(Measurement));
	if (plan->buffers == NP_ARRANGE_OFF)
		return;

	/* First, or what we allocate meanwhile would pass for others'. */
	count_huge_pages_in_use(plan, huge_in_use);
	survey = np_survey_buffers(plan, samples);
	result->off_plan = np_survey_is_off_plan(survey, plan, wary ? 2 : 1);
	if (result->off_plan)
		note_survey(result, survey, plan, huge_in_use);
	pfree(survey);
}

/* With a serial number, only if nobody has published since that was read. */
static void
publish(const Measurement *result, const uint64 *serial)
{
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	if (serial == NULL || *serial == shared->serial)
	{
		shared->last = *result;
		shared->serial++;
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/*
 * For whoever has changed the plan or moved the pages: samples the pool, publishes
 * the result, and returns whether it is off plan.  Can be cancelled.
 */
bool
np_off_plan_measure(const NpPlan *plan)
{
	Measurement result;

	Assert(np_holds_no_lock());
	measure(&result, plan, VERDICT_SAMPLES, false);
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
	SharedOffPlan before;
	Measurement result;
	NpPlan plan;

	/* In this order, so that a result for an outdated plan is dropped. */
	Assert(np_holds_no_lock());
	np_shared_copy(&before, shared, sizeof(SharedOffPlan), LW_SHARED);
	np_current_plan_read(&plan);

	if (!before.last.off_plan)
		measure(&result, &plan, GLANCE_SAMPLES, true);
	if (before.last.off_plan || result.off_plan)
		measure(&result, &plan, VERDICT_SAMPLES, before.last.off_plan);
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
	Measurement last;

	if (!np_is_preloaded() || !np_segment.hugetlb)
		return 0;
	np_shared_copy(&last, &shared->last, sizeof(Measurement), LW_SHARED);
	for (int i = 0; i < last.count; i++)
		if (last.nodes[i].id == node)
			return last.nodes[i].others_huge;
	return 0;
}

static int
percent(uint64 part, uint64 whole)
{
	return (int) round(100.0 * (double) part / (double) Max(whole, 1));
}

/* The node that lacks the most, unless only the places are wrong and not the shares. */
static const char *
describe_deviation(const Measurement *last)
{
	int worst = 0;

	for (int i = 1; i < last->count; i++)
		if (last->nodes[i].due + last->nodes[worst].held >
			last->nodes[worst].due + last->nodes[i].held)
			worst = i;
	if (last->nodes[worst].held + last->misplaced / last->count / 2 >=
		last->nodes[worst].due)
		return psprintf("%d%% of it is not on its planned node",
						percent(last->misplaced, last->resident));
	return psprintf("node %d holds %d%% of it instead of %d%%", last->nodes[worst].id,
					percent(last->nodes[worst].held, last->resident),
					percent(last->nodes[worst].due, last->resident));
}

/* A restart alone would find the same nodes full, and spill again. */
static NpFeature
describe_small_pages(const Measurement *last, const char *reason, NpFeature plain)
{
	bool can_move = np_can_move_shared_pages();
	NpSet full = {{0}};
	NpSet cached = {{0}};

	for (int i = 0; i < last->count; i++)
	{
		int node = last->nodes[i].id;
		uint64 lacking =
			last->nodes[i].due - Min(last->nodes[i].due, last->nodes[i].held);

		if (lacking <= last->resident / last->count / 20)
			continue;
		if (!np_budget_node_has_room(node, lacking))
			np_set_add(&full, node);
		else if (!np_budget_node_has_free(node, lacking))
			np_set_add(&cached, node);
	}
	if (!np_set_is_empty(&full))
		return np_feature(
			NP_PARTIAL, NP_REASON_OFF_PLAN,
			can_move ? "Free memory there, or give those nodes less in "
					   "numa_placement.weights and reload. Then run " RUN_REBALANCE
					   "." :
					   "Free memory there, or give those nodes less in "
					   "numa_placement.weights. Then restart the server.",
			"%s; nodes %s have no room for their share", reason,
			np_set_text(&full).text);
	if (!np_set_is_empty(&cached))
		return np_feature(
			NP_PARTIAL, NP_REASON_OFF_PLAN,
			can_move ?
				"Run " RUN_REBALANCE ". The kernel then gives up as much of "
				"those nodes' file cache as that takes. A restart would not help." :
				"Restart the server with " GIVE_CAPABILITY ", and run " RUN_REBALANCE
				" once the pool has filled. A restart alone would not help.",
			"%s; nodes %s are full of file cache", reason, np_set_text(&cached).text);
	return plain;
}

static NpFeature
describe_huge_pages(const NpPlan *plan, const char *reason, NpFeature plain)
{
	NpSet nodes = {{0}};
	uint64 missing = 0;

	for (int i = 0; i < plan->pool.count; i++)
	{
		uint64 pages = np_shares_missing_huge_pages(&plan->pool, plan->pool.node[i]);

		missing += pages;
		if (pages > 0)
			np_set_add(&nodes, plan->pool.node[i]);
	}
	if (missing == 0)
		return plain;
	return np_feature(NP_PARTIAL, NP_REASON_HUGE_POOL_SHORT, NP_ADD_HUGE_PAGES,
					  "%s; nodes %s lack " UINT64_FORMAT " huge pages for their share",
					  reason, np_set_text(&nodes).text, missing);
}

/*
 * If the pool was last measured off plan, gives the state that says so, with the
 * remedy that suits the nodes as they are now.  Else returns false.  Takes no sample.
 */
bool
np_off_plan_describe(NpFeature *feature)
{
	Measurement last;
	NpFeature plain;
	NpPlan plan;
	const char *reason;

	np_shared_copy(&last, &shared->last, sizeof(Measurement), LW_SHARED);
	if (!last.off_plan)
		return false;
	np_current_plan_read(&plan);
	reason = psprintf("the buffer pool is off plan: %s", describe_deviation(&last));
	plain = np_feature(NP_PARTIAL, NP_REASON_OFF_PLAN,
					   np_can_move_shared_pages() ?
						   "Run " RUN_REBALANCE ". A restart would also mend it." :
						   "numa_rebalance() needs " GIVE_CAPABILITY
						   " to move all pages. A restart would also mend it.",
					   "%s", reason);
	*feature = np_segment.hugetlb ? describe_huge_pages(&plan, reason, plain) :
									describe_small_pages(&last, reason, plain);
	return true;
}
