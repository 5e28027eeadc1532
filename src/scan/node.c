/*
 * node.c
 *	  The executor node that stands in for a parallel sequential scan.
 *
 * It differs from that only in which process reads which block.  Like that, it
 * scans the whole table by itself if its Gather sets up no shared memory, as
 * when a cursor fetches the rows in parts.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "storage/dsm.h"

#include "scan/explain.h"
#include "scan/heap.h"
#include "scan/node.h"

#define NODE_NAME "NumaLocalScan"

/* The integers in the plan node's custom_private. */
enum
{
	PRIVATE_BLOCKS,
	PRIVATE_SCANS
};

typedef struct LocalScanState
{
	CustomScanState css;
	bool dealt; /* the heap scan follows the dealer */
	NpDealer dealer;

	/* The plan's expressions, between create_state() and begin(). */
	List *targetlist;
	List *qual;

	/* In the leader: the segment that holds the shared scan, while it does. */
	dsm_segment *segment;
	MemoryContextCallback on_free;

	/* See np_append_is_in_step(). */
	AppendState *append;
	bool (*choose_in_order)(AppendState *);
	BlockNumber blocks_after; /* in the Append's later children */
} LocalScanState;

static void
end_heap_scan(LocalScanState *state)
{
	ScanState *node = &state->css.ss;

	if (node->ss_currentScanDesc != NULL)
		table_endscan(node->ss_currentScanDesc);
	node->ss_currentScanDesc = NULL;
	state->dealt = false;
}

/* Begins the heap scan anew, for the blocks that the dealer will name. */
static void
follow_dealer(LocalScanState *state)
{
	ScanState *node = &state->css.ss;
	MemoryContext outer = MemoryContextSwitchTo(node->ps.state->es_query_cxt);

	end_heap_scan(state);
	np_dealer_restart(&state->dealer);
	node->ss_currentScanDesc = np_heap_begin_dealt(node, &state->dealer);
	state->dealt = true;
	MemoryContextSwitchTo(outer);
}

static void
scan_alone(LocalScanState *state)
{
	ScanState *node = &state->css.ss;
	MemoryContext outer = MemoryContextSwitchTo(node->ps.state->es_query_cxt);

	node->ss_currentScanDesc = np_heap_begin_alone(node);
	MemoryContextSwitchTo(outer);
}

/* For fetch_row(), when there is no heap scan yet, or it has run out of rows. */
static pg_noinline bool
fetch_row_slowly(LocalScanState *state)
{
	ScanState *node = &state->css.ss;
	bool more = true;

	if (node->ss_currentScanDesc == NULL)
		scan_alone(state);
	else
		more = state->dealt && np_heap_continue(&state->dealer);

	while (more && !table_scan_getnextslot(node->ss_currentScanDesc,
										   node->ps.state->es_direction,
										   node->ss_ScanTupleSlot))
		more = state->dealt && np_heap_continue(&state->dealer);
	return more;
}

/* Stores the next visible row in the scan slot.  False at the end. */
static inline bool
fetch_row(ScanState *node)
{
	CHECK_FOR_INTERRUPTS();
	return likely(node->ss_currentScanDesc != NULL &&
				  heap_getnextslot(node->ss_currentScanDesc,
								   node->ps.state->es_direction,
								   node->ss_ScanTupleSlot)) ||
		   fetch_row_slowly((LocalScanState *) node);
}

/*
 * These two do what ExecScan() does, in fewer instructions for each row, which
 * pays for the dealing.  There is no EvalPlanQual to serve: no plan that locks
 * rows gets here.  This one is for a node that has no expression to evaluate.
 */
static TupleTableSlot *
next_plain_row(PlanState *node)
{
	ScanState *scan = (ScanState *) node;

	return fetch_row(scan) ? scan->ss_ScanTupleSlot : NULL;
}

static TupleTableSlot *
next_row(PlanState *node)
{
	ScanState *scan = (ScanState *) node;
	ExprContext *context = node->ps_ExprContext;
	MemoryContext memory = context->ecxt_per_tuple_memory;

	for (;;)
	{
		if (!memory->isReset || memory->firstchild != NULL)
			ResetExprContext(context);
		if (!fetch_row(scan))
			return NULL;

		context->ecxt_scantuple = scan->ss_ScanTupleSlot;
		if (node->qual == NULL || ExecQual(node->qual, context))
			return node->ps_ProjInfo == NULL ? scan->ss_ScanTupleSlot :
											   ExecProject(node->ps_ProjInfo);
		InstrCountFiltered1(node, 1);
	}
}

