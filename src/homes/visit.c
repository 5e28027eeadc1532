/*
 * visit.c
 *	  The worker that evicts blocks, and reads them again into buffers at their home.
 *
 * A block may be read only under its relation's lock, and that takes a connection to
 * its database.  So the monitor offers a list of moves for one database, and a worker
 * connects and carries them out at a gentle pace.  It trusts nothing in the list.
 * Starting a process holds a CPU for milliseconds, so the worker then waits a moment
 * for another list for the same database, before it exits.
 *
 * All is done by the server's own means, and no byte of a block is touched.  The
 * server reads into the next buffer of a BufferAccessStrategy's ring, so a ring of one
 * buffer chooses the place.  Whatever is locked, pinned or changing is skipped.
 *
 * The server refuses to drop, copy or move a database to which anyone is connected.  A
 * session that is about to do so first sends the worker away, and holds off the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "executor/instrument.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "homes/buffers.h"
#include "homes/homes.h"

/*
 * A step is one transaction, and holds one relation's lock, for about this long at
 * most.  A session that wakes on our CPU may have to wait as long.
 */
#define STEP_MOVES 32
#define STEP_TIME (NP_MILLISECOND / 4)

/* At most 64 MB a second are read, or 16 MB written.  We rest as long as we work. */
#define TIME_PER_READ (NP_SECOND * BLCKSZ / (NpTime) (64 * NP_MB))
#define TIME_PER_WRITE (4 * TIME_PER_READ)

/*
 * The most time for one list, and the same for taking further ones.  Together they stay
 * below the five seconds for which the server waits for a database's users to go.
 */
#define LONGEST_VISIT (2 * NP_SECOND)
#define LONGEST_LINGER (100 * NP_MILLISECOND)

/* For the worker to start, and to leave when asked. */
#define PATIENCE (5 * NP_SECOND)

/* A much used block is often pinned, but only for a moment. */
#define EVICT_ATTEMPTS 3

/* Protected by NP_LOCK_STATE, but the moves belong to the worker while it is there. */
typedef struct SharedVisit
{
	NpVisitState state;
	uint32 serial; /* of the offer, so that a late worker does not take the next */
	NpTime offered;
	Oid database;
	Latch *worker;	/* from before it connects until it has left the database */
	bool lingering; /* it has done its list, and would take another */
	int holders;	/* sessions that need the databases to themselves */
	uint32 holds;	/* how many there have ever been */
	NpMove moves[NP_MAX_MOVES];
	int count;
} SharedVisit;

static SharedVisit *shared;

/* In a session: it is one of the holders. */
static bool holding;

/* In the worker: how a list that it has not finished is to count, should it end now. */
static NpVisitState ending = NP_VISIT_FAILED;

/* In the worker: the first move whose block has not been asked for. */
static NpMove *unasked;

PGDLLEXPORT void np_resettle_main(Datum arg);

/* In the postmaster. */
void
np_visit_shmem(void)
{
	shared = np_shared_part("resettling", sizeof(SharedVisit));
}

/*
 * For the monitor.  Moves that were chosen before this number changed may name a
 * database that is gone.  0 while no visit can be made.
 */
uint32
np_visit_epoch(void)
{
	uint32 epoch;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_SHARED);
	epoch = shared->holders > 0 ? 0 : shared->holds + 1;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return epoch;
}

/*
 * For the monitor, between visits: may moves for this database be offered now?  If not,
 * the last worker is leaving, and will wake the monitor.
 */
bool
np_visit_make_way(Oid database)
{
	Latch *leaving;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->lingering &= shared->database == database;
	leaving = shared->lingering ? NULL : shared->worker;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (leaving != NULL)
		SetLatch(leaving);
	return leaving == NULL;
}

/*
 * For the monitor, after np_visit_make_way(): asks for a worker to make these moves,
 * all of that database and sorted by tag.  They are dropped if the epoch is over.
 * Returns false if no worker can be had now.
 */
