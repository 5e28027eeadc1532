/*
 * queues.c
 *	  Sharing out a table's blocks, so that each is read once and, if it can be,
 *	  on the node that holds it.
 *
 * At any time a block is in exactly one place: ahead of the cursor, in one
 * process's stretch or window, or in one queue.  Where a block is said to be
 * only chooses the queue, so a wrong answer costs time but never a row.  The cursor
 * is the server's, and processes that do not deal may take from it at any time.
 *
 * Nobody waits.  A process that deals blocks does not finish until it has seen
 * all queues empty, so none is left behind, even on a node without a process.
 *
 * Nothing here needs a server, so that t/unit/ can try any order of events.
 */
#include "postgres.h"

#include "scan/scan.h"

/*
 * A stretch is at least as long as a stock parallel scan's chunk, so that the
 * kernel's read-ahead and the combining of reads have as much to work with.
 */
#define STRETCHES_PER_TABLE 2048
#define LONGEST_STRETCH 8192

/* Nobody takes more than this part of what is left, so that all finish together. */
#define LAST_PORTIONS 64

/* Reading fewer blocks remotely is cheaper than moving a process to them. */
#define LEAST_BACKLOG 128

static Size
morsels_offset(int nnodes)
{
	return MAXALIGN(offsetof(NpQueues, queue) + nnodes * sizeof(NpQueue));
}

/* The morsel that is "index" places behind the head of a node's queue. */
static NpMorsel *
morsel_at(NpQueues *queues, int node, int index)
{
	NpMorsel *morsels = (NpMorsel *) ((char *) queues + morsels_offset(queues->nnodes));

	return &morsels[node * queues->capacity +
					(queues->queue[node].head + index) % queues->capacity];
}

/* The bytes that the queues need, whatever the size of the table. */
Size
np_queues_size(int nnodes, int capacity)
{
	return morsels_offset(nnodes) + (Size) nnodes * capacity * sizeof(NpMorsel);
}

/* Sets up np_queues_size() bytes. */
void
np_queues_init(NpQueues *queues, int nnodes, int capacity, BlockNumber following)
{
	Assert(nnodes > 0 && capacity > 0);

	queues->following = following;
	queues->nnodes = nnodes;
	queues->capacity = capacity;
	np_queues_rewind(queues);
}

/* For a scan that starts again.  Every process must drop its stretch and window too. */
void
np_queues_rewind(NpQueues *queues)
{
	queues->queued = 0;
	memset(queues->queue, 0, queues->nnodes * sizeof(NpQueue));
}

/* The blocks ahead of the cursor, which can pass the end of the table. */
static BlockNumber
untaken(const NpStretch *stretch)
{
	uint64 cursor = pg_atomic_read_u64(stretch->cursor);

	return stretch->nblocks - (BlockNumber) Min(cursor, stretch->nblocks);
}

/* The most blocks that one process may take now: a power of two. */
static BlockNumber
portion(const NpQueues *queues, const NpStretch *stretch)
{
	uint64 left = (uint64) untaken(stretch) + queues->queued + queues->following;

	return pg_prevpower2_32((uint32) Max(left / LAST_PORTIONS, 1));
}

/*
 * Takes the next stretch from the shared cursor.  It is empty at the end of the table.
 */
static void
claim_stretch(NpQueues *queues, NpStretch *stretch)
{
	BlockNumber length =
		pg_nextpower2_32(Max(stretch->nblocks / STRETCHES_PER_TABLE, NP_WINDOW_BLOCKS));
	BlockNumber most = portion(queues, stretch);
	uint64 first;

	length = Min(Min(length, LONGEST_STRETCH), most);
	first = pg_atomic_fetch_add_u64(stretch->cursor, length);
	stretch->next = (BlockNumber) Min(first, stretch->nblocks);
	stretch->end = (BlockNumber) Min(first + length, stretch->nblocks);
}

/* Cuts the next window off the stretch.  A window ends where the scan wraps around. */
static void
cut_window(NpStretch *stretch, NpWindow *window)
{
	BlockNumber first =
		(BlockNumber) (((uint64) stretch->start + stretch->next) % stretch->nblocks);
	BlockNumber count = Min(stretch->end - stretch->next, NP_WINDOW_BLOCKS);

	count = Min(count, stretch->nblocks - first);
	stretch->next += count;
	window->first = first;
	window->count = (int) count;
	window->nparts = 0;
}

