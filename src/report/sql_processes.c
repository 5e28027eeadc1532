/*
 * sql_processes.c
 *	  Where the server's processes, their PGPROCs and their private memory are.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "postmaster/bgworker.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_backends);
PG_FUNCTION_INFO_V1(numa_backend_memory);
PG_FUNCTION_INFO_V1(numa_pgproc_distribution);
PG_FUNCTION_INFO_V1(numa_placement_stats);
PG_FUNCTION_INFO_V1(numa_scan_stats);
PG_FUNCTION_INFO_V1(numa_last_scans);

/* The rule of pg_stat_activity. */
static bool
may_see(Oid role)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   (OidIsValid(role) && has_privs_of_role(GetUserId(), role));
}

/* A worker that connects to no database has no entry in pg_stat_activity. */
static const char *
backend_type(int pid)
{
	for (int i = pgstat_fetch_stat_numbackends(); i > 0; i--)
	{
		PgBackendStatus *status = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (status->st_procpid == pid && status->st_backendType != B_BG_WORKER)
			return GetBackendTypeDesc(status->st_backendType);
	}
	return GetBackgroundWorkerTypeByPid(pid);
}

/* The columns of numa_backends that follow the type. */
static void
put_process(NpRows *rows, NpProcess process)
{
	int pid = process.pid;
	const PGPROC *leader = ProcGlobal->allProcs[process.number].lockGroupLeader;
	int leader_pid = leader != NULL ? leader->pid : pid;
	int cpu = np_process_cpu(pid);
	NpSet confined = {{0}};
	NpSet allowed;

	if (np_is_preloaded())
		(void) np_affinity_nodes(process, &confined);
	np_put(rows, leader_pid != pid, Int32GetDatum(leader_pid));
	np_put_int(rows, cpu);
	np_put_int(rows, np_machine_cpu_node(&np_topology.machine, cpu));
	np_put_int(rows, np_locate_proc(process.number));
	np_put_int(rows,
			   np_set_count(&confined) == 1 ? np_set_first(&confined) : NP_NO_NODE);
	np_put_text(rows,
				np_cpu_mask_get(pid, &allowed) ? np_set_text(&allowed).text : NULL);
	if (np_set_is_empty(&confined))
		np_put(rows, false, 0);
	else
		np_put_nodes(rows, &confined);
}

/* SQL: a row for each process, with only the pid of those the user may not see. */
Datum
numa_backends(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);

	for (int number = 0; number < np_process_count(); number++)
	{
		int pid = np_process_at(number).pid;

		CHECK_FOR_INTERRUPTS();
		if (pid == 0)
			continue;
		np_put_int(&rows, pid);
		if (may_see(ProcGlobal->allProcs[number].roleId))
		{
			np_put_text(&rows, backend_type(pid));
			put_process(&rows, (NpProcess){number, pid});
		}
		np_put_nulls(&rows);
		np_row_end(&rows);
	}
	return 0;
}

/* Returns false if the process is not this server's. */
static bool
find_role(int pid, Oid *role)
{
	*role = InvalidOid;
	for (int number = 0; pid > 0 && number < np_process_count(); number++)
	{
		if (np_process_at(number).pid == pid)
		{
			*role = ProcGlobal->allProcs[number].roleId;
			return true;
		}
	}
	return pid > 0 && pid == PostmasterPid;
}

/* SQL: a row for each node on which the process has private memory. */
Datum
numa_backend_memory(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int pid = PG_GETARG_INT32(0);
	uint64 bytes[NP_NODE_LIMIT] = {0};
	Oid role;

	/* Only a warning, so that a query over all sessions survives one that ends. */
	if (!find_role(pid, &role))
	{
		ereport(WARNING, (errmsg("PID %d is not a process of this server", pid)));
		return 0;
	}
	if (!may_see(role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to examine process %d", pid),
				 errdetail("It takes the privileges of that process's role, or of "
						   "pg_read_all_stats.")));
	if (!np_private_memory_read(pid, bytes))
	{
		if (errno == EACCES && np_procfs_belongs_to_root())
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("could not read the memory map of process %d: %m", pid),
				 errdetail("The server's files in /proc belong to root, as they do if "
						   "the program \"postgres\" has a file capability."),
				 errhint("Give the capability with AmbientCapabilities in systemd "
						 "instead. A session can still examine itself.")));
		ereport(WARNING,
				(errmsg("could not read the memory map of process %d: %m", pid),
				 np_procfs_is_foreign() ?
					 errdetail("/proc belongs to another pid namespace.") :
					 0));
		return 0;
	}

	for (int node = 0; node < NP_NODE_LIMIT; node++)
	{
		if (bytes[node] == 0)
			continue;
		np_put_int(&rows, node);
		np_put_count(&rows, true, bytes[node]);
		np_row_end(&rows);
	}
	return 0;
}

/* SQL: a row for each node that holds PGPROCs. */
Datum
numa_pgproc_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);

	/* By node number, and last for PGPROCs that could not be located. */
	int procs[NP_NODE_LIMIT + 1] = {0};
	int used[NP_NODE_LIMIT + 1] = {0};

	for (int number = 0; number < np_process_count(); number++)
	{
		int node = np_locate_proc(number);

		procs[node >= 0 ? node : NP_NODE_LIMIT]++;
		used[node >= 0 ? node : NP_NODE_LIMIT] += np_process_at(number).pid != 0;
		CHECK_FOR_INTERRUPTS();
	}
	for (int node = 0; node <= NP_NODE_LIMIT; node++)
	{
		if (procs[node] == 0)
			continue;
		np_put_int(&rows, node < NP_NODE_LIMIT ? node : NP_NO_NODE);
		np_put_int(&rows, procs[node]);
		np_put_int(&rows, used[node]);
		np_row_end(&rows);
	}
	return 0;
}

/* A row for each node, with the counters from "first" to "last". */
static Datum
put_counts(FunctionCallInfo fcinfo, NpCounter first, NpCounter last)
{
	NpRows rows = np_rows_begin(fcinfo);

	for (int i = 0; i < np_topology.machine.nnodes; i++)
	{
		int node = np_topology.machine.nodes[i].id;

		np_put_int(&rows, node);
		for (NpCounter counter = first; counter <= last; counter++)
			np_put_count(&rows, true, np_stats_get(node, counter));
		np_put(&rows, true, TimestampTzGetDatum(np_stats_reset_time()));
		np_row_end(&rows);
	}
	return 0;
}

/* SQL: for each node, how often processes were confined or left free. */
Datum
numa_placement_stats(PG_FUNCTION_ARGS)
{
	return put_counts(fcinfo, NP_WORKERS_PINNED, NP_FAILURES);
}

/* SQL: for each node, the blocks that its processes have read in local scans. */
Datum
numa_scan_stats(PG_FUNCTION_ARGS)
{
	return put_counts(fcinfo, NP_BLOCKS_LOCAL, NP_BLOCKS_UNKNOWN);
}

/* SQL: the local scans of this session's last parallel statement. */
Datum
numa_last_scans(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	int count;
	const NpScanCounts *scans = np_last_scans(&count);

	for (int i = 0; i < count; i++)
	{
		np_put(&rows, true, ObjectIdGetDatum(scans[i].table));
		for (int kind = 0; kind < NP_NUM_KINDS; kind++)
			np_put_count(&rows, true, scans[i].blocks[kind]);
		np_row_end(&rows);
	}
	return 0;
}
