/*
 * transparent.c
 *	  Whether the pool gets transparent huge pages, and making it fit for them.
 *
 * A huge page must start on a multiple of its size twice over: in the address
 * space, and in the shared object.  The kernel puts the server's segment at any
 * address, so the two disagree.  The addresses are in use and cannot change, so
 * the postmaster rotates the object under them, before it has any child.
 * collapse.c then makes the pages, while the server runs.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/pg_shmem.h"

#include "huge/huge.h"

/* Below this, "auto" has too little to gain for a background worker's slot. */
#define AUTO_POOL_BYTES NP_GB

/* With 64 kB pages a huge one has 512 MB, too much to make ahead of the fill. */
#define AUTO_PAGE_BYTES (32 * NP_MB)

/* Enough to tell whether most of the pool is on huge pages. */
#define SAMPLES 256
#define FEWEST_RESIDENT_SAMPLES 16

#define SETTING "transparent_huge_pages"

/* An entry of the table that maps blocks to buffers, with its link. */
#define LOOKUP_ENTRY_SIZE                                                              \
	(2 * sizeof(void *) + MAXALIGN(sizeof(BufferTag) + sizeof(int)))

/* A worker that had nothing to do was withdrawn, and no crash brings it back. */
static bool worker_has_left;

/* Why no worker was asked for, unless this is active.  A later check may disagree. */
static NpFeature kernel_at_start;

static NpFeature
idle(NpReason code, const char *reason)
{
	return np_feature(NP_INACTIVE, code, NULL, "%s", reason);
}

/* That "auto" cannot act is no fault. */
static NpState
state_if_unable(void)
{
	return np_transparent_huge_pages == NP_MODE_ON ? NP_FAILED : NP_INACTIVE;
}

static NpFeature
unable(NpReason code, const char *hint, const char *cause)
{
	return np_feature(state_if_unable(), code, hint,
					  "shared buffers get no transparent huge pages: %s", cause);
}

static NpFeature
working(void)
{
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "shared buffers get transparent huge pages of %s as they fill%s",
					  np_size_text(np_transparent_page_size()).text,
					  np_release_keeps_small_mappings(np_release()) ?
						  "; on this kernel, a process that used a buffer before then "
						  "keeps small mappings of it" :
						  "");
}

/* What can be told before there is a segment. */
static NpFeature
check_settings(void)
{
	bool automatic = np_transparent_huge_pages == NP_MODE_AUTO;

	if (!np_enabled || (np_topology.machine.nnodes > 0 && !np_topology_is_active()) ||
		np_transparent_huge_pages == NP_MODE_OFF)
		return np_mode_idle_reason(SETTING, np_transparent_huge_pages);
	if (automatic && huge_pages == HUGE_PAGES_OFF)
		return idle(NP_REASON_NOT_REQUESTED, "huge_pages is off");
	if (huge_pages == HUGE_PAGES_ON)
		return idle(NP_REASON_NOT_NEEDED, "shared memory is on reserved huge pages");
	if (automatic && np_pool_size() < AUTO_POOL_BYTES)
		return idle(NP_REASON_NOT_NEEDED, "shared_buffers is below 1 GB");
	if (!IsPostmasterEnvironment)
		return idle(NP_REASON_NOT_POSSIBLE, "there is no postmaster");

	/* shmdt() would leave a rotated range attached, and the segment alive. */
	if (shared_memory_type != SHMEM_TYPE_MMAP)
		return unable(NP_REASON_WRONG_MEMORY_TYPE,
					  "Set shared_memory_type to mmap and restart.",
					  "shared_memory_type is not mmap");
	return working();
}

/*
 * Swap can be switched on at any time, and only a privilege would keep our pages out of
 * it.  So where swap can corrupt them, "auto" makes none.  With "on" the administrator
 * vouches that there will be no swap, and we make them while that holds.
 */
