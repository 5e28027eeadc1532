/*
 * dealer.c
 *	  One process's part in a local scan: which block it is to read next.
 *
 * This joins the queues to the server: it locks them, finds blocks in the pool,
 * takes part in synchronized scans, and counts what was read.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/syncscan.h"
#include "access/tableam.h"
#include "storage/bufmgr.h"

#include "scan/scan.h"

/* ss_report_location() ignores blocks that are not a multiple of this. */
#define SYNC_REPORT_BLOCKS (128 * 1024 / BLCKSZ)

/* How much of the next block is fetched into the CPU's cache. */
#define PREFETCH_HEAD_BYTES 320
#define PREFETCH_TAIL_BYTES 1024

#define QUEUES_OFFSET MAXALIGN(sizeof(NpSharedScan))

static NpQueues *
queues_of(NpSharedScan *shared)
{
	return (NpQueues *) ((char *) shared + QUEUES_OFFSET);
}

/* The bytes that a scan shares, with so many morsels in each node's queue. */
Size
np_shared_scan_size(int nnodes, int capacity)
{
	return QUEUES_OFFSET + np_queues_size(nnodes, capacity);
}

/*
 * Sets up np_shared_scan_size() bytes, before any worker starts.  "following" are the
 * blocks that the same processes will go on to in other tables.
 */
void
np_shared_scan_init(NpSharedScan *shared, int plan_node_id, int nnodes, int capacity,
					BlockNumber following)
{
	shared->plan_node_id = plan_node_id;
	LWLockInitialize(&shared->lock, np_lock(NP_LOCK_STATE)->tranche);
	for (int kind = 0; kind < NP_NUM_KINDS; kind++)
		pg_atomic_init_u64(&shared->read[kind], 0);
	np_queues_init(queues_of(shared), nnodes, capacity, following);
}

/* For a rescan.  In the leader, while there are no workers. */
void
np_shared_scan_rewind(NpSharedScan *shared)
{
	np_queues_rewind(queues_of(shared));
}

/*
 * Joins a scan.  "scan" is this process's heap scan, and "chunk" what came of settling
 * its start.  If it is not parallel, the dealer has a cursor and queues to itself, in
 * the current memory context.  The dealer must be detached before the board goes away.
 */
void
np_dealer_attach(NpDealer *dealer, NpSharedScan *shared, TableScanDesc scan,
				 ParallelBlockTableScanWorkerData chunk)
{
	ParallelBlockTableScanDesc parallel =
		(ParallelBlockTableScanDesc) scan->rs_parallel;
	NpQueues *queues = queues_of(shared);
	NpStretch stretch = {.nblocks = ((HeapScanDesc) scan)->rs_nblocks};

	Assert(dealer->shared == NULL);
	if (parallel != NULL)
	{
		stretch.start = parallel->phs_startblock;
		stretch.cursor = &parallel->phs_nallocated;
	}
	else
	{
		NpQueues *own = palloc(np_queues_size(queues->nnodes, queues->capacity));

		np_queues_init(own, queues->nnodes, queues->capacity, 0);
		queues = own;
		stretch.start = ((HeapScanDesc) scan)->rs_startblock;
		stretch.cursor = &dealer->own_cursor;
		stretch.alone = true;
	}

	*dealer = (NpDealer){
		.shared = shared,
		.scan = scan,
		.parallel = parallel,
		.queues = queues,
		.synchronized = (scan->rs_flags & SO_ALLOW_SYNC) != 0,
		.deals = np_local_scans != NP_SCANS_COUNT && np_group_claim().count != 1,
		.only_counts = np_local_scans == NP_SCANS_COUNT,
		.chunk = chunk,
		.stretch = stretch,
	};
	pg_atomic_init_u64(&dealer->own_cursor, 0);
	np_init_buffer_tag(&dealer->tag, scan->rs_rd, MAIN_FORKNUM, 0);
}

