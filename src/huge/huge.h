/*
 * huge.h
 *	  Allocating the segment ahead of need, and putting it on huge pages.
 */
#ifndef NP_HUGE_H
#define NP_HUGE_H

#include "cpu/cpu.h"

/* transparent.c */

/* The detail of the feature's outcome, whose code is not used. */
typedef enum NpTransparentCause
{
	NP_THP_WORKS,

	/* The settings. */
	NP_THP_SWITCHED_OFF,
	NP_THP_NOT_REQUESTED,
	NP_THP_LITTLE_GAIN,
	NP_THP_NO_POSTMASTER,
	NP_THP_NOT_MMAP,

	/* The segment. */
	NP_THP_NO_SEGMENT,
	NP_THP_ON_RESERVED,
	NP_THP_BY_KERNEL,
	NP_THP_POOL_TOO_SMALL,
	NP_THP_POOL_TOUCHED,
	NP_THP_REMAP_FAILED,
	NP_THP_INTERLEAVED,

	/* The kernel. */
	NP_THP_CALL_REFUSED,
	NP_THP_KERNEL_TOO_OLD,
	NP_THP_KERNEL_UNCLEAR,
	NP_THP_DENIED,
	NP_THP_PROCESS_DENIED,
	NP_THP_SIZE_DENIED, /* the outcome's file is the switch */
	NP_THP_TOO_LARGE,
	NP_THP_UNSAFE,
	NP_THP_PERHAPS_UNSAFE,
	NP_THP_SWAP_UNKNOWN,
	NP_THP_SWAP_IS_ON,

	/* What holds the filler back for now. */
	NP_THP_OVER_BUDGET, /* the outcome's file is the limit */
	NP_THP_NODE_FULL,
	NP_THP_CGROUP_FULL,
	NP_THP_FRAGMENTED,
	NP_THP_COLLAPSE_FAILED
} NpTransparentCause;

extern NpTransparentCause np_transparent_check_settings(void);
extern NpTransparentCause np_transparent_check_kernel(void);
extern bool np_transparent_prepare_start(void);
extern void np_transparent_prepare_pool(void);
extern NpTransparentCause np_transparent_check(void);
extern NpOutcome np_transparent_explain(NpTransparentCause cause, int error);

/* prefault.c */

/*
 * The detail of an order to prefault.  The outcome's amount is then the bytes to
 * allocate in all.  After a failure it also has the errno, or else the limit's file.
 */
enum
{
	NP_PREFAULT_ALL,
	NP_PREFAULT_WITH_FILL /* only the pool, and only a little ahead of its use */
};

extern bool np_prefault_lacks_huge_pages(void);
extern NpOutcome np_prefault_check_limits(void);
extern void np_prefault_consider(const NpPlan *plan, bool replanned);

/* touch.c */

extern NpRange np_touch_piece(Size start);
extern bool np_touch_was_missed(const NpRange *piece);
extern bool np_touch_is_behind(void);
extern int np_touch_go(const NpRange *piece);
extern void np_touch_note(const NpRange *piece, int expected);
extern void np_touch_leave(void);
extern int np_touch_free_buffer(int buffer, int wanted);

/* filler.c */

extern bool np_filler_has_work(void);
extern void np_filler_stop(void);
extern NpTime np_filler_step(bool reloaded);

/* small_pages.c */

/* The detail of NP_REASON_SMALL_PAGES_FAILED.  The amount is 0 if nothing was tried. */
typedef enum NpSmallPagesStep
{
	NP_SMALL_MIX,
	NP_SMALL_FIND_ROOM,
	NP_SMALL_CREATE,
	NP_SMALL_SET_POLICY,
	NP_SMALL_LOCK,
	NP_SMALL_REPLACE
} NpSmallPagesStep;

extern void np_small_pages_swap(const NpPlan *request);
extern void np_small_pages_forget(void);

#endif
