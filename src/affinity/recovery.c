/*
 * recovery.c
 *	  Running the startup process and the WAL receiver on recovery_nodes.
 *
 * They run no hook, so the monitor looks for them and asks on their behalf.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"

#include "affinity/masks.h"
#include "affinity/recovery.h"
#include "compat.h"
#include "topology.h"

/* Returns whether there are any. */
static bool
usable_nodes(NpSet *nodes)
{
	if (!np_setting_recovery_nodes(nodes) || !np_topology_is_active() ||
		!np_call_works(NP_CALL_SETAFFINITY))
		np_set_clear(nodes);
	np_set_intersect(nodes, &np_topology.cpu_nodes);
	return !np_set_is_empty(nodes);
}

/* The state of recovery_nodes, by this process's settings. */
NpFeature
np_recovery_describe(void)
{
	NpSet unusable;
	NpSet usable;

	if (!np_setting_recovery_nodes(&unusable))
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "numa_placement.recovery_nodes is empty");
	if (!np_topology_is_active())
		return np_mode_idle_reason("recovery_nodes", NP_MODE_ON);
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_FAILED, NP_CALL_SETAFFINITY, "pin a process");

	(void) usable_nodes(&usable);
	np_set_subtract(&unusable, &usable);
	if (!np_set_is_empty(&unusable))
		return np_feature(
			np_set_is_empty(&usable) ? NP_FAILED : NP_PARTIAL, NP_REASON_UNUSABLE_NODES,
			"Correct numa_placement.recovery_nodes and reload.",
			"leaving out nodes %s of numa_placement.recovery_nodes, which have "
			"no allowed CPU",
			np_set_text(&unusable).text);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "recovery runs on nodes %s",
					  np_set_text(&usable).text);
}

/* There is only one in the life of a segment.  0 if it has not shown up yet. */
static int
startup_pid(void)
{
	static int pid;

	for (int i = 1; pid == 0 && i <= pgstat_fetch_stat_numbackends(); i++)
	{
		PgBackendStatus *status = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (status->st_backendType == B_STARTUP)
			pid = status->st_procpid;
	}
	pgstat_clear_backend_activity_snapshot();
	return pid;
}

/* Returns whether to look again soon, as a WAL receiver may start at any time. */
bool
np_recovery_follow(void)
{
	NpSet nodes;
	bool wanted = usable_nodes(&nodes) && RecoveryInProgress();
	int startup = wanted ? startup_pid() : 0;
	int receiver = wanted ? WalRcv->pid : 0;

	/* Both are auxiliary processes, whose numbers follow the backends'. */
	for (int number = MaxBackends; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);

		if (process.pid == startup || process.pid == receiver)
			np_affinity_request(process, NP_AFFINITY_RECOVERY, &nodes);
		else
			np_affinity_withdraw(process, NP_AFFINITY_RECOVERY);
	}
	np_affinity_apply();
	return wanted;
}
