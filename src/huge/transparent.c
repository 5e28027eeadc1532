/*
 * transparent.c
 *	  Whether the pool gets transparent huge pages, and making it fit for them.
 *
 * A huge page must start on a multiple of its size twice over: in the address space,
 * and in the shared object.  So we steer the server's segment to such an address.  That
 * takes its size, which a library that is loaded after us may still raise.  If it lands
 * elsewhere, the postmaster rotates the object under the pool, which is still empty.
 * filler.c makes the pages while the server runs.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"

#include "huge/huge.h"

/* Below this, "auto" has too little to gain for a background worker's slot. */
#define AUTO_POOL_BYTES NP_GB

/* With 64 kB pages a huge one has 512 MB, too much to make ahead of the fill. */
#define AUTO_PAGE_BYTES (32 * NP_MB)

/* What the kernel allowed when the workers were registered. */
static NpOutcome kernel_at_start;

/* What this process's settings have against them.  Needs no segment. */
NpTransparentCause
np_transparent_check_settings(void)
{
	bool automatic = np_transparent_huge_pages == NP_MODE_AUTO;

	if (!np_enabled || (np_topology.machine.nnodes > 0 && !np_topology_is_active()) ||
		np_transparent_huge_pages == NP_MODE_OFF)
		return NP_THP_SWITCHED_OFF;
	if (automatic && huge_pages == HUGE_PAGES_OFF)
		return NP_THP_NOT_REQUESTED;
	if (huge_pages == HUGE_PAGES_ON)
		return NP_THP_ON_RESERVED;
	if (automatic && np_pool_size() < AUTO_POOL_BYTES)
		return NP_THP_LITTLE_GAIN;
	if (!IsPostmasterEnvironment)
		return NP_THP_NO_POSTMASTER;

	/* shmdt() would leave a rotated range attached, and the segment alive. */
	return shared_memory_type == SHMEM_TYPE_MMAP ? NP_THP_WORKS : NP_THP_NOT_MMAP;
}

/*
 * Swap can be switched on at any time, and only a privilege would keep our pages out of
 * it.  So where swap can corrupt them, "auto" makes none.  With "on" the administrator
 * vouches that there will be no swap, and we make them while that holds.
 */
static NpTransparentCause
check_swap(void)
{
	uint64 swap;

	if (!np_release_corrupts_swapped_pages(np_release()))
		return NP_THP_WORKS;
	if (np_transparent_huge_pages != NP_MODE_ON)
		return np_release() == NP_RELEASE_UNKNOWN ? NP_THP_PERHAPS_UNSAFE :
													NP_THP_UNSAFE;
	if (!np_kernel_value_read(NP_KERNEL_SWAP_SPACE, &swap))
		return NP_THP_SWAP_UNKNOWN;
	return swap > 0 ? NP_THP_SWAP_IS_ON : NP_THP_WORKS;
}

/* What the kernel has against them now.  Sets errno if asking it has failed. */
NpTransparentCause
np_transparent_check_kernel(void)
{
	if (!np_call_works(NP_CALL_MADVISE) || !np_call_works(NP_CALL_MREMAP))
		return NP_THP_CALL_REFUSED;
	switch (np_collapse_support())
	{
		case NP_COLLAPSE_WORKS:
			break;
		case NP_COLLAPSE_UNKNOWN_TO_KERNEL:
			return NP_THP_KERNEL_TOO_OLD;
		case NP_COLLAPSE_UNCLEAR:
			return NP_THP_KERNEL_UNCLEAR;
		case NP_COLLAPSE_DENIED:
			return NP_THP_DENIED;
		case NP_COLLAPSE_DISABLED:
			return NP_THP_PROCESS_DENIED;
	}
	if (np_transparent_huge_pages != NP_MODE_ON &&
		np_transparent_page_size() > AUTO_PAGE_BYTES)
		return NP_THP_TOO_LARGE;
	return check_swap();
}

static NpTransparentCause
check_segment(void)
{
	const NpArray *blocks = &np_segment.layout.blocks;
	Size middle = blocks->start + (np_array_end(blocks) - blocks->start) / 2;

	if (np_segment.base == NULL)
		return NP_THP_NO_SEGMENT;
	if (np_segment.hugetlb)
		return NP_THP_ON_RESERVED;
	if (np_segment.transparent)
		return NP_THP_BY_KERNEL;
	if (np_pool_size() < 4 * np_transparent_page_size())
		return NP_THP_POOL_TOO_SMALL;

	/* Whoever has been there may have given the pages to a device. */
	if (np_array_end(blocks) > np_segment.layout.size ||
		np_page_is_resident(np_segment.base +
							np_round_down(middle, np_segment.page_size)))
		return NP_THP_POOL_TOUCHED;
	return NP_THP_WORKS;
}

static void
align_segment(void *arg)
{
	np_mapping_align_next(np_shmem_size(), np_transparent_page_size());
}

