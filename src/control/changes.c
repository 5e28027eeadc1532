/*
 * changes.c
 *	  Following a machine and a configuration that change while the server runs.
 *
 * The monitor does this every few seconds.  A session does it where there is no
 * monitor, and before a rebalance, which must not work towards an old plan.
 *
 * One process at a time is the follower.  Setting a new plan's policies can take
 * seconds, so that is a role and not an LWLock: having it, or waiting for it,
 * can be cancelled.  The next follower then finishes the work.  A plan that the kernel
 * has refused is tried again ever more rarely, since each try takes as long.
 */
#include "postgres.h"

#include "storage/condition_variable.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "control/control.h"

/* A worker's request to shut down does not end a wait on a condition variable. */
#define SHUTDOWN_CHECK_MS 100

typedef struct SharedChanges
{
	pg_atomic_flag has_follower;
	ConditionVariable follower_done;

	/*
	 * Written by the follower alone; taking and clearing the flag are the barriers. Who
	 * reads freely only decides whether to become the follower, and then reads again.
	 */
	bool unfinished;		 /* a change is only partly followed; may be read freely */
	NpBackoff refusal;		 /* if that is the kernel's doing; may be read freely */
	uint32 fingerprint;		 /* of the settings last followed; may be read freely */
	TimestampTz reload_time; /* when their follower had loaded them */
	bool mask_everyone;		 /* once more, for a child that was just being forked */
	NpSet kept_cpus;		 /* in the cpuset both before and after the last change */
} SharedChanges;

static SharedChanges *shared;

/* In the postmaster, whose settings count as followed. */
void
np_changes_shmem(void)
{
	shared = np_shared_part("changes", sizeof(SharedChanges));
	if (shared == NULL)
		return;
	pg_atomic_init_flag(&shared->has_follower);
	ConditionVariableInit(&shared->follower_done);
	shared->fingerprint = np_settings_fingerprint();
}

/* Does this process have other settings than were last followed? */
static bool
settings_differ(void)
{
	return np_settings_fingerprint() != shared->fingerprint;
}

/* Is there work for np_changes_follow() that shows without asking the kernel? */
bool
np_changes_are_pending(void)
{
	return settings_differ() ||
		   (shared->unfinished && np_backoff_is_over(&shared->refusal));
}

/* A session in a long statement may not have seen the last reload yet. */
static bool
is_behind(void)
{
	return MyBackendType != B_BG_WORKER && settings_differ() &&
		   PgReloadTime <= shared->reload_time;
}

/* Adds a clause, if there is one, to the line for the log. */
static void
tell(StringInfo news, const char *text)
{
	if (text != NULL)
		appendStringInfo(news, "%s%s", news->len > 0 ? "; " : "", text);
}

static void
tell_difference(StringInfo news, const char *what, const NpSet *old, const NpSet *new)
{
	if (!np_set_equal(old, new))
		tell(news, psprintf("%s changed from %s to %s", what,
							np_set_is_empty(old) ? "none" : np_set_text(old).text,
							np_set_is_empty(new) ? "none" : np_set_text(new).text));
}

/* Publishes a new topology, and places every process again. */
static void
adopt_topology(const NpTopology *fresh, StringInfo news)
{
	bool everyone = np_topology.restricted || fresh->restricted;
	NpOutcome outcome = {NP_REASON_TOPOLOGY_CHANGED}; /* its "file" tells how */

	tell_difference(news, "usable nodes", &np_topology.used, &fresh->used);
	if (np_topology.enabled == fresh->enabled)
		tell_difference(news, "allowed CPUs", &np_topology.allowed_cpus,
						&fresh->allowed_cpus);
	strlcpy(outcome.file, news->data, sizeof(outcome.file));
	if (news->len > 0)
		np_outcome_set(NP_FEATURE_MONITOR, outcome);
	if (np_topology.enabled != fresh->enabled)
		tell(news,
			 fresh->enabled ? "switched on" : "switched off, and released every pin");
	shared->kept_cpus = np_topology.cpuset_cpus;
	np_set_intersect(&shared->kept_cpus, &fresh->cpuset_cpus);
	np_topology_publish(fresh);

	np_groups_set_all_free();

	/*
	 * Reapply the CPU masks before placing any process.  Otherwise a mask that we
	 * narrowed ourselves would look like a limit set by the administrator.
	 */
	np_affinity_follow_topology(&shared->kept_cpus, everyone);
	np_backends_place_again();
	np_residents_follow();
	shared->mask_everyone = everyone;
}

