/*
 * small_pages.c
 *	  Putting the PGPROC array of a huge page segment on small pages.
 *
 * The array is smaller than a huge page or two, and so cannot be spread.  Here
 * the postmaster replaces those pages, at the same address, with a copy on small
 * ones.  They are locked because huge pages are never swapped out either.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"

#include "huge/huge.h"

/* The outcome of a step that has just failed, and that needs this call. */
static NpOutcome
step_failed(NpSmallPagesStep step, NpCall call)
{
	int error = errno;

	if (!np_call_works(call))
		return (NpOutcome){NP_REASON_CALL_REFUSED, (int) call};
	return (NpOutcome){NP_REASON_SMALL_PAGES_FAILED, (int) step, error};
}

/* Everything that can fail comes before the step that takes the old pages away. */
static NpOutcome
replace_with(char *copy, const NpPlan *plan)
{
	Size start = plan->layout.small_start;
	Size size = plan->layout.small_end - start;

	if (!np_apply_exactly(plan, copy, start, start + size))
		return step_failed(NP_SMALL_SET_POLICY, NP_CALL_MREMAP);
	if (!np_mapping_lock(copy, size))
		return step_failed(NP_SMALL_LOCK, NP_CALL_MLOCK);
	memcpy(copy, np_segment.base + start, size);
	if (!np_mapping_replace(np_segment.base + start, copy, size, copy, size, true))
		return step_failed(NP_SMALL_REPLACE, NP_CALL_MREMAP);
	return (NpOutcome){NP_REASON_OK};
}

/* Replaces the range that the plan's layout names, unless something is in the way. */
static NpOutcome
try_swap(NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	Size size = layout->small_end - layout->small_start;
	char *rings = np_io_uring_rings();
	NpOutcome outcome = {NP_REASON_SMALL_PAGES_FAILED, NP_SMALL_FIND_ROOM};
	NpBudget budget;
	char *copy;

	if (layout->small_start < np_array_end(&layout->blocks))
		return (NpOutcome){NP_REASON_SHARES_PAGE_WITH_BUFFERS};

	/* The kernel would go on using the old pages for the rings. */
	if (rings != NULL && np_segment.base + layout->small_end > rings)
		return (NpOutcome){NP_REASON_SHARES_PAGE_WITH_IO_URING};

	if (np_segment.hugetlb && !np_mapping_can_mix(np_segment.page_size))
		return errno == EBUSY ? (NpOutcome){NP_REASON_PAGE_SIZES_CANNOT_MIX} :
								step_failed(NP_SMALL_MIX, NP_CALL_MREMAP);

	/* The old pages stay allocated, so the copy is all extra. */
	budget = np_budget(false);
	if (budget.bytes < size)
	{
		strlcpy(outcome.file, budget.limit, sizeof(outcome.file));
		return outcome;
	}

	copy = np_mapping_create(size);
	if (copy == NULL)
		return (NpOutcome){NP_REASON_SMALL_PAGES_FAILED, NP_SMALL_CREATE, errno};
	np_plan_complete(plan);
	outcome = replace_with(copy, plan);
	if (outcome.code != NP_REASON_OK)
		np_mapping_drop(copy, size);
	return outcome;
}

/*
 * Puts PGPROC on small pages if the setting asks for that, and records the outcome.
 * "request" is a plan that has not been completed.  On success the new pages are placed
 * as it asks, and np_segment.layout shows them.
 */
void
np_small_pages_swap(const NpPlan *request)
{
	NpPlan plan = *request;
	NpLayout *layout = &plan.layout;
	Size last = Max(np_array_end(&layout->procs), np_array_end(&layout->fast_path));
	NpOutcome outcome;

	Assert(!IsUnderPostmaster);
	if (!np_pgproc_small_pages || plan.pgproc == NP_ARRANGE_OFF ||
		np_layout_has_small_pages(layout))
		return;
	layout->small_start = np_round_down(layout->procs.start, layout->page_size);
	layout->small_end = Min(np_round_up(last, layout->page_size), layout->size);
	outcome = try_swap(&plan);
	outcome.amount = layout->small_end - layout->small_start;
	np_outcome_set(NP_FEATURE_PGPROC_SMALL_PAGES, outcome);
	if (outcome.code == NP_REASON_OK)
		np_segment.layout = *layout;
}

/* After a crash.  Detaching a System V segment has left our part of it mapped. */
void
np_small_pages_forget(void)
{
	const NpLayout *layout = &np_segment.layout;

	if (layout->small_end > 0 && shared_memory_type == SHMEM_TYPE_SYSV)
		np_mapping_drop(np_segment.base + layout->small_start,
						layout->small_end - layout->small_start);
}
