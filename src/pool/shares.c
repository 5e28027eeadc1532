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

static NpFeature
apply_list(NpShares *shares, const NpWeightList *list)
{
	const char *hint = "Correct numa_placement.weights and reload.";
	NpSet unusable = list->named;
	NpShares listed = {0};

	np_foreach_member (node, &np_topology.used)
	{
		listed.node[listed.count] = node;
		listed.weight[listed.count] =
			np_set_has(&list->named, node) ? list->weight[node] : 1;
		listed.count += listed.weight[listed.count] > 0;
	}
	if (listed.count == 0)
		return np_feature(
			NP_PARTIAL, NP_REASON_NO_WEIGHT, hint,
			"using equal shares, because numa_placement.weights gives every "
			"usable node the weight 0");
	*shares = listed;

	np_set_subtract(&unusable, &np_topology.used);
	if (!np_set_is_empty(&unusable))
		return np_feature(NP_PARTIAL, NP_REASON_UNUSABLE_WEIGHTS, hint,
						  "leaving out unusable nodes %s of numa_placement.weights",
						  np_set_text(&unusable).text);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "shares are as listed");
}

/* The shares that the settings ask for, whether or not the nodes can hold them. */
NpFeature
np_shares_wanted(NpShares *shares)
{
	NpWeightList list;
	NpWeightsKind weights = np_setting_weights(&list);
	uint64 sizes[NP_MAX_NODES] = {0};

	np_shares_make_equal(shares, &np_topology.used);
	if (weights == NP_WEIGHTS_LIST)
		return apply_list(shares, &list);
	if (weights != NP_WEIGHTS_MEMORY)
		return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "shares are equal");

	for (int i = 0; i < shares->count; i++)
		sizes[i] = memory_total(shares->node[i]);
	np_shares_fit(shares, sizes, PG_UINT64_MAX);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "shares follow the nodes' sizes");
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

/* One page too few does not count: the kernel rounds when it deals a pool out. */
static uint64
missing_huge_pages(const NpShares *shares, int node, uint64 taken)
{
	Size page_size = np_segment_huge_page_size();
	uint64 needed = np_shares_huge_pages(shares, node, page_size);
	uint64 present = huge_pages_on(node, page_size, needed + taken);

	present -= Min(present, taken);
	return needed > present + 1 ? needed - present : 0;
}

/* What the node lacks for its share, beside those that others were found to hold. */
uint64
np_shares_missing_huge_pages(const NpShares *shares, int node)
{
	return missing_huge_pages(shares, node, np_off_plan_huge_pages_taken(node));
}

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

/* The shares to plan with. */
NpFeature
np_shares_for_pool(NpShares *shares)
{
	NpFeature result = np_shares_wanted(shares);
	NpWeightList list;
	NpSet short_nodes = {{0}};
	NpHugePool all;
	int wanted_count = shares->count;
	uint64 capacity[NP_MAX_NODES] = {0};

	for (int i = 0; np_segment.hugetlb && i < shares->count; i++)
		if (missing_huge_pages(shares, shares->node[i], 0) > 0)
			np_set_add(&short_nodes, shares->node[i]);

	if (np_setting_weights(&list) == NP_WEIGHTS_AUTO && shares->count > 1)
	{
		for (int i = 0; i < shares->count; i++)
			capacity[i] = pool_capacity(shares->node[i], shares->count);
		np_shares_fit(shares, capacity, np_pool_size());
		if (shares->count < wanted_count || !np_shares_are_equal(shares))
			result = np_feature_notable(np_feature(
				NP_ACTIVE, NP_REASON_UNEQUAL_SHARES, NULL,
				"shares are unequal, because a node cannot hold an equal one"));
	}

	if (!np_set_is_empty(&short_nodes))
		result =
			np_feature(NP_PARTIAL, NP_REASON_HUGE_POOL_SHORT, NP_ADD_HUGE_PAGES,
					   "nodes %s have too few huge pages for their share%s",
					   np_set_text(&short_nodes).text,
					   np_huge_pool_read(NP_NO_NODE, np_segment.page_size, &all) &&
							   all.surplus > 0 ?
						   ", since vm.nr_overcommit_hugepages made them elsewhere" :
						   "");
	return result;
}
