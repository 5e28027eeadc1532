/*
 * collapse.c
 *	  The worker that makes transparent huge pages.
 *
 * The pool fills from its first buffer.  The worker stays a little ahead of the
 * fill, where a huge page costs no copying and holds nobody up, and catches up when
 * a burst of reads has overtaken it.  Behind the fill it patrols, for what it had
 * to leave out and for what the kernel has split since.  It also has idle processes
 * unmap the pages (idle.c).
 *
 * A "unit" is a range that can be one huge page.  Only the kernel copies
 * anything, and a query that touches a unit waits at most for that copy: the new
 * page is found, by compaction if need be, before the old ones are locked.
 *
 * All state is private, and a new worker soon finds it again.
 */
#include "postgres.h"

#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "huge/huge.h"

/* How much the worker does between checks. */
#define STEP_BYTES (16 * NP_MB)

/* A patrol looks at so many units at least, and at them all in so many patrols. */
#define PATROL_INTERVAL_MS 2000
#define PATROL_UNITS 512
#define PATROLS_PER_ROUND 300

/* So far behind the fill, a page may be missing because a read has yet to finish. */
#define IN_FLIGHT_BYTES (4 * NP_MB)

PGDLLEXPORT void np_collapse_main(Datum arg);

/* Why the last try failed; all zero if it did not. */
typedef struct Failure
{
	NpReason code;
	int error;
} Failure;

typedef struct Worker
{
	Size unit_size;
	NpSpan spans[NP_NUM_HUGE_SPANS]; /* their units are numbered through */
	int units;
	int next;	/* the units before this one have had their first try */
	int patrol; /* the next unit to look at again */
	NpFill fill;
	bool changed; /* this round has seen the fill move, or has made a page */

	TimestampTz now;
	NpFeature obstacle; /* what is holding pages back, if it is not "ok" */
	NpBackoff *by_unit;
	NpBackoff by_node[NP_NODE_LIMIT + 1]; /* by node number, and last for unknown */
	Failure failures[NP_NODE_LIMIT + 1];  /* likewise */
} Worker;

static Size
unit_start(const Worker *worker, int unit)
{
	Size offset = unit * worker->unit_size;
	const NpSpan *span = worker->spans;

	Assert(unit >= 0 && unit < worker->units);
	for (; offset >= span->end - span->start; span++)
		offset -= span->end - span->start;
	return span->start + offset;
}

static bool
is_in_pool(Size offset)
{
	return np_span_has(&np_segment.layout.huge_blocks, offset);
}

/* Asked between any two steps, which is also when we do what must not wait. */
static bool
must_stop(void)
{
	np_worker_show_life();
	(void) np_idle_watch();
	return ShutdownRequestPending || ConfigReloadPending || !PostmasterIsAlive();
}

/* If we ran ahead without a plan, the pool would land on our own node. */
static Size
lead(const NpFill *fill)
{
	NpPlan plan;

	np_current_plan_read(&plan);
	return plan.buffers != NP_ARRANGE_OFF || np_set_count(&np_topology.cpu_nodes) <= 1 ?
			   np_fill_lead(fill) :
			   0;
}

static bool
can_afford(Worker *worker, Size bytes)
{
	NpBudget budget = np_budget(false);

	if (budget.bytes < bytes)
		worker->obstacle = np_feature(
			NP_ACTIVE, NP_REASON_MEMORY_SHORT, NULL,
			"making no more transparent huge pages while there is little room in %s",
			budget.limit);
	return budget.bytes >= bytes;
}

/* One try, unless the unit's node has failed too lately.  Returns whether it worked. */
static bool
collapse(Worker *worker, char *address)
{
	int node = np_page_node(address);
	NpBackoff *backoff = &worker->by_node[node >= 0 ? node : NP_NODE_LIMIT];
	Failure *failure = &worker->failures[backoff - worker->by_node];
	bool has_room;

	if (!np_backoff_is_over(backoff))
		return false;
	has_room = np_budget_node_has_room(node, worker->unit_size);
	if (has_room && np_pages_collapse(address, worker->unit_size))
	{
		*backoff = (NpBackoff){0};
		*failure = worker->failures[NP_NODE_LIMIT] = (Failure){0};
		return true;
	}

	/* EAGAIN is about this unit alone: one of its pages is in use by the kernel. */
	if (has_room && errno == EAGAIN)
		return false;
	if (!has_room || errno == EBUSY)
		*failure = (Failure){NP_REASON_MEMORY_SHORT, has_room ? errno : 0};
	else
		*failure = (Failure){errno == ENOMEM ? NP_REASON_MEMORY_FRAGMENTED :
											   NP_REASON_COLLAPSE_FAILED,
							 errno};
	np_backoff_fail(backoff);
	return false;
}

