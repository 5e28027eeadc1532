/*
 * private_memory.h
 *	  This process's own memory policy.
 */
#ifndef NP_PRIVATE_MEMORY_H
#define NP_PRIVATE_MEMORY_H

#include "process/slots.h"

extern void np_private_memory_start(void);
extern void np_private_memory_refresh(bool topology_changed);
extern void np_private_memory_enter_group(const NpGroup *group);
extern void np_private_memory_leave_group(void);

#endif
