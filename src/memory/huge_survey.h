/*
 * huge_survey.h
 *	  Counting the buffers that lie on huge pages, of either kind.
 */
#ifndef NP_HUGE_SURVEY_H
#define NP_HUGE_SURVEY_H

#include "memory/segment.h"

typedef struct NpHugeCounts
{
	int64 resident;
	int64 huge; /* of the resident ones */
} NpHugeCounts;

typedef struct NpHugeSurvey
{
	bool exact;
	bool knows_huge;
	NpHugeCounts all;
	NpHugeCounts node[NP_NODE_LIMIT + 1]; /* by node number, and last for unknown */
} NpHugeSurvey;

extern NpHugeSurvey *np_survey_huge_pages(int max_samples);

#endif
