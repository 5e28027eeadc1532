/*
 * plan.c
 *	  Which node each page of the shared memory segment belongs on.
 *
 * Everything here is a pure function of its arguments, so that it can be tested
 * for any machine without a server.
 *
 * Stripes are cut where a page of descriptors ends, so that a buffer and its
 * descriptor share a node.  The blocks need not have a page boundary at the
 * same buffer.  A page that holds blocks of two stripes goes to the later one.
 *
 * Where we make transparent huge pages, only the blocks have them.  Stripes are
 * then cut where one of those ends, and it is the descriptors that do not quite fit.
 *
 * Without policies only the blocks are placed, since the server has touched the rest
 * before any hook.
 */
#include "postgres.h"

#include "pool/pool.h"

/* Each stripe costs time at start, so a middling pool has fewer than it could. */
#define FEW_STRIPES 2048
#define FEW_STRIPES_UP_TO (4 * NP_MB)

/* The unit in which the kernel allocates the byte at "offset". */
Size
np_layout_page_size(const NpLayout *layout, Size offset)
{
	if (np_span_has(&layout->huge_blocks, offset))
		return layout->huge_page_size;
	return offset >= layout->small_start && offset < layout->small_end ?
			   layout->small_page_size :
			   layout->page_size;
}

/* The first byte of that unit.  Transparent huge pages are aligned by address. */
Size
np_layout_page_start(const NpLayout *layout, Size offset)
{
	Size origin =
		np_span_has(&layout->huge_blocks, offset) ? layout->huge_blocks.start : 0;

	return origin + np_round_down(offset - origin, np_layout_page_size(layout, offset));
}

/* Notes that a mapping ends here.  There must be room for one more seam. */
void
np_layout_add_seam(NpLayout *layout, Size offset)
{
	Assert(layout->nseams < NP_MAX_SEAMS && offset <= layout->size);
	layout->seams[layout->nseams++] = offset;
}

/* The end of the mapping that holds this byte.  No alias may reach beyond it. */
Size
np_layout_mapping_end(const NpLayout *layout, Size offset)
{
	Size end = layout->size;

	if (offset < layout->small_end)
		end = offset < layout->small_start ? layout->small_start : layout->small_end;
	for (int i = 0; i < layout->nseams; i++)
		if (layout->seams[i] > offset)
			end = Min(end, layout->seams[i]);
	return end;
}

/*
 * The byte whose node counts as the buffer's.  A buffer has two 4 kB pages, and
 * always taking the same one would see only every other node of an interleaved
 * pool.  The golden ratio picks one or the other in step with no node count.
 */
Size
np_layout_buffer_offset(const NpLayout *layout, int buffer)
{
	bool first_half = ((uint32) buffer * 0x9E3779B9U) >> 31 != 0;

	return layout->blocks.start + layout->blocks.item_size * buffer +
		   (first_half ? 0 : layout->blocks.item_size / 2);
}

/* The byte whose node counts as a PGPROC's. */
Size
np_layout_proc_offset(const NpLayout *layout, int number)
{
	return layout->procs.start + layout->procs.item_size * number +
		   layout->procs.item_size / 2;
}

/* Gives the nodes that have a share. */
void
np_shares_nodes(const NpShares *shares, NpSet *nodes)
{
	np_set_clear(nodes);
	for (int i = 0; i < shares->count; i++)
		np_set_add(nodes, shares->node[i]);
}

/* Do all have the same weight?  True also if there are none. */
bool
np_shares_are_equal(const NpShares *shares)
{
	for (int i = 1; i < shares->count; i++)
		if (shares->weight[i] != shares->weight[0])
			return false;
	return true;
}

/*
 * Makes the shares of "demand" as equal as the capacities allow, or, if these
 * are too small together, proportional to them.  Drops nodes that get nothing.
 */
void
np_shares_fit(NpShares *shares, const uint64 *capacity, uint64 demand)
{
	uint64 low = 0;
	uint64 level = 0;
	int kept = 0;

	for (int i = 0; i < shares->count; i++)
		level = Max(level, capacity[i]);
	if (level == 0)
		return;

	/* Find the lowest level that, poured into every node, holds the demand. */
	while (level - low > 1)
	{
		uint64 middle = low + (level - low) / 2;
		uint64 held = 0;

		for (int i = 0; i < shares->count; i++)
			held += Min(capacity[i], middle);
		if (held >= demand)
			level = middle;
		else
			low = middle;
	}

	for (int i = 0; i < shares->count; i++)
	{
		double fill = (double) Min(capacity[i], level) / (double) level;

		shares->node[kept] = shares->node[i];
		shares->weight[kept] = (uint32) (fill * NP_MAX_WEIGHT);
		kept += shares->weight[kept] > 0;
	}
	shares->count = kept;
}

