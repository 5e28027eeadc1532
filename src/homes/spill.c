/*
 * spill.c
 *	  Letting sessions leave a home at which they wait, and calling them back.
 *
 * This file measures, and affinity/crowding.c decides.  A home's processes are
 * measured only while it is crowded or some of them are away.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "homes/homes.h"

/* The pause for each process that was measured, which keeps that to a few percent. */
#define PAUSE_PER_PROCESS_US 500

/* For how long after a home was crowded its newcomers look before they settle. */
#define CROWDED_FOR_US (10 * USECS_PER_SEC)

/* One that has spilled is held for this long, and twice that if it soon does again. */
#define SHORTEST_HOLD_US USECS_PER_SEC
#define LONGEST_HOLD_US (32 * USECS_PER_SEC)
#define SOON_US (10 * USECS_PER_SEC)

/* What the monitor remembers of one process. */
typedef struct Watch
{
	int pid;
	int64 check; /* the one that last measured it */
	TimestampTz measured;
	NpActivity times;
	double waiting; /* the part of the time before that */
	double demand;
	TimestampTz moved; /* when it last left, or came back */
	int64 hold_us;
} Watch;

typedef struct Spill
{
	int64 check; /* counts them */
	TimestampTz now;
	int measured;							  /* processes, in this check */
	TimestampTz crowded_until[NP_NODE_LIMIT]; /* by node number */
	Watch *watches;							  /* by process number */
} Spill;

/* The kernel books a wait only when it is over, and some kernels never do. */
static double
waiting_part(const NpActivity *before, const NpActivity *now, double running,
			 double seconds)
{
	if (before->runnable && now->runnable && now->wait_seconds == before->wait_seconds)
		return Max(1 - running, 0);
	return Min(Max(now->wait_seconds - before->wait_seconds, 0) / seconds, 1);
}

/*
 * False unless it was measured in the last check too.  A wait counts only as far as
 * it shows in two samples in a row.
 */
static bool
measure(Spill *spill, const NpResident *resident, NpCpuUse *use)
{
	Watch *watch = &spill->watches[resident->process.number];
	Watch before;
	double seconds;

	if (watch->pid != resident->process.pid)
		*watch = (Watch){.pid = resident->process.pid};
	before = *watch;
	spill->measured++;
	if (!np_process_activity(watch->pid, &watch->times))
		return false;
	watch->check = spill->check;
	watch->measured = spill->now;
	watch->waiting = 0;
	if (before.check == 0 || before.check != spill->check - 1 ||
		spill->now <= before.measured)
		return false;

	seconds = (double) (spill->now - before.measured) / USECS_PER_SEC;
	use->away = resident->away;
	use->held = spill->now - watch->moved < watch->hold_us;
	use->running =
		Max(watch->times.run_seconds - before.times.run_seconds, 0) / seconds;
	watch->waiting = waiting_part(&before.times, &watch->times, use->running, seconds);
	use->demand = watch->demand =
		np_demand_update(watch->demand, use->running, watch->waiting);
	use->waiting =
		resident->away ? watch->waiting : Min(watch->waiting, before.waiting);
	return true;
}

static void
move(Spill *spill, const NpResident *resident)
{
	Watch *watch = &spill->watches[resident->process.number];

	if (!resident->away)
		watch->hold_us =
			spill->now - watch->moved > SOON_US ?
				SHORTEST_HOLD_US :
				Min(Max(2 * watch->hold_us, SHORTEST_HOLD_US), LONGEST_HOLD_US);
	watch->moved = spill->now;

	/* What it did in the old place says nothing of the new one. */
	watch->waiting = 0;
	np_resident_set_away(resident, !resident->away);
}

static NpHomeLoad
read_load(const NpSet *nodes)
{
	NpHomeLoad load = {.idle = np_load_idle_on(nodes).cpus};

	load.idle_elsewhere = np_load_idle_on(&np_topology.cpu_nodes).cpus - load.idle;
	np_foreach_member (node, nodes)
		load.cpus += np_topology_cpu_count(node);
	return load;
}

/* For the processes that have one and the same home. */
static void
check_home(Spill *spill, const NpResident *residents, int count)
{
	NpCpuUse *uses;
	NpHomeLoad load;
	NpSet nodes;
	bool worth_measuring;
	int known = 0;

	np_set_unpack(&nodes, &residents[0].home);
	load = read_load(&nodes);
	worth_measuring = np_home_is_crowded(&load);
	np_foreach_member (node, &nodes)
		if (worth_measuring)
			spill->crowded_until[node] = spill->now + CROWDED_FOR_US;
	for (int i = 0; i < count; i++)
		worth_measuring |= residents[i].away;
	if (!worth_measuring)
		return;

	uses = palloc(count * sizeof(NpCpuUse));
	for (int i = 0; i < count; i++)
		if (measure(spill, &residents[i], &uses[known]))
			uses[known++].index = i;
	np_crowding_decide(&load, uses, known);
	for (int i = 0; i < known; i++)
		if (uses[i].moves)
			move(spill, &residents[uses[i].index]);
}

static int
compare_homes(const void *a, const void *b)
{
	return memcmp(&((const NpResident *) a)->home, &((const NpResident *) b)->home,
				  sizeof(NpPackedNodes));
}

static void
publish_crowded_nodes(const Spill *spill)
{
	NpSet crowded = {{0}};

	np_foreach_member (node, &np_topology.cpu_nodes)
		if (spill->crowded_until[node] > spill->now)
			np_set_add(&crowded, node);
	np_residents_set_crowded(&crowded);
}

/* For the monitor, after each sample of the load, in a context that it resets. */
void
np_spill_check(void)
{
	static Spill spill;
	TimestampTz now = GetCurrentTimestamp();
	NpResident *residents;
	int count;

	if (now >= spill.now &&
		now - spill.now < (int64) spill.measured * PAUSE_PER_PROCESS_US)
		return;
	if (spill.watches == NULL)
		spill.watches = MemoryContextAllocZero(TopMemoryContext,
											   np_process_count() * sizeof(Watch));
	spill.check++;
	spill.now = now;
	spill.measured = 0;

	count = np_residents_list(&residents);
	qsort(residents, count, sizeof(NpResident), compare_homes);
	for (int first = 0, end = 0; first < count; first = end)
	{
		while (end < count && compare_homes(&residents[first], &residents[end]) == 0)
			end++;
		check_home(&spill, &residents[first], end - first);
	}
	publish_crowded_nodes(&spill);
}
