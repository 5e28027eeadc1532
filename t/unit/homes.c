/*
 * homes.c
 *	  The decisions about home nodes: whose home holds, who spills, and which pages
 *move.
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
	NpSet nodes;

	CHECK(node_of_session(5, 10) == NP_NO_NODE);
	add_home(0, 0, 0);
	CHECK(node_of_session(5, 10) == 0 && !np_home_list_of_database(&list, 5, &nodes));
	add_home(0, 10, 2);
	add_home(5, 0, 1);
	CHECK(node_of_session(5, 10) == 2 && node_of_session(5, 11) == 1);
	add_home(5, 10, 3);
	add_home(5, 12, NP_NO_NODE);
	CHECK(node_of_session(5, 10) == 3 && node_of_session(6, 10) == 2);
	CHECK(node_of_session(5, 12) == NP_NO_NODE && node_of_session(6, 12) == 0);
	CHECK(np_home_list_of_database(&list, 5, &nodes) && np_set_first(&nodes) == 1);
	CHECK(!np_home_list_of_database(&list, 6, &nodes));
}

/* How many of "count" like processes move, of which so many are away. */
static int
movers(NpHomeLoad load, int count, int away, NpCpuUse use)
{
	NpCpuUse uses[64];
	int moving = 0;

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

	CHECK(movers((NpHomeLoad){2, 0, 6}, 8, 0, queueing) == 6);
	CHECK(movers((NpHomeLoad){2, 0, 1}, 8, 0, queueing) == 2);
	CHECK(movers((NpHomeLoad){2, 0, 0.3}, 8, 0, queueing) == 0);

	/* A quota makes them wait, and leaving would not help. */
	CHECK(movers((NpHomeLoad){8, 6, 6}, 8, 0, queueing) == 0);
	CHECK(movers((NpHomeLoad){2, 0, 6}, 2, 0,
				 (NpCpuUse){.running = 0.9, .waiting = 0.1}) == 0);

	/* One that gets nothing at all. */
	CHECK(movers((NpHomeLoad){1, 0, 3}, 1, 0, (NpCpuUse){.waiting = 1}) == 1);
}

static void
who_returns(void)
{
	NpCpuUse busy = {.running = 1};
	NpCpuUse held = {.running = 1, .held = true};

	CHECK(movers((NpHomeLoad){2, 0, 0}, 8, 6, busy) == 0);
	CHECK(movers((NpHomeLoad){2, 2, 1}, 5, 5, busy) == 2);
	CHECK(movers((NpHomeLoad){2, 2, 6}, 8, 6, (NpCpuUse){.held = true}) == 6);

	/* A lull. */
	CHECK(movers((NpHomeLoad){2, 2, 6}, 8, 6, (NpCpuUse){.demand = 1}) == 0);

	/* Strangers use the home. */
	CHECK(movers((NpHomeLoad){2, 0, 0}, 2, 2, busy) == 2);
	CHECK(movers((NpHomeLoad){2, 0, 4}, 2, 2, held) == 0);
	CHECK(movers((NpHomeLoad){2, 1, 4}, 2, 2, held) == 1);
}

const Test homes_tests[] = {
	{"a role's home beats a database's, and only that takes buffers", order_of_settings,
	 1},
	{"as many leave a home as wait there, if CPUs idle", who_leaves, 1},
	{"as many come back as there is room for", who_returns, 1},
	{0},
};
