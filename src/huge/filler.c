/*
 * filler.c
 *	  Allocating pages where the plan wants them, and making them huge.
 *
 * A background worker calls np_filler_step() again and again.  Each step prefaults a
 * little, if prefault.c has asked for that, and makes a few transparent huge pages, if
 * transparent.c has made the pool fit for them.
 *
 * The server fills the pool from its first buffer on.  Memory that we allocate ahead of
 * that fill is memory that a stock server would not have taken, and it cannot be given
 * back.  A limit may be hidden from us, or be lowered later.  So unless all of the
 * segment was asked for, we lead the fill by little.  A huge page that is made there
 * costs no copying, and holds nobody up.
 *
 * Where the pool is placed by touch, a piece that the fill reaches first is on the
 * wrong node for good.  Then prefault races the fill, and all else waits for it.
 *
 * Apart from prefault's progress, all state is private.  A new worker soon finds it
 * again.
 */
#include "postgres.h"

#include "huge/huge.h"

/* We lead the fill by min(LEAST + fill / DIVISOR, MOST). */
#define LEAST_LEAD_BYTES (4 * NP_MB)
#define LEAD_DIVISOR 64
#define MOST_LEAD_BYTES (96 * NP_MB)

/* The fill is found from one buffer in so many, across gaps up to this size. */
#define STRIDE 32
#define GAP_BYTES (96 * NP_MB)

/*
 * The pause between steps grows from the first to the second while the fill stands
 * still.  Each waking may hold up a query on a busy machine, so the first is nearly as
 * long as the longest lead lasts at 2 GB/s.
 */
#define FILLING_PAUSE (40 * NP_MILLISECOND)
#define IDLE_PAUSE NP_SECOND

/*
 * The same in a race.  The first is as long as the shortest lead lasts.  The second
 * bounds what is missed when a fill sets in, for nothing announces that.
 */
#define RACING_PAUSE NP_MILLISECOND
#define WATCHING_PAUSE (20 * NP_MILLISECOND)

/* During a race, other work waits until the pause has grown to this. */
#define RESTING_PAUSE (5 * NP_MILLISECOND)

/* So far beyond a missed piece, we may allocate in haste. */
#define HASTE_BYTES (64 * NP_MB)

/* The most work in one step.  A shutdown, and the worker's other tasks, wait for it. */
#define PREFAULT_STEP_BYTES (8 * NP_MB)
#define COLLAPSE_STEP_BYTES (16 * NP_MB)

#define PROGRESS_INTERVAL (10 * NP_SECOND)

/* A patrol looks at so many units at least, and at them all in so many patrols. */
#define PATROL_INTERVAL (2 * NP_SECOND)
#define PATROL_UNITS 512
#define PATROLS_PER_ROUND 300

/* So far behind the fill, a page may be missing because a read has yet to finish. */
#define IN_FLIGHT_BYTES (4 * NP_MB)

/* The buffers before this one are known to have been used. */
static int filled_buffers;

/*
 * Looks for the fill, and returns whether it has moved.  Takes no lock.
 *
 * Buffers are first used in order, but a dropped table leaves gaps.  So the fill
 * is the last used buffer before a long run of unused ones.
 */
static bool
follow_fill(void)
{
	const int gap = GAP_BYTES / BLCKSZ;
	int before = filled_buffers;

	for (int64 buffer = filled_buffers + STRIDE;
		 buffer < Min(NBuffers, (int64) filled_buffers + gap); buffer += STRIDE)
		if (np_buffer_state(GetBufferDescriptor((int) buffer)) & BM_TAG_VALID)
			filled_buffers = (int) buffer;
	return filled_buffers > before;
}

static Size
fill_offset(void)
{
	return np_segment.layout.blocks.start + (Size) filled_buffers * BLCKSZ;
}

