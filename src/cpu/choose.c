/*
 * choose.c
 *	  Which nodes a parallel group should run on.
 *
 * Pure functions, so that they can be tested for any machine.  A CPU here is a whole
 * core, however many threads it has.
 */
#include "postgres.h"

#include "cpu/cpu.h"

/* Gives the nodes on which the claim has CPUs. */
void
np_claim_nodes(const NpClaim *claim, NpSet *nodes)
{
	np_set_clear(nodes);
	for (int i = 0; i < claim->count; i++)
		np_set_add(nodes, claim->node[i]);
}

static int
nearest_then_idlest(const void *a, const void *b)
{
	const NpCandidate *x = a;
	const NpCandidate *y = b;

	if (x->distance != y->distance)
		return x->distance - y->distance;
	return x->idle != y->idle ? y->idle - x->idle : x->node - y->node;
}

static void
add_to_claim(NpClaim *claim, int node, int cpus)
{
	claim->node[claim->count] = (int16) node;
	claim->cpus[claim->count++] = (int16) cpus;
}

/*
 * The nearest node that has room, unless a farther one has a whole group fewer.
 * That keeps leaders that start together from all settling on one large node.
 */
static const NpCandidate *
single_node(const NpChoice *choice)
{
	const NpCandidate *best = NULL;

	for (int i = 0; i < choice->count; i++)
	{
		const NpCandidate *candidate = &choice->candidates[i];

		if ((!choice->may_move && candidate->node != choice->origin) ||
			(!choice->forced &&
			 candidate->idle - choice->unlocated < choice->processes))
			continue;
		if (best == NULL || candidate->claimed + choice->processes <= best->claimed)
			best = candidate;
	}
	return best;
}

/*
 * Takes idle CPUs from the nearest nodes, but not from the farthest ones, which
 * are on another socket.  If all are equally far, any may be taken.
 */
static NpClaim
widen(const NpChoice *choice)
{
	int farthest = choice->candidates[choice->count - 1].distance;
	bool flat = choice->candidates[1].distance == farthest;
	int needed = choice->processes;
	NpClaim claim = {0};

	for (int i = 0; i < choice->count && needed > 0 && claim.count < NP_MAX_CLAIM_NODES;
		 i++)
	{
		const NpCandidate *candidate = &choice->candidates[i];
		int cpus = Min(candidate->idle, needed);

		if (!flat && candidate->distance == farthest)
			break;
		if (cpus <= 0 && !choice->may_move && candidate->node == choice->origin)
			break;
		if (cpus > 0)
		{
			add_to_claim(&claim, candidate->node, cpus);
			needed -= cpus;
		}
	}

	/* To be confined to every node is to be free. */
	return needed > 0 || claim.count == choice->count ? (NpClaim){0} : claim;
}

/* Is "a" a better place than "b" for one more process of a group that spreads? */
static bool
is_emptier(const NpChoice *choice, const int *dealt, int a, int b)
{
	if (dealt[a] != dealt[b])
		return dealt[a] < dealt[b];
	return choice->candidates[a].claimed < choice->candidates[b].claimed;
}

/*
 * Deals the processes to the nodes in turn, the first to the leader's.  Nodes
 * without an idle CPU are passed over, unless the choice is forced.
 */
static NpClaim
spread(const NpChoice *choice)
{
	int count = Min(choice->count, NP_MAX_CLAIM_NODES);
	int dealt[NP_MAX_CLAIM_NODES] = {0};
	int idle = 0;
	NpClaim claim = {.spread = true};

	for (int i = 0; i < count; i++)
		idle += Max(choice->candidates[i].idle, 0);
	if (count == 0 || (!choice->forced && idle - choice->unlocated < choice->processes))
		return (NpClaim){0};

	for (int process = 0; process < choice->processes; process++)
	{
		int best = -1;

		for (int i = 0; i < count; i++)
		{
			if (!choice->forced && dealt[i] >= choice->candidates[i].idle)
				continue;
			if (best < 0 || is_emptier(choice, dealt, i, best))
				best = i;
			if (process == 0 && choice->candidates[i].node == choice->origin)
			{
				best = i;
				break;
			}
		}
		if (process == 0 && !choice->may_move &&
			choice->candidates[best].node != choice->origin)
			return (NpClaim){0};
		dealt[best]++;
	}

	for (int i = 0; i < count; i++)
		if (dealt[i] > 0)
			add_to_claim(&claim, choice->candidates[i].node, dealt[i]);
	return claim;
}

