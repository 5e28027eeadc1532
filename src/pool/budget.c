/*
 * budget.c
 *	  Whether the server can afford more memory than its queries have asked for.
 *
 * Whoever allocates ahead of need asks here before each step, since limits and
 * neighbours change.  The file cache counts as room, for the kernel gives it up;
 * swap does not.  A limit above our cgroup namespace cannot be seen at all, so
 * nothing that is on by default may run far ahead of the pool's use.
 */
#include "postgres.h"

#include "pool/pool.h"

/* Left for the backends to grow into, in the cgroup and on each node. */
#define SPARE_BYTES (64 * NP_MB)

/* Lowers the budget to the room under this limit, less what is to stay spare. */
static void
tighten(NpBudget *budget, uint64 room, uint64 spare, const char *limit)
{
	room -= Min(room, spare);
	if (room >= budget->bytes)
		return;
	budget->bytes = room;
	strlcpy(budget->limit, limit, sizeof(budget->limit));
}

static void
tighten_by_nodes(NpBudget *budget)
{
	uint64 room = 0;
	int count = 0;
	NpNodeMemory memory;

	np_foreach_member (node, &np_topology.memory_nodes)
	{
		if (np_node_memory_read(node, &memory))
		{
			room += memory.free + memory.file_cache;
			count++;
		}
	}
	if (count > 0)
		tighten(budget, room, SPARE_BYTES * count, "the memory of the nodes");
	else if (np_kernel_value_read(NP_KERNEL_MEMORY_AVAILABLE, &room))
		tighten(budget, room, SPARE_BYTES, "the memory of the machine");
}

/* Does a cgroup's limit on memory apply to this kind of pages? */
static bool
counts_as_memory(bool reserved_huge_pages)
{
	return !reserved_huge_pages || np_cgroup_charges_huge_pages();
}

/*
 * What may be allocated now, in ordinary memory or in the segment's reserved huge
 * pages.  Those are set aside already, so only a cgroup can withhold them.
 * Reads a few small files.  If nothing can be read, there is no limit.
 */
NpBudget
np_budget(bool reserved_huge_pages)
{
	NpBudget budget = {.bytes = PG_UINT64_MAX};
	NpCgroupLimit room;
	NpCgroupShortfall shortfall;

	/* If a cgroup allows fewer than are reserved, each huge page risks SIGBUS. */
	if (!reserved_huge_pages)
		tighten_by_nodes(&budget);
	else if (np_budget_lacks_huge_pages(&shortfall))
		tighten(&budget, 0, 0, shortfall.limit.file);
	if (counts_as_memory(reserved_huge_pages) && np_cgroup_memory_room(&room))
		tighten(&budget, room.bytes, SPARE_BYTES, room.file);
	return budget;
}

/*
 * Is the segment on reserved huge pages, and does a cgroup allow fewer than it and
 * its neighbours have reserved?  The kernel enforces that at first touch, with SIGBUS,
 * long after the start.
 */
bool
np_budget_lacks_huge_pages(NpCgroupShortfall *shortfall)
{
	return np_segment.hugetlb &&
		   np_cgroup_lacks_huge_pages(np_segment.page_size, np_segment.layout.size,
									  true, shortfall);
}

/* Is a limit too low for all of the segment, whatever else is freed?  Then gives it. */
bool
np_budget_excludes_segment(NpCgroupLimit *limit)
{
	NpCgroupShortfall shortfall;

	if (np_budget_lacks_huge_pages(&shortfall))
	{
		*limit = shortfall.limit;
		return true;
	}
	return counts_as_memory(np_segment.hugetlb) && np_cgroup_memory_limit(limit) &&
		   limit->bytes < np_segment.layout.size + SPARE_BYTES;
}

/*
 * Is all of the segment the server's already, so that allocating it early takes nothing
 * from anyone?  That holds for reserved huge pages, unless they count against a limit
 * on memory, which may be lowered later, or a limit on them may be hidden from us.
 */
bool
np_budget_segment_is_set_aside(void)
{
	return !counts_as_memory(np_segment.hugetlb) &&
		   !np_cgroup_may_hide_limits("hugetlb");
}

/* For an allocation that cannot overflow to another node.  True if we cannot tell. */
bool
np_budget_node_has_room(int node, uint64 bytes)
{
	NpNodeMemory memory;

	return node < 0 || !np_node_memory_read(node, &memory) ||
		   memory.free + memory.file_cache >= bytes + SPARE_BYTES;
}

/* The same for one that can: the kernel would rather overflow than drop file cache. */
bool
np_budget_node_has_free(int node, uint64 bytes)
{
	NpNodeMemory memory;

	return node < 0 || !np_node_memory_read(node, &memory) ||
		   memory.free >= bytes + SPARE_BYTES;
}

/*
 * May so much of the segment be moved to the node?  Where no reserved huge page is
 * spare, the kernel makes one of ordinary memory.
 */
bool
np_budget_node_takes_pages(int node, uint64 bytes)
{
	NpHugePool pool;
	NpHugePool all;

	return (np_segment.hugetlb &&
			np_huge_pool_read(node, np_segment.page_size, &pool) &&
			np_huge_pool_read(NP_NO_NODE, np_segment.page_size, &all) &&
			pool.free > 0 && all.free > all.reserved) ||
		   np_budget_node_has_room(node, bytes);
}
