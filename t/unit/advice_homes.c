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
static NpDatabaseFacts databases[3];
static NpDatabaseFacts *const shop = &databases[0];
static NpDatabaseFacts *const wiki = &databases[1];

/* Two sockets of two nodes, with 4 CPUs and 1000 MB each, and three idle databases. */
static void
start(void)
{
	static const char *const names[] = {"shop", "wiki", "postgres"};

	facts = (NpFacts){.nnodes = 4,
					  .ndatabases = lengthof(databases),
					  .databases = databases,
					  .pool = {.placed = true},
					  .kernel = {.can_move_shared_pages = true},
					  .settings = {.enabled = true}};
	for (int i = 0; i < facts.nnodes; i++)
		facts.nodes[i] =
			(NpNodeFacts){.id = i, .socket = i % 2, .cpus = 4, .memory = 1000 * NP_MB};
	for (int i = 0; i < facts.ndatabases; i++)
		databases[i] = (NpDatabaseFacts){.name = names[i], .buffers = 100 * NP_MB};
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
	CHECK(hints(rule, GIVE("wiki", "0") " " GIVE("shop", "1")));
	wiki->load = 6;
	CHECK(hints(rule, GIVE("wiki", "0,2") " " GIVE("shop", "1")));
	wiki->load = 9;
	CHECK(hints(rule, ""));
	wiki->load = 3;
	shop->buffers = 1000 * NP_MB;
	CHECK(hints(rule, GIVE("wiki", "0") " " GIVE("shop", "1,3")));

	np_set_only(&wiki->home, 1);
	CHECK(hints(rule, GIVE("shop", "0,2")));
	facts.kernel.can_move_shared_pages = false;
	CHECK(hints(
		rule,
		GIVE("shop", "0,2") " -- first give the server CAP_SYS_NICE, as "
							"deployment.md shows, or only the sessions will go there"));
	np_set_only(&shop->home, 0);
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
	shop->buffers = 900 * NP_MB;
	CHECK(hints(rule, GIVE("shop", "1,3")));
	shop->at_home = shop->buffers;
	CHECK(hints(rule, ""));

	/* Something else has taken the node's memory. */
	shop->buffers = 100 * NP_MB;
	shop->at_home = 25 * NP_MB;
	CHECK(hints(rule, ""));
	facts.features[NP_FEATURE_HOME_BUFFERS].code = NP_REASON_HOME_FULL;
	CHECK(hints(rule, GIVE("shop", "1,3")));

	/* It is another database's home that is full. */
	facts.nodes[1].free = 500 * NP_MB;
	CHECK(hints(rule, ""));

	np_set_only(&shop->home, 9);
	CHECK(hints(rule, ""));
}

const Test advice_homes_tests[] = {
	{"homes are proposed for busy databases that fit", proposals, 1},
	{"a home that is too small is widened within its socket", small_homes, 1},
	{0},
};
