/*
 * buffers.h
 *	  What resettling needs of the buffer manager, which differs between versions.
 *
 * Buffers count from 0 here, as descriptors do.
 */
#ifndef NP_BUFFERS_H
#define NP_BUFFERS_H

#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/smgr.h"
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#else
#include "utils/relfilenodemap.h"
#endif

#include "compat.h"

/* A copy of BufferAccessStrategyData, which is private to the server's freelist.c. */
typedef struct NpRing
{
	BufferAccessStrategyType type;
	int size;
	int current;
#if PG_VERSION_NUM < 160000
	bool current_was_in_ring;
#endif
	Buffer buffers[FLEXIBLE_ARRAY_MEMBER];
} NpRing;

/*
 * A strategy for np_ring_aim(), or NULL if the server's is not as we know it.  One for
 * bulk writes never refuses a buffer for having become dirty.
 */
static inline BufferAccessStrategy
np_ring_of_one(void)
{
	NpRing *ring = (NpRing *) GetAccessStrategy(BAS_BULKWRITE);
	int size = Min(16 * 1024 * 1024 / BLCKSZ, NBuffers / 8);

	if (ring == NULL ||
		GetMemoryChunkSpace(ring) < offsetof(NpRing, buffers) + size * sizeof(Buffer) ||
		ring->type != BAS_BULKWRITE || ring->size != size || ring->current != 0)
		return NULL;
	ring->size = 1;
	return (BufferAccessStrategy) ring;
}

/*
 * The next read goes into this buffer, if it is unpinned and its usage count at most 1.
 */
static inline void
np_ring_aim(BufferAccessStrategy ring, int buffer)
{
	((NpRing *) ring)->buffers[0] = buffer + 1;
}

#if PG_VERSION_NUM >= 160000
#define np_tag_file(tag) BufTagGetRelFileLocator(tag)
#define np_tag_relation(tag) RelidByRelfilenumber((tag)->spcOid, (tag)->relNumber)
#else
#define np_tag_file(tag) ((tag)->rnode)
#define np_tag_relation(tag)                                                           \
	RelidByRelfilenode((tag)->rnode.spcNode, (tag)->rnode.relNode)
#endif

/* Valid until the next invalidation is taken in. */
#if PG_VERSION_NUM >= 170000
#define np_tag_open(tag) smgropen(np_tag_file(tag), INVALID_PROC_NUMBER)
#else
#define np_tag_open(tag) smgropen(np_tag_file(tag), InvalidBackendId)
#endif

/* Has the kernel read the block ahead, although it is in the pool. */
static inline void
np_tag_prefetch(const BufferTag *tag)
{
#if PG_VERSION_NUM >= 160000
	if (io_direct_flags & IO_DIRECT_DATA)
		return;
#endif
#if PG_VERSION_NUM >= 170000
	(void) smgrprefetch(np_tag_open(tag), tag->forkNum, tag->blockNum, 1);
#else
	(void) smgrprefetch(np_tag_open(tag), tag->forkNum, tag->blockNum);
#endif
}

/*
 * The count only steers the clock, so a buffer whose header is locked just keeps its
 * own.
 */
static inline void
np_buffer_set_usage(int buffer, int usage)
{
	BufferDesc *descriptor = GetBufferDescriptor(buffer);
	NpBufferState state = np_buffer_state(descriptor);
	NpBufferState wanted =
		(state & ~BUF_USAGECOUNT_MASK) + (NpBufferState) usage * BUF_USAGECOUNT_ONE;

	Assert(usage >= 0 && usage <= BM_MAX_USAGE_COUNT);
	if ((state & (BM_LOCKED | BM_VALID)) == BM_VALID)
#if PG_VERSION_NUM >= 190000
		(void) pg_atomic_compare_exchange_u64(&descriptor->state, &state, wanted);
#else
		(void) pg_atomic_compare_exchange_u32(&descriptor->state, &state, wanted);
#endif
}

#if PG_VERSION_NUM < 170000

/* Writes the block out, if it is still in this buffer and is dirty. */
static inline void
np_buffer_clean(int buffer, const BufferTag *tag)
{
	if ((np_buffer_state(GetBufferDescriptor(buffer)) & BM_DIRTY) &&
		ReadRecentBuffer(np_tag_file(tag), tag->forkNum, tag->blockNum, buffer + 1))
	{
		LockBuffer(buffer + 1, BUFFER_LOCK_SHARE);
		FlushOneBuffer(buffer + 1);
		UnlockReleaseBuffer(buffer + 1);
	}
}

/*
 * Under the mapping's lock nobody can find the block, and under the header's nobody can
 * pin it.  Whoever dirties, writes or reads a block has it pinned.
 */
static inline bool
np_buffer_forget(int buffer, BufferTag tag)
{
	BufferDesc *descriptor = GetBufferDescriptor(buffer);
	uint32 hash = BufTableHashCode(&tag);
	NpBufferState state;
	bool unused;

	LWLockAcquire(BufMappingPartitionLock(hash), LW_EXCLUSIVE);
	state = LockBufHdr(descriptor);
	unused = (state & (BM_VALID | BM_DIRTY)) == BM_VALID &&
			 BUF_STATE_GET_REFCOUNT(state) == 0 &&
			 memcmp(&descriptor->tag, &tag, sizeof(tag)) == 0;
	if (unused)
	{
#if PG_VERSION_NUM >= 160000
		ClearBufferTag(&descriptor->tag);
#else
		CLEAR_BUFFERTAG(descriptor->tag);
#endif
		state &= ~(BUF_FLAG_MASK | BUF_USAGECOUNT_MASK);
	}
	UnlockBufHdr(descriptor, state);
	if (unused)
		BufTableDelete(&tag, hash);
	LWLockRelease(BufMappingPartitionLock(hash));
	return unused;
}

#endif

/*
 * Evicts a block that was just seen in this buffer, and gives the buffer back to the
 * server.  Writes it first if it is dirty, and raises an error if that fails.  Returns
 * false if it is pinned, or is dirtied meanwhile.  The caller is in a transaction.
 */
static inline bool
np_buffer_evict(int buffer, const BufferTag *tag)
{
	bool evicted;

#if PG_VERSION_NUM >= 180000
	bool flushed;

	evicted = EvictUnpinnedBuffer(buffer + 1, &flushed);
#elif PG_VERSION_NUM >= 170000
	evicted = EvictUnpinnedBuffer(buffer + 1);
#else
	np_buffer_clean(buffer, tag);
	evicted = np_buffer_forget(buffer, *tag);
#endif

#if PG_VERSION_NUM < 190000
	if (evicted)
		StrategyFreeBuffer(GetBufferDescriptor(buffer));
#endif
	return evicted;
}

/* How many buffers the clock has passed in search of one to evict. */
static inline uint64
np_clock_hand(void)
{
	uint32 passes;
	int buffer = StrategySyncStart(&passes, NULL);

#if PG_VERSION_NUM >= 190000
	/* Its first pass only fills the pool. */
	if (passes-- == 0)
		return 0;
#endif
	return (uint64) passes * NBuffers + buffer;
}

#endif
