/*
 * topology.c
 *	  The machine, and which of its nodes and CPUs this server may use.
 *
 * Each process decides by a private copy, which it inherits from the postmaster.
 * Whoever notices a change publishes a new one under a new generation number.
 *
 * The server's cpuset is the postmaster's, whoever reads it.  A single process may
 * have been moved to another.
 *
 * A file that cannot be read must not pass for a node or CPU that has come or gone.  So
 * a reading replaces what is known only if it lacks nothing that the last one had, and
 * if a second reading agrees with it.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "core/core.h"

/*
 * Written by the follower (control/changes.c), under NP_LOCK_STATE.  The generation is
 * raised after that, and read before the lock is taken, which is the barrier.  So a
 * copy is never older than the generation that goes with it.
 */
typedef struct SharedTopology
{
	pg_atomic_uint32 generation; /* 0 for what the postmaster has */
	NpTopology topology;
} SharedTopology;

/* How often the kernel is asked for two readings that agree. */
#define MAX_READINGS 4

NpTopology np_topology;
NpPolicy np_inherited_policy;

static SharedTopology *shared;
static uint32 local_generation;

/* The taskset mask that the server was started with, or else every CPU. */
static NpSet start_mask;

/*
 * Makes a reading, which is a topology with only what the kernel says: the machine, the
 * cpuset and the gaps.  Its start_mask is the postmaster's mask as it is now.
 */
static void
read_once(NpTopology *reading)
{
	memset(reading, 0, sizeof(NpTopology));
	reading->gaps = np_machine_read(&reading->machine);
	if (!np_cgroup_server_cpus(&reading->cpuset_cpus))
		reading->gaps |= NP_GAP_CPUSET_CPUS;
	if (!np_cgroup_server_nodes(&reading->cpuset_nodes))
		reading->gaps |= NP_GAP_CPUSET_NODES;
	if (!np_cpu_mask_get(PostmasterPid, &reading->start_mask))
		reading->gaps |= NP_GAP_MASK;

	/* In a container the files may be another cgroup's, so the mask overrules them. */
	np_foreach_member (cpu, &reading->start_mask)
		np_set_add(&reading->cpuset_cpus, cpu);
	np_set_intersect(&reading->cpuset_cpus, &reading->machine.online_cpus);
}

/* Have they the same machine, cpuset and gaps? */
static bool
readings_agree(const NpTopology *a, const NpTopology *b)
{
	/* Every reading starts out zeroed, so the padding is equal too. */
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	return memcmp(&a->machine, &b->machine, sizeof(NpMachine)) == 0 &&
		   a->gaps == b->gaps && np_set_equal(&a->cpuset_cpus, &b->cpuset_cpus) &&
		   np_set_equal(&a->cpuset_nodes, &b->cpuset_nodes);
}

/*
 * A reading to go by, which lasts until the next call; or np_topology, if what that
 * says of the machine must stand.  While that has no nodes, any reading will do.
 */
static const NpTopology *
read_reliably(void)
{
	static NpTopology readings[2];
	bool has_nodes = np_topology.machine.nnodes > 0;
	NpTopology *reading = NULL;
	bool agreed = false;

	for (int i = 0; i < MAX_READINGS && !agreed; i++)
	{
		reading = &readings[i % 2];
		read_once(reading);
		agreed = (has_nodes && readings_agree(reading, &np_topology)) ||
				 (i > 0 && readings_agree(&readings[0], &readings[1]) &&
				  np_set_equal(&readings[0].start_mask, &readings[1].start_mask));
	}
	if (!has_nodes || (agreed && (reading->gaps & ~np_topology.gaps) == 0))
		return reading;
	return &np_topology;
}

/*
 * The kernel shows only the mask that results from taskset and cpuset together.
 * If the cpuset alone explains it, we are free to grow with the cpuset.
 */
static void
note_start_mask(const NpTopology *reading)
{
	const NpSet *possible = &reading->cpuset_cpus;

	start_mask = reading->gaps & NP_GAP_MASK ? *possible : reading->start_mask;
	if (!(reading->gaps & NP_GAP_MASK) && !np_set_is_empty(possible) &&
		np_set_covers(&start_mask, possible))
		np_set_fill(&start_mask);
}

