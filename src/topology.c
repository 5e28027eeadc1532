/*
 * topology.c
 *	  The machine, and which of its nodes and CPUs this server may use.
 *
 * Each process decides by a private copy, which it inherits from the postmaster.
 * Whoever notices a change publishes a new one under a new generation number.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "os/cgroup.h"
#include "os/cpus.h"
#include "shared.h"
#include "topology.h"

/* Written by the holder of NP_LOCK_CHANGE, under NP_LOCK_STATE. */
typedef struct SharedTopology
{
	pg_atomic_uint32 generation; /* 0 for what the postmaster has */
	NpTopology topology;
} SharedTopology;

NpTopology np_topology;
NpPolicy np_inherited_policy;

static SharedTopology *shared;
static uint32 local_generation;

/* The taskset mask that the server was started with, or else every CPU. */
static NpSet start_mask;

/*
 * The kernel shows only the mask that results from taskset and cpuset together.
 * If the cpuset alone explains it, we are free to grow with the cpuset.
 */
static void
read_start_mask(void)
{
	NpSet possible;

	np_machine_read(&np_topology.machine);
	np_cgroup_cpus(&possible);
	np_set_intersect(&possible, &np_topology.machine.online_cpus);
	if (!np_affinity_get(0, &start_mask))
		start_mask = possible;
	else if (!np_set_is_empty(&possible) && np_set_covers(&start_mask, &possible))
		np_set_fill(&start_mask);
}

void
np_topology_init(void)
{
	read_start_mask();
	(void) np_policy_get(&np_inherited_policy);
	np_topology_read(&np_topology);
}

static void
count_cpus(NpTopology *topology)
{
	const NpMachine *machine = &topology->machine;

	np_set_clear(&topology->cpu_nodes);
	memset(topology->cpu_count, 0, sizeof(topology->cpu_count));
	np_foreach_member (cpu, &topology->allowed_cpus)
	{
		np_set_add(&topology->cpu_nodes, machine->cpu_node[cpu]);
		topology->cpu_count[np_machine_position(machine, machine->cpu_node[cpu])]++;
	}
}

/* Why the node gets no shared memory, or NULL. */
static const char *
classify_node(NpTopology *topology, const NpNode *node, const NpSet *cpuset_nodes)
{
	if (node->memory_total == 0)
		return "no_memory";
	if (!np_set_has(cpuset_nodes, node->id))
		return "outside_cpuset";
	if (np_policy_is_binding(&np_inherited_policy) &&
		!np_set_has(&np_inherited_policy.nodes, node->id))
		return "outside_memory_binding";
	np_set_add(&topology->memory_nodes, node->id);

	if (topology->nodes == NP_INVALID)
		return "invalid_nodes";
	if (topology->nodes == NP_LIST && !np_set_has(&topology->listed, node->id))
		return "not_listed";
	if (topology->nodes == NP_AUTO && !np_set_has(&topology->cpu_nodes, node->id))
		return node->socket < 0 ? "no_cpus" : "no_allowed_cpus";
	np_set_add(&topology->used, node->id);
	return NULL;
}

static void
confine_to_listed_nodes(NpTopology *topology)
{
	NpSet cpus;

	np_machine_cpus(&topology->machine, &topology->listed, &cpus);
	np_set_intersect(&cpus, &topology->allowed_cpus);
	if (np_set_is_empty(&cpus))
		return;
	topology->confined = topology->restricted = true;
	topology->free_mask = topology->allowed_cpus = cpus;
	count_cpus(topology);
}

void
np_topology_read(NpTopology *topology)
{
	NpSet cpuset_nodes;

	memset(topology, 0, sizeof(NpTopology));
	np_machine_read(&topology->machine);
	topology->enabled = np_enabled;
	topology->nodes = np_setting_nodes(&topology->listed);

	topology->free_mask = start_mask;
	topology->restricted = !np_set_has(&start_mask, NP_CPU_LIMIT - 1);
	np_cgroup_cpus(&topology->cpuset_cpus);
	np_set_intersect(&topology->cpuset_cpus, &topology->machine.online_cpus);
	topology->allowed_cpus = topology->cpuset_cpus;
	np_set_intersect(&topology->allowed_cpus, &start_mask);
	count_cpus(topology);

	np_cgroup_nodes(&cpuset_nodes);
	for (int i = 0; i < topology->machine.nnodes; i++)
		topology->skip_reason[i] =
			classify_node(topology, &topology->machine.nodes[i], &cpuset_nodes);

	if (np_enabled && topology->nodes == NP_LIST && !np_set_is_empty(&topology->used))
		confine_to_listed_nodes(topology);
}

