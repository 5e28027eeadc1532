/*
 * rules_system.c
 *	  The rules of the advice on what the kernel and the service manager impose.
 */
#include "postgres.h"

#include "report/report.h"

/* Faults and moved pages for each second of CPU time, from which balancing counts. */
#define COSTLY_BALANCING 1000

static const char *
keep_private_memory_local(const NpFacts *facts)
{
	if (facts->settings.not_preloaded)
		return np_remedy_place_pool(facts);
	return psprintf("ALTER SYSTEM SET numa_placement.process_memory = local; %s",
					facts->settings.enabled ? "SELECT pg_reload_conf();" :
											  np_remedy_place_pool(facts));
}

/* Private memory is scattered, as by numactl --interleave=all. */
void
np_rule_inherited_interleave(const NpFacts *facts, NpFindings *findings)
{
	if (!np_scatters_private_memory(facts))
		return;
	np_found(findings, keep_private_memory_local(facts),
			 "the server was started with an interleave policy, which scatters each "
			 "backend's private memory over the nodes");
}

/*
 * A mask is easily inherited by mistake.  A cpuset, a memory binding and a list of
 * nodes are taken as meant, and leave no node outside the mask.
 */
void
np_rule_confined_to_one_node(const NpFacts *facts, NpFindings *findings)
{
	const NpNodeFacts *node = &facts->nodes[0];

	if (facts->nnodes != 1 || facts->kernel.nodes_outside_mask == 0)
		return;
	np_found(
		findings,
		psprintf("Start the server without that mask: look for taskset, numactl or "
				 "systemd's CPUAffinity. If it is meant, %s.",
				 facts->settings.not_preloaded ?
					 "nothing needs doing" :
					 psprintf("set numa_placement.nodes = '%d' and restart", node->id)),
		"the CPU mask that the server was started with confines it to node %d, "
		"one of %d that it could use",
		node->id, 1 + facts->kernel.nodes_outside_mask);
}

/* NUMA balancing is on, and measured to cost something. */
void
np_rule_numa_balancing(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	uint64 mode = kernel->numa_balancing;
	double events = (double) (kernel->balancing_faults + kernel->balancing_moves);
	bool pool_stays = facts->pool.placed || facts->segment.huge ||
					  kernel->balances_shared_memory == NP_NO;

	/* The higher bits are for memory tiering. */
	if (facts->nnodes < 2 || mode % 2 == 0)
		return;
	if (kernel->busy_seconds <= 0 || events < COSTLY_BALANCING * kernel->busy_seconds)
		return;
	np_found(
		findings,
		psprintf("sysctl -w kernel.numa_balancing=" UINT64_FORMAT "%s", mode - 1,
				 pool_stays ? "" : " # once the pool is placed"),
		"kernel.numa_balancing is %d: for each second of CPU time since boot, the "
		"kernel took %.0f page faults and moved %.0f pages to balance private memory%s",
		(int) mode, (double) kernel->balancing_faults / kernel->busy_seconds,
		(double) kernel->balancing_moves / kernel->busy_seconds,
		pool_stays								 ? "; it leaves the buffer pool alone" :
		kernel->balances_shared_memory == NP_YES ? " and the buffer pool" :
												   ", and perhaps the buffer pool");
}

/* The kernel evicts the file cache rather than use another node. */
void
np_rule_zone_reclaim_mode(const NpFacts *facts, NpFindings *findings)
{
	if (facts->nnodes > 1 && facts->kernel.zone_reclaim_mode != 0)
		np_found(findings, "sysctl -w vm.zone_reclaim_mode=0",
				 "vm.zone_reclaim_mode is " UINT64_FORMAT
				 ": a full node stalls queries to evict its "
				 "file cache, instead of using another node's free memory",
				 facts->kernel.zone_reclaim_mode);
}

/* On one node, a refusal matters only if a feature suffers from it. */
void
np_rule_refused_calls(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	bool matters = facts->nnodes > 1;
	StringInfoData list;

	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		const NpFeature *feature = &facts->features[id];

		if (np_is_amiss(feature) && (feature->code == NP_REASON_LIBNUMA_MISSING ||
									 feature->code == NP_REASON_CALL_REFUSED))
			matters = true;
	}
	if (!matters || kernel->nrefused == 0)
		return;
	initStringInfo(&list);
	for (int i = 0; i < kernel->nrefused; i++)
		appendStringInfo(&list, "%s%s", i > 0 ? ", " : "", kernel->refused[i]);
	np_found(findings, kernel->refusal_remedy, "the server cannot use %s", list.data);
	findings->explained[NP_REASON_CALL_REFUSED] = true;
	findings->explained[NP_REASON_LIBNUMA_MISSING] = true;
}
