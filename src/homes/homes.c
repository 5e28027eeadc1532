/*
 * homes.c
 *	  What the monitor and the sessions do for homes, and when.
 *
 * On a server without homes, that is one look at a flag after each statement.
 */
#include "postgres.h"

#include "homes/homes.h"

#define READERS_INTERVAL NP_SECOND
#define AUTO_INTERVAL (5 * NP_SECOND)

/* Written by the monitor.  A stale value costs a sample. */
static bool *watching;

/* In the postmaster: all the shared state of homes. */
void
np_homes_shmem(void)
{
	watching = np_shared_part("homes", sizeof(bool));
	np_registry_shmem();
	np_residents_shmem();
	np_readers_shmem();
	np_visit_shmem();
}

/* Is a home set or assigned anywhere, or are they to be assigned?  Needs preloading. */
bool
np_homes_are_in_use(void)
{
	return np_setting_homes_are_auto() || np_homes_name_nodes() || np_residents_exist();
}

/* For a session, after a plan has run, or with NULL after a utility statement. */
void
np_homes_after_statement(const EState *estate)
{
	if (likely(!*watching) || MyBackendType != B_BACKEND)
		return;
	np_resident_note_role(estate != NULL &&
						  estate->es_plannedstmt->relationOids != NIL);
	if (estate != NULL)
		np_readers_sample(estate);
}

/*
 * Gives all sessions their homes after a change, which includes the load becoming
 * known. Returns whether data may belong elsewhere now.
 */
static bool
follow_changes(bool in_use)
{
	static uint64 followed = PG_UINT64_MAX;
	static bool load_was_known;
	uint64 generation = (uint64) np_homes_generation() + np_topology_generation();
	bool known = np_load_is_known();
	bool changed = generation != followed || in_use != *watching;

	if (changed || known != load_was_known)
		np_residents_follow();
	if (in_use != *watching)
		*watching = in_use;
	followed = generation;
	load_was_known = known;
	return changed;
}

/* A task of the monitor, in a context that it resets.  Returns when it is next due. */
NpTime
np_homes_step(void)
{
	static NpTime readers_due;
	static NpTime auto_due;
	uint32 generation = np_homes_generation();
	bool in_use = np_mode_is_active(NP_MODE_AUTO) && np_homes_are_in_use();
	bool was_in_use = *watching || np_resettle_has_work();
	bool changed;

	if ((in_use || was_in_use) && np_is_due(&auto_due, AUTO_INTERVAL))
		np_auto_homes_step(np_seconds(AUTO_INTERVAL));
	changed = follow_changes(in_use);
	if (!in_use && !was_in_use)
	{
		/* The list has only empty homes, or one has come and gone unseen. */
		if (changed)
			np_resettle_needless(generation);
		return NP_NEVER;
	}

	if (np_residents_exist())
		np_load_want();
	if (np_is_due(&readers_due, READERS_INTERVAL) || changed)
	{
		np_residents_follow_roles();
		if (np_readers_update(changed))
			np_resettle_follow(changed);
	}
	return Min(np_now() + np_resettle_step(), readers_due);
}
