/*
 * touch.c
 *	  Placing the pool without policies, as a container's default profile requires.
 *
 * A page without a policy goes to the node of the CPU that first touches it.  So the
 * filler allocates the pool in pieces, a little ahead of the fill, and runs on each
 * piece's node as it does.
 *
 * Nothing holds a backend back, and nothing can move a page.  A piece that a backend
 * reaches first is "missed", and stays on that backend's node.  The nodes that this has
 * cost their share get later pieces instead, which the plan has for the nodes that have
 * too much.  So the shares hold, although some stripes are not where the plan says.
 */
#include "postgres.h"

#include "huge/huge.h"

/*
 * By node number: the bytes planned for it, less those that it got.  Private, since a
 * new filler that has forgotten them only makes up for less.
 */
static int64 owed[NP_NODE_LIMIT];

/* The piece from "start" on, with its planned node or NP_UNPLACED. */
NpRange
np_touch_piece(Size start)
{
	NpRange piece = np_current_plan_range(start);

	piece.end =
		Min(piece.end, start + Max(NP_TOUCH_BYTES, np_segment.layout.page_size));
	return piece;
}

/* Has the server taken the piece's first buffer?  Then it is about to write there. */
static bool
is_reached(const NpRange *piece)
{
	int buffer = np_layout_buffers_below(&np_segment.layout, piece->start);

	return piece->node >= 0 && buffer < NBuffers &&
		   (np_buffer_state(GetBufferDescriptor(buffer)) & BM_TAG_VALID) != 0;
}

/* Records that a piece is on this node, or with a negative one that we cannot tell. */
static void
account(const NpRange *piece, int node)
{
	if (piece->node >= 0 && node >= 0)
	{
		owed[piece->node] += (int64) (piece->end - piece->start);
		owed[node] -= (int64) (piece->end - piece->start);
	}
}

/* Has someone begun to allocate the piece?  If so, this takes account of where. */
bool
np_touch_was_missed(const NpRange *piece)
{
	int node = np_locate_byte(piece->start, is_reached(piece));

	if (node == NP_PAGE_ABSENT || node == NP_PAGE_UNPROVEN)
		return false;
	account(piece, node);

	/* One page does not show where the rest will be, so the map must measure. */
	if (node != piece->node)
		np_map_note(piece->start, piece->end, NP_PAGE_UNKNOWN);
	return true;
}

/* Are the nodes owed so much that later pieces seem not to make up for it? */
bool
np_touch_is_behind(void)
{
	int64 total = 0;

	np_foreach_member (node, &np_topology.used)
		total += Max(owed[node], 0);
	return total > (int64) NP_TOUCH_BYTES * 2;
}

/* The planned node, unless that has too much.  Outside the pool, each in turn. */
static int
choose_node(const NpRange *piece)
{
	static int turn = NP_NO_NODE;
	const NpSet *nodes = &np_topology.used;
	int64 half = (int64) (piece->end - piece->start) / 2;
	int neediest = piece->node;
	NpPlan plan;

	if (piece->node < 0)
	{
		turn = np_set_next(nodes, turn) >= 0 ? np_set_next(nodes, turn) :
											   np_set_first(nodes);
		return turn;
	}
	if (owed[piece->node] >= -half)
		return piece->node;
	np_current_plan_read(&plan);
	for (int i = 0; i < plan.pool.count; i++)
		if (owed[plan.pool.node[i]] > owed[neediest])
			neediest = plan.pool.node[i];
	return owed[neediest] > half ? neediest : piece->node;
}

/* Runs on this node, or with NP_NO_NODE anywhere.  Someone else's mask stands. */
static void
run_on(int node)
{
	NpSet nodes;

	np_set_only(&nodes, node);
	np_affinity_request(np_process_of(MyProc), NP_AFFINITY_TOUCH, &nodes);
	np_affinity_apply();
}

/* Moves to the node.  Returns what np_touch_go() does. */
static int
go_to(int node)
{
	NpHugePool pool;

	run_on(node);
	if (np_machine_cpu_node(&np_topology.machine, np_process_cpu(0)) != node)
		return NP_NO_NODE;
	if (np_segment.hugetlb &&
		(!np_huge_pool_read(node, np_segment.page_size, &pool) || pool.free == 0))
		return NP_PAGE_UNKNOWN;
	return node;
}

/*
 * Moves this process to the node that should get the piece, until np_touch_leave().
 * Returns that node, NP_PAGE_UNKNOWN if it has no reserved huge page to give, or
 * NP_NO_NODE if we may not run there.
 */
int
np_touch_go(const NpRange *piece)
{
	return go_to(choose_node(piece));
}

/*
 * Records where a piece has gone whose second half, at least, has just been allocated.
 * "expected" is what np_touch_go() returned.
 */
void
np_touch_note(const NpRange *piece, int expected)
{
	int node = NP_PAGE_UNKNOWN;

	/* A full node overflows, and a backend may have overtaken us. */
	if (np_can_locate_pages())
	{
		node = np_locate_byte(piece->end - 1, true);

		/* If one came as far as the middle before us, it has most of the piece. */
		if (node == expected && is_reached(piece))
			node = np_locate_byte(piece->start + (piece->end - piece->start) / 2, true);
	}
	else if (!is_reached(piece))
		node = expected;
	account(piece, node);
	np_map_note(piece->start, piece->end, node);
}

/* Lets this process run anywhere again.  Makes no system call if it does already. */
void
np_touch_leave(void)
{
	run_on(NP_NO_NODE);
}

static int
known_node(int buffer)
{
	int position = np_map_position_gently(buffer);

	return position >= 0 ? np_topology.machine.nodes[position].id : NP_UNPLACED;
}

/*
 * For whoever chooses among free buffers, and looks for one on the "wanted" node: this
 * buffer's node.  If it is beyond the filler and planned for that node, it is allocated
 * there first.  Returns NP_NO_NODE if that fails, and NP_UNPLACED if we cannot tell.
 */
int
np_touch_free_buffer(int buffer, int wanted)
{
	const NpLayout *layout = &np_segment.layout;
	Size start = np_layout_page_start(layout, np_layout_buffer_offset(layout, buffer));
	Size end = layout->blocks.start + (Size) (buffer + 1) * BLCKSZ;
	Size allocated_end = np_segment_allocation_origin() + np_segment_allocated();

	/* A buffer that spans two stripes would be the first to touch the other one. */
	if (end > allocated_end && np_current_plan_range(end - BLCKSZ).end < end)
		return NP_UNPLACED;
	if (start >= allocated_end && !np_map_knows(buffer))
	{
		NpRange piece = np_touch_piece(start);
		int expected;
		bool allocated;

		if (piece.node != wanted)
			return piece.node;
		expected = go_to(wanted);
		allocated = expected == wanted &&
					(np_segment.hugetlb ||
					 np_budget_node_has_free(wanted, piece.end - start)) &&
					np_pages_populate(np_segment.base + start, piece.end - start);
		np_touch_leave();
		if (!allocated)
			return NP_NO_NODE;
		np_pages_unmap(np_segment.base + start, piece.end - start);
		np_touch_note(&piece, expected);

		/* The next piece would go astray too, and the search allocate them all. */
		return known_node(buffer) == wanted ? wanted : NP_NO_NODE;
	}
	return known_node(buffer);
}