bool
np_visit_offer(const NpMove *moves, int count, uint32 epoch)
{
	BackgroundWorker worker = np_worker_define("resettle", BGW_NEVER_RESTART);
	Latch *present;
	bool has_worker = true;

	Assert(count > 0 && count <= NP_MAX_MOVES && shared->state == NP_VISIT_NONE);
	worker.bgw_flags |= BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker.bgw_start_time = BgWorkerStart_ConsistentState;
	memcpy(shared->moves, moves, count * sizeof(NpMove));

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	Assert(!shared->lingering ||
		   shared->database == np_tag_database(&moves[0].block.tag));
	present = shared->worker;
	shared->count = count;
	shared->database = np_tag_database(&moves[0].block.tag);
	shared->offered = np_now();
	worker.bgw_main_arg = UInt32GetDatum(++shared->serial);
	if (shared->holds + 1 == epoch)
	{
		has_worker = present != NULL ? shared->lingering :
									   RegisterDynamicBackgroundWorker(&worker, NULL);
		shared->state = has_worker ? NP_VISIT_UNDER_WAY : NP_VISIT_NONE;
	}
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (present != NULL)
		SetLatch(present);
	return has_worker;
}

/*
 * For the monitor: says how the last visit stands.  The one time that it says that
 * it has ended, it also gives the moves with their results, until the next offer.
 */
NpVisitState
np_visit_finish(const NpMove **moves, int *count)
{
	NpVisitState state;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	state = shared->state;

	/* The postmaster forgets a worker that it could not fork. */
	if (state == NP_VISIT_UNDER_WAY && shared->worker == NULL &&
		np_now() - shared->offered > PATIENCE)
		state = NP_VISIT_FAILED;
	if (state != NP_VISIT_UNDER_WAY)
		shared->state = NP_VISIT_NONE;
	*moves = shared->moves;
	*count = state > NP_VISIT_UNDER_WAY ? shared->count : 0;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	return state;
}

/* Asks the worker to leave, and returns whether it is still there. */
static bool
send_away(void)
{
	Latch *worker;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->holders += !holding;
	shared->holds += !holding;
	holding = true;
	worker = shared->worker;
	if (worker == NULL && shared->state == NP_VISIT_UNDER_WAY)
		shared->state = NP_VISIT_NONE;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (worker != NULL)
		SetLatch(worker);
	return worker != NULL;
}

/*
 * Before a statement that needs a database to itself: waits for the worker to end its
 * step, and keeps others away until np_visit_release().  Can be cancelled.
 */
void
np_visit_hold(void)
{
	NpTime deadline = np_now() + PATIENCE;

	while (send_away() && np_now() < deadline)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(NP_MILLISECOND);
	}
}

/* At the end of each transaction.  Never fails. */
void
np_visit_release(void)
{
	if (likely(!holding))
		return;
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->holders--;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	holding = false;
}

/* The buffer's state if it holds this valid block, and else 0. */
static NpBufferState
state_if_holding(int buffer, const BufferTag *block)
{
	BufferTag tag;
	NpBufferState state = np_buffer_read_tag(GetBufferDescriptor(buffer), &tag);

	return (state & BM_VALID) && memcmp(&tag, block, sizeof(tag)) == 0 ? state : 0;
}

/* Is the target still free, or still holding the block that is to make way? */
static bool
target_is_ready(NpMove *move)
{
	NpBufferState state = np_buffer_state(GetBufferDescriptor(move->target));

	move->displaces = (state & BM_TAG_VALID) != 0;
	return BUF_STATE_GET_REFCOUNT(state) == 0 &&
		   (!move->displaces || state_if_holding(move->target, &move->victim.tag) != 0);
}

/* Takes the block out of its buffer, after writing it if it is dirty. */
static bool
evict(NpMove *move)
{
	for (int attempt = 0; attempt < EVICT_ATTEMPTS; attempt++)
	{
		NpBufferState state = state_if_holding(move->source, &move->block.tag);

		if (state == 0)
			return false;
		move->block.usage = BUF_STATE_GET_USAGECOUNT(state);
		if (np_buffer_evict(move->source, &move->block.tag))
			return true;
	}
	return false;
}

