/*
 * resettle.c
 *	  Bringing blocks to their homes: when to look, what to move, and how much.
 *
 * Memory stays where the plan has put it, and blocks go to it.  In a "round" the
 * monitor goes over the pool, and queues the blocks that are astray (files.c).  It
 * gives each a buffer at home (targets.c), and has them moved, one database at a time
 * (visit.c). Between rounds it only samples the pool, to see whether another is called
 * for.
 *
 * In a pool that holds the data, each block moves once.  While the server evicts,
 * moving all would never end.  Then only much used blocks move, and soon only a trickle
 * of them.
 *
 * All state is private.  A new monitor begins as after a change of homes.
 */
#include "postgres.h"

#include "homes/buffers.h"
#include "homes/homes.h"

/* A block that is read once, by a scan or a lookup, has a usage count below this. */
#define HOT_USAGE 3

/*
 * A round jumps about the pool in chunks of so many buffers, so that the queue has
 * blocks for all homes.  Those that leave a node then make room for those that come.
 */
#define CHUNK_BUFFERS 64

/* Looking at so many takes about a millisecond, which our other tasks must wait. */
#define CHUNKS_PER_STEP 128
#define STEP_INTERVAL (2 * NP_MILLISECOND)

/*
 * What is queued at once may take new memory, so it is a small part of what is in use.
 */
#define QUEUE_DIVISOR 24
#define LEAST_QUEUE 256

/* Displaced blocks are missing for a moment, so a visit displaces only this part. */
#define DISPLACE_DIVISOR 100

/*
 * While the server evicts, TRICKLE of the pool may move each second.  At most SAVINGS
 * of that allowance is kept unused.
 */
#define TRICKLE (0.005 / 60)
#define SAVINGS 0.002

/* The server counts as evicting while the clock hand is so far ahead of this speed. */
#define CALM_SPEED (0.01 / 60)
#define CALM_LEAD 0.0025

/* PROBE_HITS blocks astray in a sample start a round.  After LONG_REST, one does. */
#define PROBE_INTERVAL (2 * NP_SECOND)
#define PROBE_BUFFERS 256
#define PROBE_HITS 3
#define LONG_REST (60 * NP_SECOND)

/* A visit wakes us when it ends, but its worker's slot is free only a moment later. */
#define POLL_INTERVAL (100 * NP_MILLISECOND)
#define POLLS_FOR_SLOT 50

/*
 * The status mentions blocks that find no room if they are this part of all with a
 * home.
 */
#define NOTABLE_DIVISOR 20

/* Counts are of blocks. */
typedef struct Round
{
	bool active;
	bool hot_only;
	int chunks_done;
	int with_home;
	int astray;
	int no_room;
	int moved;
	int identified;
	bool had_failure;
	bool outdated; /* some data has come to belong elsewhere meanwhile */
} Round;

typedef struct Resettler
{
	uint32 generation; /* of the homes that are being followed */
	Round round;
	int next_jump; /* a round that is begun anew goes on from there */
	NpMove queue[2 * NP_MAX_MOVES];
	int queued;
	int queue_limit;
	bool filling; /* a visit starts a process, so it waits for a full queue */
	uint32 epoch; /* in which the queue was filled */

	/* Parts of the pool. */
	double credit;	 /* what may move while the server evicts */
	double turnover; /* by how much the clock hand is ahead of CALM_SPEED */
	uint64 clock_hand;
	NpTime paced;

	NpTime probe_due;
	NpTime round_ended;
	NpBackoff rest;	 /* after a round in vain */
	NpBackoff retry; /* after a visit that failed */
	NpBackoff grant; /* after a fresh credit */
	int failures;	 /* since the last round without one */
	int slot_polls;
	bool stopped; /* the server does not read into the buffers that we name */
} Resettler;

static Resettler state;

/* What keeps all blocks from moving, whatever the homes. */
NpResettleObstacle
np_resettle_obstacle(void)
{
	NpPlan plan;

	np_current_plan_read(&plan);
	if (!np_mode_is_active(NP_MODE_AUTO) || plan.buffers == NP_ARRANGE_OFF)
		return NP_RESETTLE_NOT_PLACED;
	if (plan.nstripes == 0 && plan.layout.page_size < BLCKSZ)
		return NP_RESETTLE_SPLIT_BUFFERS;
	return np_map_is_usable() ? NP_RESETTLE_POSSIBLE : NP_RESETTLE_NO_MAP;
}

static bool
is_evicting(void)
{
	return state.turnover > CALM_LEAD;
}

