/*
 * registry.c
 *	  The list of homes in shared memory.
 *
 * The monitor connects to no database, and a setting reaches only new sessions.  So
 * sessions copy the catalog to here (refresh.c), and all others read the copy.  The
 * monitor adds the homes that it has assigned.
 *
 * Each commit that may have altered the catalog begins a new "edition".  A copy is
 * taken only if its edition is still the latest.  Whoever has altered the catalog
 * publishes too, but may miss a commit at the same moment, so that copy stays outdated.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "homes/homes.h"

/* A standby's catalog changes unannounced, so a copy is trusted for only so long. */
#define TRUSTED_FOR (10 * NP_SECOND)

/*
 * Protected by NP_LOCK_HOMES.  The counters may be read without it, in any order: they
 * only say whether to take the lock, and a stale one delays that until the next look.
 */
typedef struct SharedHomes
{
	pg_atomic_uint32 edition;
	pg_atomic_uint32 copied_edition;
	pg_atomic_uint32 generation; /* changes with the list's contents */
	NpTime copied_at;
	int nset;
	NpHomeList list; /* those that are set, and then those that are assigned */
} SharedHomes;

static SharedHomes *shared;

/* In the postmaster.  The list is empty, and outdated. */
void
np_registry_shmem(void)
{
	shared = np_shared_part("list of homes", sizeof(SharedHomes));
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

/* Appends the automatic homes to a list from the catalog. */
void
np_homes_add_assigned(NpHomeList *list)
{
	NpHomeList *all = np_homes_read();

	for (int i = 0; i < all->count; i++)
		if (all->homes[i].assigned)
			list->homes[list->count++] = all->homes[i];
	pfree(all);
}

/* Gives the home of such a session, and returns whether it has one.  Never fails. */
bool
np_homes_find(NpHomeKeyKind kind, NpHomeKey session, NpHome *home)
{
	const NpHome *found = NULL;

	*home = (NpHome){0};
	if (np_homes_generation() != 0)
	{
		LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
		found = np_home_list_find(&shared->list, kind, session);
		if (found != NULL)
			*home = *found;
		LWLockRelease(np_lock(NP_LOCK_HOMES));
	}
	return found != NULL;
}

/* Does any home in the list have a node? */
bool
np_homes_name_nodes(void)
{
	bool any = false;

	LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
	for (int i = 0; i < shared->list.count && !any; i++)
		any = np_home_id(&shared->list.homes[i].nodes) != NP_NO_HOME;
	LWLockRelease(np_lock(NP_LOCK_HOMES));
	return any;
}

/*
 * Replaces "count" homes from "first" on with these.  Returns whether that changes any.
 */
static bool
replace_homes(int first, int count, const NpHome *homes, int new_count)
{
	NpHomeList *list = &shared->list;
	bool changed = count != new_count;

	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_HOMES), LW_EXCLUSIVE));
	memmove(&list->homes[first + new_count], &list->homes[first + count],
			(list->count - first - count) * sizeof(NpHome));
	list->count += new_count - count;
	for (int i = 0; i < new_count; i++)
	{
		changed |=
			memcmp(&list->homes[first + i], &homes[i], offsetof(NpHome, assigned)) != 0;
		list->homes[first + i] = homes[i];
	}
	return changed;
}

/* Makes these the automatic homes, of which there can be NP_MAX_TENANTS. */
void
np_homes_assign(const NpHome *homes, int count)
{
	LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_EXCLUSIVE);
	if (replace_homes(shared->nset, shared->list.count - shared->nset, homes, count))
		pg_atomic_fetch_add_u32(&shared->generation, 1);
	LWLockRelease(np_lock(NP_LOCK_HOMES));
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
	NpTime copied_at;

	LWLockAcquire(np_lock(NP_LOCK_HOMES), LW_SHARED);
	copied_at = shared->copied_at;
	LWLockRelease(np_lock(NP_LOCK_HOMES));
	return np_now() - copied_at > TRUSTED_FOR;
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
		changed = replace_homes(0, shared->nset, list->homes, list->count) ||
				  shared->list.malformed != list->malformed ||
				  shared->list.left_out != list->left_out;
		shared->nset = list->count;
		shared->list.malformed = list->malformed;
		shared->list.left_out = list->left_out;
		shared->copied_at = np_now();
		pg_atomic_write_u32(&shared->copied_edition, edition);
	}
	if (altered)
		pg_atomic_fetch_add_u32(&shared->edition, 1);
	if (changed)
		pg_atomic_fetch_add_u32(&shared->generation, 1);
	LWLockRelease(np_lock(NP_LOCK_HOMES));
	return changed;
}
