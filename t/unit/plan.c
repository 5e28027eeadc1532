/*
 * plan.c
 *	  Properties of the plan, on random machines and segments.
 */
#include "postgres.h"

#include <math.h>

#include "pool/pool.h"
#include "unit.h"
#include "util/util.h"

#define DESCRIPTOR_SIZE 64
#define FEWEST_BUFFERS ((int) (128 * NP_KB / BLCKSZ))
#define MOST_BUFFERS ((int) (4096 * NP_GB / BLCKSZ))

static NpShares
random_shares(void)
{
	int count = one_in(20) ? between(9, NP_MAX_NODES) : between(1, 8);
	NpSet nodes = random_set(count, one_in(2) ? count + 1 : NP_NODE_LIMIT);
	int heaviest = (int) ONE_OF(1, 1, 4, NP_MAX_WEIGHT);
	NpShares shares = {0};

	np_foreach_member (node, &nodes)
	{
		shares.node[shares.count] = node;
		shares.weight[shares.count++] = any_magnitude(1, heaviest);
	}
	return shares;
}

static NpArray
append_array(Size *end, Size alignment, Size item_size, int count)
{
	NpArray array = {np_round_up(*end, alignment), item_size, count};

	*end = np_array_end(&array);
	return array;
}

/* In the server's order.  A page size of 0 stands for any. */
static NpLayout
random_layout(Size page_size)
{
	NpLayout layout = {0};
	int buffers = any_magnitude(FEWEST_BUFFERS, MOST_BUFFERS);
	int slots = any_magnitude(8, 5000);
	Size end = any_magnitude(64, 64 << 20);

	layout.page_size = page_size ?
						   page_size :
						   ONE_OF(4 * NP_KB, 64 * NP_KB, 2 * NP_MB, 512 * NP_MB, NP_GB);
	layout.small_page_size =
		layout.page_size == 512 * NP_MB || layout.page_size == 64 * NP_KB ? 64 * NP_KB :
																			4 * NP_KB;
	layout.descriptors =
		append_array(&end, ONE_OF(64, 128, 4096), DESCRIPTOR_SIZE, buffers);
	layout.blocks =
		append_array(&end, ONE_OF(128, 4096, layout.page_size), BLCKSZ, buffers);
	end += (Size) buffers * between(16, 100) + any_magnitude(1, 16 << 20);
	layout.procs = append_array(&end, 8, (Size) 8 * between(100, 120), slots);
	if (one_in(2))
		layout.fast_path = append_array(&end, 8, 72 << between(0, 6), slots);

	if (layout.page_size > layout.small_page_size && one_in(2) &&
		np_round_down(layout.procs.start, layout.page_size) >=
			np_array_end(&layout.blocks))
	{
		layout.small_start = np_round_down(layout.procs.start, layout.page_size);
		layout.small_end = np_round_up(end, layout.page_size);
	}
	layout.size = np_round_up(end + any_magnitude(1, 16 << 20), layout.page_size);
	return layout;
}

static NpArrangement
random_mode(void)
{
	return (NpArrangement) ONE_OF(NP_ARRANGE_OFF, NP_ARRANGE_INTERLEAVE,
								  NP_ARRANGE_STRIPED, NP_ARRANGE_STRIPED);
}

static NpPlan
random_plan(Size page_size, NpArrangement buffers, NpArrangement pgproc)
{
	NpPlan plan = {.buffers = buffers, .pgproc = pgproc};

	plan.layout = random_layout(page_size);
	plan.pool = random_shares();
	plan.procs = random_shares();
	np_plan_complete(&plan);
	return plan;
}

static int
position_in(const NpShares *shares, int node)
{
	for (int i = 0; i < shares->count; i++)
		if (shares->node[i] == node)
			return i;
	return -1;
}

static int
node_at(const NpPlan *plan, Size offset)
{
	return np_plan_range(plan, offset).node;
}

static bool
touches(const NpRange *range, const NpArray *array)
{
	return range->start < np_array_end(array) && range->end > array->start;
}

static void
check_owner(const NpPlan *plan, const NpRange *range)
{
	const NpLayout *layout = &plan->layout;
	bool pool = touches(range, &layout->descriptors) || touches(range, &layout->blocks);
	bool procs = touches(range, &layout->procs) || touches(range, &layout->fast_path);

	if (plan->buffers == NP_ARRANGE_OFF && plan->pgproc == NP_ARRANGE_OFF)
		CHECK(range->node == NP_UNPLACED);
	else if (range->node == NP_UNPLACED)
		CHECK((pool && plan->buffers == NP_ARRANGE_OFF) ||
			  (procs && plan->pgproc == NP_ARRANGE_OFF));
	else if (range->node == NP_INTERLEAVED)
		CHECK(!(pool && plan->buffers == NP_ARRANGE_STRIPED) &&
			  !(procs && plan->pgproc == NP_ARRANGE_STRIPED));
	else
		CHECK((pool && plan->buffers != NP_ARRANGE_OFF &&
			   position_in(&plan->pool, range->node) >= 0) ||
			  (procs && plan->pgproc == NP_ARRANGE_STRIPED &&
			   position_in(&plan->procs, range->node) >= 0));
}

