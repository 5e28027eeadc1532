/*
 * backends.c
 *	  Running client backends on the node of their PGPROC.
 *
 * The server decides which PGPROC a backend gets, so the homes can be lopsided.
 * Under "auto" each node keeps only about its share.  The shares move with every
 * connection that comes or goes, and that connection pins or frees the others.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "memory/locate.h"
#include "process/backends.h"
#include "process/stats.h"
#include "shared.h"
#include "topology.h"
#include "util/size.h"

/* The backends that have a node as their home. */
typedef struct Residents
{
	int forced;
	int at_home;
	int away;
} Residents;

/* Protected by NP_LOCK_PINS. */
typedef struct SharedBackends
{
	int total;
	Residents node[NP_NODE_LIMIT]; /* by node number */
} SharedBackends;

static SharedBackends *shared;

Size
np_backends_shmem_size(void)
{
	return sizeof(SharedBackends);
}

void
np_backends_shmem_init(void)
{
	shared = np_shared_allocate("numa_placement backends", np_backends_shmem_size());
}

/* "sign" is 1 to add the backend to its home's residents and -1 to remove it. */
static void
count_resident(const NpSlot *slot, int sign)
{
	Residents *residents = &shared->node[slot->home];

	shared->total += sign;
	if (slot->pin_backends == NP_ON)
		residents->forced += sign;
	else if (slot->at_home)
		residents->at_home += sign;
	else
		residents->away += sign;
}

/* A quarter above the node's share by CPUs, and at least one for each CPU. */
static int
capacity(int node, int all_cpus)
{
	int cpus = np_topology_cpu_count(node);
	uint64 share = (uint64) shared->total * cpus;

	return Max(cpus,
			   (int) Max(np_divide_up(share, all_cpus), share * 5 / 4 / all_cpus));
}

static void
settle_node(int node, int limit)
{
	Residents *residents = &shared->node[node];

	for (int i = np_slot_count() - 1; i >= 0; i--)
	{
		NpSlot *slot = &np_slots[i];
		int room = limit - residents->forced - residents->at_home;

		if (room == 0 || (room > 0 ? residents->away : residents->at_home) == 0)
			return;
		if (slot->home != node || slot->pin_backends != NP_AUTO ||
			slot->at_home == (room > 0))
			continue;
		count_resident(slot, -1);
		slot->at_home = room > 0;
		count_resident(slot, 1);
		np_slot_changed(slot);
		np_stats_count(node, slot->at_home ? NP_BACKENDS_PINNED : NP_BACKENDS_SPILLED);
	}
}

static void
settle(void)
{
	int all_cpus = np_set_count(&np_topology.allowed_cpus);

	np_foreach_member (node, &np_topology.cpu_nodes)
		if (np_topology_is_active())
			settle_node(node, capacity(node, all_cpus));
}

static void
give_up_home(NpSlot *slot)
{
	if (slot->home != NP_NO_NODE)
		count_resident(slot, -1);
	slot->home = NP_NO_NODE;
	slot->at_home = false;
}

void
np_backend_leave(NpSlot *slot)
{
	if (slot->home == NP_NO_NODE)
		return;
	give_up_home(slot);
	settle();
}

/* Where the kernel will not say, any even deal of the slots is as good. */
static int
find_home(int index)
{
	int node = np_locate_proc(index);

	if (node >= 0)
		return node;
	node = NP_NO_NODE;
	for (int turns = index % Max(np_set_count(&np_topology.cpu_nodes), 1); turns >= 0;
		 turns--)
		node = np_set_next(&np_topology.cpu_nodes, node);
	return node;
}

/* Another session may have changed its own setting since we saw its slot. */
static bool
is_as_seen(const NpSlot *slot, const NpSlot *seen)
{
	return slot->pid == seen->pid &&
		   (slot->pid == MyProcPid || (slot->pin_backends == seen->pin_backends &&
									   slot->follows_config == seen->follows_config));
}

/* Carries out this value of pin_backends for the session, ours or another's. */
void
np_backend_place(NpSlot *slot, const NpSlot *seen, int mode)
{
	bool wanted = np_topology_calls_for(mode);
	int home = wanted ? find_home((int) (slot - np_slots)) : NP_NO_NODE;
	bool possible = wanted && np_call_works(NP_CALL_SETAFFINITY) &&
					!np_slot_has_own_mask(slot, seen->pid);

	np_slots_lock();
	possible = possible && np_topology_is_active() && np_topology_cpu_count(home) > 0;
	if (is_as_seen(slot, seen) &&
		(slot->pin_backends != mode || slot->home != (possible ? home : NP_NO_NODE)))
	{
		if (slot->at_home)
			np_slot_changed(slot);
		give_up_home(slot);
		slot->pin_backends = (uint8) mode;
		if (possible)
		{
			slot->home = home;
			slot->at_home = mode == NP_ON;
			count_resident(slot, 1);
		}
		if (slot->at_home)
		{
			np_slot_changed(slot);
			np_stats_count(home, NP_BACKENDS_PINNED);
		}
		settle();
		if (wanted && !slot->at_home)
			np_stats_count(home, np_call_works(NP_CALL_SETAFFINITY) ?
									 NP_BACKENDS_SPILLED :
									 NP_FAILURES);
	}
	np_slots_unlock();
}

static void
place_clients(bool reloaded)
{
	for (int i = 0; i < np_slot_count(); i++)
	{
		NpSlot seen;

		np_slots_lock();
		seen = np_slots[i];
		np_slots_unlock();
		if (!seen.is_client)
			continue;
		if (!reloaded)
			np_backend_place(&np_slots[i], &seen, seen.pin_backends);
		else if (seen.follows_config && seen.pin_backends != np_pin_backends)
			np_backend_place(&np_slots[i], &seen, np_pin_backends);
	}
}

/* In the monitor after a reload, which an idle session would not act on. */
void
np_backends_follow_config(void)
{
	place_clients(true);
}

/* After the topology has changed, or PGPROC's pages may have moved. */
void
np_backends_place_again(void)
{
	place_clients(false);
	np_slots_lock();
	settle();
	np_slots_unlock();
}
