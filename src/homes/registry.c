/*
 * registry.c
 *	  The list of homes in shared memory.
 *
 * The monitor connects to no database, and a setting reaches only new sessions.  So
 * sessions copy the catalog to here (session/homes.c), and all others read the copy.
 *
 * Each commit that may have altered the catalog begins a new "edition".  A copy is
 * taken only if its edition is still the latest.  Whoever has altered the catalog
 * publishes too, but may miss a commit at the same moment, so that copy stays outdated.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "homes/homes.h"

/* A standby's catalog changes unannounced, so a copy is trusted for only so long. */
#define TRUSTED_FOR_MS 10000

/* Written under NP_LOCK_HOMES.  The counters may be read without it. */
typedef struct SharedHomes
{
	pg_atomic_uint32 edition;
	pg_atomic_uint32 copied_edition;
	pg_atomic_uint32 generation; /* changes with the list's contents */
	TimestampTz copied_at;
	NpHomeList list;
} SharedHomes;

static SharedHomes *shared;

/* In the postmaster.  The list is empty, and outdated. */
void
np_homes_shmem(void)
{
	shared = np_shared_part("homes", sizeof(SharedHomes));
	if (shared == NULL)
		return;
	pg_atomic_init_u32(&shared->edition, 1);
	pg_atomic_init_u32(&shared->copied_edition, 0);
	pg_atomic_init_u32(&shared->generation, 0);
}

/* Changes whenever the list does.  0 as long as it has always been empty. */
uint32
np_homes_generation(void)
{
	return shared != NULL ? pg_atomic_read_u32(&shared->generation) : 0;
}

/* A copy of the list, in the current memory context.  Empty without preloading. */
NpHomeList *
np_homes_read(void)
{
	NpHomeList *list = palloc(sizeof(NpHomeList));

	memset(list, 0, offsetof(NpHomeList, homes));
	if (np_homes_generation() != 0)
	{
		LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
		memcpy(list, &shared->list, np_home_list_size(&shared->list));
		LWLockRelease(np_lock(NP_LOCK_HOMES));
	}
	return list;
}

/* Gives the nodes that are listed for such a session.  False if nothing is set. */
bool
np_homes_find(NpHomeKeyKind kind, NpHomeKey session, NpSet *nodes)
{
	const NpHome *home = NULL;

	np_set_clear(nodes);
	if (np_homes_generation() != 0)
	{
		LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
		home = np_home_list_find(&shared->list, kind, session);
		if (home != NULL)
			np_set_unpack(nodes, &home->nodes);
		LWLockRelease(np_lock(NP_LOCK_HOMES));
	}
	return home != NULL;
}

/* Is the catalog known to have changed?  Cheap enough for every transaction. */
bool
np_homes_are_outdated(void)
{
	return pg_atomic_read_u32(&shared->copied_edition) != np_homes_edition();
}

/* Is it time to see whether the catalog has changed unannounced? */
bool
np_homes_are_old(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz copied_at;

	LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
	copied_at = shared->copied_at;
	LWLockRelease(np_lock(NP_LOCK_HOMES));
	return now < copied_at ||
		   TimestampDifferenceExceeds(copied_at, now, TRUSTED_FOR_MS);
}

/* To be noted before the catalog is read, for np_homes_publish(). */
uint32
np_homes_edition(void)
{
	return pg_atomic_read_u32(&shared->edition);
}

/*
 * Offers what was read from the catalog, or NULL if that failed.  "altered" says that
 * the caller has just committed what may have changed it.  Returns whether the list
 * has changed.  Never fails.
 */
bool
np_homes_publish(const NpHomeList *list, uint32 edition, bool altered)
{
	bool changed = false;

	LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_EXCLUSIVE);
	if (list != NULL && edition == np_homes_edition())
	{
		changed = memcmp(&shared->list, list, np_home_list_size(list)) != 0;
		memcpy(&shared->list, list, np_home_list_size(list));
		shared->copied_at = GetCurrentTimestamp();
		pg_atomic_write_u32(&shared->copied_edition, edition);
	}
	if (altered)
		pg_atomic_fetch_add_u32(&shared->edition, 1);
	if (changed)
		pg_atomic_fetch_add_u32(&shared->generation, 1);
	LWLockRelease(np_lock(NP_LOCK_HOMES));
	return changed;
}
