/*
 * auto.c
 *	  Homes that follow the load: home_nodes = 'auto'.
 *
 * The monitor measures each database and role here, and assign.c decides.  A "tenant"
 * is a database, or a role in one whose roles keep to tables of their own.  Sessions
 * for which a home is set are no tenants, but take up room.
 *
 * All state is private.  A new monitor takes over the homes that it finds assigned.
 */
#include "postgres.h"

#include "homes/homes.h"

#define BUFFER_SAMPLES 512

/*
 * A database's roles become tenants when np_readers_role_privacy() reaches TO_SPLIT,
 * and cease to be when it falls below TO_STAY.
 */
#define PRIVACY_TO_SPLIT 0.85
#define PRIVACY_TO_STAY 0.7

/*
 * Nothing tells us of a dropped role, so a tenant goes that has had no session for so
 * long.
 */
#define FORGET_AFTER (3600 * NP_SECOND)

/* A database, or a role in one, whether or not it is a tenant now. */
typedef struct Account
{
	NpTenant tenant;
	NpResidentNames names;
	NpTime seen;
	bool by_roles; /* of a database: its roles are the tenants */
} Account;

static Account *accounts;
static int naccounts;

/*
 * Gives the nodes that can be homes, in this process's topology, and returns how many.
 * A node holds its planned share of the pool.
 */
int
np_sites_read(NpSite sites[NP_MAX_NODES])
{
	NpPlan plan;
	int count = 0;

	np_current_plan_read(&plan);
	for (const NpNode *node = np_topology.machine.nodes;
		 node < np_topology.machine.nodes + np_topology.machine.nnodes; node++)
		if (np_set_has(&np_topology.used, node->id) &&
			np_set_has(&np_topology.cpu_nodes, node->id))
			sites[count++] =
				(NpSite){node->id, node->socket, np_topology_core_count(node->id),
						 (uint64) np_plan_buffers_on(&plan, node->id) * BLCKSZ};
	return count;
}

/* NULL if there is none.  With "create", only if there is no room for one. */
static Account *
find_account(NpHomeKey key, bool create)
{
	for (Account *account = accounts; account < accounts + naccounts; account++)
		if (np_home_key_compare(account->tenant.key, key) == 0)
			return account;
	if (!create || naccounts == NP_MAX_TENANTS / 2)
		return NULL;
	accounts[naccounts] = (Account){.tenant = {.key = key}, .seen = np_now()};
	return &accounts[naccounts++];
}

static Account *
database_of(const Account *account)
{
	return find_account((NpHomeKey){account->tenant.key.database}, false);
}

/* A role's account never exists without its database's. */
static void
charge(const NpResident *session, double load)
{
	NpHomeKey keys[] = {{session->key.database}, session->key};

	for (size_t i = 0; i < lengthof(keys); i++)
	{
		Account *account = find_account(keys[i], load > 0);

		if (account == NULL)
			return;
		account->tenant.load += load;
		account->names = session->names;
		account->seen = np_now();
	}
}

/* Adds the load to the fixed tenant that stands for all sessions with this home. */
static int
charge_fixed(NpTenant *fixed, int count, const NpResident *session, double load)
{
	NpSet home;
	int i = 0;

	np_set_unpack(&home, &session->listed);
	while (i < count && !np_set_equal(&fixed[i].home, &home))
		i++;
	if (i == NP_MAX_TENANTS / 2)
		return count;
	if (i == count)
		fixed[count++] = (NpTenant){.key = {0, i}, .home = home, .fixed = true};
	fixed[i].load += load;
	return count;
}

/*
 * Measures the accounts' load.  Gives the tenants with fixed homes, and returns how
 * many.
 */
static int
measure_load(NpTenant *fixed)
{
	NpResident *sessions;
	int nsessions = np_residents_list(&sessions);
	int count = 0;

	for (int i = 0; i < naccounts; i++)
		accounts[i].tenant.load = 0;
	for (const NpResident *session = sessions; session < sessions + nsessions;
		 session++)
	{
		double load = np_usage_of(session->process).load;

		if (session->home_is_set)
			count = charge_fixed(fixed, count, session, load);
		else if (OidIsValid(session->key.database))
			charge(session, load);
	}
	return count;
}

/* Measures the databases' buffers, and decides whose roles are tenants. */
static void
measure_databases(const NpSite *sites, int nsites)
{
	NpPoolScan *scan = np_pool_scan_begin(BUFFER_SAMPLES, NP_SCAN_VALID);
	const NpSampledBuffer *sampled;

	for (int i = 0; i < naccounts; i++)
		accounts[i].tenant.bytes = 0;
	while ((sampled = np_pool_scan_next(scan)) != NULL)
	{
		Account *database =
			find_account((NpHomeKey){np_tag_database(&sampled->tag)}, false);

		if (database != NULL)
			database->tenant.bytes += sampled->weight * BLCKSZ;
	}

	for (Account *database = accounts; database < accounts + naccounts; database++)
	{
		double privacy = np_readers_role_privacy(database->tenant.key.database);
		int busy_roles = 0;

		if (database->tenant.key.role != 0)
			continue;
		for (Account *role = accounts; role < accounts + naccounts; role++)
		{
			if (role == database ||
				role->tenant.key.database != database->tenant.key.database)
				continue;
			busy_roles += np_is_busy(sites, nsites, role->tenant.load);

			/* Nothing tells whose a buffer is, so they go by the load. */
			role->tenant.bytes =
				(uint64) ((double) database->tenant.bytes * role->tenant.load /
						  Max(database->tenant.load, 1));
		}
		database->by_roles = database->by_roles ?
								 privacy >= PRIVACY_TO_STAY :
								 privacy >= PRIVACY_TO_SPLIT && busy_roles > 1;
	}
}

