/*
 * features_huge.c
 *	  The states of the workers, and of the features for huge pages and prefault.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"

#include "report/report.h"

/* Enough to tell within a few percent how much of a full pool is on huge pages. */
#define SAMPLES 256
#define FEWEST_RESIDENT_SAMPLES 16

#define REMOVE_CAUSE "Remove the cause of that error, and restart."

/*
 * If the worker got no slot, has not come, has exited or is stuck, gives the state that
 * says so.  Else returns false.  "purpose" continues "no slot is free to".
 */
static bool
worker_is_amiss(NpWorker which, const char *purpose, NpFeature *feature)
{
	int pid;
	NpWorkerState state = np_worker_state(which, &pid);
	const char *name = np_worker_name(which);

	if (state == NP_WORKER_NO_SLOT)
		*feature =
			np_feature(NP_FAILED, NP_REASON_NO_WORKER_SLOT, NP_HINT_MORE_WORKER_SLOTS,
					   "no background worker slot is free to %s", purpose);
	else if (state == NP_WORKER_OVERDUE)
		*feature = np_feature(
			NP_FAILED, NP_REASON_WORKER_NOT_STARTED,
			"It is tried again. If the log says that the server could not "
			"fork, raise its limit on processes or memory.",
			"the background worker \"numa_placement %s\" has not started", name);
	else if (state == NP_WORKER_EXITED)
		*feature = np_feature(
			NP_FAILED, NP_REASON_WORKER_NOT_STARTED,
			np_worker_is_registered(which) || which == NP_WORKER_FILLER ?
				"It is started again within seconds. The log says why it exited." :
				"The next connection starts another. The log says why it exited.",
			"the background worker \"numa_placement %s\" has exited", name);
	else if (state == NP_WORKER_STALLED)
		*feature = np_feature(
			NP_FAILED, NP_REASON_WORKER_STALLED,
			psprintf("If it was stopped, run \"kill -CONT %d\". Otherwise "
					 "/proc/%d/wchan shows what it waits for.",
					 pid, pid),
			"the background worker \"numa_placement %s\" does not respond", name);
	else
		return false;
	return true;
}

/* The same for whichever takes the filler's steps, or has yet to launch the filler. */
static bool
filler_is_amiss(const char *purpose, NpFeature *feature)
{
	return worker_is_amiss(np_filling_worker, purpose, feature) ||
		   (!np_worker_exists(np_filling_worker) &&
			worker_is_amiss(NP_WORKER_MONITOR, purpose, feature));
}

NpFeature
np_describe_monitor(void)
{
	NpWorkerState state = np_worker_state(NP_WORKER_MONITOR, NULL);
	NpOutcome outcome = np_outcome(NP_FEATURE_MONITOR);
	NpFeature fault;

	if (!IsPostmasterEnvironment)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
						  "there is no postmaster");

	if (state == NP_WORKER_ABSENT && np_server_needs_watching())
		return np_feature(NP_INACTIVE, NP_REASON_WORKER_NOT_STARTED,
						  "The next connection starts it.",
						  "the monitor has not been asked for yet");

	/* If only transparent huge pages lack the slot, it is for their feature to say. */
	if (state == NP_WORKER_ABSENT ||
		(state == NP_WORKER_NO_SLOT && !np_server_needs_watching()))
		return np_mode_idle_reason("enabled", NP_MODE_AUTO);
	if (worker_is_amiss(NP_WORKER_MONITOR,
						"follow changes, measure load, prefault or pin recovery",
						&fault))
		return fault;
	if (outcome.code == NP_REASON_TOPOLOGY_CHANGED)
		return np_feature_notable(
			np_feature(NP_ACTIVE, outcome.code, NULL, "%s", outcome.file));
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "watching for changes");
}

NpFeature
np_describe_huge_page_limit(void)
{
	NpCgroupShortfall shortfall;

	if (!np_budget_lacks_huge_pages(&shortfall))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "no cgroup limit on huge pages is below the segment's size");
	return np_feature(NP_PARTIAL, NP_REASON_CGROUP_LIMIT,
					  psprintf("Raise the limit to " UINT64_FORMAT
							   " or more now. numa_placement_advice has the command.",
							   shortfall.needed),
					  "%s", np_huge_limit_cause(&shortfall));
}

static NpFeature
stays_huge(NpReason code, const char *hint, const char *cause)
{
	return np_feature(NP_FAILED, code, hint, "PGPROC stays on huge pages: %s", cause);
}

