/*
 * cpus.h
 *	  Where processes run, and how busy the CPUs are.
 */
#ifndef NP_CPUS_H
#define NP_CPUS_H

#include "util/set.h"

#define NP_NO_CPU (-1)

/* Since boot. */
typedef struct NpCpuTime
{
	double busy_seconds;
	double idle_seconds;
} NpCpuTime;

/* A pid of 0 stands for this process. */
extern bool np_cpu_mask_get(int pid, NpSet *cpus);
extern bool np_cpu_mask_set(int pid, const NpSet *cpus);
extern int np_process_cpu(int pid);
extern bool np_process_wait_seconds(int pid, double *seconds);

extern bool np_running_tasks(int *running);
extern bool np_cpu_times_read(NpCpuTime *times, int ncpus);

#endif
