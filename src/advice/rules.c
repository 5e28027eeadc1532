/*
 * rules.c
 *	  From facts to findings.
 *
 * A rule reads the facts and nothing else, and calls np_found() for each thing that
 * is amiss.  To add one, write its function and its line in the table at the end.
 * Users' alerts match the names, so those never change.
 */
#include "postgres.h"

#include <math.h>

#include "lib/stringinfo.h"

#include "advice/remedies.h"
#include "advice/rules.h"

/* Parts of a node's memory: with less it is full, and with more it has room. */
#define FULL_BELOW 0.1
#define ROOM_ABOVE 0.3

/* By how much of the pool a node may exceed its fair share. */
#define SHARE_SLACK 0.15

/* Faults and moved pages for each second of CPU time, from which balancing counts. */
#define COSTLY_BALANCING 1000

#define PAGE_TABLE_ENTRY_SIZE 8

#define np_foreach_node_of(node, facts)                                                \
	for (const NpNodeFacts *node = (facts)->nodes;                                     \
		 (node) < (facts)->nodes + (facts)->nnodes; (node)++)

/* As pg_size_pretty() would have it, which is not there in a unit test. */
static const char *
pretty(uint64 bytes)
{
	static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB"};
	double value = (double) bytes;
	size_t unit = 0;

	for (; round(value) >= 10240 && unit + 1 < lengthof(units); unit++)
		value /= 1024;
	return psprintf("%.0f %s", round(value), units[unit]);
}

static double
ratio(uint64 part, uint64 whole)
{
	return (double) part / (double) Max(whole, 1);
}

static int
percent(double fraction)
{
	return (int) round(100 * fraction);
}

static bool
is_amiss(const NpFeature *feature)
{
	return feature->state == NP_PARTIAL || feature->state == NP_FAILED;
}

/* The planned share.  Without a plan: an equal one, or more for a large node. */
static double
fair_share(const NpFacts *facts, const NpNodeFacts *node)
{
	uint64 all_memory = 0;

	if (facts->pool.placed)
		return ratio(node->planned, facts->pool.size);
	np_foreach_node_of (other, facts)
		all_memory += other->memory;
	return fmax(1.0 / facts->nnodes, ratio(node->memory, all_memory));
}

static void
lopsided_pool(const NpFacts *facts, NpFindings *findings)
{
	const NpPoolFacts *pool = &facts->pool;
	double used = (double) pool->used;
	const NpNodeFacts *worst = NULL;
	double worst_excess;

	/* Misplaced buffers would be the cause, and have a finding of their own. */
	if (facts->nnodes < 2 || pool->used < 64 * NP_MB ||
		np_misplacement_matters(&pool->survey))
		return;

	/* Allow for a stripe or page that is dealt whole, and for four standard deviations.
	 */
	worst_excess = SHARE_SLACK * used +
				   (double) Max(pool->stripe_size, pool->survey.page_size) +
				   2 * sqrt(used * (double) pool->survey.sample_size);
	np_foreach_node_of (node, facts)
	{
		double excess = (double) node->used - fair_share(facts, node) * used;

		if (excess > worst_excess)
		{
			worst = node;
			worst_excess = excess;
		}
	}
	if (worst != NULL)
		np_found(
			findings, np_remedy_place_pool(facts),
			"node %d holds %d%% of the %s of buffers in use, and its fair share is %d%%",
			worst->id, percent(ratio(worst->used, pool->used)), pretty(pool->used),
			percent(fair_share(facts, worst)));
}

static void
misplaced_buffers(const NpFacts *facts, NpFindings *findings)
{
	const NpMisplacement *survey = &facts->pool.survey;

	if (!np_misplacement_matters(survey))
		return;
	np_found(findings, np_remedy_place_pool(facts),
			 "%d%% of the %s of resident buffers are not on their planned node",
			 percent(ratio(survey->misplaced, survey->resident)),
			 pretty(survey->resident));
	findings->explained[NP_REASON_OFF_PLAN] = true;
}

/* "try" is the default, so it takes a sign that someone wanted huge pages. */
static bool
fell_back(const NpFacts *facts)
{
	if (!facts->settings.huge_pages_try || facts->segment.huge)
		return false;
	if (facts->settings.huge_page_size_chosen)
		return true;

	/* Transparent ones fulfil the wish, but do not use what was reserved for it. */
	return facts->segment.code != NP_REASON_UNSUPPORTED_SIZE &&
		   ((facts->settings.huge_pages_chosen && !facts->segment.transparent) ||
			facts->kernel.has_free_huge_pages);
}

