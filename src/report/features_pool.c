/*
 * features_pool.c
 *	  The states of the features for the placement of shared memory.
 */
#include "postgres.h"

#include <math.h>

#include "report/report.h"

#define CAPABILITY "CAP_SYS_NICE (AmbientCapabilities=CAP_SYS_NICE in systemd)"
#define GIVE_CAPABILITY "move_pages() and " CAPABILITY
#define GIVE_LESS                                                                      \
	"Free memory there, or give those nodes less in numa_placement.weights"
#define RUN_REBALANCE "SELECT numa_rebalance()"
#define WITHOUT_MOVES ", since move_pages() is refused"
#define ADD_HUGE_PAGES                                                                 \
	"Run the command in the hint of numa_huge_page_status(), if it still has one. Then restart."

/* What to do about an error from setting policies. */
static const char *
remedy_for(const NpOutcome *fault)
{
	const char *then =
		fault->amount > 0 ?
			"It is tried again, ever more rarely, and by numa_rebalance()." :
			"Then restart the server.";

	switch (fault->error)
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

/* The state of whatever was to be placed, if the last attempt went wrong. */
static NpFeature
describe_fault(const NpOutcome *fault)
{
	const char *cause = strerror(fault->error);

	switch (fault->code)
	{
		case NP_REASON_NO_PROCFS:
			return np_feature(NP_FAILED, fault->code,
							  "Make /proc readable for the server.", "%s",
							  np_segment_problem());
		case NP_REASON_CALL_REFUSED:
			if (fault->detail == NP_CALL_MBIND)
				return np_feature_refused(NP_FAILED, NP_CALL_MBIND,
										  "set a memory policy");
			return np_feature_refused(NP_PARTIAL, (NpCall) fault->detail,
									  fault->detail == NP_CALL_MREMAP ?
										  "set stripes" :
										  "move the descriptors and PGPROC");
		case NP_REASON_STRIPES_FAILED:
			return np_feature(
				NP_PARTIAL, fault->code, remedy_for(fault),
				fault->detail == NP_KEPT_OLD_PLAN ?
					"keeping the old plan, because the new one could not be set: %s" :
					"interleaving equally, because stripes could not be set: %s",
				cause);
		case NP_REASON_MOVES_FAIL:
			return np_feature(NP_PARTIAL, fault->code, "Restart the server.",
							  "could not move the descriptors and PGPROC: %s", cause);
		default:
			Assert(fault->code == NP_REASON_POLICY_FAILED);
			if (fault->detail == NP_KEPT_OWN_POLICY)
				return np_feature(
					NP_PARTIAL, fault->code, remedy_for(fault),
					"could not restore the server's own memory policy: %s", cause);
			return np_feature(NP_FAILED, fault->code, remedy_for(fault),
							  "could not set a memory policy: %s", cause);
	}
}

/* What a plan that places the pool does with it. */
static NpFeature
describe_planned_buffers(const NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	bool striped = plan->buffers == NP_ARRANGE_STRIPED;
	Size stripe = Max(layout->page_size / layout->descriptors.item_size * BLCKSZ,
					  layout->huge_page_size);
	const char *remark = "";
	NpSet nodes;
	NpFeature result;

	if (layout->by_touch && !np_can_locate_pages())
		remark =
			" by first touch, as far as no query came first; that cannot be measured";
	else if (layout->by_touch)
		remark = " by first touch, since memory policies cannot be set";
	else if (striped && !np_call_works(NP_CALL_MOVE_PAGES))
		remark = ", but their descriptors stay interleaved" WITHOUT_MOVES;
	np_shares_nodes(&plan->pool, &nodes);
	result = np_feature(
		NP_ACTIVE, NP_REASON_OK, NULL, "%s %s of shared buffers over %s %s%s",
		striped ? "striped" : "interleaved", np_size_text(np_pool_size()).text,
		plan->pool.count > 1 ? "nodes" : "node", np_set_text(&nodes).text, remark);
	if (!plan->pool_too_small)
		return result;
	return np_feature(np_buffers == NP_ARRANGE_STRIPED ? NP_PARTIAL : NP_ACTIVE,
					  NP_REASON_POOL_TOO_SMALL,
					  "Set numa_placement.buffers to auto, or enlarge shared_buffers.",
					  "%s, which is too little for a stripe of %s on each",
					  result.reason, np_size_text(stripe).text);
}

/* On huge pages PGPROC is usually too small to spread, so "auto" sees no fault. */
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

/* What a plan that places PGPROC does with it. */
static NpFeature
describe_planned_pgproc(const NpPlan *plan)
{
	bool wanted = plan->pgproc == NP_ARRANGE_STRIPED;

	/* A copy on small pages is born in its stripes, and need not be moved. */
	bool striped =
		wanted && (np_call_works(NP_CALL_MOVE_PAGES) || plan->layout.small_end > 0);
	NpSet nodes;

	if (plan->procs_too_small)
		return describe_small_pgproc(plan);
	np_shares_nodes(striped ? &plan->procs : &plan->pool, &nodes);
	return np_feature(
		NP_ACTIVE, NP_REASON_OK, NULL, "%s %d PGPROC slots over nodes %s%s",
		striped ? "striped" : "interleaved", plan->layout.procs.count,
		np_set_text(&nodes).text, wanted && !striped ? WITHOUT_MOVES : "");
}

/* For the log: what a plan that places anything does, regardless of any fault. */
NpFeature
np_describe_plan(const NpPlan *plan)
{
	return plan->buffers != NP_ARRANGE_OFF ? describe_planned_buffers(plan) :
											 describe_planned_pgproc(plan);
}

/* Placing by touch is prefault's work, and so has its faults. */
static NpFeature
describe_touched_buffers(const NpPlan *plan)
{
	NpFeature prefault = np_describe_prefault();

	return prefault.state >= NP_PARTIAL ? prefault : describe_planned_buffers(plan);
}

/* The state of the pool or of PGPROC, whichever "id" names. */
static NpFeature
describe_array(NpFeatureId id)
{
	bool is_pool = id == NP_FEATURE_BUFFERS;
	NpMode mode = np_placement_mode(is_pool ? np_buffers : np_pgproc);
	NpOutcome fault = np_outcome(NP_FEATURE_BUFFERS);
	NpPlan plan;
	bool planned;

	np_current_plan_read(&plan);
	planned = (is_pool ? plan.buffers : plan.pgproc) != NP_ARRANGE_OFF;
	if (!planned && !np_mode_is_active(mode))
		return np_mode_idle_reason(is_pool ? "buffers" : "pgproc", mode);
	if (fault.code != NP_REASON_OK)
		return describe_fault(&fault);
	if (plan.layout.by_touch)
		return is_pool ?
				   describe_touched_buffers(&plan) :
				   np_feature_refused(mode == NP_MODE_AUTO ? NP_INACTIVE : NP_FAILED,
									  NP_CALL_MBIND, "place PGPROC");
	if (!planned)
		return np_feature(NP_PARTIAL, NP_REASON_RESTART_NEEDED, "Restart the server.",
						  "shared memory is placed only at start");
	return is_pool ? describe_planned_buffers(&plan) : describe_planned_pgproc(&plan);
}

NpFeature
np_describe_buffers(void)
{
	return describe_array(NP_FEATURE_BUFFERS);
}

NpFeature
np_describe_pgproc(void)
{
	return describe_array(NP_FEATURE_PGPROC);
}

/* Pages that were added since the plan was made end the shortage, but not the fault. */
static NpFeature
describe_short_pools(const NpOutcome *outcome)
{
	NpShares wanted;
	const char *cause;

	(void) np_shares_wanted(&wanted);
	cause = np_huge_shortage_cause(&wanted);
	if (cause == NULL)
		cause = psprintf("nodes %s had too few huge pages for their share",
						 np_set_text(&outcome->nodes).text);
	return np_feature(NP_PARTIAL, outcome->code, ADD_HUGE_PAGES, "%s", cause);
}

/* Shares matter only where the pool is placed.  Elsewhere they have its state. */
NpFeature
np_describe_weights(void)
{
	const char *hint = "Correct numa_placement.weights and reload.";
	NpOutcome shares = np_outcome(NP_FEATURE_WEIGHTS);
	NpFeature buffers = np_describe_buffers();

	if (buffers.code != NP_REASON_OK && buffers.code != NP_REASON_POOL_TOO_SMALL)
		return buffers;
	switch (shares.code)
	{
		case NP_REASON_NO_WEIGHT:
			return np_feature(
				NP_PARTIAL, shares.code, hint,
				"using equal shares, because numa_placement.weights gives every "
				"usable node the weight 0");
		case NP_REASON_UNUSABLE_WEIGHTS:
			return np_feature(NP_PARTIAL, shares.code, hint,
							  "leaving out unusable nodes %s of numa_placement.weights",
							  np_set_text(&shares.nodes).text);
		case NP_REASON_HUGE_POOL_SHORT:
			return describe_short_pools(&shares);
		case NP_REASON_UNEQUAL_SHARES:
			return np_feature_notable(np_feature(
				NP_ACTIVE, shares.code, NULL,
				"shares are unequal, because a node cannot hold an equal one"));
		default:
			return np_feature(
				NP_ACTIVE, NP_REASON_OK, NULL, "shares %s",
				shares.detail == NP_WEIGHTS_LIST   ? "are as listed" :
				shares.detail == NP_WEIGHTS_MEMORY ? "follow the nodes' sizes" :
													 "are equal");
	}
}

NpFeature
np_describe_rebalance(void)
{
	NpPlan plan;

	np_current_plan_read(&plan);
	if (!np_plan_places_anything(&plan))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "nothing is planned");
	if (!np_call_works(NP_CALL_MOVE_PAGES))
		return np_feature_refused(NP_INACTIVE, NP_CALL_MOVE_PAGES, "move pages");
	if (!np_can_move_shared_pages())
		return np_feature(
			NP_INACTIVE, NP_REASON_NO_CAPABILITY,
			"Start the server with " CAPABILITY ".",
			"pages that other processes have mapped cannot be moved without "
			"CAP_SYS_NICE");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "numa_rebalance() can move any page");
}