static NpFeature
check_swap(void)
{
	uint64 swap;

	if (!np_release_corrupts_swapped_pages(np_release()))
		return working();
	if (np_transparent_huge_pages != NP_MODE_ON)
		return unable(
			NP_REASON_KERNEL_UNSAFE,
			"Upgrade to Linux 6.12.78 or 6.14, or reserve huge pages. If the machine "
			"will never have swap, set numa_placement.transparent_huge_pages = on "
			"and restart.",
			np_release() == NP_RELEASE_UNKNOWN ?
				"/proc/version does not say whether this kernel can "
				"corrupt them in swap" :
				"this kernel can corrupt them in swap");
	if (!np_kernel_value_read(NP_KERNEL_SWAP_SPACE, &swap))
		return unable(
			NP_REASON_NO_PROCFS, "Make /proc readable for the server.",
			psprintf("this kernel may corrupt them in swap, and /proc/meminfo "
					 "does not say whether there is any: %m"));
	if (swap > 0)
		return unable(
			NP_REASON_KERNEL_UNSAFE,
			"Stop the server now. Before you start it, switch swap off or upgrade to "
			"Linux 6.12.78 or 6.14.",
			"swap is on, where this kernel may corrupt them");
	return working();
}

static NpFeature
check_kernel(void)
{
	static const NpCall calls[] = {NP_CALL_MADVISE, NP_CALL_MREMAP};

	for (size_t i = 0; i < lengthof(calls); i++)
		if (!np_call_works(calls[i]))
			return np_feature_refused(state_if_unable(), calls[i],
									  "make transparent huge pages");

	switch (np_collapse_support())
	{
		case NP_COLLAPSE_WORKS:
			break;
		case NP_COLLAPSE_UNKNOWN_TO_KERNEL:
			return unable(
				NP_REASON_KERNEL_TOO_OLD,
				"Reserve huge pages instead, as numa_huge_page_status() says.",
				"that takes Linux 6.1 or later, built with them");
		case NP_COLLAPSE_UNCLEAR:
			return unable(NP_REASON_NOT_POSSIBLE,
						  "Remove the cause of that error, and restart.",
						  psprintf("could not ask the kernel about them: %m"));
		case NP_COLLAPSE_DENIED:
			return unable(
				NP_REASON_TRANSPARENT_DENIED,
				"Write \"never\" to /sys/kernel/mm/transparent_hugepage/"
				"shmem_enabled, which still gives them only to those who ask, "
				"and restart.",
				"the kernel's shmem_enabled is \"deny\"");
		case NP_COLLAPSE_DISABLED:
			return unable(NP_REASON_TRANSPARENT_DENIED,
						  "Start the server without PR_SET_THP_DISABLE.",
						  "they were disabled for the server's processes");
	}
	if (np_transparent_huge_pages != NP_MODE_ON &&
		np_transparent_page_size() > AUTO_PAGE_BYTES)
		return unable(
			NP_REASON_UNSUPPORTED_SIZE, "Reserve smaller huge pages instead.",
			"this kernel's are so large that making one would hold up queries");
	return check_swap();
}

static NpFeature
check_segment(void)
{
	const NpArray *blocks = &np_segment.layout.blocks;
	Size middle = blocks->start + (np_array_end(blocks) - blocks->start) / 2;

	if (np_segment.base == NULL)
		return unable(NP_REASON_NO_PROCFS, "Make /proc readable for the server.",
					  np_segment_problem());
	if (np_segment.hugetlb)
		return idle(NP_REASON_NOT_NEEDED, "shared memory is on reserved huge pages");
	if (np_segment.transparent)
		return idle(
			NP_REASON_NOT_NEEDED,
			psprintf(
				"the kernel gives shared memory transparent huge pages of %s by itself",
				np_size_text(np_segment.layout.page_size).text));
	if (np_pool_size() < 4 * np_transparent_page_size())
		return unable(NP_REASON_POOL_TOO_SMALL, "Enlarge shared_buffers.",
					  "the pool is smaller than four of them");

	/* Whoever has been there may have given the pages to a device. */
	if (np_array_end(blocks) > np_segment.layout.size ||
		np_page_is_resident(np_segment.base +
							np_round_down(middle, np_segment.page_size)))
		return unable(
			NP_REASON_NOT_POSSIBLE,
			"Put numa_placement before that library in shared_preload_libraries, "
			"unless that one must come first.",
			"another library has allocated or remapped the pool");
	return working();
}

static NpFeature
check_worker(void)
{
	if (worker_has_left)
		return unable(NP_REASON_RESTART_NEEDED, "Restart the server.",
					  "they were not needed or not possible before the crash");
	if (kernel_at_start.state != NP_ACTIVE)
		return kernel_at_start;
	if (!np_worker_exists(NP_WORKER_COLLAPSE))
		return unable(NP_REASON_NO_WORKER_SLOT, NP_HINT_MORE_WORKER_SLOTS,
					  "no background worker slot is free to make them");
	return working();
}