static void
huge_pages_fell_back(const NpFacts *facts, NpFindings *findings)
{
	if (fell_back(facts))
		np_found(findings, np_remedy_get_huge_pages(facts), "%s",
				 facts->segment.reason);
}

static void
huge_pool_short(const NpFacts *facts, NpFindings *findings)
{
	StringInfoData text;

	if (facts->segment.code != NP_REASON_HUGE_POOL_SHORT)
		return;
	initStringInfo(&text);
	np_foreach_node_of (node, facts)
		if (node->short_of_huge_pages)
			appendStringInfo(&text,
							 "%snode %d has " UINT64_FORMAT
							 " huge pages and needs " UINT64_FORMAT,
							 text.len > 0 ? "; " : "", node->id, node->huge_pages,
							 node->huge_pages_needed);
	np_found(findings, np_remedy_get_huge_pages(facts), "%s",
			 text.len > 0 ? text.data : facts->segment.reason);
	findings->explained[NP_REASON_HUGE_POOL_SHORT] = true;
}

static void
cgroup_huge_page_limit(const NpFacts *facts, NpFindings *findings)
{
	const NpSegmentFacts *segment = &facts->segment;

	if (segment->code != NP_REASON_CGROUP_LIMIT)
		return;
	np_found(findings, segment->command, "shared memory takes %s, but %s",
			 pretty(segment->size), segment->reason);
	findings->explained[NP_REASON_CGROUP_LIMIT] = true;
}

/* Reserved huge pages do not count against this limit. */
static void
cgroup_memory_limit(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	uint64 size = facts->segment.size;

	if (facts->segment.huge || kernel->memory_limit_file == NULL ||
		kernel->memory_limit >= size)
		return;
	np_found(findings,
			 psprintf("echo " UINT64_FORMAT " > \"%s\" # or lower shared_buffers",
					  2 * size, kernel->memory_limit_file),
			 "shared memory takes %s, but %s allows only %s, so the server will swap "
			 "or be killed as its buffers fill",
			 pretty(size), kernel->memory_limit_file, pretty(kernel->memory_limit));
	findings->explained[NP_REASON_CGROUP_LIMIT] = true;
}

static void
large_page_tables(const NpFacts *facts, NpFindings *findings)
{
	const NpSegmentFacts *segment = &facts->segment;
	uint64 each = facts->pool.size / segment->page_size * PAGE_TABLE_ENTRY_SIZE;
	uint64 at_most = each * facts->settings.max_connections;
	uint64 now = facts->kernel.page_tables;

	if (segment->huge || segment->transparent || fell_back(facts) ||
		segment->code == NP_REASON_UNSUPPORTED_SIZE || each < NP_MB || at_most < NP_GB)
		return;
	np_found(
		findings,
		segment->could_be_transparent ?
			"ALTER SYSTEM SET numa_placement.transparent_huge_pages = on; -- then restart the server" :
			np_remedy_get_huge_pages(facts),
		"on small pages, a connection that reads the whole pool needs %s of page "
		"tables, or %s at max_connections; the machine has %s of them now",
		pretty(each), pretty(at_most), now > 0 ? pretty(now) : "an unknown amount");
}

/* A node's memory without its huge pages, which neither the cache nor a process gets.
 */
static uint64
small_memory(const NpNodeFacts *node)
{
	return node->memory - Min(node->huge_memory, node->memory);
}

static uint64
free_memory(const NpNodeFacts *node)
{
	return node->free;
}

static uint64
available_memory(const NpNodeFacts *node)
{
	return node->free + node->file_cache;
}

/* Is the node full by this measure, while another has room even for a node of its size?
 */
static bool
is_full_alone(const NpFacts *facts, const NpNodeFacts *node,
			  uint64 (*room)(const NpNodeFacts *))
{
	if (node->memory == 0 || ratio(room(node), small_memory(node)) >= FULL_BELOW)
		return false;
	np_foreach_node_of (other, facts)
		if (ratio(room(other), Max(small_memory(other), small_memory(node))) >
			ROOM_ABOVE)
			return true;
	return false;
}

