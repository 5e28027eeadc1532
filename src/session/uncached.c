/*
 * uncached.c
 *	  Whether a plan is going to read much from storage.
 *
 * The file cache fills the node of whoever reads, and it stays there when the query
 * is over.  So this must be known before a group is confined.  It is estimated from
 * a few blocks of the tables that are scanned whole.  What index scans and utility
 * commands read is not foreseen; np_groups_review() notices it later.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"

#include "session/session.h"

#define SAMPLES 32

typedef struct Scanned
{
	Relation table;
	BlockNumber blocks;
} Scanned;

typedef struct Search
{
	bool may_be_pruned;
	List *scans; /* of Scanned */
	uint64 blocks;
} Search;

static void
add_scan(Search *search, Relation table)
{
	Scanned *scan;

	if (table->rd_tableam != GetHeapamTableAmRoutine() ||
		RelationUsesLocalBuffers(table))
		return;

	/* To open the files of thousands of partitions would cost more than the query. */
	scan = palloc(sizeof(Scanned));
	scan->table = table;
	scan->blocks = search->may_be_pruned ? (BlockNumber) table->rd_rel->relpages :
										   RelationGetNumberOfBlocks(table);
	search->scans = lappend(search->scans, scan);
	search->blocks += scan->blocks;
}

/* Collects the tables that are scanned whole, at and below a node. */
static bool
find_scans(PlanState *node, void *arg)
{
	Search *search = arg;
	bool may_be_pruned = search->may_be_pruned;

	if (IsA(node->plan, SeqScan))
		add_scan(search, ((ScanState *) node)->ss_currentRelation);
	else if (IsA(node, AppendState) && ((AppendState *) node)->as_prune_state != NULL)
		search->may_be_pruned = true;
	(void) planstate_tree_walker(node, find_scans, search);
	search->may_be_pruned = may_be_pruned;
	return false;
}

static bool
is_in_pool(Relation table, BlockNumber block)
{
	BufferTag tag;

	np_init_buffer_tag(&tag, table, MAIN_FORKNUM, block);
	return np_buffer_of(&tag) >= 0;
}

static bool
is_in_file_cache(Relation table, BlockNumber block)
{
	char *first_file = np_table_path(table);
	char path[MAXPGPATH];

	if (block < RELSEG_SIZE)
		strlcpy(path, first_file, sizeof(path));
	else
		snprintf(path, sizeof(path), "%s.%u", first_file, block / RELSEG_SIZE);
	pfree(first_file);
	return np_file_is_cached_at(path, (off_t) (block % RELSEG_SIZE) * BLCKSZ);
}

/* Looks at blocks that are evenly spaced over the tables, laid end to end. */
static int
count_uncached_samples(const Search *search)
{
	uint64 step = search->blocks / SAMPLES;
	uint64 block = step / 2;
	int uncached = 0;
	ListCell *cell;

	Assert(step > 0);
	foreach (cell, search->scans)
	{
		const Scanned *scan = lfirst(cell);

		for (; block < scan->blocks; block += step)
			uncached += !is_in_pool(scan->table, (BlockNumber) block) &&
						!is_in_file_cache(scan->table, (BlockNumber) block);
		block -= scan->blocks;
	}
	return uncached;
}

/* Will a started plan read NP_MUCH_READ_BYTES from storage?  Changes no cache. */
bool
np_plan_reads_storage(PlanState *plan)
{
	Search search = {0};
	uint64 bytes;

	(void) find_scans(plan, &search);
	bytes = search.blocks * BLCKSZ;
	if (bytes >= NP_MUCH_READ_BYTES)
		bytes = bytes / SAMPLES * count_uncached_samples(&search);
	list_free_deep(search.scans);
	return bytes >= NP_MUCH_READ_BYTES;
}
