/*
 * rules_homes.c
 *	  The rules of the advice on home nodes.
 */
#include "postgres.h"

#include "report/report.h"

/* A database is busy from this part of a node's CPUs, and at least so many. */
#define BUSY_PART 0.1
#define BUSY_CPUS 0.25

/* The part of a node's ordinary memory that buffers may take. */
#define MEMORY_PART 0.75

/* A home is too small once its load is so many times its CPUs. */
#define OVERLOAD 1.25

/* What each node has left for databases, by its position in the facts. */
typedef struct Room
{
	double cpus[NP_MAX_NODES];
	double bytes[NP_MAX_NODES];
} Room;

static NpSet
all_nodes(const NpFacts *facts)
{
	NpSet nodes = {{0}};

	np_foreach_node_of (node, facts)
		np_set_add(&nodes, node->id);
	return nodes;
}

static NpSet
usable_home(const NpFacts *facts, const NpDatabaseFacts *database)
{
	NpSet home = all_nodes(facts);

	np_set_intersect(&home, &database->home);
	return home;
}

/* Books the database evenly on these nodes. */
static void
take(const NpFacts *facts, Room *room, const NpDatabaseFacts *database,
	 const NpSet *nodes)
{
	for (int i = 0; i < facts->nnodes; i++)
	{
		if (!np_set_has(nodes, facts->nodes[i].id))
			continue;
		room->cpus[i] -= database->load / np_set_count(nodes);
		room->bytes[i] -= (double) database->buffers / np_set_count(nodes);
	}
}

/* After all that have a home, but "except", with each CPU counted so many times. */
static Room
room_left(const NpFacts *facts, const NpDatabaseFacts *except, double times)
{
	Room room = {0};

	for (int i = 0; i < facts->nnodes; i++)
	{
		const NpNodeFacts *node = &facts->nodes[i];

		room.cpus[i] = times * node->cpus;
		room.bytes[i] = MEMORY_PART * (double) np_small_memory(node) +
						(facts->segment.huge ? (double) node->huge_memory : 0);
	}
	for (int i = 0; i < facts->ndatabases; i++)
	{
		NpSet home = usable_home(facts, &facts->databases[i]);

		if (&facts->databases[i] != except)
			take(facts, &room, &facts->databases[i], &home);
	}
	return room;
}

static double
sum_over(const NpFacts *facts, const double *amounts, const NpSet *nodes)
{
	double sum = 0;

	for (int i = 0; i < facts->nnodes; i++)
		if (np_set_has(nodes, facts->nodes[i].id))
			sum += amounts[i];
	return sum;
}

static bool
fits(const NpFacts *facts, const Room *room, const NpDatabaseFacts *database,
	 const NpSet *nodes)
{
	return database->load <= sum_over(facts, room->cpus, nodes) &&
		   (double) database->buffers <= sum_over(facts, room->bytes, nodes);
}

static bool
is_busy(const NpFacts *facts, const NpDatabaseFacts *database)
{
	int cpus = 0;

	np_foreach_node_of (node, facts)
		cpus = Max(cpus, node->cpus);
	return database->load >= Max(BUSY_CPUS, BUSY_PART * cpus);
}

/* The node, or the socket, that has the most CPUs left of those that it fits on. */
static bool
find_home(const NpFacts *facts, const Room *room, const NpDatabaseFacts *database,
		  bool whole_socket, NpSet *best)
{
	np_set_clear(best);
	np_foreach_node_of (node, facts)
	{
		NpSet nodes = {{0}};

		np_foreach_node_of (other, facts)
			if (other == node || (whole_socket && other->socket == node->socket))
				np_set_add(&nodes, other->id);
		if (np_set_count(&nodes) < facts->nnodes &&
			fits(facts, room, database, &nodes) &&
			sum_over(facts, room->cpus, &nodes) > sum_over(facts, room->cpus, best))
			*best = nodes;
	}
	return !np_set_is_empty(best);
}

static int
busiest_first(const void *a, const void *b)
{
	double x = ((const NpDatabaseFacts *) a)->load;
	double y = ((const NpDatabaseFacts *) b)->load;

	return (x < y) - (x > y);
}

static void
append_statement(StringInfo hint, const NpDatabaseFacts *database, const NpSet *home)
{
	appendStringInfo(hint, "%sALTER DATABASE %s SET numa_placement.home_nodes = '%s';",
					 hint->len > 0 ? " " : "", database->name, np_set_text(home).text);
}

