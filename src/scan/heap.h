/*
 * heap.h
 *	  Making the server's heap scan read the blocks that a dealer names.
 *
 * Visibility, pruning, predicate locks and the ring of buffers all remain the
 * heap's own.  This file has all that differs between versions for local scans.
 */
#ifndef NP_HEAP_H
#define NP_HEAP_H

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"

#include "scan/dealer.h"

#if PG_VERSION_NUM >= 180000
#define NP_STREAM_FLAGS (READ_STREAM_SEQUENTIAL | READ_STREAM_USE_BATCHING)
#elif PG_VERSION_NUM >= 170000
#define NP_STREAM_FLAGS READ_STREAM_SEQUENTIAL
#endif

/* Can the Append drop some of its children as it starts or runs? */
static inline bool
np_append_prunes(const Append *append)
{
#if PG_VERSION_NUM >= 180000
	return append->part_prune_index >= 0;
#else
	return append->part_prune_info != NULL;
#endif
}

/* Gives a node the scan slot that a sequential scan has. */
static inline void
np_heap_init_slot(ScanState *node)
{
	Relation table = node->ss_currentRelation;

#if PG_VERSION_NUM >= 190000
	ExecInitScanTupleSlot(node->ps.state, node, RelationGetDescr(table),
						  table_slot_callbacks(table),
						  TTS_FLAG_OBEYS_NOT_NULL_CONSTRAINTS);
#else
	ExecInitScanTupleSlot(node->ps.state, node, RelationGetDescr(table),
						  table_slot_callbacks(table));
#endif
}

/* Begins a scan of the node's whole table, as a serial sequential scan does. */
static inline TableScanDesc
np_heap_begin_alone(ScanState *node)
{
	Snapshot snapshot = node->ps.state->es_snapshot;

#if PG_VERSION_NUM >= 190000
	return table_beginscan(node->ss_currentRelation, snapshot, 0, NULL,
						   ScanRelIsReadOnly(node) ? SO_HINT_REL_READ_ONLY : SO_NONE);
#else
	return table_beginscan(node->ss_currentRelation, snapshot, 0, NULL);
#endif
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
 * Begins a scan that reads the blocks which an attached dealer names.  It begins
 * as a parallel one, and so takes the table's size from the leader, and opens no
 * file.  The dealer sees to synchronized scans, for all processes.
 */
static inline TableScanDesc
np_heap_begin_dealt(ScanState *node, NpDealer *dealer)
{
	ParallelBlockTableScanDescData size = {.phs_nblocks = np_dealer_blocks(dealer)};
	uint32 flags = SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE;
	HeapScanDesc scan;

#if PG_VERSION_NUM >= 190000
	if (ScanRelIsReadOnly(node))
		flags |= SO_HINT_REL_READ_ONLY;
#endif
	dealer->scan = heap_beginscan(node->ss_currentRelation, node->ps.state->es_snapshot,
								  0, NULL, &size.base, flags);
	scan = (HeapScanDesc) dealer->scan;
	scan->rs_base.rs_parallel = NULL;

#if PG_VERSION_NUM >= 170000
	read_stream_end(scan->rs_read_stream);
	scan->rs_read_stream = read_stream_begin_relation(
		NP_STREAM_FLAGS, scan->rs_strategy, scan->rs_base.rs_rd, MAIN_FORKNUM,
		np_heap_stream_next, dealer, 0);
#else
	heap_setscanlimits(&scan->rs_base, 0, 0);
#endif
	return &scan->rs_base;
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
