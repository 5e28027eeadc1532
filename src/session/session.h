/*
 * session.h
 *	  What a backend does as it starts, runs statements and exits.
 */
#ifndef NP_SESSION_H
#define NP_SESSION_H

#include "access/xact.h"

#include "control/control.h"

/* session.c */

typedef enum NpUtilityKind
{
	NP_UTILITY_TRANSACTION,	  /* COMMIT, ROLLBACK, PREPARE TRANSACTION and savepoints */
	NP_UTILITY_HOMES,		  /* it can change the homes in the catalog */
	NP_UTILITY_DROP_DATABASE, /* so can this, and its work cannot be rolled back */
	NP_UTILITY_OTHER
} NpUtilityKind;

extern void np_session_transaction(XactEvent event, void *arg);
extern void np_session_log_in(const char *database, const char *role);
extern void np_session_statement(void);
extern NpUtilityKind np_session_before_utility(const Node *statement);
extern void np_session_after_utility(NpUtilityKind kind);
extern bool np_session_begin_parallel(QueryDesc *query, uint64 count);
extern void np_session_end_parallel(QueryDesc *query);

/* shape.c */

extern NpGroupWork np_shape_of_plan(PlanState *plan, uint64 local_blocks);

/* uncached.c */

extern bool np_plan_reads_storage(PlanState *plan);

#endif
