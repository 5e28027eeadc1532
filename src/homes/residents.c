/*
 * residents.c
 *	  Running sessions and their parallel workers on their home nodes.
 *
 * A session's home is looked up in the shared list, and not taken from its setting,
 * so that ALTER DATABASE also reaches the connections that a pooler keeps open.
 *
 * A home is a preference.  The monitor sends away those that wait there, and calls
 * them back (spill.c).  It cannot watch what lives for less than a second,
 * so while a home is crowded, a newcomer stays away unless a CPU there is free.
 *
 * After SET ROLE, that role's home counts.  But a pooler may use one connection for
 * many roles in turn.  So the session only notes its role, and the monitor moves it
 * once it has kept to one for a while.
 */
#include "postgres.h"

#include "libpq/libpq-be.h"
#include "storage/ipc.h"
#include "utils/builtins.h"

#include "homes/homes.h"

/*
 * For how long a session must keep to a role.  That doubles while it goes on changing.
 */
#define LEAST_PATIENCE NP_SECOND
#define MOST_PATIENCE (64 * NP_SECOND)
#define SETTLED_AFTER (2 * MOST_PATIENCE)

/* What decides a home.  A parallel worker has its leader's. */
typedef struct Identity
{
	NpHomeKey login; /* 0 while it logs in */
	Oid other_role;	 /* to which it has kept since a SET ROLE, or InvalidOid */
	NpHomeSource source;
	NpPackedNodes setting;
} Identity;

/* The role that a session acts as, if that is not the one that logged in. */
typedef struct Acting
{
	/* The session writes these without a lock, and "changes" is odd meanwhile. */
	uint32 changes;
	Oid role;
	NameData name;

	/* The monitor's. */
	uint32 changes_seen;
	NpTime changed;
	NpTime steady; /* when it last had kept to a role for long enough */
	NpTime moved;
	NpTime patience;
} Acting;

typedef struct Entry
{
	NpResident resident; /* its pid is 0 unless a process is attached */
	bool has_home;
	Identity identity;
	NameData login_name;
	Acting acting;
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

/*
 * Gives the nodes that are listed for such a session.  Returns whether they were set.
 */
static bool
look_up(const Identity *identity, NpSet *nodes)
{
	NpHomeKey acting = {identity->login.database, identity->other_role};
	NpHome home;
	bool found =
		identity->source != NP_HOME_FROM_SESSION &&
		((OidIsValid(acting.role) && np_homes_find(NP_HOME_BY_OID, acting, &home) &&
		  home.key[NP_HOME_BY_OID].role != 0) ||
		 np_homes_find(NP_HOME_BY_OID, identity->login, &home));

	np_set_unpack(nodes, found ? &home.nodes : &identity->setting);

	/* A value from the catalog that is not in the list has been removed since. */
	if (!found && identity->source == NP_HOME_FROM_CATALOG)
		np_set_clear(nodes);
	return found ? !home.assigned : identity->source == NP_HOME_FROM_SESSION;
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

/* Carries out the process's home, and notes whose data its reads are to count for. */
static void
request(Entry *entry)
{
	NpResident *resident = &entry->resident;
	NpSet nodes;

	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_RESIDENTS), LW_EXCLUSIVE));

	/* A home without CPUs is meant for the data alone. */
	np_set_unpack(&nodes, &resident->listed);
	np_set_intersect(&nodes, &np_topology.cpu_nodes);
	resident->reads_for =
		(entry->has_home ? !resident->away : np_set_is_empty(&nodes)) ?
			np_home_id(&resident->listed) :
			NP_NO_HOME;

	/* One that is away asks for all nodes, or pin_backends would confine it again. */
	np_set_unpack(&nodes, &resident->home);
	np_affinity_request(resident->process, NP_AFFINITY_HOME,
						resident->away ? &np_topology.cpu_nodes : &nodes);
}

/* Makes these nodes, as far as they are usable, the process's home. */
static void
set_home(Entry *entry, NpSet *nodes)
{
	NpPackedNodes home;
	bool has_home;

	np_set_pack(&entry->resident.listed, nodes);
	keep_usable(nodes);
	np_set_pack(&home, nodes);
	has_home = !np_set_is_empty(nodes);
	if (!is_same_home(&entry->resident.home, &home))
	{
		entry->resident.away = has_home && has_no_room(nodes, &home);
		if (entry->resident.away)
			np_stats_count(np_set_first(nodes), NP_SESSIONS_SPILLED);
		if (has_home && shared->with_home == 0)
			np_worker_wake(NP_WORKER_MONITOR);
		shared->with_home += has_home - entry->has_home;
		entry->has_home = has_home;
		entry->resident.home = home;
	}
	request(entry);
}

