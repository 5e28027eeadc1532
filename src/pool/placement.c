/*
 * placement.c
 *	  Deciding on a plan and putting it into force, at start and after a change.
 *
 * The outcome of NP_FEATURE_BUFFERS stands for PGPROC too.  Besides those of
 * np_apply_plan(), its codes are NO_PROCFS, CALL_REFUSED with the call as its detail,
 * and MOVES_FAIL with an error.
 */
#include "postgres.h"

#include "pool/pool.h"

/* The nodes over which the postmaster interleaves for now, and its own policy. */
static NpSet birth_nodes;
static NpPolicy own_policy;

/* The mode of the setting "buffers" or "pgproc", for np_mode_is_active(). */
NpMode
np_placement_mode(NpArrangement setting)
{
	if (setting == NP_ARRANGE_OFF)
		return NP_MODE_OFF;

	/* A list of nodes is an explicit wish, even if it names just one. */
	return setting == NP_ARRANGE_AUTO && np_topology.nodes != NP_NODES_LIST ?
			   NP_MODE_AUTO :
			   NP_MODE_ON;
}

static bool
is_wanted(NpArrangement setting)
{
	return np_mode_is_active(np_placement_mode(setting));
}

/*
 * Could the filler place the pool without policies?  It must be able to run on each
 * node, and a policy that the server has inherited would overrule that.
 */
bool
np_placement_can_touch(void)
{
	return np_call_works(NP_CALL_SETAFFINITY) && np_call_works(NP_CALL_GETCPU) &&
		   np_call_works(NP_CALL_MADVISE) && np_can_populate() &&
		   IsPostmasterEnvironment && np_set_count(&np_topology.used) > 1 &&
		   np_set_covers(&np_topology.cpu_nodes, &np_topology.used) &&
		   np_policy_is_local(&np_inherited_policy);
}

/*
 * Before the segment is created.  The server is about to initialize most of
 * what lies outside the pool, and that is cheaper to interleave now than to
 * move later.
 */
void
np_placement_prepare(void)
{
	NpPolicy interleave = np_policy_interleave(&np_topology.used);

	if (is_wanted(np_buffers) && is_wanted(np_pgproc) && np_call_works(NP_CALL_MBIND) &&
		np_policy_get(&own_policy) && np_policy_set(&interleave))
		birth_nodes = np_topology.used;
}

/* Undoes np_placement_prepare(), or every backend would interleave its own memory. */
static void
restore_own_policy(void)
{
	NpPolicy local = np_policy_local();

	if (!np_set_is_empty(&birth_nodes) && !np_policy_set(&own_policy))
	{
		NpOutcome fault = {NP_REASON_POLICY_FAILED, NP_KEPT_OWN_POLICY, errno};

		if (np_outcome(NP_FEATURE_BUFFERS).code == NP_REASON_OK)
			np_outcome_set(NP_FEATURE_BUFFERS, fault);
		(void) np_policy_set(&local);
	}
	np_set_clear(&birth_nodes);
}

/* Fills in what np_plan_complete() needs, and records how the shares came about. */
static void
request_plan(NpPlan *plan, bool buffers, bool pgproc)
{
	NpSet runnable = np_topology.used;
	NpArrangement usual = np_layout_has_small_pages(&np_segment.layout) ?
							  NP_ARRANGE_STRIPED :
							  NP_ARRANGE_INTERLEAVE;

	*plan = np_plan_none(&np_segment.layout);
	if (buffers)
		plan->buffers =
			np_buffers != NP_ARRANGE_AUTO ? (NpArrangement) np_buffers : usual;
	if (pgproc)
		plan->pgproc = np_pgproc != NP_ARRANGE_AUTO ? (NpArrangement) np_pgproc :
													  NP_ARRANGE_STRIPED;

	/* A PGPROC is of no use on a node where its backend cannot run. */
	np_set_intersect(&runnable, &np_topology.cpu_nodes);
	np_shares_make_equal(&plan->procs,
						 np_set_is_empty(&runnable) ? &np_topology.used : &runnable);
	np_outcome_set(NP_FEATURE_WEIGHTS, np_shares_for_pool(&plan->pool));
}

