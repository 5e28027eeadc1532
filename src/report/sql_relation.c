/*
 * sql_relation.c
 *	  Where one relation's buffers are.
 *
 * The sample is drawn from the smaller of two populations.  A relation that is
 * smaller than the pool has its blocks looked up, which keeps a small table's
 * counts exact in any pool.  For a larger one the pool's tags are read.
 *
 * The TOAST table and its index are sampled each by itself, so that asking for them
 * leaves the relation's own counts as exact as they were.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "common/relpath.h"
#include "storage/smgr.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_relation_distribution);

typedef enum Part
{
	PART_RELATION,
	PART_TOAST,
	PART_TOAST_INDEX,
	NUM_PARTS
} Part;

static const char *const part_names[NUM_PARTS] = {"relation", "toast", "toast_index"};

/* One fork of one partition. */
typedef struct ForkFile
{
	BufferTag tag; /* of block 0; first, so that a file can be compared as a tag */
	BlockNumber blocks;
} ForkFile;

typedef struct Hit
{
	int buffer;
	ForkNumber fork;
	uint64 weight;
} Hit;

/* The files of one part, and its buffers. */
typedef struct Census
{
	int nfiles;
	int max_files;
	ForkFile *files;
	uint64 blocks;
	int nhits;
	Hit hits[NP_BATCH_PAGES];

	/* By node number, and last for buffers that could not be located. */
	uint64 buffers[NP_NODE_LIMIT + 1][MAX_FORKNUM + 1];
} Census;

static int
compare_tags(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(BufferTag));
}

static int
compare_hits(const void *a, const void *b)
{
	return ((const Hit *) a)->buffer - ((const Hit *) b)->buffer;
}

/* Notes the files of the relation's forks, and their sizes. */
static void
add_forks(Census *census, Relation relation)
{
	if (census->nfiles + MAX_FORKNUM >= census->max_files)
	{
		Size size;

		census->max_files = 2 * (census->nfiles + MAX_FORKNUM + 1);
		size = census->max_files * sizeof(ForkFile);
		census->files = census->files ? repalloc(census->files, size) : palloc(size);
	}
	for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
	{
		ForkFile *file = &census->files[census->nfiles];

		if (!smgrexists(RelationGetSmgr(relation), fork))
			continue;
		np_init_buffer_tag(&file->tag, relation, fork, 0);
		file->blocks = smgrnblocks(RelationGetSmgr(relation), fork);
		census->blocks += file->blocks;
		census->nfiles++;
	}
}

/* The caller has the table locked, which keeps its TOAST table from being dropped. */
static void
add_toast(Census *parts, Oid toast_relid)
{
	Relation toast = relation_open(toast_relid, AccessShareLock);
	List *indexes = RelationGetIndexList(toast);
	ListCell *cell;

	add_forks(&parts[PART_TOAST], toast);

	/* REINDEX CONCURRENTLY makes a second one, and drops the first. */
	foreach (cell, indexes)
	{
		Relation index = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (index == NULL)
			continue;
		add_forks(&parts[PART_TOAST_INDEX], index);
		relation_close(index, AccessShareLock);
	}
	list_free(indexes);
	relation_close(toast, AccessShareLock);
}

/* Notes the files of the relation, or of all its partitions. */
static void
find_files(Census *parts, Oid relid, bool with_toast)
{
	Relation relation = try_relation_open(relid, AccessShareLock);
	List *relids = list_make1_oid(relid);
	ListCell *cell;

	if (relation == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (RelationUsesLocalBuffers(relation))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is a temporary relation",
							   RelationGetRelationName(relation)),
						errdetail("Temporary relations do not use shared buffers.")));
	if (RELKIND_HAS_PARTITIONS(relation->rd_rel->relkind))
		relids = find_all_inheritors(relid, AccessShareLock, NULL);
	else if (!RELKIND_HAS_STORAGE(relation->rd_rel->relkind))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("relation \"%s\" has no storage",
							   RelationGetRelationName(relation)),
						errdetail_relkind_not_supported(relation->rd_rel->relkind)));
	relation_close(relation, NoLock);

	/* Each lock is given back once the files are known, so that no DDL waits. */
	foreach (cell, relids)
	{
		relation = relation_open(lfirst_oid(cell), NoLock);
		if (RELKIND_HAS_STORAGE(relation->rd_rel->relkind))
			add_forks(&parts[PART_RELATION], relation);
		if (with_toast && OidIsValid(relation->rd_rel->reltoastrelid))
			add_toast(parts, relation->rd_rel->reltoastrelid);
		relation_close(relation, AccessShareLock);
	}
}

