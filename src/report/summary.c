/*
 * summary.c
 *	  The rows of numa_placement_summary: what is measured, and then what to do.
 *
 * It diagnoses nothing.  The figures are the facts, the states are the features', and
 * the next steps are the findings.
 */
#include "postgres.h"

#include "report/report.h"

/* What psql's frame and the longest topic and state leave of 100 columns. */
#define TEXT_WIDTH (100 - 11 - (int) strlen("page tables") - (int) strlen("inactive"))
#define HINT_WIDTH 43

#define MAX_STEPS 3

/* The state of a topic in which preloading would gain something. */
#define POSSIBLE "possible"
#define INACTIVE np_state_name(NP_INACTIVE)

#define ONE_NODE "not needed with one node"

/* A topic's state and text. */
typedef struct Line
{
	const char *state;
	const char *text;
} Line;

static Line
line_of(const NpFeature *feature)
{
	return (Line){np_state_name(feature->state), feature->reason};
}

/* Never 100 for less than all, nor 0 for more than nothing. */
static int
percent(uint64 part, uint64 whole)
{
	int rounded = (int) (100 * np_ratio(part, whole) + 0.5);

	return Min(Max(rounded, part > 0 ? 1 : 0), part < whole ? 99 : 100);
}

static Line
status(const NpFacts *facts)
{
	if (!facts->settings.not_preloaded)
		return line_of(&facts->status);
	return (Line){INACTIVE, "numa_placement is not preloaded"};
}

/* How the buffers in use are divided among several nodes. */
static const char *
describe_shares(const NpFacts *facts)
{
	const NpPoolFacts *pool = &facts->pool;
	uint64 grain = Max(pool->stripe_size, 4 * pool->survey.sample_size);
	const char *remark = "";
	int least = 100;
	int most = 0;

	if (pool->used <= pool->unlocated)
		return pool->unlocated > 0 ? "the kernel does not tell where buffers are" :
									 "hardly a buffer is in use yet";
	np_foreach_node_of (node, facts)
	{
		least = Min(least, percent(node->used, pool->used));
		most = Max(most, percent(node->used, pool->used));
	}

	/* A few stripes or samples fall unevenly on any server. */
	if (pool->used < Min(4 * grain * facts->nnodes, pool->size / 2))
		remark = ", too little to judge by";
	else if (pool->homed)
		remark = ", by their homes";
	return psprintf("%d nodes hold %s%d%% each of the %s in use%s", facts->nnodes,
					least < most ? psprintf("%d%% to ", least) : "", most,
					np_pretty(pool->used), remark);
}

static Line
balance(const NpFacts *facts)
{
	Line line = line_of(&facts->features[NP_FEATURE_BUFFERS]);

	if (facts->nnodes == 0)
		return line;
	if (facts->nnodes == 1)
		line.text = ONE_NODE;
	else if (np_preload_gains(facts).spreads_pool)
		line = (Line){POSSIBLE, psprintf("%s; preloading would spread them evenly",
										 describe_shares(facts))};
	else
		line.text = describe_shares(facts);
	return line;
}

static Line
huge_share(const NpFacts *facts)
{
	const NpSegmentFacts *segment = &facts->segment;
	const NpFeature *feature = &facts->features[NP_FEATURE_TRANSPARENT_HUGE_PAGES];
	const NpHugeShare *share = &segment->share;
	Line line = line_of(feature);

	if (segment->huge || segment->transparent)
		line.state = np_state_name(Max(feature->state, NP_ACTIVE));

	if (segment->huge)
		line.text = psprintf("all of the pool is on reserved ones of %s",
							 np_pretty(segment->page_size));
	else if (share->resident > 0)
		line.text =
			psprintf("%d%% of the pool's %s in memory is on transparent ones",
					 percent(share->huge, share->resident), np_pretty(share->resident));
	else if (segment->transparent || feature->state == NP_ACTIVE)
		line.text = "transparent ones come as the pool fills; no share is measured yet";
	else if (np_preload_gains(facts).huge_pages)
		line = (Line){POSSIBLE, psprintf("none; preloading would give them to the pool "
										 "of %s",
										 np_pretty(facts->pool.size))};
	else if (facts->settings.not_preloaded)
		line.text = psprintf("none for the pool of %s", np_pretty(facts->pool.size));
	else
		line.text = psprintf("none; %s", feature->reason);
	return line;
}

/* "Up to", since a connection has page tables only for the buffers that it has read. */
static Line
page_tables(const NpFacts *facts)
{
	const NpSegmentFacts *segment = &facts->segment;
	uint64 on_huge = segment->huge ? facts->pool.size : segment->share.huge;
	const char *all = np_pretty(np_page_tables_for(facts, facts->pool.size));
	const char *now =
		facts->kernel.page_tables > 0 ?
			psprintf("; the machine has %s now", np_pretty(facts->kernel.page_tables)) :
			"";

	if (on_huge > 0)
		return (Line){np_state_name(NP_ACTIVE),
					  psprintf("up to %s saved per connection%s",
							   np_pretty(np_page_tables_for(facts, on_huge)), now)};
	if (np_preload_gains(facts).huge_pages)
		return (Line){POSSIBLE,
					  psprintf("up to %s to save per connection%s", all, now)};
	if (segment->transparent || segment->turning_transparent)
		return (Line){np_state_name(NP_ACTIVE),
					  psprintf("no saving is measured yet%s", now)};
	return (Line){INACTIVE, psprintf("up to %s needed per connection%s", all, now)};
}

