/*
 * rewrite.h
 *	  Turning a plan's parallel sequential scans into local scans.
 */
#ifndef NP_REWRITE_H
#define NP_REWRITE_H

#include "executor/executor.h"

extern uint64 np_large_table_bytes(void);
extern void np_rewrite_and_start(QueryDesc *query, int flags,
								 ExecutorStart_hook_type start);

#endif
