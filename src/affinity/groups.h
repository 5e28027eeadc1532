/*
 * groups.h
 *	  Keeping a leader and its parallel workers together.
 */
#ifndef NP_GROUPS_H
#define NP_GROUPS_H

#include "processes.h"

extern Size np_groups_shmem_size(void);
extern void np_groups_shmem_init(void);

/* For a process about itself, in the order of its life. */
extern void np_groups_attach(void);
extern void np_groups_publish_settings(void);
extern bool np_group_open(int workers, bool has_hash);
extern void np_group_close(void);
extern void np_group_join(void);
extern void np_groups_detach(void);

/* For the monitor. */
extern void np_groups_list_watched(int *pids);
extern void np_group_relieve(NpProcess process);
extern void np_groups_set_all_free(void);

#endif
