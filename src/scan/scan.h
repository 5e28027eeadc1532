/*
 * scan.h
 *	  Local scans: each process reads the blocks that lie on its own node.
 */
#ifndef NP_SCAN_H
#define NP_SCAN_H

#include "access/relscan.h"
#include "executor/execdesc.h"
#include "nodes/execnodes.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/block.h"

#include "cpu/cpu.h"

/* What a CPU fetches from memory at one time. */
#define NP_LINE_BYTES 64

/* queues.c */

/* The blocks that are looked up at one time, and so the most in one morsel. */
#define NP_WINDOW_BLOCKS 64

/* Where a block is, if not on a node.  Nodes go by position in this file. */
#define NP_BLOCK_OUTSIDE (-1) /* not in the pool */
#define NP_BLOCK_UNKNOWN (-2) /* in the pool, but nobody knows on which node */

/* A morsel is some of a window's blocks: bit i stands for block first + i. */
typedef struct NpMorsel
{
	BlockNumber first;
	uint64 blocks;
} NpMorsel;

/* A window that has been looked up: its blocks, grouped by where they are. */
typedef struct NpWindow
{
	BlockNumber first;
	int count;
	int nparts;
	int where[NP_WINDOW_BLOCKS];
	uint64 blocks[NP_WINDOW_BLOCKS];
} NpWindow;

/*
 * A stretch is the run of blocks that one process has taken from the scan's shared
 * cursor.  Positions count blocks from the scan's start.
 */
typedef struct NpStretch
{
	BlockNumber nblocks;
	BlockNumber start;		  /* the scan begins at this block, and wraps around */
	pg_atomic_uint64 *cursor; /* the first position that no process has taken */
	bool alone;				  /* no other process takes part */

	/* The positions that this process has taken and not yet looked up. */
	BlockNumber next;
	BlockNumber end;
} NpStretch;

typedef struct NpQueue
{
	int head;
	int morsels;
	BlockNumber blocks;
} NpQueue;

/* One for each scan.  It holds no pointer, and the caller provides the lock. */
typedef struct NpQueues
{
	BlockNumber queued;	   /* blocks in all queues */
	BlockNumber following; /* blocks of other tables that come next */
	int nnodes;
	int capacity;						  /* morsels in one queue */
	NpQueue queue[FLEXIBLE_ARRAY_MEMBER]; /* by node; their morsels follow */
} NpQueues;

typedef enum NpTask
{
	NP_TASK_READ,	 /* read the window's one part */
	NP_TASK_LOOK_UP, /* find the window's blocks, and deal them */
	NP_TASK_NONE	 /* this process has finished */
} NpTask;

extern Size np_queues_size(int nnodes, int capacity);
extern void np_queues_init(NpQueues *queues, int nnodes, int capacity,
						   BlockNumber following);
extern void np_queues_rewind(NpQueues *queues);
extern NpTask np_queues_next(NpQueues *queues, NpStretch *stretch, int node,
							 NpWindow *window);
extern bool np_queues_lags(const NpQueues *queues, const NpStretch *stretch, int node,
						   int other);
extern void np_queues_deal(NpQueues *queues, NpWindow *window);

/* Notes where block first + i is.  Each block of a window is added once. */
static inline void
np_window_add(NpWindow *window, int i, int where)
{
	int part = window->nparts - 1;

	Assert(i >= 0 && i < window->count);
	while (part >= 0 && window->where[part] != where)
		part--;
	if (part < 0)
	{
		part = window->nparts++;
		window->where[part] = where;
		window->blocks[part] = 0;
	}
	window->blocks[part] |= UINT64CONST(1) << i;
}

/* dealer.c */

/* Where a block was, as seen by the process that read it. */
typedef enum NpBlockKind
{
	NP_KIND_LOCAL,
	NP_KIND_REMOTE,
	NP_KIND_OUTSIDE,
	NP_KIND_UNKNOWN,
	NP_NUM_KINDS
} NpBlockKind;

/* What the processes of one scan share, on their board.  The queues follow it. */
typedef struct NpSharedScan
{
	int plan_node_id;
	LWLock lock; /* protects the queues; no other lock is taken under it */
	pg_atomic_uint64 read[NP_NUM_KINDS]; /* blocks, added as each dealer detaches */
} NpSharedScan;