/* How many bytes beyond the fill may be allocated unasked. */
static Size
fill_lead(void)
{
	return Min(LEAST_LEAD_BYTES + (Size) filled_buffers * BLCKSZ / LEAD_DIVISOR,
			   MOST_LEAD_BYTES);
}

/* A limit or a CPU mask has kept the last step from placing by touch. */
static bool held_back;

static bool
must_prefault(void)
{
	return np_topology_is_active() &&
		   np_outcome(NP_FEATURE_PREFAULT).code == NP_REASON_IN_PROGRESS;
}

static bool
is_racing(void)
{
	return np_segment.layout.by_touch && !held_back && must_prefault();
}

/* How far prefault has come within the pool. */
static Size
prefault_offset(void)
{
	return np_segment_allocation_origin() + np_segment_allocated();
}

/* Must other work stop, because the fill has gained on us? */
static bool
must_hurry(void)
{
	if (!is_racing())
		return false;
	(void) follow_fill();
	return prefault_offset() + NP_TOUCH_BYTES <= fill_offset() + fill_lead();
}

/*
 * Transparent huge pages.
 *
 * A "unit" is a range that can be one.  Each gets a first try as the fill comes near.
 * After that we patrol, for what had to be left out and for what the kernel has split.
 *
 * Only the kernel copies anything, and a query that touches a unit waits at most for
 * that copy: the new page is found, by compaction if need be, before the old ones are
 * locked.
 */

/* How the last try on a node failed.  All zero if it did not. */
typedef struct Failure
{
	NpTransparentCause cause;
	int error;
	NpBackoff backoff;
} Failure;

#define UNKNOWN_NODE NP_NODE_LIMIT

static Failure failures[NP_NODE_LIMIT + 1]; /* by node number */
static NpBackoff *unit_backoffs;

/* Since the last review. */
static bool may_collapse;
static NpOutcome obstacle; /* what has held all units back */
static int patrol_left;	   /* units to look at */

static int
unit_count(void)
{
	return (int) ((np_segment.huge_span.end - np_segment.huge_span.start) /
				  np_segment.layout.huge_page_size);
}

/* The numbering wraps around, so that the tables around the pool come first. */
static Size
unit_start(int unit)
{
	const NpSpan *span = &np_segment.huge_span;
	Size offset = np_segment.layout.huge_blocks.end - span->start +
				  unit * np_segment.layout.huge_page_size;

	return span->start + offset % (span->end - span->start);
}

/* Do all limits allow for so much more memory?  If not, that is the obstacle. */
static bool
can_afford(Size bytes)
{
	NpBudget budget = np_budget(false);

	if (budget.bytes >= bytes)
		return true;
	obstacle.detail = NP_THP_OVER_BUDGET;
	strlcpy(obstacle.file, budget.limit, sizeof(obstacle.file));
	return false;
}

/* One try, unless the unit's node has failed too lately.  Returns whether it worked. */
static bool
collapse(char *address, Size size, int node)
{
	Failure *failure = &failures[node >= 0 ? node : UNKNOWN_NODE];

	if (!np_backoff_is_over(&failure->backoff))
		return false;
	if (!np_budget_node_has_room(node, size))
		failure->cause = NP_THP_NODE_FULL;
	else if (np_pages_collapse(address, size))
	{
		*failure = failures[UNKNOWN_NODE] = (Failure){0};
		return true;
	}
	else if (errno == EAGAIN)
		return false; /* the kernel is using a page of this one unit */
	else
		failure->cause = errno == EBUSY	 ? NP_THP_CGROUP_FULL :
						 errno == ENOMEM ? NP_THP_FRAGMENTED :
										   NP_THP_COLLAPSE_FAILED;
	failure->error = errno;
	np_backoff_fail(&failure->backoff);
	return false;
}

/* May allocate_here() have left this unit to us?  It takes the last small pages. */
static bool
was_placed_in_haste(Size start)
{
	return np_segment.layout.by_touch &&
		   np_page_is_resident(np_segment.base + start +
							   np_segment.layout.huge_page_size - np_segment.page_size);
}

