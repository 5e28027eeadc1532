/*
 * rules_homes.c
 *	  The rules of the advice on home nodes.  They propose what "auto" would assign.
 */
#include "postgres.h"

#include "report/report.h"

/* A copy of the databases, each with the home that it should have. */
static NpTenant *
assign(const NpFacts *facts)
{
	const NpHomeFacts *homes = &facts->homes;
	NpTenant *databases = palloc((homes->count + 1) * sizeof(NpTenant));

	for (int i = 0; i < homes->count; i++)
	{
		NpSet *home = &databases[i].home;
		int usable = 0;

		/*
		 * A home on nodes without CPUs, or on all, is not there for the sessions' sake.
		 */
		databases[i] = homes->databases[i];
		for (int site = 0; site < homes->nsites; site++)
			usable += np_set_has(home, homes->sites[site].node);
		databases[i].fixed =
			!np_set_is_empty(home) && (usable == 0 || usable == homes->nsites);
	}
	np_assign(homes->sites, homes->nsites, databases, homes->count);
	return databases;
}

static const char *
statement_for(const char *name, const NpSet *home)
{
	if (np_set_is_empty(home))
		return psprintf("ALTER DATABASE %s RESET numa_placement.home_nodes;", name);
	return psprintf("ALTER DATABASE %s SET numa_placement.home_nodes = '%s';", name,
					np_set_text(home).text);
}

/* A standby cannot change its catalog, and has the homes of its primary. */
static const char *
where_to_run(const NpFacts *facts, const char *statements)
{
	return facts->settings.standby ?
			   psprintf("%s -- on the primary, whose homes change too", statements) :
			   statements;
}

/* Several busy databases would each fit on a node or a socket, and not all have one. */
static void
databases_without_home(const NpFacts *facts, NpFindings *findings)
{
	const NpTenant *databases = assign(facts);
	const char *hint = "";
	int proposed = 0;

	for (int i = 0; i < facts->homes.count; i++)
		if (np_set_is_empty(&databases[i].home) &&
			!np_set_is_empty(&databases[i].wanted))
			hint = psprintf("%s%s%s", hint, proposed++ > 0 ? " " : "",
							statement_for(facts->homes.names[i], &databases[i].wanted));
	if (proposed > 0 && facts->settings.enabled && facts->pool.placed &&
		!facts->homes.automatic)
		np_found(findings, where_to_run(facts, hint),
				 "%d of the busy databases would fit on a node or socket, where their "
				 "sessions could read their buffers locally",
				 proposed);
}

/* A home has too few cores for its database's sessions, or no room for its buffers. */
static void
home_too_small(const NpFacts *facts, NpFindings *findings)
{
	const NpTenant *databases = assign(facts);

	for (int i = 0;
		 facts->settings.enabled && facts->pool.placed && i < facts->homes.count; i++)
	{
		const NpTenant *database = &databases[i];

		if (!np_set_is_empty(&database->home) &&
			!np_set_equal(&database->home, &database->wanted) &&
			np_is_busy(facts->homes.sites, facts->homes.nsites, database->load))
			np_found(
				findings,
				where_to_run(facts,
							 statement_for(facts->homes.names[i], &database->wanted)),
				"database %s keeps %.1f CPUs busy and has %s of buffers, which is more than nodes %s have left for it",
				facts->homes.names[i], database->load, np_pretty(database->bytes),
				np_set_text(&database->home).text);
	}
}

const NpRule np_rules_homes[] = {
	{"databases_without_home", databases_without_home, NP_SEVERITY_NOTICE},
	{"home_too_small", home_too_small, NP_SEVERITY_WARNING, NP_REASON_HOME_FULL},
	{NULL},
};
