/*
 * prefault.c
 *	  Allocating the segment in the background.
 *
 * On huge pages this is also how stripes, unequal shares and a changed plan
 * come about: the postmaster's mapping only interleaves, so a worker has to
 * reach each page first, under a policy of its own.  It starts at buffer 0,
 * where the backends start too, and wraps around.
 *
 * Unless the setting is "on", nobody has asked for all those pages.  So where they
 * could be wanted for anything else, the worker only keeps a little ahead of the
 * pool's fill.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "huge/huge.h"

/* Small enough that a shutdown does not wait for one. */
#define STEP_BYTES (8 * NP_MB)

#define PROGRESS_INTERVAL_MS 10000

#define MAKE_ROOM                                                                      \
	"Make sure that the nodes and the cgroup have room for all of shared memory, and restart."

typedef enum Phase
{
	NOT_WANTED,
	WANTED, /* the monitor sees to it that a worker runs */
	ENDED	/* finished, or told to stop */
} Phase;

typedef struct SharedPrefault
{
	/* np_prefault_consider() sets WANTED, and only the worker takes that back. */
	pg_atomic_uint32 phase;
	pg_atomic_uint64 done; /* bytes from origin(); written by the worker alone */
} SharedPrefault;

static SharedPrefault *shared;

/* The nodes of the cpuset when the segment was created. */
static NpSet first_nodes;

/* In the postmaster, just after the segment was created. */
void
np_prefault_shmem(void)
{
	shared = np_shared_part("prefault", sizeof(SharedPrefault));
	if (shared == NULL)
		return;
	pg_atomic_init_u32(&shared->phase, NOT_WANTED);
	pg_atomic_init_u64(&shared->done, 0);
	np_cgroup_nodes(&first_nodes);
}

static Size
origin(void)
{
	return np_round_down(np_segment.layout.blocks.start, np_segment.layout.page_size);
}

/* Has the worker allocated this byte? */
bool
np_prefault_covers(Size offset)
{
	Size size = np_segment.layout.size;

	return (offset + size - origin()) % size < pg_atomic_read_u64(&shared->done);
}

/*
 * The kernel creates a segment only if the cpuset has the huge pages for it,
 * but keeps no promise once that loses a node.  We could then spend the last
 * pages on unused buffers, and whoever needs one next would get SIGBUS.
 */
static bool
cpuset_lacks_huge_pages(void)
{
	NpSet nodes;
	NpHugePool pool;
	uint64 wanted;
	uint64 available = 0;

	if (!np_segment.hugetlb)
		return false;
	np_cgroup_nodes(&nodes);
	if (np_set_covers(&nodes, &first_nodes))
		return false;

	/* Both are upper bounds of the pages that the segment has yet to get. */
	wanted = np_divide_up(np_segment.layout.size - pg_atomic_read_u64(&shared->done),
						  np_segment.page_size);
	if (np_huge_pool_read(NP_NO_NODE, np_segment.page_size, &pool))
		wanted = Min(wanted, pool.reserved);

	np_foreach_member (node, &nodes)
		if (np_huge_pool_read(node, np_segment.page_size, &pool))
			available += pool.free;
	return available < wanted;
}

static NpFeature
cpuset_too_small(void)
{
	return np_feature(
		NP_PARTIAL, NP_REASON_CPUSET_TOO_SMALL,
		"The server may crash with SIGBUS as its buffers fill. Give the nodes back, "
		"or add huge pages to the others and restart.",
		"not prefaulting, because the nodes that are left in the cpuset have too "
		"few huge pages");
}

static bool
follows_fill(void)
{
	return np_prefault != NP_MODE_ON && !np_budget_segment_is_set_aside();
}

/* Allocating up to a cgroup's limit would bring on the crash that lurks there. */
static NpFeature
check_limits(void)
{
	NpCgroupLimit limit;

	if (np_budget_excludes_segment(&limit))
		return np_feature(NP_FAILED, NP_REASON_CGROUP_LIMIT,
						  "Raise the limit and restart.",
						  "not prefaulting %s, because %s allows only %s",
						  np_size_text(np_segment.layout.size).text, limit.file,
						  np_size_text(limit.bytes).text);
	if (cpuset_lacks_huge_pages())
		return cpuset_too_small();
	if (follows_fill())
		return np_feature(
			NP_ACTIVE, NP_REASON_IN_PROGRESS,
			"If all limits allow for all of shared memory, set "
			"numa_placement.prefault to on.",
			"prefaulting the pool as it fills, because a cgroup may limit "
			"its huge pages, now or later");
	return np_feature(NP_ACTIVE, NP_REASON_IN_PROGRESS, NULL, "prefaulting %s",
					  np_size_text(np_segment.layout.size).text);
}

