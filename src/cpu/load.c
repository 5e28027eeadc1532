/*
 * load.c
 *	  How many cores of each node are claimed by groups, and how many are busy.
 *
 * Load takes time to measure and a leader must not wait, so the monitor samples
 * /proc/stat: often while there is parallel work, else rarely.  A sample may
 * thus be seconds old.  The leader checks it against the number of tasks that
 * are running this instant, which is cheap to read but is not known by node.
 *
 * The unit is the core.  The kernel puts two processes on the threads of one core
 * only when no core idles, and confining them must not make it do so sooner.
 */
#include "postgres.h"

#include <math.h>

#include "cpu/cpu.h"

/* The kernel counts in ticks of 10 ms, so shorter samples would be noise. */
#define SHORTEST_SAMPLE (150 * NP_MILLISECOND)

/* A monitor that is well samples five times in this time, even with nothing to do. */
#define OLDEST_SAMPLE (15 * NP_SECOND)

/* For how long after a decision the next one is expected. */
#define WANTED_FOR (10 * NP_SECOND)

/* A client or a kernel thread that runs for a moment is no load. */
#define PASSING_TASKS 1

/* Less than this much of a CPU or core is noise. */
#define NOTABLE 0.5F

/* What has held for so many samples in a row is no accident. */
#define STEADY_SAMPLES 3

typedef struct NodeLoad
{
	int claimed;		  /* cores, by all groups */
	int resting;		  /* those of them whose processes sleep */
	int64 claimed_time;	  /* cores not resting, times microseconds, in this sample */
	NpTime claimed_until; /* up to when that is counted */

	/* In the last sample. */
	float idle_cpus;
	float idle_cores;
	float foreign_cores; /* busy beyond the claims */
	int crowded_samples; /* in a row, with more busy CPUs than cores */
} NodeLoad;

/* Protected by NP_LOCK_LOAD. */
typedef struct SharedLoad
{
	NpTime wanted_until;
	NpTime sampled;
	NpLoadGap gap;
	int claimed; /* the sums over the nodes */
	int resting;
	float foreign_cpus;		 /* busy beyond the claims, allowed or not */
	bool has_neighbours;	 /* some of those are so busy that tasks may queue there */
	int understated_samples; /* in a row, with fewer running tasks than busy CPUs */
	NodeLoad node[NP_NODE_LIMIT]; /* by node number */
} SharedLoad;

static SharedLoad *shared;

/* Reads the CPUs' times, and returns what shows to be amiss from one reading. */
static NpLoadGap
read_times(NpCpuTime *times)
{
	if (!np_cpu_times_read(times, np_topology.machine.ncpus))
		return NP_GAP_UNREADABLE;
	if (np_procfs_is_foreign())
		return NP_GAP_NO_PROCESSES;
	return np_sample_has_all(times, &np_topology.allowed_cpus) ? NP_GAP_NONE :
																 NP_GAP_MISSING_CPUS;
}

/*
 * In the postmaster.  Nothing is claimed at first.  If the load can be measured,
 * decisions go by the running tasks alone until it has been.
 */
void
np_load_shmem(void)
{
	NpCpuTime *times;

	shared = np_shared_part("load", sizeof(SharedLoad));
	if (shared == NULL)
		return;
	times = palloc(np_topology.machine.ncpus * sizeof(NpCpuTime));
	shared->sampled = np_now();
	shared->gap = read_times(times);
	pfree(times);
}

/* What keeps us from knowing the load now, if anything. */
NpLoadGap
np_load_gap(void)
{
	NpLoadGap gap;
	NpTime sampled;

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	gap = shared->gap;
	sampled = shared->sampled;
	LWLockRelease(np_lock(NP_LOCK_LOAD));

	if (gap == NP_GAP_NONE &&
		(!np_worker_exists(NP_WORKER_MONITOR) || np_now() - sampled > OLDEST_SAMPLE))
		return NP_GAP_NO_MONITOR;
	return gap;
}

/* Can the load be trusted, and would a process that comes to wait be noticed? */
bool
np_load_is_known(void)
{
	return np_load_gap() == NP_GAP_NONE;
}

/* Does /proc keep even a monitor that is at work from knowing the load? */
bool
np_load_is_hidden(void)
{
	NpLoadGap gap = np_load_gap();

	return gap != NP_GAP_NONE && gap != NP_GAP_NO_MONITOR;
}

/* Brings claimed_time up to date, as is needed before the claims change. */
static void
count_claimed_time(NodeLoad *load, NpTime now)
{
	load->claimed_time += (load->claimed - load->resting) * (now - load->claimed_until);
	load->claimed_until = now;
}

