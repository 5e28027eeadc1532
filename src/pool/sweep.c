/*
 * sweep.c
 *	  Moving pages that exist already to where the plan wants them.
 *
 * The postmaster does that at start, and numa_rebalance() while the server runs.  The
 * kernel makes a move invisible to the processes that use the page, so no buffer is
 * locked.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "pool/pool.h"

/* Bounds the time for which a rebalance cannot be cancelled. */
#define BATCH_BYTES (32 * NP_MB)

/*
 * A page refuses to move while it is being read or written.  So does every
 * reserved huge page while any process changes its mapping of the segment, as by
 * a fork() or an exit: the kernel only tries that lock, and does not queue for
 * it.  Where connections come and go, each try may move only a page or two.  So
 * we go on for as long as any moves, and give up only after many tries in vain.
 */
#define QUICK_ATTEMPTS 3
#define SLOW_ATTEMPTS 1000
#define PAUSE_MICROSECONDS 2000

/* If waiting was in vain so many times in a row, the cause will not pass. */
#define VAIN_WAITS 3

/* So much is gone over between two looks at the nodes' memory. */
#define STEP_BYTES (16 * NP_MB)

typedef struct Sweep
{
	NpPlan plan;
	NpRebalance result;
	bool at_start;	/* in the postmaster, which has mapped every page that exists */
	bool impatient; /* do not wait for busy pages */
	NpSet closed;	/* nodes that take nothing: their pages count as failed */
	uint8 unfinished[NP_NODE_LIMIT]; /* by node: the latest moves that left pages */
} Sweep;

/* Claimed and then written by the one backend that rebalances, under NP_LOCK_STATE. */
static NpRebalance *shared;

/* In the postmaster.  No rebalance runs at first. */
void
np_rebalance_shmem(void)
{
	shared = np_shared_part("rebalance", sizeof(NpRebalance));
}

/* Copies the progress of the running rebalance.  Its pid is 0 if there is none. */
void
np_rebalance_progress(NpRebalance *progress)
{
	np_shared_copy(progress, shared, sizeof(NpRebalance), LW_SHARED);
}

/*
 * Fills the batch with consecutive pages, a whole number of rounds over the
 * nodes, and returns where the next batch starts.
 */
static Size
fill_batch(const NpPlan *plan, NpBatch *batch, Size start, Size end)
{
	Size page_size = np_segment_page_size_at(start);
	uint64 pages = np_round_up(np_divide_up(BATCH_BYTES, page_size), plan->pool.count);

	/* A transparent huge page moves as a whole, so it is not cut in two. */
	Size cut = np_layout_page_start(&plan->layout,
									start + Min(pages, NP_BATCH_PAGES) * page_size);

	end = Min(end, np_layout_mapping_end(&plan->layout, start));
	if (cut > start)
		end = Min(end, cut);
	batch->count = 0;
	for (; start < end && batch->count < (int) Min(pages, NP_BATCH_PAGES);
		 start += page_size)
		np_batch_add(batch, start, false);
	return start;
}

/* The page's position in a round of interleaving. */
static int
turn_of(const NpPlan *plan, Size offset)
{
	return (int) (offset / np_layout_page_size(&plan->layout, offset) %
				  plan->pool.count);
}

/*
 * Interleaving may start at any node, and the kernel's choice depends on an
 * inode number.  Take the start that most pages of the batch follow already.
 */
static int
best_rotation(const NpPlan *plan, const NpBatch *batch, const int *targets)
{
	int count = plan->pool.count;
	int votes[NP_MAX_NODES] = {0};
	int best = 0;

	for (int i = 0; i < batch->count; i++)
		for (int position = 0; targets[i] == NP_INTERLEAVED && position < count;
			 position++)
			if (plan->pool.node[position] == batch->node[i])
				votes[(position + count - turn_of(plan, batch->offset[i])) % count]++;
	for (int rotation = 1; rotation < count; rotation++)
		if (votes[rotation] > votes[best])
			best = rotation;
	return best;
}

/*
 * Is another attempt worth making?  If so, this may first wait.  "in_vain" counts the
 * attempts since a page last moved.  Waiting helps only if pages are busy, and not if
 * we lack CAP_SYS_NICE or the node has refused them.
 */
static bool
prepare_attempt(const Sweep *sweep, int node, int in_vain, bool node_refused)
{
	if (in_vain < QUICK_ATTEMPTS)
		return true;
	if (in_vain >= QUICK_ATTEMPTS + SLOW_ATTEMPTS || !sweep->result.shared_too ||
		sweep->impatient || node_refused || sweep->unfinished[node] >= VAIN_WAITS ||
		QueryCancelPending || ProcDiePending)
		return false;
	pg_usleep(PAUSE_MICROSECONDS);
	return true;
}