/* Weights that give each node its part of the room that there is for the pool. */
static const char *
weights_by_room(const NpFacts *facts)
{
	uint64 all_room = 0;
	StringInfoData list;

	np_foreach_node_of (node, facts)
		all_room += available_memory(node) + node->resident;
	initStringInfo(&list);
	np_foreach_node_of (node, facts)
		appendStringInfo(
			&list, "%s%d:" UINT64_FORMAT, list.len > 0 ? "," : "", node->id,
			np_divide_up(100 * (available_memory(node) + node->resident), all_room));
	return psprintf(
		"ALTER SYSTEM SET numa_placement.weights = '%s'; -- then restart the server",
		list.data);
}

static const char *
relieve_node(const NpFacts *facts, const NpNodeFacts *node)
{
	if (facts->segment.huge || ratio(node->resident, small_memory(node)) < FULL_BELOW)
		return "numastat -m # the buffer pool is not the cause; this shows what is";
	if (!facts->pool.placed || !facts->settings.enabled ||
		ratio(node->resident, facts->pool.size) > fair_share(facts, node) + SHARE_SLACK)
		return np_remedy_place_pool(facts);
	return weights_by_room(facts);
}

static void
node_low_on_memory(const NpFacts *facts, NpFindings *findings)
{
	np_foreach_node_of (node, facts)
		if (is_full_alone(facts, node, available_memory))
			np_found(
				findings, relieve_node(facts, node),
				"node %d has %s of %s free or in the file cache, while another node "
				"has room; it holds %s of buffers",
				node->id, pretty(available_memory(node)), pretty(small_memory(node)),
				pretty(node->resident));
}

/* The cache is worth having, so the remedy is to spread what is read from now on. */
static void
node_full_of_file_cache(const NpFacts *facts, NpFindings *findings)
{
	const char *hint = psprintf(
		"Run backups and other large readers under numactl --interleave=all.%s",
		facts->kernel.runs_interleaved ?
			"" :
			" If the server's own reads fill the node, numa_placement.process_memory = "
			"interleave spreads them, and its private memory too.");

	np_foreach_node_of (node, facts)
		if (node->file_cache > small_memory(node) / 2 &&
			is_full_alone(facts, node, free_memory))
			np_found(findings, hint,
					 "the file cache takes %s of node %d and leaves %s free, so memory "
					 "that is meant for that node comes from another",
					 pretty(node->file_cache), node->id, pretty(node->free));
}

static void
inherited_interleave(const NpFacts *facts, NpFindings *findings)
{
	if (facts->nnodes < 2 || !facts->kernel.started_interleaved ||
		!facts->kernel.runs_interleaved || facts->settings.process_memory_interleave)
		return;
	np_found(findings,
			 psprintf("ALTER SYSTEM SET numa_placement.process_memory = local; %s",
					  facts->settings.enabled ? "SELECT pg_reload_conf();" :
												np_remedy_place_pool(facts)),
			 "the server was started with an interleave policy, which scatters each "
			 "backend's private memory over the nodes");
}

static void
numa_balancing(const NpFacts *facts, NpFindings *findings)
{
	const NpKernelFacts *kernel = &facts->kernel;
	uint64 mode = kernel->numa_balancing;
	double events = (double) (kernel->balancing_faults + kernel->balancing_moves);
	bool pool_stays = facts->pool.placed || facts->segment.huge;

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
		pool_stays ? "; it leaves the buffer pool alone" : " and the buffer pool");
}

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

static const char *
refused_list(const NpKernelFacts *kernel, const char *separator)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < kernel->nrefused; i++)
		appendStringInfo(&list, "%s%s", i > 0 ? separator : "", kernel->refused[i]);
	return list.data;
}

/* On one node, a refusal matters only if a feature suffers from it. */
static void
refused_calls(const NpFacts *facts, NpFindings *findings)
{
	bool matters = facts->nnodes > 1;
	const char *hint = NULL;

	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		const NpFeature *feature = &facts->features[id];
		bool no_library = feature->code == NP_REASON_LIBNUMA_MISSING;

		if (no_library)
			hint = feature->hint;
		if (is_amiss(feature) &&
			(no_library || feature->code == NP_REASON_CALL_REFUSED))
			matters = true;
	}
	if (!matters || facts->kernel.nrefused == 0)
		return;
	if (hint == NULL)
		hint = psprintf(
			"Allow them in the container's seccomp profile, or add this line to the "
			"systemd service, then restart the server: SystemCallFilter=%s",
			refused_list(&facts->kernel, " "));
	np_found(findings, hint, "the server cannot use %s",
			 refused_list(&facts->kernel, ", "));
	findings->explained[NP_REASON_CALL_REFUSED] = true;
	findings->explained[NP_REASON_LIBNUMA_MISSING] = true;
}

