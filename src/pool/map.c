/*
 * map.c
 *	  The node of each buffer, mostly without a system call.
 *
 * The map is a hint.  It starts as the plan, and those who use it correct it, so
 * it costs nothing while nobody does, and is best for the buffers in demand:
 *
 * - Where the plan names no node, the first to ask about a page measures it.
 * - Where it does, the first to ask measures one buffer for its whole section.
 * - Pages can move at any time, so a few of all answers are measured again.
 *
 * When a measurement contradicts the map, the rest of the section is forgotten,
 * and so measured page by page.  Only buffers with valid contents are measured,
 * which proves that their pages exist.
 */
#include "postgres.h"

#include "pool/pool.h"

/* An entry is 0, or 1 + the node's position in the machine, perhaps with a flag. */
#define ENTRY_UNKNOWN 0
#define ENTRY_PLANNED 0x80 /* nothing in its section has been measured yet */

/* Neighbours that are trusted and distrusted together. */
#define SECTION_BUFFERS 64

/* The mean number of answers between two checks, after a wrong one and at most. */
#define SHORTEST_CHECK_INTERVAL 8
#define LONGEST_CHECK_INTERVAL 512

typedef struct SharedMap
{
	int stripe_buffers;
	uint8 entry[FLEXIBLE_ARRAY_MEMBER]; /* by buffer */
} SharedMap;

/* Anyone writes, without a lock: of two racing measurements either may stand. */
static SharedMap *map;

static int check_interval = SHORTEST_CHECK_INTERVAL;
static int answers_until_check = SHORTEST_CHECK_INTERVAL;

/* In the postmaster.  The map knows nothing until np_map_reset(). */
void
np_map_shmem(void)
{
	map = np_shared_part("map", add_size(offsetof(SharedMap, entry), NBuffers));
}

static uint8
entry_for(int node)
{
	int position = node < 0 ? -1 : np_machine_position(&np_topology.machine, node);

	return position + 1 < ENTRY_PLANNED ? (uint8) (position + 1) : ENTRY_UNKNOWN;
}

/* The first buffer whose node is that of a byte at or above "offset". */
static int
first_buffer_from(Size offset)
{
	const NpLayout *layout = &np_segment.layout;
	int buffer;

	if (offset <= layout->blocks.start)
		return 0;
	if (offset >= np_array_end(&layout->blocks))
		return NBuffers;
	buffer = (int) ((offset - layout->blocks.start) / BLCKSZ);
	return buffer + (np_layout_buffer_offset(layout, buffer) < offset);
}

static void
set_entries(Size start, Size end, uint8 entry)
{
	int first = first_buffer_from(start);

	memset(&map->entry[first], entry, first_buffer_from(end) - first);
}

/*
 * Forgets all measurements, and returns to the plan in force.  For the start,
 * and for whoever has moved much of the pool.  Never fails, and touches no buffer.
 */
void
np_map_reset(void)
{
	const NpArray *blocks = &np_segment.layout.blocks;
	NpPlan plan;

	np_current_plan_read(&plan);
	map->stripe_buffers =
		Max(plan.stripe_buffers, (int) (np_segment.layout.page_size / BLCKSZ));

	if (np_topology.machine.nnodes == 1)
		memset(map->entry, entry_for(np_topology.machine.nodes[0].id), NBuffers);
	else if (np_segment.base == NULL || np_segment.hugetlb || plan.nstripes == 0)
		memset(map->entry, ENTRY_UNKNOWN, NBuffers);
	else
	{
		for (Size offset = blocks->start; offset < np_array_end(blocks);)
		{
			NpRange range = np_plan_range(&plan, offset);
			uint8 entry = entry_for(range.node);

			set_entries(offset, range.end,
						entry == ENTRY_UNKNOWN ? entry : entry | ENTRY_PLANNED);
			offset = range.end;
		}
	}
}