/*
 * Tries to make the unit one huge page, which allocates whatever of it is missing.
 * Returns whether it has.
 */
static bool
make_huge(int unit)
{
	bool made = false;
	Size start = unit_start(unit);
	Size size = np_segment.layout.huge_page_size;
	char *address = np_segment.base + start;
	char *seed =
		was_placed_in_haste(start) ? address + size - np_segment.page_size : address;

	np_backoff_fail(&unit_backoffs[unit]);

	/* A policy or our CPU places this small page, and the huge page follows it. */
	if (!np_pages_populate(seed, np_segment.page_size))
		failures[UNKNOWN_NODE] = (Failure){NP_THP_COLLAPSE_FAILED, errno};
	else if (collapse(address, size, np_page_node(seed)))
	{
		made = true;
		unit_backoffs[unit] = (NpBackoff){0};

		/* Its small pages may have come from several nodes. */
		np_map_note(start, start + size, np_page_node(address));
	}

	/* A page that we keep mapped could not be moved without a capability. */
	np_pages_unmap(address, size);
	return made;
}

/* How far units may be allocated.  Without a policy they would land on our own node. */
static Size
collapse_reach(void)
{
	NpPlan plan;

	np_current_plan_read(&plan);
	if (plan.layout.by_touch)
		return Max(prefault_offset(), fill_offset());
	if (plan.buffers == NP_ARRANGE_OFF && np_set_count(&np_topology.cpu_nodes) > 1)
		return fill_offset();
	return fill_offset() + fill_lead();
}

/* Gives the units from "next" on their first try.  Returns false if none is due. */
static bool
try_new_units(int *next)
{
	Size size = np_segment.layout.huge_page_size;
	Size reach = collapse_reach();
	Size tried = 0;
	bool afforded = false;

	for (; *next < unit_count() && tried < COLLAPSE_STEP_BYTES; ++*next, tried += size)
	{
		Size start = unit_start(*next);
		bool in_pool = np_span_has(&np_segment.layout.huge_blocks, start);
		bool exists = np_range_exists(start, size);

		/* What exists beyond our reach was filled unseen, or by prefault. */
		if ((!exists && in_pool && start + size > reach) || must_hurry())
			break;

		/* Placing by touch may have made it huge already. */
		if (np_segment.layout.by_touch && exists &&
			np_pages_are_one(np_segment.base + start, size))
			continue;
		afforded = afforded || can_afford(Max(COLLAPSE_STEP_BYTES, size));
		if (!afforded)
			break;

		/* Any other unit with pages missing is unused or swapped out; let it be. */
		if (exists || was_placed_in_haste(start) ||
			(in_pool && start + size + IN_FLIGHT_BYTES > fill_offset()))
			(void) make_huge(*next);
	}
	return tried > 0;
}

/*
 * Looks at up to "left" more units, and counts that down.  Tries only those that are
 * all in memory, so this allocates nothing more.  Returns whether to go on at once.
 */
static bool
patrol(int *left)
{
	static int unit = -1;
	Size size = np_segment.layout.huge_page_size;

	for (Size tried = 0; *left > 0 && tried < COLLAPSE_STEP_BYTES && !must_hurry();
		 --*left)
	{
		unit = unit + 1 < unit_count() ? unit + 1 : 0;
		if (!np_backoff_is_over(&unit_backoffs[unit]) ||
			!np_range_exists(unit_start(unit), size) ||
			np_pages_are_one(np_segment.base + unit_start(unit), size))
			continue;
		if (!can_afford(size))
		{
			*left = 0;
			break;
		}
		(void) make_huge(unit);
		tried += size;
	}
	return *left > 0;
}

/* A node's failure says more than the obstacle does, so it takes its place. */
static NpOutcome
collapse_outcome(void)
{
	for (int node = UNKNOWN_NODE; node >= 0; node--)
		if (failures[node].cause != NP_THP_WORKS)
			return np_transparent_explain(failures[node].cause, failures[node].error);
	return obstacle;
}

