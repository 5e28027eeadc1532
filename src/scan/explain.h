/*
 * explain.h
 *	  What EXPLAIN ANALYZE shows of local scans and parallel groups.
 */
#ifndef NP_EXPLAIN_H
#define NP_EXPLAIN_H

#include "nodes/execnodes.h"

#include "affinity/choose.h"
#include "scan/dealer.h"

struct ExplainState;

extern void np_explain_install(void);
extern void np_explain_blocks(const uint64 totals[NP_NUM_KINDS],
							  struct ExplainState *output);
extern void np_explain_note_group(EState *estate, const NpClaim *claim);

#endif
