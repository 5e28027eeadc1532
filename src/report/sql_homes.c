/*
 * sql_homes.c
 *	  Each database's home, and how much of it is there.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_databases);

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

	np_segment_require();
	survey = np_survey_databases(BUFFER_SAMPLES);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		Counts buffer_counts = {0};
		Counts session_counts = {0};
		NpSet home;

		if (!database->datallowconn)
			continue;
		(void) np_home_list_of_database(homes, database->oid, &home);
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