static void
make_huge(Worker *worker, int unit)
{
	char *address = np_segment.base + unit_start(worker, unit);

	/* This first page goes by the plan's policy, and the huge one goes by it. */
	bool made = np_pages_populate(address, np_segment.page_size);

	if (made)
		made = collapse(worker, address);
	else
		worker->failures[NP_NODE_LIMIT] = (Failure){NP_REASON_COLLAPSE_FAILED, errno};

	/* Its small pages may have come from several nodes. */
	if (made)
		np_map_note(unit_start(worker, unit),
					unit_start(worker, unit) + worker->unit_size,
					np_page_node(address));

	/* A page that we keep mapped could not be moved without a capability. */
	np_pages_unmap(address, worker->unit_size);

	worker->now = GetCurrentTimestamp();
	worker->changed |= made;
	if (made)
		worker->by_unit[unit] = (NpBackoff){0};
	else
		np_backoff_fail(&worker->by_unit[unit]);
}

/* Gives the next few units their first try.  Returns false if none is due. */
static bool
take_step(Worker *worker)
{
	Size filled;
	Size reach;
	int count = 0;

	worker->changed |= np_fill_follow(&worker->fill);
	filled = np_fill_offset(&worker->fill);
	reach = filled + lead(&worker->fill);
	while (worker->next < worker->units && count * worker->unit_size < STEP_BYTES)
	{
		Size start = unit_start(worker, worker->next);
		Size end = start + worker->unit_size;
		bool exists = np_range_exists(start, worker->unit_size);

		/* What exists beyond our reach was filled unseen, or by prefault. */
		if (!exists && is_in_pool(start) && end > reach)
			break;
		if (count++ == 0 && !can_afford(worker, Max(STEP_BYTES, worker->unit_size)))
			return false;

		/* Any other unit with pages missing is unused or swapped out; let it be. */
		if (exists || (is_in_pool(start) && end + IN_FLIGHT_BYTES > filled))
			make_huge(worker, worker->next);
		worker->next++;
	}
	return count > 0;
}

/* Tries again for units that are all in memory, so that this allocates nothing more. */
static void
patrol(Worker *worker)
{
	int count =
		Min(Max(PATROL_UNITS, worker->units / PATROLS_PER_ROUND), worker->units);

	for (int i = 0; i < count && !must_stop(); i++)
	{
		int unit = worker->patrol;
		Size start = unit_start(worker, unit);

		worker->patrol = (unit + 1) % worker->units;
		if (!np_backoff_is_over(&worker->by_unit[unit]) ||
			!np_range_exists(start, worker->unit_size) ||
			np_pages_are_one(np_segment.base + start, worker->unit_size))
			continue;
		if (!can_afford(worker, worker->unit_size))
			return;
		make_huge(worker, unit);
	}
}

static void
note_failures(Worker *worker)
{
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
		if (worker->failures[node].code != NP_REASON_OK)
			worker->obstacle = np_transparent_explain(worker->failures[node].code,
													  worker->failures[node].error);
}

static void
begin(Worker *worker)
{
	worker->unit_size = np_segment.layout.huge_page_size;
	np_segment_huge_spans(worker->spans);
	for (int i = 0; i < NP_NUM_HUGE_SPANS; i++)
		worker->units +=
			(int) ((worker->spans[i].end - worker->spans[i].start) / worker->unit_size);
	worker->by_unit = palloc0(worker->units * sizeof(NpBackoff));
}

/* The huge page worker.  Runs until it is told to stop or the postmaster dies. */
void
np_collapse_main(Datum arg)
{
	static Worker worker;
	TimestampTz patrolled = 0;
	long sleep;
	long next_watch;
	bool allowed = false;

	np_worker_begin(NP_WORKER_COLLAPSE);
	Assert(np_segment.layout.huge_page_size > 0);
	begin(&worker);

	while (!ShutdownRequestPending)
	{
		bool review = np_worker_handle_interrupts();

		worker.now = GetCurrentTimestamp();
		worker.changed = false;
		review |= np_topology_sync() || worker.now < patrolled ||
				  TimestampDifferenceExceeds(patrolled, worker.now, PATROL_INTERVAL_MS);
		if (review)
		{
			worker.obstacle = np_transparent_check();
			allowed = worker.obstacle.state == NP_ACTIVE;
		}

		while (allowed && !must_stop() && take_step(&worker))
			continue;

		if (review)
		{
			if (allowed)
			{
				patrol(&worker);
				note_failures(&worker);
			}
			np_feature_publish(NP_FEATURE_TRANSPARENT_HUGE_PAGES, worker.obstacle);
			patrolled = GetCurrentTimestamp();
		}

		if (worker.next == worker.units || !allowed)
			sleep = PATROL_INTERVAL_MS;
		else
			sleep = np_fill_sleep(&worker.fill, worker.changed);
		next_watch = np_idle_watch();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(sleep, next_watch), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}

	/* Not 0, so that the postmaster starts another unless it is shutting down. */
	proc_exit(1);
}