static bool
is_tenant(const Account *account)
{
	return database_of(account)->by_roles == (account->tenant.key.role != 0);
}

static const char *
home_text(const NpSet *home)
{
	return np_set_is_empty(home) ? "none" : pstrdup(np_set_text(home).text);
}

/* The account's home has just changed from "old". */
static void
log_change(const Account *account, const NpSet *old)
{
	const NpTenant *tenant = &account->tenant;
	const char *who =
		tenant->key.role == 0 ?
			psprintf("database \"%s\"", NameStr(account->names.database)) :
			psprintf("role \"%s\" in database \"%s\"", NameStr(account->names.role),
					 NameStr(account->names.database));
	const char *why = "which its old home had no room for";

	if (!is_tenant(account))
		why = tenant->key.role == 0 ? "and its roles keep to tables of their own" :
									  "and shares its tables with other roles";
	else if (np_set_is_empty(old))
		why = "and other tenants are busy too";
	ereport(LOG,
			(errmsg("numa_placement: the home of %s changed from %s to %s", who,
					home_text(old), home_text(&tenant->home)),
			 errdetail("It keeps %.1f CPUs busy, with about %s of buffers, %s.",
					   tenant->load,
					   np_size_text(np_round_up(tenant->bytes, NP_MB)).text, why)));
	np_stats_add(NP_NO_NODE, NP_HOMES_CHANGED, 1);
}

/* Keeps the accounts that have a home or a load, and the databases of those. */
static void
close_accounts(void)
{
	bool keep[NP_MAX_TENANTS] = {0};
	int kept = 0;

	for (int i = 0; i < naccounts; i++)
	{
		const NpTenant *tenant = &accounts[i].tenant;

		if (np_now() - accounts[i].seen < FORGET_AFTER &&
			(tenant->patience > 0 || tenant->load >= NP_HARDLY_RUNNING))
			keep[i] = keep[database_of(&accounts[i]) - accounts] = true;
	}
	for (int i = 0; i < naccounts; i++)
		if (keep[i])
			accounts[kept++] = accounts[i];
	naccounts = kept;
}

static void
publish(void)
{
	NpHome homes[NP_MAX_TENANTS];
	int count = 0;

	for (const Account *account = accounts; account < accounts + naccounts; account++)
	{
		NpHomeKey key = account->tenant.key;

		if (np_set_is_empty(&account->tenant.home))
			continue;
		homes[count] = (NpHome){.assigned = true};
		homes[count].key[NP_HOME_BY_OID] = key;
		homes[count].key[NP_HOME_BY_NAME] = (NpHomeKey){
			np_home_name_hash(NameStr(account->names.database)),
			key.role != 0 ? np_home_name_hash(NameStr(account->names.role)) : 0};
		np_set_pack(&homes[count++].nodes, &account->tenant.home);
	}
	np_homes_assign(homes, count);
}

/* Opens the accounts of the homes that an earlier monitor has assigned. */
static void
take_over(void)
{
	NpHomeList *list = np_homes_read();

	accounts =
		MemoryContextAlloc(TopMemoryContext, NP_MAX_TENANTS / 2 * sizeof(Account));
	for (const NpHome *home = list->homes; home < list->homes + list->count; home++)
	{
		NpHomeKey key = home->key[NP_HOME_BY_OID];
		Account *database =
			home->assigned ? find_account((NpHomeKey){key.database}, true) : NULL;
		Account *account = database != NULL ? find_account(key, true) : NULL;

		if (account == NULL)
			continue;
		database->by_roles = key.role != 0;
		np_set_unpack(&account->tenant.home, &home->nodes);
		account->tenant.patience = NP_LEAST_PATIENCE;
	}
}

/*
 * For the monitor, in a context that it resets, every few seconds: measures, and
 * changes the homes that have been wrong for long enough.  Withdraws all unless the
 * setting is "auto".
 */
void
np_auto_homes_step(double seconds)
{
	NpSite sites[NP_MAX_NODES];
	NpTenant *tenants;
	int nsites;
	int nfixed;

	if (!np_setting_homes_are_auto() || np_resettle_obstacle() != NP_RESETTLE_POSSIBLE)
	{
		naccounts = 0;
		np_homes_assign(NULL, 0);
		return;
	}
	if (accounts == NULL)
		take_over();
	tenants = palloc(NP_MAX_TENANTS * sizeof(NpTenant));
	nsites = np_sites_read(sites);
	nfixed = measure_load(tenants);
	measure_databases(sites, nsites);

	/* An account that is no tenant wants no home, and takes no room. */
	for (int i = 0; i < naccounts; i++)
		tenants[nfixed + i] = is_tenant(&accounts[i]) ?
								  accounts[i].tenant :
								  (NpTenant){.key = accounts[i].tenant.key};
	np_assign(sites, nsites, tenants, nfixed + naccounts);

	for (int i = 0; i < naccounts; i++)
	{
		NpSet old = accounts[i].tenant.home;

		accounts[i].tenant.wanted = tenants[nfixed + i].wanted;
		if (np_assign_follow(&accounts[i].tenant, seconds))
			log_change(&accounts[i], &old);
	}
	close_accounts();
	publish();
}
