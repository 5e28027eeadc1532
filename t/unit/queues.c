/*
 * queues.c
 *	  Local scans, played through in random orders on random machines.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "scan/scan.h"
#include "unit.h"

#define MOST_PROCESSES 40

typedef enum Phase
{
	ASKING,
	DEALING, /* has a window to look up */
	READING,
	FINISHED
} Phase;

typedef struct Process
{
	Phase phase;
	int node;
	NpStretch stretch;
	NpWindow window;
} Process;

typedef struct Model
{
	NpQueues *queues;
	pg_atomic_uint64 *cursor;
	int nnodes;
	BlockNumber nblocks;
	int stripe;	  /* blocks in a row on one node; 0 for a new answer each time */
	bool outside; /* no block is in the pool */
	uint8 *reads; /* by block */
	int local;	  /* blocks that were read on their node */
	bool may_move;
	int moves;
	int nprocesses;
	Process process[MOST_PROCESSES];
} Model;

/* Also for a rescan. */
static void
start_scan(Model *scan, BlockNumber nblocks, BlockNumber start)
{
	pg_atomic_init_u64(scan->cursor, 0);
	for (int i = 0; i < scan->nprocesses; i++)
		scan->process[i] = (Process){
			.node = i % scan->nnodes,
			.stretch = {.nblocks = nblocks, .start = start, .cursor = scan->cursor},
		};
}

static Model
new_scan(int nnodes, int capacity, BlockNumber nblocks, int nprocesses)
{
	Model scan = {.nnodes = nnodes, .nblocks = nblocks, .nprocesses = nprocesses};

	/* Of the exact sizes, so that ASan sees any overrun. */
	scan.queues = malloc(np_queues_size(nnodes, capacity));
	scan.cursor = malloc(sizeof(pg_atomic_uint64));
	scan.reads = calloc(Max(nblocks, 1), 1);
	np_queues_init(scan.queues, nnodes, capacity, 0);
	start_scan(&scan, nblocks,
			   nblocks == 0 || one_in(2) ? 0 : between(0, (int) nblocks - 1));
	return scan;
}

static void
finish_scan(Model *scan)
{
	for (BlockNumber block = 0; block < scan->nblocks; block++)
		CHECK(scan->reads[block] == 1);
	CHECK(scan->queues->queued == 0);
	free(scan->queues);
	free(scan->cursor);
	free(scan->reads);
}

static int
where_is(const Model *scan, BlockNumber block)
{
	if (scan->outside)
		return NP_BLOCK_OUTSIDE;
	if (scan->stripe > 0)
		return (int) (block / scan->stripe % scan->nnodes);

	/* Also a node that has come since the scan began, and so has no queue. */
	return between(NP_BLOCK_UNKNOWN, scan->nnodes);
}

/* Returns false if the process had no block left in hand. */
static bool
read_one_block(Model *scan, Process *process)
{
	NpWindow *window = &process->window;
	uint64 *blocks;
	BlockNumber block;

	if (window->nparts == 0)
		return false;
	blocks = &window->blocks[window->nparts - 1];
	CHECK(*blocks != 0);
	block = window->first + pg_rightmost_one_pos64(*blocks);
	CHECK(block < scan->nblocks);
	CHECK(scan->reads[block]++ == 0);
	scan->local += window->where[window->nparts - 1] == process->node;
	*blocks &= *blocks - 1;
	window->nparts -= *blocks == 0;
	return true;
}

/* As a group does: only to a node that has fewer processes. */
static void
move_if_of_use(Model *scan, Process *process)
{
	for (int node = 0; node < scan->nnodes; node++)
	{
		int more_here = 0;

		for (int i = 0; i < scan->nprocesses; i++)
			more_here += (scan->process[i].node == process->node) -
						 (scan->process[i].node == node);
		if (more_here > 0 &&
			np_queues_lags(scan->queues, &process->stretch, process->node, node))
		{
			process->node = node;
			scan->moves++;
			return;
		}
	}
}

