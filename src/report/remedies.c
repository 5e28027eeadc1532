/*
 * remedies.c
 *	  The hints that several rules of the advice share.
 */
#include "postgres.h"

#include "report/report.h"

#define AS_ROOT "Run as root, and put the same value wherever it is set at boot:"

/* Is there a node that cannot take the rest of its share of what is resident? */
static bool
lacks_room(const NpFacts *facts)
{
	np_foreach_node_of (node, facts)
		if (!facts->segment.huge && node->memory > 0 &&
			(double) (node->resident + node->free + node->file_cache) <
				np_fair_share(facts, node) * (double) facts->pool.survey.resident)
			return true;
	return false;
}

/* The next step towards a pool that is where a plan wants it.  Never NULL. */
const char *
np_remedy_place_pool(const NpFacts *facts)
{
	const NpSettingFacts *settings = &facts->settings;
	const NpFeature *rebalance = &facts->features[NP_FEATURE_REBALANCE];

	if (settings->not_preloaded)
		return np_preload_gains(facts).spreads_pool ?
				   NP_REMEDY_PRELOAD :
				   "Follow the hint of refused_calls, and then ask again.";
	if (!settings->enabled || settings->buffers_off)
		return psprintf(
			"%s%s-- then restart the server",
			settings->enabled ? "" : "ALTER SYSTEM SET numa_placement.enabled = on; ",
			settings->buffers_off ? "ALTER SYSTEM SET numa_placement.buffers = auto; " :
									"");
	if (!facts->pool.placed)
		return facts->status_hint != NULL ? facts->status_hint : "Restart the server.";

	/* That feature knows when a full node would defeat a restart, or a rebalance too.
	 */
	if (rebalance->code == NP_REASON_HUGE_POOL_SHORT)
		return np_remedy_get_huge_pages(facts);
	if (rebalance->code == NP_REASON_OFF_PLAN &&
		(!facts->kernel.can_move_shared_pages || lacks_room(facts)))
		return rebalance->hint;
	if (facts->kernel.can_move_shared_pages)
		return psprintf("SELECT * FROM %s;", facts->calls.rebalance);
	return "Restart the server. With CAP_SYS_NICE, numa_rebalance() does it online.";
}

/* The finding whose remedy would enlarge shared memory, or NULL. */
static const char *
pending_growth(const NpFacts *facts)
{
	if (np_preload_gains(facts).any)
		return "not_preloaded";
	for (int id = 0; facts->settings.enabled && id < NP_NUM_FEATURES; id++)
		if (np_is_amiss(&facts->features[id]) &&
			facts->features[id].code == NP_REASON_NO_WORKER_SLOT)
			return "placement_incomplete";
	return NULL;
}

/*
 * While the server holds its pool on small pages, reserving as much again would
 * empty the file cache or run the machine out of memory.  The command also
 * raises a cgroup's limits, if need be.
 */
static const char *
leave_small_pages(const NpFacts *facts)
{
	const NpSegmentFacts *segment = &facts->segment;
	NpSteps steps;

	np_steps_init(&steps);

	if (facts->settings.huge_pages_off)
		np_steps_add(&steps, "Run in psql:", "ALTER SYSTEM SET huge_pages = try;");

	if (segment->command == NULL)
		np_steps_add(&steps, "Restart the server.", NULL);
	else
	{
		np_steps_add(&steps, "Stop the server, to free the memory that it holds.",
					 NULL);
		np_steps_add(&steps, AS_ROOT, segment->command);
		np_steps_add(&steps, "Start the server.", NULL);
	}
	return steps.count > 1 ? steps.text.data : "Restart the server.";
}

/* The steps that put all of shared memory on reserved huge pages.  Never NULL. */
const char *
np_remedy_get_huge_pages(const NpFacts *facts)
{
	const NpSegmentFacts *segment = &facts->segment;
	const char *first = pending_growth(facts);

	if (segment->code == NP_REASON_UNSUPPORTED_SIZE)
		return "ALTER SYSTEM SET huge_page_size = 0; -- then restart the server";
	if (segment->code == NP_REASON_WRONG_MEMORY_TYPE)
		return "ALTER SYSTEM SET shared_memory_type = mmap; -- then restart the server";
	if (first != NULL)
		return psprintf(
			"Follow the hint of %s first, and then ask again. It changes how "
			"many huge pages are needed.",
			first);
	if (!segment->huge)
		return leave_small_pages(facts);
	return segment->command != NULL ?
			   psprintf("%s # then restart the server", segment->command) :
			   "Restart the server.";
}

/*
 * Ends steps whose changes of settings enlarge shared memory, and returns the hint.
 * A server whose huge pages were counted exactly would not start, or fall back.  A
 * standby stops replaying if it has fewer worker slots than its primary.
 */
const char *
np_remedy_restart_larger(const NpFacts *facts, NpSteps *steps)
{
	const NpSegmentFacts *segment = &facts->segment;

	np_steps_add(steps, "If this server has standbys, do the same on them first.",
				 NULL);
	if (segment->huge && segment->enlarge_limit != NULL)
		np_steps_add(steps, AS_ROOT, segment->enlarge_limit);
	if (segment->huge && segment->enlarge_pool != NULL)
		np_steps_add(steps, AS_ROOT, segment->enlarge_pool);
	np_steps_write_settings(steps, &facts->config);
	np_steps_add(steps, "Restart the server.", NULL);
	return steps->text.data;
}

/* Makes shared_buffers this small.  "alternative" continues "or", or is NULL. */
const char *
np_remedy_shrink_pool(uint64 bytes, const char *alternative)
{
	return psprintf("ALTER SYSTEM SET shared_buffers = '" UINT64_FORMAT
					"MB'; -- %s%s%sthen restart the server",
					Max(bytes / NP_MB, 1), alternative != NULL ? "or " : "",
					alternative != NULL ? alternative : "",
					alternative != NULL ? "; " : "");
}
