/*
 * remedies.c
 *	  The hints that rules of several subjects give, and what those depend on.
 */
#include "postgres.h"

#include "report/report.h"

#define PAGE_TABLE_ENTRY_SIZE 8

#define RESTART "Restart the server."
#define AS_ROOT "Run as root, and put the same value wherever it is set at boot:"

/* A step of a hint.  It is left out unless it is needed. */
typedef struct Step
{
	bool needed;
	const char *instruction;
	const char *lines; /* what to type, or NULL */
} Step;

/* Each step is a numbered sentence, and what is to be typed follows it, indented. */
static const char *
number_steps(const Step *steps, int count)
{
	StringInfoData text;
	int number = 0;

	initStringInfo(&text);
	for (const Step *step = steps; step < steps + count; step++)
	{
		if (!step->needed)
			continue;
		appendStringInfo(&text, "%s%d. %s", number > 0 ? "\n" : "", number + 1,
						 step->instruction);
		if (step->lines != NULL)
			appendStringInfo(&text, NP_NEXT_LINE "%s", step->lines);
		number++;
	}
	return text.data;
}

/* The page tables that a connection needs for so much memory on small pages. */
uint64
np_page_tables_for(const NpFacts *facts, uint64 bytes)
{
	return bytes / facts->segment.small_page_size * PAGE_TABLE_ENTRY_SIZE;
}

/* Is the pool on transparent huge pages, or about to be? */
static bool
gets_transparent(const NpFacts *facts)
{
	return facts->segment.transparent || facts->segment.turning_transparent;
}

/*
 * Is the pool on small pages, and could their page tables take much memory?  With
 * pages of 4 kB, they always can from the 1 GB at which "auto" makes huge ones.
 */
bool
np_page_tables_matter(const NpFacts *facts)
{
	uint64 each = np_page_tables_for(facts, facts->pool.size);

	return !facts->segment.huge && !gets_transparent(facts) &&
		   (each >= 2 * NP_MB ||
			(each >= NP_MB && each * facts->settings.max_connections >= NP_GB));
}

/* Idle ones that the cgroup would not allow are meant for another program. */
static bool
has_idle_huge_pages(const NpFacts *facts)
{
	return facts->kernel.has_free_huge_pages && facts->segment.enlarge_limit == NULL;
}

/* Is the server on small pages, although more than the default "try" asks for huge? */
bool
np_fell_back(const NpFacts *facts)
{
	if (!facts->settings.huge_pages_try || facts->segment.huge)
		return false;
	if (facts->settings.huge_page_size_chosen)
		return true;

	/* Transparent huge pages satisfy an explicit "try", unless reserved ones lie idle.
	 */
	return facts->segment.verdict.code != NP_REASON_UNSUPPORTED_SIZE &&
		   ((facts->settings.huge_pages_chosen && !gets_transparent(facts)) ||
			has_idle_huge_pages(facts));
}

/*
 * Nothing for a server that has preloaded the library.  Transparent huge pages are
 * no gain where someone has prepared for reserved ones.
 */
NpGains
np_preload_gains(const NpFacts *facts)
{
	const NpSettingFacts *settings = &facts->settings;
	bool prepared = settings->huge_pages_try &&
					(settings->huge_page_size_chosen || has_idle_huge_pages(facts));
	NpGains gains = {0};

	if (!settings->not_preloaded)
		return gains;
	gains.spreads_pool = facts->nnodes > 1 && facts->kernel.can_place_pool;
	gains.pins_workers = facts->nnodes > 1 && facts->kernel.can_set_masks &&
						 settings->max_workers_per_gather > 0;
	gains.huge_pages = facts->segment.could_be_transparent && !prepared &&
					   (facts->pool.size >= NP_GB || np_page_tables_matter(facts));
	gains.any = gains.spreads_pool || gains.pins_workers || gains.huge_pages;
	return gains;
}

/* Is some feature partial or failed for this reason? */
bool
np_has_fault(const NpFacts *facts, NpReason code)
{
	for (int id = 0; id < NP_NUM_FEATURES; id++)
		if (facts->features[id].state >= NP_PARTIAL && facts->features[id].code == code)
			return true;
	return false;
}

/* What the features say of a pool that was measured off plan, or NULL if it was not. */
const NpFeature *
np_off_plan_fault(const NpFacts *facts)
{
	const NpFeature *feature = &facts->features[NP_FEATURE_REBALANCE];

	return feature->code == NP_REASON_OFF_PLAN ||
				   feature->code == NP_REASON_HUGE_POOL_SHORT ?
			   feature :
			   NULL;
}

/*
 * While the server holds its pool on small pages, reserving as much again would
 * empty the file cache or run the machine out of memory.  The command also
 * raises a cgroup's limits, if need be.
 */
