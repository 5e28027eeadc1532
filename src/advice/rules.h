/*
 * rules.h
 *	  From facts to findings.
 */
#ifndef NP_RULES_H
#define NP_RULES_H

#include "advice/findings.h"
#include "advice/facts.h"

extern NpFindings np_rules_apply(const NpFacts *facts);

#endif
