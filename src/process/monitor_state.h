/*
 * monitor_state.h
 *	  Whether there is a monitor, and how to get one.
 */
#ifndef NP_MONITOR_STATE_H
#define NP_MONITOR_STATE_H

extern void np_monitor_register(void);
extern Size np_monitor_shmem_size(void);
extern void np_monitor_shmem_init(void);
extern bool np_monitor_exists(void);
extern void np_monitor_launch(void);
extern void np_monitor_attach(void);
extern void np_monitor_wake(void);

#endif