/*
 * In the hook that requests shared memory, after our own requests.  Returns whether the
 * pool may get huge pages, and so need a worker.  Whether huge_pages = try falls back
 * is not known yet.
 */
bool
np_transparent_prepare_start(void)
{
	NpTransparentCause cause = np_transparent_check_settings();

	if (cause == NP_THP_WORKS)
		cause = np_transparent_check_kernel();
	kernel_at_start = (NpOutcome){.detail = (int) cause, .error = errno};
	if (cause == NP_THP_WORKS)
		np_when_shmem_is_sized(align_segment);
	return cause == NP_THP_WORKS;
}

/* Makes the pool fit, and notes its whole huge pages.  Returns false with errno set. */
static bool
prepare_blocks(NpLayout *layout, Size huge_size)
{
	Size by = (uintptr_t) np_segment.base % huge_size;
	Size start = np_round_up(layout->blocks.start, np_segment.page_size);
	Size end = np_round_down(np_array_end(&layout->blocks), np_segment.page_size);

	if (by > 0)
	{
		np_layout_add_seam(layout, start);
		np_layout_add_seam(layout, end - by);
		np_layout_add_seam(layout, end);
		if (!np_mapping_rotate(np_segment.base + start, end - start, by))
			return false;
	}
	layout->huge_blocks = (NpSpan){np_round_up(start + by, huge_size) - by,
								   np_round_down(end, huge_size) - by};
	layout->huge_page_size = huge_size;
	return true;
}

/*
 * Every use of a buffer goes through its descriptor, before the pool, and through the
 * table that maps blocks to buffers, between the pool and PGPROC.  So those get huge
 * pages too, if the segment is aligned.  With several nodes they stay on small pages,
 * which keep each descriptor near its buffer and spread the hot entries.
 */
static NpSpan
span_with_tables(const NpLayout *layout)
{
	Size huge_size = layout->huge_page_size;
	NpSpan span = layout->huge_blocks;

	if ((uintptr_t) np_segment.base % huge_size == 0 &&
		np_set_count(&np_topology.used) <= 1)
	{
		span.start = Min(span.start, np_round_up(layout->descriptors.start, huge_size));
		span.end = Max(span.end, np_round_down(layout->procs.start, huge_size));
	}
	return span;
}

/*
 * In the postmaster, once the segment is found and before it is planned: decides,
 * and records the decision.  If the pool is to get huge pages, the segment's
 * layout says so afterwards.  Otherwise the server runs as it would without them.
 */
void
np_transparent_prepare_pool(void)
{
	NpOutcome outcome = {.detail = (int) np_transparent_check_settings()};

	Assert(!IsUnderPostmaster);
	if (outcome.detail == NP_THP_WORKS)
		outcome.detail = (int) check_segment();
	if (outcome.detail == NP_THP_WORKS)
		outcome = kernel_at_start;
	if (outcome.detail == NP_THP_WORKS &&
		!prepare_blocks(&np_segment.layout, np_transparent_page_size()))
		outcome = (NpOutcome){.detail = NP_THP_REMAP_FAILED, .error = errno};
	np_outcome_set(NP_FEATURE_TRANSPARENT_HUGE_PAGES, outcome);
	if (outcome.detail == NP_THP_WORKS)
		np_segment.huge_span = span_with_tables(&np_segment.layout);
}

/*
 * A huge page goes where most of its small pages are.  Where the kernel deals
 * those out in turn, there is a tie, and the same node would win it every time.
 */
static bool
would_undo_interleaving(void)
{
	NpPlan plan;
	NpPolicy policy;

	np_current_plan_read(&plan);
	if (plan.buffers != NP_ARRANGE_OFF)
		return plan.nstripes == 0 && plan.pool.count > 1;
	if (np_prefault == NP_MODE_ON && np_set_count(&np_topology.used) > 1)
		return true;
	return np_policy_get(&policy) && np_policy_is_interleaving(&policy) &&
		   np_set_count(&policy.nodes) > 1;
}

/* For the filler: what speaks against making one now.  May set errno. */
NpTransparentCause
np_transparent_check(void)
{
	Assert(np_segment.layout.huge_page_size > 0);
	return would_undo_interleaving() ? NP_THP_INTERLEAVED :
									   np_transparent_check_kernel();
}

/* For the filler: the outcome of a try that has failed, with this errno. */
NpOutcome
np_transparent_explain(NpTransparentCause cause, int error)
{
	NpOutcome outcome = {.detail = (int) cause, .error = error};
	char *closed = cause == NP_THP_COLLAPSE_FAILED && error == EINVAL ?
					   np_transparent_closed_switch() :
					   NULL;

	if (closed != NULL)
	{
		outcome.detail = NP_THP_SIZE_DENIED;
		strlcpy(outcome.file, closed, sizeof(outcome.file));
	}
	return outcome;
}
