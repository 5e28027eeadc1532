/*
 * board.c
 *	  The memory that a statement's processes share for its local scans.
 *
 * A board is a run of pages in an arena in the main segment.  A dynamic segment would
 * cost each process system calls, and raises an error when /dev/shm is full.  A full
 * arena only leaves the statement's scans ordinary.
 *
 * A leader can have several boards, since statements nest.  It names a board to the
 * right workers in the executor's flags, which the server hands to each worker that it
 * starts for the statement.  The server uses only the lowest bits of those.
 */
#include "postgres.h"

#include "storage/shmem.h"
#include "utils/freepage.h"

#include "scan/scan.h"

/* 2 MB, of which only the pages that have been in use take memory. */
#define ARENA_PAGES 512

/* Where the executor's flags have the number of the board's first page. */
#define FLAG_SHIFT 20

/*
 * The morsels in a queue.  It must hold a stripe or two, or else the processes
 * would fill it and then all help with the same node.  A statement's scans share
 * a budget, since there can be thousands of partitions.
 */
#define USUAL_QUEUE 128
#define SMALLEST_QUEUE 8
#define STATEMENT_BYTES (256 * 1024)

/* The scans follow it.  Only "users" changes, under NP_LOCK_STATE. */
struct NpBoard
{
	int users; /* the last one frees the board: after an error, that may be a worker */
	int nscans;
	Size scan_size;
	Size pages;
};

/* The start of the arena.  Protected by NP_LOCK_STATE. */
typedef struct Arena
{
	FreePageManager free_pages;
	const PGPROC *leader[ARENA_PAGES]; /* of the board that begins at this page */
} Arena;

static Arena *arena;

static NpBoard *
board_at(Size page)
{
	return (NpBoard *) ((char *) arena + page * FPM_PAGE_SIZE);
}

/* In the postmaster.  The arena is empty at first. */
void
np_boards_shmem(void)
{
	Size first = fpm_size_to_pages(sizeof(Arena));

	arena = np_shared_part("scans", (Size) ARENA_PAGES * FPM_PAGE_SIZE);
	if (arena == NULL)
		return;
	FreePageManagerInitialize(&arena->free_pages, (char *) arena);
	FreePageManagerPut(&arena->free_pages, first, ARENA_PAGES - first);
}

/* The board's scan with this index, in the order of the picks; NULL after the last. */
NpSharedScan *
np_board_scan(NpBoard *board, int index)
{
	if (index >= board->nscans)
		return NULL;
	return (NpSharedScan *) ((char *) board + CACHELINEALIGN(sizeof(NpBoard)) +
							 index * board->scan_size);
}

/*
 * In a leader, before any worker starts: makes a board for a list of NpPicks, or
 * returns NULL if there is no room.  np_board_detach() must follow.  Raises no error.
 */
NpBoard *
np_board_create(EState *estate, const List *picks)
{
	int nscans = list_length(picks);
	int nnodes = np_topology.machine.nnodes;
	int wanted = Max(np_current_stripe_buffers() / NP_WINDOW_BLOCKS * 2, USUAL_QUEUE);
	int allowed = (int) (STATEMENT_BYTES / sizeof(NpMorsel) / nnodes / nscans);
	int capacity = Max(Min(wanted, allowed), SMALLEST_QUEUE);
	Size scan_size = CACHELINEALIGN(np_shared_scan_size(nnodes, capacity));
	Size pages =
		fpm_size_to_pages(CACHELINEALIGN(sizeof(NpBoard)) + nscans * scan_size);
	NpBoard *board = NULL;
	Size page;

	/* Another extension uses these bits. */
	if (estate->es_top_eflags >> FLAG_SHIFT != 0)
		return NULL;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	if (FreePageManagerGet(&arena->free_pages, pages, &page))
	{
		arena->leader[page] = MyProc;
		board = board_at(page);
		*board = (NpBoard){
			.users = 1, .nscans = nscans, .scan_size = scan_size, .pages = pages};
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (board == NULL)
		return NULL;

	for (int i = 0; i < nscans; i++)
	{
		const NpPick *pick = list_nth(picks, i);

		np_shared_scan_init(np_board_scan(board, i), pick->node->ps.plan->plan_node_id,
							nnodes, capacity, pick->following);
	}
	estate->es_top_eflags |= (int) page << FLAG_SHIFT;
	return board;
}

/*
 * In a parallel worker: the board of the statement that it works for, or NULL if that
 * has none.  np_board_detach() must follow.
 */
NpBoard *
np_board_attach(const EState *estate)
{
	int page = estate->es_top_eflags >> FLAG_SHIFT;
	NpBoard *board = NULL;

	if (page <= 0 || page >= ARENA_PAGES)
		return NULL;

	/* A leader that has failed may have given the board up already. */
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	if (arena->leader[page] == MyProc->lockGroupLeader)
	{
		board = board_at(page);
		board->users++;
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return board;
}

/*
 * Ends this process's use of the statement's board.  Safe while an error or an exit is
 * handled.
 */
void
np_board_detach(NpBoard *board, EState *estate)
{
	Size page = ((char *) board - (char *) arena) / FPM_PAGE_SIZE;

	/* The plan may run again, when the page belongs to another statement's board. */
	estate->es_top_eflags &= (1 << FLAG_SHIFT) - 1;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	if (--board->users == 0)
	{
		arena->leader[page] = NULL;
		FreePageManagerPut(&arena->free_pages, page, board->pages);
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
}