/* Works out cpu_nodes, and each node's CPUs and cores, from allowed_cpus. */
static void
count_cpus(NpTopology *topology)
{
	const NpMachine *machine = &topology->machine;
	NpSet cores = {{0}};

	np_set_clear(&topology->cpu_nodes);
	memset(topology->core_count, 0, sizeof(topology->core_count));
	memset(topology->cpu_count, 0, sizeof(topology->cpu_count));
	np_foreach_member (cpu, &topology->allowed_cpus)
	{
		int node = np_machine_cpu_node(machine, cpu);
		int position = np_machine_position(machine, node);

		if (node == NP_NO_NODE)
			continue;
		np_set_add(&topology->cpu_nodes, node);
		topology->cpu_count[position]++;
		topology->core_count[position] += !np_set_has(&cores, machine->cpu_core[cpu]);
		np_set_add(&cores, machine->cpu_core[cpu]);
	}
}

/* Gives the allowed CPUs of these nodes, and returns whether there are any. */
static bool
allowed_cpus_of(const NpTopology *topology, const NpSet *nodes, NpSet *cpus)
{
	np_machine_cpus(&topology->machine, nodes, cpus);
	np_set_intersect(cpus, &topology->allowed_cpus);
	return !np_set_is_empty(cpus);
}

/* Why the node gets no shared memory, or NP_REASON_OK. */
static NpReason
classify_node(NpTopology *topology, const NpNode *node)
{
	NpSet self;
	NpSet cpus;

	np_set_only(&self, node->id);
	if (node->memory_total == 0)
		return NP_REASON_NO_MEMORY;
	if (!np_set_has(&topology->cpuset_nodes, node->id))
		return NP_REASON_OUTSIDE_CPUSET;
	if (np_policy_is_binding(&np_inherited_policy) &&
		!np_set_has(&np_inherited_policy.nodes, node->id))
		return NP_REASON_OUTSIDE_MEMORY_BINDING;
	np_set_add(&topology->memory_nodes, node->id);

	if (topology->nodes == NP_NODES_INVALID)
		return NP_REASON_INVALID_NODES;
	if (topology->nodes == NP_NODES_LIST && !np_set_has(&topology->listed, node->id))
		return NP_REASON_NOT_LISTED;
	if (topology->nodes == NP_NODES_AUTO && !allowed_cpus_of(topology, &self, &cpus))
		return node->socket == NP_NO_SOCKET ? NP_REASON_NO_CPUS :
											  NP_REASON_NO_ALLOWED_CPUS;
	np_set_add(&topology->used, node->id);
	return NP_REASON_OK;
}

/* Narrows the allowed CPUs to those of a list in "nodes", if that leaves any. */
static void
confine_to_listed_nodes(NpTopology *topology)
{
	if (!allowed_cpus_of(topology, &topology->listed, &topology->listed_cpus) ||
		!topology->enabled)
		return;
	topology->confined = topology->restricted = true;
	topology->free_mask = topology->allowed_cpus = topology->listed_cpus;
	count_cpus(topology);
}

/* Makes a topology by applying this process's settings to a reading. */
static void
derive(NpTopology *topology, const NpTopology *reading)
{
	Assert(topology != &np_topology);
	memset(topology, 0, sizeof(NpTopology));
	memcpy(&topology->machine, &reading->machine, sizeof(NpMachine));
	topology->cpuset_cpus = reading->cpuset_cpus;
	topology->cpuset_nodes = reading->cpuset_nodes;
	topology->gaps = reading->gaps;
	topology->enabled = np_enabled;
	topology->nodes = np_setting_nodes(&topology->listed);

	topology->free_mask = topology->start_mask = start_mask;
	topology->restricted = !np_set_has(&start_mask, NP_CPU_LIMIT - 1);
	topology->allowed_cpus = topology->cpuset_cpus;
	np_set_intersect(&topology->allowed_cpus, &start_mask);
	count_cpus(topology);

	for (int i = 0; i < topology->machine.nnodes; i++)
		topology->skip_reason[i] = classify_node(topology, &topology->machine.nodes[i]);

	if (topology->nodes == NP_NODES_LIST && !np_set_is_empty(&topology->used))
		confine_to_listed_nodes(topology);
}

