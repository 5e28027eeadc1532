/*
 * features.c
 *	  The features' present states, and what they add up to.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "report/report.h"

static const struct
{
	const char *name;
	NpDescriber *describe;
} all_features[NP_NUM_FEATURES] = {
	[NP_FEATURE_NODES] = {"nodes", np_describe_nodes},
	[NP_FEATURE_HUGE_PAGE_LIMIT] = {"huge_page_limit", np_describe_huge_page_limit},
	[NP_FEATURE_BUFFERS] = {"buffers", np_describe_buffers},
	[NP_FEATURE_WEIGHTS] = {"weights", np_describe_weights},
	[NP_FEATURE_PGPROC_SMALL_PAGES] = {"pgproc_small_pages",
									   np_describe_pgproc_small_pages},
	[NP_FEATURE_MONITOR] = {"monitor", np_describe_monitor},
	[NP_FEATURE_PGPROC] = {"pgproc", np_describe_pgproc},
	[NP_FEATURE_PREFAULT] = {"prefault", np_describe_prefault},
	[NP_FEATURE_TRANSPARENT_HUGE_PAGES] = {"transparent_huge_pages",
										   np_describe_transparent_huge_pages},
	[NP_FEATURE_PROCESS_MEMORY] = {"process_memory", np_describe_process_memory},
	[NP_FEATURE_PIN_WORKERS] = {"pin_workers", np_describe_pin_workers},
	[NP_FEATURE_PARALLEL_MEMORY] = {"parallel_memory", np_describe_parallel_memory},
	[NP_FEATURE_LOCAL_SCANS] = {"local_scans", np_describe_local_scans},
	[NP_FEATURE_PIN_BACKENDS] = {"pin_backends", np_describe_pin_backends},
	[NP_FEATURE_HOME_NODES] = {"home_nodes", np_describe_home_nodes},
	[NP_FEATURE_HOME_BUFFERS] = {"home_buffers", np_describe_home_buffers},
	[NP_FEATURE_REBALANCE] = {"rebalance", np_describe_rebalance},
	[NP_FEATURE_PAGE_REPORTS] = {"page_reports", np_describe_page_reports},
};

/*
 * What the log has been told.  NP_LOCK_STATE protects the causes.  The generation needs
 * no lock: an old one only has the features looked at once more.
 */
typedef struct SharedFaults
{
	uint32 generation;			   /* of the outcomes, at that time */
	uint32 cause[NP_NUM_FEATURES]; /* a hash of code and hint; 0 without a fault */
} SharedFaults;

static SharedFaults *logged;

/* In the postmaster.  After a crash, the log is told again. */
void
np_faults_shmem(void)
{
	logged = np_shared_part("faults", sizeof(SharedFaults));
}

/* Those features have their entries in np_process_lists[] instead. */
static bool
is_process_list(NpFeatureId id)
{
	return id >= NP_FEATURE_PROCESS_LISTS &&
		   id < NP_FEATURE_PROCESS_LISTS + NP_NUM_PROCESS_LISTS;
}

static NpFeature
describe(NpFeatureId id)
{
	return is_process_list(id) ?
			   np_describe_process_list(id - NP_FEATURE_PROCESS_LISTS) :
			   all_features[id].describe();
}

/* The name that SQL shows.  It is static. */
const char *
np_feature_name(NpFeatureId id)
{
	return is_process_list(id) ? np_process_lists[id - NP_FEATURE_PROCESS_LISTS].name :
								 all_features[id].name;
}

/* Notes that this is the feature's state.  Returns whether its fault is news. */
static bool
note_fault(NpFeatureId id, const NpFeature *feature)
{
	uint32 cause = 0;
	bool is_news = feature->state >= NP_PARTIAL;

	if (is_news)
		cause = hash_combine(feature->code,
							 string_hash(feature->hint, sizeof(feature->hint))) |
				1;
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	for (int other = 0; other < NP_NUM_FEATURES; other++)
		is_news &= logged->cause[other] != cause;
	logged->cause[id] = cause;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return is_news;
}

/* The server logs a worker's end, and at a shutdown that is no fault. */
static bool
is_about_a_worker(const NpFeature *feature)
{
	return feature->code == NP_REASON_WORKER_NOT_STARTED ||
		   feature->code == NP_REASON_WORKER_STALLED;
}

/* Logs a warning for each feature that is amiss, unless one has named that cause. */
void
np_log_faults(void)
{
	logged->generation = np_outcomes_generation();
	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		NpFeature feature = describe(id);

		/* A client whose statement happened to notice is not the one to tell. */
		if (!is_about_a_worker(&feature) && note_fault(id, &feature))
			ereport(MyBackendType == B_BACKEND ? LOG_SERVER_ONLY : WARNING,
					(errmsg("numa_placement: %s", feature.reason),
					 errhint("%s", feature.hint)));
	}
}

/* The same if a mechanism has recorded something new.  Cheap enough for a loop. */
void
np_log_new_faults(void)
{
	if (logged->generation != np_outcomes_generation())
		np_log_faults();
}

