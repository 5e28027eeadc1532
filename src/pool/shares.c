/*
 * shares.c
 *	  Each node's share of the buffer pool, and the huge pages that it needs.
 *
 * Only totals count for a plan, never what happens to be free, so that the same
 * machine and settings always give the same one.
 */
#include "postgres.h"

#include "pool/pool.h"

/* The rest of a node is left for private memory and the kernel. */
#define USABLE_PART(bytes) ((bytes) / 4 * 3)

/*
 * By node number.  Moving huge pages off a node shrinks its pool, and moving
 * them back restores it, so a later plan must not follow that shrinking.
 */
static uint64 huge_pages_at_start[NP_NODE_LIMIT];

static uint64
memory_total(int node)
{
	const NpMachine *machine = &np_topology.machine;

	return machine->nodes[np_machine_position(machine, node)].memory_total;
}

/* The size of the node's pool, or "if_unreadable" if it has one that cannot be read. */
static uint64
huge_pages_on(int node, Size page_size, uint64 if_unreadable)
{
	NpHugePool pool;

	if (np_huge_pool_read(node, page_size, &pool))
		return pool.total;
	return errno == ENOENT ? 0 : if_unreadable;
}

/* Gives each of these nodes the same share, and no other node any. */
void
np_shares_make_equal(NpShares *shares, const NpSet *nodes)
{
	memset(shares, 0, sizeof(NpShares));
	np_foreach_member (node, nodes)
	{
		shares->node[shares->count] = node;
		shares->weight[shares->count++] = 1;
	}
}

/* Gives the usable nodes their listed weights, or 1 if they are not listed. */
static void
apply_list(NpShares *shares, const NpWeightList *list, NpOutcome *outcome)
{
	NpShares listed = {0};

	np_foreach_member (node, &np_topology.used)
	{
		listed.node[listed.count] = node;
		listed.weight[listed.count] =
			np_set_has(&list->named, node) ? list->weight[node] : 1;
		listed.count += listed.weight[listed.count] > 0;
	}
	outcome->nodes = list->named;
	np_set_subtract(&outcome->nodes, &np_topology.used);
	if (!np_set_is_empty(&outcome->nodes))
		outcome->code = NP_REASON_UNUSABLE_WEIGHTS;
	if (listed.count == 0)
		outcome->code = NP_REASON_NO_WEIGHT;
	else
		*shares = listed;
}

/*
 * The shares that the settings ask for, whether or not the nodes can hold them.  The
 * outcome's detail is an NpWeightsKind.  With UNUSABLE_WEIGHTS it names the nodes that
 * were left out, and with NO_WEIGHT the shares are equal.
 */
NpOutcome
np_shares_wanted(NpShares *shares)
{
	NpWeightList list;
	NpOutcome outcome = {.detail = np_setting_weights(&list)};
	uint64 sizes[NP_MAX_NODES] = {0};

	np_shares_make_equal(shares, &np_topology.used);
	if (outcome.detail == NP_WEIGHTS_LIST)
		apply_list(shares, &list, &outcome);
	else if (outcome.detail == NP_WEIGHTS_MEMORY)
	{
		for (int i = 0; i < shares->count; i++)
			sizes[i] = memory_total(shares->node[i]);
		np_shares_fit(shares, sizes, PG_UINT64_MAX);
	}
	return outcome;
}

/* What the segment needs on the node: its share, and an equal part of the rest. */
uint64
np_shares_huge_pages(const NpShares *shares, int node, Size page_size)
{
	uint64 rest = np_round_up(np_segment.layout.size, page_size) - np_pool_size();
	double total_weight = 0;
	double weight = 0;

	for (int i = 0; i < shares->count; i++)
	{
		total_weight += shares->weight[i];
		if (shares->node[i] == node)
			weight = shares->weight[i];
	}
	if (weight == 0)
		return 0;
	return np_divide_up((uint64) ((double) np_pool_size() * weight / total_weight) +
							rest / shares->count,
						page_size);
}

/* A node's part of the segment beyond the pool, in the huge pages in use. */
uint64
np_shares_rest_pages(const NpShares *shares)
{
	Assert(shares->count > 0);
	return np_divide_up((np_segment.layout.size - np_pool_size()) / shares->count,
						np_segment.page_size);
}

/*
 * The huge pages that the node lacks for its share, if others have "taken" so many.
 * One too few does not count: the kernel rounds when it deals a pool out.
 */
uint64
np_shares_missing_huge_pages(const NpShares *shares, int node, uint64 taken)
{
	Size page_size = np_segment_huge_page_size();
	uint64 needed = np_shares_huge_pages(shares, node, page_size);
	uint64 present = huge_pages_on(node, page_size, needed + taken);

	present -= Min(present, taken);
	return needed > present + 1 ? needed - present : 0;
}

/* The bytes of the node's reserved huge pages, and one more for that rounding. */
static uint64
huge_capacity(int node)
{
	uint64 all = np_divide_up(np_segment.layout.size, np_segment.page_size);
	uint64 pages = huge_pages_on(node, np_segment.page_size, all);

	if (!IsUnderPostmaster)
		huge_pages_at_start[node] = pages;
	pages = Max(pages, huge_pages_at_start[node]);
	return pages > 0 ? (pages + 1) * np_segment.page_size : 0;
}

/* The bytes of the node's ordinary memory that the segment may take. */
static uint64
small_capacity(int node)
{
	Size sizes[NP_MAX_HUGE_SIZES];
	int nsizes = np_huge_page_sizes(sizes);
	uint64 bytes = memory_total(node);

	for (int i = 0; i < nsizes; i++)
		bytes -= Min(bytes, huge_pages_on(node, sizes[i], 0) * sizes[i]);
	return USABLE_PART(bytes);
}

/* Whatever its share of the pool, a node gets an equal part of the rest. */
static uint64
pool_capacity(int node, int nnodes)
{
	uint64 bytes = np_segment.hugetlb ? huge_capacity(node) : small_capacity(node);

	return bytes - Min(bytes, (np_segment.layout.size - np_pool_size()) / nnodes);
}

/*
 * The shares to plan with.  Besides those of np_shares_wanted(), the codes are
 * UNEQUAL_SHARES, and HUGE_POOL_SHORT with the nodes that are short.
 */
NpOutcome
np_shares_for_pool(NpShares *shares)
{
	NpOutcome outcome = np_shares_wanted(shares);
	NpSet short_nodes = {{0}};
	int wanted_count = shares->count;
	uint64 capacity[NP_MAX_NODES] = {0};

	for (int i = 0; np_segment.hugetlb && i < shares->count; i++)
		if (np_shares_missing_huge_pages(shares, shares->node[i], 0) > 0)
			np_set_add(&short_nodes, shares->node[i]);

	if (outcome.detail == NP_WEIGHTS_AUTO && shares->count > 1)
	{
		for (int i = 0; i < shares->count; i++)
			capacity[i] = pool_capacity(shares->node[i], shares->count);
		np_shares_fit(shares, capacity, np_pool_size());
		if (shares->count < wanted_count || !np_shares_are_equal(shares))
			outcome.code = NP_REASON_UNEQUAL_SHARES;
	}

	if (!np_set_is_empty(&short_nodes))
	{
		outcome.code = NP_REASON_HUGE_POOL_SHORT;
		outcome.nodes = short_nodes;
	}
	return outcome;
}
