/*
 * policy.c
 *	  Memory policies of processes and of address ranges.
 *
 * libnuma's thin wrappers are used, not numa_tonode_memory() and its kin: those
 * bind by default, and print a failure instead of returning it.  No policy made
 * here binds, since an empty huge page pool would then raise SIGBUS.
 */
#include "postgres.h"

#include "os/os.h"

/* The kernel's values, which older headers lack. */
#define MODE_LOCAL 4
#define MODE_PREFERRED_MANY 5
#define MODE_WEIGHTED_INTERLEAVE 6
#define MODE_WITHOUT_FLAGS(mode) ((mode) &0xFF)

/* The kernel reads one bit fewer than it is told. */
#define MASK_BITS (NP_NODE_LIMIT + 1)

/* The kernel's default: the node of the CPU that first touches a page. */
NpPolicy
np_policy_local(void)
{
	return (NpPolicy){.mode = MPOL_DEFAULT};
}

/* These nodes while they have room, and then any.  Several take Linux 5.15. */
NpPolicy
np_policy_prefer(const NpSet *nodes)
{
	return (NpPolicy){np_set_count(nodes) > 1 ? MODE_PREFERRED_MANY : MPOL_PREFERRED,
					  *nodes};
}

/* This node while it has room, and then any. */
NpPolicy
np_policy_prefer_node(int node)
{
	NpPolicy policy = {.mode = MPOL_PREFERRED};

	Assert(node >= 0);
	np_set_add(&policy.nodes, node);
	return policy;
}

/* These nodes in turn, page by page. */
NpPolicy
np_policy_interleave(const NpSet *nodes)
{
	return (NpPolicy){MPOL_INTERLEAVE, *nodes};
}

/* Are they the same in mode, flags and nodes? */
bool
np_policy_equal(const NpPolicy *a, const NpPolicy *b)
{
	return a->mode == b->mode && np_set_equal(&a->nodes, &b->nodes);
}

/* Does it take the running CPU's node first?  A binding does, among its own nodes. */
bool
np_policy_is_local(const NpPolicy *policy)
{
	return policy->mode == MPOL_DEFAULT || policy->mode == MODE_LOCAL ||
		   np_policy_is_binding(policy);
}

/* Does the policy forbid all nodes but its own? */
bool
np_policy_is_binding(const NpPolicy *policy)
{
	return MODE_WITHOUT_FLAGS(policy->mode) == MPOL_BIND;
}

/* Does the policy deal pages to its nodes in turn, with or without weights? */
bool
np_policy_is_interleaving(const NpPolicy *policy)
{
	return MODE_WITHOUT_FLAGS(policy->mode) == MPOL_INTERLEAVE ||
		   MODE_WITHOUT_FLAGS(policy->mode) == MODE_WEIGHTED_INTERLEAVE;
}

/* The word for the policy in numa_kernel_status. */
const char *
np_policy_name(const NpPolicy *policy)
{
	switch (MODE_WITHOUT_FLAGS(policy->mode))
	{
		case MPOL_DEFAULT:
		case MODE_LOCAL:
			return "local";
		case MPOL_PREFERRED:
		case MODE_PREFERRED_MANY:
			return "prefer";
		case MPOL_BIND:
			return "bind";
		case MPOL_INTERLEAVE:
		case MODE_WEIGHTED_INTERLEAVE:
			return "interleave";
		default:
			return "other";
	}
}

/* Gives the policy of the mapping at this address, or with NULL that of the process. */
static bool
read_policy(void *address, NpPolicy *policy)
{
	*policy = np_policy_local();
	return np_call_works(NP_CALL_GET_MEMPOLICY) &&
		   np_libnuma.get_mempolicy(&policy->mode, policy->nodes.words, MASK_BITS,
									address, address ? MPOL_F_ADDR : 0) == 0;
}

/* Gives this process's policy.  After a failure that is the local one. */
bool
np_policy_get(NpPolicy *policy)
{
	return read_policy(NULL, policy);
}

/* Sets this process's policy, for what it allocates from now on. */
bool
np_policy_set(const NpPolicy *policy)
{
	return np_call_works(NP_CALL_SET_MEMPOLICY) &&
		   np_libnuma.set_mempolicy(policy->mode, policy->nodes.words, MASK_BITS) == 0;
}

/*
 * Sets the policy of whole pages of a mapping, and splits the mapping there.
 * Pages that exist stay where they are.
 */
bool
np_policy_set_range(void *start, Size size, const NpPolicy *policy)
{
	return np_call_works(NP_CALL_MBIND) &&
		   np_libnuma.mbind(start, size, policy->mode, policy->nodes.words, MASK_BITS,
							0) == 0;
}

/*
 * Has the mapping at this address a policy of this mode?  Some sandboxes let mbind()
 * succeed and do nothing.  True if the kernel cannot be asked.
 */
bool
np_policy_holds_at(void *address, const NpPolicy *policy)
{
	NpPolicy found;

	if (!read_policy(address, &found) || found.mode == policy->mode)
		return true;
	errno = EOPNOTSUPP;
	return false;
}
