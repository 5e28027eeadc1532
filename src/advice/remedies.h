/*
 * remedies.h
 *	  The hints that several rules of the advice share.
 */
#ifndef NP_REMEDIES_H
#define NP_REMEDIES_H

#include "advice/facts.h"

extern const char *np_remedy_place_pool(const NpFacts *facts);
extern const char *np_remedy_get_huge_pages(const NpFacts *facts);

#endif
