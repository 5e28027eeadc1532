/*
 * huge_pools.h
 *	  The kernel's pools of huge pages.
 */
#ifndef NP_HUGE_POOLS_H
#define NP_HUGE_POOLS_H

#include "lib/stringinfo.h"

#include "util/set.h"

#define NP_MAX_HUGE_SIZES 8

/* In pages. */
typedef struct NpHugePool
{
	uint64 total;
	uint64 free;
	uint64 surplus;
	uint64 reserved; /* of the free ones; known for the whole machine only */
} NpHugePool;

/* NP_NO_NODE stands for the whole machine. */
extern int np_huge_page_sizes(Size sizes[NP_MAX_HUGE_SIZES]);
extern bool np_huge_pool_read(int node, Size page_size, NpHugePool *pool);
extern void np_huge_pool_command(StringInfo command, int node, Size page_size,
								 uint64 pages);

#endif
