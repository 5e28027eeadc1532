/*
 * small_pages.h
 *	  Putting the PGPROC array of a huge page segment on small pages.
 */
#ifndef NP_SMALL_PAGES_H
#define NP_SMALL_PAGES_H

#include "feature.h"
#include "memory/plan.h"

extern NpFeature np_small_pages_swap(const NpPlan *request);
extern void np_small_pages_forget(void);

#endif
