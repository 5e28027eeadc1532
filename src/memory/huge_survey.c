/*
 * huge_survey.c
 *	  Counting the buffers that lie on huge pages, of either kind.
 *
 * The kernel splits transparent ones without notice, so each is looked at anew.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "memory/huge_survey.h"
#include "memory/locate.h"
#include "os/calls.h"
#include "os/transparent.h"
#include "util/sampler.h"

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
