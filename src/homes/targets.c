/*
 * targets.c
 *	  Choosing the buffer at home into which a block is to be read.
 *
 * The best is one that a move has just emptied, and next one whose block must move
 * anyway, since neither takes new memory.  Then comes the lowest free one, which keeps
 * the allocated part of the pool small.  In a full pool some other block must make way.
 *
 * All of this is private to the monitor, and the move checks the choice again.
 */
#include "postgres.h"

#include "homes/homes.h"

/*
 * A block makes way at its own home only for one whose usage count is so much higher.
 */
#define USAGE_MARGIN 2

/* Looking at so many buffers takes about 0.1 ms.  A choice counts as several. */
#define LOOKS_BETWEEN_PAUSES 1024
#define LOOKS_PER_CHOICE 8

/*
 * The memory that a visit may need on each node.  Using one node's free buffers makes
 * the filler allocate the other nodes' stripes between them.
 */
#define ROOM_PER_VISIT ((uint64) NP_MAX_MOVES * BLCKSZ)

/* The blocks that may have to make way. */
typedef enum Victims
{
	STRAY_BLOCKS,  /* those that belong elsewhere */
	OTHER_BLOCKS,  /* also those without a home, and much less used ones at home */
	UNUSED_BLOCKS, /* the same, but only with a usage count of 0 */
	NUM_VICTIMS
} Victims;

/* One node's buffers. */
typedef struct Stock
{
	List *emptied;				  /* by our moves */
	int next_free;				  /* where the search for a free one goes on */
	int hand;					  /* the same for a victim, round and round */
	int least_usage[NUM_VICTIMS]; /* below which a block has found none in this round */
	int looks_left[NUM_VICTIMS];  /* in this visit, so that no victim is found twice */
	bool has_room;				  /* for buffers that have never been used */
} Stock;

/* By node number. */
static Stock stocks[NP_NODE_LIMIT];

/* Forgets what the last round has found. */
void
np_targets_begin_round(void)
{
	for (Stock *stock = stocks; stock < stocks + NP_NODE_LIMIT; stock++)
	{
		list_free(stock->emptied);
		*stock = (Stock){.hand = stock->hand};
	}
}

/* Looks how much memory there is, before the targets of one visit are chosen. */
void
np_targets_begin_visit(void)
{
	bool has_room = np_budget(np_segment.hugetlb).bytes >=
					ROOM_PER_VISIT * np_set_count(&np_topology.used);

	np_foreach_member (node, &np_topology.used)
	{
		stocks[node].has_room =
			has_room &&
			(np_segment.hugetlb || np_budget_node_has_room(node, ROOM_PER_VISIT));
		for (int kind = 0; kind < NUM_VICTIMS; kind++)
			stocks[node].looks_left[kind] = NBuffers;
	}
}

/* Notes that a move has emptied this buffer, or has not used it after all. */
void
np_targets_give_back(int buffer)
{
	int node = np_buffer_node(buffer);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (node != NP_NO_NODE)
		stocks[node].emptied = lappend_int(stocks[node].emptied, buffer);
	MemoryContextSwitchTo(caller);
}

/*
 * For the monitor, as it looks at buffers.  A session that wakes on our CPU waits until
 * we sleep, so now and then this sleeps for the shortest time that the kernel will.
 */
void
np_count_looks(int looks)
{
	static int since_pause;

	since_pause += looks;
	if (since_pause < LOOKS_BETWEEN_PAUSES)
		return;
	since_pause = 0;
	pg_usleep(1);
	np_check_for_interrupts();
}

static bool
is_free(int buffer)
{
	NpBufferState state = np_buffer_state(GetBufferDescriptor(buffer));

	return (state & BM_TAG_VALID) == 0 && BUF_STATE_GET_REFCOUNT(state) == 0;
}

static int
take_emptied(Stock *stock)
{
	while (stock->emptied != NIL)
	{
		int buffer = llast_int(stock->emptied);

		stock->emptied = list_delete_last(stock->emptied);
		if (is_free(buffer))
			return buffer;
	}
	return NP_NO_BUFFER;
}

/*
 * Where the plan names no node, as on reserved huge pages, allocating the page tells.
 */
static int
node_of_free_buffer(int buffer, int wanted)
{
	Size offset = np_layout_buffer_offset(&np_segment.layout, buffer);
	Size size = np_segment_page_size_at(offset);
	Size start = np_round_down(offset, size);

	if (np_segment.layout.by_touch)
		return np_touch_free_buffer(buffer, wanted);
	if (np_buffer_node(buffer) == NP_NO_NODE &&
		np_pages_populate(np_segment.base + start, size))
		np_map_note(start, start + size, np_page_node(np_segment.base + start));
	return np_buffer_node(buffer);
}

