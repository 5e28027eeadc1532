/*
 * shape.c
 *	  What a parallel plan asks of its group.
 *
 * A local scan wants a process on every node.  What the processes hand to each
 * other, through a shared hash table or a Gather, wants them all on one.  Where a
 * plan has both, the planner's estimates say which is more.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "session/session.h"

typedef struct Shape
{
	int workers;
	bool has_hash;
	double scanned_bytes;	/* by local scans */
	double exchanged_bytes; /* between the processes */
	double private_bytes;	/* in the largest hash table or sort of one process */
} Shape;

/*
 * Adds a parallel hash join's traffic.  An insertion writes a bucket and a row, and a
 * probe reads one of each.
 */
static void
add_shared_hash(Shape *shape, const Plan *join)
{
	const Hash *hash = (const Hash *) innerPlan(join);
	double table_bytes = hash->rows_total * np_row_bytes(&hash->plan);

	shape->exchanged_bytes += table_bytes + hash->rows_total * NP_LINE_BYTES;

	/* The estimate is of one process's rows. */
	if (table_bytes > NP_CACHED_BYTES)
		shape->exchanged_bytes +=
			outerPlan(join)->plan_rows * (shape->workers + 1) * 2 * NP_LINE_BYTES;
}

/* Adds what the node, and all below it, exchange and keep in memory to the Shape. */
static bool
inspect_node(PlanState *node, void *arg)
{
	Shape *shape = arg;
	const Plan *plan = node->plan;

	if (IsA(plan, Gather) || IsA(plan, GatherMerge))
	{
		int workers = IsA(plan, Gather) ? ((const Gather *) plan)->num_workers :
										  ((const GatherMerge *) plan)->num_workers;

		shape->workers = Max(shape->workers, Min(workers, max_parallel_workers));
		shape->exchanged_bytes += plan->plan_rows * np_row_bytes(plan);
	}
	else if (IsA(plan, HashJoin) && innerPlan(plan)->parallel_aware)
	{
		shape->has_hash = true;
		add_shared_hash(shape, plan);
	}
	else if (plan->parallel_safe && !plan->parallel_aware &&
			 (IsA(plan, Hash) || IsA(plan, Sort) || IsA(plan, Material) ||
			  IsA(plan, Memoize) || IsA(plan, Agg)))
		shape->private_bytes =
			Max(shape->private_bytes, plan->plan_rows * np_row_bytes(plan));
	return planstate_tree_walker(node, inspect_node, shape);
}

/*
 * On one of N nodes, 1/N of the scan is local, and all of the exchange.  On k of
 * them it is k/N and 1/k.  So spreading saves (k - 1)/N of the one, and adds
 * (k - 1)/k of the other.
 */
static NpGroupForm
best_form(const Shape *shape)
{
	int nodes = Max(np_set_count(&np_topology.used), 1);
	int reached = Min(shape->workers + 1, nodes);

	if (shape->scanned_bytes < (double) np_large_table_bytes())
		return NP_FORM_TOGETHER;
	return shape->scanned_bytes / nodes > shape->exchanged_bytes / reached ?
			   NP_FORM_SPREAD :
			   NP_FORM_TOGETHER_OR_SPREAD;
}

/* Could the group be confined together?  Only then does it matter what it will read. */
static bool
may_stay_together(NpGroupForm form)
{
	return np_mode_is_active(NP_MODE_AUTO) &&
		   (np_pin_workers == NP_PIN_WORKERS_ON ||
			(np_pin_workers == NP_PIN_WORKERS_AUTO && form != NP_FORM_SPREAD));
}

/*
 * For a plan that has been started, and whose local scans will read so many blocks.
 * It has no workers if it can start none.
 */
NpGroupWork
np_shape_of_plan(PlanState *plan, uint64 local_blocks)
{
	Shape shape = {.scanned_bytes = (double) local_blocks * BLCKSZ};
	NpGroupForm form;

	(void) inspect_node(plan, &shape);
	form = best_form(&shape);
	return (NpGroupWork){
		.workers = shape.workers,
		.has_hash = shape.has_hash,
		.reads_storage =
			shape.workers > 0 && may_stay_together(form) && np_plan_reads_storage(plan),
		.may_move = shape.private_bytes <= NP_CACHED_BYTES,
		.form = form,
	};
}