/* Why this session cannot rebalance at all, or NULL if it can. */
const char *
np_rebalance_obstacle(void)
{
	NpFeature feature = np_describe_rebalance();

	if (!np_topology_is_within_reach())
		return "this session's cpuset lacks some of the server's nodes; run "
			   "numa_rebalance() in a session that has them all";
	if (!np_enabled)
		return "numa_placement.enabled is off";
	if (feature.code != NP_REASON_OK && feature.code != NP_REASON_NO_CAPABILITY)
		return pstrdup(feature.reason);
	return NULL;
}

/* What the caller of a finished rebalance should know besides the counts, or NULL. */
const char *
np_rebalance_remark(const NpRebalance *result)
{
	if (result->error != 0)
		return psprintf("could not move pages: %s", strerror(result->error));
	if (result->node_full && result->failed > 0)
		return "a node has no room for its pages";
	if (result->failed > 0 && !result->shared_too)
		return "pages that other processes have mapped can be moved only with " CAPABILITY
			   "; a restart would also place them";
	if (result->failed > result->failed_in_rings)
		return "some pages were in use by the kernel; run numa_rebalance() again";
	if (result->failed_in_rings > 0)
		return "pages that hold the rings of io_method = io_uring stay where they are, "
			   "since the kernel never lets go of them; all others are in place";
	if (result->moved > 0 && np_segment.hugetlb)
		return "moving huge pages can change the nodes' pools; see numa_huge_page_pools";
	return NULL;
}