static NpFeature
describe_failed_swap(const NpOutcome *outcome)
{
	static const char *const steps[] = {
		[NP_SMALL_MIX] = "map small pages among huge ones",
		[NP_SMALL_CREATE] = "map small pages",
		[NP_SMALL_SET_POLICY] = "set a policy for the small pages",
		[NP_SMALL_LOCK] = "lock the small pages",
		[NP_SMALL_REPLACE] = "map the small pages in their place",
	};
	const char *cause;

	if (outcome->detail == NP_SMALL_FIND_ROOM)
		return stays_huge(outcome->code, "Make room there, and restart.",
						  psprintf("there is little room in %s", outcome->file));
	cause =
		psprintf("could not %s: %s", steps[outcome->detail], strerror(outcome->error));
	if (outcome->detail != NP_SMALL_LOCK)
		return stays_huge(outcome->code,
						  "Raise vm.max_map_count or ulimit -v, and restart.", cause);
	return stays_huge(NP_REASON_MEMLOCK_LIMIT,
					  psprintf("Raise the limit on locked memory (ulimit -l, or "
							   "LimitMEMLOCK in systemd) to %s or more, and restart.",
							   np_size_text(outcome->amount).text),
					  cause);
}

NpFeature
np_describe_pgproc_small_pages(void)
{
	NpOutcome outcome = np_outcome(NP_FEATURE_PGPROC_SMALL_PAGES);

	if (!np_pgproc_small_pages)
		return np_feature_off("pgproc_small_pages");
	if (outcome.amount == 0)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "PGPROC is on small pages anyway, or is not being placed");
	switch (outcome.code)
	{
		case NP_REASON_OK:
			return np_feature(NP_ACTIVE, outcome.code, NULL,
							  "%s around PGPROC is on locked small pages",
							  np_size_text(outcome.amount).text);
		case NP_REASON_CALL_REFUSED:
			return np_feature_refused(NP_FAILED, (NpCall) outcome.detail,
									  "put PGPROC on small pages");
		case NP_REASON_SHARES_PAGE_WITH_BUFFERS:
			return stays_huge(outcome.code, "Use smaller huge pages.",
							  "its page also holds buffers");
		case NP_REASON_SHARES_PAGE_WITH_IO_URING:
			return stays_huge(outcome.code, "Use another io_method.",
							  "its page may also hold io_uring rings");
		case NP_REASON_PAGE_SIZES_CANNOT_MIX:
			return stays_huge(outcome.code,
							  "Set numa_placement.pgproc_small_pages to off.",
							  "the kernel puts no small pages among huge ones");
		default:
			return describe_failed_swap(&outcome);
	}
}

/* For prefault that has been ordered, and is finished or not. */
static NpFeature
describe_progress(const NpOutcome *outcome)
{
	NpSizeText done = np_size_text(np_segment_allocated());
	NpSizeText total = np_size_text(outcome->amount);
	int error = outcome->error;
	NpFeature fault;

	if (outcome->code == NP_REASON_OK)
		return np_feature(NP_ACTIVE, outcome->code, NULL, "prefaulted %s", total.text);
	if (outcome->code == NP_REASON_PREFAULT_FAILED)
		return np_feature(
			NP_PARTIAL, outcome->code,
			error == 0 || error == ENOMEM || error == EFAULT ?
				"Make sure that the nodes and the cgroup have room for all of shared "
				"memory, and restart." :
				REMOVE_CAUSE,
			"prefault stopped after %s of %s%s%s", done.text, total.text,
			error == 0 ? ", because there is little room left in " : ": ",
			error == 0 ? outcome->file : strerror(error));
	if (!np_topology_is_active())
		return np_feature(NP_INACTIVE, NP_REASON_INTERRUPTED, NULL,
						  "prefault was stopped after %s of %s", done.text, total.text);
	if (filler_is_amiss("prefault", &fault))
		return fault;

	/* This may last as long as the server does, so nobody is to wait for it. */
	if (outcome->detail == NP_PREFAULT_WITH_FILL && np_segment.layout.by_touch)
		return np_feature(
			NP_ACTIVE, NP_REASON_OK, NULL,
			"prefaulting the pool as it fills, to place it by first touch");
	if (outcome->detail == NP_PREFAULT_WITH_FILL)
		return np_feature(
			NP_ACTIVE, outcome->code,
			"If all limits allow for all of shared memory, set "
			"numa_placement.prefault to on.",
			"prefaulting the pool as it fills, because a cgroup may limit "
			"its huge pages, now or later");
	return np_feature(NP_ACTIVE, outcome->code, NULL, "prefaulting %s", total.text);
}