/*
 * The CPUs that the group should claim; none if it should run free.  Sorts the
 * choice's candidates.
 */
NpClaim
np_choose(NpChoice *choice)
{
	const NpCandidate *single;
	NpClaim claim = {0};

	Assert(choice->processes > 0 && choice->count <= NP_MAX_NODES);
	qsort(choice->candidates, choice->count, sizeof(NpCandidate), nearest_then_idlest);
	if (choice->form == NP_FORM_SPREAD)
		return spread(choice);

	single = single_node(choice);
	if (single != NULL)
		add_to_claim(&claim, single->node, choice->processes);
	else if (choice->count > 1 && !choice->forced && choice->unlocated == 0)
		claim = widen(choice);
	return claim.count == 0 && choice->form == NP_FORM_TOGETHER_OR_SPREAD ?
			   spread(choice) :
			   claim;
}

/* The node's index in the claim, or the claim's count if it is not there. */
static int
index_in_claim(const NpClaim *claim, int node)
{
	int i = 0;

	while (i < claim->count && claim->node[i] != node)
		i++;
	return i;
}

/* The CPUs that the claim has on this node. */
int
np_claim_cpus_on(const NpClaim *claim, int node)
{
	int i = index_in_claim(claim, node);

	return i < claim->count ? claim->cpus[i] : 0;
}

/*
 * Gives up a CPU on one node, which stays listed, for one on another.  Returns false,
 * and changes nothing, if the claim has none there or no room for another node.
 */
bool
np_claim_move(NpClaim *claim, int from, int to)
{
	int source = index_in_claim(claim, from);
	int target = index_in_claim(claim, to);

	if (np_claim_cpus_on(claim, from) == 0 || target == NP_MAX_CLAIM_NODES)
		return false;
	if (target == claim->count)
		add_to_claim(claim, to, 0);
	claim->cpus[target]++;
	claim->cpus[source]--;
	claim->resting[source] = Min(claim->resting[source], claim->cpus[source]);
	return true;
}

/*
 * Lets the cores rest that the group does not use.  awake[] has its processes that
 * do not sleep, in the claim's order; unless the group is spread, all come first.
 */
void
np_claim_rest(NpClaim *claim, const int *awake)
{
	int unseated = 0;

	for (int i = 0; i < claim->count; i++)
	{
		int wanted = awake[i] + (claim->spread ? 0 : unseated);

		claim->resting[i] = (int16) Max(claim->cpus[i] - wanted, 0);
		unseated = Max(wanted - claim->cpus[i], 0);
	}
}

/*
 * The node for one more process of a group that is spread.  members[] has the
 * processes so far, in the claim's order.  The node where the process is now has
 * its private memory, and is taken if it has room.  But some workers may never
 * come, so no node gets a second process before all have one.
 */
int
np_claim_next_node(const NpClaim *claim, const int *members, int current)
{
	int emptiest = 0;

	Assert(claim->spread && claim->count > 0);
	for (int i = 0; i < claim->count; i++)
		if (members[i] < claim->cpus[i] &&
			(members[emptiest] >= claim->cpus[emptiest] ||
			 members[i] < members[emptiest]))
			emptiest = i;

	for (int i = 0; i < claim->count; i++)
		if (claim->node[i] == current && members[i] < claim->cpus[i] &&
			(members[i] == 0 || members[emptiest] > 0))
			return current;
	return claim->node[emptiest];
}