/*
 * Records how things stand, with the generation of the homes as the amount.  The detail
 * of "ok" is whether the server evicts, that of "home_full" the megabytes without room,
 * and that of "moves_fail" whether it is for good.  That fault stays until a round has
 * ended without it.
 */
static void
report(NpReason code, int detail)
{
	NpOutcome outcome = {.code = code, .detail = detail, .amount = state.generation};

	if (state.stopped || state.failures > 1)
		outcome = (NpOutcome){.code = NP_REASON_MOVES_FAIL, .detail = state.stopped};
	np_outcome_set(NP_FEATURE_HOME_BUFFERS, outcome);
}

/* Follows the server's clock hand, and adds to the credit. */
static void
keep_pace(void)
{
	NpTime now = np_now();
	uint64 hand = np_clock_hand();
	double seconds = np_seconds(now - state.paced);
	double swept =
		state.paced == 0 ? 0 : (double) (hand - Min(hand, state.clock_hand)) / NBuffers;

	state.turnover =
		Min(Max(state.turnover + swept - CALM_SPEED * seconds, 0), 2 * CALM_LEAD);
	state.credit = Max(state.credit, Min(state.credit + TRICKLE * seconds, SAVINGS));
	state.clock_hand = hand;
	state.paced = now;
}

static bool
is_worth_moving(const NpMove *move, bool hot_only)
{
	return move->block.usage >= HOT_USAGE || !(hot_only || is_evicting());
}

/* Samples the pool.  Returns how many blocks were worth moving, and sizes the queue. */
static int
probe(void)
{
	NpPoolScan *scan = np_pool_scan_begin(PROBE_BUFFERS, NP_SCAN_VALID);
	const NpSampledBuffer *sampled;
	uint64 used = 0;
	int hits = 0;

	while ((sampled = np_pool_scan_next(scan)) != NULL)
	{
		NpMove move;
		NpStanding standing = np_buffer_standing(sampled->buffer, &move);

		used += sampled->weight;
		hits += standing >= NP_BLOCK_ASTRAY && is_worth_moving(&move, false);
	}
	state.queue_limit =
		(int) Min(Max(used / QUEUE_DIVISOR, LEAST_QUEUE), NP_MAX_MOVES - CHUNK_BUFFERS);
	return hits;
}

static void
begin_round(bool hot_only)
{
	(void) probe();
	np_targets_begin_round();
	state.round = (Round){.active = true, .hot_only = hot_only};
}

/* Another round follows at once, while that is likely to achieve much. */
static void
end_round(void)
{
	Round round = state.round;
	bool in_vain = round.moved + round.identified == 0 && !round.had_failure;
	bool out_of_credit = is_evicting() && state.credit <= SAVINGS;
	bool unfinished =
		round.hot_only ||
		np_files_end_round(!round.outdated && (in_vain || out_of_credit)) ||
		round.outdated;

	if (is_evicting())
		state.credit = Min(state.credit, Max(state.credit / 4, SAVINGS));
	if (!round.had_failure)
	{
		state.failures = 0;
		state.retry = (NpBackoff){0};
	}

	if (unfinished || round.had_failure || round.identified > 0 ||
		(!is_evicting() && round.moved > round.with_home / 100))
	{
		begin_round(false);
		return;
	}
	state.round.active = false;
	state.round_ended = np_now();
	if (round.moved < round.astray / 2)
		np_backoff_fail(&state.rest);
	else
		state.rest = (NpBackoff){0};
	if (round.no_room > round.with_home / NOTABLE_DIVISOR)
		report(NP_REASON_HOME_FULL,
			   (int) np_divide_up((uint64) round.no_room * BLCKSZ, NP_MB));
	else
		report(NP_REASON_OK, is_evicting());
}

/* One move for each file is enough to have it identified. */
static bool
is_file_queued(const NpMove *move)
{
	for (int i = state.queued - 1; i >= 0; i--)
		if (np_tags_share_file(&state.queue[i].block.tag, &move->block.tag))
			return true;
	return false;
}

static void
queue_if_due(int buffer)
{
	Round *round = &state.round;
	NpMove move;
	NpStanding standing = np_buffer_standing(buffer, &move);

	round->with_home += standing >= NP_BLOCK_AT_HOME;
	if (standing < NP_BLOCK_ASTRAY || !is_worth_moving(&move, round->hot_only) ||
		(standing == NP_BLOCK_UNIDENTIFIED && is_file_queued(&move)))
		return;
	round->astray++;
	if (is_evicting() && standing == NP_BLOCK_ASTRAY)
	{
		if (state.credit <= 0)
			return;
		state.credit -= 1.0 / NBuffers;
	}
	state.queue[state.queued++] = move;
}