static int
take_free(Stock *stock, int node)
{
	while (stock->has_room && stock->next_free < NBuffers)
	{
		int buffer = stock->next_free++;
		int found = is_free(buffer) ? node_of_free_buffer(buffer, node) : NP_UNPLACED;

		if (found == node)
			return buffer;
		np_check_for_interrupts();
		np_count_looks(1);

		/* Its page could not be allocated, and nor would the next. */
		if (found == NP_NO_NODE)
			stock->next_free = NBuffers;
	}
	return NP_NO_BUFFER;
}

/*
 * While the server evicts, we take only what it would take next.  Otherwise any block
 * will do that does not belong here, since it is read again elsewhere.
 */
static bool
may_displace(const NpMove *move, int buffer, Victims kind, NpMove *victim)
{
	NpBufferState state = np_buffer_state(GetBufferDescriptor(buffer));
	NpStanding standing;

	if (BUF_STATE_GET_REFCOUNT(state) > 0 ||
		(kind == UNUSED_BLOCKS && BUF_STATE_GET_USAGECOUNT(state) > 0))
		return false;
	standing = np_buffer_standing(buffer, victim);
	if (standing == NP_BLOCK_ASTRAY || kind == STRAY_BLOCKS)
		return standing == NP_BLOCK_ASTRAY;
	if (standing == NP_BLOCK_AT_HOME)
		return victim->block.usage + USAGE_MARGIN <= move->block.usage;
	return standing == NP_BLOCK_HOMELESS;
}

/*
 * Goes round the pool once in a visit at most, and in vain once for each usage count.
 */
static int
take_victim(int node, NpMove *move, Victims kind)
{
	Stock *stock = &stocks[node];
	bool whole_round = stock->looks_left[kind] == NBuffers;
	NpMove victim;

	if (move->block.usage < stock->least_usage[kind])
		return NP_NO_BUFFER;
	while (stock->looks_left[kind] > 0)
	{
		stock->looks_left[kind]--;
		np_count_looks(1);
		stock->hand = (stock->hand + 1) % NBuffers;
		if (!is_free(stock->hand) && np_buffer_node(stock->hand) == node &&
			may_displace(move, stock->hand, kind, &victim))
		{
			move->displaces = true;
			move->victim = victim.block;
			move->victim_returns = kind != UNUSED_BLOCKS;
			return stock->hand;
		}
	}
	if (whole_round)
		stock->least_usage[kind] =
			(kind == STRAY_BLOCKS ? BM_MAX_USAGE_COUNT : move->block.usage) + 1;
	return NP_NO_BUFFER;
}

/* The best buffer on this node, or NP_NO_BUFFER. */
static int
take_buffer(int node, NpMove *move, bool evicting)
{
	int buffer = take_emptied(&stocks[node]);

	if (buffer == NP_NO_BUFFER && !evicting)
		buffer = take_victim(node, move, STRAY_BLOCKS);
	if (buffer == NP_NO_BUFFER)
		buffer = take_free(&stocks[node], node);
	if (buffer == NP_NO_BUFFER)
		buffer = take_victim(node, move, evicting ? UNUSED_BLOCKS : OTHER_BLOCKS);
	return buffer;
}

/*
 * Gives the move a target on its node, or else on another of its home, and returns
 * whether there is one.  A block that has been displaced takes any free buffer rather
 * than none.
 */
bool
np_targets_choose(NpMove *move, bool evicting)
{
	const NpSet *home = move->block.exactly ? NULL : np_home_nodes(move->block.home);
	NpSet nodes;

	np_count_looks(LOOKS_PER_CHOICE);
	np_set_only(&nodes, move->block.node);
	move->target = NP_NO_BUFFER;
	for (int pass = 0; pass < 2; pass++)
	{
		np_foreach_member (node, &nodes)
			if ((move->target = take_buffer(node, move, evicting)) != NP_NO_BUFFER)
				return true;
		if (home != NULL)
			nodes = *home;
	}
	np_foreach_member (node, &np_topology.used)
		if (move->source == NP_NO_BUFFER && move->target == NP_NO_BUFFER)
			move->target = take_emptied(&stocks[node]);
	return move->target != NP_NO_BUFFER;
}
