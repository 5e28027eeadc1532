/*
 * background.c
 *	  Running the server's own processes on recovery_nodes and background_nodes.
 *
 * Most of them run no hook, so the monitor looks for them and asks on their behalf.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "replication/walreceiver.h"

#include "cpu/cpu.h"

static const struct
{
	const char *setting;
	const char *who_runs;
	const char *hint;
} lists[NP_NUM_PROCESS_LISTS] = {
	[NP_RECOVERY_NODES] = {"recovery_nodes", "recovery runs",
						   "Correct numa_placement.recovery_nodes and reload."},
	[NP_BACKGROUND_NODES] = {"background_nodes", "background processes run",
							 "Correct numa_placement.background_nodes and reload."},
};

/* Returns whether there are any. */
static bool
usable_nodes(NpProcessList which, NpSet *nodes)
{
	if (!np_setting_process_nodes(which, nodes) || !np_topology_is_active() ||
		!np_call_works(NP_CALL_SETAFFINITY))
		np_set_clear(nodes);
	np_set_intersect(nodes, &np_topology.cpu_nodes);
	return !np_set_is_empty(nodes);
}

/* The state of the setting's feature, by this process's settings. */
NpFeature
np_background_describe(NpProcessList which)
{
	const char *setting = lists[which].setting;
	NpSet unusable;
	NpSet usable;

	if (!np_setting_process_nodes(which, &unusable))
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "numa_placement.%s is empty", setting);
	if (!np_topology_is_active())
		return np_mode_idle_reason(setting, NP_MODE_ON);
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_FAILED, NP_CALL_SETAFFINITY, "pin a process");

	(void) usable_nodes(which, &usable);
	np_set_subtract(&unusable, &usable);
	if (!np_set_is_empty(&unusable))
		return np_feature(
			np_set_is_empty(&usable) ? NP_FAILED : NP_PARTIAL, NP_REASON_UNUSABLE_NODES,
			lists[which].hint,
			"leaving out nodes %s of numa_placement.%s, which have no allowed CPU",
			np_set_text(&unusable).text, setting);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s on nodes %s",
					  lists[which].who_runs, np_set_text(&usable).text);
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

/* Auxiliary processes follow the backends, and the others have lists of their own. */
static bool
is_for_background_process(int number)
{
	const void *list = ProcGlobal->allProcs[number].procgloballist;

	return number >= MaxBackends || list == &ProcGlobal->autovacFreeProcs ||
		   list == &ProcGlobal->walsenderFreeProcs;
}

/*
 * For the monitor.  Returns whether to look again soon, as such a process may start at
 * any time.
 */
bool
np_background_follow(void)
{
	NpSet recovery;
	NpSet background;
	bool for_recovery = usable_nodes(NP_RECOVERY_NODES, &recovery);
	bool for_background = usable_nodes(NP_BACKGROUND_NODES, &background);
	bool recovering = (for_recovery || for_background) && RecoveryInProgress();
	int startup = recovering ? startup_pid() : 0;
	int receiver = recovering ? WalRcv->pid : 0;

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);

		if (process.pid != 0 && is_for_background_process(number))
			np_affinity_request(process, NP_AFFINITY_BACKGROUND,
								process.pid == startup || process.pid == receiver ?
									&recovery :
									&background);
	}
	np_affinity_apply();
	return for_background || recovering;
}
