/*
 * budget.c
 *	  Whether the server can afford more memory than its queries have asked for.
 *
 * Whoever allocates ahead of need asks here before each step, since limits and
 * neighbours change.  The file cache counts as room, for the kernel gives it up;
 * swap does not.  A limit above our cgroup namespace cannot be seen at all, so
 * nothing that is on by default may run far ahead, whatever is said here.
 */
#include "postgres.h"

#include "memory/budget.h"
#include "os/cgroup.h"
#include "topology.h"
#include "util/size.h"

/* Left for the backends to grow into, in the cgroup and on each node. */
#define SPARE_BYTES (64 * NP_MB)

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

/*
 * What may be allocated now, in ordinary memory or in reserved huge pages.  Those
 * are set aside already, and count only where a cgroup charges them as memory.
 * Reads a few small files.  If nothing can be read, there is no limit.
 */
NpBudget
np_budget(bool reserved_huge_pages)
{
	NpBudget budget = {.bytes = PG_UINT64_MAX};
	NpCgroupLimit room;

	if (!reserved_huge_pages)
		tighten_by_nodes(&budget);
	if ((!reserved_huge_pages || np_cgroup_charges_huge_pages()) &&
		np_cgroup_memory_room(&room))
		tighten(&budget, room.bytes, SPARE_BYTES, room.file);
	return budget;
}

/* For an allocation that cannot spill to another node.  True if we cannot tell. */
bool
np_budget_node_has_room(int node, uint64 bytes)
{
	NpNodeMemory memory;

	return node < 0 || !np_node_memory_read(node, &memory) ||
		   memory.free + memory.file_cache >= bytes + SPARE_BYTES;
}