/* The caller holds the relation's lock, so a block that exists now goes on existing. */
static NpMoveResult
move_block(NpMove *move, BufferAccessStrategy ring, bool permanent)
{
	const BufferTag *tag = &move->block.tag;
	ForkNumber fork = tag->forkNum;
	int64 reads = pgBufferUsage.shared_blks_read;
	Buffer buffer;

	if (!target_is_ready(move))
		return NP_MOVE_SKIPPED;
	if (move->source == NP_NO_BUFFER ?
			!smgrexists(np_tag_open(tag), fork) ||
				tag->blockNum >= smgrnblocks(np_tag_open(tag), fork) :
			!evict(move))
		return NP_MOVE_SKIPPED;

	/*
	 * The ring takes only a buffer that is little used.  The server writes it if need
	 * be.
	 */
	if (move->displaces)
		np_buffer_set_usage(move->target, 0);
	np_ring_aim(ring, move->target);

	/*
	 * The server reads its maps this way too, since it does not log all their changes.
	 */
	buffer = ReadBufferWithoutRelcache(
		np_tag_file(tag), fork, tag->blockNum,
		fork == MAIN_FORKNUM ? RBM_NORMAL : RBM_ZERO_ON_ERROR, ring, permanent);
	np_buffer_set_usage(buffer - 1, move->block.usage);
	ReleaseBuffer(buffer);
	if (buffer - 1 == move->target)
		return NP_MOVE_DONE;
	return pgBufferUsage.shared_blks_read > reads ? NP_MOVE_STRAYED : NP_MOVE_OVERTAKEN;
}

/*
 * Locks the relation that has this file, and returns it, or else InvalidOid.  Taking
 * the lock brings us up to date, and the file may have passed on by then.
 */
static Oid
lock_relation(const BufferTag *tag)
{
	Oid relation = np_tag_relation(tag);

	return OidIsValid(relation) &&
				   ConditionalLockRelationOid(relation, AccessShareLock) &&
				   np_tag_relation(tag) == relation ?
			   relation :
			   InvalidOid;
}

/* Where the moves end that follow "first" in its file, after "most" at the latest. */
static NpMove *
end_of_run(NpMove *first, int most)
{
	NpMove *end = first + 1;

	while (end < shared->moves + shared->count && end - first < most &&
		   np_tags_share_file(&end->block.tag, &first->block.tag))
		end++;
	return end;
}

/*
 * A sequence is left alone: its file can be replaced under a lock that ours lets pass.
 */
static void
make_move(NpMove *move, Oid relation, BufferAccessStrategy ring)
{
	char kind = get_rel_relkind(relation);

	move->result = NP_MOVE_FAILED;
	if (kind == RELKIND_SEQUENCE || !RELKIND_HAS_STORAGE(kind))
		move->result = NP_MOVE_NEVER;
	else if (move->target != NP_NO_BUFFER)
		move->result = move_block(
			move, ring, get_rel_persistence(relation) == RELPERSISTENCE_PERMANENT);
	else
	{
		move->table =
			kind == RELKIND_INDEX ? IndexGetRelation(relation, true) : relation;
		move->result = NP_MOVE_IDENTIFIED;
	}
}

/*
 * Makes a few moves from "move" on, and returns the next.  A block is asked for a step
 * before it is evicted, so that no session waits for the disk with us.
 */
static NpMove *
take_step(NpMove *move, BufferAccessStrategy ring)
{
	NpMove *first = move;
	NpMove *end = end_of_run(first, STEP_MOVES);
	Oid relation = lock_relation(&first->block.tag);
	NpTime deadline = np_now() + STEP_TIME;

	if (!OidIsValid(relation))
		return end;
	unasked = Max(unasked, first);
	while (move < Min(end, unasked) && (move == first || np_now() < deadline))
		make_move(move++, relation, ring);

	for (end = end_of_run(first, (int) (move - first) + STEP_MOVES); unasked < end;
		 unasked++)
		if (unasked->source != NP_NO_BUFFER &&
			state_if_holding(unasked->source, &unasked->block.tag) != 0)
			np_tag_prefetch(&unasked->block.tag);
	return move;
}

static bool
must_leave(void)
{
	return np_visit_epoch() == 0 || ShutdownRequestPending;
}

