/*
 * map.c
 *	  The node of each buffer, mostly without a system call.
 *
 * The map is a hint.  Those who use it fill it in and correct it, so it costs nothing
 * while nobody does, and is best for the buffers in demand:
 *
 * - The first to ask about a section measures one buffer.  If that is on its planned
 *   node, the plan is believed for all of the section that belongs on that node.
 * - If not, or if the plan names no node, each page is measured when first asked about.
 * - Pages can move at any time, so a few of all answers are measured again.  If one
 *   was wrong, its section is forgotten, and then measured page by page.
 *
 * Whoever places pages by touch notes where they went.  On reserved huge pages that may
 * be all that is ever known.
 *
 * Only buffers with valid contents are measured, which proves that their pages exist.
 */
#include "postgres.h"

#include "pool/pool.h"

/* An entry is one of these, or 1 + the node's position in the machine. */
#define ENTRY_UNASKED 0
#define ENTRY_UNKNOWN 0xFF /* the plan is no guide here */

StaticAssertDecl(NP_MAX_NODES < ENTRY_UNKNOWN, "every node must have an entry");

/* Neighbours that are trusted and distrusted together. */
#define SECTION_BUFFERS 64

/* The mean number of answers between two checks, after a wrong one and at most. */
#define SHORTEST_CHECK_INTERVAL 8
#define LONGEST_CHECK_INTERVAL 512

/* By buffer.  Anyone writes, without a lock: of two measurements either may stand. */
static uint8 *map;

static int check_interval = SHORTEST_CHECK_INTERVAL;
static int answers_until_check = SHORTEST_CHECK_INTERVAL;

/* In the postmaster, which does not touch the map. */
void
np_map_shmem(void)
{
	map = np_shared_part("map", NBuffers);
}

/* Forgets all measurements, for whoever has moved much of the pool.  Never fails. */
void
np_map_reset(void)
{
	memset(map, ENTRY_UNASKED, NBuffers);
}

static uint8
entry_for(int node)
{
	int position = node < 0 ? -1 : np_machine_position(&np_topology.machine, node);

	return position >= 0 ? (uint8) (position + 1) : ENTRY_UNKNOWN;
}

/*
 * For whoever has moved a part of the segment, and measured where it went.  A
 * negative node makes the map forget it.  What lies outside the blocks is ignored.
 */
void
np_map_note(Size start, Size end, int node)
{
	int first = np_layout_buffers_below(&np_segment.layout, start);

	Assert(start <= end);
	if (np_topology.machine.nnodes > 1)
		memset(&map[first], entry_for(node),
			   np_layout_buffers_below(&np_segment.layout, end) - first);
}

/* False if nothing tells the map where pages are. */
bool
np_map_is_usable(void)
{
	return np_topology.machine.nnodes == 1 || np_segment.layout.by_touch ||
		   (np_segment.base != NULL && np_can_locate_pages());
}

/* Has the buffer's node been noted or measured?  Else an answer is only the plan's. */
bool
np_map_knows(int buffer)
{
	uint8 entry = ((volatile uint8 *) map)[buffer];

	return entry != ENTRY_UNASKED && entry != ENTRY_UNKNOWN;
}

/* At random, so that scans of one table check different buffers. */
static void
schedule_check(int mean_interval)
{
	check_interval = Min(mean_interval, LONGEST_CHECK_INTERVAL);
	answers_until_check =
		(int) pg_prng_uint64_range(&pg_global_prng_state, 1, check_interval * 2 - 1);
}

/*
 * The buffer's entry by the plan.  Reserved huge pages are not trusted to follow it.
 * "range" starts as zeroes, and spares a lock for each of the buffer's neighbours.
 */
static uint8
planned_entry(int buffer, NpRange *range)
{
	Size offset;

	if (np_segment.base == NULL || np_segment.hugetlb)
		return ENTRY_UNKNOWN;
	offset = np_layout_buffer_offset(&np_segment.layout, buffer);
	if (offset < range->start || offset >= range->end)
		*range = np_current_plan_range(offset);
	return entry_for(range->node);
}

/* Draws the conclusions for a buffer's section from what was believed and measured. */
static void
judge_section(int buffer, uint8 believed, uint8 measured)
{
	int first = buffer - buffer % SECTION_BUFFERS;
	int count = Min(SECTION_BUFFERS, NBuffers - first);
	NpRange range = {0};

	if (believed != measured)
	{
		memset(&map[first], ENTRY_UNKNOWN, count);
		schedule_check(SHORTEST_CHECK_INTERVAL);
		return;
	}

	/* A section can span two stripes, and one node proves nothing about the other. */
	for (int i = first; i < first + count; i++)
		if (map[i] == ENTRY_UNASKED && planned_entry(i, &range) == measured)
			map[i] = measured;
}

/* Asks the kernel, if that is possible, and returns the buffer's best entry. */
static pg_noinline uint8
measure(int buffer, uint8 entry, bool may_swap_in)
{
	NpRange range = {0};
	uint8 believed = entry == ENTRY_UNASKED ? planned_entry(buffer, &range) : entry;
	Size offset;
	Size page_size;
	int node;

	if (answers_until_check <= 0)
		schedule_check(check_interval * 2);
	if (np_segment.base == NULL || !np_can_locate_pages() ||
		(np_buffer_state(GetBufferDescriptor(buffer)) & BM_VALID) == 0)
		return believed;

	offset = np_layout_buffer_offset(&np_segment.layout, buffer);
	page_size = np_segment_page_size_at(offset);
	offset = np_round_down(offset, page_size);
	if (!may_swap_in && !np_segment.hugetlb && np_call_works(NP_CALL_MINCORE) &&
		!np_page_is_resident(np_segment.base + offset))
		return believed;
	node = np_page_node(np_segment.base + offset);
	entry = entry_for(node);
	if (entry == ENTRY_UNKNOWN)
		return believed;
	if (believed != ENTRY_UNKNOWN)
		judge_section(buffer, believed, entry);

	/* Writing what is there already would take the line from other nodes' caches. */
	if (map[buffer] != entry)
		np_map_note(offset, offset + page_size, node);
	return entry;
}

static inline int
look_up(int buffer, bool may_swap_in)
{
	uint8 entry;

	Assert(buffer >= 0 && buffer < NBuffers);
	if (np_topology.machine.nnodes == 1)
		return 0;
	entry = ((volatile uint8 *) map)[buffer];
	if (unlikely(entry == ENTRY_UNASKED || entry == ENTRY_UNKNOWN ||
				 --answers_until_check <= 0))
		entry = measure(buffer, entry, may_swap_in);
	return entry == ENTRY_UNKNOWN ? -1 : entry - 1;
}

/*
 * The position in np_topology.machine of the node that holds a buffer, or -1 if
 * that cannot be known.  Buffers count from 0.  The answer may be out of date.
 * Needs no pin, raises no error, and allocates no buffer's page but to swap it in.
 * May take NP_LOCK_STATE for a moment.
 */
int
np_map_position(int buffer)
{
	return look_up(buffer, true);
}

/* The same for a buffer that is not about to be read: it is never swapped in. */
int
np_map_position_gently(int buffer)
{
	return look_up(buffer, false);
}
