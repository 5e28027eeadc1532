/*
 * machine.c
 *	  The machine's nodes and the kernel's settings for them.
 *
 * These come from sysfs and not from libnuma, which reads them once and would
 * miss later changes, and which may not be loadable when they are needed.
 *
 * A node's list has only its online CPUs.  /sys/devices/system/cpu/online is not
 * asked: in a container, lxcfs makes up one that reflects the CPU quota.
 */
#include "postgres.h"

#include <unistd.h>

#include "os/os.h"

#define NODE_FILE(node, name)                                                          \
	np_path("/sys/devices/system/node/node%d/" name, node).text

/* Reads the node's CPUs and socket.  This and the next two return a set of NpGap. */
static int
read_cpus(NpMachine *machine, NpNode *node)
{
	NpSet cpus;
	uint64 socket;

	node->socket = NP_NO_SOCKET;
	node->cpus_of = node->id;
	if (!np_read_list(NODE_FILE(node->id, "cpulist"), NULL, NP_CPU_LIMIT, &cpus))
		return NP_GAP_NODE_CPUS;
	np_foreach_member (cpu, &cpus)
	{
		if (np_set_has(&machine->online_cpus, cpu))
		{
			np_set_add(&machine->shared_cpus, cpu);
			node->cpus_of = machine->cpu_node[cpu];
			continue;
		}
		np_set_add(&machine->online_cpus, cpu);
		machine->cpu_node[cpu] = (int16) node->id;
		machine->ncpus = Max(machine->ncpus, cpu + 1);
	}
	if (np_set_is_empty(&cpus))
		return 0;
	if (!np_read_number(
			np_path("/sys/devices/system/cpu/cpu%d/topology/physical_package_id",
					np_set_first(&cpus))
				.text,
			&socket))
		return NP_GAP_SOCKETS;
	node->socket = (int) Min(socket, PG_INT32_MAX);
	return 0;
}

static int
read_distances(NpNode *node)
{
	char line[4 * NP_MAX_NODES + 1];
	uint64 distances[NP_MAX_NODES];
	int count = 0;

	if (np_read_line(NODE_FILE(node->id, "distance"), line, sizeof(line)))
		count = np_parse_numbers(line, distances, NP_MAX_NODES);
	for (int i = 0; i < count; i++)
		node->distance[i] = (uint8) Min(distances[i], PG_UINT8_MAX);
	return count > 0 ? 0 : NP_GAP_DISTANCES;
}