/* Now and then reviews whether huge pages may be made at all, and begins a patrol. */
static void
review(bool reloaded)
{
	static NpTime review_due;

	if (unit_backoffs == NULL)
		unit_backoffs =
			MemoryContextAllocZero(TopMemoryContext, unit_count() * sizeof(NpBackoff));
	if (np_is_due(&review_due, PATROL_INTERVAL) || reloaded)
	{
		NpTransparentCause cause = np_transparent_check();

		obstacle = (NpOutcome){.detail = (int) cause, .error = errno};
		may_collapse = cause == NP_THP_WORKS;
		patrol_left =
			Min(Max(PATROL_UNITS, unit_count() / PATROLS_PER_ROUND), unit_count());
	}
}

/* One step for transparent huge pages.  Returns whether to go on at once. */
static bool
collapse_step(void)
{
	static int next_new;

	if (may_collapse && (try_new_units(&next_new) || patrol(&patrol_left)))
		return true;
	np_outcome_set(NP_FEATURE_TRANSPARENT_HUGE_PAGES,
				   may_collapse ? collapse_outcome() : obstacle);
	return false;
}

/*
 * Prefault.  It starts at buffer 0, where the backends start too, and wraps around.
 */

/* When this process began to prefault, or 0 if it is not at it. */
static NpTime prefault_began;

/* What the plan leaves alone must not all land on the node where we happen to run. */
static bool
take_policy_for(const NpPlan *plan, int node)
{
	NpPolicy policy = node == NP_UNPLACED ? np_policy_interleave(&np_topology.used) :
											np_apply_policy_for(plan, node);

	return np_policy_set(&policy);
}

/*
 * Allocates at most "size" bytes from "start" on, by the plan.  Returns how many, or 0
 * with errno set.  Changes this process's memory policy.
 */
static Size
allocate(Size start, Size size)
{
	char *address = np_segment.base + start;
	Size rest_of_mapping = np_layout_mapping_end(&np_segment.layout, start) - start;
	NpPlan plan;

	np_current_plan_read(&plan);
	size = Min(size, rest_of_mapping);

	/* On small pages the segment's own policy wins, wherever it has one. */
	if (!np_segment_is_huge_at(start))
		(void) take_policy_for(&plan, NP_UNPLACED);
	else if (np_plan_places_anything(&plan) || np_set_count(&np_topology.used) > 1)
	{
		NpRange range = np_plan_range(&plan, start);
		NpPolicy none = np_policy_local();

		/* Take the inherited policy off our mapping, so that the process's counts. */
		size = Min(size, range.end - start);
		if (!np_policy_set_range(address, rest_of_mapping, &none) ||
			!take_policy_for(&plan, range.node))
			return 0;
	}
	while (!np_pages_populate(address, size))
		if (errno != EINTR)
			return 0;

	/* Pages that we keep mapped could not be moved without a capability. */
	np_pages_unmap(address, size);
	return size;
}

/*
 * Allocates a piece where we run, which is "node" if that is not negative.  Returns
 * false with errno set.
 *
 * A backend can fill a huge page faster than we can make one.  So "in_haste" we take
 * just over half of its small pages, the last ones.  That draws the huge page here when
 * it is made.  And it keeps us ahead, since the backend has nearly as many to allocate,
 * and must fill them all.
 */
static bool
allocate_here(const NpRange *piece, int node, bool in_haste)
{
	const NpLayout *layout = &np_segment.layout;
	Size start = piece->start;
	Size size = piece->end - start;

	if (node >= 0 && may_collapse && size == layout->huge_page_size &&
		np_span_has(&layout->huge_blocks, start))
	{
		if (in_haste && failures[node].cause == NP_THP_WORKS)
			size = size / 2 + size / 16;
		else if (make_huge((int) ((start - layout->huge_blocks.start) / size)))
			return true;
		start = piece->end - size;
	}
	while (!np_pages_populate(np_segment.base + start, size))
		if (errno != EINTR)
			return false;
	np_pages_unmap(np_segment.base + start, size);
	return true;
}

