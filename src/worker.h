/*
 * worker.h
 *	  What the extension's background workers have in common.
 */
#ifndef NP_WORKER_H
#define NP_WORKER_H

#include "feature.h"

typedef enum NpWorker
{
	NP_WORKER_MONITOR,
	NP_WORKER_PREFAULT
} NpWorker;

extern bool np_worker_register(NpWorker which);
extern bool np_worker_launch(NpWorker which);
extern NpFeature np_worker_no_slot(const char *purpose);
extern void np_worker_begin(void);
extern bool np_worker_handle_interrupts(void);

#endif
