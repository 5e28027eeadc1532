/*
 * node.c
 *	  Running a statement's sequential scans as local scans.
 *
 * The plan and the tree of states stay as the server made them.  Just before they
 * run, three kinds of node get another function: the scans, which then read what their
 * dealers name; a Parallel Append above them, which leads each process through all of
 * them; and their Gather, which rewinds their queues whenever it starts.
 *
 * Under local_scans = count, the Append and the group's CPUs stay as under "off", and
 * each dealer reads the blocks that the server hands it.
 *
 * The processes need not agree on any of this.  Dealers take blocks from the server's
 * own shared cursor, so a process that runs the ordinary scan beside them is harmless.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/instrument.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "storage/ipc.h"

#include "scan/scan.h"
#include "scan/heap.h"

/* An Append's as_whichplan before it has chosen a child. */
#define NO_CHILD (-1)

/* What we keep for a node that runs a function of ours. */
typedef struct Takeover
{
	ExecProcNodeMtd original;

	/* For a scan. */
	NpSharedScan *shared; /* NULL once the board is given up */
	NpDealer dealer;
	NpScanCounts counts; /* in the leader, after the run */

	/* For a Gather: the Takeovers of its scans. */
	List *scans;

	/* For an Append. */
	bool (*choose_as_stock)(AppendState *);
	int stock_choice;  /* the first partial child that choose_as_stock() named */
	bool partial_done; /* this process has been through all partial children */
} Takeover;

/* One process's part in a statement.  It lives as long as the executor's state. */
typedef struct Statement
{
	dlist_node link;
	MemoryContextCallback on_free;
	EState *estate;
	NpBoard *board; /* NULL once it is given up */
	List *nodes;	/* Takeovers by plan_node_id, with NULLs in between */
	List *scans;	/* the Takeovers of the board's scans */
} Statement;

/* Where take_over() is in the plan. */
typedef struct Walk
{
	Statement *statement;
	List *scans;		/* found so far below the nearest Gather */
	int parallel_scans; /* of those */
} Walk;

/* The latest comes first. */
static dlist_head statements = DLIST_STATIC_INIT(statements);

/*
 * The scan that last gave a row, so that the next row needs no search.  stop_dealing()
 * clears this.
 */
static const PlanState *running_scan;
static NpDealer *running_dealer;

static NpScanCounts *last_scans;
static int last_scan_count;

/* The statement that has this executor state, or NULL if it has no local scans. */
static inline Statement *
statement_of(const EState *estate)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &statements)
	{
		Statement *statement = dlist_container(Statement, link, iterator.cur);

		if (likely(statement->estate == estate))
			return statement;
	}
	return NULL;
}

/* For a node that has been taken over. */
static inline Takeover *
takeover_of(const PlanState *node)
{
	return list_nth(statement_of(node->state)->nodes, node->plan->plan_node_id);
}

/* The same for any node of the statement; NULL if it has none. */
static Takeover *
find_takeover(const Statement *statement, const PlanState *node)
{
	int id = node->plan->plan_node_id;

	return id < list_length(statement->nodes) ? list_nth(statement->nodes, id) : NULL;
}

/* The node's Takeover, which is made if there is none. */
static Takeover *
add_takeover(Statement *statement, int plan_node_id)
{
	while (list_length(statement->nodes) <= plan_node_id)
		statement->nodes = lappend(statement->nodes, NULL);
	if (list_nth(statement->nodes, plan_node_id) == NULL)
		lfirst(list_nth_cell(statement->nodes, plan_node_id)) =
			palloc0(sizeof(Takeover));
	return list_nth(statement->nodes, plan_node_id);
}

/*
 * Before a scan's first row, each time its Gather has started.  Returns false if the
 * Gather has set up no parallel scan, as when it plans no workers.
 */
