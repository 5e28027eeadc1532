/*
 * shared.c
 *	  The extension's locks, and the allocation of its shared state.
 *
 * Each module owns its own part of that state.  All of it is set up by the
 * postmaster, anew after a crash, and found by the others through fork().
 */
#include "postgres.h"

#include "storage/shmem.h"

#include "core/core.h"

#define TRANCHE "numa_placement"

static LWLockPadded *locks;
static bool requesting;

/* From the hook that requests shared memory: asks for the room of all the parts. */
void
np_shared_request(void (*set_up_parts)(void))
{
	RequestNamedLWLockTranche(TRANCHE, NP_NUM_LOCKS);
	requesting = true;
	set_up_parts();
	requesting = false;
}

/* From the hook that sets shared memory up, before any part is. */
void
np_shared_attach_locks(void)
{
	locks = GetNamedLWLockTranche(TRANCHE);
}

/*
 * For a module's np_NAME_shmem(), which the postmaster calls before the segment exists,
 * and again whenever it has made one.  The first time this reserves the room and
 * returns NULL.  Later it returns that room, which is zero as all of a new segment is,
 * and takes no memory until it is written to.
 */
void *
np_shared_part(const char *name, Size size)
{
	char full_name[NAMEDATALEN];
	bool found;

	Assert(!IsUnderPostmaster);
	if (requesting)
	{
		RequestAddinShmemSpace(CACHELINEALIGN(size));
		return NULL;
	}
	snprintf(full_name, sizeof(full_name), "numa_placement %s", name);
	return ShmemInitStruct(full_name, size, &found);
}

/* The LWLock of this name. */
LWLock *
np_lock(NpLock lock)
{
	Assert(locks != NULL && lock < NP_NUM_LOCKS);
	return &locks[lock].lock;
}

/* For assertions: does this process hold none of our locks? */
bool
np_holds_no_lock(void)
{
	for (NpLock lock = 0; lock < NP_NUM_LOCKS; lock++)
		if (LWLockHeldByMe(np_lock(lock)))
			return false;
	return true;
}

/* Under NP_LOCK_STATE: LW_SHARED to copy out, LW_EXCLUSIVE to copy in. */
void
np_shared_copy(void *to, const void *from, Size size, LWLockMode mode)
{
	LWLockAcquire(np_lock(NP_LOCK_STATE), mode);
	memcpy(to, from, size);
	LWLockRelease(np_lock(NP_LOCK_STATE));
}

/* Does our shared state exist?  Not in a backend that has loaded the library late. */
bool
np_is_preloaded(void)
{
	return locks != NULL;
}

/* For SQL functions: raises an error unless our shared state exists. */
void
np_require_preload(void)
{
	if (!np_is_preloaded())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("numa_placement must be loaded via shared_preload_libraries"),
				 errdetail("Only the advice, and the reports on where memory and "
						   "processes are, work without that."),
				 errhint("Add numa_placement to shared_preload_libraries in "
						 "postgresql.conf, then restart the server.")));
}
