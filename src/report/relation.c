/*
 * relation.c
 *	  Where one relation's buffers are.
 *
 * The sample is drawn from the smaller of two populations.  A relation that is
 * smaller than the pool has its blocks looked up, which keeps a small table's
 * counts exact in any pool.  For a larger one the pool's tags are read.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "storage/smgr.h"

#include "compat.h"
#include "memory/survey.h"
#include "rows.h"

PG_FUNCTION_INFO_V1(numa_relation_distribution);

/* One fork of one partition. */
typedef struct Part
{
	BufferTag tag; /* of block 0; first, so that a part can be compared as a tag */
	BlockNumber blocks;
} Part;

typedef struct Hit
{
	int buffer;
	ForkNumber fork;
	uint64 weight;
} Hit;

typedef struct Census
{
	int nparts;
	Part *parts;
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

static void
add_forks(Census *census, Relation relation)
{
	for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
	{
		Part *part = &census->parts[census->nparts];

		if (!smgrexists(RelationGetSmgr(relation), fork))
			continue;
		np_init_buffer_tag(&part->tag, relation, fork, 0);
		part->blocks = smgrnblocks(RelationGetSmgr(relation), fork);
		census->blocks += part->blocks;
		census->nparts++;
	}
}

static void
find_parts(Census *census, Oid relid)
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
	census->parts = palloc(sizeof(Part) * (MAX_FORKNUM + 1) * list_length(relids));
	foreach (cell, relids)
	{
		relation = relation_open(lfirst_oid(cell), NoLock);
		if (RELKIND_HAS_STORAGE(relation->rd_rel->relkind))
			add_forks(census, relation);
		relation_close(relation, AccessShareLock);
	}
	qsort(census->parts, census->nparts, sizeof(Part), compare_tags);
}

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

static void
sample_blocks(Census *census, NpSampler *sampler)
{
	const Part *part = census->parts;
	uint64 part_start = 0;
	uint64 block;
	uint64 weight;

	while (np_sampler_next(sampler, &block, &weight))
	{
		BufferTag tag;
		int buffer;

		while (block >= part_start + part->blocks)
			part_start += (part++)->blocks;
		tag = part->tag;
		tag.blockNum = (BlockNumber) (block - part_start);
		if (look_up(&tag, &buffer))
			census->hits[census->nhits++] = (Hit){buffer, tag.forkNum, weight};
		if (census->nhits == NP_BATCH_PAGES)
			count_hits(census);
		CHECK_FOR_INTERRUPTS();
	}
	count_hits(census);
}

static bool
is_ours(const Census *census, BufferTag tag)
{
	tag.blockNum = 0;
	return bsearch(&tag, census->parts, census->nparts, sizeof(Part), compare_tags) !=
		   NULL;
}

static void
sample_pool(Census *census, NpSampler *sampler)
{
	NpBufferSample sample;

	while (np_buffer_sample_open(&sample, sampler))
	{
		for (int i = 0; i < sample.count; i++)
		{
			BufferDesc *descriptor = np_buffer_sample_descriptor(&sample, i);
			BufferTag tag;
			NpBufferState state;

			/* A tag read without the lock can be torn, so a match is read again. */
			if (!is_ours(census, descriptor->tag))
				continue;
			state = np_buffer_read_tag(descriptor, &tag);
			if ((state & BM_VALID) && is_ours(census, tag))
				census->hits[census->nhits++] =
					(Hit){sample.buffer[i], tag.forkNum, sample.weight[i]};
		}
		np_view_close(&sample.view);
		count_hits(census);
	}
}

/* SQL: a row for each node and fork with buffers of the relation.  Keeps no lock. */
Datum
numa_relation_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 1);
	Census *census = palloc0(sizeof(Census));
	NpSampler sampler;

	np_segment_require();
	find_parts(census, PG_GETARG_OID(0));
	sampler = np_sampler(Min(census->blocks, (uint64) NBuffers), max_samples);
	if (census->blocks < (uint64) NBuffers)
		sample_blocks(census, &sampler);
	else
		sample_pool(census, &sampler);

	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
		{
			if (census->buffers[node][fork] == 0)
				continue;
			np_put_int(&rows, node < NP_NODE_LIMIT ? node : NP_NO_NODE);
			np_put_text(&rows, forkNames[fork]);
			np_put_count(&rows, true, census->buffers[node][fork]);
			np_put_bool(&rows, np_sampler_is_exact(&sampler));
			np_row_end(&rows);
		}
	}
	return 0;
}
