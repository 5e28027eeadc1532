/*
 * private_memory.h
 *	  This process's own memory policy.
 */
#ifndef NP_PRIVATE_MEMORY_H
#define NP_PRIVATE_MEMORY_H

#include "affinity/choose.h"
#include "settings.h"

extern void np_private_memory_start(void);
extern void np_private_memory_refresh(bool topology_changed);
extern bool np_private_memory_enter_group(NpParallelMemory setting, bool has_hash,
										  const NpClaim *claim);
extern void np_private_memory_leave_group(void);

#endif