/* The stripe's first buffer. */
static int64
stripe_start(const NpPlan *plan, int stripe)
{
	return stripe == 0 ?
			   0 :
			   plan->first_stripe_buffers + (int64) plan->stripe_buffers * (stripe - 1);
}

static int
stripe_of(const NpPlan *plan, int64 buffer)
{
	return buffer < plan->first_stripe_buffers ?
			   0 :
			   (int) (1 + (buffer - plan->first_stripe_buffers) / plan->stripe_buffers);
}

/*
 * The pool fills from buffer 0, so every prefix of it must be shared fairly.
 * Each stripe goes, among the nodes that are not ahead of their share, to the
 * one that would soonest fall a stripe behind.  No node is ever further off.
 */
static void
deal_stripes(NpPlan *plan)
{
	const NpShares *pool = &plan->pool;
	uint64 given[NP_MAX_NODES] = {0};
	uint64 total_weight = 0;

	for (int i = 0; i < pool->count; i++)
		total_weight += pool->weight[i];

	plan->nstripes = stripe_of(plan, plan->layout.blocks.count - 1) + 1;
	for (int stripe = 0; stripe < plan->nstripes; stripe++)
	{
		uint64 dealt = stripe_start(plan, stripe);
		int best = 0;
		bool found = false;

		for (int i = 0; i < pool->count; i++)
		{
			if (given[i] * total_weight > dealt * pool->weight[i])
				continue;
			if (!found || (given[i] + plan->stripe_buffers) * pool->weight[best] <
							  (given[best] + plan->stripe_buffers) * pool->weight[i])
				best = i;
			found = true;
		}
		plan->owner[stripe] = (uint8) best;
		given[best] += stripe_start(plan, stripe + 1) - dealt;
	}
}

/* Doubles a stripe of so many buffers until the pool has few enough stripes. */
static int
grow_stripe(const NpArray *blocks, int buffers)
{
	while (blocks->count / buffers > (buffers * blocks->item_size < FEW_STRIPES_UP_TO ?
										  FEW_STRIPES :
										  NP_MAX_STRIPES) ||
		   blocks->count > (int64) buffers * NP_MAX_STRIPES)
		buffers *= 2;
	return buffers;
}