/* A spilled worker runs as on any server, so this asks for no change of settings. */
static void
workers_spill(const NpFacts *facts, NpFindings *findings)
{
	uint64 spilled = facts->workers_spilled;
	int cpus = 0;
	const char *cause = "those CPUs were busy, or the groups larger than a node";

	if (!facts->settings.enabled || spilled < 50 || spilled <= facts->workers_pinned)
		return;
	np_foreach_node_of (node, facts)
		cpus = Max(cpus, node->cpus);
	if (cpus <= facts->settings.max_workers_per_gather)
		cause = "max_parallel_workers_per_gather allows groups larger than a node";
	np_found(findings,
			 psprintf("SELECT %s; -- clears this notice; no harm was done: %s",
					  facts->calls.stats_reset, cause),
			 UINT64_FORMAT " of " UINT64_FORMAT
						   " parallel workers found no idle CPU near their leader, "
						   "and ran unpinned; CPUs per node: %d",
			 spilled, spilled + facts->workers_pinned, cpus);
}

static const char *
mend_feature(const NpFacts *facts, const NpFeature *feature)
{
	if (feature->code == NP_REASON_OFF_PLAN)
		return np_remedy_place_pool(facts);
	if (feature->code == NP_REASON_HUGE_POOL_SHORT)
		return np_remedy_get_huge_pages(facts);
	return feature->hint[0] != '\0' ? feature->hint : "See the server's log.";
}

/* Whatever else makes the status partial or failed. */
static void
placement_incomplete(const NpFacts *facts, NpFindings *findings)
{
	for (int id = 0; facts->settings.enabled && id < NP_NUM_FEATURES; id++)
	{
		const NpFeature *feature = &facts->features[id];

		if (is_amiss(feature) && !findings->explained[feature->code])
			np_found(findings, mend_feature(facts, feature), "%s", feature->reason);
	}
}

static const struct
{
	const char *name;
	NpSeverity severity;
	void (*apply)(const NpFacts *facts, NpFindings *findings);
} rules[] = {
	{"cgroup_huge_page_limit", NP_SEVERITY_CRITICAL, cgroup_huge_page_limit},
	{"cgroup_memory_limit", NP_SEVERITY_CRITICAL, cgroup_memory_limit},
	{"huge_pages_fell_back", NP_SEVERITY_WARNING, huge_pages_fell_back},
	{"huge_pool_short", NP_SEVERITY_WARNING, huge_pool_short},
	{"inherited_interleave", NP_SEVERITY_WARNING, inherited_interleave},
	{"lopsided_pool", NP_SEVERITY_WARNING, lopsided_pool},
	{"misplaced_buffers", NP_SEVERITY_WARNING, misplaced_buffers},
	{"node_low_on_memory", NP_SEVERITY_WARNING, node_low_on_memory},
	{"refused_calls", NP_SEVERITY_WARNING, refused_calls},
	{"zone_reclaim_mode", NP_SEVERITY_WARNING, zone_reclaim_mode},
	{"large_page_tables", NP_SEVERITY_NOTICE, large_page_tables},
	{"node_full_of_file_cache", NP_SEVERITY_NOTICE, node_full_of_file_cache},
	{"numa_balancing", NP_SEVERITY_NOTICE, numa_balancing},
	{"workers_spill", NP_SEVERITY_NOTICE, workers_spill},

	/* Last, since it leaves out what the others have explained. */
	{"placement_incomplete", NP_SEVERITY_WARNING, placement_incomplete},
};

/*
 * The findings, worst first; none for a healthy server.  They are allocated in the
 * current memory context, and may point into the facts.
 */
NpFindings
np_rules_apply(const NpFacts *facts)
{
	NpFindings findings = {0};

	Assert(facts->nnodes <= NP_MAX_NODES && facts->segment.page_size > 0);
	for (size_t i = 0; i < lengthof(rules); i++)
	{
		findings.name = rules[i].name;
		findings.severity = rules[i].severity;
		rules[i].apply(facts, &findings);
	}
	np_findings_sort(&findings);
	return findings;
}
