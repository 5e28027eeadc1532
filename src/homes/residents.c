/*
 * residents.c
 *	  Running sessions and their parallel workers on their home nodes.
 *
 * A session's home is looked up in the shared list, and not taken from its setting,
 * so that ALTER DATABASE also reaches the connections that a pooler keeps open.
 *
 * A home is a preference.  The monitor sends away those that wait there, and calls
 * them back (monitor/spill.c).  It cannot watch what lives for less than a second,
 * so while a home is crowded, a newcomer stays away unless a CPU there is free.
 */
#include "postgres.h"

#include "homes/homes.h"

/* What decides a home.  A parallel worker has its leader's. */
typedef struct Identity
{
	NpHomeKey oids; /* 0 while it logs in */
	NpHomeSource source;
	NpPackedNodes setting;
} Identity;

typedef struct Entry
{
	NpResident resident; /* its pid is 0 unless a process is attached */
	bool has_home;
	Identity identity;
} Entry;

/* Protected by NP_LOCK_RESIDENTS. */
typedef struct SharedResidents
{
	int with_home;
	NpSet crowded;						  /* nodes that were full while others idled */
	Entry entries[FLEXIBLE_ARRAY_MEMBER]; /* by process number */
} SharedResidents;

static SharedResidents *shared;

/* In the postmaster.  No process is attached at first. */
void
np_residents_shmem(void)
{
	shared = np_shared_part("residents",
							add_size(offsetof(SharedResidents, entries),
									 mul_size(np_process_count(), sizeof(Entry))));
}

/*
 * Without a monitor that sees the load nobody could spill, which matters unless there
 * is nowhere to go.
 */
static bool
would_be_trapped(const NpSet *nodes)
{
	return !np_set_covers(nodes, &np_topology.cpu_nodes) &&
		   (!np_mode_is_active(NP_MODE_AUTO) || !np_load_is_known());
}

/* Leaves the nodes to which a process can be confined now. */
static void
keep_usable(NpSet *nodes)
{
	np_set_intersect(nodes, &np_topology.cpu_nodes);
	if (!np_set_is_empty(nodes) &&
		(!np_topology_is_active() || !np_call_works(NP_CALL_SETAFFINITY) ||
		 would_be_trapped(nodes)))
		np_set_clear(nodes);
}

static void
look_up(const Identity *identity, NpSet *nodes)
{
	if (identity->source != NP_HOME_FROM_SESSION &&
		np_homes_find(NP_HOME_BY_OID, identity->oids, nodes))
		return;

	/* A value from the catalog that is not in the list has been removed since. */
	if (identity->source != NP_HOME_FROM_CATALOG)
		np_set_unpack(nodes, &identity->setting);
}

static bool
is_same_home(const NpPackedNodes *a, const NpPackedNodes *b)
{
	return memcmp(a, b, sizeof(NpPackedNodes)) == 0;
}

/* Is the home crowded, with a process at work for each of its CPUs this instant? */
static bool
has_no_room(const NpSet *nodes, const NpPackedNodes *home)
{
	int room = 0;

	if (!np_set_covers(&shared->crowded, nodes))
		return false;
	np_foreach_member (node, nodes)
		room += np_topology_cpu_count(node);
	for (int i = 0; i < np_process_count() && room > 0; i++)
	{
		const Entry *other = &shared->entries[i];

		if (other->has_home && !other->resident.away &&
			ProcGlobal->allProcs[i].wait_event_info == 0 &&
			is_same_home(&other->resident.home, home))
			room--;
	}
	return room == 0;
}

/* One that is away asks for all nodes, or pin_backends would confine it again. */
static void
request(const NpResident *resident)
{
	NpSet nodes = np_topology.cpu_nodes;

	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_RESIDENTS), LW_EXCLUSIVE));
	if (!resident->away)
		np_set_unpack(&nodes, &resident->home);
	np_affinity_request(resident->process, NP_AFFINITY_HOME, &nodes);
}