/* No overlap: a byte inside a range, asked about by itself, has the same node. */
static void
covers_segment(void)
{
	NpArrangement buffers = random_mode();
	NpPlan plan = random_plan(0, buffers, random_mode());
	const NpLayout *layout = &plan.layout;

	CHECK(plan.nstripes <= NP_MAX_STRIPES + 1);
	for (Size offset = 0; offset < layout->size;)
	{
		NpRange range = np_plan_range(&plan, offset);
		bool small = offset >= layout->small_start && offset < layout->small_end;

		CHECK(range.start == offset && range.end > offset && range.end <= layout->size);
		CHECK(range.end % (small ? layout->small_page_size : layout->page_size) == 0);
		CHECK(!(offset < layout->small_start && range.end > layout->small_start));
		CHECK(!(offset < layout->small_end && range.end > layout->small_end));
		CHECK(node_at(&plan, range.end - 1) == range.node);
		CHECK(node_at(&plan, offset + random() % (range.end - offset)) == range.node);
		check_owner(&plan, &range);
		offset = range.end;
	}
}

/* Stripes have whole pages, and no node is more than "slack" off its share. */
static void
check_prefixes(const NpPlan *plan, double slack)
{
	const NpLayout *layout = &plan->layout;
	const NpArray *blocks = &layout->blocks;
	double bytes[NP_MAX_NODES] = {0};
	double total_weight = 0;

	for (int i = 0; i < plan->pool.count; i++)
		total_weight += plan->pool.weight[i];
	for (Size offset = blocks->start; offset < np_array_end(blocks);)
	{
		NpRange range = np_plan_range(plan, offset);
		int position = position_in(&plan->pool, range.node);

		CHECK(position >= 0 && range.end > offset);
		CHECK(range.end <= np_layout_mapping_end(layout, offset));
		CHECK(!np_span_has(&layout->huge_blocks, range.end) ||
			  (range.end - layout->huge_blocks.start) % layout->huge_page_size == 0);
		CHECK(node_at(plan, range.end - 1) == range.node);

		offset = Min(range.end, np_array_end(blocks));
		bytes[position] += (double) (offset - range.start);
		for (int i = 0; i < plan->pool.count; i++)
			CHECK(fabs(bytes[i] - (double) (offset - blocks->start) *
									  plan->pool.weight[i] / total_weight) <= slack);
	}
}

/* Where pages are larger than blocks, stripes are rounded to them at both ends. */
static void
shares_every_prefix(void)
{
	NpPlan plan = random_plan(0, one_in(3) ? NP_ARRANGE_INTERLEAVE : NP_ARRANGE_STRIPED,
							  random_mode());

	CHECK(plan.nstripes > 0 || np_shares_are_equal(&plan.pool));
	if (plan.nstripes > 0)
		check_prefixes(&plan, (double) plan.stripe_buffers * BLCKSZ +
								  2.0 * (double) plan.layout.page_size);
}

static void
counts_buffers_once(void)
{
	NpArrangement buffers = random_mode();
	NpPlan plan = random_plan(0, buffers, random_mode());
	int count = plan.layout.blocks.count;
	bool one_by_one = plan.nstripes > 0 && count <= 20000;
	int64 found[NP_NODE_LIMIT] = {0};
	int64 total = 0;

	for (int buffer = 0; one_by_one && buffer < count; buffer++)
		found[node_at(&plan, np_layout_buffer_offset(&plan.layout, buffer))]++;
	for (int node = 0; node < NP_NODE_LIMIT; node++)
	{
		int64 planned = np_plan_buffers_on(&plan, node);

		CHECK(planned >= 0 && (!one_by_one || planned == found[node]));
		total += planned;
	}
	CHECK(np_layout_buffers_below(&plan.layout, 0) == 0);
	CHECK(np_layout_buffers_below(&plan.layout, plan.layout.size) == count);
	CHECK(total == (buffers == NP_ARRANGE_OFF ? 0 : count));
}

