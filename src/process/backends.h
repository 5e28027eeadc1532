/*
 * backends.h
 *	  Running client backends on the node of their PGPROC.
 */
#ifndef NP_BACKENDS_H
#define NP_BACKENDS_H

#include "process/slots.h"

extern Size np_backends_shmem_size(void);
extern void np_backends_shmem_init(void);
extern void np_backend_place(NpSlot *slot, const NpSlot *seen, int mode);
extern void np_backends_follow_config(void);
extern void np_backends_place_again(void);

/* The caller holds the slots' lock. */
extern void np_backend_leave(NpSlot *slot);

#endif
