/*
 * homes.c
 *	  The decisions about home nodes: whose home holds, and who must leave it.
 */
#include "postgres.h"

#include "homes/homes.h"
#include "unit.h"

static NpHomeList list;

static void
add_home(Oid database, Oid role, int node)
{
	NpHome *home = &list.homes[list.count++];
	NpSet nodes;

	np_set_only(&nodes, node);
	home->key[NP_HOME_BY_OID] = (NpHomeKey){database, role};
	np_set_pack(&home->nodes, &nodes);
}

static int
node_of_session(Oid database, Oid role)
{
	const NpHome *home =
		np_home_list_find(&list, NP_HOME_BY_OID, (NpHomeKey){database, role});
	NpSet nodes = {{0}};

	if (home != NULL)
		np_set_unpack(&nodes, &home->nodes);
	return np_set_first(&nodes);
}

static void
order_of_settings(void)
{
	CHECK(node_of_session(5, 10) == NP_NO_NODE);
	add_home(0, 0, 0);
	CHECK(node_of_session(5, 10) == 0 && !np_home_list_of_database(&list, 5));
	add_home(0, 10, 2);
	add_home(5, 0, 1);
	CHECK(node_of_session(5, 10) == 2 && node_of_session(5, 11) == 1);
	add_home(5, 10, 3);
	add_home(5, 12, NP_NO_NODE);
	CHECK(node_of_session(5, 10) == 3 && node_of_session(6, 10) == 2);
	CHECK(node_of_session(5, 12) == NP_NO_NODE && node_of_session(6, 12) == 0);
	CHECK(np_home_list_of_database(&list, 5) == &list.homes[2]);
	CHECK(!np_home_list_of_database(&list, 6));

	/* Whatever is set stands against an automatic home. */
	add_home(6, 12, 1);
	list.homes[list.count - 1].assigned = true;
	CHECK(node_of_session(6, 12) == 0);
}

/* A home whose CPUs are whole cores, beside six others. */
static NpHomeLoad
home(int cpus, double idle, double elsewhere)
{
	return (NpHomeLoad){cpus, cpus, {idle, idle}, {elsewhere, elsewhere}, 6};
}

/* How many of "count" like processes move, of which so many are away. */
static int
movers(NpHomeLoad load, int count, int away, NpCpuUse use)
{
	NpCpuUse uses[64];
	int moving = 0;

	if (np_home_is_overwhelmed(&load, count * use.running, away == count))
		return count - away;
	for (int i = 0; i < count; i++)
	{
		uses[i] = use;
		uses[i].away = i < away;
		uses[i].demand = np_demand_update(use.demand, use.running, use.waiting);
	}
	np_crowding_decide(&load, uses, count);
	for (int i = 0; i < count; i++)
		moving += uses[i].moves;
	return moving;
}

static void
who_leaves(void)
{
	NpCpuUse queueing = {.running = 0.25, .waiting = 0.75};
	NpHomeLoad small = home(1, 0, 0.6);

	CHECK(movers(home(2, 0, 6), 8, 0, queueing) == 6);
	CHECK(movers(home(2, 0, 1), 8, 0, queueing) == 2);
	CHECK(movers(home(2, 0, 0.3), 8, 0, queueing) == 0);

	/* Less than a CPU counts where it is much of the machine. */
	CHECK(movers(small, 4, 0, queueing) == 0);
	small.cpus_elsewhere = 1;
	CHECK(movers(small, 4, 0, queueing) == 2);

	/* A home of all CPUs, with an error of rounding. */
	small.cpus_elsewhere = 0;
	small.idle_elsewhere = (NpIdle){1e-9, 1e-9};
	CHECK(!np_home_is_crowded(&small));

	/* A quota makes them wait, and leaving would not help. */
	CHECK(movers(home(8, 6, 6), 8, 0, queueing) == 0);
	CHECK(movers(home(2, 0, 6), 2, 0, (NpCpuUse){.running = 0.9, .waiting = 0.1}) == 0);

	/* One that gets nothing at all. */
	CHECK(movers(home(1, 0, 3), 1, 0, (NpCpuUse){.waiting = 1}) == 1);
}

static void
who_returns(void)
{
	NpCpuUse busy = {.running = 1};
	NpCpuUse held = {.running = 1, .held = true};

	CHECK(movers(home(2, 0, 0), 3, 1, busy) == 0);
	CHECK(movers(home(4, 4, 1), 5, 5, busy) == 4);
	CHECK(movers(home(2, 2, 6), 8, 6, (NpCpuUse){.held = true}) == 6);

	/* A lull. */
	CHECK(movers(home(2, 2, 6), 8, 6, (NpCpuUse){.demand = 1}) == 0);

	/* Strangers use the home. */
	CHECK(movers(home(2, 0, 0), 2, 2, busy) == 2);
	CHECK(movers(home(2, 0, 4), 2, 2, held) == 0);
	CHECK(movers(home(2, 1, 4), 2, 2, held) == 1);
}

static void
all_or_none(void)
{
	NpCpuUse busy = {.running = 1};
	NpCpuUse starved = {.running = 0.25, .waiting = 0.75};
	NpHomeLoad small = home(1, 0.3, 0.3);

	/* With most of them away, the rest go too, and nobody is called back. */
	CHECK(movers(home(2, 0, 1), 7, 5, busy) == 2);
	CHECK(movers(home(2, 2, 1), 3, 3, busy) == 0);

	/* On a full machine, many that get little fit their home. */
	CHECK(movers(home(2, 0, 0), 20, 20, (NpCpuUse){.running = 0.1, .waiting = 0.9}) ==
		  20);

	/* A machine of two CPUs is not full while so much idles. */
	CHECK(movers(small, 4, 4, starved) == 4);
	small.cpus_elsewhere = 1;
	CHECK(movers(small, 4, 4, starved) == 1);
}

static void
cores_count(void)
{
	NpCpuUse busy = {.running = 1};
	NpHomeLoad threads = {.cpus = 8,
						  .cores = 4,
						  .idle = {2, 0},
						  .idle_elsewhere = {8, 4},
						  .cpus_elsewhere = 8};

	/* Six share four cores, though nobody waits. */
	CHECK(movers(threads, 6, 0, busy) == 2);
	CHECK(movers(threads, 6, 2, busy) == 0);
	threads.idle_elsewhere = (NpIdle){2, 0};
	threads.machine_per_core = 1.5;
	CHECK(movers(threads, 6, 0, busy) == 0);
}

const Test homes_tests[] = {
	{"a home that is far too small is left by all", all_or_none, 1},
	{"room is counted in cores while any idle", cores_count, 1},
	{"a role's home beats a database's, and any an automatic one", order_of_settings,
	 1},
	{"as many leave a home as wait there, if CPUs idle", who_leaves, 1},
	{"as many come back as there is room for", who_returns, 1},
	{0},
};