/* In anything that a plan or a pin depends on. */
bool
np_topology_differs(const NpTopology *a, const NpTopology *b)
{
	return a->enabled != b->enabled || !np_set_equal(&a->used, &b->used) ||
		   !np_set_equal(&a->memory_nodes, &b->memory_nodes) ||
		   !np_set_equal(&a->cpuset_cpus, &b->cpuset_cpus);
}

static NpFeature
describe_nodes(void)
{
	const char *hint = "Correct numa_placement.nodes and restart; the view numa_nodes "
					   "shows which nodes are usable.";
	NpSet unusable = np_topology.listed;

	np_set_subtract(&unusable, &np_topology.used);
	np_set_subtract(&unusable, &np_topology.cpu_nodes);

	if (np_topology.enabled && np_topology.nodes == NP_INVALID)
		return np_feature(NP_FAILED, "invalid_nodes", hint,
						  "placing nothing, because in numa_placement.nodes %s",
						  np_setting_nodes_problem());
	if (np_topology.enabled && np_topology.nodes == NP_LIST &&
		np_set_is_empty(&np_topology.used))
		return np_feature(
			NP_FAILED, "no_usable_node", hint,
			"placing nothing, because numa_placement.nodes names no usable "
			"node: %s",
			np_set_text(&np_topology.listed).text);
	if (!np_topology_calls_for(np_topology.nodes == NP_LIST ? NP_ON : NP_AUTO))
		return np_topology_idle_reason("nodes", NP_AUTO);
	if (np_topology.confined && !np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_PARTIAL, NP_CALL_SETAFFINITY,
								  "confine the server");
	if (!np_set_is_empty(&unusable))
		return np_feature(NP_PARTIAL, "unusable_nodes", hint,
						  "leaving out unusable nodes %s of numa_placement.nodes",
						  np_set_text(&unusable).text);
	return np_feature(NP_ACTIVE, "ok", NULL, "%s nodes %s",
					  np_topology.confined ? "confined to" : "using",
					  np_set_text(&np_topology.used).text);
}

Size
np_topology_shmem_size(void)
{
	return sizeof(SharedTopology);
}

void
np_topology_shmem_init(void)
{
	/* After a crash, the postmaster's copy is as old as the first start. */
	if (shared != NULL)
		np_topology_read(&np_topology);
	shared = np_shared_allocate("numa_placement topology", np_topology_shmem_size());
	pg_atomic_init_u32(&shared->generation, 0);
	local_generation = 0;
	np_feature_publish(NP_FEATURE_NODES, describe_nodes());
}

void
np_topology_publish(const NpTopology *topology)
{
	np_shared_copy(&shared->topology, topology, sizeof(NpTopology), LW_EXCLUSIVE);
	pg_atomic_fetch_add_u32(&shared->generation, 1);
	(void) np_topology_sync();
	np_feature_publish(NP_FEATURE_NODES, describe_nodes());
}

uint32
np_topology_generation(void)
{
	return pg_atomic_read_u32(&shared->generation);
}

/* Returns whether this process's copy was out of date. */
bool
np_topology_sync(void)
{
	uint32 generation = np_topology_generation();

	if (generation == local_generation)
		return false;
	np_shared_copy(&np_topology, &shared->topology, sizeof(NpTopology), LW_SHARED);
	local_generation = generation;
	return true;
}

/*
 * May anything be placed at all?  "enabled" is asked twice because a reload
 * reaches a busy process late, and the published copy can be first.
 */
bool
np_topology_is_active(void)
{
	return np_enabled && np_topology.enabled && !np_set_is_empty(&np_topology.used);
}

/* Is a setting with this value to be carried out on this machine? */
bool
np_topology_calls_for(int value)
{
	return value != NP_OFF && np_topology_is_active() &&
		   (value != NP_AUTO || np_set_count(&np_topology.used) > 1);
}

/* Why np_topology_calls_for() says no. */
NpFeature
np_topology_idle_reason(const char *setting, int value)
{
	if (!np_enabled || !np_topology.enabled)
		return np_feature(NP_INACTIVE, "disabled", NULL,
						  "numa_placement.enabled is off");
	if (np_topology.machine.nnodes == 0)
		return np_feature(NP_INACTIVE, "no_numa_support", NULL,
						  "/sys/devices/system/node shows no nodes, or more than %d",
						  NP_MAX_NODES);
	if (np_set_is_empty(&np_topology.used))
		return np_feature(NP_INACTIVE, "no_usable_node", NULL, "no node is usable");
	if (value == NP_OFF)
		return np_feature_off(setting);
	return np_feature(NP_INACTIVE, "single_node", NULL,
					  "node %d is the only usable node",
					  np_set_next(&np_topology.used, -1));
}

/* Of those that are allowed. */
int
np_topology_cpu_count(int node)
{
	int position = np_machine_position(&np_topology.machine, node);

	return position < 0 ? 0 : np_topology.cpu_count[position];
}
