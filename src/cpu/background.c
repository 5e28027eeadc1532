/*
 * background.c
 *	  Running the server's own processes on the nodes that are listed for their kind.
 *
 * Most of them run no hook, so the monitor looks for them and asks on their behalf.
 * A new kind needs an entry in np_process_lists[], and a case in list_for().
 */
#include "postgres.h"

#include "access/xlog.h"
#include "replication/walreceiver.h"

#include "cpu/cpu.h"

/* Gives the listed nodes on which we can pin, and returns whether there are any. */
bool
np_background_nodes(NpProcessList which, NpSet *nodes)
{
	if (!np_setting_process_nodes(which, nodes) || !np_topology_is_active() ||
		!np_call_works(NP_CALL_SETAFFINITY))
		np_set_clear(nodes);
	np_set_intersect(nodes, &np_topology.cpu_nodes);
	return !np_set_is_empty(nodes);
}

/* The startup process's pid, or 0 if it has not shown up yet.  It never changes. */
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

/* The list that is meant for the process, or NP_NUM_PROCESS_LISTS if none is. */
static NpProcessList
list_for(NpProcess process, int startup, int receiver)
{
	const void *free_list = ProcGlobal->allProcs[process.number].procgloballist;

	if (process.pid == startup || process.pid == receiver)
		return NP_RECOVERY_NODES;

	/* The PGPROCs of auxiliary processes come after those of all backends. */
	if (process.number >= MaxBackends || free_list == &ProcGlobal->autovacFreeProcs ||
		free_list == &ProcGlobal->walsenderFreeProcs)
		return NP_BACKGROUND_NODES;
	return NP_NUM_PROCESS_LISTS;
}

/*
 * For the monitor: pins each such process, or sets it free if its list is empty.
 * Returns whether to look again soon, as another may start at any time.
 */
bool
np_background_follow(void)
{
	NpSet nodes[NP_NUM_PROCESS_LISTS];
	bool recovering = RecoveryInProgress();
	bool expected = false;
	int startup;
	int receiver;

	for (NpProcessList which = 0; which < NP_NUM_PROCESS_LISTS; which++)
		if (np_background_nodes(which, &nodes[which]))
			expected |= which != NP_RECOVERY_NODES || recovering;
	startup = expected && recovering ? startup_pid() : 0;
	receiver = expected && recovering ? WalRcv->pid : 0;

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		NpProcessList which = list_for(process, startup, receiver);

		if (process.pid != 0 && which != NP_NUM_PROCESS_LISTS)
			np_affinity_request(process, NP_AFFINITY_BACKGROUND, &nodes[which]);
	}
	np_affinity_apply();
	return expected;
}
