/*
 * stats.h
 *	  How often processes were confined or left free, by node.
 */
#ifndef NP_STATS_H
#define NP_STATS_H

#include "datatype/timestamp.h"

/* In the order of numa_placement_stats' columns. */
typedef enum NpCounter
{
	NP_WORKERS_PINNED,
	NP_WORKERS_SPILLED,
	NP_BACKENDS_PINNED,
	NP_BACKENDS_SPILLED,
	NP_FAILURES,
	NP_NUM_COUNTERS
} NpCounter;

extern Size np_stats_shmem_size(void);
extern void np_stats_shmem_init(void);
extern void np_stats_count(int node, NpCounter counter);
extern int64 np_stats_get(int node, NpCounter counter);
extern TimestampTz np_stats_reset_time(void);
extern void np_stats_reset(void);

#endif