static NpFeature
decide(const NpPlan *plan, bool replanned)
{
	bool several_nodes = np_set_count(&np_topology.used) > 1;
	bool needed = np_segment.hugetlb && plan->buffers != NP_ARRANGE_OFF &&
				  (replanned || (plan->nstripes > 0 && plan->pool.count > 1));

	if (np_prefault == NP_MODE_OFF && needed)
		return np_feature(
			NP_PARTIAL, NP_REASON_PREFAULT_NEEDED,
			"Set numa_placement.prefault to auto and restart.",
			"on huge pages this plan needs prefault, so new pages are only "
			"interleaved");
	if (!np_mode_is_active(np_prefault == NP_MODE_OFF ? NP_MODE_OFF : NP_MODE_ON))
		return np_mode_idle_reason("prefault", np_prefault);
	if (np_prefault == NP_MODE_AUTO && !needed)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_NEEDED, NULL,
						  "the plan holds without prefault");
	if (np_segment.base == NULL || !IsPostmasterEnvironment)
		return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
						  "prefault needs /proc and a postmaster");

	/* Without policies, the worker would put everything on its own node. */
	if (several_nodes && !np_call_works(NP_CALL_MBIND))
		return np_feature_refused(NP_FAILED, NP_CALL_MBIND, "prefault");
	if ((np_segment.hugetlb ? np_plan_places_anything(plan) || several_nodes :
							  plan->buffers == NP_ARRANGE_OFF && several_nodes) &&
		!np_call_works(NP_CALL_SET_MEMPOLICY))
		return np_feature_refused(NP_FAILED, NP_CALL_SET_MEMPOLICY, "prefault");
	if (!np_call_works(NP_CALL_MADVISE))
		return np_feature_refused(NP_FAILED, NP_CALL_MADVISE, "prefault");
	if (!np_can_populate())
		return np_feature(NP_FAILED, NP_REASON_KERNEL_TOO_OLD,
						  "Set numa_placement.prefault, buffers and weights to auto, "
						  "or use a newer kernel; then restart.",
						  "prefault needs Linux 5.14 or later");
	return check_limits();
}

/* Asks for the worker if this plan or the setting calls for it. */
void
np_prefault_consider(const NpPlan *plan, bool replanned)
{
	NpFeature decision;

	/* A worker that is running follows a new plan by itself. */
	if (pg_atomic_read_u32(&shared->phase) != NOT_WANTED)
		return;
	decision = decide(plan, replanned);
	np_feature_publish(NP_FEATURE_PREFAULT, decision);
	if (decision.state == NP_ACTIVE)
		pg_atomic_write_u32(&shared->phase, WANTED);
}

/* The monitor calls this whenever it wakes, so a slot that frees up is used. */
void
np_prefault_launch(void)
{
	if (pg_atomic_read_u32(&shared->phase) != WANTED || !np_topology_is_active())
		return;
	if (np_worker_state(NP_WORKER_PREFAULT) == NP_WORKER_OVERDUE)
		np_feature_publish(NP_FEATURE_PREFAULT, np_worker_overdue(NP_WORKER_PREFAULT));
	if (!np_worker_launch(NP_WORKER_PREFAULT))
		np_feature_publish(NP_FEATURE_PREFAULT, np_worker_no_slot("prefault"));
}

/* What the plan leaves alone must not all land on the node where we happen to run. */
static NpPolicy
policy_for(const NpPlan *plan, int node)
{
	return node == NP_UNPLACED ? np_policy_interleave(&np_topology.used) :
								 np_apply_policy_for(plan, node);
}

static Size
step_size(void)
{
	return np_round_up(STEP_BYTES, np_segment.layout.page_size);
}

/* Allocates from "start" on, and returns how much, or 0 with errno set. */
static Size
take_step(Size start, Size limit)
{
	Size size = Min(step_size(), limit - start);
	NpPlan plan;

	np_current_plan_read(&plan);
	size = Min(size, np_layout_mapping_end(&plan.layout, start) - start);
	if (!np_segment_is_huge_at(start))
	{
		NpPolicy policy = policy_for(&plan, NP_UNPLACED);

		/* Where the segment has a policy of its own, that wins. */
		(void) np_policy_set(&policy);
	}
	else if (np_plan_places_anything(&plan) || np_set_count(&np_topology.used) > 1)
	{
		NpRange range = np_plan_range(&plan, start);
		NpPolicy policy = policy_for(&plan, range.node);
		NpPolicy none = np_policy_local();

		/* Take the inherited policy off our mapping, so that the process's counts. */
		size = Min(size, range.end - start);
		if (!np_policy_set_range(np_segment.base + start,
								 np_layout_mapping_end(&plan.layout, start) - start,
								 &none) ||
			!np_policy_set(&policy))
			return 0;
	}
	if (!np_pages_populate(np_segment.base + start, size))
		return errno == EINTR ? take_step(start, limit) : 0;

	/* Pages that we keep mapped could not be moved without a capability. */
	np_pages_unmap(np_segment.base + start, size);
	return size;
}

