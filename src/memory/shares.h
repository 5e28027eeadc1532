/*
 * shares.h
 *	  Each node's share of the buffer pool, and the huge pages that it needs.
 */
#ifndef NP_SHARES_H
#define NP_SHARES_H

#include "feature.h"
#include "memory/plan.h"

extern void np_shares_make_equal(NpShares *shares, const NpSet *nodes);
extern NpFeature np_shares_wanted(NpShares *shares);
extern NpFeature np_shares_for_pool(NpShares *shares);
extern uint64 np_shares_huge_pages(const NpShares *shares, int node, Size page_size);
extern uint64 np_shares_missing_huge_pages(const NpShares *shares, int node);
extern char *np_shares_pool_commands(const NpShares *shares);

#endif
