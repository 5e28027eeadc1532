/*
 * compat.h
 *	  Everything that differs between PostgreSQL 15, 16, 17, 18 and 19.
 */
#ifndef NP_COMPAT_H
#define NP_COMPAT_H

#include "executor/executor.h"
#include "miscadmin.h"
#include "postmaster/bgworker_internals.h"
#include "storage/buf_internals.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150001 || PG_VERSION_NUM >= 200000
#error "numa_placement needs PostgreSQL 15.1 to 19"
#endif

/* Every process inherits our pointers, mappings and findings from the postmaster. */
#ifdef EXEC_BACKEND
#error "numa_placement needs a PostgreSQL that was built without EXEC_BACKEND"
#endif

#if PG_VERSION_NUM >= 180000
#include "storage/aio_internal.h"

#define NP_EXECUTOR_RUN_PARAMS QueryDesc *query, ScanDirection direction, uint64 count
#define NP_EXECUTOR_RUN_ARGS query, direction, count
#else
#define NP_EXECUTOR_RUN_PARAMS                                                         \
	QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define NP_EXECUTOR_RUN_ARGS query, direction, count, execute_once
#endif

#if PG_VERSION_NUM < 160000
#define guc_malloc(elevel, size) malloc(size)
#define pgstat_get_local_beentry_by_index(index) pgstat_fetch_stat_local_beentry(index)
#endif

/*
 * Where a row of pg_shmem_allocations starts, in SQL.  Its allocated_size has
 * padding in it, which lies after the data up to 18, and before it from 19 on.
 */
#if PG_VERSION_NUM >= 190000
#define NP_SQL_ALLOCATION_START "off + size - allocated_size"
#else
#define NP_SQL_ALLOCATION_START "off"
#endif

/* A buffer's flags (BM_VALID, ...) and counts.  From 19 on, its content lock too. */
#if PG_VERSION_NUM >= 190000
typedef uint64 NpBufferState;
#else
typedef uint32 NpBufferState;
#endif

/* Takes no lock, so the answer may be out of date at once. */
static inline NpBufferState
np_buffer_state(BufferDesc *descriptor)
{
#if PG_VERSION_NUM >= 190000
	return pg_atomic_read_u64(&descriptor->state);
#else
	return pg_atomic_read_u32(&descriptor->state);
#endif
}

/*
 * Read a buffer's tag under its header lock, so that it is not torn, and return
 * the state that went with it.  The caller must not hold that lock.
 */
static inline NpBufferState
np_buffer_read_tag(BufferDesc *descriptor, BufferTag *tag)
{
	NpBufferState state = LockBufHdr(descriptor);

	*tag = descriptor->tag;
#if PG_VERSION_NUM >= 190000
	UnlockBufHdr(descriptor);
#else
	UnlockBufHdr(descriptor, state);
#endif
	return state;
}

/* The database of a buffer's block. */
static inline Oid
np_tag_database(const BufferTag *tag)
{
#if PG_VERSION_NUM >= 160000
	return tag->dbOid;
#else
	return tag->rnode.dbNode;
#endif
}

/* Fill in the tag under which the pool would hold this block. */
static inline void
np_init_buffer_tag(BufferTag *tag, Relation relation, ForkNumber fork,
				   BlockNumber block)
{
#if PG_VERSION_NUM >= 160000
	InitBufferTag(tag, &relation->rd_locator, fork, block);
#else
	INIT_BUFFERTAG(*tag, relation->rd_node, fork, block);
#endif
}

/* The path of a table's first file, in the current memory context. */
static inline char *
np_table_path(Relation table)
{
#if PG_VERSION_NUM >= 180000
	RelPathStr path = relpathperm(table->rd_locator, MAIN_FORKNUM);

	return pstrdup(path.str);
#elif PG_VERSION_NUM >= 160000
	return relpathperm(table->rd_locator, MAIN_FORKNUM);
#else
	return relpathperm(table->rd_node, MAIN_FORKNUM);
#endif
}

/* The fast-path lock arrays, or NULL where they are part of each PGPROC. */
static inline char *
np_fast_path_arrays(Size *size_per_process)
{
#if PG_VERSION_NUM >= 180000
	char *first = (char *) ProcGlobal->allProcs[0].fpLockBits;

	*size_per_process = (char *) ProcGlobal->allProcs[1].fpLockBits - first;
	return first;
#else
	*size_per_process = 0;
	return NULL;
#endif
}

/* In the postmaster: how many background workers are registered. */
static inline int
np_count_registered_workers(void)
{
	int count = 0;
#if PG_VERSION_NUM >= 180000
	dlist_iter entry;

	dlist_foreach(entry, &BackgroundWorkerList)
	{
		count++;
	}
#else
	slist_iter entry;

	slist_foreach(entry, &BackgroundWorkerList)
	{
		count++;
	}
#endif
	return count;
}

/*
 * RegisterBackgroundWorker(), for the hook that requests shared memory.  Returns the
 * postmaster's entry, or NULL if no slot is free.  Older servers accept a worker only
 * while they load the libraries, although they make no use of the list until later.
 */
static inline RegisteredBgWorker *
np_register_worker_late(BackgroundWorker *worker)
{
	bool loading = process_shared_preload_libraries_in_progress;
	int count = np_count_registered_workers();

	process_shared_preload_libraries_in_progress = true;
	RegisterBackgroundWorker(worker);
	process_shared_preload_libraries_in_progress = loading;
	if (np_count_registered_workers() == count)
		return NULL;
	return (RegisteredBgWorker *) ((char *) BackgroundWorkerList.head.next -
								   offsetof(RegisteredBgWorker, rw_lnode));
}

/* The size of the main segment, with all that has been requested so far. */
static inline Size
np_shmem_size(void)
{
#if PG_VERSION_NUM >= 190000
	return CalculateShmemSize();
#else
	return CalculateShmemSize(NULL);
#endif
}

/*
 * For the hook that requests shared memory: calls the function as late as can be before
 * the segment is made.  From 19 on, the server's own requests come after that hook.
 */
static inline void
np_when_shmem_is_sized(void (*function)(void *))
{
#if PG_VERSION_NUM >= 190000
	static ShmemCallbacks callbacks;

	callbacks.request_fn = function;
	RegisterShmemCallbacks(&callbacks);
#else
	function(NULL);
#endif
}

/* The address above which the kernel may hold io_uring rings, or NULL. */
static inline char *
np_io_uring_rings(void)
{
#ifdef IOMETHOD_IO_URING_ENABLED
	if (io_method == IOMETHOD_IO_URING)
		return (char *) (pgaio_ctl->handle_data + pgaio_ctl->iovec_count);
#endif
	return NULL;
}

#endif