/* How far the fill lets us allocate.  If that is not beyond "start", sleeps first. */
static Size
wait_for_fill(NpFill *fill, Size start)
{
	bool moving = np_fill_follow(fill);
	Size reach = np_round_up(np_fill_offset(fill) + np_fill_lead(fill),
							 np_segment.layout.page_size);

	if (start < reach)
		return reach;
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 np_fill_sleep(fill, moving), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	return reach;
}

static NpFeature
prefault_segment(void)
{
	bool paced = follows_fill();
	NpFill fill = {0};

	/* Much of what lies beyond the pool a stock server may never touch. */
	Size total = paced ? np_round_up(np_array_end(&np_segment.layout.blocks),
									 np_segment.layout.page_size) -
							 origin() :
						 np_segment.layout.size;
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz reported = began;
	Size step;

	for (Size done = pg_atomic_read_u64(&shared->done); done < total; done += step)
	{
		Size start = (origin() + done) % np_segment.layout.size;
		Size limit =
			start < origin() ? origin() : Min(origin() + total, np_segment.layout.size);
		Size reach;
		NpBudget budget;

		(void) np_topology_sync();
		(void) np_worker_handle_interrupts();
		if (ShutdownRequestPending || !PostmasterIsAlive() || !np_topology_is_active())
			return np_feature(NP_INACTIVE, NP_REASON_INTERRUPTED, NULL,
							  "prefault was stopped after %s of %s",
							  np_size_text(done).text, np_size_text(total).text);

		step = 0;
		reach = paced ? wait_for_fill(&fill, start) : limit;
		if (reach <= start)
			continue;
		if (cpuset_lacks_huge_pages())
			return cpuset_too_small();
		budget = np_budget(np_segment.hugetlb);
		if (budget.bytes < step_size())
			return np_feature(
				NP_PARTIAL, NP_REASON_PREFAULT_FAILED, MAKE_ROOM,
				"prefault stopped after %s of %s, because there is little room left in %s",
				np_size_text(done).text, np_size_text(total).text, budget.limit);
		step = take_step(start, Min(limit, reach));
		if (step == 0)
			return np_feature(NP_PARTIAL, NP_REASON_PREFAULT_FAILED,
							  errno == ENOMEM || errno == EFAULT ?
								  MAKE_ROOM :
								  "Remove the cause of that error, and restart.",
							  "prefault stopped after %s of %s: %m",
							  np_size_text(done).text, np_size_text(total).text);
		pg_atomic_write_u64(&shared->done, done + step);

		if (TimestampDifferenceExceeds(reported, GetCurrentTimestamp(),
									   PROGRESS_INTERVAL_MS))
		{
			ereport(LOG,
					(errmsg("numa_placement: prefaulted %s of %s so far",
							np_size_text(done + step).text, np_size_text(total).text)));
			reported = GetCurrentTimestamp();
		}
	}
	return np_feature(
		NP_ACTIVE, NP_REASON_OK, NULL, "prefaulted %s in %.1f s",
		np_size_text(total).text,
		(double) TimestampDifferenceMilliseconds(began, GetCurrentTimestamp()) / 1000);
}

/* The prefault worker.  Goes on where an earlier one stopped, and exits when done. */
void
np_prefault_main(Datum arg)
{
	NpFeature result;

	np_worker_begin(NP_WORKER_PREFAULT);

	/* The monitor may have asked for us just as an earlier worker was finishing. */
	if (pg_atomic_read_u32(&shared->phase) != WANTED)
		return;
	result = check_limits();
	if (result.state == NP_ACTIVE)
	{
		np_feature_publish(NP_FEATURE_PREFAULT, result);
		ereport(LOG, (errmsg("numa_placement: %s", result.reason)));
		result = prefault_segment();
	}
	if (result.state < NP_PARTIAL)
		ereport(LOG, (errmsg("numa_placement: %s", result.reason)));
	np_feature_publish(NP_FEATURE_PREFAULT, result);

	/*
	 * The next change may remove the cause of a failure.  If the extension was
	 * switched off, we stay wanted, to go on from here when it is switched on.
	 */
	if (result.state >= NP_PARTIAL)
		pg_atomic_write_u32(&shared->phase, NOT_WANTED);
	else if (result.state == NP_ACTIVE || ShutdownRequestPending)
		pg_atomic_write_u32(&shared->phase, ENDED);
}
