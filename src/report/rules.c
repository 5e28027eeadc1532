/*
 * rules.c
 *	  From facts to findings, and the rules of the advice on the extension itself.
 *
 * The rules on other subjects are in rules_*.c, each file with a table of its own.
 */
#include "postgres.h"

#include "report/report.h"

/* ALTER SYSTEM knows a setting of a library that is not loaded only after a SET. */
#define SET_OURS(assignment)                                                           \
	NP_NEXT_LINE "SET numa_placement." assignment                                      \
				 "; ALTER SYSTEM SET numa_placement." assignment ";"

/* Does an inherited policy interleave private memory, which nobody asked for? */
static bool
scatters_private_memory(const NpFacts *facts)
{
	return facts->nnodes > 1 && facts->kernel.started_interleaved &&
		   facts->kernel.runs_interleaved && !facts->settings.process_memory_interleave;
}

/* Private memory is scattered, as by numactl --interleave=all. */
static void
inherited_interleave(const NpFacts *facts, NpFindings *findings)
{
	const char *hint;

	if (!scatters_private_memory(facts))
		return;
	hint = np_remedy_place_pool(facts);
	if (!facts->settings.not_preloaded)
		hint = psprintf("ALTER SYSTEM SET numa_placement.process_memory = local; %s",
						facts->settings.enabled ? "SELECT pg_reload_conf();" : hint);
	np_found(findings, hint,
			 "the server was started with an interleave policy, which scatters each "
			 "backend's private memory over the nodes");
}

/* Continues "it would". */
static const char *
describe_gains(const NpFacts *facts, NpGains gains)
{
	const char *parts[] = {
		gains.spreads_pool ?
			psprintf("spread the buffer pool over %d nodes", facts->nnodes) :
			NULL,
		gains.pins_workers ? "keep parallel workers near their data" : NULL,
		gains.huge_pages ? psprintf("put the %s of buffers on transparent huge pages",
									np_pretty(facts->pool.size)) :
						   NULL,
	};
	StringInfoData text;

	initStringInfo(&text);
	for (size_t i = 0; i < lengthof(parts); i++)
		if (parts[i] != NULL)
			appendStringInfo(&text, "%s%s", text.len > 0 ? ", and " : "", parts[i]);
	return text.data;
}

/*
 * The extension's workers get slots of their own, or parallel queries would pay.  All
 * servers add as many, since a standby must have no fewer than its primary.
 */
static const char *
preload_steps(const NpFacts *facts, NpGains gains)
{
	const NpConfigFacts *config = &facts->config;
	StringInfoData lines;

	/* Whoever has listed the library may have added the slots too. */
	int workers = NP_WORKER_SLOTS + (config->lists_extension ?
										 facts->settings.max_worker_processes :
										 config->next_workers);

	if (!config->visible)
		return "Ask again as a member of pg_monitor. The lines to add show settings "
			   "that this role may not see.";

	/* Ours goes last, since some libraries refuse to start unless they come first. */
	initStringInfo(&lines);
	if (!config->lists_extension)
		appendStringInfo(
			&lines,
			NP_NEXT_LINE
			"ALTER SYSTEM SET shared_preload_libraries = %s'numa_placement';",
			config->libraries);
	if (config->next_workers < workers)
		appendStringInfo(&lines,
						 NP_NEXT_LINE "ALTER SYSTEM SET max_worker_processes = %d;",
						 workers);
	if (config->disables_extension)
		appendStringInfoString(&lines, SET_OURS("enabled = on"));
	if (gains.spreads_pool && config->disables_buffers)
		appendStringInfoString(&lines, SET_OURS("buffers = auto"));
	if (gains.huge_pages && (facts->pool.size < NP_GB || config->disables_huge_pages ||
							 facts->settings.huge_pages_off))
		appendStringInfoString(&lines, SET_OURS("transparent_huge_pages = on"));
	if (gains.spreads_pool && scatters_private_memory(facts))
		appendStringInfoString(&lines, SET_OURS("process_memory = local"));
	return np_remedy_restart_larger(
		facts, lines.len > 0 ? lines.data + strlen(NP_NEXT_LINE) : NULL);
}

/* The library is not preloaded, and that would gain this server something. */
static void
not_preloaded(const NpFacts *facts, NpFindings *findings)
{
	NpGains gains = np_preload_gains(facts);

	if (gains.any)
		np_found(findings, preload_steps(facts, gains),
				 "numa_placement is not preloaded; it would %s",
				 describe_gains(facts, gains));
}

