/*
 * sweep.c
 *	  Moving pages that exist already to where the plan wants them.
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

/*
 * Fills the batch with consecutive pages, a whole number of rounds over the
 * nodes, and returns where the next batch starts.
 */
Size
np_move_fill_batch(const NpPlan *plan, NpBatch *batch, Size start, Size end)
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

static int
turn_of(const NpPlan *plan, Size offset)
{
	return (int) (offset / np_layout_page_size(&plan->layout, offset) %
				  plan->pool.count);
}

/* The page's node if interleaving began so many nodes after the plan's first. */
int
np_move_interleaved_node(const NpPlan *plan, Size offset, int rotation)
{
	return plan->pool.node[(turn_of(plan, offset) + rotation) % plan->pool.count];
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
 * "in_vain" counts the attempts since a page last moved.  Only with the capability,
 * and if the node itself has not refused, is a refusal likely to pass.
 */
static bool
prepare_attempt(const NpMover *mover, int node, int in_vain, bool node_refused)
{
	if (in_vain < QUICK_ATTEMPTS)
		return true;
	if (in_vain >= QUICK_ATTEMPTS + SLOW_ATTEMPTS || !mover->shared_too ||
		mover->impatient || node_refused || mover->unfinished[node] >= VAIN_WAITS ||
		QueryCancelPending || ProcDiePending)
		return false;
	pg_usleep(PAUSE_MICROSECONDS);
	return true;
}

/*
 * The kernel disowns a page that it has unmapped, to make or split a transparent huge
 * page, and on Linux 6.1 one that NUMA balancing has marked.  Touching it helps, if
 * it is known to exist.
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

/* Moves these entries of the batch, and notes in it where they are afterwards. */
static void
move_to_node(NpMover *mover, NpBatch *batch, int *entries, int count, int node)
{
	bool node_refused = false;
	int in_vain = 0;
	int error = 0;

	while (count > 0 && prepare_attempt(mover, node, in_vain, node_refused))
	{
		void *pages[NP_BATCH_PAGES];
		int nodes[NP_BATCH_PAGES];
		int left = 0;

		for (int i = 0; i < count; i++)
			pages[i] = batch->page[entries[i]];
		node_refused = !np_pages_move(count, pages, node, mover->shared_too);
		mover->node_full |= node_refused && errno == ENOMEM;
		error = node_refused && errno != ENOMEM ? errno : 0;
		if (!locate_pages(count, pages, nodes, true))
		{
			error = errno;
			break;
		}
		for (int i = 0; i < count; i++)
		{
			batch->node[entries[i]] = nodes[i];
			if (nodes[i] != node)
				entries[left++] = entries[i];
		}
		in_vain = left < count ? 0 : in_vain + 1;
		mover->moved += count - left;
		count = left;
	}
	if (error != 0 && count > 0)
		mover->error = error;
	mover->failed += count;
	mover->unfinished[node] =
		count > 0 ? Min(mover->unfinished[node] + 1, VAIN_WAITS) : 0;
}

/*
 * Moves each page to its target, unless that is negative.  The batch's pages must be
 * mapped, and their nodes filled in; these are kept up to date.  Needs no plan.
 */
void
np_move_to_targets(NpMover *mover, NpBatch *batch, const int *targets)
{
	NpSet needed = {{0}};

	for (int i = 0; i < batch->count; i++)
		if (targets[i] != batch->node[i])
			np_set_add(&needed, targets[i]);

	/* The kernel migrates in one go only pages that have the same target. */
	np_foreach_member (node, &needed)
	{
		int entries[NP_BATCH_PAGES];
		int count = 0;

		for (int i = 0; i < batch->count; i++)
			if (targets[i] == node && batch->node[i] != node)
				entries[count++] = i;
		if (np_set_has(&mover->closed, node))
		{
			mover->failed += count;
			mover->node_full = true;
		}
		else
			move_to_node(mover, batch, entries, count, node);
	}
}

/* Moves the pages to the plan, as np_move_to_targets() does. */
void
np_move_batch(NpMover *mover, NpBatch *batch)
{
	const NpPlan *plan = mover->plan;
	int targets[NP_BATCH_PAGES] = {0};
	int rotation;

	for (int i = 0; i < batch->count; i++)
		targets[i] = batch->node[i] < 0 ? NP_UNPLACED :
										  np_plan_range(plan, batch->offset[i]).node;
	rotation = best_rotation(plan, batch, targets);
	for (int i = 0; i < batch->count; i++)
		if (targets[i] == NP_INTERLEAVED)
			targets[i] = np_move_interleaved_node(plan, batch->offset[i], rotation);
	np_move_to_targets(mover, batch, targets);
}

/* The postmaster has mapped every page that exists, so no second mapping is needed. */
static void
move_own_pages(NpMover *mover, Size start, Size end)
{
	NpBatch batch;

	while (start < end)
	{
		start = np_move_fill_batch(mover->plan, &batch, start, end);
		for (int i = 0; i < batch.count; i++)
			batch.page[i] = np_segment.base + batch.offset[i];
		if (locate_pages(batch.count, batch.page, batch.node, false))
			np_move_batch(mover, &batch);
		else
			mover->error = errno;
	}
}

static bool
reallocate_array(const NpArray *array)
{
	Size start = np_round_down(array->start, np_segment.page_size);
	Size end = np_round_up(np_array_end(array), np_segment.page_size);

	return np_pages_reallocate(np_segment.base + start, end - start);
}

/* Without move_pages().  What is only interleaved was born that way. */
static bool
reallocate_striped_arrays(const NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	bool small = np_layout_has_small_pages(layout);

	return (plan->buffers != NP_ARRANGE_STRIPED ||
			(small && reallocate_array(&layout->descriptors))) &&
		   (plan->pgproc != NP_ARRANGE_STRIPED || layout->small_end > 0 ||
			(small && reallocate_array(&layout->procs) &&
			 reallocate_array(&layout->fast_path)));
}

/*
 * Moves what the postmaster touched while it set the segment up.  That takes no
 * privilege only now, while no other process has it mapped.  Returns false, with
 * errno, if a call for it has failed.  A full node is no failure: it spills.
 */
bool
np_move_at_start(const NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	NpMover mover = {.plan = plan};
	Size untouched_start = np_round_up(layout->blocks.start, layout->page_size);
	Size untouched_end =
		np_round_down(np_array_end(&layout->blocks), layout->page_size);

	Assert(!IsUnderPostmaster);
	if (!np_call_works(NP_CALL_MOVE_PAGES))
		return reallocate_striped_arrays(plan);

	/* The kernel would make new huge pages on a node that was given none. */
	np_foreach_member (node, &np_topology.used)
	{
		NpHugePool pool;

		if (np_segment.hugetlb &&
			np_huge_pool_read(node, np_segment.page_size, &pool) && pool.free == 0)
			np_set_add(&mover.closed, node);
	}

	move_own_pages(&mover, 0, Min(untouched_start, layout->size));
	move_own_pages(&mover, Max(untouched_start, untouched_end), layout->size);
	errno = mover.error;
	return mover.error == 0;
}

/*
 * Moving misplaced pages to the current plan while the server runs.
 *
 * The kernel makes a move invisible to the processes that use the page, so no
 * buffer is locked.
 */

/* So much is gone over between two looks at the nodes' memory. */
#define STEP_BYTES (16 * NP_MB)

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

static NpFeature
availability(const NpPlan *plan)
{
	if (!np_plan_places_anything(plan))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "nothing is planned");
	if (!np_call_works(NP_CALL_MOVE_PAGES))
		return np_feature_refused(NP_INACTIVE, NP_CALL_MOVE_PAGES, "move pages");
	if (!np_can_move_shared_pages())
		return np_feature(
			NP_INACTIVE, NP_REASON_NO_CAPABILITY, NP_CAPABILITY_HINT,
			"pages that other processes have mapped cannot be moved without "
			"CAP_SYS_NICE");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "numa_rebalance() can move any page");
}