/* What a process does under the lock at one time, or the reading of one block. */
static void
step(Model *scan, Process *process)
{
	NpWindow *window = &process->window;

	if (process->phase == ASKING && scan->may_move)
		move_if_of_use(scan, process);
	if (process->phase == ASKING)
	{
		NpTask task =
			np_queues_next(scan->queues, &process->stretch, process->node, window);

		CHECK(task != NP_TASK_READ || window->nparts == 1);
		CHECK(task != NP_TASK_LOOK_UP ||
			  (window->count > 0 && window->count <= NP_WINDOW_BLOCKS));
		process->phase = task == NP_TASK_READ	 ? READING :
						 task == NP_TASK_LOOK_UP ? DEALING :
												   FINISHED;
	}
	else if (process->phase == DEALING)
	{
		for (int i = 0; i < window->count; i++)
			np_window_add(window, i, where_is(scan, window->first + i));
		np_queues_deal(scan->queues, window);
		for (int node = 0; node < scan->nnodes; node++)
			CHECK(scan->queues->queue[node].morsels <= scan->queues->capacity);
		process->phase = READING;
	}
	else if (process->phase == READING && !read_one_block(scan, process))
		process->phase = ASKING;
}

/* What a process does that runs the ordinary scan beside the others. */
static void
read_ordinary_chunk(Model *scan, int blocks)
{
	uint64 first = pg_atomic_fetch_add_u64(scan->cursor, blocks);

	for (uint64 i = first; i < Min(first + blocks, scan->nblocks); i++)
		CHECK(scan->reads[(scan->process[0].stretch.start + i) % scan->nblocks]++ == 0);
}

/* Processes run in bursts of any length, start late, and move between nodes. */
static void
run_at_random(Model *scan, int64 most_steps)
{
	int running = scan->nprocesses;

	while (running > 0 && most_steps > 0)
	{
		Process *process = &scan->process[any_magnitude(1, scan->nprocesses) - 1];

		if (process->phase == FINISHED)
			continue;
		if (one_in(20))
			read_ordinary_chunk(scan, any_magnitude(1, 100));
		if (one_in(20))
			process->node = between(-1, scan->nnodes);
		for (int n = any_magnitude(1, 300); n > 0 && process->phase != FINISHED; n--)
		{
			step(scan, process);
			most_steps--;
		}
		running -= process->phase == FINISHED;
	}
}

/* All processes are equally fast, and only reading takes time.  Returns the time. */
static int
run_evenly(Model *scan)
{
	for (int time = 0;; time++)
	{
		bool any_read = false;

		for (int i = 0; i < scan->nprocesses; i++)
		{
			Process *process = &scan->process[i];

			while (process->phase != FINISHED &&
				   !(process->phase == READING && process->window.nparts > 0))
				step(scan, process);
			any_read |= process->phase == READING && read_one_block(scan, process);
		}
		if (!any_read)
			return time;
	}
}

static void
each_block_once(void)
{
	Model scan =
		new_scan(any_magnitude(1, NP_MAX_NODES), any_magnitude(1, 200),
				 any_magnitude(1, 20000) - 1, any_magnitude(1, MOST_PROCESSES));

	scan.queues->following = one_in(4) ? any_magnitude(1, PG_INT32_MAX) : 0;
	scan.stripe = one_in(2) ? 0 : any_magnitude(1, 5000);

	/* A rescan, at any point. */
	if (one_in(3))
	{
		run_at_random(&scan, any_magnitude(1, 30000));
		np_queues_rewind(scan.queues);
		start_scan(&scan, scan.nblocks, scan.process[0].stretch.start);
		memset(scan.reads, 0, scan.nblocks);
	}
	run_at_random(&scan, PG_INT64_MAX);
	finish_scan(&scan);
}

static void
blocks_are_read_locally(void)
{
	int nnodes = between(2, 8);
	Model scan = new_scan(nnodes, 128, between(40000, 60000), nnodes * between(1, 4));

	scan.stripe = any_magnitude(1, 256);
	(void) run_evenly(&scan);
	CHECK(scan.local >= scan.nblocks * 0.97);
	finish_scan(&scan);
}

/* Without a move, a sixth of the blocks would be remote. */
static void
three_processes_share_two_nodes(void)
{
	Model scan = new_scan(2, 128, between(20000, 200000), 3);

	scan.stripe = any_magnitude(1, 256);
	scan.may_move = true;
	(void) run_evenly(&scan);
	CHECK(scan.local >= scan.nblocks * 0.97);
	CHECK(scan.moves <= 4 + (int) scan.nblocks / 4000);
	finish_scan(&scan);
}