/* Counts the blocks that have been handed out since the last call. */
static void
count_blocks(NpDealer *dealer)
{
	static const NpCounter counters[NP_NUM_KINDS] = {
		[NP_KIND_LOCAL] = NP_BLOCKS_LOCAL,
		[NP_KIND_REMOTE] = NP_BLOCKS_REMOTE,
		[NP_KIND_OUTSIDE] = NP_BLOCKS_OUTSIDE,
		[NP_KIND_UNKNOWN] = NP_BLOCKS_UNKNOWN,
	};

	for (int kind = 0; kind < NP_NUM_KINDS; kind++)
	{
		uint64 read = dealer->uncounted[kind] & ~dealer->unread;
		int count;

		if (read == 0)
			continue;
		count = pg_popcount64(read);
		dealer->uncounted[kind] &= ~read;
		dealer->blocks_read[kind] += count;
		np_stats_add(dealer->node, counters[kind], count);
	}
}

/*
 * Leaves the scan, if attached, and adds this process's counts to the shared ones.
 * Blocks in hand are dropped, so the scan must be over or be rewound.  Takes no lock,
 * and does not touch the heap scan, so it is safe during an abort.
 */
void
np_dealer_detach(NpDealer *dealer)
{
	if (dealer->shared == NULL)
		return;
	count_blocks(dealer);
	for (int kind = 0; kind < NP_NUM_KINDS; kind++)
		pg_atomic_fetch_add_u64(&dealer->shared->read[kind],
								(int64) dealer->blocks_read[kind]);
	if (dealer->parallel == NULL)
		pfree(dealer->queues);
	dealer->unread = 0;
	dealer->shared = NULL;
}

/* The buffer that holds a block, or -1.  Nothing is pinned, so that may change. */
int
np_buffer_of(BufferTag *tag)
{
	uint32 hash = BufTableHashCode(tag);
	int buffer;

	LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
	buffer = BufTableLookup(tag, hash);
	LWLockRelease(BufMappingPartitionLock(hash));
	return buffer;
}

/*
 * The same for one of our table.  A table that was read in one go lies in
 * consecutive buffers, so the next one is tried first.  Its tag is read without
 * a lock and may be torn, which can only send the block to the wrong queue.
 */
static inline int
find_buffer(NpDealer *dealer, BlockNumber block)
{
	int buffer = dealer->last_buffer + 1;

	dealer->tag.blockNum = block;
	if (buffer >= NBuffers ||
		memcmp(&GetBufferDescriptor(buffer)->tag, &dealer->tag, sizeof(BufferTag)) != 0)
		buffer = np_buffer_of(&dealer->tag);
	if (buffer >= 0)
		dealer->last_buffer = buffer;
	return buffer;
}

/* Finds out where each of the window's blocks is. */
static void
look_up(NpDealer *dealer, NpWindow *window)
{
	for (int i = 0; i < window->count; i++)
	{
		int buffer = find_buffer(dealer, window->first + i);
		int where = NP_BLOCK_OUTSIDE;

		if (buffer >= 0)
		{
			int position = np_map_position(buffer);

			where = position >= 0 ? position : NP_BLOCK_UNKNOWN;
		}
		np_window_add(window, i, where);
	}
}

/*
 * Asks the CPU to fetch the start of a block's line pointers and its first rows,
 * which lie at its end.  The CPU's own prefetcher does not cross into a new page,
 * but follows on from there.  Fetching the whole block was no faster than nothing.
 * The block is one that is in hand, or was handed out last.
 */
void
np_dealer_prefetch(NpDealer *dealer, BlockNumber block)
{
	int buffer;
	const char *page;

	Assert(block - dealer->first < NP_WINDOW_BLOCKS);
	if (dealer->only_counts ||
		(dealer->uncounted[NP_KIND_OUTSIDE] >> (block - dealer->first)) & 1)
		return;
	buffer = find_buffer(dealer, block);
	if (buffer < 0)
		return;

	/* Unlike a read, this neither faults nor allocates, so it needs no pin. */
	page = BufferBlocks + (Size) buffer * BLCKSZ;
	for (int offset = 0; offset < PREFETCH_HEAD_BYTES; offset += NP_LINE_BYTES)
		__builtin_prefetch(page + offset);
	for (int offset = NP_LINE_BYTES; offset <= PREFETCH_TAIL_BYTES;
		 offset += NP_LINE_BYTES)
		__builtin_prefetch(page + BLCKSZ - offset);
}

