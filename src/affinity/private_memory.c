/*
 * private_memory.c
 *	  This process's own memory policy.
 *
 * It governs private memory, the file cache that the process fills, and the
 * dynamic shared memory that it creates.  Children inherit it, and with it our
 * record of it.  The kernel is called only when the policy has to change.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"

#include "affinity/private_memory.h"
#include "topology.h"

static NpPolicy current;
static bool in_group;

/* May run in a process without shared memory. */
static NpPolicy
policy_for(NpProcessMemory value)
{
	if (!np_enabled || np_set_is_empty(&np_topology.used))
		return np_inherited_policy;
	if (value == NP_PROCESS_MEMORY_INTERLEAVE)
		return np_policy_interleave(&np_topology.used);
	if (np_topology.nodes == NP_NODES_LIST)
		return np_policy_prefer(&np_topology.used);
	if (value == NP_PROCESS_MEMORY_LOCAL && !np_policy_is_local(&np_inherited_policy))
		return np_policy_local();
	return np_inherited_policy;
}

static bool
change_to(NpPolicy policy, bool even_if_same)
{
	if (!even_if_same && np_policy_equal(&policy, &current))
		return true;

	current = policy;
	if (np_policy_set(&policy))
		return true;

	/*
	 * Its nodes have left the cpuset, or it prefers several, which takes Linux
	 * 5.15.  Local is closest, and within a binding if there is one.
	 */
	policy = np_policy_is_binding(&np_inherited_policy) ? np_inherited_policy :
														  np_policy_local();
	(void) np_policy_set(&policy);
	return false;
}

/* The kernel shifts a policy's nodes when the cpuset changes; shift them back. */
void
np_private_memory_refresh(bool topology_changed)
{
	NpPolicy policy = policy_for(np_process_memory);

	if (!in_group)
		(void) change_to(policy, topology_changed &&
									 !np_policy_equal(&policy, &np_inherited_policy));
}

/* A parallel worker passes through the defaults as it takes its leader's settings. */
static void
setting_changed(void)
{
	if (!InitializingParallelWorker)
		np_private_memory_refresh(false);
}

/* In the postmaster, at start and after a crash. */
void
np_private_memory_start(void)
{
	static bool started;

	Assert(!IsUnderPostmaster);
	if (!started)
		current = np_inherited_policy;
	np_private_memory_refresh(started);
	np_settings_on_memory_change(setting_changed);
	started = true;
}

/*
 * Takes the policy that parallel_memory asks of a group with this claim, until
 * np_private_memory_leave_group().  Returns false if the kernel refuses it.
 *
 * No hook surrounds the creation of dynamic shared memory, so each member of
 * the group keeps that policy for as long as the group works.
 */
bool
np_private_memory_enter_group(NpParallelMemory setting, bool has_hash,
							  const NpClaim *claim)
{
	bool spread = setting == NP_PARALLEL_MEMORY_INTERLEAVE ||
				  (setting == NP_PARALLEL_MEMORY_AUTO && claim->count != 1);
	NpSet nodes = np_topology.cpu_nodes;

	if (!np_mode_is_active(np_parallel_memory_mode(setting)) || (spread && !has_hash) ||
		!np_call_works(NP_CALL_SET_MEMPOLICY))
		return true;

	if (claim->count > 1)
		np_claim_nodes(claim, &nodes);
	np_set_intersect(&nodes, &np_topology.used);

	in_group = true;
	return change_to(spread && !np_set_is_empty(&nodes) ?
						 np_policy_interleave(&nodes) :
						 policy_for(NP_PROCESS_MEMORY_LOCAL),
					 false);
}

/* Returns to the policy of process_memory.  Never fails. */
void
np_private_memory_leave_group(void)
{
	in_group = false;
	np_private_memory_refresh(false);
}