/* The executor wants this method, though begin() sets a shorter way. */
static TupleTableSlot *
exec(CustomScanState *node)
{
	return next_row(&node->ss.ps);
}

/* Leaves the shared scan, if there is one. */
static void
leave_shared_scan(LocalScanState *state)
{
	np_dealer_detach(&state->dealer);
	state->segment = NULL;
}

/*
 * The workers are gone by now, so their counts are complete.  They need not be
 * when the executor shuts this node down, which it does before the Gather.
 */
static void
segment_detached(dsm_segment *segment, Datum arg)
{
	leave_shared_scan((LocalScanState *) DatumGetPointer(arg));
}

/* After an error, the node's memory can go before the segment does. */
static void
forget_segment(void *arg)
{
	LocalScanState *state = arg;

	if (state->segment != NULL)
		cancel_on_dsm_detach(state->segment, segment_detached, PointerGetDatum(state));
	state->segment = NULL;
}

static void
begin(CustomScanState *css, EState *estate, int flags)
{
	LocalScanState *state = (LocalScanState *) css;
	PlanState *node = &css->ss.ps;

	Assert(estate->es_epq_active == NULL);
	node->plan->targetlist = state->targetlist;
	node->plan->qual = state->qual;

	np_heap_init_slot(&css->ss);
	ExecInitResultTupleSlotTL(node, &TTSOpsVirtual);
	ExecAssignScanProjectionInfo(&css->ss);
	node->qual = ExecInitQual(node->plan->qual, node);
	node->ExecProcNode =
		node->qual == NULL && node->ps_ProjInfo == NULL ? next_plain_row : next_row;

	state->on_free = (MemoryContextCallback){.func = forget_segment, .arg = state};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &state->on_free);
}

static void
end(CustomScanState *css)
{
	LocalScanState *state = (LocalScanState *) css;

	forget_segment(state);
	leave_shared_scan(state);
	ExecClearTuple(css->ss.ss_ScanTupleSlot);
	end_heap_scan(state);
}

/*
 * Resets only this process's part.  The Gather calls reinitialize_dsm() too,
 * before or after, but in any case before the next row is fetched.
 */
static void
rescan(CustomScanState *css)
{
	LocalScanState *state = (LocalScanState *) css;

	ExecScanReScan(&css->ss);
	if (state->dealer.shared != NULL)
		follow_dealer(state);
	else
		end_heap_scan(state);
}

static Size
estimate_dsm(CustomScanState *css, ParallelContext *context)
{
	return np_shared_scan_size(
		list_nth_int(((CustomScan *) css->ss.ps.plan)->custom_private, PRIVATE_SCANS));
}

static void
join_shared_scan(LocalScanState *state, NpSharedScan *shared)
{
	np_dealer_attach(&state->dealer, shared, state->css.ss.ss_currentRelation);
	follow_dealer(state);

	/* The Append has just been set up for parallel work, being above this node. */
	if (state->append != NULL)
		state->append->choose_next_subplan = state->choose_in_order;
}

static void
initialize_dsm(CustomScanState *css, ParallelContext *context, void *shared)
{
	LocalScanState *state = (LocalScanState *) css;

	forget_segment(state);
	leave_shared_scan(state);
	end_heap_scan(state);

	/* The server has run out of segments, and will start no worker. */
	if (context->seg == NULL)
		return;

	np_shared_scan_init(shared, css->pscan_len, css->ss.ss_currentRelation,
						state->blocks_after);
	on_dsm_detach(context->seg, segment_detached, PointerGetDatum(state));
	state->segment = context->seg;
	join_shared_scan(state, shared);
}

static void
reinitialize_dsm(CustomScanState *css, ParallelContext *context, void *shared)
{
	if (context->seg != NULL)
		np_shared_scan_rewind(shared);
}

static void
initialize_worker(CustomScanState *css, shm_toc *toc, void *shared)
{
	LocalScanState *state = (LocalScanState *) css;

	leave_shared_scan(state);
	join_shared_scan(state, shared);
}

