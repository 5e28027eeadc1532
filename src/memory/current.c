/*
 * current.c
 *	  The plan that is in force.
 */
#include "postgres.h"

#include "memory/current.h"
#include "memory/segment.h"
#include "shared.h"

/* Written at start and by the holder of NP_LOCK_CHANGE, under NP_LOCK_STATE. */
static NpPlan *current;

Size
np_current_shmem_size(void)
{
	return sizeof(NpPlan);
}

/* The first plan places nothing. */
void
np_current_shmem_init(void)
{
	current = np_shared_allocate("numa_placement plan", np_current_shmem_size());
	current->buffers = current->pgproc = NP_OFF;
}

void
np_current_plan_read(NpPlan *plan)
{
	np_shared_copy(plan, current, sizeof(NpPlan), LW_SHARED);
	plan->layout = np_segment.layout;
}

void
np_current_plan_publish(const NpPlan *plan)
{
	np_shared_copy(current, plan, sizeof(NpPlan), LW_EXCLUSIVE);
}