/* Makes these nodes, as far as they are usable, the process's home. */
static void
set_home(Entry *entry, NpSet *nodes)
{
	NpPackedNodes home;
	bool has_home;

	keep_usable(nodes);
	np_set_pack(&home, nodes);
	if (is_same_home(&entry->resident.home, &home))
		return;

	has_home = !np_set_is_empty(nodes);
	entry->resident.away = has_home && has_no_room(nodes, &home);
	if (entry->resident.away)
		np_stats_count(np_set_first(nodes), NP_SESSIONS_SPILLED);
	if (has_home && shared->with_home == 0)
		np_worker_wake(NP_WORKER_MONITOR);
	shared->with_home += has_home - entry->has_home;
	entry->has_home = has_home;
	entry->resident.home = home;
	request(&entry->resident);
}

static void
settle(Entry *entry)
{
	NpSet nodes;

	look_up(&entry->identity, &nodes);
	set_home(entry, &nodes);
}

/* Syncs under the lock, so that whoever publishes a later topology mends what we do. */
static void
lock_residents(void)
{
	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_EXCLUSIVE);
	(void) np_topology_sync();
}

static void
unlock_and_apply(void)
{
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
	np_affinity_apply();
}

static Entry *
own_entry(void)
{
	NpProcess process = np_process_of(MyProc);
	Entry *self = &shared->entries[process.number];

	self->resident.process = process;
	return self;
}

/*
 * In a client backend that has authenticated, and has yet to fill its caches: goes
 * to what its home seems to be.  np_resident_detach() must follow before it exits.
 */
void
np_resident_log_in(const NpSet *guess)
{
	NpSet nodes = *guess;

	lock_residents();
	set_home(own_entry(), &nodes);
	unlock_and_apply();
}

/*
 * In a client backend, once it has its settings and after they have changed.  Never
 * fails.  np_resident_detach() must follow before it exits.
 */
void
np_resident_follow_settings(void)
{
	Identity identity = {.oids = {MyDatabaseId, MyProc->roleId}};
	NpSet nodes;
	Entry *self;

	Assert(MyBackendType == B_BACKEND);
	identity.source = np_setting_home_nodes(&nodes);
	np_set_pack(&identity.setting, &nodes);

	lock_residents();
	self = own_entry();
	self->identity = identity;
	settle(self);
	unlock_and_apply();
}

/* In a parallel worker that is starting.  np_resident_detach() must follow. */
void
np_resident_join_leader(void)
{
	NpProcess process = np_process_of(MyProc->lockGroupLeader);
	const Entry *leader = &shared->entries[process.number];

	lock_residents();
	if (process.pid != 0 && leader->resident.process.pid == process.pid)
	{
		Entry *self = own_entry();

		self->identity = leader->identity;
		settle(self);
	}
	unlock_and_apply();
}

/* In a process that is exiting, with a home or without. */
void
np_resident_detach(void)
{
	Entry *self = &shared->entries[np_process_of(MyProc).number];

	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_EXCLUSIVE);
	shared->with_home -= self->has_home;
	*self = (Entry){0};
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
}

/* Gives the process's home, and returns true, if it has one and has not spilled. */
bool
np_resident_home(NpProcess process, NpSet *nodes)
{
	const Entry *entry = &shared->entries[process.number];
	bool at_home;

	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_SHARED);
	at_home = entry->resident.process.pid == process.pid && entry->has_home &&
			  !entry->resident.away;
	np_set_unpack(nodes, &entry->resident.home);
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
	return at_home;
}

/*
 * After the list of homes or the topology has changed, or a monitor has come: gives
 * each process the home that it has now.  Never fails.  Hold no lock.
 */
void
np_residents_follow(void)
{
	for (int number = 0; number < np_process_count(); number++)
	{
		Entry *entry = &shared->entries[number];

		lock_residents();
		if (entry->identity.oids.database != 0)
			settle(entry);
		unlock_and_apply();
	}
}

/* Gives the processes that have a home, in a palloc'd array, and returns how many. */
int
np_residents_list(NpResident **list)
{
	int count = 0;

	*list = palloc(np_process_count() * sizeof(NpResident));
	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_SHARED);
	for (int i = 0; i < np_process_count() && count < shared->with_home; i++)
		if (shared->entries[i].has_home)
			(*list)[count++] = shared->entries[i].resident;
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
	return count;
}

