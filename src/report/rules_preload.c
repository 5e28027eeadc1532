/*
 * rules_preload.c
 *	  The rule of the advice for a server that has not preloaded the library.
 */
#include "postgres.h"

#include "report/report.h"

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

/* The extension's workers get slots of their own, or parallel queries would pay. */
static void
add_worker_slots(NpSteps *steps, const NpFacts *facts, NpGains gains)
{
	const NpConfigFacts *config = &facts->config;
	int slots = (facts->nnodes > 1) + gains.huge_pages;

	/* Whoever has listed the library may have followed this step too. */
	int wanted =
		slots + (config->lists_extension ? facts->settings.max_worker_processes :
										   config->next_workers);

	if (config->next_workers < wanted)
		np_steps_set(steps, &config->workers, psprintf("%d", wanted));
}

static const char *
preload_steps(const NpFacts *facts, NpGains gains)
{
	const NpConfigFacts *config = &facts->config;
	NpSteps steps;

	if (config->file == NULL)
		return "Ask again as a member of pg_monitor. The lines to add show settings "
			   "that this role may not see.";

	np_steps_init(&steps);
	if (!config->lists_extension)
		np_steps_add_library(&steps, config, "numa_placement");
	add_worker_slots(&steps, facts, gains);
	if (config->disables_extension)
		np_steps_set(&steps, &config->enabled, "true");
	if (gains.huge_pages && facts->pool.size < NP_GB)
		np_steps_set(&steps, &config->transparent, "true");
	if (gains.spreads_pool && np_scatters_private_memory(facts))
		np_steps_set(&steps, &config->process_memory, "local");
	return np_remedy_restart_larger(facts, &steps);
}

/* The library is not preloaded, and that would gain this server something. */
void
np_rule_not_preloaded(const NpFacts *facts, NpFindings *findings)
{
	NpGains gains = np_preload_gains(facts);

	if (gains.any)
		np_found(findings, preload_steps(facts, gains),
				 "numa_placement is not preloaded; it would %s",
				 describe_gains(facts, gains));
}
