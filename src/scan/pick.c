/*
 * pick.c
 *	  Which of a parallel plan's sequential scans become local scans.
 *
 * This is decided each time a statement runs, so a prepared statement follows the
 * setting, the machine and the table's size as they are then.
 *
 * Only a scan that is read to its end is picked.  A worker learns that its Gather
 * needs no more rows only when it sends one.  If the matching rows lie together,
 * dealing gives them all to one node, and the other workers would read on to the end
 * of the table.
 */
#include "postgres.h"

#include <link.h>

#include "access/htup_details.h"
#include "access/tableam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am_d.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "scan/scan.h"

/* Below these sizes the workers' start costs more than local reads can save. */
#define LARGE_TABLE_BYTES (16 * NP_MB)
#define LARGE_PARTITION_BYTES (2 * NP_MB)

/* The share of a Parallel Append's cost that each of its processes may repeat. */
#define MOST_REPEATED_COST 0.1

/* What a row costs besides its columns: its header, and the length or link. */
#define ROW_OVERHEAD 32

/* What a walk over the plan has found so far. */
typedef struct Search
{
	List *picks;
	Bitmapset *picked;		 /* their plan_node_ids; a subplan can be reached twice */
	Bitmapset *drained_ctes; /* the ctePlanIds that were searched as drained */
	Cost repeated;			 /* the sum of repeated_cost() */
	double hashed_bytes;	 /* in the hash tables of aggregates */
} Search;

/* Where the walk is. */
typedef struct Place
{
	Search *search;
	PlanState *node;
	bool drained; /* if the node runs, its rows are fetched to the last */
	bool certain; /* it is drained, and nothing above it can leave it out */
	bool peeked;  /* a hash join above may stop after the node's first row */
	bool
		alone; /* one process runs it, once, and may change nodes and the rows' order */
	const PlanState *outer_append;
	const PlanState *inner_append;
} Place;

/*
 * The least size from which "auto" makes a local scan, and spreads a group for
 * one.  A table that was read in one go needs a stripe for each node to lie on all.
 */
uint64
np_large_table_bytes(void)
{
	return Max(LARGE_TABLE_BYTES, (uint64) np_current_stripe_buffers() * BLCKSZ *
									  np_set_count(&np_topology.used));
}

/*
 * The least size of a partition that "auto" picks, as a smaller one can lie on a single
 * node.  One that a process reads alone must be twice as large, to be worth the moves.
 */
static uint64
large_partition_bytes(void)
{
	return Max(LARGE_PARTITION_BYTES,
			   (uint64) np_current_stripe_buffers() * BLCKSZ * 2);
}

/* About how much memory one of the node's rows takes in a hash table or a queue. */
double
np_row_bytes(const Plan *plan)
{
	return plan->plan_width + ROW_OVERHEAD;
}

/* For dl_iterate_phdr(), which begins with the executable, and here ends with it. */
static int
executable_has(struct dl_phdr_info *object, size_t size, void *address)
{
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_LOAD &&
			*(uintptr_t *) address - object->dlpi_addr - object->dlpi_phdr[i].p_vaddr <
				object->dlpi_phdr[i].p_memsz)
			return 1;
	return -1;
}

/*
 * Does the node still run the server's own function?  A local scan does not call the
 * function that it replaces, so it would silence another extension's.
 */
bool
np_node_is_stock(const PlanState *node)
{
	uintptr_t address = (uintptr_t) node->ExecProcNodeReal;

	return dl_iterate_phdr(executable_has, &address) > 0;
}

/* Are all its rows fetched whenever it runs? */
static bool
subplan_is_drained(const SubPlan *subplan)
{
	/*
	 * A CTE is read as far as its readers ask, so search_node() goes by those.  One
	 * must be certain to read it all, since another may stop early.
	 */
	return subplan->useHashTable || subplan->subLinkType == EXPR_SUBLINK ||
		   subplan->subLinkType == ARRAY_SUBLINK ||
		   subplan->subLinkType == ROWCOMPARE_SUBLINK ||
		   subplan->subLinkType == MULTIEXPR_SUBLINK;
}