/* Takes the oldest morsel of a queue or, near the end of the scan, a part of it. */
static void
take_morsel(NpQueues *queues, int node, BlockNumber most, NpWindow *window)
{
	NpQueue *queue = &queues->queue[node];
	NpMorsel *morsel = morsel_at(queues, node, 0);
	BlockNumber count = pg_popcount64(morsel->blocks);
	uint64 rest = 0;

	Assert(queue->morsels > 0 && count > 0);
	if (count > most)
	{
		count = most;
		rest = morsel->blocks;
		for (BlockNumber i = 0; i < count; i++)
			rest &= rest - 1;
	}

	window->first = morsel->first;
	window->count = NP_WINDOW_BLOCKS;
	window->nparts = 1;
	window->where[0] = node;
	window->blocks[0] = morsel->blocks & ~rest;

	morsel->blocks = rest;
	queue->blocks -= count;
	queues->queued -= count;
	if (rest == 0)
	{
		queue->head = (queue->head + 1) % queues->capacity;
		queue->morsels--;
	}
}

static int
fullest_queue(const NpQueues *queues)
{
	int fullest = 0;

	for (int node = 1; node < queues->nnodes; node++)
		if (queues->queue[node].blocks > queues->queue[fullest].blocks)
			fullest = node;
	return fullest;
}

/*
 * Would a process that runs on "node" be of more use on "other"?  Its own queue must
 * be empty.  The other's must be full, or hold as many blocks as each node has yet to
 * get: with that lead, a process that changes sides lets both finish together.  One
 * that is alone waits for the table's end instead, and so moves less often.  This needs
 * no lock, since a wrong answer costs only time.
 */
bool
np_queues_lags(const NpQueues *queues, const NpStretch *stretch, int node, int other)
{
	const NpQueue *queue = &queues->queue[other];

	Assert(other >= 0 && other < queues->nnodes);
	if (node < 0 || node >= queues->nnodes || queues->queue[node].morsels > 0 ||
		queue->blocks < LEAST_BACKLOG)
		return false;
	if (queue->morsels == queues->capacity)
		return true;
	return stretch->alone ? untaken(stretch) == 0 && stretch->next == stretch->end :
							queue->blocks >= untaken(stretch) / queues->nnodes;
}

/*
 * Gives a process that runs on "node" its next task, and describes it in
 * "window".  A node that has no queue, such as -1, is allowed.  The caller holds
 * the lock, and must have finished its last task.
 */
NpTask
np_queues_next(NpQueues *queues, NpStretch *stretch, int node, NpWindow *window)
{
	if (node >= 0 && node < queues->nnodes && queues->queue[node].morsels > 0)
	{
		take_morsel(queues, node, portion(queues, stretch), window);
		return NP_TASK_READ;
	}

	if (stretch->next == stretch->end)
		claim_stretch(queues, stretch);
	if (stretch->next < stretch->end)
	{
		cut_window(stretch, window);
		return NP_TASK_LOOK_UP;
	}

	if (queues->queued == 0)
		return NP_TASK_NONE;
	take_morsel(queues, fullest_queue(queues), portion(queues, stretch), window);
	return NP_TASK_READ;
}

/*
 * Moves the parts of a window to their nodes' queues.  Parts that have no queue
 * or find it full stay in the window, and the caller must read them itself.  The
 * caller holds the lock.
 */
void
np_queues_deal(NpQueues *queues, NpWindow *window)
{
	int kept = 0;

	for (int part = 0; part < window->nparts; part++)
	{
		int node = window->where[part];
		uint64 blocks = window->blocks[part];

		Assert(blocks != 0);
		if (node >= 0 && node < queues->nnodes &&
			queues->queue[node].morsels < queues->capacity)
		{
			NpQueue *queue = &queues->queue[node];
			BlockNumber count = pg_popcount64(blocks);

			*morsel_at(queues, node, queue->morsels++) =
				(NpMorsel){window->first, blocks};
			queue->blocks += count;
			queues->queued += count;
		}
		else
		{
			window->where[kept] = node;
			window->blocks[kept++] = blocks;
		}
	}
	window->nparts = kept;
}
