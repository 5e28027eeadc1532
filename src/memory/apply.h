/*
 * apply.h
 *	  Turning a plan into the kernel's memory policies.
 */
#ifndef NP_APPLY_H
#define NP_APPLY_H

#include "memory/plan.h"
#include "os/policy.h"

extern NpPolicy np_apply_policy_for(const NpPlan *plan, int node);

/* These return false with errno set. */
extern bool np_apply_exactly(const NpPlan *plan, char *address, Size start, Size end);
extern bool np_apply_plan(const NpPlan *plan);
extern bool np_apply_interleaving(const NpPlan *plan);

#endif