/*
 * For whoever has moved a part of the segment, and measured where it went.  A
 * negative node makes the map forget it.  What lies outside the blocks is ignored.
 */
void
np_map_note(Size start, Size end, int node)
{
	Assert(start <= end);
	if (np_topology.machine.nnodes > 1)
		set_entries(start, end, entry_for(node));
}

static bool
can_measure(void)
{
	return np_segment.base != NULL && np_can_locate_pages();
}

/* False if the map cannot be relied on, because the kernel will not correct it. */
bool
np_map_is_usable(void)
{
	return np_topology.machine.nnodes == 1 || can_measure();
}

/* How many buffers in a row are expected on one node.  0 if nothing is known. */
int
np_map_stripe_buffers(void)
{
	return map->stripe_buffers;
}

/* At random, so that scans of one table check different buffers. */
static void
schedule_check(int mean_interval)
{
	check_interval = Min(mean_interval, LONGEST_CHECK_INTERVAL);
	answers_until_check =
		(int) pg_prng_uint64_range(&pg_global_prng_state, 1, check_interval * 2 - 1);
}

/* Draws the conclusions for a buffer's neighbours from its old and new entry. */
static void
judge_section(int buffer, uint8 believed, uint8 measured)
{
	int first = buffer - buffer % SECTION_BUFFERS;
	int count = Min(SECTION_BUFFERS, NBuffers - first);

	if ((believed & ~ENTRY_PLANNED) != measured)
	{
		memset(&map->entry[first], ENTRY_UNKNOWN, count);
		schedule_check(SHORTEST_CHECK_INTERVAL);
	}
	else if (believed != measured)
	{
		for (int i = first; i < first + count; i++)
			if (map->entry[i] == believed)
				map->entry[i] = measured;
	}
}

/* Asks the kernel, if that is possible, and returns the buffer's new entry. */
static pg_noinline uint8
measure(int buffer, uint8 believed, bool may_swap_in)
{
	Size offset;
	Size page_size;
	uint8 measured;

	if (answers_until_check <= 0)
		schedule_check(check_interval * 2);
	if (!can_measure() ||
		(np_buffer_state(GetBufferDescriptor(buffer)) & BM_VALID) == 0)
		return believed & ~ENTRY_PLANNED;

	offset = np_layout_buffer_offset(&np_segment.layout, buffer);
	page_size = np_segment_page_size_at(offset);
	offset = np_round_down(offset, page_size);
	if (!may_swap_in && np_segment_page_is_swapped(offset))
		return believed & ~ENTRY_PLANNED;
	measured = entry_for(np_page_node(np_segment.base + offset));
	if (measured == ENTRY_UNKNOWN)
		return believed & ~ENTRY_PLANNED;

	if (believed != ENTRY_UNKNOWN)
		judge_section(buffer, believed, measured);

	/* Writing what is there already would take the line from other nodes' caches. */
	if (map->entry[buffer] != measured)
		set_entries(offset, offset + page_size, measured);
	return measured;
}

static inline int
look_up(int buffer, bool may_swap_in)
{
	uint8 entry;

	Assert(buffer >= 0 && buffer < NBuffers);
	entry = ((volatile uint8 *) map->entry)[buffer];
	if (unlikely(entry == ENTRY_UNKNOWN || (entry & ENTRY_PLANNED) != 0 ||
				 --answers_until_check <= 0))
		entry = measure(buffer, entry, may_swap_in);
	return entry - 1;
}

/*
 * The position in np_topology.machine of the node that holds a buffer, or -1 if
 * that cannot be known.  Buffers count from 0.  The answer may be out of date.
 * Needs no lock or pin, raises no error, and allocates no page but to swap it in.
 */
int
np_map_position(int buffer)
{
	return look_up(buffer, true);
}

/* The same for a buffer that is not about to be read.  One that is swapped out stays.
 */
int
np_map_position_gently(int buffer)
{
	return look_up(buffer, false);
}