NpFeature
np_describe_prefault(void)
{
	NpOutcome outcome = np_outcome(NP_FEATURE_PREFAULT);

	switch (outcome.code)
	{
		case NP_REASON_SWITCHED_OFF:
			return np_mode_idle_reason("prefault", NP_MODE_OFF);
		case NP_REASON_DISABLED:
			if (!np_topology_is_active())
				return np_mode_idle_reason("prefault", np_prefault);
			return np_feature(NP_INACTIVE, outcome.code, NULL,
							  "the extension was not at work when the server started");
		case NP_REASON_NOT_NEEDED:
			return np_feature(NP_INACTIVE, outcome.code, NULL,
							  "the plan holds without prefault");
		case NP_REASON_NOT_POSSIBLE:
			return np_feature(NP_INACTIVE, outcome.code, NULL,
							  "prefault needs /proc and a postmaster");
		case NP_REASON_PREFAULT_NEEDED:
			return np_feature(
				NP_PARTIAL, outcome.code,
				"Set numa_placement.prefault to auto and restart.",
				"on huge pages this plan needs prefault, so new pages are only "
				"interleaved");
		case NP_REASON_CALL_REFUSED:
			return np_feature_refused(NP_FAILED, (NpCall) outcome.detail, "prefault");
		case NP_REASON_KERNEL_TOO_OLD:
			return np_feature(
				NP_FAILED, outcome.code,
				"Set numa_placement.prefault, buffers and weights to auto, "
				"or use a newer kernel; then restart.",
				"prefault needs Linux 5.14 or later");
		case NP_REASON_CGROUP_LIMIT:
			return np_feature(NP_FAILED, outcome.code, "Raise the limit and restart.",
							  "not prefaulting %s, because %s allows only %s",
							  np_size_text(np_segment.layout.size).text, outcome.file,
							  np_size_text(outcome.amount).text);
		case NP_REASON_CPUSET_TOO_SMALL:
			return np_feature(
				NP_PARTIAL, outcome.code,
				"The server may crash with SIGBUS as its buffers fill. Give the nodes "
				"back, or add huge pages to the others and restart.",
				"not prefaulting, because the nodes that are left in the cpuset have "
				"too few huge pages");
		default:
			return describe_progress(&outcome);
	}
}

#define UPGRADE_KERNEL                                                                 \
	"Upgrade to Linux 6.12.78 or 6.14, or reserve huge pages. If the machine will "    \
	"never have swap, set numa_placement.transparent_huge_pages = on and restart."

/*
 * The causes that have one text.  One with a hint is a fault if the setting is "on".
 * In a text, %m stands for the outcome's error.
 */