/* Finds each CPU's core.  Where sysfs does not tell, a CPU is a core of its own. */
static int
read_cores(NpMachine *machine)
{
	NpSet unread = machine->online_cpus;
	int gaps = 0;

	np_foreach_member (cpu, &unread)
	{
		NpPath path =
			np_path("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
		NpSet threads;

		machine->cpu_core[cpu] = (int16) cpu;
		if (!np_read_list(path.text, NULL, NP_CPU_LIMIT, &threads))
		{
			gaps = NP_GAP_CORES;
			continue;
		}
		np_set_intersect(&threads, &unread);
		np_foreach_member (thread, &threads)
			machine->cpu_core[thread] = (int16) cpu;
		np_set_subtract(&unread, &threads);
	}
	return gaps;
}

/*
 * Reads the machine as it is now, and returns the set of NpGap for what it could not
 * read.  At worst the machine has no nodes.
 */
int
np_machine_read(NpMachine *machine)
{
	NpSet nodes;
	int gaps = 0;

	memset(machine, 0, sizeof(NpMachine));
	if (!np_read_list("/sys/devices/system/node/online", NULL, NP_NODE_LIMIT, &nodes) ||
		np_set_count(&nodes) > NP_MAX_NODES)
		return NP_GAP_NODES;

	np_foreach_member (id, &nodes)
	{
		NpNode *node = &machine->nodes[machine->nnodes++];

		node->id = id;
		if (!np_read_field(NODE_FILE(id, "meminfo"), "MemTotal", &node->memory_total))
			gaps |= NP_GAP_NODE_MEMORY;
		gaps |= read_cpus(machine, node);
		gaps |= read_distances(node);
	}
	return gaps | read_cores(machine);
}

/* Where the node is in machine->nodes, or NP_NO_POSITION. */
int
np_machine_position(const NpMachine *machine, int node)
{
	for (int i = 0; i < machine->nnodes; i++)
		if (machine->nodes[i].id == node)
			return i;
	return NP_NO_POSITION;
}

/* The CPU's node.  NP_NO_NODE if it is offline or has several, and for NP_NO_CPU. */
int
np_machine_cpu_node(const NpMachine *machine, int cpu)
{
	if (!np_set_has(&machine->online_cpus, cpu) ||
		np_set_has(&machine->shared_cpus, cpu))
		return NP_NO_NODE;
	return machine->cpu_node[cpu];
}

/* The online CPUs of these nodes, with those that they share with others. */
void
np_machine_cpus(const NpMachine *machine, const NpSet *nodes, NpSet *cpus)
{
	NpSet owners = {{0}};

	for (int i = 0; i < machine->nnodes; i++)
		if (np_set_has(nodes, machine->nodes[i].id))
			np_set_add(&owners, machine->nodes[i].cpus_of);
	np_set_clear(cpus);
	np_foreach_member (cpu, &machine->online_cpus)
		if (np_set_has(&owners, machine->cpu_node[cpu]))
			np_set_add(cpus, cpu);
}

/* Reads a node's memory as it is now; false if some figure is missing. */
bool
np_node_memory_read(int node, NpNodeMemory *memory)
{
	static const char *const keys[] = {"MemTotal", "MemFree", "Active(file)",
									   "Inactive(file)"};
	uint64 values[lengthof(keys)];
	bool found =
		np_read_fields(NODE_FILE(node, "meminfo"), lengthof(keys), keys, values);

	*memory = (NpNodeMemory){values[0], values[1], values[2] + values[3]};
	return found;
}

/*
 * How many pages the node has given out since boot that were meant for it, and how
 * many that were meant for another.  False if the kernel does not say.
 */
bool
np_node_allocations_read(int node, uint64 *hits, uint64 *misses)
{
	static const char *const keys[] = {"numa_hit", "numa_miss"};
	uint64 values[lengthof(keys)];
	bool found =
		np_read_fields(NODE_FILE(node, "numastat"), lengthof(keys), keys, values);

	*hits = values[0];
	*misses = values[1];
	return found;
}

/* Reads the value as it is now; false if this kernel does not show it. */
bool
np_kernel_value_read(NpKernelValue which, uint64 *value)
{
	static const struct
	{
		const char *path;
		const char *key; /* NULL if the file has only the value */
	} sources[] = {
		[NP_KERNEL_NUMA_BALANCING] = {"/proc/sys/kernel/numa_balancing"},
		[NP_KERNEL_BALANCING_FAULTS] = {"/proc/vmstat", "numa_hint_faults"},
		[NP_KERNEL_BALANCING_MOVES] = {"/proc/vmstat", "numa_pages_migrated"},
		[NP_KERNEL_ZONE_RECLAIM_MODE] = {"/proc/sys/vm/zone_reclaim_mode"},
		[NP_KERNEL_SWAPPINESS] = {"/proc/sys/vm/swappiness"},
		[NP_KERNEL_SWAP_SPACE] = {"/proc/meminfo", "SwapTotal"},
		[NP_KERNEL_MEMORY_AVAILABLE] = {"/proc/meminfo", "MemAvailable"},
		[NP_KERNEL_PAGE_TABLES] = {"/proc/meminfo", "PageTables"},
		[NP_KERNEL_HUGE_PAGE_SIZE] = {"/proc/meminfo", "Hugepagesize"},
	};

	return sources[which].key != NULL ?
			   np_read_field(sources[which].path, sources[which].key, value) :
			   np_read_number(sources[which].path, value);
}

/*
 * The kernel's pools of huge pages.
 */

/* The path of one of a pool's files. */
NpPath
np_huge_pool_file(int node, Size page_size, const char *name)
{
	NpPath parent = node == NP_NO_NODE ?
						np_path("/sys/kernel/mm") :
						np_path("/sys/devices/system/node/node%d", node);

	return np_path("%s/hugepages/hugepages-%zukB/%s", parent.text, page_size / 1024,
				   name);
}

/* The sizes that the kernel offers, smallest first.  All are powers of two. */
int
np_huge_page_sizes(Size sizes[NP_MAX_HUGE_SIZES])
{
	int count = 0;

	for (uint64 size = 16 * NP_KB; size <= Min(16 * NP_GB, SIZE_MAX); size *= 2)
		if (count < NP_MAX_HUGE_SIZES &&
			access(np_huge_pool_file(NP_NO_NODE, size, "").text, F_OK) == 0)
			sizes[count++] = size;
	return count;
}

/* Reads one pool.  After a failure, errno is ENOENT if there is none of this size. */
bool
np_huge_pool_read(int node, Size page_size, NpHugePool *pool)
{
	memset(pool, 0, sizeof(NpHugePool));
	return np_read_number(np_huge_pool_file(node, page_size, "nr_hugepages").text,
						  &pool->total) &&
		   np_read_number(np_huge_pool_file(node, page_size, "free_hugepages").text,
						  &pool->free) &&
		   np_read_number(np_huge_pool_file(node, page_size, "surplus_hugepages").text,
						  &pool->surplus) &&
		   (node != NP_NO_NODE ||
			np_read_number(np_huge_pool_file(node, page_size, "resv_hugepages").text,
						   &pool->reserved));
}
