/*
 * processes.h
 *	  Naming the server's processes.
 */
#ifndef NP_PROCESSES_H
#define NP_PROCESSES_H

#include "miscadmin.h"
#include "storage/proc.h"

/*
 * The number is an index into the PGPROC array, and so into our own arrays with
 * an entry for each process.  The pid tells the process from a later one that
 * gets the same number.
 */
typedef struct NpProcess
{
	int number;
	int pid; /* 0 if nobody has the number */
} NpProcess;

/* Numbers are below this.  It is known before shared memory exists. */
static inline int
np_process_count(void)
{
	return MaxBackends + NUM_AUXILIARY_PROCS;
}

/* Who has the number now.  A free PGPROC may keep its old "pid", but not its latch. */
static inline NpProcess
np_process_at(int number)
{
	Assert(number >= 0 && number < np_process_count());
	return (NpProcess){number, ProcGlobal->allProcs[number].procLatch.owner_pid};
}

static inline NpProcess
np_process_of(const PGPROC *proc)
{
	return np_process_at((int) (proc - ProcGlobal->allProcs));
}

#endif
