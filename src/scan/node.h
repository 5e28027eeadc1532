/*
 * node.h
 *	  The executor node that stands in for a parallel sequential scan.
 */
#ifndef NP_NODE_H
#define NP_NODE_H

#include "nodes/execnodes.h"

extern void np_local_scan_register(void);
extern Plan *np_local_scan_make(const SeqScan *scan, BlockNumber blocks, int scans);
extern bool np_is_local_scan(const Plan *plan);
extern BlockNumber np_local_scan_blocks(const Plan *plan);
extern bool np_append_is_in_step(const AppendState *append);
extern bool np_local_scans_in_step(PlanState *node, void *unused);

#endif