static const struct
{
	NpReason code;
	const char *text;
	const char *hint;
} transparent_causes[] = {
	[NP_THP_LITTLE_GAIN] = {NP_REASON_NOT_NEEDED, "shared_buffers is below 1 GB"},
	[NP_THP_NO_POSTMASTER] = {NP_REASON_NOT_POSSIBLE, "there is no postmaster"},
	[NP_THP_ON_RESERVED] = {NP_REASON_NOT_NEEDED,
							"shared memory is on reserved huge pages"},
	[NP_THP_NOT_MMAP] = {NP_REASON_WRONG_MEMORY_TYPE, "shared_memory_type is not mmap",
						 "Set shared_memory_type to mmap and restart."},
	[NP_THP_POOL_TOO_SMALL] = {NP_REASON_POOL_TOO_SMALL,
							   "the pool is smaller than four of them",
							   "Enlarge shared_buffers."},
	[NP_THP_POOL_TOUCHED] =
		{NP_REASON_NOT_POSSIBLE, "another library has allocated or remapped the pool",
		 "Put numa_placement before that library in "
		 "shared_preload_libraries, unless that one must come first."},
	[NP_THP_INTERLEAVED] =
		{NP_REASON_NOT_POSSIBLE,
		 "the pool is interleaved in small pages, and would gather on one node",
		 "See to it that the feature \"buffers\" is active, and restart."},
	[NP_THP_KERNEL_TOO_OLD] =
		{NP_REASON_KERNEL_TOO_OLD, "that takes Linux 6.1 or later, built with them",
		 "Reserve huge pages instead, as numa_huge_page_status() says."},
	[NP_THP_KERNEL_UNCLEAR] = {NP_REASON_NOT_POSSIBLE,
							   "could not ask the kernel about them: %m", REMOVE_CAUSE},
	[NP_THP_DENIED] =
		{NP_REASON_TRANSPARENT_DENIED, "the kernel's shmem_enabled is \"deny\"",
		 "Write \"never\" to /sys/kernel/mm/transparent_hugepage/shmem_enabled, which "
		 "still gives them only to those who ask, and restart."},
	[NP_THP_PROCESS_DENIED] = {NP_REASON_TRANSPARENT_DENIED,
							   "they were disabled for the server's processes",
							   "Start the server without PR_SET_THP_DISABLE."},
	[NP_THP_TOO_LARGE] =
		{NP_REASON_UNSUPPORTED_SIZE,
		 "this kernel's are so large that making one would hold up queries",
		 "Reserve smaller huge pages instead."},
	[NP_THP_UNSAFE] = {NP_REASON_KERNEL_UNSAFE, "this kernel can corrupt them in swap",
					   UPGRADE_KERNEL},
	[NP_THP_PERHAPS_UNSAFE] =
		{NP_REASON_KERNEL_UNSAFE,
		 "/proc/version does not say whether this kernel can corrupt them in swap",
		 UPGRADE_KERNEL},
	[NP_THP_SWAP_UNKNOWN] = {NP_REASON_NO_PROCFS,
							 "this kernel may corrupt them in swap, and /proc/meminfo "
							 "does not say whether there is any: %m",
							 "Make /proc readable for the server."},
	[NP_THP_SWAP_IS_ON] = {NP_REASON_KERNEL_UNSAFE,
						   "swap is on, where this kernel may corrupt them",
						   "Stop the server now. Before you start it, switch swap off "
						   "or upgrade to Linux 6.12.78 or 6.14."},
	[NP_THP_NODE_FULL] = {NP_REASON_MEMORY_SHORT, "a node has little room"},
	[NP_THP_CGROUP_FULL] = {NP_REASON_MEMORY_SHORT,
							"the cgroup has no room for them: %m"},
	[NP_THP_FRAGMENTED] = {NP_REASON_MEMORY_FRAGMENTED,
						   "the kernel finds no room for them: %m"},
	[NP_THP_COLLAPSE_FAILED] = {NP_REASON_COLLAPSE_FAILED, "madvise() fails: %m"},
};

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
describe_from_table(const NpOutcome *outcome)
{
	NpReason code = transparent_causes[outcome->detail].code;
	const char *hint = transparent_causes[outcome->detail].hint;
	char text[256];

	errno = outcome->error;
	snprintf(text, sizeof(text), transparent_causes[outcome->detail].text, 0);
	if (outcome->detail >= NP_THP_NODE_FULL)
		return np_feature(NP_ACTIVE, code, NULL,
						  "making transparent huge pages ever more rarely, because %s",
						  text);
	return hint != NULL ? unable(code, hint, text) :
						  np_feature(NP_INACTIVE, code, NULL, "%s", text);
}

/* Do only our own settings, and huge_pages, keep us from making them? */
static bool
kernel_would_allow(void)
{
	return !np_segment.hugetlb && !np_segment.transparent &&
		   shared_memory_type == SHMEM_TYPE_MMAP &&
		   np_transparent_check_kernel() == NP_THP_WORKS;
}

/* Under "auto", huge_pages = off rules them out.  That matters for a large pool. */
static NpFeature
describe_not_requested(void)
{
	if (np_pool_size() < NP_GB || np_segment.transparent)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_REQUESTED, NULL,
						  "huge_pages is off");
	return unable(NP_REASON_NOT_REQUESTED,
				  kernel_would_allow() ?
					  "Set numa_placement.transparent_huge_pages = on, and restart." :
					  "Reserve huge pages instead, as numa_placement_advice says.",
				  "huge_pages is off");
}

