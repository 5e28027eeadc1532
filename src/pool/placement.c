/*
 * placement.c
 *	  Deciding on a plan and putting it into force, at start and after a change.
 *
 * Most of this runs in the postmaster.  Whatever the kernel refuses becomes the
 * state of a feature, never an error.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "huge/huge.h"

/* The postmaster's own policy, while np_placement_prepare() has replaced it. */
static NpPolicy own_policy;
static bool own_policy_replaced;

static NpMode
mode_of(NpArrangement setting)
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
	return np_mode_is_active(mode_of(setting));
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

	if (is_wanted(np_buffers) && is_wanted(np_pgproc) && np_call_works(NP_CALL_MBIND))
		own_policy_replaced = np_policy_get(&own_policy) && np_policy_set(&interleave);
}

/* The postmaster's last act with the old segment after a crash. */
static void
prepare_again(int code, Datum arg)
{
	np_placement_prepare();
}

/* Fills in what np_plan_complete() needs, and returns the state of "weights". */
static NpFeature
request_plan(NpPlan *plan, bool buffers, bool pgproc)
{
	NpSet runnable = np_topology.used;

	memset(plan, 0, sizeof(NpPlan));
	plan->layout = np_segment.layout;
	if (buffers)
		plan->buffers = np_buffers != NP_ARRANGE_AUTO ? (NpArrangement) np_buffers :
						np_layout_has_small_pages(&plan->layout) ?
														NP_ARRANGE_STRIPED :
														NP_ARRANGE_INTERLEAVE;
	if (pgproc)
		plan->pgproc = np_pgproc != NP_ARRANGE_AUTO ? (NpArrangement) np_pgproc :
													  NP_ARRANGE_STRIPED;

	/* A PGPROC is of no use on a node where its backend cannot run. */
	np_set_intersect(&runnable, &np_topology.cpu_nodes);
	np_shares_make_equal(&plan->procs,
						 np_set_is_empty(&runnable) ? &np_topology.used : &runnable);
	return np_shares_for_pool(&plan->pool);
}

static NpFeature
describe_buffers(const NpPlan *plan)
{
	NpSet nodes;
	NpFeature result;

	if (plan->buffers == NP_ARRANGE_OFF)
		return np_mode_idle_reason("buffers", mode_of(np_buffers));
	np_shares_nodes(&plan->pool, &nodes);
	result =
		np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s %s of shared buffers over %s %s",
				   plan->buffers == NP_ARRANGE_STRIPED ? "striped" : "interleaved",
				   np_size_text(np_pool_size()).text,
				   plan->pool.count > 1 ? "nodes" : "node", np_set_text(&nodes).text);
	if (!plan->pool_too_small)
		return result;
	return np_feature(np_buffers == NP_ARRANGE_STRIPED ? NP_PARTIAL : NP_ACTIVE,
					  NP_REASON_POOL_TOO_SMALL,
					  "Set numa_placement.buffers to auto, or enlarge shared_buffers.",
					  "%s, which is too little for a stripe of %s on each",
					  result.reason,
					  np_size_text(Max(plan->layout.page_size /
										   plan->layout.descriptors.item_size * BLCKSZ,
									   plan->layout.huge_page_size))
						  .text);
}

/* That is the rule on huge pages, and no fault unless spreading was asked for. */
static NpFeature
describe_small_pgproc(const NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	NpSizeText page = np_size_text(np_layout_page_size(layout, layout->procs.start));

	if (np_pgproc == NP_ARRANGE_AUTO)
		return np_feature(NP_INACTIVE, NP_REASON_PGPROC_TOO_SMALL, NULL,
						  "PGPROC is left as it is, since it takes fewer pages of %s "
						  "than there are nodes",
						  page.text);
	return np_feature(
		NP_PARTIAL, NP_REASON_PGPROC_TOO_SMALL,
		np_layout_has_small_pages(layout) || np_pgproc_small_pages ?
			"Set numa_placement.pgproc to auto and restart." :
			"Set numa_placement.pgproc_small_pages to on and restart.",
		"PGPROC cannot be spread, because it has fewer pages of %s than there are nodes",
		page.text);
}

static NpFeature
describe_pgproc(const NpPlan *plan)
{
	NpSet nodes;

	if (plan->pgproc == NP_ARRANGE_OFF)
		return np_mode_idle_reason("pgproc", mode_of(np_pgproc));
	if (plan->procs_too_small)
		return describe_small_pgproc(plan);
	np_shares_nodes(plan->pgproc == NP_ARRANGE_STRIPED ? &plan->procs : &plan->pool,
					&nodes);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s %d PGPROC slots over nodes %s",
					  plan->pgproc == NP_ARRANGE_STRIPED ? "striped" : "interleaved",
					  plan->layout.procs.count, np_set_text(&nodes).text);
}

