/*
 * stats.c
 *	  Counts of pins, by node.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "process/stats.h"
#include "shared.h"
#include "topology.h"

/* Anyone writes; no lock is needed. */
typedef struct SharedStats
{
	pg_atomic_uint64 reset_time;
	pg_atomic_uint64 counters[NP_NODE_LIMIT][NP_NUM_COUNTERS]; /* by node number */
} SharedStats;

static SharedStats *shared;

Size
np_stats_shmem_size(void)
{
	return sizeof(SharedStats);
}

static void
start_over(void (*store)(volatile pg_atomic_uint64 *, uint64))
{
	store(&shared->reset_time, GetCurrentTimestamp());
	for (int node = 0; node < NP_NODE_LIMIT; node++)
		for (int counter = 0; counter < NP_NUM_COUNTERS; counter++)
			store(&shared->counters[node][counter], 0);
}

void
np_stats_shmem_init(void)
{
	shared = np_shared_allocate("numa_placement stats", np_stats_shmem_size());
	start_over(pg_atomic_init_u64);
}

void
np_stats_reset(void)
{
	start_over(pg_atomic_write_u64);
}

/* What belongs to no node is booked on the first. */
void
np_stats_count(int node, NpCounter counter)
{
	if (node < 0)
		node = np_topology.machine.nodes[0].id;
	pg_atomic_fetch_add_u64(&shared->counters[node][counter], 1);
}

int64
np_stats_get(int node, NpCounter counter)
{
	return (int64) pg_atomic_read_u64(&shared->counters[node][counter]);
}

TimestampTz
np_stats_reset_time(void)
{
	return (TimestampTz) pg_atomic_read_u64(&shared->reset_time);
}
