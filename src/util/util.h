/*
 * util.h
 *	  Sets, lists, sizes, samples and timers.  Nothing here needs a server.
 */
#ifndef NP_UTIL_H
#define NP_UTIL_H

#include <time.h>

#include "common/pg_prng.h"

/*
 * Node numbers, and the answers that stand in the place of one.
 */

/* Node numbers are below this, which is the most that Linux can be built for. */
#define NP_NODE_LIMIT 1024

/* Nodes that a machine may have at once.  Their numbers can have gaps. */
#define NP_MAX_NODES 128

/* All are negative, so "node >= 0" tells a real node, and no two are equal. */
enum
{
	NP_NO_NODE = -1,

	/* What a plan wants for a page. */
	NP_INTERLEAVED = -2, /* any of the plan's nodes */
	NP_UNPLACED = -3,	 /* none of our business */

	/* Where a page is. */
	NP_PAGE_ABSENT = -4,   /* not in memory */
	NP_PAGE_UNKNOWN = -5,  /* it exists, but the kernel will not say where */
	NP_PAGE_UNPROVEN = -6, /* nothing shows that it exists, so we did not ask */

	/* The index of a node that an array by position does not have. */
	NP_NO_POSITION = -7
};

/* set.c */

/* CPU numbers are below this, which is the most that Linux can be built for. */
#define NP_CPU_LIMIT 8192

/* What follows a set's last member.  For a set of nodes that is NP_NO_NODE. */
#define NP_SET_END NP_NO_NODE

#define NP_WORD_BITS ((int) (8 * sizeof(unsigned long)))
#define NP_SET_WORDS (NP_CPU_LIMIT / NP_WORD_BITS)

typedef struct NpSet
{
	unsigned long words[NP_SET_WORDS];
} NpSet;

/* A set of nodes in an eighth of the room, for where each process has some. */
typedef struct NpPackedNodes
{
	unsigned long words[NP_NODE_LIMIT / NP_WORD_BITS];
} NpPackedNodes;

/* A set as text, such as "0,2-3".  Returned by value, for use in messages. */
typedef struct NpSetText
{
	char text[2048];
} NpSetText;

#define np_foreach_member(member, set)                                                 \
	for (int member = np_set_first(set); (member) != NP_SET_END;                       \
		 (member) = np_set_next((set), (member)))

extern void np_set_clear(NpSet *set);
extern void np_set_fill(NpSet *set);
extern void np_set_add(NpSet *set, int member);
extern void np_set_only(NpSet *set, int member);
extern void np_set_intersect(NpSet *set, const NpSet *other);
extern void np_set_subtract(NpSet *set, const NpSet *other);
extern bool np_set_has(const NpSet *set, int member);
extern bool np_set_is_empty(const NpSet *set);
extern bool np_set_equal(const NpSet *a, const NpSet *b);
extern bool np_set_covers(const NpSet *set, const NpSet *part);
extern int np_set_count(const NpSet *set);
extern int np_set_first(const NpSet *set);
extern int np_set_next(const NpSet *set, int after);
extern NpSetText np_set_text(const NpSet *set);
extern void np_set_pack(NpPackedNodes *packed, const NpSet *nodes);
extern void np_set_unpack(NpSet *nodes, const NpPackedNodes *packed);

/* lists.c */

#define NP_MAX_WEIGHT 1000000

typedef struct NpListError
{
	char part[40];		 /* the start of the bad item, in printable ASCII */
	const char *problem; /* continues a sentence whose subject is that item */
} NpListError;

typedef struct NpWeightList
{
	NpSet named;
	int32 weight[NP_NODE_LIMIT]; /* by node number; valid for those named */
} NpWeightList;

extern bool np_list_is_word(const char *text, const char *word);
extern bool np_parse_list(const char *text, int limit, NpSet *set, NpListError *error);
extern bool np_parse_weights(const char *text, NpWeightList *list, NpListError *error);

/*
 * Rounding and printing of sizes in bytes.
 */

#define NP_KB ((uint64) 1024)
#define NP_MB (1024 * NP_KB)
#define NP_GB (1024 * NP_MB)