static bool
start_dealing(ScanState *node, Takeover *scan)
{
	bool parallel = node->ps.plan->parallel_aware;
	ParallelBlockTableScanWorkerData chunk = {0};
	MemoryContext outer;

	if (scan->shared == NULL ||
		(parallel && (node->ss_currentScanDesc == NULL ||
					  node->ss_currentScanDesc->rs_parallel == NULL)))
		return false;

	outer = MemoryContextSwitchTo(node->ps.state->es_query_cxt);
	if (parallel)
		chunk = np_heap_settle_start(node->ss_currentScanDesc);
	else if (node->ss_currentScanDesc == NULL)
		node->ss_currentScanDesc = np_heap_begin(node);
	np_dealer_attach(&scan->dealer, scan->shared, node->ss_currentScanDesc, chunk);
	np_heap_follow(&scan->dealer);
	MemoryContextSwitchTo(outer);
	return true;
}

/* The slow part of dealer_of(). */
static pg_noinline NpDealer *
switch_to_scan(PlanState *node)
{
	Takeover *scan = takeover_of(node);

	if (scan->dealer.shared == NULL && !start_dealing((ScanState *) node, scan))
		return NULL;
	running_scan = node;
	running_dealer = &scan->dealer;
	return running_dealer;
}

/* The scan's dealer, attached; or NULL if the scan is to run as an ordinary one. */
static inline NpDealer *
dealer_of(PlanState *node)
{
	return likely(node == running_scan) ? running_dealer : switch_to_scan(node);
}

/* Stores the next visible row in the scan slot.  False at the end. */
static inline bool
fetch_row(ScanState *node, NpDealer *dealer)
{
	CHECK_FOR_INTERRUPTS();
	while (unlikely(!heap_getnextslot(node->ss_currentScanDesc, ForwardScanDirection,
									  node->ss_ScanTupleSlot)))
		if (!np_heap_continue(dealer))
			return false;
	return true;
}

/*
 * Does what ExecScan() does, in fewer instructions for each row, which pays for the
 * dealing.  There is no EvalPlanQual to serve: that runs a tree of states of its own.
 */
static TupleTableSlot *
exec_scan(PlanState *node)
{
	ScanState *scan = (ScanState *) node;
	NpDealer *dealer = dealer_of(node);
	ExprContext *context = node->ps_ExprContext;

	if (unlikely(dealer == NULL))
		return takeover_of(node)->original(node);

	for (;;)
	{
		MemoryContext memory = context->ecxt_per_tuple_memory;

		if (!memory->isReset || memory->firstchild != NULL)
			ResetExprContext(context);
		if (!fetch_row(scan, dealer))
			return NULL;

		context->ecxt_scantuple = scan->ss_ScanTupleSlot;
		if (node->qual == NULL || ExecQual(node->qual, context))
			return node->ps_ProjInfo == NULL ? scan->ss_ScanTupleSlot :
											   ExecProject(node->ps_ProjInfo);
		InstrCountFiltered1(node, 1);
	}
}

/* The same for a scan that has neither a filter nor a projection. */
static TupleTableSlot *
exec_plain_scan(PlanState *node)
{
	ScanState *scan = (ScanState *) node;
	NpDealer *dealer = dealer_of(node);

	if (unlikely(dealer == NULL))
		return takeover_of(node)->original(node);
	return fetch_row(scan, dealer) ? scan->ss_ScanTupleSlot : NULL;
}

static void
stop_dealing(Takeover *scan)
{
	running_scan = NULL;
	np_dealer_detach(&scan->dealer);
}

/*
 * A Gather that is not initialized has no workers, and is about to start its scans
 * from the beginning.  An earlier start may have left blocks in hand and in the queues.
 */
static TupleTableSlot *
exec_gather(PlanState *node)
{
	Takeover *gather = takeover_of(node);
	bool initialized = IsA(node, GatherState) ?
						   ((GatherState *) node)->initialized :
						   ((GatherMergeState *) node)->initialized;

	for (int i = 0; !initialized && i < list_length(gather->scans); i++)
	{
		Takeover *scan = list_nth(gather->scans, i);

		if (scan->dealer.shared != NULL)
			np_heap_restore(&scan->dealer);
		stop_dealing(scan);
		if (scan->shared != NULL)
			np_shared_scan_rewind(scan->shared);
	}
	return gather->original(node);
}

/*
 * A Parallel Append sends its processes to different children, and one that is alone
 * in a table must read all of it, wherever it lies.  So each process goes through all
 * partial children in order, as under a plain Append.  Those share out their rows by
 * themselves.  The others must run only once, so the server still hands them out.
 */
