/*
 * assign.c
 *	  Automatic homes, on any machine and under any load.
 */
#include "postgres.h"

#include "homes/homes.h"
#include "unit.h"

#define STEP_SECONDS 5
#define MOST_TENANTS 12

static NpSite sites[8];
static int nsites;
static NpTenant tenants[MOST_TENANTS];
static int count;

static double
any_part(double low, double high)
{
	return low + (high - low) * between(0, 1000) / 1000;
}

/*
 * Nodes that are alike, with gaps in their numbers; and so many tenants, idle so far.
 */
static void
make_machine(int ntenants_per_node)
{
	int cores = (int) ONE_OF(2, 8, 48);
	int sockets = (int) ONE_OF(1, 2);

	nsites = 2 * between(1, 4);
	for (int i = 0; i < nsites; i++)
		sites[i] = (NpSite){3 * i, i % sockets, cores, NP_GB};
	count = ntenants_per_node > 0 ? Min(ntenants_per_node * nsites, MOST_TENANTS) :
									between(1, MOST_TENANTS);
	for (int i = 0; i < count; i++)
		tenants[i] = (NpTenant){.key = {i + 1}, .bytes = 100 * NP_MB};
}

static void
load_at_random(void)
{
	for (int i = 0; i < count; i++)
	{
		tenants[i].load =
			one_in(4) ? 0 : any_part(0, one_in(3) ? 2.5 : 1) * sites[0].cores;
		tenants[i].bytes = (uint64) (any_part(0, 1) * NP_GB);
	}
}

/*
 * Lets time pass under the present loads, measured with this much noise.  Counts
 * changes.
 */
static int
run(int seconds, double noise)
{
	double loads[MOST_TENANTS];
	int changes = 0;

	for (int i = 0; i < count; i++)
		loads[i] = tenants[i].load;
	for (int time = 0; time < seconds; time += STEP_SECONDS)
	{
		for (int i = 0; i < count; i++)
			tenants[i].load = loads[i] * any_part(1 - noise, 1 + noise);
		np_assign(sites, nsites, tenants, count);
		for (int i = 0; i < count; i++)
			changes += np_assign_follow(&tenants[i], STEP_SECONDS);
	}
	for (int i = 0; i < count; i++)
		tenants[i].load = loads[i];
	return changes;
}

static void
nothing_is_overbooked(void)
{
	double total = 0;
	int housed = 0;

	make_machine(0);
	load_at_random();
	np_assign(sites, nsites, tenants, count);
	for (int i = 0; i < count; i++)
	{
		int nodes = np_set_count(&tenants[i].wanted);

		total += tenants[i].load;
		housed += nodes > 0;
		CHECK(nodes < nsites &&
			  (nodes == 0 || np_is_busy(sites, nsites, tenants[i].load)));
	}
	CHECK(housed != 1);
	for (int site = 0; site < nsites; site++)
	{
		double load = 0;

		for (int i = 0; i < count; i++)
			if (np_set_count(&tenants[i].wanted) == 1 &&
				np_set_has(&tenants[i].wanted, sites[site].node))
				load += tenants[i].load;
		CHECK(load <= 1.101 * Max(sites[site].cores, total / nsites));
	}
}

static void
order_does_not_matter(void)
{
	static NpTenant reversed[MOST_TENANTS];

	make_machine(0);
	load_at_random();
	tenants[0].fixed = true;
	np_set_only(&tenants[0].home, sites[1].node);
	for (int i = 0; i < count; i++)
		reversed[count - 1 - i] = tenants[i];
	np_assign(sites, nsites, tenants, count);
	np_assign(sites, nsites, reversed, count);
	for (int i = 0; i < count; i++)
		CHECK(np_set_equal(&tenants[i].wanted, &reversed[count - 1 - i].wanted));
	CHECK(np_set_equal(&tenants[0].wanted, &tenants[0].home));
}

static void
one_for_each_node(void)
{
	double each;

	make_machine(1);

	/* Also if they use all threads of all cores. */
	each = (one_in(2) ? any_part(0.3, 0.9) : 2) * sites[0].cores;
	for (int i = 0; i < count; i++)
		tenants[i].load = each;
	CHECK(run(10, 0.03) == 0 && run(10, 0.03) == count);
	for (int i = 0; i < count; i++)
		CHECK(np_set_count(&tenants[i].home) == 1 &&
			  np_set_has(&tenants[i].home, sites[i].node));
	CHECK(run(3600, 0.15) == 0);
}

static void
one_tenant_gets_none(void)
{
	make_machine(1);
	tenants[0].load = any_part(0, 2) * nsites * sites[0].cores;
	CHECK(run(600, 0.2) == 0);
}

/* Two tenants share a node, and then each comes to need one. */
static void
shifts(void)
{
	make_machine(1);
	for (int i = 0; i < 2; i++)
		tenants[i] = (NpTenant){.key = {i + 1},
								.load = 0.3 * sites[0].cores,
								.patience = NP_LEAST_PATIENCE};
	np_set_only(&tenants[0].home, sites[0].node);
	tenants[1].home = tenants[0].home;
	CHECK(run(600, 0.1) == 0);

	for (int burst = 0; burst < 10; burst++)
	{
		tenants[0].load = tenants[1].load = 0.9 * sites[0].cores;
		CHECK(run(between(1, 55), 0.1) == 0);
		tenants[0].load = tenants[1].load = 0.3 * sites[0].cores;
		CHECK(run(between(1, 60), 0.1) == 0);
	}
	tenants[0].load = tenants[1].load = 0.9 * sites[0].cores;
	CHECK(run(120, 0.1) == 1 && !np_set_equal(&tenants[0].home, &tenants[1].home));
}

static void
any_steady_load_settles(void)
{
	make_machine(0);
	load_at_random();
	(void) run(600, 0);
	load_at_random();
	(void) run(1800, 0);
	CHECK(run(1800, 0) == 0);
}

/* However the load swings, a home changes ever more rarely. */
static void
never_flaps(void)
{
	int period = between(1, 60) * STEP_SECONDS;
	int changes = 0;

	make_machine(0);
	for (int time = 0; time < 3600; time += period)
	{
		load_at_random();
		changes += run(period, 0.1);
	}
	CHECK(changes <= 4 * count);
}

const Test assign_tests[] = {
	{"homes go to several busy tenants, and overbook no node", nothing_is_overbooked,
	 500},
	{"the order of the tenants does not matter, and a set home stands",
	 order_does_not_matter, 200},
	{"like tenants get a node each, and keep it under noise", one_for_each_node, 10},
	{"one tenant gets no home", one_tenant_gets_none, 10},
	{"a short shift of load is ignored, and a lasting one followed", shifts, 10},
	{"any steady load leads to homes that stay", any_steady_load_settles, 15},
	{"no load makes homes flap", never_flaps, 15},
	{0},
};