static int
percent(uint64 part, uint64 whole)
{
	return (int) round(100.0 * (double) part / (double) Max(whole, 1));
}

/* Names the node that lacks the most, unless each holds about its share. */
static const char *
describe_deviation(const NpOffPlan *last)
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

/* Each node's measured share, as in "node 0 holds 70%, node 1 30%". */
static const char *
describe_shares(const NpOffPlan *last)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < last->count; i++)
		appendStringInfo(&text, i == 0 ? "node %d holds %d%%" : ", node %d %d%%",
						 last->nodes[i].id,
						 percent(last->nodes[i].held, last->resident));
	return text.data;
}

/*
 * If the pool was last measured off plan, gives the state that says so, with the
 * remedy that suits the nodes as they are now.  Else returns false.  Takes no sample.
 */
bool
np_off_plan_describe(NpFeature *feature)
{
	NpSet full = {{0}};	  /* nodes that lack memory for their share */
	NpSet cached = {{0}}; /* those that would have it, but for their file cache */
	const char *shortage;
	const char *reason;
	NpOffPlan last;
	NpPlan plan;
	bool can_move;

	np_off_plan_read(&last);
	if (!last.off_plan)
		return false;
	np_current_plan_read(&plan);
	shortage = np_huge_shortage_cause(&plan.pool);
	for (int i = 0; !np_segment.hugetlb && i < last.count; i++)
	{
		int node = last.nodes[i].id;
		uint64 lacking = last.nodes[i].due - Min(last.nodes[i].due, last.nodes[i].held);

		if (lacking <= last.resident / last.count / 20)
			continue;
		if (!np_budget_node_has_room(node, lacking))
			np_set_add(&full, node);
		else if (!np_budget_node_has_free(node, lacking))
			np_set_add(&cached, node);
	}

	/* Where nodes are full, a restart alone would find them so, and overflow too. */
	reason = psprintf("the buffer pool is off plan: %s", plan.layout.by_touch ?
															 describe_shares(&last) :
															 describe_deviation(&last));
	can_move = np_can_move_shared_pages();
	if (shortage != NULL)
		*feature = np_feature(NP_PARTIAL, NP_REASON_HUGE_POOL_SHORT, ADD_HUGE_PAGES,
							  "%s; %s", reason, shortage);
	else if (!np_set_is_empty(&full))
		*feature =
			np_feature(NP_PARTIAL, NP_REASON_OFF_PLAN,
					   can_move ? GIVE_LESS " and reload. Then run " RUN_REBALANCE "." :
								  GIVE_LESS ". Then restart the server.",
					   "%s; nodes %s have no room for their share", reason,
					   np_set_text(&full).text);
	else if (!np_set_is_empty(&cached))
		*feature = np_feature(
			NP_PARTIAL, NP_REASON_OFF_PLAN,
			can_move ?
				"Run " RUN_REBALANCE ". The kernel then gives up as much of "
				"those nodes' file cache as that takes. A restart would not help." :
				"Restart the server with " GIVE_CAPABILITY ", and run " RUN_REBALANCE
				" once the pool has filled. A restart alone would not help.",
			"%s; nodes %s are full of file cache", reason, np_set_text(&cached).text);
	else if (plan.layout.by_touch)
		*feature = np_feature(
			NP_PARTIAL, NP_REASON_OFF_PLAN,
			"Buffers that have yet to be used make up for it. If memory allows, set "
			"numa_placement.prefault to on and restart, so that no fill comes first. If "
			"the shares drift, set kernel.numa_balancing to 0.",
			"%s", reason);
	else
		*feature =
			np_feature(NP_PARTIAL, NP_REASON_OFF_PLAN,
					   can_move ? NP_HINT_REBALANCE :
								  "numa_rebalance() needs " GIVE_CAPABILITY
								  " to move all pages. A restart would also mend it.",
					   "%s", reason);
	return true;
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
					  "the kernel tells where pages are%s",
					  np_calls_locate_pages() ? "" : ", in numa_maps");
}
