/*
 * tolerance.h
 *	  How much of the buffer pool may be off its planned node.
 */
#ifndef NP_TOLERANCE_H
#define NP_TOLERANCE_H

#include "util/size.h"

/* The result of a survey of the pool, in bytes. */
typedef struct NpMisplacement
{
	uint64 resident;
	uint64 misplaced;	/* the part of that which is not on its planned node */
	uint64 page_size;	/* the unit in which the kernel allocates the pool */
	uint64 sample_size; /* how much of the pool one sampled buffer stands for */
	uint64 pool_size;
} NpMisplacement;

/*
 * Is enough misplaced to be worth a rebalance?  Both the status and the advice ask
 * here.  Two stray pages do not count, nor does what rests on a few samples, nor
 * a small amount unless the pool is small too.
 */
static inline bool
np_misplacement_matters(const NpMisplacement *pool)
{
	return pool->misplaced >= pool->resident / 20 + 2 * pool->page_size &&
		   pool->misplaced >= Min(16 * NP_MB, pool->pool_size / 8) &&
		   pool->misplaced >= 10 * pool->sample_size;
}

#endif
