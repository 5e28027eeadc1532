/*
 * sql_homes.c
 *	  Who has which home, how much of them is there, and what it took.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_databases);
PG_FUNCTION_INFO_V1(numa_homes);
PG_FUNCTION_INFO_V1(numa_home_stats);
PG_FUNCTION_INFO_V1(numa_resettle_stats);

#define BUFFER_SAMPLES 16384

typedef struct Session
{
	Oid database;
	int node; /* NP_NO_NODE if that cannot be known */
} Session;

/* Of one database.  The totals leave out what could not be located. */
typedef struct Counts
{
	int64 all;
	int64 located;
	int64 at_home;
	int64 on_node[NP_NODE_LIMIT];
} Counts;

/* A process that sleeps still shows its old CPU after its mask has changed. */
static int
session_node(int pid)
{
	int cpu = np_process_cpu(pid);
	NpSet mask;

	if (cpu != NP_NO_CPU && np_cpu_mask_get(pid, &mask) && !np_set_has(&mask, cpu))
		cpu = np_set_first(&mask);
	return np_machine_cpu_node(&np_topology.machine, cpu);
}

/* Returns how many client sessions there are. */
static int
read_sessions(Session **sessions)
{
	int entries = pgstat_fetch_stat_numbackends();
	int count = 0;

	*sessions = palloc((entries + 1) * sizeof(Session));
	for (int i = 1; i <= entries; i++)
	{
		PgBackendStatus *status = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (status->st_backendType == B_BACKEND)
			(*sessions)[count++] =
				(Session){status->st_databaseid, session_node(status->st_procpid)};
		CHECK_FOR_INTERRUPTS();
	}
	return count;
}

static void
add(Counts *counts, const NpSet *home, int node, int64 amount)
{
	counts->all += amount;
	if (node < 0)
		return;
	counts->located += amount;
	counts->on_node[node] += amount;
	if (np_set_has(home, node))
		counts->at_home += amount;
}

static void
put_percent(NpRows *rows, bool known, double part, double whole)
{
	known = known && whole > 0;
	np_put(rows, known, Float8GetDatum(known ? round(1000 * part / whole) / 10 : 0));
}

static void
put_database(NpRows *rows, const NpSet *home, const Counts *buffers,
			 const Counts *sessions)
{
	bool has_home = !np_set_is_empty(home);
	NpSet session_nodes = {{0}};
	double local = 0;

	/* As if each session read as much as any other, and any buffer as often. */
	for (int node = 0; node < NP_NODE_LIMIT; node++)
	{
		local += (double) sessions->on_node[node] * (double) buffers->on_node[node];
		if (sessions->on_node[node] > 0)
			np_set_add(&session_nodes, node);
	}

	np_put_text(rows, has_home ? np_set_text(home).text : NULL);
	np_put_count(rows, true, buffers->all);
	put_percent(rows, has_home, (double) buffers->at_home, (double) buffers->located);
	np_put_int(rows, (int) sessions->all);
	np_put(rows, has_home && sessions->located == sessions->all,
		   Int32GetDatum((int) sessions->at_home));
	np_put_nodes(rows, &session_nodes);
	put_percent(rows, true, local,
				(double) sessions->located * (double) buffers->located);
}

/* The nodes of the database's own home, if it has one. */
static NpSet
home_of(const NpHomeList *homes, Oid database)
{
	const NpHome *home = np_home_list_of_database(homes, database);
	NpSet nodes = {{0}};

	if (home != NULL)
		np_set_unpack(&nodes, &home->nodes);
	return nodes;
}

/* SQL: a row for each database that allows connections. */
Datum
numa_databases(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	NpHomeList *homes = np_home_catalog_read(true);
	NpDatabaseSurvey *survey;
	Session *sessions;
	int nsessions = read_sessions(&sessions);
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	np_homes_add_assigned(homes);
	np_segment_require();
	survey = np_survey_databases(BUFFER_SAMPLES, true);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		Counts buffer_counts = {0};
		Counts session_counts = {0};
		NpSet home = home_of(homes, database->oid);

		if (!database->datallowconn)
			continue;
		for (int i = 0; i < survey->count; i++)
			if (survey->items[i].database == database->oid)
				add(&buffer_counts, &home, survey->items[i].node,
					survey->items[i].buffers);
		for (int i = 0; i < nsessions; i++)
			if (sessions[i].database == database->oid)
				add(&session_counts, &home, sessions[i].node, 1);

		np_put(&rows, true, NameGetDatum(&database->datname));
		put_database(&rows, &home, &buffer_counts, &session_counts);
		np_row_end(&rows);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return 0;
}

/*
 * SQL: a row for each home that is set or assigned, with the processes that go by it.
 */
