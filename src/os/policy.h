/*
 * policy.h
 *	  Memory policies of processes and of address ranges.
 */
#ifndef NP_POLICY_H
#define NP_POLICY_H

#include "util/set.h"

typedef struct NpPolicy
{
	int mode; /* the kernel's MPOL_ value, with its flags */
	NpSet nodes;
} NpPolicy;

extern NpPolicy np_policy_local(void);
extern NpPolicy np_policy_prefer(const NpSet *nodes);
extern NpPolicy np_policy_prefer_node(int node);
extern NpPolicy np_policy_interleave(const NpSet *nodes);
extern bool np_policy_equal(const NpPolicy *a, const NpPolicy *b);
extern bool np_policy_is_local(const NpPolicy *policy);
extern bool np_policy_is_binding(const NpPolicy *policy);
extern bool np_policy_is_interleaving(const NpPolicy *policy);
extern const char *np_policy_name(const NpPolicy *policy);

/* These return false with errno set. */
extern bool np_policy_get(NpPolicy *policy);
extern bool np_policy_set(const NpPolicy *policy);
extern bool np_policy_set_range(void *start, Size size, const NpPolicy *policy);
extern bool np_policy_holds_at(void *address, const NpPolicy *policy);

#endif
