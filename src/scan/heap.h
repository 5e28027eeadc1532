/*
 * heap.h
 *	  Making the server's heap scan read the blocks that a dealer names.
 *
 * The scan is the one that the server began for the node.  Visibility, pruning,
 * predicate locks, statistics and the ring of buffers all remain the heap's own.
 * This file has all that differs between versions for local scans.
 */
#ifndef NP_HEAP_H
#define NP_HEAP_H

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "executor/instrument.h"

#include "scan/scan.h"

#if PG_VERSION_NUM >= 180000
#define NP_STREAM_FLAGS (READ_STREAM_SEQUENTIAL | READ_STREAM_USE_BATCHING)
#elif PG_VERSION_NUM >= 170000
#define NP_STREAM_FLAGS READ_STREAM_SEQUENTIAL
#endif

/* Begins the scan of a node that is not parallel, as the server would. */
static inline TableScanDesc
np_heap_begin(ScanState *node)
{
	EState *estate = node->ps.state;

#if PG_VERSION_NUM >= 190000
	uint32 flags = ScanRelIsReadOnly(node) ? SO_HINT_REL_READ_ONLY : SO_NONE;

	if (estate->es_instrument & INSTRUMENT_IO)
		flags |= SO_SCAN_INSTRUMENT;
	return table_beginscan(node->ss_currentRelation, estate->es_snapshot, 0, NULL,
						   flags);
#else
	return table_beginscan(node->ss_currentRelation, estate->es_snapshot, 0, NULL);
#endif
}

/*
 * Has the server settle the block at which a parallel scan starts, if it has not.
 * Returns the state with which this process could ask the server for its blocks.
 */
static inline ParallelBlockTableScanWorkerData
np_heap_settle_start(TableScanDesc scan)
{
	ParallelBlockTableScanDesc shared = (ParallelBlockTableScanDesc) scan->rs_parallel;
	ParallelBlockTableScanWorkerData chunk;

#if PG_VERSION_NUM >= 190000
	table_block_parallelscan_startblock_init(scan->rs_rd, &chunk, shared,
											 InvalidBlockNumber, InvalidBlockNumber);
#else
	table_block_parallelscan_startblock_init(scan->rs_rd, &chunk, shared);
#endif
	return chunk;
}

#if PG_VERSION_NUM >= 170000
static inline BlockNumber
np_heap_stream_next(ReadStream *stream, void *dealer, void *per_buffer_data)
{
	HeapScanDesc scan = (HeapScanDesc) ((NpDealer *) dealer)->scan;
	BlockNumber block = np_dealer_next_block(dealer);

	/* The heap leaves this to its stream, and needs it to stay on a page. */
	scan->rs_inited = true;

	/* The stream asks a block ahead. */
	if (block != InvalidBlockNumber)
		np_dealer_prefetch(dealer, block);
	return block;
}
#endif

/*
 * Makes the heap scan of an attached dealer follow that dealer.  The scan must not
 * have read a block since it began or was rescanned.
 */
static inline void
np_heap_follow(NpDealer *dealer)
{
	HeapScanDesc scan = (HeapScanDesc) dealer->scan;

	Assert(!scan->rs_inited);
#if PG_VERSION_NUM >= 170000
	read_stream_end(scan->rs_read_stream);
	scan->rs_read_stream = read_stream_begin_relation(
		NP_STREAM_FLAGS, scan->rs_strategy, scan->rs_base.rs_rd, MAIN_FORKNUM,
		np_heap_stream_next, dealer, 0);
#if PG_VERSION_NUM >= 190000
	if (scan->rs_base.rs_instrument != NULL)
		read_stream_enable_stats(scan->rs_read_stream,
								 &scan->rs_base.rs_instrument->io);
#endif
#else
	/* Only a serial scan that is not synchronized can be told which block to read. */
	scan->rs_base.rs_parallel = NULL;
	scan->rs_base.rs_flags &= ~SO_ALLOW_SYNC;
	heap_setscanlimits(&scan->rs_base, 0, 0);
#endif
}

/* Before a Gather starts again: the server rewinds the scan through this pointer. */
static inline void
np_heap_restore(NpDealer *dealer)
{
	dealer->scan->rs_parallel = (ParallelTableScanDesc) dealer->parallel;
}

/*
 * For when a scan that follows a dealer has run out of rows: returns whether it
 * is to be asked again.  Without a read stream, it is given one block at a time.
 */
static inline bool
np_heap_continue(NpDealer *dealer)
{
#if PG_VERSION_NUM >= 170000
	return false;
#else
	BlockNumber block = np_dealer_next_block(dealer);

	if (block == InvalidBlockNumber)
	{
		heap_setscanlimits(dealer->scan, 0, 0);
		return false;
	}
	heap_setscanlimits(dealer->scan, block, 1);
	if (np_dealer_peek(dealer) != InvalidBlockNumber)
		np_dealer_prefetch(dealer, np_dealer_peek(dealer));
	return true;
#endif
}

#endif