/* Adds the claim to the counts, or with -1 takes it off.  The caller holds the lock. */
static void
add_claim(const NpClaim *claim, int times)
{
	for (int i = 0; i < claim->count; i++)
	{
		NodeLoad *load = &shared->node[claim->node[i]];

		count_claimed_time(load, np_now());
		load->claimed += times * claim->cpus[i];
		load->resting += times * claim->resting[i];
		shared->claimed += times * claim->cpus[i];
		shared->resting += times * claim->resting[i];
		Assert(load->resting >= 0 && load->claimed >= load->resting);
	}
}

/* Gives up the cores of *held, and sets aside those of the claim, which *held gets. */
void
np_load_replace_claim(NpClaim *held, NpClaim claim)
{
	if (held->count > 0 || claim.count > 0)
	{
		LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_EXCLUSIVE);
		add_claim(held, -1);
		add_claim(&claim, 1);
		LWLockRelease(np_lock(NP_LOCK_LOAD));
	}
	*held = claim;
}

/* Has the monitor sample the load often for the next seconds.  For any process. */
void
np_load_want(void)
{
	bool asleep;

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_EXCLUSIVE);
	asleep = np_now() >= shared->wanted_until;
	shared->wanted_until = np_now() + WANTED_FOR;
	LWLockRelease(np_lock(NP_LOCK_LOAD));
	if (asleep)
		np_worker_wake(NP_WORKER_MONITOR);
}

/* The server's processes that report no wait.  Each word is read without a lock. */
static int
count_working_processes(void)
{
	int count = 0;

	for (int number = 0; number < np_process_count(); number++)
		count += np_process_at(number).pid != 0 &&
				 ProcGlobal->allProcs[number].wait_event_info == 0;
	return count;
}

/*
 * Counts the running tasks that neither the sample nor the claims explain, and that
 * could be on any node.  The machine's count includes tasks that queue for a busy CPU,
 * to which a cpuset or a mask may tie them.  If there are such neighbours, only the
 * server's own processes are counted.
 */
static int
count_unlocated(int running_tasks, int members)
{
	int expected = members + PASSING_TASKS + shared->claimed - shared->resting;
	int unlocated = running_tasks - expected - (int) lroundf(shared->foreign_cpus);

	if (running_tasks == NP_TASKS_UNKNOWN)
		unlocated = count_working_processes() - expected;
	else if (unlocated > 0 && shared->has_neighbours)
		unlocated = Min(unlocated, count_working_processes() - expected);
	return Max(unlocated, 0);
}

/*
 * Fills in the choice's candidates.  "running_tasks" are those of the whole machine,
 * or NP_TASKS_UNKNOWN, and include the group's "members".  The caller keeps others
 * from claiming until it has made its claim.
 */
void
np_load_survey(NpChoice *choice, int running_tasks, int members)
{
	const NpMachine *machine = &np_topology.machine;
	int origin = Max(np_machine_position(machine, choice->origin), 0);

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	if (shared->understated_samples == STEADY_SAMPLES)
		running_tasks = NP_TASKS_UNKNOWN;
	choice->count = 0;
	for (int i = 0; i < machine->nnodes; i++)
	{
		const NodeLoad *load = &shared->node[machine->nodes[i].id];
		int busy = (int) lroundf(load->foreign_cores);

		if (np_topology.core_count[i] == 0)
			continue;
		if (running_tasks != NP_TASKS_UNKNOWN)
			busy = Min(busy, Max(running_tasks - members, 0));
		choice->candidates[choice->count++] = (NpCandidate){
			.node = machine->nodes[i].id,
			.distance = i == origin ? 0 : machine->nodes[origin].distance[i],
			.claimed = load->claimed,
			.idle = np_topology.core_count[i] - load->claimed + load->resting - busy,
		};
	}
	choice->unlocated = choice->forced ? 0 : count_unlocated(running_tasks, members);
	LWLockRelease(np_lock(NP_LOCK_LOAD));
}

/*
 * Would a busy process that is confined to these nodes do better if it were free?
 * One that waits gains by any idle CPU, and one that shares a core by an idle core.
 */
bool
np_load_is_better_outside(const NpSet *nodes, bool waits)
{
	float idle_cpus = 0;
	float idle_cores = 0;
	bool crowded = false;

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	np_foreach_member (node, &np_topology.cpu_nodes)
	{
		const NodeLoad *load = &shared->node[node];

		if (np_set_has(nodes, node))
			crowded |= load->crowded_samples == STEADY_SAMPLES;
		else
		{
			idle_cpus += load->idle_cpus;
			idle_cores += load->idle_cores;
		}
	}
	LWLockRelease(np_lock(NP_LOCK_LOAD));
	return (waits && idle_cpus >= NOTABLE) || (crowded && idle_cores >= NOTABLE);
}