/*
 * At start: has the postmaster start the worker, if it may be needed.
 * Whether huge_pages = try falls back is not known yet; if not, it is withdrawn.
 */
void
np_transparent_register(void)
{
	if (check_settings().state != NP_ACTIVE)
		return;
	kernel_at_start = check_kernel();
	if (kernel_at_start.state == NP_ACTIVE)
		np_worker_register(NP_WORKER_COLLAPSE);
}

/* Makes the inside of the offsets "start" to "end" fit, and gives the part that is. */
static bool
prepare_span(Size start, Size end, bool in_use, NpSpan *span)
{
	Size huge_size = np_transparent_page_size();
	Size by = (uintptr_t) np_segment.base % huge_size;

	start = np_round_up(start, np_segment.page_size);
	end = np_round_down(end, np_segment.page_size);
	*span = (NpSpan){0};
	if (end < start + by + 2 * huge_size)
		return true;

	if (by > 0)
	{
		np_layout_add_seam(&np_segment.layout, start);
		np_layout_add_seam(&np_segment.layout, end - by);
		np_layout_add_seam(&np_segment.layout, end);
		if (!np_mapping_rotate(np_segment.base + start, end - start, by, in_use))
			return false;
	}
	*span = (NpSpan){np_round_up(start + by, huge_size) - by,
					 np_round_down(end, huge_size) - by};
	return true;
}

/*
 * In the postmaster, once the segment is found and before it is planned: decides,
 * and publishes the decision.  If the pool is to get huge pages, the segment's
 * layout says so afterwards.  Otherwise the server runs as it would without them.
 */
void
np_transparent_prepare_pool(void)
{
	static NpFeature (*const checks[])(void) = {check_settings, check_segment,
												check_kernel, check_worker};
	NpLayout *layout = &np_segment.layout;
	NpFeature state = checks[0]();

	Assert(!IsUnderPostmaster);
	for (size_t i = 1; i < lengthof(checks) && state.state == NP_ACTIVE; i++)
		state = checks[i]();

	if (state.state == NP_ACTIVE &&
		!prepare_span(layout->blocks.start, np_array_end(&layout->blocks), false,
					  &layout->huge_blocks))
		state = unable(NP_REASON_REMAP_FAILED,
					   errno == ENOMEM ?
						   "Raise vm.max_map_count or the limit on address space "
						   "(ulimit -v), and restart." :
						   "Remove the cause of that error, and restart.",
					   psprintf("could not remap the pool: %m"));

	np_feature_publish(NP_FEATURE_TRANSPARENT_HUGE_PAGES, state);
	if (state.state == NP_ACTIVE)
	{
		layout->huge_page_size = np_transparent_page_size();
		np_idle_install();
		ereport(LOG, (errmsg("numa_placement: %s", state.reason)));
	}
	else
	{
		np_worker_withdraw(NP_WORKER_COLLAPSE);
		worker_has_left = true;
	}
}

/*
 * The table that maps blocks to buffers has no name to ask for, but it comes
 * right after the checkpointer's array.  A wrong guess would only give huge pages
 * to a neighbour, since contents are kept.  It must just stay below PGPROC, above
 * which the kernel may hold pages for io_uring.
 */
static NpSpan
find_lookup_table(void)
{
	Size entries = (Size) NBuffers + NUM_BUFFER_PARTITIONS;
	Size start = (char *) (CkptBufferIds + NBuffers) - np_segment.base;
	Size size =
		entries * LOOKUP_ENTRY_SIZE + pg_nextpower2_size_t(entries) * sizeof(void *);

	if (start < np_array_end(&np_segment.layout.blocks))
		return (NpSpan){0};
	return (NpSpan){start, Min(start + size, np_segment.layout.procs.start)};
}

/*
 * In the postmaster, after the pages have been placed: makes the descriptors and
 * the mapping table fit too, since every use of a buffer goes through both.  With
 * several nodes they stay on small pages, which keep each descriptor near its
 * buffer and spread the hot entries.  A failure leaves them as they are.
 */