static bool
choose_in_step(AppendState *node)
{
	Takeover *append = takeover_of(&node->ps);
	int first_partial = node->as_first_partial_plan;
	int previous = node->as_whichplan;

	if (previous == NO_CHILD)
		append->partial_done = false;
	if (!append->partial_done)
	{
		if (previous < first_partial)
		{
			if (!append->choose_as_stock(node))
				return false;
			if (node->as_whichplan < first_partial)
				return true;
			append->stock_choice = node->as_whichplan;
			previous = first_partial - 1;
		}
		node->as_whichplan = bms_next_member(node->as_valid_subplans, previous);
		if (node->as_whichplan >= 0)
			return true;
		append->partial_done = true;
		node->as_whichplan = append->stock_choice;
	}

	/* Each call marks the child before as finished, which it now is. */
	while (append->choose_as_stock(node))
		if (node->as_whichplan < first_partial)
			return true;
	return false;
}

/* In the leader, the server sets the way of choosing only as the Gather starts. */
static TupleTableSlot *
exec_append(PlanState *node)
{
	AppendState *state = (AppendState *) node;
	Takeover *append = takeover_of(node);

	if (unlikely(!state->as_begun) && state->as_pstate != NULL &&
		state->choose_next_subplan != choose_in_step)
	{
		append->choose_as_stock = state->choose_next_subplan;
		state->choose_next_subplan = choose_in_step;
	}
	return append->original(node);
}

/*
 * Makes the node run our function.  ExecProcNode is left alone, since instrumentation
 * and other extensions hook in there.
 */
static Takeover *
replace_function(Statement *statement, PlanState *node, ExecProcNodeMtd function)
{
	Takeover *takeover = add_takeover(statement, node->plan->plan_node_id);

	takeover->original = node->ExecProcNodeReal;
	node->ExecProcNodeReal = function;
	return takeover;
}

/*
 * Gives the picked scans, and the Appends and Gathers above them, our functions.  For
 * planstate_tree_walker(), which can reach a subplan more than once.
 */
static bool
take_over(PlanState *node, void *arg)
{
	Walk *walk = arg;
	Walk below_gather = {.statement = walk->statement};
	Takeover *known = find_takeover(walk->statement, node);
	int earlier_scans = walk->parallel_scans;

	if (IsA(node, GatherState) || IsA(node, GatherMergeState))
	{
		(void) planstate_tree_walker(node, take_over, &below_gather);
		if (below_gather.scans != NIL)
			replace_function(walk->statement, node, exec_gather)->scans =
				below_gather.scans;
		return false;
	}

	(void) planstate_tree_walker(node, take_over, walk);
	if (IsA(node, SeqScanState) && known != NULL && np_node_is_stock(node))
	{
		bool plain = node->qual == NULL && node->ps_ProjInfo == NULL;

		walk->scans =
			lappend(walk->scans, replace_function(walk->statement, node,
												  plain ? exec_plain_scan : exec_scan));
		walk->parallel_scans += node->plan->parallel_aware;
		known->counts.table =
			RelationGetRelid(((ScanState *) node)->ss_currentRelation);
	}
	else if (IsA(node, AppendState) && node->plan->parallel_aware &&
			 walk->parallel_scans > earlier_scans && np_local_scans != NP_SCANS_COUNT)
		(void) replace_function(walk->statement, node, exec_append);
	return false;
}

/*
 * Leaves all the statement's scans, and keeps their totals in the Takeovers.  Touches
 * no plan node, since those may have ended.
 */
static void
give_up_board(Statement *statement)
{
	ListCell *cell;

	if (statement->board == NULL)
		return;
	foreach (cell, statement->scans)
	{
		Takeover *scan = lfirst(cell);

		stop_dealing(scan);
		for (int kind = 0; kind < NP_NUM_KINDS; kind++)
			scan->counts.blocks[kind] = pg_atomic_read_u64(&scan->shared->read[kind]);
		scan->shared = NULL;
	}
	np_board_detach(statement->board, statement->estate);
	statement->board = NULL;
}

/* When the executor's memory is freed, after its end or an error. */
static void
forget_statement(void *statement)
{
	give_up_board(statement);
	dlist_delete(&((Statement *) statement)->link);
}

