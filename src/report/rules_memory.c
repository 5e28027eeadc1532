/*
 * rules_memory.c
 *	  The rules of the advice on where the pool lies, and on memory that runs short.
 */
#include "postgres.h"

#include <math.h>

#include "report/report.h"

/* By how much of the pool a node may exceed its fair share. */
#define SHARE_SLACK 0.15

/* Parts of a node's memory: with less it is full, and with more it has room. */
#define FULL_BELOW 0.1
#define ROOM_ABOVE 0.3

/* The planned share.  Without a plan: an equal one, or more for a large node. */
static double
fair_share(const NpFacts *facts, const NpNodeFacts *node)
{
	uint64 all_memory = 0;

	if (facts->pool.placed)
		return np_ratio(node->planned, facts->pool.size);
	np_foreach_node_of (other, facts)
		all_memory += other->memory;
	return fmax(1.0 / facts->nnodes, np_ratio(node->memory, all_memory));
}

/* Of all the nodes in use, less their huge pages.  0 if one could not be read. */
static uint64
nodes_memory(const NpFacts *facts)
{
	uint64 sum = 0;

	np_foreach_node_of (node, facts)
	{
		if (node->memory == 0)
			return 0;
		sum += np_small_memory(node);
	}
	return sum;
}

/*
 * Can no placement keep the pool on the nodes in use?  A list of nodes binds only
 * while the extension is enabled, and reserved huge pages have rules of their own.
 */
static bool
exceeds_nodes(const NpFacts *facts)
{
	uint64 memory = nodes_memory(facts);

	return memory > 0 && facts->pool.size > memory && !facts->segment.huge &&
		   (facts->settings.enabled || !facts->settings.nodes_listed);
}

/* Makes shared_buffers this small.  "alternative" continues "or", or is NULL. */
static const char *
shrink_pool(uint64 bytes, const char *alternative)
{
	return psprintf("ALTER SYSTEM SET shared_buffers = '" UINT64_FORMAT
					"MB'; -- %s%s%sthen restart the server",
					Max(bytes / NP_MB, 1), alternative != NULL ? "or " : "",
					alternative != NULL ? alternative : "",
					alternative != NULL ? "; " : "");
}

/* A node holds much more than its share of the buffers in use. */
static void
lopsided_pool(const NpFacts *facts, NpFindings *findings)
{
	const NpPoolFacts *pool = &facts->pool;
	double used = (double) pool->used;
	const NpNodeFacts *worst = NULL;
	double worst_excess;

	/* Misplaced buffers would be the cause, and have a finding of their own. */
	if (facts->nnodes < 2 || pool->homed || exceeds_nodes(facts) ||
		pool->used < 64 * NP_MB || np_misplacement_matters(&pool->survey))
		return;

	/* Allow for one whole stripe or page, and for four standard deviations. */
	worst_excess = SHARE_SLACK * used +
				   (double) Max(pool->stripe_size, pool->survey.page_size) +
				   2 * sqrt(used * (double) pool->survey.sample_size);
	np_foreach_node_of (node, facts)
	{
		double excess = (double) node->used - fair_share(facts, node) * used;

		if (excess > worst_excess)
		{
			worst = node;
			worst_excess = excess;
		}
	}
	if (worst != NULL)
		np_found(
			findings, np_remedy_place_pool(facts),
			"node %d holds %.0f%% of the %s of buffers in use, and its fair share is %.0f%%",
			worst->id, round(100 * np_ratio(worst->used, pool->used)),
			np_pretty(pool->used), round(100 * fair_share(facts, worst)));
}

/*
 * Many buffers are not where the plan has them.  No move helps a pool that is too
 * large.
 */
static void
misplaced_buffers(const NpFacts *facts, NpFindings *findings)
{
	const NpFeature *fault = np_off_plan_fault(facts);

	if (fault != NULL && np_misplacement_matters(&facts->pool.survey) &&
		!exceeds_nodes(facts))
		np_found(findings, np_remedy_place_pool(facts), "%s", fault->reason);
}

/* The pool overflows whatever the plan.  The other nodes may be meant for others. */
static void
pool_exceeds_nodes(const NpFacts *facts, NpFindings *findings)
{
	uint64 memory = nodes_memory(facts);
	bool listed = facts->settings.nodes_listed;

	if (!exceeds_nodes(facts))
		return;
	np_found(
		findings,
		shrink_pool(memory / 2, listed ? "add nodes to numa_placement.nodes" : NULL),
		"the buffer pool takes %s, but the nodes %s have only %s",
		np_pretty(facts->pool.size),
		listed ? "in numa_placement.nodes" : "that the server can use",
		np_pretty(memory));
}

/*
 * Never swapoff, which takes everyone's pages back at once.  Where memory is short
 * the pool must shrink, but by half at most, since the shortage may pass.
 */
static const char *
stop_swapping(const NpFacts *facts)
{
	const NpPoolFacts *pool = &facts->pool;
	uint64 room = facts->kernel.memory_room;

	if (room < pool->swapped)
		return shrink_pool(
			Max((pool->used + pool->unlocated + room) / 4 * 3, pool->size / 2),
			"give the server more memory");
	if (facts->kernel.swappiness > 1)
		return "sysctl -w vm.swappiness=1 # there is room, and buffers come back as "
			   "they are used";
	return "There is room again, and buffers come back as they are used. If this "
		   "recurs, reserve huge pages, which are never swapped out.";
}

