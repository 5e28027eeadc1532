/*
 * rules_features.c
 *	  The rules of the advice on the extension's own features.
 */
#include "postgres.h"

#include "report/report.h"

/*
 * On a busy server workers are meant to spill, and then run as on any other.  It is
 * worth a notice only where a group cannot fit even into an idle machine.
 */
void
np_rule_workers_spill(const NpFacts *facts, NpFindings *findings)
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

static const char *
add_worker_slots(const NpFacts *facts)
{
	NpSteps steps;

	np_steps_init(&steps);
	np_steps_set(
		&steps, &facts->config.workers,
		psprintf("%d", Max(facts->config.next_workers,
						   facts->settings.max_worker_processes + NP_WORKER_SLOTS)));
	return np_remedy_restart_larger(facts, &steps);
}

/* Our workers hold the slots that a stock server would have for passing work. */
void
np_rule_worker_slots_used_up(const NpFacts *facts, NpFindings *findings)
{
	if (facts->last_slots_held == 0)
		return;
	np_found(
		findings,
		facts->config.file != NULL ? add_worker_slots(facts) :
									 NP_HINT_MORE_WORKER_SLOTS,
		"all %d background worker slots are taken, %d by numa_placement, so parallel "
		"queries, logical replication and other extensions can "
		"start no worker",
		facts->settings.max_worker_processes, facts->last_slots_held);
}

static const char *
mend_feature(const NpFacts *facts, const NpFeature *feature)
{
	if (feature->code == NP_REASON_OFF_PLAN)
		return np_remedy_place_pool(facts);
	if (feature->code == NP_REASON_HUGE_POOL_SHORT)
		return np_remedy_get_huge_pages(facts);
	if (feature->code == NP_REASON_NO_WORKER_SLOT && facts->config.file != NULL)
		return add_worker_slots(facts);
	return feature->hint[0] != '\0' ? feature->hint : "See the server's log.";
}

/* Whatever else makes the status partial or failed. */
void
np_rule_placement_incomplete(const NpFacts *facts, NpFindings *findings)
{
	for (int id = 0; facts->settings.enabled && id < NP_NUM_FEATURES; id++)
	{
		const NpFeature *feature = &facts->features[id];

		if (np_is_amiss(feature) && !findings->explained[feature->code])
			np_found(findings, mend_feature(facts, feature), "%s", feature->reason);
	}
}
