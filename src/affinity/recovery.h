/*
 * recovery.h
 *	  Running the startup process and the WAL receiver on recovery_nodes.
 */
#ifndef NP_RECOVERY_H
#define NP_RECOVERY_H

#include "feature.h"

extern NpFeature np_recovery_describe(void);
extern bool np_recovery_follow(void);

#endif