/* At start: gives the plan that the settings ask for, not yet completed, or none. */
void
np_placement_request(NpPlan *plan)
{
	*plan = np_plan_none(&np_segment.layout);
	if (np_segment.base == NULL)
		np_outcome_set(NP_FEATURE_BUFFERS, (NpOutcome){NP_REASON_NO_PROCFS});
	else if (!np_call_works(NP_CALL_MBIND) && is_wanted(np_buffers) &&
			 np_prefault != NP_MODE_OFF && np_placement_can_touch())
	{
		np_segment.layout.by_touch = true;
		request_plan(plan, true, false);
	}
	else if (!np_call_works(NP_CALL_MBIND))
		np_outcome_set(NP_FEATURE_BUFFERS,
					   (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_MBIND});
	else if (is_wanted(np_buffers) || is_wanted(np_pgproc))
		request_plan(plan, is_wanted(np_buffers), is_wanted(np_pgproc));
}

/*
 * In the postmaster: completes that plan, sets its policies, and moves the pages that
 * exist.  If the kernel refuses, the plan is replaced by the one that it accepted.
 * The caller publishes it.
 */
void
np_placement_start(NpPlan *plan)
{
	if (np_plan_places_anything(plan))
	{
		NpOutcome applied;
		NpOutcome moved = {NP_REASON_OK};

		plan->layout = np_segment.layout;
		np_plan_complete(plan);
		applied = np_apply_plan(plan, NULL);
		if (np_plan_places_anything(plan) && !plan->layout.by_touch)
			moved = np_sweep_at_start(plan, &birth_nodes);

		/* A refused plan matters more than pages that stay behind. */
		np_outcome_set(NP_FEATURE_BUFFERS,
					   applied.code != NP_REASON_OK ? applied : moved);
	}
	restore_own_policy();
}

/* At start and from time to time, since the limit can be changed at any moment. */
void
np_placement_check_limit(void)
{
	NpCgroupShortfall shortfall;
	bool lacks = np_budget_lacks_huge_pages(&shortfall);

	np_outcome_set(NP_FEATURE_HUGE_PAGE_LIMIT,
				   (NpOutcome){lacks ? NP_REASON_CGROUP_LIMIT : NP_REASON_OK});
}

static bool
has_same_shares(const NpPlan *a, const NpPlan *b)
{
	return memcmp(&a->pool, &b->pool, sizeof(NpShares)) == 0 &&
		   memcmp(&a->procs, &b->procs, sizeof(NpShares)) == 0;
}

/*
 * After a change of topology or settings: plans anew what was placed at start, and
 * says in "is_new" whether another plan is in force.  Pages that exist stay where
 * they are.  Only one process at a time may call this.
 *
 * Returns false if the kernel has refused the plan, but might accept it later.  After
 * that or a cancel, the next call must say "resumed".
 */
bool
np_placement_replan(bool resumed, bool *is_new)
{
	NpPlan old;
	NpPlan plan;
	NpOutcome applied;

	Assert(np_holds_no_lock());
	*is_new = false;
	np_current_plan_read(&old);
	if (!np_topology_is_active() || !np_plan_places_anything(&old))
		return true;

	request_plan(&plan, old.buffers != NP_ARRANGE_OFF, old.pgproc != NP_ARRANGE_OFF);
	np_plan_complete(&plan);
	if (has_same_shares(&plan, &old) && !resumed)
		return true;

	applied = np_apply_plan(&plan, &old);
	np_current_plan_publish(&plan);
	np_outcome_set(NP_FEATURE_BUFFERS, applied);
	*is_new = applied.code == NP_REASON_OK || !has_same_shares(&plan, &old);
	return applied.code == NP_REASON_OK || applied.code == NP_REASON_CALL_REFUSED;
}
