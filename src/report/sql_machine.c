/*
 * sql_machine.c
 *	  The machine's nodes and the kernel's settings, as they are now.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_nodes);
PG_FUNCTION_INFO_V1(numa_kernel_status);

/* The busy and idle seconds of these CPUs.  "times" is NULL if they are not known. */
static void
put_cpu_time(NpRows *rows, const NpSet *cpus, const NpCpuTime *times)
{
	bool known = times != NULL && !np_set_is_empty(cpus);
	NpCpuTime sum = {0};

	np_foreach_member (cpu, cpus)
	{
		sum.busy_seconds += known ? times[cpu].busy_seconds : 0;
		sum.idle_seconds += known ? times[cpu].idle_seconds : 0;
	}
	np_put(rows, known, Float8GetDatum(sum.busy_seconds));
	np_put(rows, known, Float8GetDatum(sum.idle_seconds));
}

static void
put_node(NpRows *rows, const NpTopology *topology, int position, const NpCpuTime *times)
{
	const NpMachine *machine = &topology->machine;
	const NpNode *node = &machine->nodes[position];
	NpReason skip_reason = topology->skip_reason[position];
	Datum distances[NP_MAX_NODES];
	NpNodeMemory memory;
	NpSet self;
	NpSet cpus;
	NpSet allowed;
	uint64 hits;
	uint64 misses;
	bool known;

	np_put_int(rows, node->id);
	np_put_int(rows, node->socket);
	np_put_bool(rows, skip_reason == NP_REASON_OK);
	np_put_text(rows, skip_reason == NP_REASON_OK ? NULL : np_reason_code(skip_reason));

	np_set_only(&self, node->id);
	np_machine_cpus(machine, &self, &cpus);
	allowed = cpus;
	np_set_intersect(&allowed, &topology->allowed_cpus);
	np_put(rows, true, CStringGetTextDatum(np_set_text(&cpus).text));
	np_put(rows, true, CStringGetTextDatum(np_set_text(&allowed).text));

	known = np_node_memory_read(node->id, &memory);
	np_put_count(rows, known, memory.total);
	np_put_count(rows, known, memory.free);
	np_put_count(rows, known, memory.file_cache);

	for (int i = 0; i < machine->nnodes; i++)
		distances[i] = Int32GetDatum(node->distance[i]);
	np_put_array(rows, distances, machine->nnodes, INT4OID);
	put_cpu_time(rows, &cpus, times);

	known = np_node_allocations_read(node->id, &hits, &misses);
	np_put_count(rows, known, hits);
	np_put_count(rows, known, misses);
	np_put_int(rows, np_set_count(&allowed));
	np_row_end(rows);
}

/* SQL: a row for each node, read afresh and not from the published topology. */
Datum
numa_nodes(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	NpTopology *topology = palloc(sizeof(NpTopology));
	NpCpuTime *times;

	np_topology_read(topology);
	times = palloc(topology->machine.ncpus * sizeof(NpCpuTime));
	if (!np_cpu_times_read(times, topology->machine.ncpus))
		times = NULL;
	for (int i = 0; i < topology->machine.nnodes; i++)
		put_node(&rows, topology, i, times);
	return 0;
}

static void
put_kernel_value(NpRows *rows, NpKernelValue which)
{
	uint64 value = 0;
	bool known = np_kernel_value_read(which, &value);

	np_put_count(rows, known, value);
}

/* SQL: one row of the kernel's settings and restrictions, as this session has them. */
Datum
numa_kernel_status(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	Datum refused[NP_NUM_CALLS];
	int count = 0;
	NpPolicy policy;
	bool known = np_policy_get(&policy);
	NpCgroupLimit limit;
	bool limited = np_cgroup_memory_limit(&limit);

	put_kernel_value(&rows, NP_KERNEL_NUMA_BALANCING);
	put_kernel_value(&rows, NP_KERNEL_ZONE_RECLAIM_MODE);
	put_kernel_value(&rows, NP_KERNEL_PAGE_TABLES);
	np_put_text(&rows, known ? np_policy_name(&np_inherited_policy) : NULL);
	np_put_text(&rows, known ? np_policy_name(&policy) : NULL);

	for (NpCall call = 0; call < NP_NUM_CALLS; call++)
		if (!np_call_works(call))
			refused[count++] = CStringGetTextDatum(np_call_name(call));
	np_put_array(&rows, refused, count, TEXTOID);
	np_put_bool(&rows, np_can_move_shared_pages());
	np_put_count(&rows, limited, limit.bytes);
	np_put_text(&rows, limited ? limit.file : NULL);
	np_row_end(&rows);
	return 0;
}
