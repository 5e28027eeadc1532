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
#include "storage/dsm_impl.h"

#include "cpu/cpu.h"

static NpPolicy current;
static bool in_group;

/* The policy that this value of process_memory asks for.  Needs no shared memory. */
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

/* Sets the policy, unless it is in force.  False if the kernel refuses it. */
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

/*
 * Sets the policy of process_memory, unless a group's is in force.  The kernel remaps a
 * policy's nodes when the cpuset changes, so after that even the same one is set again.
 */
void
np_private_memory_refresh(bool topology_changed)
{
	NpPolicy policy = policy_for(np_process_memory);

	if (!in_group)
		(void) change_to(policy, topology_changed &&
									 !np_policy_equal(&policy, &np_inherited_policy));
}

/*
 * For the settings' assign hooks.  A parallel worker is reset to the defaults before it
 * takes its leader's settings, which is no reason to change its policy.
 */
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

/* Has someone asked for this process's policy, by process_memory or as with numactl? */
bool
np_private_memory_was_chosen(void)
{
	NpPolicy usual = policy_for(np_process_memory);
	NpPolicy kernels = np_policy_local();

	return np_process_memory == NP_PROCESS_MEMORY_INTERLEAVE ||
		   (np_policy_equal(&usual, &np_inherited_policy) &&
			!np_policy_equal(&usual, &kernels));
}

/* Interleaves over those of the nodes that are in use; if none is, goes "local". */
static bool
interleave_in_group(NpSet nodes)
{
	np_set_intersect(&nodes, &np_topology.used);
	in_group = true;
	return change_to(np_set_is_empty(&nodes) ? policy_for(NP_PROCESS_MEMORY_LOCAL) :
											   np_policy_interleave(&nodes),
					 false);
}

/*
 * Takes the policy that parallel_memory asks of a group that runs on these nodes, or
 * on none in particular, until np_private_memory_leave_group().  "piles_up_cache" says
 * that it must stay there although it reads much from storage.  Returns false if the
 * kernel refuses the policy.
 *
 * No hook surrounds the creation of dynamic shared memory or a read, so each member
 * of the group keeps that policy for as long as the group works.
 */
bool
np_private_memory_enter_group(NpParallelMemory setting, bool has_hash,
							  bool piles_up_cache, const NpSet *nodes)
{
	int count = np_set_count(nodes);

	if (!np_mode_is_active(np_parallel_memory_mode(setting)) ||
		!np_call_works(NP_CALL_SET_MEMPOLICY))
		return true;

	if (setting == NP_PARALLEL_MEMORY_LOCAL)
	{
		in_group = true;
		return change_to(policy_for(NP_PROCESS_MEMORY_LOCAL), false);
	}
	if (setting == NP_PARALLEL_MEMORY_AUTO && np_private_memory_was_chosen())
		return true;

	/* Where the readers may not spread, the file cache must. */
	if (piles_up_cache && count > 0)
		return interleave_in_group(np_topology.cpu_nodes);

	if (!has_hash || (setting == NP_PARALLEL_MEMORY_AUTO &&
					  (count == 1 || min_dynamic_shared_memory > 0)))
		return true;
	return interleave_in_group(count > 1 ? *nodes : np_topology.cpu_nodes);
}

/* Returns to the policy of process_memory.  Never fails. */
void
np_private_memory_leave_group(void)
{
	in_group = false;
	np_private_memory_refresh(false);
}