Datum
numa_homes(PG_FUNCTION_ARGS)
{
	NpRows rows = np_rows_begin(fcinfo);
	NpHomeList *list = np_home_catalog_read(true);
	NpResident *residents;
	int count = np_residents_list(&residents);
	int(*processes)[2];

	/* For each home: all its processes, and those that are away. */
	np_homes_add_assigned(list);
	processes = palloc0((list->count + 1) * sizeof(*processes));
	for (int i = 0; i < count; i++)
	{
		const NpHome *home = np_home_list_find(list, NP_HOME_BY_OID, residents[i].key);

		if (home == NULL ||
			np_home_id(&home->nodes) != np_home_id(&residents[i].listed))
			continue;
		processes[home - list->homes][0]++;
		processes[home - list->homes][1] += residents[i].away;
	}

	for (int i = 0; i < list->count; i++)
	{
		NpHomeKey key = list->homes[i].key[NP_HOME_BY_OID];
		const char *database = get_database_name(key.database);
		const char *role = GetUserNameFromId(key.role, true);
		NpSet nodes;

		/* An automatic home outlasts its database or role for a while. */
		if ((key.database != 0 && database == NULL) || (key.role != 0 && role == NULL))
			continue;
		np_set_unpack(&nodes, &list->homes[i].nodes);
		np_put_name(&rows, database);
		np_put_name(&rows, role);
		np_put_text(&rows, np_set_text(&nodes).text);
		np_put_bool(&rows, list->homes[i].assigned);
		np_put_int(&rows, processes[i][0]);
		np_put_int(&rows, processes[i][1]);
		np_row_end(&rows);
	}
	return 0;
}

/* One row with the counters from "first" to "last", added up over the nodes. */
static Datum
put_sums(FunctionCallInfo fcinfo, NpCounter first, NpCounter last)
{
	NpRows rows = np_rows_begin(fcinfo);

	for (NpCounter counter = first; counter <= last; counter++)
	{
		int64 sum = 0;

		for (int node = 0; node < NP_NODE_LIMIT; node++)
			sum += np_stats_get(node, counter);
		np_put_count(&rows, true, sum);
	}
	np_put(&rows, true, TimestampTzGetDatum(np_stats_reset_time()));
	np_row_end(&rows);
	return 0;
}

/* SQL: one row with the blocks and sessions that have moved for the sake of homes. */
Datum
numa_home_stats(PG_FUNCTION_ARGS)
{
	return put_sums(fcinfo, NP_HOME_PAGES_MOVED, NP_SESSIONS_RETURNED);
}

/* SQL: one row with what moving those blocks has cost. */
Datum
numa_resettle_stats(PG_FUNCTION_ARGS)
{
	return put_sums(fcinfo, NP_RESETTLE_VISITS, NP_HOMES_CHANGED);
}

/* The CPUs that the database's other processes have kept busy lately. */
static double
load_of(Oid database)
{
	double load = 0;

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		NpUsage usage = np_usage_of(process);

		if (usage.database == database && process.pid != MyProcPid)
			load += usage.load;
	}
	return load;
}

/* Fills in how much is at home.  "homes" includes the automatic ones. */
static void
count_at_home(NpHomeFacts *facts, const NpHomeList *homes,
			  const NpDatabaseSurvey *survey)
{
	NpResident *residents;
	int count = np_residents_list(&residents);

	for (int i = 0; i < survey->count; i++)
	{
		const NpDatabaseCount *item = &survey->items[i];
		NpSet home = home_of(homes, item->database);

		if (np_set_is_empty(&home) || item->node < 0)
			continue;
		facts->located += item->buffers * BLCKSZ;
		facts->at_home += np_set_has(&home, item->node) ? item->buffers * BLCKSZ : 0;
	}
	for (int i = 0; i < count; i++)
	{
		facts->processes += np_home_id(&residents[i].listed) != NP_NO_HOME;
		facts->away += residents[i].away;
	}
}

/* For the advice, by a sample of the pool.  Needs preloading, and a transaction. */
NpHomeFacts
np_home_facts_gather(int max_samples)
{
	NpDatabaseSurvey *survey = np_survey_databases(max_samples, np_homes_are_in_use());
	NpHomeList *homes = np_home_catalog_read(true);
	NpHomeFacts facts = {.automatic = np_setting_homes_are_auto(),
						 .sites = palloc(NP_MAX_NODES * sizeof(NpSite)),
						 .databases = palloc(NP_MAX_TENANTS * sizeof(NpTenant)),
						 .names = palloc(NP_MAX_TENANTS * sizeof(char *))};

	facts.nsites = np_sites_read(facts.sites);
	for (int first = 0, end = 0; first < survey->count && facts.count < NP_MAX_TENANTS;
		 first = end)
	{
		Oid oid = survey->items[first].database;
		NpTenant database = {
			.key = {oid}, .load = load_of(oid), .home = home_of(homes, oid)};
		const char *name = get_database_name(oid);

		for (; end < survey->count && survey->items[end].database == oid; end++)
			database.bytes += survey->items[end].buffers * BLCKSZ;
		if (name == NULL ||
			(database.load < NP_HARDLY_RUNNING && np_set_is_empty(&database.home)))
			continue;
		facts.names[facts.count] = quote_identifier(name);
		facts.databases[facts.count++] = database;
		CHECK_FOR_INTERRUPTS();
	}
	np_homes_add_assigned(homes);
	count_at_home(&facts, homes, survey);
	return facts;
}