/* What to do about an error from setting policies. */
static const char *
remedy_for(int error)
{
	const char *then =
		IsUnderPostmaster ?
			"It is tried again, ever more rarely, and by numa_rebalance()." :
			"Then restart the server.";

	switch (error)
	{
		case ENOMEM:
			return psprintf("Raise vm.max_map_count or ulimit -v, or free memory. %s",
							then);
		case EINVAL:
			return psprintf("Check the cpuset, which may just have lost a node. %s",
							then);
		case EPERM:
		case ENOSYS:
		case EOPNOTSUPP:
			return "If the server runs in a sandbox that has no memory policies, set "
				   "numa_placement.buffers and pgproc to off. In either case, restart.";
		default:
			return psprintf("Remove the cause of that error. %s", then);
	}
}

/* What went wrong in applying a plan, or a state below NP_PARTIAL. */
static NpFeature
describe_outcome(const NpApplied *applied)
{
	const char *hint = remedy_for(applied->error);
	const char *cause = strerror(applied->error);

	if (applied->outcome == NP_APPLIED_WANTED)
		return (NpFeature){.state = NP_ACTIVE};
	if (applied->outcome == NP_APPLIED_NOTHING)
		return np_feature(NP_FAILED, NP_REASON_POLICY_FAILED, hint,
						  "could not set a memory policy: %s", cause);
	if (!np_call_works(NP_CALL_MREMAP) && !np_segment.hugetlb)
		return np_feature_refused(NP_PARTIAL, NP_CALL_MREMAP, "set stripes");
	return np_feature(
		NP_PARTIAL, NP_REASON_STRIPES_FAILED, hint,
		applied->outcome == NP_APPLIED_OLD ?
			"keeping the old plan, because the new one could not be set: %s" :
			"interleaving equally, because stripes could not be set: %s",
		cause);
}

/* "problem" stands for each part that was to be placed, if it is one. */
static void
publish(const NpPlan *plan, NpFeature weights, NpFeature problem)
{
	bool amiss = problem.state >= NP_PARTIAL;
	NpFeature buffers =
		amiss && is_wanted(np_buffers) ? problem : describe_buffers(plan);

	np_current_plan_publish(plan);
	np_feature_publish(NP_FEATURE_BUFFERS, buffers);
	np_feature_publish(NP_FEATURE_PGPROC,
					   amiss && is_wanted(np_pgproc) ? problem : describe_pgproc(plan));
	np_feature_publish(NP_FEATURE_WEIGHTS,
					   plan->buffers != NP_ARRANGE_OFF && !amiss ? weights : buffers);
}

static NpFeature
try_small_pages(NpPlan *plan)
{
	NpFeature result;

	if (!np_pgproc_small_pages)
		return np_feature_off("pgproc_small_pages");
	if (plan->pgproc == NP_ARRANGE_OFF || np_layout_has_small_pages(&plan->layout))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "PGPROC is on small pages anyway, or is not being placed");
	result = np_small_pages_swap(plan);
	plan->layout = np_segment.layout;
	return result;
}

static NpFeature
describe_huge_page_limit(void)
{
	NpCgroupShortfall shortfall;

	if (!np_budget_lacks_huge_pages(&shortfall))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "no cgroup limit on huge pages is below the segment's size");
	return np_feature(
		NP_PARTIAL, NP_REASON_CGROUP_LIMIT,
		psprintf("The server will crash with SIGBUS as its buffers fill. Raise "
				 "the limit to " UINT64_FORMAT " or more.",
				 shortfall.needed),
		"shared memory takes %s of huge pages%s, but %s allows only %s",
		np_size_text(np_segment.layout.size).text,
		shortfall.needed > np_segment.layout.size ? " and others take more" : "",
		shortfall.limit.file, np_size_text(shortfall.limit.bytes).text);
}

/* At start and from time to time, since the limit can be changed at any moment. */
void
np_placement_check_limit(void)
{
	np_feature_publish(NP_FEATURE_HUGE_PAGE_LIMIT, describe_huge_page_limit());
}

static NpFeature
check_prerequisites(void)
{
	if (np_segment.base == NULL)
		return np_feature(NP_FAILED, NP_REASON_NO_PROCFS,
						  "Make /proc readable for the server.", "%s",
						  np_segment_problem());
	if (!np_call_works(NP_CALL_MBIND))
		return np_feature_refused(NP_FAILED, NP_CALL_MBIND, "set a memory policy");
	return (NpFeature){.state = NP_ACTIVE};
}

/* Undoes np_placement_prepare(), or every backend would interleave its own memory. */
static NpFeature
restore_own_policy(void)
{
	NpPolicy local = np_policy_local();
	NpFeature result = {.state = NP_ACTIVE};

	if (own_policy_replaced && !np_policy_set(&own_policy))
	{
		result = np_feature(NP_PARTIAL, NP_REASON_POLICY_FAILED, remedy_for(errno),
							"could not restore the server's own memory policy: %m");
		(void) np_policy_set(&local);
	}
	own_policy_replaced = false;
	return result;
}

