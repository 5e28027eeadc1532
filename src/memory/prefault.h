/*
 * prefault.h
 *	  Allocating the segment in the background.
 */
#ifndef NP_PREFAULT_H
#define NP_PREFAULT_H

#include "memory/plan.h"

extern Size np_prefault_shmem_size(void);
extern void np_prefault_shmem_init(void);
extern void np_prefault_consider(const NpPlan *plan, bool replanned);
extern void np_prefault_launch(void);
extern bool np_prefault_covers(Size offset);

extern PGDLLEXPORT void np_prefault_main(Datum arg);

#endif
