/*
 * rules_memory.c
 *	  The rules of the advice on memory that runs short.
 */
#include "postgres.h"

#include "report/report.h"

/* Parts of a node's memory: with less it is full, and with more it has room. */
#define FULL_BELOW 0.1
#define ROOM_ABOVE 0.3

/* Reserved huge pages count against this limit only under memory_hugetlb_accounting. */
void
np_rule_cgroup_memory_limit(const NpFacts *facts, NpFindings *findings)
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
	findings->explained[NP_REASON_CGROUP_LIMIT] = true;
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

/* Is the node full by this measure, while another has room even for a node of its size?
 */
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

static const char *
relieve_node(const NpFacts *facts, const NpNodeFacts *node)
{
	if (facts->segment.huge ||
		np_ratio(node->resident, np_small_memory(node)) < FULL_BELOW)
		return "numastat -m # the buffer pool is not the cause; this shows what is";
	if (np_pool_exceeds_nodes(facts))
		return "Follow the hint of pool_exceeds_nodes.";
	if (!facts->pool.placed || !facts->settings.enabled ||
		np_ratio(node->resident, facts->pool.size) >
			np_fair_share(facts, node) + NP_SHARE_SLACK)
		return np_remedy_place_pool(facts);
	return weights_by_room(facts);
}

/* One node is full of what the kernel cannot drop, while another has room. */
void
np_rule_node_low_on_memory(const NpFacts *facts, NpFindings *findings)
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
void
np_rule_node_full_of_file_cache(const NpFacts *facts, NpFindings *findings)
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