/*
 * Allocates a piece on its node.  Unless "all" must be allocated, one that was missed
 * is left to its backend, and one whose node we may not run on waits.  Returns false
 * with errno set, or with held_back.
 */
static bool
allocate_piece(const NpRange *piece, bool all)
{
	static Size haste_end;
	bool in_haste = !all && piece->start < haste_end && np_touch_is_behind();
	int node;

	if (np_touch_was_missed(piece))
	{
		haste_end = piece->end + HASTE_BYTES;
		return !all || allocate_here(piece, NP_NO_NODE, false);
	}
	node = np_touch_go(piece);
	held_back = node == NP_NO_NODE && !all;
	if (held_back || !allocate_here(piece, node, in_haste))
		return false;
	np_touch_note(piece, node);
	return true;
}

/* As allocate(), but by touch, and only in whole pieces. */
static Size
allocate_by_touch(Size start, Size size, bool all)
{
	NpPolicy policy;
	Size next = start;

	/* Where only mbind() is refused, process_memory may have given us a policy. */
	if (np_policy_get(&policy) && !np_policy_is_local(&policy))
		(void) np_policy_set(&np_inherited_policy);
	while (next < start + size)
	{
		NpRange piece = np_touch_piece(next);

		if (piece.end > start + size || !allocate_piece(&piece, all))
			break;
		next = piece.end;
	}
	return next - start;
}

/* Do the limits allow for so many bytes?  If not, prefault ends or is held back. */
static bool
may_allocate(Size size, NpOutcome *outcome)
{
	NpBudget budget;

	if (np_prefault_lacks_huge_pages())
	{
		outcome->code = NP_REASON_CPUSET_TOO_SMALL;
		return false;
	}
	budget = np_budget(np_segment.hugetlb);
	if (budget.bytes >= size)
		return true;

	/* Nobody has asked for these pages, and there may be room for later ones. */
	held_back = np_segment.layout.by_touch && outcome->detail == NP_PREFAULT_WITH_FILL;
	if (!held_back)
	{
		outcome->code = NP_REASON_PREFAULT_FAILED;
		strlcpy(outcome->file, budget.limit, sizeof(outcome->file));
	}
	return false;
}

/* Allocates the next pages, unless they are too far ahead.  Returns whether it did. */
static bool
allocate_next(NpOutcome *outcome)
{
	static Size afforded;
	const NpLayout *layout = &np_segment.layout;
	Size done = np_segment_allocated();
	Size start = (np_segment_allocation_origin() + done) % layout->size;
	Size step = np_round_up(PREFAULT_STEP_BYTES, layout->page_size);
	Size end = Min(start + Min(step, outcome->amount - done), layout->size);
	bool all = outcome->detail == NP_PREFAULT_ALL;
	NpPolicy own;
	bool knows_own;
	Size size;

	held_back = false;
	if (!all)
		end = Min(end, np_round_up(fill_offset() + fill_lead(), layout->page_size));
	if (end <= start || (layout->by_touch && end < np_touch_piece(start).end))
		return false;

	/* A race has many short steps, and no time to read the limits for each. */
	if (!layout->by_touch || done + (end - start) > afforded)
	{
		if (!may_allocate(step, outcome))
			return false;
		afforded = done + step;
	}

	knows_own = np_policy_get(&own);
	size = layout->by_touch ? allocate_by_touch(start, end - start, all) :
							  allocate(start, end - start);
	if (size == 0 && !held_back)
	{
		outcome->code = NP_REASON_PREFAULT_FAILED;
		outcome->error = errno;
	}
	if (knows_own)
		(void) np_policy_set(&own);
	np_segment_note_allocated(done + size);
	return size > 0;
}

