/*
 * groups.h
 *	  Keeping a leader and its parallel workers together.
 */
#ifndef NP_GROUPS_H
#define NP_GROUPS_H

#include "process/slots.h"

extern bool np_group_open(int workers, bool has_hash);
extern void np_group_close(void);
extern void np_group_join(void);

/* The caller holds the slots' lock. */
extern void np_group_leave(NpSlot *slot);
extern void np_group_set_free(NpSlot *leader);

#endif
