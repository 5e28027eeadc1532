/*
 * stats.c
 *	  The counts, by node, that the views of statistics show.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "core/core.h"

/* Anyone writes, without a lock.  Each word is read by itself, so none need agree. */
typedef struct SharedStats
{
	pg_atomic_uint64 reset_time;
	pg_atomic_uint64 counters[NP_NODE_LIMIT][NP_NUM_COUNTERS]; /* by node number */
} SharedStats;

static SharedStats *shared;

static void
start_over(void (*store)(volatile pg_atomic_uint64 *, uint64))
{
	store(&shared->reset_time, GetCurrentTimestamp());
	for (int node = 0; node < NP_NODE_LIMIT; node++)
		for (int counter = 0; counter < NP_NUM_COUNTERS; counter++)
			store(&shared->counters[node][counter], 0);
}

/* In the postmaster.  The counts start at zero, also after a crash. */
void
np_stats_shmem(void)
{
	shared = np_shared_part("stats", sizeof(SharedStats));
	if (shared == NULL)
		return;
	start_over(pg_atomic_init_u64);
}

/* Sets all counts to zero.  One that is raised meanwhile may be lost. */
void
np_stats_reset(void)
{
	start_over(pg_atomic_write_u64);
}

/*
 * Adds to a count; to the first node's if the node is not a real one.  Takes no lock.
 */
void
np_stats_add(int node, NpCounter counter, int amount)
{
	Assert(node < NP_NODE_LIMIT && counter < NP_NUM_COUNTERS);
	if (node < 0)
		node = np_topology.machine.nodes[0].id;
	pg_atomic_fetch_add_u64(&shared->counters[node][counter], amount);
}

/* Adds one. */
void
np_stats_count(int node, NpCounter counter)
{
	np_stats_add(node, counter, 1);
}

/* The count since the last reset.  The node must be a real one. */
int64
np_stats_get(int node, NpCounter counter)
{
	Assert(node >= 0 && node < NP_NODE_LIMIT);
	return (int64) pg_atomic_read_u64(&shared->counters[node][counter]);
}

/* When the counts were last zero. */
TimestampTz
np_stats_reset_time(void)
{
	return (TimestampTz) pg_atomic_read_u64(&shared->reset_time);
}
