/*
 * backoff.h
 *	  Trying again ever more rarely.
 */
#ifndef NP_BACKOFF_H
#define NP_BACKOFF_H

/* In microseconds, like the times that are passed in. */
#define NP_BACKOFF_FIRST (INT64CONST(1) * 1000 * 1000)
#define NP_BACKOFF_LONGEST (600 * NP_BACKOFF_FIRST)

/* All zero before a failure, and to be set so again after a success. */
typedef struct NpBackoff
{
	int64 failed_at;
	int64 pause;
} NpBackoff;

/* Notes a failure, and doubles the pause. */
static inline void
np_backoff_fail(NpBackoff *backoff, int64 now)
{
	backoff->failed_at = now;
	backoff->pause = Min(Max(2 * backoff->pause, NP_BACKOFF_FIRST), NP_BACKOFF_LONGEST);
}

/* Is it time for another try?  It is also if the clock was set back. */
static inline bool
np_backoff_is_over(const NpBackoff *backoff, int64 now)
{
	return now < backoff->failed_at || now - backoff->failed_at >= backoff->pause;
}

#endif
