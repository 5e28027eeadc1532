/*
 * start.c
 *	  The order in which the segment is set up at start, and what follows a new plan.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "control/control.h"

/* The postmaster's last act with the old segment after a crash. */
static void
prepare_again(int code, Datum arg)
{
	np_placement_prepare();
}

/*
 * In the postmaster, when the segment has been set up and before any fork().  Whatever
 * the kernel refuses becomes the state of a feature, never an error.
 */
void
np_start_segment(void)
{
	NpFeature buffers;
	NpPlan plan;

	Assert(!IsUnderPostmaster);
	on_shmem_exit(prepare_again, 0);
	np_small_pages_forget();
	np_segment_discover();
	np_placement_check_limit();

	/* These two change the pages that the segment has, so the stripes come after. */
	np_transparent_prepare_pool();
	np_placement_request(&plan);
	np_small_pages_swap(&plan);
	np_placement_start(&plan);
	np_current_plan_publish(&plan);
	np_prefault_consider(&plan, false);

	/* Any worse state gets a warning from np_log_faults(). */
	buffers = np_describe_buffers();
	if (buffers.state == NP_ACTIVE)
		ereport(LOG, (errmsg("numa_placement: %s", buffers.reason)));
	else if (buffers.state == NP_INACTIVE)
		ereport(LOG, (errmsg("numa_placement: not placing shared buffers: %s",
							 buffers.reason)));
}

/*
 * Calls np_placement_replan(), which explains "resumed" and the result, and does what
 * a new plan calls for.  Gives a line for the log if there is one, else NULL.
 */
bool
np_replan(bool resumed, const char **news)
{
	bool is_new;
	bool finished = np_placement_replan(resumed, &is_new);
	NpPlan plan;

	*news = NULL;
	np_current_plan_read(&plan);
	if (is_new || (np_topology_is_active() && np_plan_places_anything(&plan) &&
				   np_describe_prefault().state >= NP_PARTIAL))
		np_prefault_consider(&plan, true);
	if (is_new)
		*news =
			psprintf("planned anew: %s%s", np_describe_plan(&plan).reason,
					 np_off_plan_measure(&plan) ?
						 "; pages stay off plan until numa_rebalance() or a restart" :
						 "");
	return finished;
}
