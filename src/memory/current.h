/*
 * current.h
 *	  The plan that is in force.
 */
#ifndef NP_CURRENT_H
#define NP_CURRENT_H

#include "memory/plan.h"

extern Size np_current_shmem_size(void);
extern void np_current_shmem_init(void);
extern void np_current_plan_read(NpPlan *plan);
extern void np_current_plan_publish(const NpPlan *plan);

static inline bool
np_plan_places_anything(const NpPlan *plan)
{
	return plan->buffers != NP_ARRANGE_OFF || plan->pgproc != NP_ARRANGE_OFF;
}

#endif