static const char *
leave_small_pages(const NpFacts *facts)
{
	const char *command = facts->segment.verdict.command;
	bool reserve = command != NULL;
	bool ask = facts->settings.huge_pages_off;
	Step steps[] = {
		{ask, "Run in psql:", "ALTER SYSTEM SET huge_pages = try;"},
		{reserve, "Stop the server, to free the memory that it holds."},
		{reserve, AS_ROOT, command},
		{true, reserve ? "Start the server." : RESTART},
	};

	return ask || reserve ? number_steps(steps, lengthof(steps)) : RESTART;
}

/* The steps that put all of shared memory on reserved huge pages.  Never NULL. */
const char *
np_remedy_get_huge_pages(const NpFacts *facts)
{
	const NpHugeVerdict *verdict = &facts->segment.verdict;
	bool preload = np_preload_gains(facts).any;

	if (verdict->code == NP_REASON_UNSUPPORTED_SIZE)
		return "ALTER SYSTEM SET huge_page_size = 0; -- then restart the server";
	if (verdict->code == NP_REASON_WRONG_MEMORY_TYPE)
		return "ALTER SYSTEM SET shared_memory_type = mmap; -- then restart the server";
	if (preload ||
		(facts->settings.enabled && np_has_fault(facts, NP_REASON_NO_WORKER_SLOT)))
		return psprintf(NP_FOLLOW "%s first, and then ask again. It changes how "
								  "many huge pages are needed.",
						preload ? "not_preloaded" : "placement_incomplete");
	if (!facts->segment.huge)
		return leave_small_pages(facts);
	return verdict->command != NULL ?
			   psprintf("%s # then restart the server", verdict->command) :
			   RESTART;
}

/*
 * The steps for ALTER SYSTEM statements that enlarge shared memory.  "statements" is
 * NULL if the configuration has them already.  A server whose huge pages were counted
 * exactly would not start again without more of them, or would fall back.  A standby
 * stops replaying if it has fewer worker slots than its primary.
 */
const char *
np_remedy_restart_larger(const NpFacts *facts, const char *statements)
{
	const NpSegmentFacts *segment = &facts->segment;
	Step steps[] = {
		{true, "If this server has standbys, do the same on them first."},
		{segment->huge && segment->enlarge_limit != NULL, AS_ROOT,
		 segment->enlarge_limit},
		{segment->huge && segment->enlarge_pool != NULL, AS_ROOT,
		 segment->enlarge_pool},
		{facts->config.has_errors,
		 "Correct the errors in the configuration files, or the server will not start "
		 "again. The view pg_file_settings shows them."},
		{statements != NULL,
		 "Run in psql, or set the same values in Patroni or on the command line if "
		 "the server is configured there:",
		 statements},
		{true, RESTART},
	};

	return number_steps(steps, lengthof(steps));
}

/*
 * The hint of a feature that is partial or failed, as the advice shows it.  A feature's
 * own hint also goes into the log, so it cannot name a schema or depend on the reader's
 * privileges.  Where it only points to the remedy, this spells the remedy out.
 */
const char *
np_remedy_feature(const NpFacts *facts, const NpFeature *feature)
{
	int slots = facts->settings.max_worker_processes + NP_WORKER_SLOTS;

	if (strcmp(feature->hint, NP_HINT_REBALANCE) == 0)
		return psprintf("SELECT * FROM %s;", facts->calls.rebalance);
	if (feature->code == NP_REASON_HUGE_POOL_SHORT)
		return np_remedy_get_huge_pages(facts);
	if (feature->code == NP_REASON_NO_WORKER_SLOT && facts->config.visible)
		return np_remedy_restart_larger(
			facts, psprintf("ALTER SYSTEM SET max_worker_processes = %d;",
							Max(facts->config.next_workers, slots)));
	return feature->hint;
}

/* The next step towards a pool that is where a plan wants it.  Never NULL. */
const char *
np_remedy_place_pool(const NpFacts *facts)
{
	const NpSettingFacts *settings = &facts->settings;

	if (settings->not_preloaded)
		return np_preload_gains(facts).spreads_pool ? NP_REMEDY_PRELOAD :
													  NP_FOLLOW
				   "refused_calls, and then ask again.";
	if (!settings->enabled || settings->buffers_off)
		return psprintf(
			"%s%s-- then restart the server",
			settings->enabled ? "" : "ALTER SYSTEM SET numa_placement.enabled = on; ",
			settings->buffers_off ? "ALTER SYSTEM SET numa_placement.buffers = auto; " :
									"");
	if (!facts->pool.placed)
		return facts->status.hint[0] != '\0' ? facts->status.hint : RESTART;
	if (np_off_plan_fault(facts) != NULL)
		return np_remedy_feature(facts, np_off_plan_fault(facts));
	if (facts->kernel.can_move_shared_pages)
		return psprintf("SELECT * FROM %s;", facts->calls.rebalance);
	return RESTART " With CAP_SYS_NICE, numa_rebalance() does it online.";
}
