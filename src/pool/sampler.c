/*
 * sampler.c
 *	  Counting the buffers on each node.
 *
 * No lock is taken: each buffer's state is read in one piece, and the counts of
 * a busy pool are a blur in any case.
 */
#include "postgres.h"

#include <math.h>

#include "utils/hsearch.h"

#include "pool/pool.h"

static Size
descriptor_offset(int buffer)
{
	const NpArray *descriptors = &np_segment.layout.descriptors;

	return descriptors->start + descriptors->item_size * buffer;
}

/* Takes the next batch, or returns false.  The caller closes sample->view. */
bool
np_buffer_sample_open(NpBufferSample *sample, NpSampler *sampler)
{
	uint64 buffer;

	sample->count = 0;
	while (sample->count < NP_BATCH_PAGES &&
		   np_sampler_next(sampler, &buffer, &sample->weight[sample->count]))
		sample->buffer[sample->count++] = (int) buffer;
	if (sample->count == 0)
		return false;
	sample->view =
		np_view_open(descriptor_offset(sample->buffer[0]),
					 descriptor_offset(sample->buffer[sample->count - 1] + 1));
	return true;
}

/* The descriptor of the batch's i-th buffer, seen through the open view. */
BufferDesc *
np_buffer_sample_descriptor(const NpBufferSample *sample, int i)
{
	Assert(i >= 0 && i < sample->count);
	return np_view_at(&sample->view, descriptor_offset(sample->buffer[i]));
}

/*
 * Counts all buffers, or with a "max_samples" above 0 estimates the counts from
 * that many.  The result is palloc'd.  Can be cancelled.
 */
NpSurvey *
np_survey_buffers(const NpPlan *plan, int max_samples)
{
	NpSurvey *survey = palloc0(sizeof(NpSurvey));
	NpSampler sampler = np_sampler(NBuffers, max_samples);
	NpBufferSample sample;
	NpBatch batch;
	NpBufferState states[NP_BATCH_PAGES];

	survey->samples = (int) sampler.samples;
	survey->exact = np_sampler_is_exact(&sampler);
	while (np_buffer_sample_open(&sample, &sampler))
	{
		batch.count = 0;
		for (int i = 0; i < sample.count; i++)
		{
			BufferDesc *descriptor = np_buffer_sample_descriptor(&sample, i);

			states[i] = np_buffer_state(descriptor);
			np_batch_add(&batch,
						 np_layout_buffer_offset(&np_segment.layout, sample.buffer[i]),
						 (states[i] & BM_VALID) != 0);
		}
		np_view_close(&sample.view);
		np_batch_locate(&batch);

		for (int i = 0; i < sample.count; i++)
		{
			int node = batch.node[i];
			int64 weight = (int64) sample.weight[i];
			NpBufferCounts *counts = node >= 0 ? &survey->node[node] : &survey->nowhere;

			if (node >= 0 || node == NP_PAGE_UNKNOWN)
				counts->resident += weight;
			if (node >= 0 && !np_plan_allows(plan, batch.offset[i], node))
				counts->misplaced += weight;
			if (states[i] & BM_VALID)
				counts->used += weight;
			if ((states[i] & BM_VALID) && (states[i] & BM_DIRTY))
				counts->dirty += weight;
		}
	}
	return survey;
}

/* A survey's totals, for np_misplacement_matters().  Without a plan nothing is
 * misplaced. */
NpMisplacement
np_survey_misplacement(const NpSurvey *survey, const NpPlan *plan)
{
	NpMisplacement pool = {.pool_size = np_pool_size(),
						   .page_size = np_segment.layout.page_size,
						   .sample_size = np_pool_size() / survey->samples};

	for (int node = 0; node < NP_NODE_LIMIT; node++)
	{
		pool.resident += survey->node[node].resident * BLCKSZ;
		if (plan->buffers != NP_ARRANGE_OFF)
			pool.misplaced += survey->node[node].misplaced * BLCKSZ;
	}
	return pool;
}

/*
 * Is the pool further from the plan than stray pages and sampling explain?  What
 * deviates counts "emphasis" times.
 */
bool
np_survey_is_off_plan(const NpSurvey *survey, const NpPlan *plan, int emphasis)
{
	NpMisplacement pool = np_survey_misplacement(survey, plan);
	double resident = (double) pool.resident;
	bool off_plan;

	Assert(emphasis >= 1);
	pool.misplaced *= emphasis;
	off_plan = np_misplacement_matters(&pool);

	/* Interleaving allows any of its nodes for a page, but not one node for many. */
	for (int i = 0; plan->nstripes == 0 && i < plan->pool.count; i++)
		off_plan |= emphasis * fabs((double) survey->node[plan->pool.node[i]].resident *
										BLCKSZ -
									resident / plan->pool.count) >
					resident / 25 + emphasis * (double) pool.page_size +
						2 * sqrt(resident * (double) pool.sample_size);
	return off_plan;
}

/*
 * Counting each database's buffers on each node.
 *
 * No lock is taken.  A tag can tear, but not the one word of it that is read here.
 * A buffer that is changing hands counts for either database.
 */