/* The node's subplan that has this plan, or NULL if that is an ordinary child. */
static const SubPlan *
find_subplan(const PlanState *node, const PlanState *child)
{
	const List *subplans[] = {node->initPlan, node->subPlan};
	const ListCell *cell;

	for (size_t i = 0; i < lengthof(subplans); i++)
		foreach (cell, subplans[i])
			if (lfirst_node(SubPlanState, cell)->planstate == child)
				return lfirst_node(SubPlanState, cell)->subplan;
	return NULL;
}

/*
 * Does the node fetch all the rows of this child or subplan?  "drained" says whether
 * all of its own are fetched.
 */
static bool
drains(const PlanState *node, const PlanState *child, bool drained)
{
	const Plan *plan = node->plan;
	const SubPlan *subplan = find_subplan(node, child);

	if (subplan != NULL)
		return subplan_is_drained(subplan);

	switch (nodeTag(plan))
	{
		case T_Hash:
		case T_Sort:
			return true;
		case T_Agg:
			return drained || ((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
				   ((const Agg *) plan)->aggstrategy == AGG_HASHED;
		case T_SetOp:
			return drained || ((const SetOp *) plan)->strategy == SETOP_HASHED;
		case T_Limit:
			return drained && ((const Limit *) plan)->limitCount == NULL;
		case T_WindowAgg:
			return drained && ((const WindowAgg *) plan)->runCondition == NIL;
		case T_NestLoop:
			return drained && (child == outerPlanState(node) ||
							   (!((const JoinState *) node)->single_match &&
								((const JoinState *) node)->jointype != JOIN_ANTI));
		case T_MergeJoin:
		case T_CustomScan:
		case T_ForeignScan:
			return false;
		default:
			return drained;
	}
}

/* Can the node return all its rows without ever running this child or subplan? */
static bool
may_skip(const PlanState *node, const PlanState *child)
{
	return find_subplan(node, child) != NULL || child == innerPlanState(node) ||
		   (IsA(node->plan, Result) &&
			((const Result *) node->plan)->resconstantqual != NULL);
}

/*
 * Is this the outer side of a hash join that may stop after one row of it?  A join
 * with a private table fetches that row first, and ends if the table then stays empty.
 * An outer join or an anti join does only one of the two.
 */
static bool
peeks_at(const PlanState *node, const PlanState *child)
{
	const HashJoinState *join = (const HashJoinState *) node;

	return IsA(node, HashJoinState) && !node->plan->parallel_aware &&
		   child == outerPlanState(node) && join->hj_NullInnerTupleSlot == NULL &&
		   join->hj_NullOuterTupleSlot == NULL;
}

/*
 * Could the rows that pass a scan's filter lie on only some of the nodes?  Processes
 * on the others would then read to the table's end for their first row.
 */
static bool
matches_are_few(const ScanState *scan)
{
	Form_pg_class table = scan->ss_currentRelation->rd_rel;
	double share = scan->ps.plan->plan_rows / Max(table->reltuples, 1);

	return scan->ps.qual != NULL &&
		   share * table->relpages * BLCKSZ < np_large_table_bytes();
}

/* Could the planner have split each aggregate, and so its input, among processes? */
static bool
takes_any_order(const AggState *node)
{
	const ListCell *cell;
	bool splits = true;

	foreach (cell, node->aggs)
	{
		const Aggref *call = lfirst_node(Aggref, cell);
		HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));

		if (!HeapTupleIsValid(row))
			return false;
		splits &= call->aggorder == NIL && call->aggdistinct == NIL &&
				  OidIsValid(((Form_pg_aggregate) GETSTRUCT(row))->aggcombinefn);
		ReleaseSysCache(row);
	}
	return splits;
}

/*
 * A Parallel Append can give a whole partition to one process, as in a partitionwise
 * aggregate.  That process then goes from node to node.  It may do so below this node
 * if that never rescans its input, takes it in any order, and has little memory.
 */