static uint32
common_divisor(uint32 a, uint32 b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

/* Reduces the weights to lowest terms, so that memcmp() can compare shares. */
static void
reduce_shares(NpShares *shares)
{
	uint32 divisor = 0;

	for (int i = 0; i < shares->count; i++)
		divisor = common_divisor(shares->weight[i], divisor);
	for (int i = 0; i < shares->count && divisor > 1; i++)
		shares->weight[i] /= divisor;
	for (int i = shares->count; i < NP_MAX_NODES; i++)
		shares->weight[i] = shares->node[i] = 0;
}

/*
 * Works out the stripes from what the plan was given.  An array that is too small
 * for stripes is interleaved instead, and the plan says so.  Never fails.
 */
void
np_plan_complete(NpPlan *plan)
{
	const NpLayout *layout = &plan->layout;
	const NpArray *descriptors = &layout->descriptors;
	int per_huge_page = (int) (layout->huge_page_size / layout->blocks.item_size);
	int per_page = per_huge_page > 0 ?
					   per_huge_page :
					   (int) (layout->page_size / descriptors->item_size);
	Size proc_pages = (np_array_end(&layout->procs) - layout->procs.start) /
					  np_layout_page_size(layout, layout->procs.start);

	Assert(plan->buffers != NP_ARRANGE_AUTO && plan->pgproc != NP_ARRANGE_AUTO);
	reduce_shares(&plan->pool);
	plan->pool_too_small = plan->buffers == NP_ARRANGE_STRIPED &&
						   plan->pool.count > 1 && !layout->by_touch &&
						   layout->blocks.count / per_page < plan->pool.count;
	if (plan->pool_too_small)
		plan->buffers = NP_ARRANGE_INTERLEAVE;
	plan->procs_too_small = plan->pgproc != NP_ARRANGE_OFF && plan->procs.count > 1 &&
							proc_pages < (Size) plan->procs.count;
	if (plan->procs_too_small)
		plan->pgproc = NP_ARRANGE_INTERLEAVE;

	plan->nstripes = plan->stripe_buffers = plan->first_stripe_buffers = 0;
	if (plan->buffers != NP_ARRANGE_OFF && per_huge_page > 0)
	{
		/* Also to interleave: the kernel would do that within each huge page. */
		Size head = layout->huge_blocks.start - layout->blocks.start;

		plan->stripe_buffers = grow_stripe(&layout->blocks, per_huge_page);
		plan->first_stripe_buffers = (int) np_divide_up(head, layout->blocks.item_size);
	}
	else if (plan->buffers != NP_ARRANGE_OFF && layout->by_touch)
		plan->stripe_buffers =
			grow_stripe(&layout->blocks, (int) (Max(layout->page_size, NP_TOUCH_BYTES) /
												layout->blocks.item_size));
	else if (plan->buffers == NP_ARRANGE_STRIPED)
	{
		Size head =
			np_round_up(descriptors->start, layout->page_size) - descriptors->start;

		plan->stripe_buffers = grow_stripe(&layout->blocks, per_page);
		plan->first_stripe_buffers = (int) np_divide_up(head, descriptors->item_size);
	}
	else if (plan->buffers == NP_ARRANGE_INTERLEAVE &&
			 !np_shares_are_equal(&plan->pool))
	{
		/* The kernel interleaves equally only, so deal single pages instead. */
		plan->stripe_buffers =
			grow_stripe(&layout->blocks, (int) np_divide_up(layout->page_size,
															layout->blocks.item_size));
	}
	else
		return;

	if (plan->first_stripe_buffers == 0)
		plan->first_stripe_buffers = plan->stripe_buffers;
	deal_stripes(plan);
}

/*
 * The nearest thing to a plan that takes no more than one policy: what it places is
 * interleaved equally over its nodes, by the kernel.  That plan is complete.
 */
NpPlan
np_plan_without_stripes(const NpPlan *plan)
{
	NpPlan plain = *plan;

	plain.pool_too_small = false;
	plain.nstripes = plain.stripe_buffers = plain.first_stripe_buffers = 0;
	if (plain.buffers != NP_ARRANGE_OFF)
		plain.buffers = NP_ARRANGE_INTERLEAVE;
	if (plain.pgproc != NP_ARRANGE_OFF)
		plain.pgproc = NP_ARRANGE_INTERLEAVE;
	for (int i = 0; i < plain.pool.count; i++)
		plain.pool.weight[i] = 1;
	return plain;
}

/* The item that has this byte, or the last one if it lies beyond them. */
static int
item_at(const NpArray *array, Size offset)
{
	return (int) Min((offset - array->start) / array->item_size,
					 (Size) array->count - 1);
}

/* How many buffers count as lying below "offset", by np_layout_buffer_offset(). */
int
np_layout_buffers_below(const NpLayout *layout, Size offset)
{
	int buffer = item_at(&layout->blocks, Max(offset, layout->blocks.start));

	return buffer + (np_layout_buffer_offset(layout, buffer) < offset);
}

/*
 * If the range starts within the array's pages, cuts it to them and returns
 * true; else cuts it so that it does not run into them.  Pages that the array
 * shares with its neighbours count only if it is being placed.
 */
static bool
enter_array(const NpPlan *plan, const NpArray *array, bool placed, NpRange *range)
{
	Size page_size =
		Min(np_layout_page_size(&plan->layout, array->start), plan->layout.page_size);
	Size start = (placed ? np_round_down : np_round_up)(array->start, page_size);
	Size end = (placed ? np_round_up : np_round_down)(np_array_end(array), page_size);

	if (array->count == 0 || start >= end || range->start >= end)
		return false;
	range->end = Min(range->end, range->start < start ? start : end);
	if (range->start >= start && !placed)
		range->node = NP_UNPLACED;
	return range->start >= start;
}

/* Cuts the range as enter_array() does, and if it is in a stripe, gives that node. */
static bool
plan_pool_array(const NpPlan *plan, const NpArray *array, NpRange *range)
{
	const NpLayout *layout = &plan->layout;
	Size page_end = np_layout_page_start(layout, range->start) +
					np_layout_page_size(layout, range->start);
	int stripe;

	if (plan->buffers == NP_ARRANGE_OFF ||
		(layout->by_touch && array == &layout->descriptors))
		return enter_array(plan, array, false, range);
	if (plan->nstripes == 0 ||
		(plan->buffers == NP_ARRANGE_INTERLEAVE && array == &layout->descriptors) ||
		!enter_array(plan, array, true, range))
		return false;

	stripe = stripe_of(plan, item_at(array, page_end - 1));
	range->node = plan->pool.node[plan->owner[stripe]];
	if (stripe + 1 < plan->nstripes)
	{
		Size next = array->start + array->item_size * stripe_start(plan, stripe + 1);

		range->end = Min(range->end, np_layout_page_start(layout, next));
	}
	return true;
}

/* The same for PGPROC.  A page of fast-path locks follows the owner of its middle. */
static bool
plan_proc_array(const NpPlan *plan, const NpArray *array, NpRange *range)
{
	const NpLayout *layout = &plan->layout;
	Size page_size = np_layout_page_size(layout, layout->procs.start);
	Size page = np_round_down(range->start, page_size);

	if (plan->pgproc == NP_ARRANGE_OFF)
		return enter_array(plan, array, false, range);
	if (plan->pgproc == NP_ARRANGE_INTERLEAVE || !enter_array(plan, array, true, range))
		return false;

	range->end = Min(range->end, page + page_size);
	if (array == &layout->fast_path)
	{
		Size middle = Max(page + page_size / 2, array->start);

		page = np_layout_proc_offset(layout, item_at(array, middle));
	}
	range->node =
		plan->procs.node[(page / page_size - layout->procs.start / page_size) %
						 plan->procs.count];
	return true;
}

/*
 * The node for the byte at "offset", and a page boundary up to which that at
 * least holds.  Where arrays share a page, the first one named here has it.
 */
NpRange
np_plan_range(const NpPlan *plan, Size offset)
{
	const NpLayout *layout = &plan->layout;
	NpRange range = {offset, np_layout_mapping_end(layout, offset),
					 layout->by_touch ? NP_UNPLACED : NP_INTERLEAVED};

	if (plan->buffers == NP_ARRANGE_OFF && plan->pgproc == NP_ARRANGE_OFF)
		range.node = NP_UNPLACED;
	else
		(void) (plan_pool_array(plan, &layout->descriptors, &range) ||
				plan_pool_array(plan, &layout->blocks, &range) ||
				plan_proc_array(plan, &layout->procs, &range) ||
				plan_proc_array(plan, &layout->fast_path, &range));
	return range;
}

static int
pool_position(const NpPlan *plan, int node)
{
	for (int i = 0; i < plan->pool.count; i++)
		if (plan->pool.node[i] == node)
			return i;
	return NP_NO_POSITION;
}

/*
 * Is this a right node for the byte at "offset"?  Placing by touch keeps the shares,
 * and for their sake it may depart from the stripes.
 */
bool
np_plan_allows(const NpPlan *plan, Size offset, int node)
{
	int planned = np_plan_range(plan, offset).node;

	if (planned == NP_INTERLEAVED || (planned >= 0 && plan->layout.by_touch))
		return pool_position(plan, node) != NP_NO_POSITION;
	return planned == node || planned == NP_UNPLACED;
}

/* How many buffers a completed plan puts on the node; 0 if it places none. */
int64
np_plan_buffers_on(const NpPlan *plan, int node)
{
	const NpArray *blocks = &plan->layout.blocks;
	int position = pool_position(plan, node);
	int64 count = 0;

	if (plan->buffers == NP_ARRANGE_OFF || position == NP_NO_POSITION)
		return 0;
	if (plan->nstripes == 0)
		return (blocks->count + plan->pool.count - 1 - position) / plan->pool.count;

	for (Size offset = blocks->start; offset < np_array_end(blocks);)
	{
		NpRange range = np_plan_range(plan, offset);

		if (range.node == node)
			count += np_layout_buffers_below(&plan->layout, range.end) -
					 np_layout_buffers_below(&plan->layout, range.start);
		offset = range.end;
	}
	return count;
}