/*
 * On a busy server workers are meant to spill, and then run as on any other.  It is
 * worth a notice only where a group cannot fit even into an idle machine.
 */
static void
workers_spill(const NpFacts *facts, NpFindings *findings)
{
	uint64 spilled = facts->workers_spilled;
	int group = facts->settings.max_workers_per_gather + 1;
	int cpus = 0;

	np_foreach_node_of (node, facts)
		cpus += node->cpus;
	if (!facts->settings.enabled || spilled < 50 || spilled <= facts->workers_pinned ||
		cpus == 0 || group <= cpus)
		return;
	np_found(findings,
			 psprintf("SELECT %s; -- clears this notice; no harm was done",
					  facts->calls.stats_reset),
			 UINT64_FORMAT
			 " of " UINT64_FORMAT
			 " parallel workers ran unpinned; a group can have %d processes, "
			 "and the server has only %d CPUs",
			 spilled, spilled + facts->workers_pinned, group, cpus);
}

/* Our workers hold the slots that a stock server would have for passing work. */
static void
worker_slots_used_up(const NpFacts *facts, NpFindings *findings)
{
	static const NpFeature shortage = {.code = NP_REASON_NO_WORKER_SLOT,
									   .hint = NP_HINT_MORE_WORKER_SLOTS};

	if (facts->last_slots_held > 0)
		np_found(
			findings, np_remedy_feature(facts, &shortage),
			"all %d background worker slots are taken, %d by numa_placement, so parallel "
			"queries, logical replication and other extensions can start no worker",
			facts->settings.max_worker_processes, facts->last_slots_held);
}

/* Does a finding give the cause of this fault, under a name of its own? */
static bool
is_named(const NpFindings *findings, const NpFeature *fault)
{
	NpReason code =
		fault->code == NP_REASON_LIBNUMA_MISSING ? NP_REASON_CALL_REFUSED : fault->code;

	for (int i = 0; i < findings->count; i++)
		if (findings->items[i].rule->cause == code)
			return true;
	return false;
}

/* Whatever else makes the status partial or failed. */
static void
placement_incomplete(const NpFacts *facts, NpFindings *findings)
{
	for (int id = 0; facts->settings.enabled && id < NP_NUM_FEATURES; id++)
	{
		const NpFeature *feature = &facts->features[id];

		if (feature->state >= NP_PARTIAL && !is_named(findings, feature))
			np_found(findings, np_remedy_feature(facts, feature), "%s",
					 feature->reason);
	}
}

static const NpRule rules[] = {
	{"inherited_interleave", inherited_interleave, NP_SEVERITY_WARNING},
	{"not_preloaded", not_preloaded, NP_SEVERITY_NOTICE},
	{"workers_spill", workers_spill, NP_SEVERITY_NOTICE},
	{"worker_slots_used_up", worker_slots_used_up, NP_SEVERITY_WARNING},

	/* Last of all, since it leaves out the causes that other findings have named. */
	{"placement_incomplete", placement_incomplete, NP_SEVERITY_WARNING},
	{NULL},
};

/* By severity and name, but not_preloaded is last, since other hints refer to it. */
static int
compare_findings(const void *left, const void *right)
{
	const NpFinding *a = left;
	const NpFinding *b = right;
	int order = (int) a->rule->severity - (int) b->rule->severity;

	if (order == 0)
		order = (a->rule->apply == not_preloaded) - (b->rule->apply == not_preloaded);
	if (order == 0)
		order = strcmp(a->rule->name, b->rule->name);
	return order != 0 ? order : strcmp(a->text, b->text);
}

/*
 * The findings, worst first; none for a healthy server.  They are allocated in the
 * current memory context, and may point into the facts.
 */
NpFindings
np_rules_apply(const NpFacts *facts)
{
	const NpRule *tables[] = {np_rules_memory, np_rules_system, np_rules_homes, rules};
	NpFindings findings = {0};

	Assert(facts->nnodes <= NP_MAX_NODES && facts->segment.page_size > 0);
	for (size_t i = 0; i < lengthof(tables); i++)
		for (findings.rule = tables[i]; findings.rule->name != NULL; findings.rule++)
			findings.rule->apply(facts, &findings);
	if (findings.count > 1)
		qsort(findings.items, findings.count, sizeof(NpFinding), compare_findings);
	return findings;
}