static bool
allows_alone(const PlanState *node)
{
	const Plan *plan = node->plan;

	if (node->initPlan != NIL || node->subPlan != NIL)
		return false;
	if (IsA(plan, Agg))
		return plan->plan_rows * np_row_bytes(plan) <= NP_CACHED_BYTES &&
			   takes_any_order((const AggState *) node);
	if (IsA(plan, Sort))
		return plan->plan_rows * np_row_bytes(plan) <= NP_CACHED_BYTES;
	if (IsA(plan, HashJoin))
		return innerPlan(plan)->plan_rows * np_row_bytes(innerPlan(plan)) <=
			   NP_CACHED_BYTES;
	return IsA(plan, Hash) || IsA(plan, Result) || IsA(plan, SubqueryScan) ||
		   IsA(plan, Append);
}

/*
 * Picks the scan, unless its table is no shared heap, is too small or may be left half
 * read.
 */
static void
consider_scan(const Place *place)
{
	Search *search = place->search;
	Relation table = ((ScanState *) place->node)->ss_currentRelation;
	int id = place->node->plan->plan_node_id;
	NpPick *pick;

	if (table->rd_rel->relam != HEAP_TABLE_AM_OID ||
		table->rd_tableam != GetHeapamTableAmRoutine() ||
		RelationUsesLocalBuffers(table) || bms_is_member(id, search->picked) ||
		!np_node_is_stock(place->node) ||
		(place->peeked && matches_are_few((ScanState *) place->node)))
		return;

	pick = palloc(sizeof(NpPick));
	*pick = (NpPick){
		.node = (ScanState *) place->node,
		.blocks = RelationGetNumberOfBlocks(table),
		.outer_append = place->outer_append,
		.inner_append = place->alone ? NULL : place->inner_append,
	};
	if (np_local_scans == NP_SCANS_AUTO &&
		(uint64) pick->blocks * BLCKSZ <
			large_partition_bytes() * (place->alone ? 2 : 1))
		return;
	search->picks = lappend(search->picks, pick);
	search->picked = bms_add_member(search->picked, id);
}

/*
 * The cost that each process bears in full if it runs this node, however few of the
 * node's rows it gets.  Children are not included, unless the node reads them whole.
 */
static Cost
repeated_cost(const PlanState *node)
{
	const Plan *plan = node->plan;
	const Plan *inner = innerPlan(plan);
	const ListCell *cell;
	Cost cost = 0;

	/* A subplan that does not depend on the row is hashed or materialized. */
	foreach (cell, node->subPlan)
		if (lfirst_node(SubPlanState, cell)->subplan->parParam == NIL)
			cost += lfirst_node(SubPlanState, cell)->planstate->plan->total_cost;

	if (((IsA(plan, HashJoin) || IsA(plan, MergeJoin)) && !inner->parallel_aware) ||
		(IsA(plan, NestLoop) && IsA(inner, Material)))
		cost += inner->total_cost;
	else if (IsA(plan, Memoize))
		cost += plan->total_cost * ((const Memoize *) plan)->est_entries;
	else if (IsA(plan, BitmapHeapScan) && plan->parallel_aware)
	{
		/* One process builds the bitmap, and the others wait for it. */
		cost += outerPlan(plan)->total_cost;
	}
	return cost;
}

static void search_node(Place place);

/* For planstate_tree_walker(). */
static bool
search_child(PlanState *child, void *parent)
{
	Place place = *(Place *) parent;

	place.drained = drains(place.node, child, place.drained);
	place.peeked = (place.peeked || peeks_at(place.node, child)) &&
				   !drains(place.node, child, false);
	place.certain =
		place.certain && place.drained && !place.peeked && !may_skip(place.node, child);
	place.alone = place.alone && allows_alone(place.node);
	place.node = child;
	search_node(place);
	return false;
}

/*
 * With local scans below it, a Parallel Append leads every process through every
 * child.  That changes which rows come first, and each process then builds its own
 * copy of what each child keeps in private memory.  Where that would take much more
 * time or memory than on stock, the scans stay ordinary.
 */
