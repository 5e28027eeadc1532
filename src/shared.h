/*
 * shared.h
 *	  The extension's locks, and the allocation of its shared state.
 */
#ifndef NP_SHARED_H
#define NP_SHARED_H

#include "storage/lwlock.h"

/* A process that needs several takes them in this order. */
typedef enum NpLock
{
	NP_LOCK_CHANGE, /* held throughout following a change of machine or settings */
	NP_LOCK_PINS,	/* process slots, and the nodes' claims and load */
	NP_LOCK_STATE,	/* copying the topology, the plan or the features in or out */
	NP_NUM_LOCKS
} NpLock;

extern void np_shared_request_locks(void);
extern void np_shared_attach_locks(void);
extern void *np_shared_allocate(const char *name, Size size);
extern LWLock *np_lock(NpLock lock);
extern void np_shared_copy(void *to, const void *from, Size size, LWLockMode mode);
extern void np_require_preload(void);

#endif
