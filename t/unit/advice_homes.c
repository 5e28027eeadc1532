/*
 * advice_homes.c
 *	  The rules of the advice on home nodes.
 */
#include "postgres.h"

#include <sanitizer/lsan_interface.h>

#include "report/report.h"
#include "unit.h"

#define GIVE(database, nodes)                                                          \
	"ALTER DATABASE " database " SET numa_placement.home_nodes = '" nodes "';"

static NpFacts facts;
static NpSite sites[4];
static NpTenant databases[3];
static NpTenant *const shop = &databases[0];
static NpTenant *const wiki = &databases[1];

/*
 * Two sockets of two nodes, with 4 cores and 500 MB of the pool each; three idle
 * databases.
 */
static void
start(void)
{
	static const char *names[] = {"shop", "wiki", "postgres"};

	facts = (NpFacts){
		.homes = {false, lengthof(sites), sites, lengthof(databases), databases, names},
		.pool = {.placed = true},
		.settings = {.enabled = true}};
	for (int i = 0; i < facts.homes.nsites; i++)
		sites[i] =
			(NpSite){.node = i, .socket = i % 2, .cores = 4, .bytes = 500 * NP_MB};
	for (int i = 0; i < facts.homes.count; i++)
		databases[i] = (NpTenant){.key = {i + 1}, .bytes = 100 * NP_MB};
}

/* Does the rule's only finding have this hint?  "" stands for no finding. */
static bool
hints(const NpRule *rule, const char *expected)
{
	NpFindings findings = {.rule = rule};

	/* The rules leave their memory to a context, and here there is none. */
	__lsan_disable();
	rule->apply(&facts, &findings);
	__lsan_enable();
	for (int i = 0; i < findings.count; i++)
		printf("%s\n\t%s\n", findings.items[i].text, findings.items[i].hint);
	CHECK(fflush(stdout) == 0);
	return findings.count <= 1 &&
		   strcmp(findings.count == 1 ? findings.items[0].hint : "", expected) == 0;
}

static void
proposals(void)
{
	const NpRule *rule = &np_rules_homes[0];

	start();
	CHECK(hints(rule, ""));
	shop->load = 2;
	CHECK(hints(rule, ""));
	wiki->load = 3;
	CHECK(hints(rule, GIVE("shop", "0") " " GIVE("wiki", "1")));
	wiki->load = 1;
	CHECK(hints(rule, GIVE("shop", "0") " " GIVE("wiki", "1")));
	wiki->load = 6;
	CHECK(hints(rule, GIVE("shop", "1") " " GIVE("wiki", "0,2")));
	wiki->load = 9;
	CHECK(hints(rule, ""));
	wiki->load = 3;
	shop->bytes = 1000 * NP_MB;
	CHECK(hints(rule, GIVE("shop", "0,2") " " GIVE("wiki", "1")));

	np_set_only(&wiki->home, 0);
	CHECK(hints(rule, GIVE("shop", "1,3")));
	facts.settings.standby = true;
	CHECK(
		hints(rule, GIVE("shop", "1,3") " -- on the primary, whose homes change too"));
	facts.homes.automatic = true;
	CHECK(hints(rule, ""));
}

static void
small_homes(void)
{
	const NpRule *rule = &np_rules_homes[1];

	start();
	np_set_only(&shop->home, 1);
	shop->load = 4.5;
	CHECK(hints(rule, ""));
	shop->load = 6;
	CHECK(hints(rule, GIVE("shop", "1,3")));
	shop->load = 13;
	CHECK(hints(rule, "ALTER DATABASE shop RESET numa_placement.home_nodes;"));

	shop->load = 1;
	shop->bytes = 1100 * NP_MB;
	CHECK(hints(rule, GIVE("shop", "1,3")));

	/* Two share a home while other nodes idle. */
	shop->bytes = 100 * NP_MB;
	shop->load = wiki->load = 4;
	wiki->home = shop->home;
	CHECK(hints(rule, GIVE("wiki", "0")));

	np_set_only(&shop->home, 9);
	CHECK(hints(rule, ""));
}

const Test advice_homes_tests[] = {
	{"homes are proposed for busy databases that fit", proposals, 1},
	{"a home that is too small is widened within its socket", small_homes, 1},
	{0},
};
