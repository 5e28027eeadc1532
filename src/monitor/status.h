/*
 * status.h
 *	  The features' present states, and what they add up to.
 */
#ifndef NP_STATUS_H
#define NP_STATUS_H

#include "lib/stringinfo.h"

#include "feature.h"

extern void np_status_read_features(NpFeature features[NP_NUM_FEATURES]);
extern NpFeature np_status_sum_up(const NpFeature features[NP_NUM_FEATURES],
								  StringInfo reason);

#endif