void
np_transparent_prepare_tables(void)
{
	const NpArray *descriptors = &np_segment.layout.descriptors;
	NpSpan *spans = np_segment.huge_tables;
	NpSpan table;

	Assert(!IsUnderPostmaster);
	if (np_segment.layout.huge_page_size == 0 || np_set_count(&np_topology.used) > 1 ||
		descriptors->start > np_segment.layout.blocks.start)
		return;
	table = find_lookup_table();
	(void) prepare_span(descriptors->start, np_array_end(descriptors), true, &spans[0]);
	(void) prepare_span(table.start, table.end, true, &spans[1]);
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

/* For the worker: may it make huge pages now?  Only an active state says yes. */
NpFeature
np_transparent_check(void)
{
	Assert(np_segment.layout.huge_page_size > 0);
	if (!np_enabled)
		return np_mode_idle_reason(SETTING, np_transparent_huge_pages);
	if (would_undo_interleaving())
		return unable(
			NP_REASON_NOT_POSSIBLE,
			"See to it that the feature \"buffers\" is active, and restart.",
			"the pool is interleaved in small pages, and would gather on one node");
	return check_kernel();
}

/* For the worker: the state after a try that failed.  "error" is its errno, or 0. */
NpFeature
np_transparent_explain(NpReason code, int error)
{
	char *closed = error == EINVAL ? np_transparent_closed_switch() : NULL;
	const char *cause = "madvise() fails";

	if (code == NP_REASON_MEMORY_FRAGMENTED)
		cause = "the kernel finds no room for them";
	else if (code == NP_REASON_MEMORY_SHORT)
		cause =
			error != 0 ? "the cgroup has no room for them" : "a node has little room";
	else if (closed != NULL)
	{
		char hint[MAXPGPATH];

		snprintf(hint, sizeof(hint), "Write \"inherit\" to %s.", closed);
		pfree(closed);
		return unable(NP_REASON_TRANSPARENT_DENIED, hint,
					  "the kernel's shmem_enabled for their size withholds them");
	}
	return np_feature(NP_ACTIVE, code, NULL,
					  "making transparent huge pages ever more rarely, because %s%s%s",
					  cause, error != 0 ? ": " : "", error != 0 ? strerror(error) : "");
}

/* The state to show: the published one, unless its publisher cannot know better. */
NpFeature
np_transparent_describe(void)
{
	NpFeature published = np_feature_read(NP_FEATURE_TRANSPARENT_HUGE_PAGES);

	if (np_segment.layout.huge_page_size > 0 &&
		np_worker_is_amiss(NP_WORKER_COLLAPSE, &published))
		published.state = state_if_unable();
	if (np_segment.layout.huge_page_size > 0 || published.code != NP_REASON_DISABLED ||
		!np_enabled)
		return published;
	published = check_settings();
	return published.state != NP_ACTIVE ?
			   published :
			   unable(NP_REASON_RESTART_NEEDED, "Restart the server.",
					  "the server was started with numa_placement.enabled off");
}

/*
 * Does the kernel give the segment transparent huge pages by itself, or is most of
 * the resident pool on ours?  That is measured, so this can be cancelled.
 */
bool
np_transparent_is_at_work(void)
{
	const NpSampledBuffer *sample;
	NpPoolScan *scan;
	int resident = 0;
	int huge = 0;

	if (np_segment.layout.huge_page_size == 0)
		return np_segment.transparent;
	scan = np_pool_scan_begin(SAMPLES, NP_SCAN_HUGE);
	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		resident += np_sample_is_resident(sample);
		huge += sample->is_huge;
	}

	/* A pool that is still nearly empty gives the sample too little to go by. */
	return resident > FEWEST_RESIDENT_SAMPLES ?
			   2 * huge >= resident :
			   np_transparent_describe().code == NP_REASON_OK;
}

/* Would the setting "on" and a restart give the pool what it is not getting now? */
bool
np_transparent_would_work(void)
{
	NpReason code =
		np_is_preloaded() ? np_transparent_describe().code : NP_REASON_SWITCHED_OFF;

	return (code == NP_REASON_SWITCHED_OFF || code == NP_REASON_NOT_NEEDED) &&
		   !np_segment.hugetlb && !np_segment.transparent &&
		   shared_memory_type == SHMEM_TYPE_MMAP && check_kernel().state == NP_ACTIVE;
}