static NpFeature
describe_transparent_outcome(const NpOutcome *outcome)
{
	switch (outcome->detail)
	{
		case NP_THP_WORKS:
			return np_feature(
				NP_ACTIVE, NP_REASON_OK, NULL,
				"shared buffers get transparent huge pages of %s as they fill%s",
				np_size_text(np_segment.layout.huge_page_size).text,
				np_release_keeps_small_mappings(np_release()) ?
					"; on this kernel, a process that used a buffer before then "
					"keeps small mappings of it" :
					"");
		case NP_THP_SWITCHED_OFF:
			return np_mode_idle_reason("transparent_huge_pages",
									   np_transparent_huge_pages);
		case NP_THP_NOT_REQUESTED:
			return describe_not_requested();
		case NP_THP_BY_KERNEL:
			return np_feature(
				NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
				"the kernel gives shared memory transparent huge pages of %s by itself",
				np_size_text(np_segment.layout.page_size).text);
		case NP_THP_NO_SEGMENT:
			return unable(NP_REASON_NO_PROCFS, "Make /proc readable for the server.",
						  np_segment_problem());
		case NP_THP_REMAP_FAILED:
			return unable(
				NP_REASON_REMAP_FAILED,
				outcome->error == ENOMEM ?
					"Raise vm.max_map_count or the limit on address space "
					"(ulimit -v), and restart." :
					REMOVE_CAUSE,
				psprintf("could not remap the pool: %s", strerror(outcome->error)));
		case NP_THP_CALL_REFUSED:
			return np_feature_refused(state_if_unable(),
									  np_call_works(NP_CALL_MADVISE) ? NP_CALL_MREMAP :
																	   NP_CALL_MADVISE,
									  "make transparent huge pages");
		case NP_THP_SIZE_DENIED:
			return unable(NP_REASON_TRANSPARENT_DENIED,
						  psprintf("Write \"inherit\" to %s.", outcome->file),
						  "the kernel's shmem_enabled for their size withholds them");
		case NP_THP_OVER_BUDGET:
			return np_feature(
				NP_ACTIVE, NP_REASON_MEMORY_SHORT, NULL,
				"making no more transparent huge pages while there is little room in %s",
				outcome->file);
		default:
			return describe_from_table(outcome);
	}
}

NpFeature
np_describe_transparent_huge_pages(void)
{
	NpOutcome outcome = np_outcome(NP_FEATURE_TRANSPARENT_HUGE_PAGES);
	bool pool_is_fit = np_segment.layout.huge_page_size > 0;
	NpFeature fault;

	/* A reload may have switched the extension off, or on, since that was recorded. */
	if (pool_is_fit && !np_enabled)
		outcome.detail = NP_THP_SWITCHED_OFF;
	else if (pool_is_fit && filler_is_amiss("make transparent huge pages", &fault))
	{
		fault.state = state_if_unable();
		return fault;
	}
	else if (outcome.detail == NP_THP_SWITCHED_OFF)
	{
		outcome.detail = (int) np_transparent_check_settings();
		if (outcome.detail == NP_THP_WORKS)
			return unable(NP_REASON_RESTART_NEEDED, "Restart the server.",
						  "the server was started with numa_placement.enabled off");
	}
	return describe_transparent_outcome(&outcome);
}

/* Returns false if too few of the samples are resident to go by. */
static bool
sample_share(NpHugeShare *share, int max_samples)
{
	NpPoolScan *scan = np_pool_scan_begin(max_samples, NP_SCAN_HUGE);
	const NpSampledBuffer *sample;
	int resident = 0;

	*share = (NpHugeShare){0};
	while ((sample = np_pool_scan_next(scan)) != NULL)
	{
		if (!np_sample_is_resident(sample))
			continue;
		resident++;
		share->resident += sample->weight * BLCKSZ;
		share->huge += sample->is_huge ? sample->weight * BLCKSZ : 0;
	}
	return resident > FEWEST_RESIDENT_SAMPLES;
}

/*
 * Samples the pool, if we or the kernel give it such pages.  Only resident buffers cost
 * much, so an empty pool gets a closer look.  Can be cancelled.
 */
NpHugeShare
np_transparent_share(void)
{
	NpHugeShare share;

	if ((np_segment.layout.huge_page_size > 0 || np_segment.transparent) &&
		np_call_works(NP_CALL_MREMAP) &&
		(sample_share(&share, SAMPLES) || sample_share(&share, 16 * SAMPLES)))
		return share;
	return (NpHugeShare){0};
}

/*
 * Would a restart with the setting "on", and with the extension enabled, give the pool
 * what it is not getting now?
 */
bool
np_transparent_would_work(void)
{
	NpReason code = np_is_preloaded() ? np_describe_transparent_huge_pages().code :
										NP_REASON_SWITCHED_OFF;

	return (code == NP_REASON_SWITCHED_OFF || code == NP_REASON_DISABLED ||
			code == NP_REASON_NOT_NEEDED || code == NP_REASON_NOT_REQUESTED) &&
		   kernel_would_allow();
}
