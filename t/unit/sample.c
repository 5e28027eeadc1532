/*
 * sample.c
 *	  Properties of a sample of the load.
 */
#include "postgres.h"

#include <math.h>

#include "cpu/cpu.h"
#include "unit.h"

#define CPUS 8
#define IS(value, expected) (fabsf((value) - (expected)) < 0.001F)

static NpMachine machine;
static NpCpuTime before[CPUS];
static NpCpuTime after[CPUS];
static NpSample sample;

/*
 * Nodes 0 and 3 have two cores each, and CPUs n and n + 4 share one.  A second passes.
 */
static NpSet
run_machine(const double *busy)
{
	for (int cpu = 0; cpu < CPUS; cpu++)
	{
		np_set_add(&machine.online_cpus, cpu);
		machine.cpu_core[cpu] = (int16) (cpu % 4);
		machine.cpu_node[cpu] = (int16) (cpu % 4 < 2 ? 0 : 3);
		before[cpu] = (NpCpuTime){between(0, 1000), between(1, 1000)};
		after[cpu] = (NpCpuTime){before[cpu].busy_seconds + busy[cpu],
								 before[cpu].idle_seconds + 1 - busy[cpu]};
	}
	return machine.online_cpus;
}

static NpLoadGap
compute(const NpSet *allowed)
{
	return np_sample_compute(&machine, allowed, before, after, &sample);
}

static void
counts_cores(void)
{
	NpSet allowed = run_machine((double[CPUS]){[0] = 1, [4] = 1, [2] = 0.5, [7] = 1});

	CHECK(compute(&allowed) == NP_GAP_NONE && sample.saturated);
	CHECK(IS(sample.node[0].busy_cpus, 2) && IS(sample.node[0].busy_cores, 1));
	CHECK(IS(sample.node[0].core_users, 2));
	CHECK(IS(sample.node[3].busy_cpus, 1.5F) && IS(sample.node[3].busy_cores, 1.5F));
	CHECK(IS(sample.busy_outside, 0));
}

static void
counts_neighbours_on_our_cores(void)
{
	NpSet allowed = {{0}};

	(void) run_machine((double[CPUS]){[4] = 0.5, [3] = 0.75});
	np_set_add(&allowed, 0);
	np_set_add(&allowed, 2);
	CHECK(compute(&allowed) == NP_GAP_NONE && !sample.saturated);
	CHECK(IS(sample.busy_outside, 1.25F));
	CHECK(IS(sample.node[0].busy_cpus, 0) && IS(sample.node[0].busy_cores, 0.5F));
	CHECK(IS(sample.node[3].busy_cores, 0));
}

static void
doubts_what_cannot_be(void)
{
	NpSet allowed = run_machine((double[CPUS]){0});
	NpSet one;
	int cpu = between(0, CPUS - 1);

	after[cpu] = before[cpu];
	CHECK(compute(&allowed) == NP_GAP_NONE);
	CHECK(IS(sample.node[machine.cpu_node[cpu]].busy_cores, 1));

	after[cpu] = (NpCpuTime){0};
	CHECK(compute(&allowed) == NP_GAP_MISSING_CPUS);
	np_set_only(&one, cpu);
	np_set_subtract(&allowed, &one);
	CHECK(compute(&allowed) == NP_GAP_NONE && IS(sample.busy_outside, 0));

	memcpy(after, before, sizeof(after));
	CHECK(compute(&allowed) == NP_GAP_FROZEN);
}

const Test sample_tests[] = {
	{"sample: a core is busy if any of its threads is", counts_cores, 20},
	{"sample: a neighbour counts only on a core of ours",
	 counts_neighbours_on_our_cores, 20},
	{"sample: missing CPUs and a clock that stands are no picture",
	 doubts_what_cannot_be, 20},
	{NULL},
};