static void
keeps_buffer_with_descriptor(void)
{
	NpPlan plan = random_plan(4 * NP_KB, NP_ARRANGE_STRIPED, random_mode());
	const NpLayout *layout = &plan.layout;
	int count = layout->blocks.count;

	CHECK((plan.buffers == NP_ARRANGE_STRIPED) ==
		  (plan.pool.count == 1 || count >= 64 * plan.pool.count));
	for (int i = 0; plan.buffers == NP_ARRANGE_STRIPED && i < 600; i++)
	{
		/* Both ends of the pool, and both sides of some boundaries. */
		int boundary = plan.first_stripe_buffers +
					   plan.stripe_buffers * between(0, plan.nstripes - 1);
		int64 wish = ONE_OF(i / 4, Max(count - 1 - i / 4, 0), boundary - 1, boundary);
		int buffer = (int) Min(wish, count - 1);
		Size block = layout->blocks.start + (Size) buffer * BLCKSZ;
		int node =
			node_at(&plan, layout->descriptors.start + (Size) buffer * DESCRIPTOR_SIZE);

		CHECK(node >= 0);
		CHECK(node_at(&plan, np_layout_buffer_offset(layout, buffer)) == node);
		CHECK(np_plan_allows(&plan, block + BLCKSZ / 2, node));
		CHECK(!np_plan_allows(&plan, block + BLCKSZ / 2, node + 1));
		if (block % layout->page_size == 0)
			CHECK(node_at(&plan, block) == node &&
				  node_at(&plan, block + BLCKSZ - 1) == node);
	}
}

/* The pool may have the first page, and the last may be partly filled. */
static void
shares_pgproc(void)
{
	NpPlan plan = random_plan(0, random_mode(), NP_ARRANGE_STRIPED);
	const NpArray *procs = &plan.layout.procs;
	Size page_size = np_layout_page_size(&plan.layout, procs->start);
	double per_page = (double) page_size / (double) procs->item_size;
	double share = (double) procs->count / plan.procs.count;
	int slots[NP_NODE_LIMIT] = {0};

	CHECK((plan.pgproc == NP_ARRANGE_STRIPED) ==
		  (plan.procs.count == 1 ||
		   procs->count * procs->item_size >= page_size * plan.procs.count));
	if (plan.pgproc != NP_ARRANGE_STRIPED)
		return;
	for (int slot = 0; slot < procs->count; slot++)
	{
		Size offset = np_layout_proc_offset(&plan.layout, slot);
		int node = node_at(&plan, offset);

		if (np_round_down(offset, page_size) < np_array_end(&plan.layout.blocks))
			continue;
		CHECK(position_in(&plan.procs, node) >= 0);
		slots[node]++;
	}

	/* A page holds a whole number of slots, which is up to one off the mean. */
	for (int i = 0; i < plan.procs.count; i++)
		CHECK(fabs(slots[plan.procs.node[i]] - share) <=
			  2 * per_page + share / per_page + 1);
}

static void
fits_capacities(void)
{
	NpShares before = random_shares();
	NpShares after = before;
	uint64 capacity[NP_MAX_NODES];
	double weight[NP_MAX_NODES] = {0};
	double total_weight = 0;
	uint64 total = 0;
	uint64 smallest = PG_UINT64_MAX;
	uint64 demand;

	for (int i = 0; i < before.count; i++)
	{
		capacity[i] = one_in(8) ? 0 : any_magnitude(64, 1 << 20) * NP_MB;
		total += capacity[i];
		smallest = Min(smallest, capacity[i]);
	}
	demand =
		ONE_OF(PG_UINT64_MAX, total / 100 * between(1, 100), smallest * before.count);
	demand = Max(demand, NP_MB);
	np_shares_fit(&after, capacity, demand);
	if (total == 0)
	{
		CHECK(memcmp(&before, &after, sizeof(NpShares)) == 0);
		return;
	}

	for (int i = 0; i < after.count; i++)
	{
		CHECK(after.weight[i] >= 1 && after.weight[i] <= NP_MAX_WEIGHT);
		CHECK(position_in(&before, after.node[i]) >= 0);
		total_weight += weight[position_in(&before, after.node[i])] = after.weight[i];
	}
	for (int i = 0; i < before.count; i++)
	{
		double planned = (double) Min(demand, total) * weight[i] / total_weight;
		double rounding =
			(double) Min(demand, total) * 2 * before.count / NP_MAX_WEIGHT;

		CHECK((weight[i] > 0) == (capacity[i] > 0));
		CHECK(planned <= (double) capacity[i] + rounding);

		/* Only a full node gets less than another. */
		for (int other = 0; other < before.count; other++)
			CHECK(weight[i] >= weight[other] ||
				  planned >= (double) capacity[i] - rounding);
	}
	CHECK(demand > smallest * before.count || np_shares_are_equal(&after));
}

