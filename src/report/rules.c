/*
 * rules.c
 *	  From facts to findings: the table of all rules.
 *
 * The rules themselves are in rules_*.c, by subject.  Users' alerts match the
 * names, so those never change.
 */
#include "postgres.h"

#include "report/report.h"

static const struct
{
	const char *name;
	NpSeverity severity;
	NpRule *apply;
} rules[] = {
	{"cgroup_huge_page_limit", NP_SEVERITY_CRITICAL, np_rule_cgroup_huge_page_limit},
	{"cgroup_memory_limit", NP_SEVERITY_CRITICAL, np_rule_cgroup_memory_limit},
	{"huge_pages_fell_back", NP_SEVERITY_WARNING, np_rule_huge_pages_fell_back},
	{"huge_pool_short", NP_SEVERITY_WARNING, np_rule_huge_pool_short},
	{"home_too_small", NP_SEVERITY_WARNING, np_rule_home_too_small},
	{"databases_without_home", NP_SEVERITY_NOTICE, np_rule_databases_without_home},
	{"inherited_interleave", NP_SEVERITY_WARNING, np_rule_inherited_interleave},
	{"lopsided_pool", NP_SEVERITY_WARNING, np_rule_lopsided_pool},
	{"misplaced_buffers", NP_SEVERITY_WARNING, np_rule_misplaced_buffers},
	{"node_low_on_memory", NP_SEVERITY_WARNING, np_rule_node_low_on_memory},
	{"pool_exceeds_nodes", NP_SEVERITY_WARNING, np_rule_pool_exceeds_nodes},
	{"pool_swapped_out", NP_SEVERITY_WARNING, np_rule_pool_swapped_out},
	{"refused_calls", NP_SEVERITY_WARNING, np_rule_refused_calls},
	{"worker_slots_used_up", NP_SEVERITY_WARNING, np_rule_worker_slots_used_up},
	{"zone_reclaim_mode", NP_SEVERITY_WARNING, np_rule_zone_reclaim_mode},
	{"confined_to_one_node", NP_SEVERITY_NOTICE, np_rule_confined_to_one_node},
	{"large_page_tables", NP_SEVERITY_NOTICE, np_rule_large_page_tables},
	{"node_full_of_file_cache", NP_SEVERITY_NOTICE, np_rule_node_full_of_file_cache},
	{"not_preloaded", NP_SEVERITY_NOTICE, np_rule_not_preloaded},
	{"numa_balancing", NP_SEVERITY_NOTICE, np_rule_numa_balancing},
	{"workers_spill", NP_SEVERITY_NOTICE, np_rule_workers_spill},

	/* Last, since it leaves out what the others have explained. */
	{"placement_incomplete", NP_SEVERITY_WARNING, np_rule_placement_incomplete},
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
