/*
 * guard.h
 *	  Setting a group free when being confined has come to make it wait.
 */
#ifndef NP_GUARD_H
#define NP_GUARD_H

extern void np_guard_check(void);

#endif
