/*
 * changes.c
 *	  Following a machine and a configuration that change while the server runs.
 *
 * The monitor does this every few seconds.  A session does it where there is no
 * monitor, and before a rebalance, which must not work towards an old plan.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "memory/placement.h"
#include "process/backends.h"
#include "process/changes.h"
#include "process/describe.h"
#include "process/groups.h"
#include "process/monitor_state.h"
#include "shared.h"
#include "topology.h"

/* Written under NP_LOCK_CHANGE. */
typedef struct SharedChanges
{
	uint32 fingerprint;		 /* of the settings last followed; may be read freely */
	TimestampTz reload_time; /* when their follower had loaded them */
	bool mask_everyone;		 /* once more, for a child that was just being forked */
	NpSet kept_cpus;		 /* allowed both before and after the last change */
} SharedChanges;

static SharedChanges *shared;

Size
np_changes_shmem_size(void)
{
	return sizeof(SharedChanges);
}

void
np_changes_shmem_init(void)
{
	shared = np_shared_allocate("numa_placement changes", np_changes_shmem_size());
	shared->fingerprint = np_settings_fingerprint();
}

/* Does this process have other settings than were last followed? */
bool
np_changes_in_settings(void)
{
	return np_settings_fingerprint() != shared->fingerprint;
}

/* A session in a long statement may not have seen the last reload yet. */
static bool
is_behind(void)
{
	return MyBackendType != B_BG_WORKER && np_changes_in_settings() &&
		   PgReloadTime <= shared->reload_time;
}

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

static void
adopt_topology(const NpTopology *fresh, StringInfo news)
{
	bool everyone = np_topology.restricted || fresh->restricted;

	tell_difference(news, "usable nodes", &np_topology.used, &fresh->used);
	if (np_topology.enabled == fresh->enabled)
		tell_difference(news, "allowed CPUs", &np_topology.allowed_cpus,
						&fresh->allowed_cpus);
	if (news->len > 0 && np_monitor_exists())
		np_feature_publish(NP_FEATURE_MONITOR,
						   np_feature_notable(np_feature(NP_ACTIVE, "topology_changed",
														 NULL, "%s", news->data)));
	if (np_topology.enabled != fresh->enabled)
		tell(news,
			 fresh->enabled ? "switched on" : "switched off, and released every pin");
	shared->kept_cpus = np_topology.allowed_cpus;
	np_set_intersect(&shared->kept_cpus, &fresh->allowed_cpus);
	np_topology_publish(fresh);

	/* The claims were counted against CPUs that may be gone. */
	np_slots_lock();
	for (int i = 0; i < np_slot_count(); i++)
		if (np_slots[i].group.open)
			np_group_set_free(&np_slots[i]);
	np_slots_unlock();

	/* Masks first, or one that we left narrow would pass for someone else's. */
	np_slots_reapply(&shared->kept_cpus, everyone);
	np_backends_place_again();
	shared->mask_everyone = everyone;
}

/* Logs one line if anything came of it. */
void
np_changes_follow(void)
{
	NpTopology *fresh = palloc(sizeof(NpTopology));
	StringInfoData news;
	bool changed;

	initStringInfo(&news);
	LWLockAcquire(np_lock(NP_LOCK_CHANGE), LW_EXCLUSIVE);
	(void) np_topology_sync();
	if (shared->mask_everyone)
		np_slots_reapply(&shared->kept_cpus, true);
	shared->mask_everyone = false;

	np_placement_check_limit();
	np_topology_read(fresh);
	changed = np_topology_differs(&np_topology, fresh);

	/* A read that failed shows no nodes. */
	if ((changed || np_changes_in_settings()) && fresh->machine.nnodes > 0 &&
		!is_behind())
	{
		if (np_changes_in_settings())
			shared->reload_time = PgReloadTime;
		shared->fingerprint = np_settings_fingerprint();
		if (changed)
			adopt_topology(fresh, &news);
		tell(&news, np_placement_replan());
		np_describe_publish();
	}
	LWLockRelease(np_lock(NP_LOCK_CHANGE));

	if (news.len > 0)
		ereport(LOG_SERVER_ONLY,
				(errmsg("numa_placement: %s", news.data), errhidestmt(true)));
	pfree(news.data);
	pfree(fresh);
}