static void
explain(CustomScanState *css, List *ancestors, struct ExplainState *output)
{
	uint64 totals[NP_NUM_KINDS];

	np_dealer_totals(&((LocalScanState *) css)->dealer, totals);
	np_explain_blocks(totals, output);
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin,
	.ExecCustomScan = exec,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_dsm,
	.InitializeDSMCustomScan = initialize_dsm,
	.ReInitializeDSMCustomScan = reinitialize_dsm,
	.InitializeWorkerCustomScan = initialize_worker,
	.ExplainCustomScan = explain,
};

/*
 * The executor is about to compile the plan's expressions for a scan slot of its
 * own choice, which is not the heap's.  So they are kept from it until begin().
 * No one else can see that: the plan is a copy that serves one execution.
 */
static Node *
create_state(CustomScan *plan)
{
	LocalScanState *state = palloc0(sizeof(LocalScanState));

	NodeSetTag(state, T_CustomScanState);
	state->css.methods = &exec_methods;
	state->targetlist = plan->scan.plan.targetlist;
	state->qual = plan->scan.plan.qual;
	plan->scan.plan.targetlist = plan->scan.plan.qual = NIL;
	return (Node *) state;
}

static const CustomScanMethods plan_methods = {
	.CustomName = NODE_NAME,
	.CreateCustomScanState = create_state,
};

/* At load, so that workers can read a plan that has the node. */
void
np_local_scan_register(void)
{
	RegisterCustomScanMethods(&plan_methods);
}

/*
 * The plan node that replaces a parallel sequential scan of a heap table.  It
 * has the same costs, and shares the expressions.  It must not be cached.
 * "blocks" is an estimate of the table's size, and "scans" the number of local
 * scans in the statement.
 */
Plan *
np_local_scan_make(const SeqScan *scan, BlockNumber blocks, int scans)
{
	CustomScan *plan = makeNode(CustomScan);

	Assert(IsA(scan, SeqScan) && scan->scan.plan.parallel_aware);
	plan->scan = scan->scan;
	NodeSetTag(plan, T_CustomScan);
	plan->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
	plan->custom_private = list_make2_int((int) Min(blocks, PG_INT32_MAX), scans);
	plan->methods = &plan_methods;
	return &plan->scan.plan;
}

/* Is this a node that np_local_scan_make() made? */
bool
np_is_local_scan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   ((const CustomScan *) plan)->methods == &plan_methods;
}

/* About how many blocks a local scan is going to read. */
BlockNumber
np_local_scan_blocks(const Plan *plan)
{
	Assert(np_is_local_scan(plan));
	return list_nth_int(((const CustomScan *) plan)->custom_private, PRIVATE_BLOCKS);
}

/*
 * A Parallel Append sends its processes to different children, and one that is
 * alone in a table must read all of it, wherever it lies.  So where children are
 * local scans, all go through them in order, as under a plain Append.  That is
 * right only if every child is partial, that is, shares out its rows by itself.
 */
bool
np_append_is_in_step(const AppendState *append)
{
	if (append->ps.plan->parallel_aware &&
		((Append *) append->ps.plan)->first_partial_plan > 0)
		return false;
	for (int i = 0; i < append->as_nplans; i++)
		if (np_is_local_scan(append->appendplans[i]->plan))
			return true;
	return false;
}

static void
keep_in_step(AppendState *append)
{
	uint64 blocks_after = 0;

	for (int i = append->as_nplans - 1; i >= 0; i--)
	{
		LocalScanState *scan = (LocalScanState *) append->appendplans[i];

		if (!np_is_local_scan(append->appendplans[i]->plan))
			continue;
		scan->append = append;
		scan->choose_in_order = append->choose_next_subplan;
		scan->blocks_after = (BlockNumber) Min(blocks_after, MaxBlockNumber);
		blocks_after += np_local_scan_blocks(scan->css.ss.ps.plan);
	}
}

/*
 * Arranges what np_append_is_in_step() says.  A planstate_tree_walker(), for a
 * plan that has been started but has not run.
 */
bool
np_local_scans_in_step(PlanState *node, void *unused)
{
	if (IsA(node, AppendState) && np_append_is_in_step((AppendState *) node))
		keep_in_step((AppendState *) node);
	return planstate_tree_walker(node, np_local_scans_in_step, unused);
}