/* Sleeps for so long, or until woken. */
static void
rest(NpTime time)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 time / NP_MILLISECOND, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Counts what a step has read and written, and rests for as long as that calls for. */
static void
pay_for_step(const BufferUsage *before, NpTime began, NpTime *due)
{
	int reads = (int) (pgBufferUsage.shared_blks_read - before->shared_blks_read);
	int writes =
		(int) (pgBufferUsage.shared_blks_written - before->shared_blks_written);
	NpTime now = np_now();

	np_stats_add(NP_NO_NODE, NP_RESETTLE_READS, reads);
	np_stats_add(NP_NO_NODE, NP_RESETTLE_WRITES, writes);

	/* A latch counts in milliseconds, and the kernel needs some time to read ahead. */
	*due = Max(*due, began) +
		   Max(Max(reads * TIME_PER_READ + writes * TIME_PER_WRITE, 2 * (now - began)),
			   NP_MILLISECOND);
	if (*due - now >= NP_MILLISECOND && !must_leave())
		rest(*due - now);
}

/* This runs after the server has taken us off its list of the database's users. */
static void
sign_out(int code, Datum arg)
{
	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->worker = NULL;
	shared->lingering = false;
	if (shared->state == NP_VISIT_UNDER_WAY)
		shared->state = ending;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	np_worker_wake(NP_WORKER_MONITOR);
}

/* Takes the offer with this serial number, unless it has been withdrawn. */
static bool
sign_in(uint32 serial)
{
	bool stands;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	stands = shared->state == NP_VISIT_UNDER_WAY && shared->serial == serial;
	if (stands)
		shared->worker = MyLatch;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	if (stands)
		on_shmem_exit(sign_out, 0);
	return stands;
}

/* Works through the list, step by step. */
static void
make_moves(BufferAccessStrategy ring)
{
	NpTime deadline = np_now() + LONGEST_VISIT;
	NpTime due = 0;
	NpMove *move = unasked = shared->moves;

	while (move < shared->moves + shared->count && np_now() < deadline && !must_leave())
	{
		BufferUsage before = pgBufferUsage;
		NpTime began = np_now();

		CHECK_FOR_INTERRUPTS();
		StartTransactionCommand();
		move = take_step(move, ring);
		CommitTransactionCommand();
		pay_for_step(&before, began, &due);
	}
}

/* Hands in the results, and returns whether another list has come by the deadline. */
static bool
await_next_list(NpTime deadline)
{
	bool offered = false;
	bool waiting = np_now() < deadline;

	LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
	shared->state = NP_VISIT_ENDED;
	shared->lingering = waiting;
	LWLockRelease(np_lock(NP_LOCK_STATE));
	np_worker_wake(NP_WORKER_MONITOR);

	while (waiting)
	{
		NpTime left = deadline - np_now();
		bool may_stay = left >= NP_MILLISECOND && !must_leave();

		LWLockAcquire(np_lock(NP_LOCK_STATE), LW_EXCLUSIVE);
		offered = shared->state == NP_VISIT_UNDER_WAY;
		waiting = shared->lingering = shared->lingering && may_stay && !offered;
		LWLockRelease(np_lock(NP_LOCK_STATE));
		if (waiting)
			rest(left);
	}
	return offered;
}

/*
 * The worker.  An error ends it, as it would end any other reader, and goes to the log.
 */
void
np_resettle_main(Datum arg)
{
	NpTime deadline = np_now() + LONGEST_VISIT;
	BufferAccessStrategy ring = np_ring_of_one();

	if (!sign_in(DatumGetUInt32(arg)))
		return;
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	if (ring == NULL)
	{
		ending = NP_VISIT_UNKNOWN_RING;
		return;
	}

	/*
	 * We wait for no relation, but may for a catalog, and must not hold anyone up then.
	 */
	SetConfigOption("lock_timeout", "200ms", PGC_SUSET, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(shared->database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	pgstat_report_activity(STATE_RUNNING, "moving buffers to their home nodes");
	np_stats_add(NP_NO_NODE, NP_RESETTLE_VISITS, 1);

	do
		make_moves(ring);
	while (await_next_list(Min(np_now() + LONGEST_LINGER, deadline)));
	ending = NP_VISIT_ENDED;
}