static void
count_sample(HTAB *counts, const NpBufferSample *sample)
{
	Oid databases[NP_BATCH_PAGES] = {0};
	uint64 weights[NP_BATCH_PAGES] = {0};
	NpBatch batch;

	batch.count = 0;
	for (int i = 0; i < sample->count; i++)
	{
		BufferDesc *descriptor = np_buffer_sample_descriptor(sample, i);

		if ((np_buffer_state(descriptor) & BM_VALID) == 0)
			continue;
		databases[batch.count] = np_buffer_database(descriptor);
		weights[batch.count] = sample->weight[i];
		np_batch_add(&batch,
					 np_layout_buffer_offset(&np_segment.layout, sample->buffer[i]),
					 true);
	}
	np_view_close(&sample->view);
	np_batch_locate(&batch);

	for (int i = 0; i < batch.count; i++)
	{
		NpDatabaseCount key = {databases[i],
							   batch.node[i] >= 0 ? batch.node[i] : NP_NO_NODE};
		bool found;
		NpDatabaseCount *entry = hash_search(counts, &key, HASH_ENTER, &found);

		entry->buffers = (found ? entry->buffers : 0) + (int64) weights[i];
	}
}

static int
compare_counts(const void *a, const void *b)
{
	const NpDatabaseCount *left = a;
	const NpDatabaseCount *right = b;

	if (left->database != right->database)
		return left->database < right->database ? -1 : 1;
	return left->node - right->node;
}

/*
 * Counts all buffers in use, or with a "max_samples" above 0 estimates the counts
 * from that many of the pool.  No item has a count of 0.  The segment must have been
 * found, but no database or transaction is needed.  The result is one palloc'd chunk.
 * Allocates no shared page, and can be cancelled.
 */
NpDatabaseSurvey *
np_survey_databases(int max_samples)
{
	HASHCTL control = {.keysize = offsetof(NpDatabaseCount, buffers),
					   .entrysize = sizeof(NpDatabaseCount),
					   .hcxt = CurrentMemoryContext};
	HTAB *counts = hash_create("numa_placement databases", 64, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	NpSampler sampler = np_sampler(NBuffers, max_samples);
	NpBufferSample sample;
	NpDatabaseSurvey *survey;
	HASH_SEQ_STATUS scan;
	const NpDatabaseCount *entry;

	Assert(np_segment.base != NULL && max_samples >= 0);
	while (np_buffer_sample_open(&sample, &sampler))
		count_sample(counts, &sample);

	survey = palloc0(offsetof(NpDatabaseSurvey, items) +
					 hash_get_num_entries(counts) * sizeof(NpDatabaseCount));
	survey->exact = np_sampler_is_exact(&sampler);
	hash_seq_init(&scan, counts);
	while ((entry = hash_seq_search(&scan)) != NULL)
		survey->items[survey->count++] = *entry;
	hash_destroy(counts);
	qsort(survey->items, survey->count, sizeof(NpDatabaseCount), compare_counts);
	return survey;
}

/*
 * Counting the buffers that lie on huge pages, of either kind.
 *
 * The kernel splits transparent ones without notice, so each is looked at anew.
 */

/* The last answer, since neighbouring buffers share a huge page. */
typedef struct Probe
{
	Size size; /* of a transparent huge page, or 0 if there are none */
	char *address;
	bool is_huge;
} Probe;

static bool
is_on_huge_page(Probe *probe, Size offset)
{
	char *address = np_segment.base + offset;
	Size start;

	if (np_segment.hugetlb || probe->size == 0)
		return np_segment_is_huge_at(offset);

	address -= (uintptr_t) address % probe->size;
	if (address == probe->address)
		return probe->is_huge;
	start = address - np_segment.base;
	probe->address = address;
	probe->is_huge =
		address >= np_segment.base &&
		start + probe->size <= np_layout_mapping_end(&np_segment.layout, start) &&
		np_range_exists(start, probe->size) && np_pages_are_one(address, probe->size);
	return probe->is_huge;
}

static void
count_batch(NpHugeSurvey *survey, Probe *probe, NpBatch *batch, const uint64 *weights)
{
	np_batch_locate(batch);
	for (int i = 0; i < batch->count; i++)
	{
		int node = batch->node[i];
		NpHugeCounts *counts = &survey->node[node >= 0 ? node : NP_NODE_LIMIT];
		int64 weight = (int64) weights[i];
		int64 huge;

		if (node < 0 && node != NP_PAGE_UNKNOWN)
			continue;
		huge = is_on_huge_page(probe, batch->offset[i]) ? weight : 0;
		counts->resident += weight;
		counts->huge += huge;
		survey->all.resident += weight;
		survey->all.huge += huge;
	}
	batch->count = 0;
}

/*
 * Counts all buffers, or with a "max_samples" above 0 estimates the counts from
 * that many.  The result is palloc'd.  Allocates no page, and can be cancelled.
 */
NpHugeSurvey *
np_survey_huge_pages(int max_samples)
{
	NpHugeSurvey *survey = palloc0(sizeof(NpHugeSurvey));
	NpSampler sampler = np_sampler(NBuffers, max_samples);
	Probe probe = {.size = np_transparent_page_size()};
	uint64 weights[NP_BATCH_PAGES] = {0};
	uint64 buffer;
	NpBatch batch;

	Assert(np_segment.base != NULL);
	survey->exact = np_sampler_is_exact(&sampler);
	survey->knows_huge =
		np_segment.hugetlb || probe.size == 0 || np_call_works(NP_CALL_MREMAP);
	batch.count = 0;
	while (np_sampler_next(&sampler, &buffer, &weights[batch.count]))
	{
		np_batch_add(&batch, np_layout_buffer_offset(&np_segment.layout, (int) buffer),
					 false);
		if (batch.count == NP_BATCH_PAGES)
			count_batch(survey, &probe, &batch, weights);
	}
	count_batch(survey, &probe, &batch, weights);
	return survey;
}