static void
one_process_visits_each_node(void)
{
	Model scan = new_scan(between(2, 8), 128, between(20000, 200000), 1);

	scan.stripe = 64 << between(0, 2);
	scan.may_move = scan.process[0].stretch.alone = true;
	(void) run_evenly(&scan);
	CHECK(scan.local >= scan.nblocks * 0.95);
	CHECK(scan.moves <= scan.nnodes + (int) scan.nblocks / 2000);
	finish_scan(&scan);
}

/* Also where nodes have no process, or all blocks are on one. */
static void
nobody_idles(void)
{
	Model scan = new_scan(between(1, 8), any_magnitude(1, 200), any_magnitude(1, 30000),
						  between(1, 16));

	scan.stripe = any_magnitude(1, 50000);
	scan.outside = one_in(5);
	CHECK(run_evenly(&scan) <= (double) scan.nblocks / scan.nprocesses * 1.05 + 2);
	finish_scan(&scan);
}

/* Each jump ends the kernel's read-ahead.  A stock scan makes 2048 or so. */
static void
outside_blocks_come_in_long_runs(void)
{
	Model scan = new_scan(between(1, 8), 128, 0, 2);
	BlockNumber nblocks = any_magnitude(100000, 5000000);
	BlockNumber next[2] = {0};
	uint64 total = 0;
	int jumps = 0;

	start_scan(&scan, nblocks, 0);
	for (int i = 0; total < nblocks; i = between(0, 1))
	{
		Process *process = &scan.process[i];
		NpWindow *window = &process->window;

		if (np_queues_next(scan.queues, &process->stretch, 0, window) == NP_TASK_NONE)
			continue;
		jumps += window->first != next[i];
		next[i] = window->first + window->count;
		total += window->count;
	}
	CHECK(total == nblocks);
	CHECK(jumps <= 2048 + 64 * 13);
	finish_scan(&scan);
}

/* Only the last partition has to end in small pieces. */
static void
early_partitions_keep_long_runs(void)
{
	Model scan = new_scan(between(1, 8), 128, 0, 1);
	Process *process = &scan.process[0];
	int windows = between(1, 100);

	start_scan(&scan, windows * NP_WINDOW_BLOCKS, 0);
	scan.queues->following = any_magnitude(4096, 1000000);
	while (np_queues_next(scan.queues, &process->stretch, 0, &process->window) !=
		   NP_TASK_NONE)
		windows--;
	CHECK(windows == 0);
	finish_scan(&scan);
}

/* Near the largest table that there can be, where sums of block numbers overflow. */
static void
largest_table(void)
{
	Model scan = new_scan(1, 1, 0, 1);
	BlockNumber nblocks = MaxBlockNumber + 1 - between(0, 100);
	BlockNumber start = nblocks - between(1, 20000);
	BlockNumber skipped = nblocks - between(1, 50000);
	NpWindow *window = &scan.process[0].window;
	uint64 position = skipped;

	start_scan(&scan, nblocks, start);
	pg_atomic_write_u64(scan.cursor, skipped);
	while (np_queues_next(scan.queues, &scan.process[0].stretch, 0, window) !=
		   NP_TASK_NONE)
	{
		CHECK(window->first == (start + position) % nblocks);
		CHECK((uint64) window->first + window->count <= nblocks);
		position += window->count;
	}
	CHECK(position == nblocks);
	finish_scan(&scan);
}

const Test queues_tests[] = {
	{"queues: a scan reads each block once, in any order of events", each_block_once,
	 1500},
	{"queues: with a process on each node, blocks are read locally",
	 blocks_are_read_locally, 40},
	{"queues: so they are by three processes on two nodes, with few moves",
	 three_processes_share_two_nodes, 40},
	{"queues: and by one process alone", one_process_visits_each_node, 40},
	{"queues: a scan's processes finish together", nobody_idles, 300},
	{"queues: blocks outside the pool come in long runs",
	 outside_blocks_come_in_long_runs, 30},
	{"queues: so they do in all but the last partitions",
	 early_partitions_keep_long_runs, 50},
	{"queues: the largest table is scanned whole", largest_table, 50},
	{NULL},
};