static void
search_parallel_append(Place *place)
{
	Search *search = place->search;
	const AppendState *append = (AppendState *) place->node;
	Place whole = {.search = search,
				   .drained = true,
				   .alone = true,
				   .outer_append = place->outer_append};
	int earlier_picks;
	Cost earlier_cost;
	double earlier_bytes;

	if (!place->drained)
		return;
	for (int i = 0; i < append->as_first_partial_plan; i++)
	{
		whole.node = append->appendplans[i];
		search_node(whole);
	}

	earlier_picks = list_length(search->picks);
	earlier_cost = search->repeated;
	earlier_bytes = search->hashed_bytes;
	for (int i = append->as_first_partial_plan; i < append->as_nplans; i++)
		(void) search_child(append->appendplans[i], place);
	if (np_local_scans == NP_SCANS_AUTO &&
		(search->repeated - earlier_cost >
			 append->ps.plan->total_cost * MOST_REPEATED_COST ||
		 search->hashed_bytes - earlier_bytes > NP_CACHED_BYTES))
		search->picks = list_truncate(search->picks, earlier_picks);
}

/* Looks for scans to pick, at and below a node. */
static void
search_node(Place place)
{
	Search *search = place.search;
	const Plan *plan = place.node->plan;

	check_stack_depth();
	if (IsA(plan, SeqScan) && (plan->parallel_aware || place.alone) && place.drained)
		consider_scan(&place);
	else if (IsA(plan, CteScan) && place.certain &&
			 !bms_is_member(((const CteScan *) plan)->ctePlanId, search->drained_ctes))
	{
		Place cte = place;

		search->drained_ctes =
			bms_add_member(search->drained_ctes, ((const CteScan *) plan)->ctePlanId);
		cte.node = ((CteScanState *) place.node)->cteplanstate;
		search_node(cte);
	}
	else if (IsA(plan, Append) || IsA(plan, MergeAppend))
	{
		place.inner_append = IsA(plan, Append) ? place.node : NULL;
		if (place.outer_append == NULL)
			place.outer_append = place.node;
	}
	else if (IsA(plan, Gather) || IsA(plan, GatherMerge) || IsA(plan, Hash))
		place.inner_append = NULL;
	else if (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == AGG_HASHED)
		search->hashed_bytes += plan->plan_rows * np_row_bytes(plan);
	search->repeated += repeated_cost(place.node);

	if (IsA(plan, Append) && plan->parallel_aware)
		search_parallel_append(&place);
	else
		(void) planstate_tree_walker(place.node, search_child, &place);
}

/* Keeps the large tables.  The scans below one Append count as one table. */
static List *
keep_large(List *picks)
{
	List *kept = NIL;

	for (int first = 0, end; first < list_length(picks); first = end)
	{
		const NpPick *pick = list_nth(picks, first);
		uint64 blocks = pick->blocks;

		for (end = first + 1; end < list_length(picks); end++)
		{
			const NpPick *next = list_nth(picks, end);

			if (pick->outer_append == NULL || next->outer_append != pick->outer_append)
				break;
			blocks += next->blocks;
		}
		for (int i = first; i < end && blocks * BLCKSZ >= np_large_table_bytes(); i++)
			kept = lappend(kept, list_nth(picks, i));
	}
	return kept;
}

/* Tells each pick how many blocks come after it under the same Append. */
static void
count_following(const List *picks)
{
	const NpPick *next = NULL;

	for (int i = list_length(picks) - 1; i >= 0; i--)
	{
		NpPick *pick = list_nth(picks, i);

		if (pick->inner_append == NULL)
			continue;
		if (next != NULL && next->inner_append == pick->inner_append)
			pick->following = (BlockNumber) Min((uint64) next->following + next->blocks,
												MaxBlockNumber);
		next = pick;
	}
}

/*
 * The NpPicks of a plan that has been started, and is about to run to its end in
 * parallel mode.  They are in the current memory context.  For the leader.
 */
List *
np_pick_scans(PlanState *plan)
{
	Search search = {0};

	(void) np_topology_sync();
	if (!np_mode_is_active(np_local_scans_mode(np_local_scans)) ||
		!np_map_is_usable() || np_topology_shares_cpus())
		return NIL;

	search_node(
		(Place){.search = &search, .node = plan, .drained = true, .certain = true});
	if (np_local_scans == NP_SCANS_AUTO)
		search.picks = keep_large(search.picks);
	count_following(search.picks);
	return search.picks;
}
