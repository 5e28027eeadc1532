/*
 * sampler.c
 *	  What is in the buffer pool, and where: one iterator, and counts made with it.
 *
 * No shared page is allocated, and no lock or barrier is used, so a buffer's tag may be
 * torn, or older or newer than its state.  The counts of a busy pool are a blur anyway.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "pool/pool.h"

struct NpPoolScan
{
	NpSampler sampler;
	int flags;

	/* The last huge page asked about, since neighboring buffers share it. */
	Size huge_size; /* of a transparent huge page, or 0 if there are none */
	char *last_page;
	bool last_is_huge;

	/* Buffers are read and located in batches, and then returned one by one. */
	int count;
	int next;
	NpSampledBuffer buffers[NP_BATCH_PAGES];
};

/*
 * Begins a pass over an even sample of the pool, or with 0 over all of it, in the order
 * of the buffers.  The segment must have been found, but no database or transaction is
 * needed.  The scan lives in the current memory context; pfree() it to stop early.
 */
NpPoolScan *
np_pool_scan_begin(int max_samples, int flags)
{
	NpPoolScan *scan = palloc0(sizeof(NpPoolScan));

	Assert(np_segment.base != NULL && max_samples >= 0);
	scan->sampler = np_sampler(NBuffers, max_samples);
	scan->flags = flags;
	if (flags & NP_SCAN_HUGE)
		scan->huge_size = np_transparent_page_size();
	return scan;
}

static Size
descriptor_offset(int buffer)
{
	const NpArray *descriptors = &np_segment.layout.descriptors;

	return descriptors->start + descriptors->item_size * buffer;
}

/* Draws the next batch, and copies its descriptors.  False if no buffer is left. */
static bool
read_batch(NpPoolScan *scan)
{
	NpSampledBuffer drawn = {.node = NP_PAGE_UNKNOWN};
	uint64 buffer;
	int count = 0;
	NpView view;

	while (count < NP_BATCH_PAGES &&
		   np_sampler_next(&scan->sampler, &buffer, &drawn.weight))
	{
		drawn.buffer = (int) buffer;
		scan->buffers[count++] = drawn;
	}
	if (count == 0)
		return false;

	scan->count = scan->next = 0;
	view = np_view_open(descriptor_offset(scan->buffers[0].buffer),
						descriptor_offset(drawn.buffer + 1));
	for (int i = 0; i < count; i++)
	{
		NpSampledBuffer *sample = &scan->buffers[i];
		BufferDesc *descriptor = np_view_at(&view, descriptor_offset(sample->buffer));

		sample->state = np_buffer_state(descriptor);
		sample->tag = descriptor->tag;
		if ((sample->state & BM_VALID) || !(scan->flags & NP_SCAN_VALID))
			scan->buffers[scan->count++] = *sample;
	}
	np_view_close(&view);
	return true;
}

/* The kernel splits transparent huge pages without notice, so each scan asks anew. */
static bool
is_on_huge_page(NpPoolScan *scan, Size offset)
{
	Size size = scan->huge_size;
	char *page = np_segment.base + offset;
	Size start;

	if (np_segment.hugetlb || size == 0)
		return np_segment_is_huge_at(offset);

	page -= (uintptr_t) page % size;
	if (page == scan->last_page)
		return scan->last_is_huge;
	start = page - np_segment.base;
	scan->last_page = page;
	scan->last_is_huge =
		page >= np_segment.base &&
		start + size <= np_layout_mapping_end(&np_segment.layout, start) &&
		np_range_exists(start, size) && np_pages_are_one(page, size);
	return scan->last_is_huge;
}