/* What idled lately of the allowed CPUs on these nodes; nothing if that is unknown. */
NpIdle
np_load_idle_on(const NpSet *nodes)
{
	NpIdle idle = {0};

	if (!np_load_is_known())
		return idle;
	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	np_foreach_member (node, &np_topology.cpu_nodes)
	{
		if (!np_set_has(nodes, node))
			continue;
		idle.cpus += shared->node[node].idle_cpus;
		idle.cores += shared->node[node].idle_cores;
	}
	LWLockRelease(np_lock(NP_LOCK_LOAD));
	return idle;
}

/* Counts the samples in a row for which something holds, up to STEADY_SAMPLES. */
static int
extend_streak(int samples, bool holds)
{
	return holds ? Min(samples + 1, STEADY_SAMPLES) : 0;
}

/* Stores a sample that ends now.  The caller holds the lock. */
static void
publish_sample(const NpSample *sample, int running_tasks, NpTime now)
{
	const NpMachine *machine = &np_topology.machine;
	float microseconds = (float) Max(now - shared->sampled, 1);
	float busy_cpus = sample->busy_outside;

	shared->foreign_cpus = sample->busy_outside;
	for (int i = 0; i < machine->nnodes; i++)
	{
		const NpNodeSample *seen = &sample->node[machine->nodes[i].id];
		NodeLoad *load = &shared->node[machine->nodes[i].id];
		float cores = (float) np_topology.core_count[i];
		float claimed;

		count_claimed_time(load, now);
		claimed = (float) load->claimed_time / microseconds;
		load->claimed_time = 0;
		load->idle_cpus = (float) np_topology.cpu_count[i] - seen->busy_cpus;
		load->idle_cores = cores - seen->busy_cores;
		load->foreign_cores = Max(seen->busy_cores - claimed, 0);
		load->crowded_samples =
			extend_streak(load->crowded_samples, seen->core_users >= cores + NOTABLE);
		shared->foreign_cpus += Max(seen->busy_cpus - claimed, 0);
		busy_cpus += seen->busy_cpus;
	}
	shared->has_neighbours = sample->saturated && shared->foreign_cpus >= NOTABLE;

	/*
	 * In a container, /proc/loadavg may count only its own tasks, such as the monitor.
	 */
	shared->understated_samples =
		extend_streak(shared->understated_samples,
					  (float) (running_tasks - 1) < busy_cpus / 2 - NOTABLE);
}

/* Measures how busy each node has been since the last call. */
static void
sample_nodes(void)
{
	static NpCpuTime before[NP_CPU_LIMIT];
	static bool has_before;
	Size size = np_topology.machine.ncpus * sizeof(NpCpuTime);
	NpCpuTime *after = palloc(size);
	NpSample sample = {0};
	NpLoadGap gap = read_times(after);
	int running_tasks = np_running_tasks();
	bool comparable = gap == NP_GAP_NONE && has_before;
	NpTime now;

	has_before = gap == NP_GAP_NONE;
	if (comparable)
		gap = np_sample_compute(&np_topology.machine, &np_topology.allowed_cpus, before,
								after, &sample);
	memcpy(before, after, size);
	pfree(after);

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_EXCLUSIVE);
	now = np_now();
	if (comparable && gap == NP_GAP_NONE)
		publish_sample(&sample, running_tasks, now);
	else
		np_foreach_member (node, &np_topology.cpu_nodes)
			shared->node[node] = (NodeLoad){.claimed = shared->node[node].claimed,
											.resting = shared->node[node].resting,
											.claimed_until = now};
	shared->gap = gap;
	shared->sampled = now;
	LWLockRelease(np_lock(NP_LOCK_LOAD));
}

/*
 * For the monitor: measures the nodes and the processes.  Call it every
 * NP_LOAD_INTERVAL_MS while np_load_is_wanted(), else every NP_LOAD_SLOW_INTERVAL_MS.
 * Returns false, and does nothing, if the last sample is too recent to be compared
 * with, or took so much work that a pause is due.
 */
bool
np_load_sample(void)
{
	static NpTime earliest;
	NpTime now = np_now();
	NpTime pause;

	if (now < earliest)
		return false;
	if (np_topology.machine.nnodes > 0)
		sample_nodes();
	pause = Max(np_usage_sample(), SHORTEST_SAMPLE);
	earliest = now + Min(pause, NP_LOAD_SLOW_INTERVAL_MS * NP_MILLISECOND / 2);
	return true;
}

/* Should the next sample come soon? */
bool
np_load_is_wanted(void)
{
	bool wanted;

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	wanted = shared->claimed > 0 || np_now() < shared->wanted_until;
	LWLockRelease(np_lock(NP_LOCK_LOAD));
	return wanted;
}