/*
 * A server that started on one node has no monitor to notice that it has gained more.
 */
static void
check_for_new_nodes(NpFeature *monitor)
{
	NpTopology *fresh = palloc(sizeof(NpTopology));

	np_topology_read(fresh);
	if (np_enabled &&
		np_set_count(&fresh->used) > Max(np_set_count(&np_topology.used), 1))
		*monitor =
			np_feature(NP_PARTIAL, NP_REASON_RESTART_NEEDED, "Restart the server.",
					   "nodes %s have become usable, but the server started with one",
					   np_set_text(&fresh->used).text);
	pfree(fresh);
}

/*
 * A pool that was measured off plan shows in "buffers", unless that has a fault
 * already.
 */
static void
check_pool(NpFeature features[NP_NUM_FEATURES])
{
	NpFeature off_plan;

	if (!np_off_plan_describe(&off_plan))
		return;
	if (features[NP_FEATURE_BUFFERS].state == NP_ACTIVE)
		features[NP_FEATURE_BUFFERS] = off_plan;
	features[NP_FEATURE_REBALANCE] = off_plan;
}

static void
share_fault(NpFeature *feature, const NpFeature *fault)
{
	if (feature->state == NP_ACTIVE)
		*feature = *fault;
}

/* No feature is active while the monitor, which would carry it out, is not. */
static void
check_workers(NpFeature features[NP_NUM_FEATURES])
{
	const NpFeature *monitor = &features[NP_FEATURE_MONITOR];

	if (monitor->state < NP_PARTIAL)
		return;
	if (np_pin_workers == NP_PIN_WORKERS_AUTO)
		share_fault(&features[NP_FEATURE_PIN_WORKERS], monitor);
	share_fault(&features[NP_FEATURE_HOME_NODES], monitor);
	share_fault(&features[NP_FEATURE_HOME_BUFFERS], monitor);
	for (int which = 0; which < NP_NUM_PROCESS_LISTS; which++)
		share_fault(&features[NP_FEATURE_PROCESS_LISTS + which], monitor);
}

/* The state of each feature as it is now, by this session's settings.  Hold no lock. */
void
np_status_read_features(NpFeature features[NP_NUM_FEATURES])
{
	for (int id = 0; id < NP_NUM_FEATURES; id++)
		features[id] = describe(id);
	check_pool(features);
	check_workers(features);
	if (features[NP_FEATURE_MONITOR].state == NP_INACTIVE)
		check_for_new_nodes(&features[NP_FEATURE_MONITOR]);
}

/* Features that stand ready or watch over others do not make the extension active. */
static bool
is_at_work(const NpFeature *features, int id)
{
	return features[id].state == NP_ACTIVE && id != NP_FEATURE_MONITOR &&
		   id != NP_FEATURE_REBALANCE && id != NP_FEATURE_PAGE_REPORTS &&
		   id != NP_FEATURE_NODES;
}

/*
 * The status: one state for all the features.
 *
 * The code and hint are those of the first feature that is amiss, or else of the
 * first that is notable, or at work, or could be.  The reason, which is appended to the
 * given string, goes on with the others of note.
 */
NpFeature
np_status_sum_up(const NpFeature features[NP_NUM_FEATURES], StringInfo reason)
{
	const NpFeature *buffers = &features[NP_FEATURE_BUFFERS];
	const NpFeature *huge = &features[NP_FEATURE_TRANSPARENT_HUGE_PAGES];
	const NpFeature *first = NULL;
	NpFeature summary;
	NpState state = NP_INACTIVE;

	if (!np_enabled)
	{
		summary = np_mode_idle_reason("enabled", NP_MODE_OFF);
		appendStringInfoString(reason, summary.reason);
		return summary;
	}

	for (int id = 0; id < NP_NUM_FEATURES; id++)
	{
		/* Any other fault comes before a pool off plan, whose cause it may be. */
		if (features[id].state >= NP_PARTIAL &&
			(state < NP_PARTIAL || first->code == NP_REASON_OFF_PLAN))
		{
			first = &features[id];
			state = NP_PARTIAL;
		}
		if (features[id].notable && first == NULL)
			first = &features[id];
		if (is_at_work(features, id))
			state = Max(state, NP_ACTIVE);
	}
	if (buffers->state == NP_FAILED || features[NP_FEATURE_NODES].state == NP_FAILED)
		state = NP_FAILED;

	for (int id = 0; first == NULL && id < NP_NUM_FEATURES; id++)
		if (is_at_work(features, id))
			first = &features[id];

	/* Nobody can mend a single node, so a pool that lacks huge pages comes first. */
	if (first == NULL)
		first = huge->hint[0] != '\0' ? huge : buffers;
	summary = *first;
	summary.state = state;

	appendStringInfoString(reason, summary.reason);
	for (int id = 0; id < NP_NUM_FEATURES; id++)
		if ((features[id].state >= NP_PARTIAL || features[id].notable) &&
			strstr(reason->data, features[id].reason) == NULL)
			appendStringInfo(reason, "; %s", features[id].reason);
	return summary;
}
