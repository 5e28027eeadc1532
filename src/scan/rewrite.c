/*
 * rewrite.c
 *	  Turning a plan's parallel sequential scans into local scans.
 *
 * That is done on a copy, as the executor starts.  So the planner and the plan
 * cache never see a local scan, and a prepared statement follows the setting,
 * the machine and the table's size as they are when it runs.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am_d.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "memory/map.h"
#include "scan/node.h"
#include "scan/rewrite.h"
#include "topology.h"
#include "util/size.h"

#define LARGE_TABLE_BLOCKS (NP_LARGE_TABLE_MB * NP_MB / BLCKSZ)

/* A smaller partition lies on one node or two, whoever reads it. */
#define LARGE_PARTITION_BLOCKS (2 * NP_MB / BLCKSZ)

typedef struct Rewrite
{
	List *range_table;
	Bitmapset *chosen; /* the scans to replace, by plan_node_id */
} Rewrite;

/* Gets the link that leads to a node, so that it can replace the node. */
typedef void (*Visitor)(Plan **link, Rewrite *rewrite);

/* The list of a node's children, if it is of a kind that has one. */
static List *
member_plans(const Plan *plan)
{
	if (IsA(plan, Append))
		return ((const Append *) plan)->appendplans;
	if (IsA(plan, MergeAppend))
		return ((const MergeAppend *) plan)->mergeplans;
	return NIL;
}

static void
walk_plan(Plan **link, Visitor visit, Rewrite *rewrite)
{
	Plan *plan = *link;
	ListCell *cell;

	/* Another extension's node may rely on the type of its children. */
	if (plan == NULL || IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return;
	check_stack_depth();

	walk_plan(&plan->lefttree, visit, rewrite);
	walk_plan(&plan->righttree, visit, rewrite);
	if (IsA(plan, SubqueryScan))
		walk_plan(&((SubqueryScan *) plan)->subplan, visit, rewrite);
	foreach (cell, member_plans(plan))
		walk_plan((Plan **) &lfirst(cell), visit, rewrite);
	visit(link, rewrite);
}

static void
walk_statement(PlannedStmt *statement, Visitor visit, Rewrite *rewrite)
{
	ListCell *cell;

	walk_plan(&statement->planTree, visit, rewrite);
	foreach (cell, statement->subplans)
		walk_plan((Plan **) &lfirst(cell), visit, rewrite);
}

/* The size of the table, if this is a parallel sequential scan of a heap; else -1. */
static int64
heap_blocks(const Plan *plan, const Rewrite *rewrite)
{
	RangeTblEntry *entry;
	Relation table;
	int64 blocks = -1;

	if (!IsA(plan, SeqScan) || !plan->parallel_aware)
		return -1;

	/* The lock is held already, unless the partition is about to be pruned. */
	entry = rt_fetch(((const Scan *) plan)->scanrelid, rewrite->range_table);
	table = table_open(entry->relid, entry->rellockmode);
	if (table->rd_rel->relam == HEAP_TABLE_AM_OID &&
		table->rd_tableam == GetHeapamTableAmRoutine() &&
		!RelationUsesLocalBuffers(table))
		blocks = RelationGetNumberOfBlocks(table);
	table_close(table, NoLock);
	return blocks;
}

static void
choose_partitions(List *members, Rewrite *rewrite)
{
	Bitmapset *large = NULL;
	int64 total = 0;
	ListCell *cell;

	foreach (cell, members)
	{
		const Plan *member = lfirst(cell);
		int64 blocks = heap_blocks(member, rewrite);

		if (blocks < (int64) LARGE_PARTITION_BLOCKS)
			continue;
		large = bms_add_member(large, member->plan_node_id);
		total += blocks;
	}
	if (total >= (int64) LARGE_TABLE_BLOCKS)
		rewrite->chosen = bms_add_members(rewrite->chosen, large);
	bms_free(large);
}

static void
choose_scans(Plan **link, Rewrite *rewrite)
{
	const Plan *plan = *link;
	int64 least = np_local_scans == NP_MODE_ON ? 0 : LARGE_TABLE_BLOCKS;

	if (heap_blocks(plan, rewrite) >= least)
		rewrite->chosen = bms_add_member(rewrite->chosen, plan->plan_node_id);
	else if (least > 0)
		choose_partitions(member_plans(plan), rewrite);
}

static void
replace_scan(Plan **link, Rewrite *rewrite)
{
	int64 blocks = bms_is_member((*link)->plan_node_id, rewrite->chosen) ?
					   heap_blocks(*link, rewrite) :
					   -1;

	if (blocks >= 0)
		*link = np_local_scan_make((SeqScan *) *link, (BlockNumber) blocks);
}

/* A copy of the statement with local scans, or NULL if it has nothing to replace. */
static PlannedStmt *
rewrite_statement(PlannedStmt *statement)
{
	Rewrite rewrite = {.range_table = statement->rtable};
	PlannedStmt *copy;

	walk_statement(statement, choose_scans, &rewrite);
	if (rewrite.chosen == NULL)
		return NULL;

	copy = palloc(sizeof(PlannedStmt));
	*copy = *statement;
	copy->planTree = copyObjectImpl(statement->planTree);
	copy->subplans = copyObjectImpl(statement->subplans);
	walk_statement(copy, replace_scan, &rewrite);
	return copy;
}

/* Rows that are locked or changed can need EvalPlanQual, which a local scan lacks. */
static bool
only_reads(const PlannedStmt *statement)
{
	return statement->commandType == CMD_SELECT && statement->rowMarks == NIL &&
		   !statement->hasModifyingCTE;
}

/*
 * Starts the executor through "start", with local scans where the setting calls
 * for them.  For a plan that needs parallel mode, and for any plan in a parallel
 * worker.  The copy belongs to the executor's state, and the QueryDesc is left
 * pointing to the original.
 */
void
np_rewrite_and_start(QueryDesc *query, int flags, ExecutorStart_hook_type start)
{
	PlannedStmt *original = query->plannedstmt;
	PlannedStmt *copy;
	MemoryContext context;
	MemoryContext outer;

	if (IsParallelWorker())
	{
		start(query, flags);
		(void) np_local_scans_in_step(query->planstate, NULL);
		return;
	}

	Assert(original->parallelModeNeeded);
	(void) np_topology_sync();
	if (!np_mode_is_active(np_local_scans) || !np_map_is_usable() ||
		!only_reads(original))
	{
		start(query, flags);
		return;
	}

	context = AllocSetContextCreate(CurrentMemoryContext, "numa_placement plan",
									ALLOCSET_START_SMALL_SIZES);
	outer = MemoryContextSwitchTo(context);
	copy = rewrite_statement(original);
	MemoryContextSwitchTo(outer);
	if (copy == NULL)
	{
		MemoryContextDelete(context);
		start(query, flags);
		return;
	}

	query->plannedstmt = copy;
	start(query, flags);
	query->plannedstmt = original;
	MemoryContextSetParent(context, query->estate->es_query_cxt);
	(void) np_local_scans_in_step(query->planstate, NULL);
}
