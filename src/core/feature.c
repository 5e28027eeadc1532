/*
 * feature.c
 *	  How each mechanism has fared with its feature, for the reports to describe.
 */
#include "postgres.h"

#include "core/core.h"

/* Written by whoever carries a feature out, under NP_LOCK_STATE. */
typedef struct SharedOutcomes
{
	uint32 generation; /* read without the lock: a stale one only delays a warning */
	NpOutcome of[NP_NUM_FEATURES];
} SharedOutcomes;

static SharedOutcomes *shared;

/* Records how a feature has fared, for all to see.  Logs nothing, and never fails. */
void
np_outcome_set(NpFeatureId id, NpOutcome outcome)
{
	NpOutcome *known = &shared->of[id];

	Assert(id < NP_NUM_FEATURES);
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->generation +=
		known->code != outcome.code || known->detail != outcome.detail;
	*known = outcome;
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/* What was last recorded.  At first the code is NP_REASON_OK. */
NpOutcome
np_outcome(NpFeatureId id)
{
	NpOutcome outcome;

	Assert(id < NP_NUM_FEATURES);
	np_shared_copy(&outcome, &shared->of[id], sizeof(NpOutcome), LW_SHARED);
	return outcome;
}

/* Changes whenever the cause of some outcome does. */
uint32
np_outcomes_generation(void)
{
	return shared->generation;
}

/* In the postmaster, before any outcome is recorded. */
void
np_features_shmem(void)
{
	shared = np_shared_part("outcomes", sizeof(SharedOutcomes));
}
