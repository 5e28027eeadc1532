/*
 * control.h
 *	  What happens when: at start, after a change, and in the workers' loops.
 */
#ifndef NP_CONTROL_H
#define NP_CONTROL_H

#include "report/report.h"

/* start.c */

extern void np_start_segment(void);
extern bool np_replan(bool resumed, const char **news);

/* changes.c */

extern void np_changes_shmem(void);
extern bool np_changes_are_pending(void);
extern void np_changes_follow(bool retry_now);

/* workers.c */

extern void np_monitor_register(void);
extern void np_monitor_confirm(void);
extern void np_monitor_launch(void);

#endif
