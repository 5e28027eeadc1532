/*
 * locate.h
 *	  Asking the kernel where shared pages are, without allocating any.
 */
#ifndef NP_LOCATE_H
#define NP_LOCATE_H

#include "memory/segment.h"
#include "os/pages.h"

typedef struct NpBatch
{
	int count;
	Size offset[NP_BATCH_PAGES];  /* in ascending order */
	bool touched[NP_BATCH_PAGES]; /* the caller knows that the page has been written */
	int node[NP_BATCH_PAGES];
	void *page[NP_BATCH_PAGES]; /* valid while the view is open */
} NpBatch;

/* Appends a byte to ask about.  The batch must have room. */
static inline void
np_batch_add(NpBatch *batch, Size offset, bool touched)
{
	Assert(batch->count < NP_BATCH_PAGES);
	Assert(batch->count == 0 || batch->offset[batch->count - 1] <= offset);
	batch->offset[batch->count] = offset;
	batch->touched[batch->count++] = touched;
}

extern NpView np_batch_open(NpBatch *batch);
extern void np_batch_locate(NpBatch *batch);
extern bool np_range_exists(Size start, Size size);
extern int np_locate_proc(int number);

#endif
