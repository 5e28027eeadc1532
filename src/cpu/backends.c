/*
 * backends.c
 *	  Running client backends on the node of their PGPROC.
 *
 * The server decides which PGPROC a backend gets, so the nodes can be lopsided.
 * Under "auto" each node keeps only about its share.  The shares move with every
 * connection that comes or goes, and that connection confines or frees the others.
 */
#include "postgres.h"

#include "cpu/cpu.h"

typedef enum Standing
{
	UNPLACED, /* pin_backends does not apply to it */
	FORCED,	  /* on its node, by "on" */
	ADMITTED, /* on its node, by "auto" */
	SPILLED,  /* free, because its node has its share */
	NUM_STANDINGS
} Standing;

typedef struct Client
{
	NpProcess process;	 /* its pid is 0 unless a client backend is attached */
	NpMode mode;		 /* the value of pin_backends that was last carried out */
	bool follows_config; /* no SET, role or database overrides the server's value */
	Standing standing;
	int node; /* of its PGPROC, unless it is unplaced */
} Client;

/* Protected by NP_LOCK_BACKENDS. */
typedef struct SharedBackends
{
	int placed; /* the sum of the counts */
	int count[NP_NODE_LIMIT]
			 [NUM_STANDINGS];			   /* by node number; the unplaced have none */
	Client clients[FLEXIBLE_ARRAY_MEMBER]; /* by process number */
} SharedBackends;

static SharedBackends *shared;

/* In the postmaster.  No backend is attached at first. */
void
np_backends_shmem(void)
{
	shared = np_shared_part("backends",
							add_size(offsetof(SharedBackends, clients),
									 mul_size(np_process_count(), sizeof(Client))));
}

/* Keeps the counts, and the request for the node, in step with the standing. */
static void
set_standing(Client *client, Standing standing, int node)
{
	NpSet nodes = {{0}};

	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_BACKENDS), LW_EXCLUSIVE));
	if (client->standing != UNPLACED)
	{
		shared->placed--;
		shared->count[client->node][client->standing]--;
	}
	client->standing = standing;
	client->node = node;
	if (standing != UNPLACED)
	{
		shared->placed++;
		shared->count[node][standing]++;
	}

	if (standing == FORCED || standing == ADMITTED)
	{
		np_set_add(&nodes, node);
		np_stats_count(node, NP_BACKENDS_PINNED);
	}
	np_affinity_request(client->process, NP_AFFINITY_PGPROC_NODE, &nodes);
}

/*
 * The backends that "auto" keeps on a node: a quarter more than its share by CPUs, and
 * at least one for each CPU.
 */
static int
capacity(int node, int all_cpus)
{
	int cpus = np_topology_cpu_count(node);
	uint64 share = (uint64) shared->placed * cpus;

	return Max(cpus,
			   (int) Max(np_divide_up(share, all_cpus), share * 5 / 4 / all_cpus));
}

/* Admits backends to the node, or spills them, until it holds "limit". */
static void
settle_node(int node, int limit)
{
	const int *count = shared->count[node];

	for (int i = np_process_count() - 1; i >= 0; i--)
	{
		Client *client = &shared->clients[i];
		int room = limit - count[FORCED] - count[ADMITTED];
		Standing from = room > 0 ? SPILLED : ADMITTED;

		if (room == 0 || count[from] == 0)
			return;
		if (client->node != node || client->standing != from)
			continue;
		set_standing(client, from == SPILLED ? ADMITTED : SPILLED, node);
		if (client->standing == SPILLED)
			np_stats_count(node, NP_BACKENDS_SPILLED);
	}
}

/* Brings every node to its capacity.  The caller holds the lock. */
static void
settle(void)
{
	int all_cpus;

	(void) np_topology_sync();
	all_cpus = np_set_count(&np_topology.allowed_cpus);
	np_foreach_member (node, &np_topology.cpu_nodes)
		if (np_topology_is_active())
			settle_node(node, capacity(node, all_cpus));
}

/*
 * The node of this PGPROC.  If the kernel will not say, or has refused the policies
 * that spread PGPROC, the nodes take turns.
 */
static int
find_node(int number)
{
	const NpSet *nodes = &np_topology.cpu_nodes;
	int node = np_locate_proc(number);

	if (node >= 0 && np_call_works(NP_CALL_MBIND))
		return node;
	node = np_set_first(nodes);
	for (int turns = number % Max(np_set_count(nodes), 1); turns > 0; turns--)
		node = np_set_next(nodes, node);
	return node;
}

