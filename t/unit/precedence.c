/*
 * precedence.c
 *	  Which of a process's requests for nodes wins.
 */
#include "postgres.h"

#include "cpu/cpu.h"
#include "unit.h"

static void
request(NpAffinityRequests *requests, NpAffinityReason reason, int node)
{
	NpSet nodes;

	np_set_only(&nodes, node);
	np_set_pack(&requests->nodes[reason], &nodes);
}

static int
winning_node(const NpAffinityRequests *requests)
{
	NpSet usable;
	NpSet nodes;

	np_set_fill(&usable);
	return np_precedence_resolve(requests, &usable, &nodes) ? np_set_first(&nodes) :
															  NP_NO_NODE;
}

static void
order_of_reasons(void)
{
	NpAffinityRequests requests = {0};

	CHECK(winning_node(&requests) == NP_NO_NODE);
	request(&requests, NP_AFFINITY_PGPROC_NODE, 5);
	CHECK(winning_node(&requests) == 5);
	request(&requests, NP_AFFINITY_HOME, 7);
	CHECK(winning_node(&requests) == 7);
	request(&requests, NP_AFFINITY_PARALLEL_GROUP, NP_NODE_LIMIT - 1);
	CHECK(winning_node(&requests) == NP_NODE_LIMIT - 1);
	request(&requests, NP_AFFINITY_BACKGROUND, 0);
	CHECK(winning_node(&requests) == 0);

	/* A weaker request has stood all the while. */
	request(&requests, NP_AFFINITY_BACKGROUND, NP_NO_NODE);
	request(&requests, NP_AFFINITY_PARALLEL_GROUP, NP_NO_NODE);
	CHECK(winning_node(&requests) == 7);
	request(&requests, NP_AFFINITY_HOME, NP_NO_NODE);
	CHECK(winning_node(&requests) == 5);
}

static void
strongest_usable_request_wins(void)
{
	int limit = one_in(2) ? 8 : NP_NODE_LIMIT;
	NpSet usable = random_set(between(0, limit / 2), limit);
	NpAffinityRequests requests;
	NpSet expected = {{0}};
	NpSet nodes;

	for (int reason = 0; reason < NP_NUM_AFFINITY_REASONS; reason++)
	{
		nodes = random_set(between(0, 3), limit);
		np_set_pack(&requests.nodes[reason], &nodes);
		np_set_intersect(&nodes, &usable);
		if (!np_set_is_empty(&nodes))
			expected = nodes;
	}
	CHECK(np_precedence_resolve(&requests, &usable, &nodes) ==
		  !np_set_is_empty(&expected));
	CHECK(np_set_equal(&nodes, &expected));
}

const Test precedence_tests[] = {
	{"a parallel group beats a home, and that the node of PGPROC", order_of_reasons, 1},
	{"the strongest request with a usable node wins", strongest_usable_request_wins,
	 500},
	{0},
};