static void
restore_masks(StringInfo news)
{
	int restored = np_affinity_restore();

	if (restored > 0)
		tell(news, psprintf("restored the CPU masks of %d %s, which had been reset",
							restored, restored == 1 ? "process" : "processes"));
}

/* The work of np_changes_follow(), for the process that is the follower. */
static void
follow(bool retry_now, StringInfo news)
{
	NpTopology *fresh = palloc(sizeof(NpTopology));
	bool resumed = shared->unfinished;
	bool changed;

	(void) np_topology_sync();
	if (shared->mask_everyone)
		np_affinity_follow_topology(&shared->kept_cpus, true);
	shared->mask_everyone = false;

	np_placement_check_limit();
	np_topology_read(fresh);
	changed = np_topology_differs(&np_topology, fresh);
	if (!changed)
		restore_masks(news);

	/* A read that failed shows no nodes. */
	if ((changed || np_changes_are_pending() || (resumed && retry_now)) &&
		fresh->machine.nnodes > 0 && !is_behind())
	{
		NpBackoff refusal =
			changed || settings_differ() ? (NpBackoff){0} : shared->refusal;

		if (settings_differ())
			shared->reload_time = PgReloadTime;
		shared->fingerprint = np_settings_fingerprint();
		shared->unfinished = true;
		shared->refusal = (NpBackoff){0};

		/* This part is short, and nobody could tell later how far it had come. */
		HOLD_INTERRUPTS();
		if (changed)
			adopt_topology(fresh, news);
		RESUME_INTERRUPTS();

		/* A follower in a narrower cpuset leaves the policies to the next. */
		if (np_topology_is_within_reach())
		{
			const char *plan_news;
			bool finished = np_replan(resumed, &plan_news);

			tell(news, plan_news);
			np_log_faults();
			shared->unfinished = !finished;
			if (!finished)
			{
				np_backoff_fail(&refusal);
				shared->refusal = refusal;
			}
		}
	}
	pfree(fresh);
}

static void
become_follower(void)
{
	while (!pg_atomic_test_set_flag(&shared->has_follower))
	{
		(void) ConditionVariableTimedSleep(&shared->follower_done, SHUTDOWN_CHECK_MS,
										   PG_WAIT_EXTENSION);
		np_check_for_interrupts();
	}
	ConditionVariableCancelSleep();
}

static void
resign_as_follower(int code, Datum arg)
{
	pg_atomic_clear_flag(&shared->has_follower);
	ConditionVariableBroadcast(&shared->follower_done);
}

/*
 * Looks at the machine and the settings, and brings the topology, the masks and
 * the plan into line with them.  Logs one line if anything came of it.  Waits for
 * any other follower, and can be cancelled.  With "retry_now", a plan that the kernel
 * has refused is tried again before its time.  The caller must hold no lock.
 */
void
np_changes_follow(bool retry_now)
{
	StringInfoData news;

	Assert(np_holds_no_lock());
	initStringInfo(&news);
	become_follower();
	PG_ENSURE_ERROR_CLEANUP(resign_as_follower, 0);
	{
		follow(retry_now, &news);
	}
	PG_END_ENSURE_ERROR_CLEANUP(resign_as_follower, 0);
	resign_as_follower(0, 0);

	if (news.len > 0)
		ereport(LOG_SERVER_ONLY,
				(errmsg("numa_placement: %s", news.data), errhidestmt(true)));
	pfree(news.data);
}
