/*
 * locate.h
 *	  Asking the kernel where shared pages are, without allocating any.
 */
#ifndef NP_LOCATE_H
#define NP_LOCATE_H

#include "memory/segment.h"
#include "os/pages.h"

/* Beside NP_PAGE_ABSENT and NP_PAGE_UNKNOWN: nothing shows that the page exists. */
#define NP_PAGE_UNPROVEN (-3)

typedef struct NpBatch
{
	int count;
	Size offset[NP_BATCH_PAGES];  /* in ascending order */
	bool touched[NP_BATCH_PAGES]; /* the caller knows that the page has been written */
	int node[NP_BATCH_PAGES];
	void *page[NP_BATCH_PAGES]; /* valid while the view is open */
} NpBatch;

static inline void
np_batch_add(NpBatch *batch, Size offset, bool touched)
{
	batch->offset[batch->count] = offset;
	batch->touched[batch->count++] = touched;
}

extern NpView np_batch_open(NpBatch *batch);
extern void np_batch_locate(NpBatch *batch);
extern int np_locate_proc(int slot);

#endif
