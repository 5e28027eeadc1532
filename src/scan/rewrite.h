/*
 * rewrite.h
 *	  Turning a plan's parallel sequential scans into local scans.
 */
#ifndef NP_REWRITE_H
#define NP_REWRITE_H

#include "executor/executor.h"

/* "auto" leaves smaller tables alone.  The partitions of a table count together. */
#define NP_LARGE_TABLE_MB 16

extern void np_rewrite_and_start(QueryDesc *query, int flags,
								 ExecutorStart_hook_type start);

#endif