/* Puts the first plan into force, or what is possible of it, and says which that is. */
static NpFeature
place_segment(NpPlan *plan)
{
	NpApplied applied = np_apply_plan(plan, NULL);

	/* A refused plan matters more than pages that stay behind, so it is told first. */
	*plan = applied.plan;
	if (applied.outcome == NP_APPLIED_NOTHING || np_move_at_start(plan) ||
		applied.outcome != NP_APPLIED_WANTED)
		return describe_outcome(&applied);
	if (!np_call_works(NP_CALL_MOVE_PAGES))
		return np_feature_refused(NP_PARTIAL, NP_CALL_MOVE_PAGES,
								  "move the descriptors and PGPROC");
	return np_feature(NP_PARTIAL, NP_REASON_MOVES_FAIL, "Restart the server.",
					  "could not move the descriptors and PGPROC: %m");
}

/* In the postmaster, when the segment has been set up and before any fork(). */
void
np_placement_start(void)
{
	NpFeature restored = restore_own_policy();
	NpFeature weights = {0};
	NpFeature problem;
	NpFeature summary;
	NpPlan plan;

	Assert(!IsUnderPostmaster);
	on_shmem_exit(prepare_again, 0);

	np_small_pages_forget();
	np_segment_discover();
	np_placement_check_limit();
	np_transparent_prepare_pool();

	plan = np_plan_none(&np_segment.layout);
	problem = check_prerequisites();
	if (problem.state == NP_ACTIVE && (is_wanted(np_buffers) || is_wanted(np_pgproc)))
		weights = request_plan(&plan, is_wanted(np_buffers), is_wanted(np_pgproc));
	np_feature_publish(NP_FEATURE_PGPROC_SMALL_PAGES, try_small_pages(&plan));

	if (np_plan_places_anything(&plan))
	{
		np_plan_complete(&plan);
		problem = place_segment(&plan);
	}
	if (problem.state == NP_ACTIVE)
		problem = restored;

	/* That adds seams, which later plans must know of, but changes no page's place. */
	np_transparent_prepare_tables();
	plan.layout = np_segment.layout;
	publish(&plan, weights, problem);
	np_rebalance_publish(&plan, false);
	np_prefault_consider(&plan, false);

	/* Anything worse has had its warning. */
	summary = describe_buffers(&plan);
	if (summary.state == NP_ACTIVE && problem.state == NP_ACTIVE)
		ereport(LOG, (errmsg("numa_placement: %s", summary.reason)));
	else if (!is_wanted(np_buffers))
		ereport(LOG, (errmsg("numa_placement: not placing shared buffers: %s",
							 summary.reason)));
}

static bool
has_same_shares(const NpPlan *a, const NpPlan *b)
{
	return memcmp(&a->pool, &b->pool, sizeof(NpShares)) == 0 &&
		   memcmp(&a->procs, &b->procs, sizeof(NpShares)) == 0;
}

/* Does what a new plan in force calls for, and returns a line for the log. */
static const char *
follow_up(const NpPlan *plan)
{
	NpFeature placed = plan->buffers != NP_ARRANGE_OFF ? describe_buffers(plan) :
														 describe_pgproc(plan);

	np_prefault_consider(plan, true);
	return psprintf("planned anew: %s%s", placed.reason,
					np_rebalance_publish(plan, true) ?
						"; pages stay off plan until numa_rebalance() or a restart" :
						"");
}

/*
 * For the follower, after a change of topology or settings.  Pages that exist stay
 * where they are.  Gives a line for the log if there is a new plan, else NULL.
 *
 * Returns false if the kernel has refused the plan, and may not do so again.  After
 * that or a cancel, the next call must say "resumed".
 */
bool
np_placement_replan(bool resumed, const char **news)
{
	NpPlan old;
	NpPlan plan;
	NpFeature weights;
	NpApplied applied;
	NpFeature features[NP_NUM_FEATURES];

	Assert(np_holds_no_lock());
	*news = NULL;
	np_current_plan_read(&old);
	np_features_read(features);
	if (!np_topology_is_active() || check_prerequisites().state != NP_ACTIVE)
		return true;
	if (!np_plan_places_anything(&old))
	{
		/* What failed at start would fail again, and its cause must stay on view. */
		if (features[NP_FEATURE_BUFFERS].state != NP_FAILED)
			publish(&old, (NpFeature){0},
					np_feature(NP_PARTIAL, NP_REASON_RESTART_NEEDED,
							   "Restart the server.",
							   "shared memory is placed only at start"));
		return true;
	}

	weights = request_plan(&plan, old.buffers != NP_ARRANGE_OFF,
						   old.pgproc != NP_ARRANGE_OFF);
	np_plan_complete(&plan);
	if (has_same_shares(&plan, &old) && !resumed)
	{
		if (plan.buffers != NP_ARRANGE_OFF)
			np_feature_publish(NP_FEATURE_WEIGHTS, weights);
		if (features[NP_FEATURE_PREFAULT].state >= NP_PARTIAL)
			np_prefault_consider(&plan, true);
		return true;
	}

	applied = np_apply_plan(&plan, &old);
	publish(&applied.plan, weights, describe_outcome(&applied));
	if (applied.outcome == NP_APPLIED_WANTED || !has_same_shares(&applied.plan, &old))
		*news = follow_up(&applied.plan);
	return applied.outcome == NP_APPLIED_WANTED ||
		   (applied.outcome == NP_APPLIED_INTERLEAVING &&
			!np_call_works(NP_CALL_MREMAP));
}