static Client
read_client(int number)
{
	Client client;

	LWLockAcquire(np_lock(NP_LOCK_BACKENDS), LW_SHARED);
	client = shared->clients[number];
	LWLockRelease(np_lock(NP_LOCK_BACKENDS));
	return client;
}

/* Is the client as it was read?  Another session may have changed its setting since. */
static bool
is_as_seen(const Client *client, const Client *seen)
{
	return client->process.pid == seen->process.pid &&
		   (client->process.pid == MyProcPid ||
			(client->mode == seen->mode &&
			 client->follows_config == seen->follows_config));
}

/* Carries out this value of pin_backends for the session, ours or another's. */
static void
place(const Client *seen, NpMode mode)
{
	Client *client = &shared->clients[seen->process.number];
	bool wanted = np_mode_is_active(mode);
	int node = wanted ? find_node(seen->process.number) : NP_NO_NODE;
	bool possible = wanted && np_call_works(NP_CALL_SETAFFINITY) &&
					!np_affinity_confined_by_user(seen->process);
	bool unchanged;

	/* Sync under the lock, so that whoever publishes a later topology mends this. */
	LWLockAcquire(np_lock(NP_LOCK_BACKENDS), LW_EXCLUSIVE);
	(void) np_topology_sync();
	possible = possible && np_topology_is_active() && np_topology_cpu_count(node) > 0;
	unchanged =
		client->mode == mode &&
		(client->standing == UNPLACED ? !possible : possible && client->node == node);
	if (is_as_seen(client, seen) && !unchanged)
	{
		client->mode = mode;
		set_standing(client,
					 !possible			? UNPLACED :
					 mode == NP_MODE_ON ? FORCED :
										  SPILLED,
					 node);
		settle();
		if (wanted && (client->standing == UNPLACED || client->standing == SPILLED))
			np_stats_count(node, np_call_works(NP_CALL_SETAFFINITY) ?
									 NP_BACKENDS_SPILLED :
									 NP_FAILURES);
	}
	LWLockRelease(np_lock(NP_LOCK_BACKENDS));
	np_affinity_apply();
}

/*
 * In a client backend, as it starts and after a change of settings: carries out
 * its pin_backends.  np_backend_detach() must follow before it exits.
 */
void
np_backend_follow_settings(void)
{
	NpProcess process = np_process_of(MyProc);
	Client *self = &shared->clients[process.number];
	Client seen;

	Assert(MyBackendType == B_BACKEND);
	LWLockAcquire(np_lock(NP_LOCK_BACKENDS), LW_EXCLUSIVE);
	self->process = process;
	self->follows_config = np_pin_backends_from_config;
	seen = *self;
	LWLockRelease(np_lock(NP_LOCK_BACKENDS));

	if (seen.mode != (NpMode) np_pin_backends)
		place(&seen, np_pin_backends);
}

/*
 * In a process that is exiting.  np_affinity_apply() must follow, since another
 * backend may be given its place.
 */
void
np_backend_detach(void)
{
	Client *self = &shared->clients[np_process_of(MyProc).number];

	LWLockAcquire(np_lock(NP_LOCK_BACKENDS), LW_EXCLUSIVE);
	if (self->standing != UNPLACED)
	{
		set_standing(self, UNPLACED, NP_NO_NODE);
		settle();
	}
	*self = (Client){0};
	LWLockRelease(np_lock(NP_LOCK_BACKENDS));
}

/* In the monitor after a reload, which an idle session would not act on. */
void
np_backends_follow_config(void)
{
	for (int number = 0; number < np_process_count(); number++)
	{
		Client seen = read_client(number);

		if (seen.follows_config && seen.mode != (NpMode) np_pin_backends)
			place(&seen, np_pin_backends);
	}
}

/* After the topology has changed, or PGPROC's pages may have moved.  Hold no lock. */
void
np_backends_place_again(void)
{
	for (int number = 0; number < np_process_count(); number++)
	{
		Client seen = read_client(number);

		if (seen.process.pid != 0)
			place(&seen, seen.mode);
	}
	LWLockAcquire(np_lock(NP_LOCK_BACKENDS), LW_EXCLUSIVE);
	settle();
	LWLockRelease(np_lock(NP_LOCK_BACKENDS));
	np_affinity_apply();
}