/* A hit in the pool costs a read from disk. */
static void
pool_swapped_out(const NpFacts *facts, NpFindings *findings)
{
	const NpPoolFacts *pool = &facts->pool;
	uint64 in_use = pool->used + pool->unlocated + pool->swapped;

	if (pool->swapped < Max(in_use / 10, 16 * NP_MB) ||
		pool->swapped < 10 * pool->survey.sample_size)
		return;
	np_found(findings, stop_swapping(facts),
			 "%s of the %s of buffers in use are swapped out", np_pretty(pool->swapped),
			 np_pretty(in_use));
}

/* Reserved huge pages count against this limit only under memory_hugetlb_accounting. */
static void
cgroup_memory_limit(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	const char *file = kernel->memory_limit_file;
	uint64 size = facts->segment.size;

	if ((facts->segment.huge && !kernel->limit_counts_huge_pages) || file == NULL ||
		kernel->memory_limit >= size)
		return;
	np_found(
		findings,
		file[0] == '/' ?
			psprintf("echo " UINT64_FORMAT " > \"%s\" # or lower shared_buffers",
					 2 * size, file) :
			psprintf("Raise the limit on the cgroup that holds this container to %s, "
					 "or lower shared_buffers.",
					 np_pretty(2 * size)),
		"shared memory takes %s, but %s allows only %s, so the server will swap "
		"or be %s as its buffers fill",
		np_pretty(size), file, np_pretty(kernel->memory_limit),
		strstr(file, "/memory.high") != NULL ? "throttled" : "killed");
}

static uint64
free_memory(const NpNodeFacts *node)
{
	return node->free;
}

static uint64
available_memory(const NpNodeFacts *node)
{
	return node->free + node->file_cache;
}

/* Is the node full by this measure, while another has room for a node of its size? */
static bool
is_full_alone(const NpFacts *facts, const NpNodeFacts *node,
			  uint64 (*room)(const NpNodeFacts *))
{
	if (node->memory == 0 || np_ratio(room(node), np_small_memory(node)) >= FULL_BELOW)
		return false;
	np_foreach_node_of (other, facts)
		if (np_ratio(room(other), Max(np_small_memory(other), np_small_memory(node))) >
			ROOM_ABOVE)
			return true;
	return false;
}

/* Weights that give each node its part of the room that there is for the pool. */
static const char *
weights_by_room(const NpFacts *facts)
{
	uint64 all_room = 0;
	StringInfoData list;

	np_foreach_node_of (node, facts)
		all_room += available_memory(node) + node->resident;
	initStringInfo(&list);
	np_foreach_node_of (node, facts)
		appendStringInfo(
			&list, "%s%d:" UINT64_FORMAT, list.len > 0 ? "," : "", node->id,
			np_divide_up(100 * (available_memory(node) + node->resident), all_room));
	return psprintf(
		"ALTER SYSTEM SET numa_placement.weights = '%s'; -- then restart the server",
		list.data);
}

/* The hint for a full node, by how much the pool is to blame. */
static const char *
relieve_node(const NpFacts *facts, const NpNodeFacts *node)
{
	if (facts->segment.huge ||
		np_ratio(node->resident, np_small_memory(node)) < FULL_BELOW)
		return "numastat -m # the buffer pool is not the cause; this shows what is";
	if (exceeds_nodes(facts))
		return NP_FOLLOW "pool_exceeds_nodes.";
	if (!facts->pool.placed || !facts->settings.enabled ||
		np_ratio(node->resident, facts->pool.size) >
			fair_share(facts, node) + SHARE_SLACK)
		return np_remedy_place_pool(facts);
	return weights_by_room(facts);
}

/* One node is full of what the kernel cannot drop, while another has room. */
static void
node_low_on_memory(const NpFacts *facts, NpFindings *findings)
{
	np_foreach_node_of (node, facts)
		if (is_full_alone(facts, node, available_memory))
			np_found(
				findings, relieve_node(facts, node),
				"node %d has %s of %s free or in the file cache, while another node "
				"has room; it holds %s of buffers",
				node->id, np_pretty(available_memory(node)),
				np_pretty(np_small_memory(node)), np_pretty(node->resident));
}

/* The cache is worth having, so only what a bulk reader has left there is dropped. */
static void
node_full_of_file_cache(const NpFacts *facts, NpFindings *findings)
{
	const char *hint = psprintf(
		"Run backups and other large readers under numactl --interleave=all. To drop "
		"one of their files from the cache, run: dd if=FILE iflag=nocache count=0.%s",
		facts->kernel.runs_interleaved ?
			"" :
			" If the server's own reads fill the node, numa_placement.process_memory = "
			"interleave spreads them, and its private memory too.");

	np_foreach_node_of (node, facts)
		if (node->file_cache > np_small_memory(node) / 2 &&
			is_full_alone(facts, node, free_memory))
			np_found(findings, hint,
					 "the file cache takes %s of node %d and leaves %s free, so memory "
					 "that is meant for that node comes from another",
					 np_pretty(node->file_cache), node->id, np_pretty(node->free));
}

const NpRule np_rules_memory[] = {
	{"lopsided_pool", lopsided_pool, NP_SEVERITY_WARNING},
	{"misplaced_buffers", misplaced_buffers, NP_SEVERITY_WARNING, NP_REASON_OFF_PLAN},
	{"pool_exceeds_nodes", pool_exceeds_nodes, NP_SEVERITY_WARNING, NP_REASON_OFF_PLAN},
	{"pool_swapped_out", pool_swapped_out, NP_SEVERITY_WARNING},
	{"cgroup_memory_limit", cgroup_memory_limit, NP_SEVERITY_CRITICAL,
	 NP_REASON_CGROUP_LIMIT},
	{"node_low_on_memory", node_low_on_memory, NP_SEVERITY_WARNING},
	{"node_full_of_file_cache", node_full_of_file_cache, NP_SEVERITY_NOTICE},
	{NULL},
};
