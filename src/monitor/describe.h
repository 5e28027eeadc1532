/*
 * describe.h
 *	  The states of the features that follow from settings alone.
 */
#ifndef NP_DESCRIBE_H
#define NP_DESCRIBE_H

#include "feature.h"

extern void np_describe_features(NpFeature features[NP_NUM_FEATURES]);
extern void np_describe_publish(void);

#endif