static void
replace_own_copy(const NpTopology *reading)
{
	NpTopology *fresh = palloc(sizeof(NpTopology));

	derive(fresh, reading);
	memcpy(&np_topology, fresh, sizeof(NpTopology));
	pfree(fresh);
}

/*
 * From _PG_init(), after the settings and the probe: notes what the server was
 * started with, and makes the first copy.  Without preloading, before each report.
 */
void
np_topology_init(void)
{
	const NpTopology *reading = read_reliably();

	if (reading != &np_topology)
		note_start_mask(reading);
	(void) np_policy_get(&np_inherited_policy);
	replace_own_copy(reading);
}

/*
 * Reads the machine and the cpuset as they are now, and applies this process's
 * settings.  Publishes nothing.  Never fails: if the kernel's answers are incomplete,
 * the settings are applied to the machine that np_topology has.
 */
void
np_topology_read(NpTopology *topology)
{
	derive(topology, read_reliably());
}

/* Do they differ in anything that a plan or a mask depends on? */
bool
np_topology_differs(const NpTopology *a, const NpTopology *b)
{
	return a->enabled != b->enabled || !np_set_equal(&a->used, &b->used) ||
		   !np_set_equal(&a->memory_nodes, &b->memory_nodes) ||
		   !np_set_equal(&a->cpuset_cpus, &b->cpuset_cpus);
}

/* In the postmaster, whose copy is generation 0. */
void
np_topology_shmem(void)
{
	/* After a crash, the postmaster's copy is as old as the first start. */
	if (shared != NULL)
		replace_own_copy(read_reliably());
	shared = np_shared_part("topology", sizeof(SharedTopology));
	if (shared == NULL)
		return;
	pg_atomic_init_u32(&shared->generation, 0);
	local_generation = 0;
}

/* For the follower: makes this the topology, and adopts it at once. */
void
np_topology_publish(const NpTopology *topology)
{
	np_shared_copy(&shared->topology, topology, sizeof(NpTopology), LW_EXCLUSIVE);
	pg_atomic_fetch_add_u32(&shared->generation, 1);
	(void) np_topology_sync();
}

/* Changes whenever a topology is published.  Cheap enough for every statement. */
uint32
np_topology_generation(void)
{
	return pg_atomic_read_u32(&shared->generation);
}

/* Brings this process's copy up to date, and returns whether it was not. */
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

/*
 * Does this process's own cpuset have all the nodes in use?  If not, the kernel
 * would cut down or refuse its policies and moves.  This asks the kernel.
 */
bool
np_topology_is_within_reach(void)
{
	NpSet own;

	np_cgroup_nodes(&own);
	return np_set_covers(&own, &np_topology.used);
}

/* Do the nodes share all the allowed CPUs, so that no process is on any one node? */
bool
np_topology_shares_cpus(void)
{
	return np_set_is_empty(&np_topology.cpu_nodes) &&
		   !np_set_is_empty(&np_topology.allowed_cpus);
}

/* Is a feature with this mode to act?  Under "auto", only with several nodes. */
bool
np_mode_is_active(NpMode mode)
{
	return mode != NP_MODE_OFF && np_topology_is_active() &&
		   (mode != NP_MODE_AUTO || np_set_count(&np_topology.used) > 1);
}

/* The allowed CPUs that are this node's alone; 0 if there is no such node. */
int
np_topology_cpu_count(int node)
{
	int position = np_machine_position(&np_topology.machine, node);

	return position == NP_NO_POSITION ? 0 : np_topology.cpu_count[position];
}

/* The cores that those CPUs belong to. */
int
np_topology_core_count(int node)
{
	int position = np_machine_position(&np_topology.machine, node);

	return position == NP_NO_POSITION ? 0 : np_topology.core_count[position];
}
