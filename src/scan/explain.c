/*
 * explain.c
 *	  What EXPLAIN ANALYZE shows of local scans and parallel groups.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "lib/ilist.h"

#include "scan/scan.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* Where a query's group ran.  It lives as long as the query's executor state. */
typedef struct GroupNote
{
	dlist_node link;
	MemoryContextCallback on_free;
	const EState *estate;
	NpClaim claim;
} GroupNote;

static dlist_head notes = DLIST_STATIC_INIT(notes);

static void
forget_note(void *note)
{
	dlist_delete(&((GroupNote *) note)->link);
}

/* Keeps the claim with which a query's group finished, for EXPLAIN ANALYZE. */
void
np_explain_note_group(EState *estate, const NpClaim *claim)
{
	GroupNote *note = MemoryContextAlloc(estate->es_query_cxt, sizeof(GroupNote));

	*note = (GroupNote){
		.on_free = {.func = forget_note, .arg = note},
		.estate = estate,
		.claim = *claim,
	};
	dlist_push_head(&notes, &note->link);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &note->on_free);
}

#if PG_VERSION_NUM >= 180000
static explain_per_node_hook_type next_explain_node;

/*
 * Adds a scan's counts to the output of EXPLAIN ANALYZE.  Like those of buffers,
 * they are totals over all processes and loops.
 */
static void
explain_blocks(const uint64 totals[NP_NUM_KINDS], ExplainState *output)
{
	uint64 local = totals[NP_KIND_LOCAL];
	uint64 remote = totals[NP_KIND_REMOTE];
	uint64 outside = totals[NP_KIND_OUTSIDE];
	uint64 unknown = totals[NP_KIND_UNKNOWN];

	if (output->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyUInteger("NUMA Local Blocks", NULL, local, output);
		ExplainPropertyUInteger("NUMA Remote Blocks", NULL, remote, output);
		ExplainPropertyUInteger("NUMA Outside Blocks", NULL, outside, output);
		ExplainPropertyUInteger("NUMA Unknown Blocks", NULL, unknown, output);
	}
	else if (local + remote + outside + unknown > 0)
	{
		StringInfoData text;

		initStringInfo(&text);
		appendStringInfo(&text,
						 "local=" UINT64_FORMAT " remote=" UINT64_FORMAT
						 " outside=" UINT64_FORMAT,
						 local, remote, outside);
		if (unknown > 0)
			appendStringInfo(&text, " unknown=" UINT64_FORMAT, unknown);
		ExplainPropertyText("NUMA Blocks", text.data, output);
		pfree(text.data);
	}
}

static void
explain_group(const NpClaim *claim, ExplainState *output)
{
	const char *placement = claim->spread ? "spread" : "together";
	NpSetText list = {"any"};
	NpSet nodes;

	np_claim_nodes(claim, &nodes);
	if (claim->count > 0)
		list = np_set_text(&nodes);
	else
		placement = "free";

	if (output->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("NUMA Nodes", psprintf("%s (%s)", list.text, placement),
							output);
	else
	{
		ExplainPropertyText("NUMA Nodes", list.text, output);
		ExplainPropertyText("NUMA Placement", placement, output);
	}
}

static void
explain_node(PlanState *node, List *ancestors, const char *relationship,
			 const char *plan_name, ExplainState *output)
{
	const NpScanCounts *counts = np_local_scan_counts(node);
	dlist_iter iterator;

	if (next_explain_node != NULL)
		next_explain_node(node, ancestors, relationship, plan_name, output);
	if (output->analyze && counts != NULL)
		explain_blocks(counts->blocks, output);
	if (!output->analyze || !(IsA(node, GatherState) || IsA(node, GatherMergeState)))
		return;

	dlist_foreach(iterator, &notes)
	{
		const GroupNote *note = dlist_container(GroupNote, link, iterator.cur);

		if (note->estate == node->state)
			explain_group(&note->claim, output);
	}
}
#endif

/* At load.  Before version 18, nothing can add to a node's output. */
void
np_explain_install(void)
{
#if PG_VERSION_NUM >= 180000
	next_explain_node = explain_per_node_hook;
	explain_per_node_hook = explain_node;
#endif
}
