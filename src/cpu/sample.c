/*
 * sample.c
 *	  What two readings of the CPUs' times say about each node's cores.
 *
 * A container may show a /proc/stat that is made up, so the readings are checked.
 * Pure functions, so that they can be tested for any machine.
 */
#include "postgres.h"

#include "cpu/cpu.h"

#define SATURATED_FRACTION 0.9F

static double
total_seconds(const NpCpuTime *time)
{
	return time->busy_seconds + time->idle_seconds;
}

/* Does a reading, which goes by CPU number, have every allowed CPU? */
bool
np_sample_has_all(const NpCpuTime *times, const NpSet *allowed)
{
	np_foreach_member (cpu, allowed)
		if (total_seconds(&times[cpu]) <= 0)
			return false;
	return true;
}

/*
 * The part of the time in which a CPU was busy.  A virtual CPU that its host did not
 * run may count no time at all, and is then taken for busy.
 */
static float
busy_fraction(const NpCpuTime *before, const NpCpuTime *after)
{
	double busy = Max(after->busy_seconds - before->busy_seconds, 0);
	double idle = after->idle_seconds - before->idle_seconds;

	if (total_seconds(after) <= 0)
		return 0;
	return idle > 0 ? (float) (busy / (busy + idle)) : 1;
}

/*
 * Fills in the sample from two readings that lie many clock ticks apart.  The
 * allowed CPUs must be online.  Unless this returns NP_GAP_NONE, the readings
 * cannot be true, and the sample is of no use.
 */
NpLoadGap
np_sample_compute(const NpMachine *machine, const NpSet *allowed,
				  const NpCpuTime *before, const NpCpuTime *after, NpSample *sample)
{
	float users[NP_CPU_LIMIT] = {0}; /* by core */
	NpSet cores = {{0}};
	bool time_passed = false;

	Assert(np_set_covers(&machine->online_cpus, allowed));
	memset(sample, 0, sizeof(NpSample));
	if (!np_sample_has_all(after, allowed))
		return NP_GAP_MISSING_CPUS;

	np_foreach_member (cpu, &machine->online_cpus)
	{
		float fraction = busy_fraction(&before[cpu], &after[cpu]);

		time_passed |= total_seconds(&after[cpu]) > total_seconds(&before[cpu]);
		sample->saturated |= fraction >= SATURATED_FRACTION;
		users[machine->cpu_core[cpu]] += fraction;
		if (np_set_has(allowed, cpu))
		{
			sample->node[machine->cpu_node[cpu]].busy_cpus += fraction;
			np_set_add(&cores, machine->cpu_core[cpu]);
		}
		else
			sample->busy_outside += fraction;
	}

	np_foreach_member (core, &cores)
	{
		NpNodeSample *node = &sample->node[machine->cpu_node[core]];

		node->busy_cores += Min(users[core], 1);
		node->core_users += users[core];
	}
	return time_passed ? NP_GAP_NONE : NP_GAP_FROZEN;
}