/* A process that exits need not free the executor's memory. */
static void
give_up_all_boards(int code, Datum arg)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &statements)
		give_up_board(dlist_container(Statement, link, iterator.cur));
}

/*
 * Makes a board for a leader's picks, or with NIL attaches a worker to its leader's,
 * and takes the nodes over.  Returns false if there is no board.
 */
static bool
open_statement(QueryDesc *query, const List *picks)
{
	static bool has_exit_callback = false;
	Statement *statement = palloc0(sizeof(Statement));
	Walk walk = {.statement = statement};
	NpSharedScan *shared;

	if (!has_exit_callback)
		on_shmem_exit(give_up_all_boards, 0);
	has_exit_callback = true;

	statement->board = picks != NIL ? np_board_create(query->estate, picks) :
									  np_board_attach(query->estate);
	if (statement->board == NULL)
		return false;
	statement->estate = query->estate;
	statement->on_free =
		(MemoryContextCallback){.func = forget_statement, .arg = statement};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt,
									   &statement->on_free);
	dlist_push_head(&statements, &statement->link);

	for (int i = 0; (shared = np_board_scan(statement->board, i)) != NULL; i++)
	{
		Takeover *scan = add_takeover(statement, shared->plan_node_id);

		scan->shared = shared;
		statement->scans = lappend(statement->scans, scan);
	}
	(void) take_over(query->planstate, &walk);
	return true;
}

/*
 * In a leader whose plan is about to run to its end in parallel mode: makes local
 * scans where the setting calls for them.  Returns how many blocks they will read, or 0
 * if they are only counted.  np_local_scans_end() should follow the run, unless that
 * fails.
 */
uint64
np_local_scans_begin(QueryDesc *query)
{
	MemoryContext outer = MemoryContextSwitchTo(query->estate->es_query_cxt);
	List *picks = NIL;
	uint64 blocks = 0;

	/*
	 * FETCH 0 runs a plan without starting it, so it can come here twice.  Its nodes
	 * must be taken over only once.
	 */
	if (statement_of(query->estate) == NULL)
		picks = np_pick_scans(query->planstate);
	if (picks != NIL && open_statement(query, picks) &&
		np_local_scans != NP_SCANS_COUNT)
		for (int i = 0; i < list_length(picks); i++)
			blocks += ((NpPick *) list_nth(picks, i))->blocks;
	MemoryContextSwitchTo(outer);
	return blocks;
}

/* In a parallel worker, before any plan runs: joins the leader's local scans. */
void
np_local_scans_join(QueryDesc *query)
{
	MemoryContext outer = MemoryContextSwitchTo(query->estate->es_query_cxt);

	if (!query->already_executed)
		(void) open_statement(query, NIL);
	MemoryContextSwitchTo(outer);
}

/*
 * In a leader, after any run of a plan that needs parallel mode.  Its workers have
 * ended by then, so the counts are complete.
 */
void
np_local_scans_end(QueryDesc *query)
{
	Statement *statement = statement_of(query->estate);

	if (last_scans != NULL)
		pfree(last_scans);
	last_scans = NULL;
	last_scan_count = 0;
	if (statement == NULL)
		return;

	give_up_board(statement);
	last_scans = MemoryContextAllocExtended(
		TopMemoryContext, list_length(statement->scans) * sizeof(NpScanCounts),
		MCXT_ALLOC_NO_OOM);
	for (int i = 0; last_scans != NULL && i < list_length(statement->scans); i++)
		last_scans[last_scan_count++] =
			((Takeover *) list_nth(statement->scans, i))->counts;
}

/* The counts of a node whose plan has run, or NULL if it was no local scan. */
const NpScanCounts *
np_local_scan_counts(const PlanState *node)
{
	const Statement *statement = statement_of(node->state);
	const Takeover *scan = statement == NULL ? NULL : find_takeover(statement, node);

	return scan != NULL && IsA(node, SeqScanState) ? &scan->counts : NULL;
}

/*
 * The local scans of the last parallel plan that this session has run without an error,
 * in the order of the plan.  The array is good until the next one ends.
 */
const NpScanCounts *
np_last_scans(int *count)
{
	*count = last_scan_count;
	return last_scans;
}