/* Looks at the next chunks.  Returns whether there are more, and room to queue. */
static bool
fill_queue(void)
{
	/* A prime above any number of chunks, so that the jumps reach each of them once. */
	const uint64 jump = 2654435761;
	int chunks = (int) np_divide_up(NBuffers, CHUNK_BUFFERS);
	Round *round = &state.round;

	for (int i = 0; i < CHUNKS_PER_STEP; i++)
	{
		int first = (int) (state.next_jump * jump % chunks) * CHUNK_BUFFERS;

		if (round->chunks_done == chunks || state.queued >= state.queue_limit)
			return false;
		round->chunks_done++;
		state.next_jump = (state.next_jump + 1) % chunks;
		for (int buffer = first; buffer < Min(first + CHUNK_BUFFERS, NBuffers);
			 buffer++)
			queue_if_due(buffer);
		np_count_looks(CHUNK_BUFFERS);
	}
	return true;
}

/* By file, and then in the order of the disk. */
static int
compare_moves(const void *a, const void *b)
{
	const BufferTag *x = &((const NpMove *) a)->block.tag;
	const BufferTag *y = &((const NpMove *) b)->block.tag;
	int order = memcmp(x, y, offsetof(BufferTag, blockNum));

	return order != 0 ? order :
						(x->blockNum > y->blockNum) - (x->blockNum < y->blockNum);
}

/* Returns a move's target to the stock, if it is free. */
static void
give_back_target(const NpMove *move)
{
	if (move->target != NP_NO_BUFFER && !move->displaces)
		np_targets_give_back(move->target);
}

/* The last move in the queue chooses, so that displaced blocks soon come back. */
static Oid
next_database(void)
{
	return np_tag_database(&state.queue[state.queued - 1].block.tag);
}

/* Takes that database's moves from the queue, with their targets.  Returns how many. */
static int
take_moves(NpMove *moves)
{
	Oid database = next_database();
	int may_displace = is_evicting() ? NP_MAX_MOVES : NBuffers / DISPLACE_DIVISOR + 1;
	int count = 0;

	np_targets_begin_visit();
	for (int i = state.queued - 1; i >= 0 && may_displace > 0 && count < NP_MAX_MOVES;
		 i--)
	{
		NpMove move = state.queue[i];
		bool only_identify =
			move.source != NP_NO_BUFFER && move.block.node == NP_NO_NODE;

		if (np_tag_database(&move.block.tag) != database)
			continue;
		state.queue[i] = state.queue[--state.queued];
		if (only_identify || np_targets_choose(&move, is_evicting()))
			moves[count++] = move;
		else
			state.round.no_room++;
		may_displace -= move.displaces;
	}
	qsort(moves, count, sizeof(NpMove), compare_moves);
	return count;
}

/* Returns false if no worker could be had, and the moves are in the queue again. */
static bool
offer_moves(void)
{
	NpMove *moves = palloc(NP_MAX_MOVES * sizeof(NpMove));
	int count = take_moves(moves);

	if (count == 0 || np_visit_offer(moves, count, state.epoch))
	{
		if (count > 0 && state.slot_polls >= POLLS_FOR_SLOT)
			report(NP_REASON_IN_PROGRESS, 0);
		state.slot_polls = 0;
		return true;
	}
	for (int i = 0; i < count; i++)
	{
		give_back_target(&moves[i]);
		moves[i].displaces = false;
		state.queue[state.queued++] = moves[i];
	}
	if (++state.slot_polls == POLLS_FOR_SLOT)
		report(NP_REASON_NO_WORKER_SLOT, 0);
	return false;
}