/* Several busy databases would each fit on a node or a socket, and not all have one. */
static void
databases_without_home(const NpFacts *facts, NpFindings *findings)
{
	NpDatabaseFacts *databases;
	Room room = room_left(facts, NULL, 1);
	StringInfoData hint;
	int housed = 0;
	int proposed = 0;

	if (!facts->settings.enabled || !facts->pool.placed || facts->ndatabases < 2)
		return;
	databases = palloc(facts->ndatabases * sizeof(NpDatabaseFacts));
	memcpy(databases, facts->databases, facts->ndatabases * sizeof(NpDatabaseFacts));
	qsort(databases, facts->ndatabases, sizeof(NpDatabaseFacts), busiest_first);

	initStringInfo(&hint);
	for (int i = 0; i < facts->ndatabases && is_busy(facts, &databases[i]); i++)
	{
		NpSet home;

		if (!np_set_is_empty(&databases[i].home))
			housed++;
		else if (find_home(facts, &room, &databases[i], false, &home) ||
				 find_home(facts, &room, &databases[i], true, &home))
		{
			take(facts, &room, &databases[i], &home);
			append_statement(&hint, &databases[i], &home);
			proposed++;
		}
	}
	if (proposed == 0 || proposed + housed < 2)
		return;
	if (!facts->kernel.can_move_shared_pages)
		appendStringInfoString(
			&hint, " -- first give the server CAP_SYS_NICE, as deployment.md "
				   "shows, or only the sessions will go there");
	np_found(findings, hint.data,
			 "%d of the busy databases would fit on a node or socket, where their "
			 "sessions could read their buffers locally",
			 proposed);
}

/* Adds the node with the most CPUs left, from a socket of the home if possible. */
static void
widen(const NpFacts *facts, const Room *room, NpSet *home)
{
	int best = 0;
	int best_rank = -1;

	for (int i = 0; i < facts->nnodes; i++)
	{
		int rank = 0;

		if (np_set_has(home, facts->nodes[i].id))
			continue;
		np_foreach_node_of (node, facts)
			if (np_set_has(home, node->id) && node->socket == facts->nodes[i].socket)
				rank = 1;
		if (rank > best_rank || (rank == best_rank && room->cpus[i] > room->cpus[best]))
		{
			best = i;
			best_rank = rank;
		}
	}
	np_set_add(home, facts->nodes[best].id);
}

static const char *
enlarge(const NpFacts *facts, const NpDatabaseFacts *database)
{
	Room room = room_left(facts, database, 1);
	NpSet home = usable_home(facts, database);
	StringInfoData hint;

	do
		widen(facts, &room, &home);
	while (np_set_count(&home) < facts->nnodes && !fits(facts, &room, database, &home));
	if (np_set_count(&home) == facts->nnodes)
		return psprintf("ALTER DATABASE %s RESET numa_placement.home_nodes;",
						database->name);
	initStringInfo(&hint);
	append_statement(&hint, database, &home);
	return hint.data;
}

/* A little more readily than memory/carry.c finds that it has no room. */
static bool
is_nearly_full(const NpFacts *facts, const NpSet *home)
{
	np_foreach_node_of (node, facts)
		if (np_set_has(home, node->id) &&
			node->free + node->file_cache > node->memory / 10 + 128 * NP_MB)
			return false;
	return true;
}

/* A home has too few CPUs for its database's sessions, or no room for its buffers. */
static void
home_too_small(const NpFacts *facts, NpFindings *findings)
{
	bool some_home_is_full =
		facts->features[NP_FEATURE_HOME_BUFFERS].code == NP_REASON_HOME_FULL;

	for (int i = 0; facts->settings.enabled && i < facts->ndatabases; i++)
	{
		const NpDatabaseFacts *database = &facts->databases[i];
		NpSet home = usable_home(facts, database);
		Room room;

		if (np_set_is_empty(&home) || np_set_count(&home) == facts->nnodes)
			continue;
		room = room_left(facts, database, OVERLOAD);
		if (is_busy(facts, database) &&
			database->load > sum_over(facts, room.cpus, &home))
			np_found(
				findings, enlarge(facts, database),
				"database %s keeps %.1f CPUs busy, which is more than nodes %s have "
				"left for it",
				database->name, database->load, np_set_text(&home).text);
		else if (np_ratio(database->at_home, database->buffers) < 0.9 &&
				 ((some_home_is_full && is_nearly_full(facts, &home)) ||
				  (double) database->buffers > sum_over(facts, room.bytes, &home)))
			np_found(
				findings, enlarge(facts, database),
				"database %s has %s of buffers, and nodes %s have no room for them all",
				database->name, np_pretty(database->buffers), np_set_text(&home).text);
	}
}

const NpRule np_rules_homes[] = {
	{"databases_without_home", NP_SEVERITY_NOTICE, databases_without_home},
	{"home_too_small", NP_SEVERITY_WARNING, home_too_small, NP_REASON_HOME_FULL},
	{NULL},
};