/*
 * A dealer is one process's part in a local scan.  It looks blocks up, deals them to
 * their nodes' queues, and takes its own from there.  All zero while it is not
 * attached.
 */
typedef struct NpDealer
{
	NpSharedScan *shared;
	TableScanDesc scan; /* this process's heap scan */
	ParallelBlockTableScanDesc
		parallel;	  /* what the server shares for it, if anything */
	NpQueues *queues; /* the shared ones, or else its own */
	pg_atomic_uint64 own_cursor;
	bool synchronized;
	bool deals; /* not if it only counts, or the whole group is on one node */
	bool only_counts;
	ParallelBlockTableScanWorkerData chunk; /* the server's, if it only counts */
	BufferTag tag;							/* of the table; the block number varies */
	int last_buffer;						/* where the last block was found */
	NpStretch stretch;

	/* The blocks in hand, as bits that count from "first". */
	BlockNumber first;
	uint64 unread;
	uint64 uncounted[NP_NUM_KINDS];
	int node; /* the number of the node on which they were taken */

	uint64 blocks_read[NP_NUM_KINDS];
} NpDealer;

extern Size np_shared_scan_size(int nnodes, int capacity);
extern void np_shared_scan_init(NpSharedScan *shared, int plan_node_id, int nnodes,
								int capacity, BlockNumber following);
extern void np_shared_scan_rewind(NpSharedScan *shared);

extern int np_buffer_of(BufferTag *tag);
extern void np_dealer_attach(NpDealer *dealer, NpSharedScan *shared, TableScanDesc scan,
							 ParallelBlockTableScanWorkerData chunk);
extern void np_dealer_detach(NpDealer *dealer);
extern bool np_dealer_refill(NpDealer *dealer);
extern void np_dealer_prefetch(NpDealer *dealer, BlockNumber block);

/* The block that comes next, or InvalidBlockNumber if none is in hand. */
static inline BlockNumber
np_dealer_peek(const NpDealer *dealer)
{
	return dealer->unread == 0 ? InvalidBlockNumber :
								 dealer->first + pg_rightmost_one_pos64(dealer->unread);
}

/* The block that this process must now read, or InvalidBlockNumber at the end. */
static inline BlockNumber
np_dealer_next_block(NpDealer *dealer)
{
	BlockNumber block;

	if (dealer->unread == 0 && !np_dealer_refill(dealer))
		return InvalidBlockNumber;
	block = np_dealer_peek(dealer);
	dealer->unread &= dealer->unread - 1;
	return block;
}

/* board.c */

/* The memory that a statement's processes share for its local scans. */
typedef struct NpBoard NpBoard;

extern void np_boards_shmem(void);

extern NpBoard *np_board_create(EState *estate, const List *picks);
extern NpBoard *np_board_attach(const EState *estate);
extern NpSharedScan *np_board_scan(NpBoard *board, int index);
extern void np_board_detach(NpBoard *board, EState *estate);

/* pick.c */

/* A smaller hash table stays in a CPU's cache, so its own node does not matter. */
#define NP_CACHED_BYTES (2 * NP_MB)

/* A sequential scan that is to be a local one. */
typedef struct NpPick
{
	ScanState *node;
	BlockNumber blocks;
	BlockNumber following; /* in the partitions that its processes go on to */

	/* Private to pick.c. */
	const PlanState *outer_append; /* the highest Append above the scan, if any */
	const PlanState *inner_append; /* the nearest, unless processes meet in between */
} NpPick;

extern uint64 np_large_table_bytes(void);
extern double np_row_bytes(const Plan *plan);
extern bool np_node_is_stock(const PlanState *node);
extern List *np_pick_scans(PlanState *plan);

/* node.c */

/* What all processes have read in one local scan. */
typedef struct NpScanCounts
{
	Oid table;
	uint64 blocks[NP_NUM_KINDS];
} NpScanCounts;

extern uint64 np_local_scans_begin(QueryDesc *query);
extern void np_local_scans_join(QueryDesc *query);
extern void np_local_scans_end(QueryDesc *query);

extern const NpScanCounts *np_local_scan_counts(const PlanState *node);
extern const NpScanCounts *np_last_scans(int *count);

/* explain.c */

extern void np_explain_install(void);
extern void np_explain_note_group(EState *estate, const NpClaim *claim);

#endif