/* Takes in the result of one move. */
static void
absorb(const NpMove *move)
{
	if (move->result == NP_MOVE_IDENTIFIED || move->result == NP_MOVE_NEVER)
	{
		np_files_learn(move);
		state.round.identified++;
	}
	if (move->result == NP_MOVE_FAILED)
		np_files_suspend(move);
	if (move->result >= NP_MOVE_OVERTAKEN && move->source != NP_NO_BUFFER)
		np_targets_give_back(move->source);
	if (move->result != NP_MOVE_DONE)
	{
		give_back_target(move);
		np_stats_add(NP_NO_NODE, NP_HOME_PAGES_FAILED, move->target != NP_NO_BUFFER);
		return;
	}

	state.round.moved++;
	np_stats_add(NP_NO_NODE, NP_HOME_PAGES_MOVED, 1);
	np_stats_add(NP_NO_NODE, NP_HOME_BYTES_MOVED, BLCKSZ);
	np_stats_add(NP_NO_NODE, NP_RESETTLE_DISPLACED, move->displaces);
	if (move->displaces && move->victim_returns &&
		state.queued < (int) lengthof(state.queue))
		state.queue[state.queued++] =
			(NpMove){.block = move->victim, .source = NP_NO_BUFFER};
}

/* Takes in the results of the visit that has ended.  False while it is under way. */
static bool
finish_visit(void)
{
	const NpMove *moves;
	int count;
	NpVisitState visit = np_visit_finish(&moves, &count);
	int moved = state.round.moved;
	int strayed = 0;

	for (int i = 0; i < count; i++)
	{
		absorb(&moves[i]);
		np_count_looks(2);
		strayed += moves[i].result == NP_MOVE_STRAYED;
	}

	/* A session may take a target just before us, but not each of so many. */
	state.stopped |= visit == NP_VISIT_UNKNOWN_RING ||
					 (strayed >= CHUNK_BUFFERS && state.round.moved == moved);
	if (visit == NP_VISIT_FAILED || state.stopped)
	{
		state.failures++;
		state.round.had_failure = true;
		np_backoff_fail(&state.retry);
		report(NP_REASON_IN_PROGRESS, 0);
	}
	return visit != NP_VISIT_UNDER_WAY;
}

/*
 * For the monitor, when some data has come to belong elsewhere.  After a change of the
 * homes, all begins anew.  Tables may come and go for ever, so those are given a fresh
 * credit ever more rarely, and do not interrupt a round.
 */
void
np_resettle_follow(bool homes_changed)
{
	if (np_resettle_obstacle() != NP_RESETTLE_POSSIBLE)
		return;
	if (homes_changed)
	{
		state.generation = np_homes_generation();
		state.rest = state.retry = state.grant = (NpBackoff){0};
	}
	if (np_backoff_is_over(&state.grant))
	{
		state.credit = 1;
		np_backoff_fail(&state.grant);
	}
	if (state.round.active && !homes_changed)
		state.round.outdated = true;
	else
		begin_round(true);
	report(NP_REASON_IN_PROGRESS, 0);
}

/* For the monitor, when this generation of the homes leaves nothing to move. */
void
np_resettle_needless(uint32 generation)
{
	state.generation = generation;
	state.failures = 0;
	report(NP_REASON_OK, false);
}

/* Between rounds: begins one if a sample calls for it. */
static void
watch_pool(void)
{
	int enough = np_now() - state.round_ended >= LONG_REST ? 1 : PROBE_HITS;

	if (!np_is_due(&state.probe_due, PROBE_INTERVAL) ||
		!np_backoff_is_over(&state.rest) || (is_evicting() && state.credit < SAVINGS) ||
		probe() < enough)
		return;
	begin_round(false);
	if (!is_evicting() && np_outcome(NP_FEATURE_HOME_BUFFERS).code == NP_REASON_OK)
		report(NP_REASON_IN_PROGRESS, 0);
}

/* Is a round going on, or would some data have to be spread again if its home went? */
bool
np_resettle_has_work(void)
{
	return state.round.active || np_files_exist();
}

/*
 * For the monitor, in a context that it resets, and after np_readers_update(): does the
 * next short piece of work.  Returns how soon it has more.
 */
NpTime
np_resettle_step(void)
{
	uint32 epoch = np_visit_epoch();

	if (state.stopped || np_resettle_obstacle() != NP_RESETTLE_POSSIBLE)
		return PROBE_INTERVAL;
	keep_pace();
	if (!finish_visit() || epoch == 0 || !np_backoff_is_over(&state.retry))
		return POLL_INTERVAL;
	if (epoch != state.epoch)
		state.queued = 0;
	state.epoch = epoch;

	if (!state.round.active)
		watch_pool();
	if (!state.round.active)
		return PROBE_INTERVAL;

	state.filling = (state.filling || state.queued == 0) && fill_queue();
	if (state.filling)
		return STEP_INTERVAL;
	if (state.queued == 0)
		end_round();
	else if (!np_visit_make_way(next_database()) || !offer_moves())
		return POLL_INTERVAL;
	return STEP_INTERVAL;
}
