/*
 * groups.h
 *	  Placing a leader and its parallel workers: together, or spread over the nodes.
 */
#ifndef NP_GROUPS_H
#define NP_GROUPS_H

#include "affinity/choose.h"
#include "processes.h"

/* What a query is going to do in its group. */
typedef struct NpGroupWork
{
	int workers;	  /* at most */
	bool has_hash;	  /* a hash table that the processes share */
	NpGroupForm form; /* that suits it, for pin_workers = auto */
} NpGroupWork;

extern Size np_groups_shmem_size(void);
extern void np_groups_shmem_init(void);

/* For a process about itself, in the order of its life. */
extern void np_groups_attach(void);
extern void np_groups_publish_settings(void);
extern bool np_group_open(NpGroupWork work);
extern NpClaim np_group_claim(void);
extern void np_group_close(void);
extern void np_group_join(void);
extern void np_groups_detach(void);

/* For the monitor. */
extern void np_groups_list_watched(int *pids);
extern void np_group_relieve(NpProcess process);
extern void np_groups_set_all_free(void);

#endif