/* As if the segment lay at any address, and its blocks had been rotated. */
static NpPlan
random_transparent_plan(void)
{
	NpPlan plan;
	NpLayout *layout = &plan.layout;
	Size size;
	Size by;

	do
	{
		plan =
			random_plan(ONE_OF(4 * NP_KB, 64 * NP_KB), NP_ARRANGE_OFF, random_mode());
		size = layout->page_size == 4 * NP_KB ? 2 * NP_MB : 512 * NP_MB;
	} while ((Size) layout->blocks.count * BLCKSZ < 4 * size);

	by = layout->page_size * between(0, (int) (size / layout->page_size) - 1);
	layout->huge_page_size = size;
	layout->huge_blocks.start = np_round_up(layout->blocks.start + by, size) - by;
	layout->huge_blocks.end = np_round_down(np_array_end(&layout->blocks), size) - by;
	np_layout_add_seam(
		layout, np_round_down(np_array_end(&layout->blocks), layout->page_size) - by);
	plan.buffers = one_in(2) ? NP_ARRANGE_STRIPED : NP_ARRANGE_INTERLEAVE;
	np_plan_complete(&plan);
	return plan;
}

static void
deals_whole_transparent_pages(void)
{
	NpPlan plan = random_transparent_plan();

	check_prefixes(&plan, (plan.stripe_buffers + 2.0) * BLCKSZ +
							  2.0 * (double) plan.layout.page_size);
}

static void
falls_back_on_interleaving(void)
{
	NpPlan wanted = random_transparent_plan();
	NpPlan plan = np_plan_without_stripes(&wanted);
	const NpArray *blocks = &plan.layout.blocks;
	Size middle = blocks->start + blocks->item_size * (blocks->count / 2);

	CHECK(np_layout_page_size(&plan.layout, middle) ==
		  np_layout_page_size(&wanted.layout, middle));
	CHECK(plan.nstripes == 0 && np_shares_are_equal(&plan.pool));
	CHECK(node_at(&plan, middle) == NP_INTERLEAVED);
}

/* The filler goes from range to range, and ends where the pool begins or ends. */
static void
places_only_blocks_by_touch(void)
{
	NpPlan plan = one_in(2) ? random_transparent_plan() :
							  random_plan(0, NP_ARRANGE_OFF, NP_ARRANGE_OFF);
	NpLayout *layout = &plan.layout;
	Size start = np_round_down(layout->blocks.start, layout->page_size);
	Size end = np_round_up(np_array_end(&layout->blocks), layout->page_size);

	layout->by_touch = true;
	layout->small_start = layout->small_end = 0;
	plan.buffers = one_in(2) ? NP_ARRANGE_STRIPED : NP_ARRANGE_INTERLEAVE;
	plan.pgproc = NP_ARRANGE_OFF;
	np_plan_complete(&plan);
	CHECK((Size) plan.stripe_buffers * BLCKSZ >=
		  Max(NP_TOUCH_BYTES, layout->page_size));
	check_prefixes(&plan, (plan.stripe_buffers + 2.0) * BLCKSZ +
							  2.0 * (double) layout->page_size);
	for (Size offset = 0; offset < layout->size;)
	{
		NpRange range = np_plan_range(&plan, offset);

		CHECK(range.end > offset);
		CHECK(range.node == NP_UNPLACED ? range.end <= start || offset >= end :
										  offset >= start && range.end <= end);
		offset = range.end;
	}
}

/* Or a reload from "auto" to "equal" would count as a new plan. */
static void
ignores_scale_of_weights(void)
{
	NpPlan plan = random_plan(0, NP_ARRANGE_STRIPED, NP_ARRANGE_OFF);
	NpPlan scaled = plan;
	int factor = between(2, 9);

	for (int i = 0; i < plan.pool.count; i++)
		scaled.pool.weight[i] *= factor;
	np_plan_complete(&scaled);
	CHECK(memcmp(&plan.pool, &scaled.pool, sizeof(NpShares)) == 0);
}

const Test plan_tests[] = {
	{"plan: aligned ranges cover the segment, each byte once", covers_segment, 500},
	{"plan: every prefix of the pool is shared to within a stripe", shares_every_prefix,
	 500},
	{"plan: every buffer is counted once", counts_buffers_once, 300},
	{"plan: a buffer is with its descriptor on 4 kB pages",
	 keeps_buffer_with_descriptor, 500},
	{"plan: transparent huge pages are dealt whole, and fairly",
	 deals_whole_transparent_pages, 300},
	{"plan: without stripes it interleaves, on the same pages",
	 falls_back_on_interleaving, 100},
	{"plan: by touch it places the blocks alone, in whole pages",
	 places_only_blocks_by_touch, 300},
	{"plan: PGPROC is shared equally", shares_pgproc, 1000},
	{"plan: shares are as equal as capacities allow", fits_capacities, 3000},
	{"plan: only the ratio of weights counts", ignores_scale_of_weights, 100},
	{NULL},
};
