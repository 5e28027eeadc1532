/*
 * cgroup.h
 *	  The limits that this process's control groups set.
 */
#ifndef NP_CGROUP_H
#define NP_CGROUP_H

#include "util/set.h"

typedef struct NpCgroupLimit
{
	uint64 bytes;
	char file[MAXPGPATH];
} NpCgroupLimit;

/* These give the full set where there is no limit, or it cannot be read. */
extern void np_cgroup_cpus(NpSet *cpus);
extern void np_cgroup_nodes(NpSet *nodes);

/* These give the tightest limit, and return false if there is none. */
extern bool np_cgroup_memory_limit(NpCgroupLimit *limit);
extern bool np_cgroup_huge_page_limit(Size page_size, NpCgroupLimit *limit);

#endif