/* Tells other scans of the table where to join this one. */
static void
report_location(const NpDealer *dealer, BlockNumber block)
{
	if (dealer->synchronized)
		ss_report_location(dealer->scan->rs_rd, block - block % SYNC_REPORT_BLOCKS);
}

/* Makes the blocks that are left in the window this process's to read. */
static void
take_in_hand(NpDealer *dealer, const NpWindow *window, int own_position)
{
	dealer->first = window->first;
	for (int part = 0; part < window->nparts; part++)
	{
		int where = window->where[part];
		NpBlockKind kind = where == own_position ? NP_KIND_LOCAL : NP_KIND_REMOTE;

		if (where == NP_BLOCK_OUTSIDE)
			kind = NP_KIND_OUTSIDE;
		else if (where == NP_BLOCK_UNKNOWN || own_position < 0)
			kind = NP_KIND_UNKNOWN;
		dealer->uncounted[kind] |= window->blocks[part];
		dealer->unread |= window->blocks[part];
	}
}

/*
 * For a dealer that only counts: takes in hand the blocks that the server gives this
 * process next.  It stops at the end of the server's chunk, so that it takes no block
 * that another process would have got.  Returns false at the end of the scan.
 */
static bool
take_as_stock(NpDealer *dealer, int own_position)
{
	NpWindow window;

	window.count = window.nparts = 0;
	do
	{
		BlockNumber block = table_block_parallelscan_nextpage(
			dealer->scan->rs_rd, &dealer->chunk, dealer->parallel);

		if (block == InvalidBlockNumber)
			break;
		if (window.count++ == 0)
			window.first = block;
	} while (dealer->chunk.phsw_chunk_remaining > 0 &&
			 window.count < NP_WINDOW_BLOCKS &&
			 window.first + window.count < dealer->stretch.nblocks);

	if (window.count == 0)
		return false;
	look_up(dealer, &window);
	take_in_hand(dealer, &window, own_position);
	return true;
}

/*
 * Moves this process to a node whose queue lags, if its group allows.  Returns the
 * position of the node on which it then runs.
 */
static int
follow_backlog(NpDealer *dealer, int position)
{
	const NpMachine *machine = &np_topology.machine;

	for (int other = 0; other < Min(dealer->queues->nnodes, machine->nnodes); other++)
		if (np_queues_lags(dealer->queues, &dealer->stretch, position, other) &&
			np_group_move_to(machine->nodes[other].id, dealer->stretch.alone))
		{
			dealer->node = machine->nodes[other].id;
			return other;
		}
	return position;
}

/*
 * Gets more blocks for a process that has none in hand.  Returns false if the
 * scan has none left for it, or if it is not attached.  Never waits for another
 * process's I/O and serves no interrupt, so a read stream may call it in batch mode.
 */
bool
np_dealer_refill(NpDealer *dealer)
{
	const NpMachine *machine = &np_topology.machine;
	NpSharedScan *shared = dealer->shared;
	NpQueues *queues = dealer->queues;
	int position;

	Assert(dealer->unread == 0);
	if (shared == NULL)
		return false;
	count_blocks(dealer);

	/* A process that is not pinned may have moved. */
	dealer->node = machine->nnodes == 1 ?
					   machine->nodes[0].id :
					   np_machine_cpu_node(machine, np_process_cpu(0));
	position = np_machine_position(machine, dealer->node);

	/* A process that has the table to itself goes through it in order anyway. */
	if (dealer->only_counts && dealer->parallel != NULL)
		return take_as_stock(dealer, position);

	while (dealer->unread == 0)
	{
		NpWindow window;
		NpTask task;

		position = follow_backlog(dealer, position);
		LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
		task = np_queues_next(queues, &dealer->stretch, position, &window);
		LWLockRelease(&shared->lock);

		if (task == NP_TASK_NONE)
		{
			/* As on stock, the next scan starts where this one did. */
			report_location(dealer, dealer->stretch.start);
			return false;
		}
		if (task == NP_TASK_LOOK_UP)
		{
			report_location(dealer, window.first);
			look_up(dealer, &window);
		}
		if (task == NP_TASK_LOOK_UP && dealer->deals)
		{
			LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
			np_queues_deal(queues, &window);
			LWLockRelease(&shared->lock);
		}
		take_in_hand(dealer, &window, position);
	}
	return true;
}
