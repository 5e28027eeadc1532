/*
 * huge.h
 *	  Allocating the segment ahead of need, and putting it on huge pages.
 */
#ifndef NP_HUGE_H
#define NP_HUGE_H

#include "pool/pool.h"

/* transparent.c */

extern void np_transparent_register(void);
extern void np_transparent_prepare_pool(void);
extern void np_transparent_prepare_tables(void);
extern NpFeature np_transparent_check(void);
extern NpFeature np_transparent_explain(NpReason code, int error);
extern NpFeature np_transparent_describe(void);
extern bool np_transparent_is_at_work(void);
extern bool np_transparent_would_work(void);

/* fill.c */

/* One worker's knowledge.  All zero at first. */
typedef struct NpFill
{
	int buffers; /* those before this one are known to have been used */
	long sleep;	 /* the last, in milliseconds */
} NpFill;

extern bool np_fill_follow(NpFill *fill);
extern Size np_fill_offset(const NpFill *fill);
extern Size np_fill_lead(const NpFill *fill);
extern long np_fill_sleep(NpFill *fill, bool moving);

/* prefault.c */

extern void np_prefault_shmem(void);
extern void np_prefault_consider(const NpPlan *plan, bool replanned);
extern void np_prefault_launch(void);
extern bool np_prefault_covers(Size offset);

extern PGDLLEXPORT void np_prefault_main(Datum arg);

/* idle.c */

extern void np_idle_install(void);
extern long np_idle_watch(void);

/* small_pages.c */

extern NpFeature np_small_pages_swap(const NpPlan *request);
extern void np_small_pages_forget(void);

#endif