static Line
local_scans(const NpFacts *facts)
{
	const NpFeature *feature = &facts->features[NP_FEATURE_LOCAL_SCANS];
	uint64 blocks = facts->local_blocks + facts->remote_blocks;
	NpGains gains = np_preload_gains(facts);
	Line line = line_of(feature);

	if (facts->nnodes == 1 && feature->state == NP_INACTIVE)
		line.text = ONE_NODE;
	else if (gains.spreads_pool && gains.pins_workers)
		line = (Line){POSSIBLE, "preloading would have parallel scans read each buffer "
								"on its own node"};
	else if (facts->settings.not_preloaded)
		line.text = "preloading would not bring them";
	else if (blocks > 0)
		line.text =
			psprintf("%d%% of " UINT64_FORMAT " blocks were read on their own node",
					 percent(facts->local_blocks, blocks), blocks);
	else if (feature->state == NP_ACTIVE)
		line.text =
			"nothing is counted yet; that takes a parallel scan of a large table";
	return line;
}

static Line
homes(const NpFacts *facts)
{
	const NpFeature *sessions = &facts->features[NP_FEATURE_HOME_NODES];
	const NpFeature *buffers = &facts->features[NP_FEATURE_HOME_BUFFERS];
	const NpHomeFacts *homes = &facts->homes;
	Line line = line_of(buffers->state > sessions->state ? buffers : sessions);

	if (facts->nnodes == 1 && sessions->state == NP_INACTIVE)
		line.text = ONE_NODE;
	else if (facts->settings.not_preloaded || sessions->code == NP_REASON_SWITCHED_OFF)
		line.text = "none; they are for several busy databases or roles";
	else if (homes->located > 0 && sessions->state != NP_INACTIVE)
		line.text = psprintf(
			"%d%% of %s of buffers are at home%s%s",
			percent(homes->at_home, homes->located), np_pretty(homes->located),
			buffers->code == NP_REASON_IN_PROGRESS ? ", and more are moving" : "",
			homes->away > 0 ? psprintf("; %d of %d processes have spilled", homes->away,
									   homes->processes) :
							  "");
	return line;
}

static void
add_row(NpSummary *summary, const char *topic, Line line, const char *hint)
{
	Assert(summary->count < NP_MAX_SUMMARY_ROWS);
	summary->rows[summary->count++] =
		(NpSummaryRow){topic, line.state, line.text, hint};
}

/*
 * The worst findings, and always the one with the lines to add.  One whose hint only
 * refers to another's is left out.
 */
static void
add_steps(NpSummary *summary, const NpFacts *facts, const NpFindings *findings)
{
	int steps = 0;
	int more = 0;

	for (int i = 0; i < findings->count; i++)
	{
		const NpFinding *finding = &findings->items[i];
		bool preloads = strcmp(finding->rule->name, "not_preloaded") == 0;

		if (strncmp(finding->hint, NP_FOLLOW, strlen(NP_FOLLOW)) == 0)
			continue;
		if (steps++ < MAX_STEPS || preloads)
			add_row(summary, "next",
					(Line){np_severity_name(finding->rule->severity),
						   preloads ? "preload numa_placement" : finding->text},
					finding->hint);
		else
			more++;
	}

	if (more > 0 || (steps == 0 && findings->count > 0))
		add_row(summary, "next",
				(Line){np_severity_name(NP_SEVERITY_NOTICE), "there are more findings"},
				"See numa_placement_advice.");
	else if (steps == 0 && facts->status.notable && facts->status.hint[0] != '\0')
		add_row(summary, "next",
				(Line){np_severity_name(NP_SEVERITY_NOTICE), "see the status"},
				facts->status.hint);
	else if (steps == 0)
		add_row(summary, "next",
				(Line){"ok", facts->settings.not_preloaded ?
								 "nothing; preloading would not help this server" :
								 "nothing needs doing"},
				NULL);
}

/* Breaks the texts into lines.  The hints leave the others less room. */
static void
fit(NpSummary *summary, int encoding)
{
	NpSummaryRow *end = summary->rows + summary->count;
	int width = TEXT_WIDTH - (int) strlen("hint");

	for (NpSummaryRow *row = summary->rows; row < end; row++)
	{
		if (row->hint == NULL)
			continue;
		row->hint = np_wrap_hint(row->hint, HINT_WIDTH, encoding);
		if (row->hint == NULL)
			row->hint = "numa_placement_advice has the commands.";
		width = TEXT_WIDTH - HINT_WIDTH;
	}
	for (NpSummaryRow *row = summary->rows; row < end; row++)
		row->text = np_wrap_text(row->text, width, encoding);
}

/*
 * The rows for these facts and their findings, which psql shows in 100 columns.  Texts
 * have the given encoding, and are static or in the current memory context.
 */
NpSummary
np_summarize(const NpFacts *facts, const NpFindings *findings, int encoding)
{
	NpSummary summary = {0};

	add_row(&summary, "status", status(facts), NULL);
	add_row(&summary, "balance", balance(facts), NULL);
	add_row(&summary, "huge pages", huge_share(facts), NULL);
	add_row(&summary, "page tables", page_tables(facts), NULL);
	add_row(&summary, "local scans", local_scans(facts), NULL);
	add_row(&summary, "homes", homes(facts), NULL);
	add_steps(&summary, facts, findings);
	fit(&summary, encoding);
	return summary;
}
