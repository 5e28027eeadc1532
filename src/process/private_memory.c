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

#include "process/private_memory.h"
#include "process/stats.h"
#include "topology.h"

static NpPolicy current;
static bool in_group;

/* For a value of process_memory.  May run in a process without shared memory. */
static NpPolicy
policy_for(int value)
{
	if (!np_enabled || np_set_is_empty(&np_topology.used))
		return np_inherited_policy;
	if (value == NP_INTERLEAVE)
		return np_policy_interleave(&np_topology.used);
	if (np_topology.nodes == NP_LIST)
		return np_policy_prefer(&np_topology.used);
	if (value == NP_LOCAL && !np_policy_is_local(&np_inherited_policy))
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

	if (!started)
		current = np_inherited_policy;
	np_private_memory_refresh(started);
	np_settings_on_memory_change(setting_changed);
	started = true;
}

/*
 * No hook surrounds the creation of dynamic shared memory, so each member of
 * the group takes the policy for it, for as long as the group works.
 */
void
np_private_memory_enter_group(const NpGroup *group)
{
	const NpClaim *claim = &group->claim;
	bool spread = group->memory_mode == NP_INTERLEAVE ||
				  (group->memory_mode == NP_AUTO && claim->count != 1);
	NpSet nodes = np_topology.cpu_nodes;

	if (!np_topology_calls_for(group->memory_mode) || (spread && !group->has_hash) ||
		!np_call_works(NP_CALL_SET_MEMPOLICY))
		return;

	if (claim->count > 1)
		np_set_clear(&nodes);
	for (int i = 0; i < claim->count; i++)
		np_set_add(&nodes, claim->node[i]);
	np_set_intersect(&nodes, &np_topology.used);

	in_group = true;
	if (!change_to(spread && !np_set_is_empty(&nodes) ? np_policy_interleave(&nodes) :
														policy_for(NP_LOCAL),
				   false))
		np_stats_count(group->origin, NP_FAILURES);
}

void
np_private_memory_leave_group(void)
{
	in_group = false;
	np_private_memory_refresh(false);
}
