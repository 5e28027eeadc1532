/*
 * launch.h
 *	  When a server has a monitor.
 */
#ifndef NP_LAUNCH_H
#define NP_LAUNCH_H

extern void np_monitor_register(void);
extern void np_monitor_publish(void);
extern void np_monitor_launch(void);

#endif