/* Publishes the feature's state.  With "measure", also whether the pool is off plan,
 * which is returned. */
bool
np_rebalance_publish(const NpPlan *plan, bool measure)
{
	np_feature_publish(NP_FEATURE_REBALANCE, availability(plan));
	return measure && np_off_plan_measure(plan);
}

static void
claim(NpRebalance *progress)
{
	int other;

	*progress = (NpRebalance){.pid = MyProcPid, .started = GetCurrentTimestamp()};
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

static void
release(int code, Datum arg)
{
	NpRebalance none = {0};

	np_shared_copy(shared, &none, sizeof(NpRebalance), LW_EXCLUSIVE);
}

/* The kernel would swap to make room, so the budget is asked for each step. */
static void
close_full_nodes(NpMover *mover)
{
	np_set_clear(&mover->closed);
	np_foreach_member (node, &np_topology.used)
		if (!np_budget_node_takes_pages(node, STEP_BYTES))
			np_set_add(&mover->closed, node);
}

/* The first page that may hold io_uring's rings, or else the end of the segment. */
static Size
first_ring_page(void)
{
	char *rings = np_io_uring_rings();

	return rings == NULL ?
			   np_segment.layout.size :
			   np_layout_page_start(&np_segment.layout, rings - np_segment.base);
}

/*
 * Follows the plan as it is at each batch.  Returns how many of the pages that failed
 * lie among io_uring's rings, which the kernel holds in place for good.
 */
static int64
move_segment(NpMover *mover, NpPlan *plan, NpRebalance *progress)
{
	Size rings = first_ring_page();
	int64 failed_below = 0;
	Size next_step = 0;
	NpBatch batch;
	Size end;

	for (Size start = 0; start < np_segment.layout.size; start = end)
	{
		NpView view;

		CHECK_FOR_INTERRUPTS();
		if (start >= next_step)
		{
			close_full_nodes(mover);
			next_step = start + STEP_BYTES;
		}
		np_current_plan_read(plan);
		end = np_move_fill_batch(plan, &batch, start,
								 start < rings ? rings : np_segment.layout.size);

		/* Our own first mapping would count as another process's. */
		if (!mover->shared_too)
			np_pages_unmap(np_segment.base + start, end - start);

		/* A huge page may have to wait for other reasons, and there are few. */
		mover->impatient = start >= rings && !np_segment.hugetlb;
		view = np_batch_open(&batch);
		np_move_batch(mover, &batch);
		np_view_close(&view);
		if (start < rings)
			failed_below = mover->failed;

		progress->done_bytes = (int64) end;
		progress->moved = mover->moved;
		progress->failed = mover->failed;
		np_shared_copy(shared, progress, sizeof(NpRebalance), LW_EXCLUSIVE);
	}
	return mover->failed - failed_below;
}

static const char *
explain(const NpMover *mover, int64 rings)
{
	if (mover->error != 0)
		return psprintf("could not move pages: %s", strerror(mover->error));
	if (mover->node_full && mover->failed > 0)
		return "a node has no room for its pages";
	if (mover->failed > 0 && !mover->shared_too)
		return "pages that other processes have mapped can be moved only with " NP_CAPABILITY
			   "; a restart would also place them";
	if (mover->failed > rings)
		return "some pages were in use by the kernel; run numa_rebalance() again";
	if (rings > 0)
		return "pages that hold the rings of io_method = io_uring stay where they are, "
			   "since the kernel never lets go of them; all others are in place";
	if (mover->moved > 0 && np_segment.hugetlb)
		return "moving huge pages can change the nodes' pools; see numa_huge_page_pools";
	return NULL;
}

/*
 * Moves every misplaced page that can be moved, and gives the counts.  Returns
 * what else the caller should know, or NULL.  Can be cancelled, and raises an
 * error if another rebalance is running.
 */
const char *
np_rebalance_run(NpRebalance *result)
{
	NpPlan plan;
	NpMover mover = {.plan = &plan, .shared_too = np_can_move_shared_pages()};
	volatile int64 rings = 0;

	memset(result, 0, sizeof(NpRebalance));
	np_current_plan_read(&plan);
	if (!np_enabled)
		return "numa_placement.enabled is off";
	if (!np_plan_places_anything(&plan) || !np_call_works(NP_CALL_MOVE_PAGES))
		return pstrdup(availability(&plan).reason);

	claim(result);
	PG_ENSURE_ERROR_CLEANUP(release, 0);
	{
		rings = move_segment(&mover, &plan, result);
	}
	PG_END_ENSURE_ERROR_CLEANUP(release, 0);
	release(0, 0);

	(void) np_rebalance_publish(&plan, true);
	return explain(&mover, rings);
}