/*
 * Gives the nodes of mapped pages.  move_pages() names none for a page that the kernel
 * has unmapped to make or split a transparent huge page, nor on Linux 6.1 for one that
 * NUMA balancing has marked.  Such a page is touched, if it is known to exist.
 */
static bool
locate_pages(int count, void **pages, int *nodes, bool known_to_exist)
{
	if (!np_pages_query(0, count, pages, nodes))
		return false;
	for (int i = 0; i < count; i++)
		if (nodes[i] < 0 && (known_to_exist || np_page_is_resident(pages[i])))
			nodes[i] = np_page_node(pages[i]);
	return true;
}

/* Moves the pages to the node, and counts how that went.  Overwrites the array. */
static void
move_to_node(Sweep *sweep, void **pages, int count, int node)
{
	bool node_refused = false;
	int in_vain = 0;
	int error = 0;

	while (count > 0 && prepare_attempt(sweep, node, in_vain, node_refused))
	{
		int nodes[NP_BATCH_PAGES];
		int left = 0;

		node_refused = !np_pages_move(count, pages, node, sweep->result.shared_too);
		sweep->result.node_full |= node_refused && errno == ENOMEM;
		error = node_refused && errno != ENOMEM ? errno : 0;
		if (!locate_pages(count, pages, nodes, true))
		{
			error = errno;
			break;
		}
		for (int i = 0; i < count; i++)
			if (nodes[i] != node)
				pages[left++] = pages[i];
		in_vain = left < count ? 0 : in_vain + 1;
		sweep->result.moved += count - left;
		count = left;
	}
	if (error != 0 && count > 0)
		sweep->result.error = error;
	sweep->result.failed += count;
	sweep->unfinished[node] =
		count > 0 ? Min(sweep->unfinished[node] + 1, VAIN_WAITS) : 0;
}

/* Moves a batch's pages to the plan.  They must be mapped, and their nodes known. */
static void
move_batch(Sweep *sweep, const NpBatch *batch)
{
	const NpPlan *plan = &sweep->plan;
	int targets[NP_BATCH_PAGES] = {0};
	NpSet needed = {{0}};
	int rotation;

	for (int i = 0; i < batch->count; i++)
		targets[i] = batch->node[i] < 0 ? NP_UNPLACED :
										  np_plan_range(plan, batch->offset[i]).node;
	rotation = best_rotation(plan, batch, targets);
	for (int i = 0; i < batch->count; i++)
	{
		if (targets[i] == NP_INTERLEAVED)
			targets[i] = plan->pool.node[(turn_of(plan, batch->offset[i]) + rotation) %
										 plan->pool.count];
		if (targets[i] != batch->node[i])
			np_set_add(&needed, targets[i]);
	}

	/* The kernel migrates in one go only pages that have the same target. */
	np_foreach_member (node, &needed)
	{
		void *pages[NP_BATCH_PAGES];
		int count = 0;

		for (int i = 0; i < batch->count; i++)
			if (targets[i] == node && batch->node[i] != node)
				pages[count++] = batch->page[i];
		if (np_set_has(&sweep->closed, node))
		{
			sweep->result.failed += count;
			sweep->result.node_full = true;
		}
		else
			move_to_node(sweep, pages, count, node);
	}
}

/* Moves one batch of pages from "start" on, and returns where the next one starts. */
static Size
sweep_batch(Sweep *sweep, Size start, Size end)
{
	NpBatch batch;
	NpView view;

	end = fill_batch(&sweep->plan, &batch, start, end);
	if (sweep->at_start)
	{
		for (int i = 0; i < batch.count; i++)
			batch.page[i] = np_segment.base + batch.offset[i];
		if (locate_pages(batch.count, batch.page, batch.node, false))
			move_batch(sweep, &batch);
		else
			sweep->result.error = errno;
		return end;
	}

	/* Beside the view, our own first mapping would count as another process's. */
	if (!sweep->result.shared_too)
		np_pages_unmap(np_segment.base + start, end - start);
	view = np_batch_open(&batch);
	move_batch(sweep, &batch);
	np_view_close(&view);
	return end;
}

/*
 * Moves what the postmaster touched while it set the segment up.  That takes no
 * privilege only now, while no other process has it mapped.  Those pages were
 * born interleaved over "birth_nodes", if there are any, which is good enough without
 * move_pages().  A full node is no failure either: it overflows.
 */