/* Asks the kernel about the batch's buffers. */
static void
locate_batch(NpPoolScan *scan)
{
	NpBatch batch;

	batch.count = 0;
	for (int i = 0; i < scan->count; i++)
		np_batch_add(
			&batch,
			np_layout_buffer_offset(&np_segment.layout, scan->buffers[i].buffer),
			(scan->buffers[i].state & BM_VALID) != 0);
	np_batch_locate(&batch);
	for (int i = 0; i < batch.count; i++)
	{
		NpSampledBuffer *sample = &scan->buffers[i];

		sample->node = batch.node[i];
		sample->is_huge = (scan->flags & NP_SCAN_HUGE) &&
						  np_sample_is_resident(sample) &&
						  is_on_huge_page(scan, batch.offset[i]);
	}
}

/*
 * The next buffer, which is valid until the next call.  At the end this frees the scan
 * and returns NULL.  Can be cancelled.
 */
const NpSampledBuffer *
np_pool_scan_next(NpPoolScan *scan)
{
	while (scan->next == scan->count)
	{
		np_check_for_interrupts();
		if (!read_batch(scan))
		{
			pfree(scan);
			return NULL;
		}
		if (scan->flags & (NP_SCAN_NODES | NP_SCAN_HUGE))
			locate_batch(scan);
	}
	return &scan->buffers[scan->next++];
}

/*
 * Counts all buffers, or with a "max_samples" above 0 estimates the counts from
 * that many.  The result is palloc'd.  Can be cancelled.
 */
NpSurvey *
np_survey_buffers(const NpPlan *plan, int max_samples)
{
	NpSurvey *survey = palloc0(sizeof(NpSurvey));
	NpPoolScan *scan = np_pool_scan_begin(max_samples, NP_SCAN_NODES);
	const NpSampledBuffer *sample;

	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		Size offset = np_layout_buffer_offset(&np_segment.layout, sample->buffer);
		int node = sample->node;
		int64 weight = (int64) sample->weight;
		NpBufferCounts *counts = node >= 0 ? &survey->node[node] : &survey->nowhere;

		survey->samples++;
		if (np_sample_is_resident(sample))
			counts->resident += weight;
		if (node >= 0 && !np_plan_allows(plan, offset, node))
			counts->misplaced += weight;
		if (sample->state & BM_VALID)
			counts->used += weight;
		if ((sample->state & BM_VALID) && (sample->state & BM_DIRTY))
			counts->dirty += weight;
	}
	return survey;
}

/* A survey's totals, for np_misplacement_matters().  Only a plan misplaces buffers. */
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
 * Without "locate" no item has a node, which is much quicker.  Allocates no shared
 * page, and can be cancelled.
 */
NpDatabaseSurvey *
np_survey_databases(int max_samples, bool locate)
{
	HASHCTL control = {.keysize = offsetof(NpDatabaseCount, buffers),
					   .entrysize = sizeof(NpDatabaseCount),
					   .hcxt = CurrentMemoryContext};
	HTAB *counts = hash_create("numa_placement databases", 64, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	NpPoolScan *scan =
		np_pool_scan_begin(max_samples, (locate ? NP_SCAN_NODES : 0) | NP_SCAN_VALID);
	const NpSampledBuffer *sample;
	NpDatabaseSurvey *survey;
	HASH_SEQ_STATUS entries;
	NpDatabaseCount *entry;

	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		NpDatabaseCount key = {np_tag_database(&sample->tag),
							   sample->node >= 0 ? sample->node : NP_NO_NODE};
		bool found;

		entry = hash_search(counts, &key, HASH_ENTER, &found);
		entry->buffers = (found ? entry->buffers : 0) + (int64) sample->weight;
	}

	survey = palloc0(offsetof(NpDatabaseSurvey, items) +
					 hash_get_num_entries(counts) * sizeof(NpDatabaseCount));
	survey->exact = np_pool_scan_is_exact(max_samples);
	hash_seq_init(&entries, counts);
	while ((entry = hash_seq_search(&entries)) != NULL)
		survey->items[survey->count++] = *entry;
	hash_destroy(counts);
	qsort(survey->items, survey->count, sizeof(NpDatabaseCount), compare_counts);
	return survey;
}
