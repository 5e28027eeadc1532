/*
 * rules_system.c
 *	  The rules of the advice on huge pages, the kernel and the service manager.
 */
#include "postgres.h"

#include "report/report.h"

/* Faults and moved pages for each second of CPU time, from which balancing counts. */
#define COSTLY_BALANCING 1000

/* Reserved huge pages were wanted, and the server is on small ones. */
static void
huge_pages_fell_back(const NpFacts *facts, NpFindings *findings)
{
	if (np_fell_back(facts))
		np_found(findings,
				 np_preload_gains(facts).huge_pages ? NP_REMEDY_PRELOAD :
													  np_remedy_get_huge_pages(facts),
				 "%s", facts->segment.verdict.reason);
}

/* A node has too few huge pages for its share. */
static void
huge_pool_short(const NpFacts *facts, NpFindings *findings)
{
	if (facts->segment.verdict.code == NP_REASON_HUGE_POOL_SHORT)
		np_found(findings, np_remedy_get_huge_pages(facts), "%s",
				 facts->segment.verdict.reason);
}

/* The server will crash when it touches more huge pages than its cgroup allows. */
static void
cgroup_huge_page_limit(const NpFacts *facts, NpFindings *findings)
{
	const NpHugeVerdict *verdict = &facts->segment.verdict;

	if (verdict->code == NP_REASON_CGROUP_LIMIT && facts->segment.huge)
		np_found(findings, verdict->command, "%s", verdict->reason);
}

/* Transparent huge pages come first, since they need no root and no arithmetic. */
static const char *
shrink_page_tables(const NpFacts *facts)
{
	const NpFeature *feature = &facts->features[NP_FEATURE_TRANSPARENT_HUGE_PAGES];

	if (np_preload_gains(facts).huge_pages)
		return NP_REMEDY_PRELOAD;
	if (feature->code == NP_REASON_NO_WORKER_SLOT ||
		feature->code == NP_REASON_RESTART_NEEDED)
		return np_remedy_feature(facts, feature);
	if (facts->segment.could_be_transparent && !facts->settings.not_preloaded)
		return psprintf(
			"%sALTER SYSTEM SET numa_placement.transparent_huge_pages = on; "
			"-- then restart the server",
			facts->settings.enabled ? "" :
									  "ALTER SYSTEM SET numa_placement.enabled = on; ");
	return np_remedy_get_huge_pages(facts);
}

/* The pool is so large that small pages cost much memory. */
static void
large_page_tables(const NpFacts *facts, NpFindings *findings)
{
	uint64 each = np_page_tables_for(facts, facts->pool.size);
	uint64 now = facts->kernel.page_tables;

	if (!np_page_tables_matter(facts) || np_fell_back(facts) ||
		facts->segment.verdict.code == NP_REASON_UNSUPPORTED_SIZE)
		return;
	np_found(findings, shrink_page_tables(facts),
			 "on small pages, a connection that reads the whole pool needs %s of page "
			 "tables, or %s at max_connections; the machine has %s of them now",
			 np_pretty(each), np_pretty(each * facts->settings.max_connections),
			 now > 0 ? np_pretty(now) : "an unknown amount");
}

/*
 * A mask is easily inherited by mistake.  A cpuset, a memory binding and a list of
 * nodes are taken as meant, and leave no node outside the mask.
 */
static void
confined_to_one_node(const NpFacts *facts, NpFindings *findings)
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
static void
numa_balancing(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	uint64 mode = kernel->numa_balancing;
	double events = (double) (kernel->balancing_faults + kernel->balancing_moves);
	bool pool_stays = (facts->pool.placed && !facts->pool.by_touch) ||
					  facts->segment.huge || kernel->balances_shared_memory == NP_NO;

	/* The higher bits are for memory tiering. */
	if (facts->nnodes < 2 || mode % 2 == 0)
		return;
	if (kernel->busy_seconds <= 0 || events < COSTLY_BALANCING * kernel->busy_seconds)
		return;
	np_found(
		findings,
		psprintf("sysctl -w kernel.numa_balancing=" UINT64_FORMAT "%s", mode - 1,
				 pool_stays || facts->pool.placed ? "" : " # once the pool is placed"),
		"kernel.numa_balancing is %d: for each second of CPU time since boot, the "
		"kernel took %.0f page faults and moved %.0f pages to balance private memory%s",
		(int) mode, (double) kernel->balancing_faults / kernel->busy_seconds,
		(double) kernel->balancing_moves / kernel->busy_seconds,
		pool_stays								 ? "; it leaves the buffer pool alone" :
		kernel->balances_shared_memory == NP_YES ? " and the buffer pool" :
												   ", and perhaps the buffer pool");
}

/* The kernel evicts the file cache rather than use another node. */
static void
zone_reclaim_mode(const NpFacts *facts, NpFindings *findings)
{
	if (facts->nnodes > 1 && facts->kernel.zone_reclaim_mode != 0)
		np_found(findings, "sysctl -w vm.zone_reclaim_mode=0",
				 "vm.zone_reclaim_mode is " UINT64_FORMAT
				 ": a full node stalls queries to evict its "
				 "file cache, instead of using another node's free memory",
				 facts->kernel.zone_reclaim_mode);
}

/*
 * On one node, and under a container's default profile, where the pool is placed by
 * touch, a refusal matters only if a feature suffers from it.
 */
static void
refused_calls(const NpFacts *facts, NpFindings *findings)
{
	if (facts->kernel.refused != NULL &&
		((facts->nnodes > 1 && !facts->pool.by_touch) ||
		 np_has_fault(facts, NP_REASON_CALL_REFUSED) ||
		 np_has_fault(facts, NP_REASON_LIBNUMA_MISSING)))
		np_found(findings, facts->kernel.refusal_remedy, "the server cannot use %s",
				 facts->kernel.refused);
}

const NpRule np_rules_system[] = {
	{"huge_pages_fell_back", huge_pages_fell_back, NP_SEVERITY_WARNING},
	{"huge_pool_short", huge_pool_short, NP_SEVERITY_WARNING,
	 NP_REASON_HUGE_POOL_SHORT},
	{"cgroup_huge_page_limit", cgroup_huge_page_limit, NP_SEVERITY_CRITICAL,
	 NP_REASON_CGROUP_LIMIT},
	{"large_page_tables", large_page_tables, NP_SEVERITY_NOTICE},
	{"confined_to_one_node", confined_to_one_node, NP_SEVERITY_NOTICE},
	{"numa_balancing", numa_balancing, NP_SEVERITY_NOTICE},
	{"zone_reclaim_mode", zone_reclaim_mode, NP_SEVERITY_WARNING},
	{"refused_calls", refused_calls, NP_SEVERITY_WARNING, NP_REASON_CALL_REFUSED},
	{NULL},
};