NpOutcome
np_sweep_at_start(const NpPlan *plan, const NpSet *birth_nodes)
{
	const NpLayout *layout = &plan->layout;
	Sweep sweep = {.plan = *plan, .at_start = true};
	NpSpan untouched = {
		np_round_up(layout->blocks.start, layout->page_size),
		np_round_down(np_array_end(&layout->blocks), layout->page_size)};
	NpSet nodes;

	Assert(!IsUnderPostmaster);
	if (!np_call_works(NP_CALL_MOVE_PAGES))
		return np_set_is_empty(birth_nodes) ?
				   (NpOutcome){NP_REASON_CALL_REFUSED, NP_CALL_MOVE_PAGES} :
				   (NpOutcome){NP_REASON_OK};

	/* The kernel would make new huge pages on a node that was given none. */
	np_foreach_member (node, &np_topology.used)
	{
		NpHugePool pool;

		if (np_segment.hugetlb &&
			np_huge_pool_read(node, np_segment.page_size, &pool) && pool.free == 0)
			np_set_add(&sweep.closed, node);
	}

	/* For a quick start, do not even look at what needs no move. */
	np_shares_nodes(&plan->pool, &nodes);
	for (Size start = 0; start < layout->size;)
	{
		NpRange range = np_plan_range(plan, start);

		if (np_span_has(&untouched, start))
			start = untouched.end;
		else if (range.node == NP_UNPLACED ||
				 (range.node == NP_INTERLEAVED && np_set_equal(&nodes, birth_nodes)))
			start = range.end;
		else
			start = sweep_batch(&sweep, start,
								start < untouched.start ?
									Min(untouched.start, layout->size) :
									layout->size);
	}
	return (NpOutcome){.code = sweep.result.error != 0 ? NP_REASON_MOVES_FAIL :
														 NP_REASON_OK,
					   .error = sweep.result.error};
}

/* Makes this the one running rebalance, or raises an error. */
static void
claim(const NpRebalance *progress)
{
	int other;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	other = shared->pid;
	if (other == 0)
		*shared = *progress;
	LWLockRelease(np_lock(NP_LOCK_STATE));

	if (other != 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("numa_rebalance() is already running in process %d", other),
				 errhint("The view numa_rebalance_progress shows how far it is.")));
}

/* Ends it.  One that is cancelled has moved pages too, so the map is out of date. */
static void
release(int code, Datum arg)
{
	NpRebalance none = {0};

	np_map_reset();
	np_shared_copy(shared, &none, sizeof(NpRebalance), LW_EXCLUSIVE);
}

/* Sweeps a part of the segment, by the plan as it is at each batch. */
static void
rebalance_range(Sweep *sweep, Size start, Size end)
{
	Size next_step = start;

	while (start < end)
	{
		CHECK_FOR_INTERRUPTS();

		/* The kernel would swap to make room, so the budget is asked for each step. */
		if (start >= next_step)
		{
			np_set_clear(&sweep->closed);
			np_foreach_member (node, &np_topology.used)
				if (!np_budget_node_takes_pages(node, STEP_BYTES))
					np_set_add(&sweep->closed, node);
			next_step = start + STEP_BYTES;
		}
		np_current_plan_read(&sweep->plan);
		start = sweep_batch(sweep, start, end);
		sweep->result.done_bytes = (int64) start;
		np_shared_copy(shared, &sweep->result, sizeof(NpRebalance), LW_EXCLUSIVE);
	}
}

/* The kernel holds io_uring's rings in place for good, so they are swept apart. */
static void
rebalance_segment(Sweep *sweep)
{
	const NpLayout *layout = &np_segment.layout;
	char *rings = np_io_uring_rings();
	Size rings_start =
		rings ? np_layout_page_start(layout, rings - np_segment.base) : layout->size;
	int64 failed_before;

	rebalance_range(sweep, 0, rings_start);
	failed_before = sweep->result.failed;

	/* A huge page may have to wait for other reasons, and there are few. */
	sweep->impatient = !np_segment.hugetlb;
	rebalance_range(sweep, rings_start, layout->size);
	sweep->result.failed_in_rings = sweep->result.failed - failed_before;
}

/*
 * Moves every misplaced page that can be moved, and measures the pool afterwards.
 * There must be a plan, and move_pages().  Can be cancelled, and raises an error if
 * another rebalance is running.
 */
NpRebalance
np_rebalance_run(void)
{
	Sweep sweep = {.result = {.pid = MyProcPid,
							  .started = GetCurrentTimestamp(),
							  .shared_too = np_can_move_shared_pages()}};

	claim(&sweep.result);
	PG_ENSURE_ERROR_CLEANUP(release, 0);
	{
		rebalance_segment(&sweep);
	}
	PG_END_ENSURE_ERROR_CLEANUP(release, 0);
	release(0, 0);
	(void) np_off_plan_measure(&sweep.plan);
	return sweep.result;
}