/* One step of prefault, which it logs.  Returns whether to go on at once. */
static bool
prefault_step(void)
{
	static NpTime progress_due;
	NpOutcome outcome = np_outcome(NP_FEATURE_PREFAULT);
	bool allocated;

	if (prefault_began == 0)
	{
		/* The limits may have changed since prefault was asked for. */
		outcome = np_prefault_check_limits();
		if (outcome.code == NP_REASON_IN_PROGRESS)
			ereport(LOG, (errmsg("numa_placement: prefaulting %s",
								 outcome.detail == NP_PREFAULT_WITH_FILL ?
									 "the pool as it fills" :
									 np_size_text(outcome.amount).text)));
		prefault_began = np_now();
		progress_due = prefault_began + PROGRESS_INTERVAL;
	}

	allocated = outcome.code == NP_REASON_IN_PROGRESS && allocate_next(&outcome);
	if (outcome.code == NP_REASON_IN_PROGRESS &&
		np_segment_allocated() >= outcome.amount)
		outcome.code = NP_REASON_OK;
	np_outcome_set(NP_FEATURE_PREFAULT, outcome);
	if (outcome.code == NP_REASON_OK)
		ereport(LOG, (errmsg("numa_placement: prefaulted %s in %.1f s",
							 np_size_text(outcome.amount).text,
							 np_seconds(np_now() - prefault_began))));
	else if (allocated && outcome.detail == NP_PREFAULT_ALL &&
			 np_is_due(&progress_due, PROGRESS_INTERVAL))
		ereport(LOG, (errmsg("numa_placement: prefaulted %s of %s so far",
							 np_size_text(np_segment_allocated()).text,
							 np_size_text(outcome.amount).text)));
	if (outcome.code == NP_REASON_IN_PROGRESS)
		return allocated;
	prefault_began = 0;
	return true;
}

/*
 * The pacing of both.
 */

static bool
must_collapse(void)
{
	return np_enabled && np_segment.layout.huge_page_size > 0;
}

/* Would np_filler_step() have anything to do, now or as the pool fills? */
bool
np_filler_has_work(void)
{
	return must_collapse() || must_prefault();
}

/* Before the worker exits: logs how far prefault has come, if it is unfinished. */
void
np_filler_stop(void)
{
	if (prefault_began != 0)
		ereport(LOG,
				(errmsg("numa_placement: prefault was stopped after %s of %s",
						np_size_text(np_segment_allocated()).text,
						np_size_text(np_outcome(NP_FEATURE_PREFAULT).amount).text)));
	prefault_began = 0;
}

/*
 * Takes a step, if one is due or the settings have been "reloaded".  Returns when the
 * next is due, or NP_NEVER if there is no work.  For one background worker only.
 */
NpTime
np_filler_step(bool reloaded)
{
	static NpTime due;
	static NpTime pause;
	bool moved;
	bool racing;
	bool busy = false;

	if (!reloaded && np_now() < due)
		return due;
	(void) np_topology_sync();
	if (!must_prefault())
		np_filler_stop();
	if (!np_filler_has_work())
		return NP_NEVER;

	moved = follow_fill();
	if (must_collapse())
		review(reloaded);
	if (must_prefault())
		busy = prefault_step();

	racing = is_racing();
	pause =
		moved || busy ? 0 : Min(pause * 5 / 4, racing ? WATCHING_PAUSE : IDLE_PAUSE);
	pause = Max(pause, racing ? RACING_PAUSE : FILLING_PAUSE);

	/* Outside a race this always holds. */
	if (pause >= RESTING_PAUSE)
	{
		np_touch_leave();
		if (must_collapse() && collapse_step())
		{
			busy = true;
			pause = Min(pause, FILLING_PAUSE);
		}
	}
	due = np_now() + (busy ? 0 : pause);
	return due;
}
