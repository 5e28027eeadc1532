/*
 * spill.c
 *	  Letting sessions leave a home that is too small for them, and calling them back.
 *
 * The table of CPU use has the facts, and crowding.c decides.  A home's processes are
 * looked at only while it is crowded or some of them are away.  Their waits are costly
 * to read, and are not needed while it is overwhelmed.
 */
#include "postgres.h"

#include "homes/homes.h"

/* For how long after a home was crowded its newcomers look before they settle. */
#define CROWDED_FOR (10 * NP_SECOND)

/* A home stays overwhelmed over a lull, as when all its sessions wait for one lock. */
#define OVERWHELMED_FOR (2 * NP_SECOND)

/*
 * One that has left is held off for this long, and twice that if it soon leaves again.
 */
#define SHORTEST_HOLD NP_SECOND
#define LONGEST_HOLD (32 * NP_SECOND)
#define SOON (10 * NP_SECOND)

/* What the monitor remembers of one process. */
typedef struct Watch
{
	int pid;
	double waiting; /* in the sample before */
	double demand;
	NpTime moved; /* when it last left, or came back */
	NpTime hold;
	NpTime overwhelmed_until; /* its home */
} Watch;

static Watch *watches;						/* by process number */
static NpTime crowded_until[NP_NODE_LIMIT]; /* by node number */

static Watch *
watch_of(const NpResident *resident)
{
	Watch *watch = &watches[resident->process.number];

	if (watch->pid != resident->process.pid)
		*watch = (Watch){.pid = resident->process.pid};
	return watch;
}

/*
 * False if its waits are not known yet.  At home, they count only in two samples in a
 * row.
 */
static bool
measure(const NpResident *resident, NpCpuUse *use)
{
	Watch *watch = watch_of(resident);
	NpUsage usage = np_usage_of(resident->process);

	np_usage_want_details(resident->process);
	watch->demand = np_demand_update(watch->demand, usage.running, usage.waiting);
	*use = (NpCpuUse){.away = resident->away,
					  .held = np_now() - watch->moved < watch->hold,
					  .running = usage.running,
					  .waiting = resident->away ? usage.waiting :
												  Min(usage.waiting, watch->waiting),
					  .demand = watch->demand};
	watch->waiting = usage.waiting;
	return usage.detailed;
}

/* Sends the process away, or calls it back. */
static void
move(const NpResident *resident)
{
	Watch *watch = watch_of(resident);

	if (!resident->away)
		watch->hold = np_now() - watch->moved > SOON ?
						  SHORTEST_HOLD :
						  Min(Max(2 * watch->hold, SHORTEST_HOLD), LONGEST_HOLD);
	watch->moved = np_now();

	/* What it did in the old place says nothing of the new one. */
	watch->waiting = 0;
	np_resident_set_away(resident, !resident->away);
}

static NpHomeLoad
read_load(const NpSet *home)
{
	NpIdle all = np_load_idle_on(&np_topology.cpu_nodes);
	NpHomeLoad load = {.idle = np_load_idle_on(home)};
	int cpus = 0;
	int cores = 0;

	load.idle_elsewhere =
		(NpIdle){all.cpus - load.idle.cpus, all.cores - load.idle.cores};
	np_foreach_member (node, &np_topology.cpu_nodes)
	{
		cpus += np_topology_cpu_count(node);
		cores += np_topology_core_count(node);
		load.cpus += np_set_has(home, node) ? np_topology_cpu_count(node) : 0;
		load.cores += np_set_has(home, node) ? np_topology_core_count(node) : 0;
	}
	load.cpus_elsewhere = cpus - load.cpus;
	load.machine_per_core = (cpus - all.cpus) / Max(cores, 1);
	return load;
}

/* Sends all away if the home is overwhelmed.  Returns whether all are to stay away. */
static bool
keep_all_away(const NpResident *residents, int count, const NpHomeLoad *load)
{
	NpTime until = 0;
	double running = 0;
	bool all_away = true;

	for (int i = 0; i < count; i++)
	{
		running += np_usage_of(residents[i].process).running;
		all_away &= residents[i].away;
		until = Max(until, watch_of(&residents[i])->overwhelmed_until);
	}
	if (!np_home_is_overwhelmed(load, running, all_away))
		return all_away && np_now() < until;

	for (int i = 0; i < count; i++)
	{
		watch_of(&residents[i])->overwhelmed_until = np_now() + OVERWHELMED_FOR;
		if (!residents[i].away)
			move(&residents[i]);
	}
	return true;
}

/* For the processes that have one and the same home. */
static void
check_home(const NpResident *residents, int count)
{
	NpCpuUse *uses;
	NpHomeLoad load;
	NpSet nodes;
	bool worth_measuring;
	int known = 0;

	np_set_unpack(&nodes, &residents[0].home);
	if (np_set_is_empty(&nodes))
		return;
	load = read_load(&nodes);
	worth_measuring = np_home_is_crowded(&load);
	np_foreach_member (node, &nodes)
		if (worth_measuring)
			crowded_until[node] = np_now() + CROWDED_FOR;
	for (int i = 0; i < count; i++)
		worth_measuring |= residents[i].away;
	if (!worth_measuring || keep_all_away(residents, count, &load))
		return;

	uses = palloc(count * sizeof(NpCpuUse));
	for (int i = 0; i < count; i++)
		if (measure(&residents[i], &uses[known]))
			uses[known++].index = i;
	np_crowding_decide(&load, uses, known);
	for (int i = 0; i < known; i++)
		if (uses[i].moves)
			move(&residents[uses[i].index]);
}

static int
compare_homes(const void *a, const void *b)
{
	return memcmp(&((const NpResident *) a)->home, &((const NpResident *) b)->home,
				  sizeof(NpPackedNodes));
}

/* For the monitor, after each sample of the load, in a context that it resets. */
void
np_spill_check(void)
{
	NpSet crowded = {{0}};
	NpResident *residents;
	int count;

	if (!np_residents_exist() || !np_load_is_known())
		return;
	if (watches == NULL)
		watches = MemoryContextAllocZero(TopMemoryContext,
										 np_process_count() * sizeof(Watch));

	count = np_residents_list(&residents);
	qsort(residents, count, sizeof(NpResident), compare_homes);
	for (int first = 0, end = 0; first < count; first = end)
	{
		while (end < count && compare_homes(&residents[first], &residents[end]) == 0)
			end++;
		check_home(&residents[first], end - first);
	}

	np_foreach_member (node, &np_topology.cpu_nodes)
		if (crowded_until[node] > np_now())
			np_set_add(&crowded, node);
	np_residents_set_crowded(&crowded);
}