/* Locates the buffers that have been found so far, and counts them by node. */
static void
count_hits(Census *census)
{
	NpBatch batch;

	qsort(census->hits, census->nhits, sizeof(Hit), compare_hits);
	batch.count = 0;
	for (int i = 0; i < census->nhits; i++)
		np_batch_add(
			&batch, np_layout_buffer_offset(&np_segment.layout, census->hits[i].buffer),
			true);
	np_batch_locate(&batch);
	for (int i = 0; i < census->nhits; i++)
		census->buffers[batch.node[i] >= 0 ? batch.node[i] : NP_NODE_LIMIT]
					   [census->hits[i].fork] += census->hits[i].weight;
	census->nhits = 0;
}

static void
add_hit(Census *census, Hit hit)
{
	census->hits[census->nhits++] = hit;
	if (census->nhits == NP_BATCH_PAGES)
		count_hits(census);
}

/* Finds the valid buffer that holds this block, if there is one. */
static bool
look_up(BufferTag *tag, int *buffer)
{
	uint32 hash = BufTableHashCode(tag);
	bool found;

	LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
	*buffer = BufTableLookup(tag, hash);
	found =
		*buffer >= 0 && (np_buffer_state(GetBufferDescriptor(*buffer)) & BM_VALID) != 0;
	LWLockRelease(BufMappingPartitionLock(hash));
	return found;
}

/* For a relation that is smaller than the pool: looks sampled blocks up. */
static void
sample_blocks(Census *census, NpSampler *sampler)
{
	const ForkFile *file = census->files;
	uint64 file_start = 0;
	uint64 block;
	uint64 weight;

	while (np_sampler_next(sampler, &block, &weight))
	{
		BufferTag tag;
		int buffer;

		while (block >= file_start + file->blocks)
			file_start += (file++)->blocks;
		tag = file->tag;
		tag.blockNum = (BlockNumber) (block - file_start);
		if (look_up(&tag, &buffer))
			add_hit(census, (Hit){buffer, tag.forkNum, weight});
		CHECK_FOR_INTERRUPTS();
	}
}

/* For a relation that is larger than the pool: reads the tags of sampled buffers. */
static void
sample_pool(Census *census, int max_samples)
{
	NpPoolScan *scan = np_pool_scan_begin(max_samples, NP_SCAN_VALID);
	const NpSampledBuffer *sample;

	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		BufferTag file = sample->tag;

		file.blockNum = 0;
		if (bsearch(&file, census->files, census->nfiles, sizeof(ForkFile),
					compare_tags))
			add_hit(census, (Hit){sample->buffer, file.forkNum, sample->weight});
	}
}

/* Samples one part, and gives its rows. */
static void
put_part(NpRows *rows, Census *census, const char *name, int max_samples)
{
	NpSampler sampler = np_sampler(Min(census->blocks, (uint64) NBuffers), max_samples);

	qsort(census->files, census->nfiles, sizeof(ForkFile), compare_tags);
	if (census->blocks < (uint64) NBuffers)
		sample_blocks(census, &sampler);
	else
		sample_pool(census, max_samples);
	count_hits(census);

	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
		{
			if (census->buffers[node][fork] == 0)
				continue;
			np_put_int(rows, node < NP_NODE_LIMIT ? node : NP_NO_NODE);
			np_put_text(rows, forkNames[fork]);
			np_put_count(rows, true, census->buffers[node][fork]);
			np_put_bool(rows, np_sampler_is_exact(&sampler));
			np_put_text(rows, name);
			np_row_end(rows);
		}
	}
}

/*
 * SQL: a row for each node and fork with buffers of the relation.  If there is a
 * third argument and it is true, the same for its TOAST data.  Keeps no lock.
 */
Datum
numa_relation_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 1);
	bool with_toast = PG_NARGS() > 2 && PG_GETARG_BOOL(2);
	Census *parts = palloc0((with_toast ? NUM_PARTS : 1) * sizeof(Census));

	np_segment_require();
	find_files(parts, PG_GETARG_OID(0), with_toast);
	for (int part = 0; part < (with_toast ? NUM_PARTS : 1); part++)
		if (parts[part].blocks > 0)
			put_part(&rows, &parts[part], part_names[part], max_samples);
	pfree(parts);
	return 0;
}
