/*
 * fill.c
 *	  How far the pool has been filled, for the workers that stay just ahead of that.
 *
 * What a worker allocates ahead of the fill is memory that a stock server would not
 * have taken, and it cannot be given back.  A limit may be hidden from us, or be
 * lowered later.  So the lead is always small beside the buffers in use.
 */
#include "postgres.h"

#include "huge/huge.h"

/* The lead is the first, plus one part in so many of the fill, up to the last. */
#define LEAST_LEAD_BYTES (4 * NP_MB)
#define LEAD_DIVISOR 64
#define MOST_LEAD_BYTES (96 * NP_MB)

/* The fill is found from one buffer in so many, across gaps up to this size. */
#define STRIDE 32
#define GAP_BYTES (96 * NP_MB)

/*
 * The sleep grows from the first to the second while the fill stands still.  Each
 * waking may hold up a query on a busy machine, so the first is nearly as long as
 * the longest lead lasts at 2 GB/s.
 */
#define FILLING_SLEEP_MS 40
#define IDLE_SLEEP_MS 1000

/*
 * Looks for the fill, and returns whether it has moved.  Takes no lock.
 *
 * Buffers are first used in order, but a dropped table leaves gaps.  So the fill
 * is the last used buffer before a long run of unused ones.
 */
bool
np_fill_follow(NpFill *fill)
{
	const int gap = GAP_BYTES / BLCKSZ;
	int before = fill->buffers;

	for (int64 buffer = fill->buffers + STRIDE;
		 buffer < Min(NBuffers, (int64) fill->buffers + gap); buffer += STRIDE)
		if (np_buffer_state(GetBufferDescriptor((int) buffer)) & BM_TAG_VALID)
			fill->buffers = (int) buffer;
	return fill->buffers > before;
}

/* Where in the segment the fill was last seen. */
Size
np_fill_offset(const NpFill *fill)
{
	Assert(np_segment.base != NULL);
	return np_segment.layout.blocks.start + (Size) fill->buffers * BLCKSZ;
}

/* How many bytes beyond that may be allocated unasked. */
Size
np_fill_lead(const NpFill *fill)
{
	return Min(LEAST_LEAD_BYTES + (Size) fill->buffers * BLCKSZ / LEAD_DIVISOR,
			   MOST_LEAD_BYTES);
}

/* The milliseconds until the next look.  "moving": the last one gave us work. */
long
np_fill_sleep(NpFill *fill, bool moving)
{
	fill->sleep = moving ? 0 : Min(fill->sleep * 5 / 4, IDLE_SLEEP_MS);
	fill->sleep = Max(fill->sleep, FILLING_SLEEP_MS);
	return fill->sleep;
}
