/*
 * precedence.c
 *	  Which of a process's requests for nodes wins.
 *
 * A pure function, so that it can be tested without a server.
 */
#include "postgres.h"

#include "cpu/cpu.h"

/*
 * Gives the usable nodes of the strongest request that has any.  If there is no
 * such request, the process is to run free: then the set is empty, and the
 * result is false.
 */
bool
np_precedence_resolve(const NpAffinityRequests *requests, const NpSet *usable,
					  NpSet *nodes)
{
	for (int reason = NP_NUM_AFFINITY_REASONS - 1; reason >= 0; reason--)
	{
		np_set_unpack(nodes, &requests->nodes[reason]);
		np_set_intersect(nodes, usable);
		if (!np_set_is_empty(nodes))
			return true;
	}
	return false;
}
