/*
 * segment.c
 *	  Where the main shared memory segment is, and what it is made of.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"
#include "storage/shmem.h"

#include "pool/pool.h"

NpSegment np_segment;

/*
 * See np_segment_allocated().  Only the worker that allocates writes it.  It needs no
 * barrier: it tells of pages, and the kernel's own locks order all access to those.
 */
static pg_atomic_uint64 *allocated;

/* In the postmaster.  Nothing has been allocated ahead at first. */
void
np_segment_shmem(void)
{
	allocated = np_shared_part("allocated", sizeof(pg_atomic_uint64));
	if (allocated != NULL)
		pg_atomic_init_u64(allocated, 0);
}

/* Allocating ahead begins here, at the pool, and wraps around at the segment's end. */
Size
np_segment_allocation_origin(void)
{
	return np_round_down(np_segment.layout.blocks.start, np_segment.layout.page_size);
}

/* Records that so many bytes in all, counted from that origin, have been allocated. */
void
np_segment_note_allocated(Size bytes)
{
	pg_atomic_write_u64(allocated, bytes);
}

/* What was last recorded.  0 without preloading. */
Size
np_segment_allocated(void)
{
	return allocated != NULL ? (Size) pg_atomic_read_u64(allocated) : 0;
}

static NpArray
array_at(const void *start, Size item_size, int count)
{
	if (start == NULL)
		return (NpArray){0};
	return (NpArray){(const char *) start - np_segment.base, item_size, count};
}

/* False if someone else has cut the segment into several mappings, as mbind() does. */
static bool
is_whole_segment(const NpMapping *mapping)
{
	const PGShmemHeader *header = (const PGShmemHeader *) mapping->start;

	return ShmemAddrIsValid(header) && !ShmemAddrIsValid(mapping->start - 1) &&
		   mapping->size >= header->totalsize;
}

/*
 * Fills in np_segment: in the postmaster, or without preloading in a backend.  If
 * /proc cannot tell, its base stays NULL.  huge_pages = try falls back in silence, so
 * only the kernel knows the page size.
 */
void
np_segment_discover(void)
{
	NpLayout *layout = &np_segment.layout;
	NpMapping mapping;
	Size fast_path_size;
	char *fast_path = np_fast_path_arrays(&fast_path_size);
	int nprocs = (int) ProcGlobal->allProcCount;

	Assert(!IsUnderPostmaster || !np_is_preloaded());
	memset(&np_segment, 0, sizeof(np_segment));
	if (!np_mapping_find(BufferBlocks, &mapping))
	{
		np_segment.error = errno;
		return;
	}
	if (!np_is_preloaded() && !is_whole_segment(&mapping))
		return;

	np_segment.base = mapping.start;
	np_segment.page_size = mapping.page_size;
	np_segment.hugetlb = mapping.page_size > np_base_page_size();
	np_segment.transparent =
		!np_segment.hugetlb && mapping.transparent && np_transparent_page_size() > 0;

	/* Finer stripes than a transparent page would all follow its first byte. */
	if (!np_segment.transparent)
		layout->page_size = mapping.page_size;
	else if (shared_memory_type == SHMEM_TYPE_MMAP)
		layout->page_size = np_transparent_automatic_size();
	else
		layout->page_size = np_transparent_page_size();
	layout->small_page_size = np_base_page_size();
	layout->size = mapping.size;
	layout->descriptors =
		array_at(BufferDescriptors, sizeof(BufferDescPadded), NBuffers);
	layout->blocks = array_at(BufferBlocks, BLCKSZ, NBuffers);
	layout->procs = array_at(ProcGlobal->allProcs, sizeof(PGPROC), nprocs);
	layout->fast_path = array_at(fast_path, fast_path_size, nprocs);
}

/* Why the segment's base is NULL, for a message. */
const char *
np_segment_problem(void)
{
	const char *problem = "could not find shared memory in /proc/self/smaps";

	Assert(np_segment.base == NULL);
	return np_segment.error == 0 ?
			   problem :
			   psprintf("%s: %s", problem, strerror(np_segment.error));
}

/* For reports: raises an error if the segment could not be found. */
void
np_segment_require(void)
{
	if (np_segment.base == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("%s", np_segment_problem()),
				 errdetail("It must be there as one mapping."),
				 errhint("Make /proc readable for the server, then restart it.")));
}

/*
 * Drops our transparent huge pages from this process's page tables.  Safe in a signal
 * handler: np_segment does not change, and the call takes no lock.
 */
void
np_segment_unmap_huge_pages(void)
{
	const NpSpan *span = &np_segment.huge_span;

	np_pages_unmap(np_segment.base + span->start, span->end - span->start);
}

/* Is this byte on a reserved huge page?  Transparent ones do not count. */
bool
np_segment_is_huge_at(Size offset)
{
	return np_segment_page_size_at(offset) > np_segment.layout.small_page_size;
}

/* The unit in which pages are looked up and moved. */
Size
np_segment_page_size_at(Size offset)
{
	return Min(np_segment.page_size, np_layout_page_size(&np_segment.layout, offset));
}

/* The size of the huge pages in use, or else of those the server would ask for. */
Size
np_segment_huge_page_size(void)
{
	Size size = np_segment.page_size;

	if (!np_segment.hugetlb)
		GetHugePageSize(&size, NULL);
	return size;
}

/*
 * Where possible the view is a second mapping, so that what is touched through
 * it leaves no page tables behind.  Do not raise an error while it is open.
 */
NpView
np_view_open(Size start, Size end)
{
	Size page_size = np_segment.layout.small_page_size;
	NpView view = {.start = np_round_down(start, page_size)};

	Assert(start < end && end <= np_round_up(np_segment.layout.size, page_size));
	view.size = np_round_up(end, page_size) - view.start;
	if (!np_segment_is_huge_at(start) &&
		end <= np_layout_mapping_end(&np_segment.layout, start))
		view.address = np_mapping_alias(np_segment.base + view.start, view.size);
	view.is_alias = view.address != NULL;
	if (!view.is_alias)
		view.address = np_segment.base + view.start;
	return view;
}

/* Ends a view.  Addresses within it are void afterwards. */
void
np_view_close(const NpView *view)
{
	if (view->is_alias)
		np_mapping_drop(view->address, view->size);
}

/* The bytes of the buffer pool's blocks.  Needs no np_segment_discover(). */
uint64
np_pool_size(void)
{
	return (uint64) NBuffers * BLCKSZ;
}