typedef struct NpSizeText
{
	char text[32];
} NpSizeText;

static inline uint64
np_round_down(uint64 value, uint64 unit)
{
	return value - value % unit;
}

static inline uint64
np_divide_up(uint64 value, uint64 unit)
{
	return (value + unit - 1) / unit;
}

static inline uint64
np_round_up(uint64 value, uint64 unit)
{
	return np_divide_up(value, unit) * unit;
}

/* In the largest unit that is exact, or that still leaves three digits. */
static inline NpSizeText
np_size_text(uint64 bytes)
{
	static const char *const units[] = {"kB", "MB", "GB"};
	NpSizeText result;
	uint64 value = bytes / 1024;
	int unit = 0;

	while (unit < 2 && value > 0 && (value % 1024 == 0 || value >= 100 * NP_KB))
	{
		value = (value + 512) / 1024;
		unit++;
	}
	snprintf(result.text, sizeof(result.text), UINT64_FORMAT " %s", value, units[unit]);
	return result;
}

/*
 * An even sample of a numbered population, in ascending order.
 *
 * The population is cut into equal runs, and a random member stands for each.
 * That is more exact than a plain random sample, and unlike a fixed stride it
 * cannot fall into step with the stripes.
 */

typedef struct NpSampler
{
	uint64 population;
	uint64 samples;
	uint64 taken;
	uint64 position;
} NpSampler;

/* A max_samples of 0 takes every member. */
static inline NpSampler
np_sampler(uint64 population, uint64 max_samples)
{
	return (NpSampler){population,
					   max_samples > 0 ? Min(population, max_samples) : population};
}

static inline bool
np_sampler_is_exact(const NpSampler *sampler)
{
	return sampler->samples == sampler->population;
}

/* The weights add up to the population. */
static inline bool
np_sampler_next(NpSampler *sampler, uint64 *member, uint64 *weight)
{
	uint64 end;

	if (sampler->taken == sampler->samples)
		return false;
	sampler->taken++;
	end = sampler->taken * (sampler->population / sampler->samples) +
		  sampler->taken * (sampler->population % sampler->samples) / sampler->samples;
	*weight = end - sampler->position;
	*member = pg_prng_uint64_range(&pg_global_prng_state, sampler->position, end - 1);
	sampler->position = end;
	return true;
}

/*
 * Time.  Whatever we pace or measure goes by this one clock, which nobody can set.
 */

/* In microseconds.  Above 0, and the same for all of a server's processes. */
typedef int64 NpTime;

#define NP_MILLISECOND ((NpTime) 1000)
#define NP_SECOND (1000 * NP_MILLISECOND)
#define NP_NEVER PG_INT64_MAX

static inline NpTime
np_now(void)
{
	struct timespec now;

	(void) clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NP_SECOND + now.tv_nsec / 1000;
}

static inline double
np_seconds(NpTime time)
{
	return (double) time / NP_SECOND;
}

/* For a task that recurs: is it time?  If so, "due" is set to "interval" from now. */
static inline bool
np_is_due(NpTime *due, NpTime interval)
{
	NpTime now = np_now();

	if (now < *due)
		return false;
	*due = now + interval;
	return true;
}

/* For trying again ever more rarely. */
#define NP_BACKOFF_FIRST NP_SECOND
#define NP_BACKOFF_LONGEST (600 * NP_SECOND)

/* All zero before a failure, and to be set so again after a success. */
typedef struct NpBackoff
{
	NpTime until;
	NpTime pause;
} NpBackoff;

/* Notes a failure, and doubles the pause. */
static inline void
np_backoff_fail(NpBackoff *backoff)
{
	backoff->pause = Min(Max(2 * backoff->pause, NP_BACKOFF_FIRST), NP_BACKOFF_LONGEST);
	backoff->until = np_now() + backoff->pause;
}

/* Is it time for another try? */
static inline bool
np_backoff_is_over(const NpBackoff *backoff)
{
	return np_now() >= backoff->until;
}

#endif