/* Lets a process spill, or calls it back, unless it has changed since it was listed. */
void
np_resident_set_away(const NpResident *seen, bool away)
{
	NpResident *resident = &shared->entries[seen->process.number].resident;
	NpSet home;

	np_set_unpack(&home, &seen->home);
	lock_residents();
	if (resident->process.pid == seen->process.pid && resident->away != away &&
		is_same_home(&resident->home, &seen->home))
	{
		resident->away = away;
		request(resident);
		np_stats_count(np_set_first(&home),
					   away ? NP_SESSIONS_SPILLED : NP_SESSIONS_RETURNED);
	}
	unlock_and_apply();
}

/* Says on which nodes a newcomer should look for a free CPU before it settles. */
void
np_residents_set_crowded(const NpSet *nodes)
{
	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_EXCLUSIVE);
	shared->crowded = *nodes;
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
}

/* All the nodes that are listed for any database or role, or for this session. */
static NpSet
listed_nodes(const NpHomeList *list)
{
	NpSet all;
	NpSet nodes;

	if (np_setting_home_nodes(&all) == NP_HOME_FROM_CATALOG)
		np_set_clear(&all);
	for (int i = 0; i < list->count; i++)
	{
		np_set_unpack(&nodes, &list->homes[i].nodes);
		np_foreach_member (node, &nodes)
			np_set_add(&all, node);
	}
	return all;
}

static NpFeature
describe(const NpHomeList *list)
{
	const char *hint = "Correct it with ALTER DATABASE or ALTER ROLE. The catalog "
					   "pg_db_role_setting has the values.";
	NpSet listed = listed_nodes(list);
	NpSet unusable = listed;

	if (np_set_is_empty(&listed) && list->malformed == 0)
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "no database or role has numa_placement.home_nodes");
	if (!np_topology_is_active())
		return np_mode_idle_reason("home_nodes", NP_MODE_ON);
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_FAILED, NP_CALL_SETAFFINITY, "pin a process");
	if (np_topology_shares_cpus())
		return np_shared_cpus_reason();
	if (np_set_count(&np_topology.cpu_nodes) > 1 && !np_mode_is_active(NP_MODE_AUTO))
		return np_mode_idle_reason("home_nodes", NP_MODE_AUTO);
	if (np_set_count(&np_topology.cpu_nodes) > 1 && np_load_is_hidden())
		return np_load_describe_unknown("sending no session home");

	np_set_subtract(&unusable, &np_topology.cpu_nodes);
	np_set_subtract(&unusable, &np_topology.used);
	if (!np_set_is_empty(&unusable))
		return np_feature(np_set_equal(&unusable, &listed) ? NP_FAILED : NP_PARTIAL,
						  NP_REASON_UNUSABLE_NODES, hint,
						  "leaving out unusable nodes %s of numa_placement.home_nodes",
						  np_set_text(&unusable).text);
	if (list->malformed > 0)
		return np_feature(
			NP_PARTIAL, NP_REASON_INVALID_NODES, hint,
			"ignoring a value of numa_placement.home_nodes that is no list");
	if (list->left_out > 0)
		return np_feature(NP_PARTIAL, NP_REASON_TOO_MANY_HOMES,
						  "Reset numa_placement.home_nodes where it matters least.",
						  "ignoring %d homes, since there can be only %d",
						  list->left_out, NP_MAX_HOMES);
	np_set_intersect(&listed, &np_topology.cpu_nodes);
	if (np_set_is_empty(&listed))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
						  "sessions run free, since no home has a CPU");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "sessions run at home while there is a CPU for them");
}

/* The state of the feature "home_nodes", by the list and this process's setting. */
NpFeature
np_residents_describe(void)
{
	NpHomeList *list = np_homes_read();
	NpFeature feature = describe(list);

	pfree(list);
	return feature;
}

/* Does any process have a home now? */
bool
np_residents_exist(void)
{
	bool exist;

	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_SHARED);
	exist = shared->with_home > 0;
	LWLockRelease(np_lock(NP_LOCK_RESIDENTS));
	return exist;
}
