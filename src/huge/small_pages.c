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

static const char *const more_mappings = "Raise vm.max_map_count and restart.";

static NpFeature
refuse(NpReason code, const char *hint, const char *cause)
{
	return np_feature(NP_FAILED, code, hint, "PGPROC stays on huge pages: %s", cause);
}

static NpFeature
step_failed(NpCall call, NpReason code, const char *hint, const char *step)
{
	const char *cause = psprintf("could not %s: %m", step);

	if (!np_call_works(call))
		return np_feature_refused(NP_FAILED, call, "put PGPROC on small pages");
	return refuse(code, hint, cause);
}

/* Everything that can fail comes before the step that takes the old pages away. */
static NpFeature
replace_with(char *copy, const NpPlan *plan)
{
	Size start = plan->layout.small_start;
	Size size = plan->layout.small_end - start;

	if (!np_apply_exactly(plan, copy, start, start + size))
		return step_failed(NP_CALL_MREMAP, NP_REASON_SMALL_PAGES_FAILED, more_mappings,
						   "set a policy for the small pages");
	if (!np_mapping_lock(copy, size))
		return step_failed(
			NP_CALL_MLOCK, NP_REASON_MEMLOCK_LIMIT,
			psprintf("Raise the limit on locked memory (ulimit -l, or "
					 "LimitMEMLOCK in systemd) to %s or more, and restart.",
					 np_size_text(size).text),
			"lock the small pages");
	memcpy(copy, np_segment.base + start, size);
	if (!np_mapping_replace(np_segment.base + start, copy, size, copy, size, true))
		return step_failed(NP_CALL_MREMAP, NP_REASON_SMALL_PAGES_FAILED, more_mappings,
						   "map the small pages in their place");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "%s around PGPROC is on locked small pages",
					  np_size_text(size).text);
}

/*
 * "request" is a plan that has not been completed.  On success the new pages
 * are placed as it asks, and np_segment.layout shows them.
 */
NpFeature
np_small_pages_swap(const NpPlan *request)
{
	NpPlan plan = *request;
	NpLayout *layout = &plan.layout;
	Size last = Max(np_array_end(&layout->procs), np_array_end(&layout->fast_path));
	char *rings = np_io_uring_rings();
	NpFeature result;
	NpBudget budget;
	char *copy;

	Assert(!IsUnderPostmaster);
	layout->small_start = np_round_down(layout->procs.start, layout->page_size);
	layout->small_end = Min(np_round_up(last, layout->page_size), layout->size);
	if (layout->small_start < np_array_end(&layout->blocks))
		return refuse(NP_REASON_SHARES_PAGE_WITH_BUFFERS, "Use smaller huge pages.",
					  "its page also holds buffers");

	/* The kernel would go on using the old pages for the rings. */
	if (rings != NULL && np_segment.base + layout->small_end > rings)
		return refuse(NP_REASON_SHARES_PAGE_WITH_IO_URING, "Use another io_method.",
					  "its page may also hold io_uring rings");

	if (np_segment.hugetlb && !np_mapping_can_mix(np_segment.page_size))
		return errno == EBUSY ?
				   refuse(NP_REASON_PAGE_SIZES_CANNOT_MIX,
						  "Set numa_placement.pgproc_small_pages to off.",
						  "the kernel puts no small pages among huge ones") :
				   step_failed(NP_CALL_MREMAP, NP_REASON_SMALL_PAGES_FAILED,
							   more_mappings, "map small pages among huge ones");

	/* The old pages stay allocated, so the copy is all extra. */
	budget = np_budget(false);
	if (budget.bytes < layout->small_end - layout->small_start)
		return refuse(NP_REASON_SMALL_PAGES_FAILED, "Make room there, and restart.",
					  psprintf("there is little room in %s", budget.limit));

	copy = np_mapping_create(layout->small_end - layout->small_start);
	if (copy == NULL)
		return refuse(NP_REASON_SMALL_PAGES_FAILED,
					  "Raise vm.max_map_count or ulimit -v, and restart.",
					  psprintf("could not map small pages: %m"));
	np_plan_complete(&plan);
	result = replace_with(copy, &plan);
	if (result.state == NP_ACTIVE)
		np_segment.layout = *layout;
	else
		np_mapping_drop(copy, layout->small_end - layout->small_start);
	return result;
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