/* Gives the process the home that its identity has now. */
static void
settle(Entry *entry)
{
	const Identity *identity = &entry->identity;
	NpSet nodes;

	entry->resident.key = identity->login;
	if (OidIsValid(identity->other_role))
		entry->resident.key.role = identity->other_role;
	entry->resident.home_is_set = look_up(identity, &nodes);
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
	NpSet nodes;
	NpHomeSource source = np_setting_home_nodes(&nodes);
	Entry *self;

	Assert(MyBackendType == B_BACKEND);
	lock_residents();
	self = own_entry();
	if (self->identity.login.database == 0 && MyProcPort != NULL)
	{
		namestrcpy(&self->resident.names.database, MyProcPort->database_name);
		namestrcpy(&self->login_name, MyProcPort->user_name);
		self->resident.names.role = self->login_name;
	}
	self->identity.login = (NpHomeKey){MyDatabaseId, MyProc->roleId};
	self->identity.source = source;
	np_set_pack(&self->identity.setting, &nodes);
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
		self->resident.names = leader->resident.names;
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

/*
 * In a client backend, after a statement: notes the role that it ran as.  What a pooler
 * does between its clients, as the role that logged in, reads no table and does not
 * count.
 */
void
np_resident_note_role(bool reads_tables)
{
	static Oid noted;
	Oid role = GetOuterUserId() != MyProc->roleId ? GetOuterUserId() : InvalidOid;
	Acting *acting = &shared->entries[np_process_of(MyProc).number].acting;
	const char *name;

	if (likely(role == noted) || !(reads_tables || OidIsValid(role)) ||
		proc_exit_inprogress)
		return;
	name = GetConfigOption("role", false, false);
	if (strcmp(name, "none") == 0)
		name = GetConfigOption("session_authorization", false, false);

	acting->changes++;
	pg_write_barrier();
	namestrcpy(&acting->name, name);
	acting->role = noted = role;
	pg_write_barrier();
	acting->changes++;
}

/* The home for which this process's reads count.  No lock: it labels only a sample. */
NpHomeId
np_resident_reads_for(void)
{
	return shared->entries[np_process_of(MyProc).number].resident.reads_for;
}

/*
 * The role whose home the session is to have: its login's, if it keeps changing.  If
 * the result is a role that is new for the entry, "name" is that role's.
 */
static Oid
lasting_role(Entry *entry, NpTime now, NameData *name)
{
	Acting *acting = &entry->acting;
	Oid role = acting->role;
	uint32 changes;

	/* Role and name are whole if the count is even, and still as in the last round. */
	*name = acting->name;
	pg_read_barrier();
	changes = *(volatile uint32 *) &acting->changes;
	if (changes != acting->changes_seen || changes % 2 != 0)
		acting->changed = now;
	acting->changes_seen = changes;
	acting->patience = Max(acting->patience, LEAST_PATIENCE);
	if (now - acting->changed >= acting->patience)
	{
		acting->steady = now;
		return role;
	}
	return now - acting->steady > acting->patience + 2 * LEAST_PATIENCE ?
			   InvalidOid :
			   entry->identity.other_role;
}

/* For the monitor, once a second: moves the sessions that have kept to another role. */
void
np_residents_follow_roles(void)
{
	NpTime now = np_now();

	for (Entry *entry = shared->entries; entry < shared->entries + np_process_count();
		 entry++)
	{
		Acting *acting = &entry->acting;
		NameData name = {{0}};
		Oid role;

		if (acting->changes == 0)
			continue;
		lock_residents();
		role = acting->changes != 0 ? lasting_role(entry, now, &name) : InvalidOid;
		if (role != entry->identity.other_role)
		{
			acting->patience = now - acting->moved > SETTLED_AFTER ?
								   LEAST_PATIENCE :
								   Min(2 * acting->patience, MOST_PATIENCE);
			acting->moved = now;
			entry->identity.other_role = role;
			entry->resident.names.role = OidIsValid(role) ? name : entry->login_name;
			settle(entry);
		}
		unlock_and_apply();
	}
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
		if (entry->identity.login.database != 0)
			settle(entry);
		unlock_and_apply();
	}
}

/*
 * Gives the sessions and parallel workers, in a palloc'd array, and returns how many.
 */
int
np_residents_list(NpResident **list)
{
	int count = 0;

	*list = palloc(np_process_count() * sizeof(NpResident));
	LWLockAcquire(np_lock(NP_LOCK_RESIDENTS), LW_SHARED);
	for (int i = 0; i < np_process_count(); i++)
		if (shared->entries[i].resident.process.pid != 0)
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
		request(&shared->entries[seen->process.number]);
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
