/*
 * core.h
 *	  What every feature needs: settings, topology, shared state and workers.
 */
#ifndef NP_CORE_H
#define NP_CORE_H

#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "os/os.h"

/*
 * Naming the server's processes.
 */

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

/*
 * Who has the number now.  A free PGPROC may keep its old "pid", but not its latch.
 * Takes no lock, so the PGPROC's other fields may be of an earlier or later owner.
 */
static inline NpProcess
np_process_at(int number)
{
	const volatile PGPROC *procs = ProcGlobal->allProcs;

	Assert(number >= 0 && number < np_process_count());
	return (NpProcess){number, procs[number].procLatch.owner_pid};
}

static inline NpProcess
np_process_of(const PGPROC *proc)
{
	return np_process_at((int) (proc - ProcGlobal->allProcs));
}

/* settings.c */

/* Whether a feature acts.  "auto" is for where it can help; see np_mode_is_active(). */
typedef enum NpMode
{
	NP_MODE_OFF,
	NP_MODE_AUTO,
	NP_MODE_ON
} NpMode;

/* How an array in shared memory is spread.  A plan never has "auto". */
typedef enum NpArrangement
{
	NP_ARRANGE_OFF,
	NP_ARRANGE_AUTO,
	NP_ARRANGE_STRIPED,
	NP_ARRANGE_INTERLEAVE
} NpArrangement;

typedef enum NpProcessMemory
{
	NP_PROCESS_MEMORY_INHERIT,
	NP_PROCESS_MEMORY_LOCAL,
	NP_PROCESS_MEMORY_INTERLEAVE
} NpProcessMemory;

typedef enum NpLocalScans
{
	NP_SCANS_OFF,
	NP_SCANS_AUTO,
	NP_SCANS_ON,
	NP_SCANS_COUNT /* the scans of "on" are counted, but read as on stock */
} NpLocalScans;

typedef enum NpPinWorkers
{
	NP_PIN_WORKERS_OFF,
	NP_PIN_WORKERS_AUTO,
	NP_PIN_WORKERS_ON,
	NP_PIN_WORKERS_SPREAD
} NpPinWorkers;

typedef enum NpParallelMemory
{
	NP_PARALLEL_MEMORY_AUTO,
	NP_PARALLEL_MEMORY_LOCAL,
	NP_PARALLEL_MEMORY_INTERLEAVE
} NpParallelMemory;

/* The kinds of value that "nodes" and "weights" can have. */
typedef enum NpNodesKind
{
	NP_NODES_AUTO,
	NP_NODES_ALL,
	NP_NODES_LIST,
	NP_NODES_INVALID
} NpNodesKind;

typedef enum NpWeightsKind
{
	NP_WEIGHTS_AUTO,
	NP_WEIGHTS_EQUAL,
	NP_WEIGHTS_MEMORY,
	NP_WEIGHTS_LIST,
	NP_WEIGHTS_INVALID
} NpWeightsKind;

/* The kinds of the server's own processes for which a setting lists nodes. */
typedef enum NpProcessList
{
	NP_RECOVERY_NODES,
	NP_BACKGROUND_NODES,
	NP_NUM_PROCESS_LISTS
} NpProcessList;

typedef struct NpProcessListSetting
{
	const char *name;	  /* of the setting without its prefix, and of the feature */
	const char *who_runs; /* "on nodes 0-1" continues this */
	const char *short_description;
	const char *long_description;
	GucStringCheckHook check;
} NpProcessListSetting;

extern const NpProcessListSetting np_process_lists[NP_NUM_PROCESS_LISTS];

/* Where a session's value of home_nodes comes from. */
typedef enum NpHomeSource
{
	NP_HOME_FROM_SERVER,  /* the default, or the configuration */
	NP_HOME_FROM_CATALOG, /* its database or role, when it logged in */
	NP_HOME_FROM_SESSION  /* SET, or an option of the connection */
} NpHomeSource;

/* The server stores every enumerated setting in an int. */
extern bool np_enabled;
extern int np_buffers; /* NpArrangement */
extern int np_pgproc;  /* NpArrangement */
extern bool np_pgproc_small_pages;
extern int np_prefault;				  /* NpMode */
extern int np_transparent_huge_pages; /* NpMode */
extern int np_process_memory;		  /* NpProcessMemory */
extern int np_local_scans;			  /* NpLocalScans */
extern int np_pin_workers;			  /* NpPinWorkers */
extern int np_parallel_memory;		  /* NpParallelMemory */
extern int np_pin_backends;			  /* NpMode */

/* False if pin_backends was set for this session, its role or its database. */
extern bool np_pin_backends_from_config;

/* Set when any setting is assigned; whoever acts on that clears it. */
extern bool np_settings_changed;

extern void np_settings_define(void);
extern void np_settings_on_memory_change(void (*callback)(void));
extern NpNodesKind np_setting_nodes(NpSet *listed);
extern const char *np_setting_nodes_problem(void);
extern NpWeightsKind np_setting_weights(NpWeightList *list);
extern bool np_setting_process_nodes(NpProcessList which, NpSet *listed);
extern bool np_setting_lists_processes(void);
extern NpHomeSource np_setting_home_nodes(NpSet *listed);
extern bool np_setting_homes_are_auto(void);
extern uint32 np_settings_fingerprint(void);

/* Any value but "auto" is an explicit wish. */
static inline NpMode
np_parallel_memory_mode(NpParallelMemory value)
{
	return value == NP_PARALLEL_MEMORY_AUTO ? NP_MODE_AUTO : NP_MODE_ON;
}

/* "count" acts on any machine, as "on" does. */
static inline NpMode
np_local_scans_mode(NpLocalScans value)
{
	if (value == NP_SCANS_OFF)
		return NP_MODE_OFF;
	return value == NP_SCANS_AUTO ? NP_MODE_AUTO : NP_MODE_ON;
}

/* "spread" is as explicit a wish as "on". */
static inline NpMode
np_pin_workers_mode(NpPinWorkers value)
{
	if (value == NP_PIN_WORKERS_OFF)
		return NP_MODE_OFF;
	return value == NP_PIN_WORKERS_AUTO ? NP_MODE_AUTO : NP_MODE_ON;
}

/* shared.c */

/* A process that needs several takes them in this order.  None is held for long. */
typedef enum NpLock
{
	NP_LOCK_GROUPS,	   /* private to cpu/groups.c */
	NP_LOCK_BACKENDS,  /* private to cpu/backends.c */
	NP_LOCK_RESIDENTS, /* private to homes/residents.c */
	NP_LOCK_HOMES,	   /* private to homes/registry.c */
	NP_LOCK_LOAD,	   /* private to cpu/load.c and usage.c */
	NP_LOCK_MASKS,	   /* private to cpu/masks.c */
	NP_LOCK_STATE, /* for the moment that it takes to copy a small structure in or out
					*/
	NP_NUM_LOCKS
} NpLock;

extern void np_shared_request(void (*set_up_parts)(void));
extern void np_shared_attach_locks(void);
extern void *np_shared_part(const char *name, Size size);
extern LWLock *np_lock(NpLock lock);
extern bool np_holds_no_lock(void);
extern void np_shared_copy(void *to, const void *from, Size size, LWLockMode mode);
extern bool np_is_preloaded(void);
extern void np_require_preload(void);

/* feature.c */

typedef enum NpReason
{
#define NP_REASON(name, text) NP_REASON_##name,
#include "core/reasons.h"
#undef NP_REASON
	NP_NUM_REASONS
} NpReason;

/* Of two equally bad states, the status reports the earlier feature's. */
typedef enum NpFeatureId
{
	NP_FEATURE_NODES,
	NP_FEATURE_HUGE_PAGE_LIMIT,
	NP_FEATURE_BUFFERS,
	NP_FEATURE_WEIGHTS,
	NP_FEATURE_PGPROC_SMALL_PAGES,
	NP_FEATURE_MONITOR,
	NP_FEATURE_PGPROC,
	NP_FEATURE_PREFAULT,
	NP_FEATURE_TRANSPARENT_HUGE_PAGES,
	NP_FEATURE_PROCESS_MEMORY,
	NP_FEATURE_PIN_WORKERS,
	NP_FEATURE_PARALLEL_MEMORY,
	NP_FEATURE_LOCAL_SCANS,
	NP_FEATURE_PIN_BACKENDS,
	NP_FEATURE_HOME_NODES,
	NP_FEATURE_HOME_BUFFERS,
	NP_FEATURE_PROCESS_LISTS, /* the first of one for each NpProcessList */
	NP_FEATURE_REBALANCE = NP_FEATURE_PROCESS_LISTS + NP_NUM_PROCESS_LISTS,
	NP_FEATURE_PAGE_REPORTS,
	NP_NUM_FEATURES
} NpFeatureId;

/*
 * How a mechanism has fared with a feature: facts, of which report/ makes a state, a
 * reason and a hint.  Each mechanism says which of the fields its codes use.
 */
typedef struct NpOutcome
{
	NpReason code;
	int detail; /* tells causes with the same code apart: an NpCall, or the mechanism's
				   own enum */
	int error;	/* an errno, or 0 */
	uint64 amount;
	char file[MAXPGPATH]; /* the limit that is in the way, if one is */
	NpSet nodes;		  /* those that it concerns */
} NpOutcome;

extern void np_outcome_set(NpFeatureId id, NpOutcome outcome);
extern NpOutcome np_outcome(NpFeatureId id);
extern uint32 np_outcomes_generation(void);
extern void np_features_shmem(void);

/* topology.c */

typedef struct NpTopology
{
	NpMachine machine;
	bool enabled; /* the setting, when this was read */
	NpNodesKind nodes;
	NpSet listed;
	NpSet memory_nodes; /* those with memory that the cpuset and a binding allow */
	NpSet used;			/* those of them that get shared memory */
	NpSet cpuset_cpus;	/* the online CPUs of the postmaster's cpuset */
	NpSet cpuset_nodes; /* its memory nodes */
	int gaps;			/* a set of NpGap: what of all this could not be read */
	NpSet start_mask;	/* the server's mask from taskset, or else every CPU */
	NpSet listed_cpus;	/* what a list of nodes would narrow that to, if enabled */
	bool confined;		/* a list of nodes narrows free_mask */
	bool restricted;	/* that, or taskset does */
	NpSet free_mask;	/* the CPU mask of a process that runs free */
	NpSet allowed_cpus; /* the part of it that is online and in the cpuset */
	NpSet cpu_nodes;	/* the nodes that have some of those to themselves */

	/* By position in machine.nodes. */
	int cpu_count[NP_MAX_NODES];		/* 0 for a node that is not in cpu_nodes */
	int core_count[NP_MAX_NODES];		/* the cores that those CPUs belong to */
	NpReason skip_reason[NP_MAX_NODES]; /* NP_REASON_OK for a node that is used */
} NpTopology;

/* This process's copy.  np_topology_sync() brings it up to date. */
extern NpTopology np_topology;

/* The memory policy that the server was started with. */
extern NpPolicy np_inherited_policy;

extern void np_topology_init(void);
extern void np_topology_read(NpTopology *topology);
extern bool np_topology_differs(const NpTopology *a, const NpTopology *b);

extern void np_topology_shmem(void);
extern void np_topology_publish(const NpTopology *topology);
extern uint32 np_topology_generation(void);
extern bool np_topology_sync(void);

extern bool np_topology_is_active(void);
extern bool np_topology_is_within_reach(void);
extern bool np_topology_shares_cpus(void);
extern bool np_mode_is_active(NpMode mode);
extern int np_topology_cpu_count(int node);
extern int np_topology_core_count(int node);

/* worker.c */

/* At most one of each runs. */
typedef enum NpWorker
{
	NP_WORKER_MONITOR,
	NP_WORKER_FILLER,
	NP_NUM_WORKERS
} NpWorker;

typedef enum NpWorkerState
{
	NP_WORKER_ABSENT,	/* nobody has asked for it, or its work is done */
	NP_WORKER_NO_SLOT,	/* none was free when it was last asked for */
	NP_WORKER_STARTING, /* the postmaster has been asked for it */
	NP_WORKER_OVERDUE,	/* it has not come, as after a failed fork() */
	NP_WORKER_RUNNING,
	NP_WORKER_STALLED, /* it has not shown life by the time that it promised */
	NP_WORKER_EXITED   /* before its work was done */
} NpWorkerState;

extern NpWorker np_filling_worker;

extern const char *np_worker_name(NpWorker which);
extern BackgroundWorker np_worker_define(const char *name, int restart_seconds);
extern bool np_server_needs_watching(void);
extern void np_workers_init(bool with_monitor);
extern void np_workers_shmem(void);
extern void np_worker_withdraw_monitor(void);

extern NpWorkerState np_worker_state(NpWorker which, int *pid);
extern bool np_worker_exists(NpWorker which);
extern bool np_worker_is_registered(NpWorker which);
extern int np_workers_holding_last_slots(void);
extern void np_worker_launch(NpWorker which);
extern void np_worker_wake(NpWorker which);

extern void np_worker_begin(NpWorker which);
extern void np_worker_sleep_until(NpTime due);
extern void np_check_for_interrupts(void);

/* stats.c */

typedef enum NpCounter
{
	/* In the order of numa_placement_stats' columns. */
	NP_WORKERS_PINNED,
	NP_WORKERS_SPILLED,
	NP_BACKENDS_PINNED,
	NP_BACKENDS_SPILLED,
	NP_FAILURES,

	/* In the order of numa_scan_stats' columns.  They go by the reader's node. */
	NP_BLOCKS_LOCAL,
	NP_BLOCKS_REMOTE,
	NP_BLOCKS_OUTSIDE,
	NP_BLOCKS_UNKNOWN,

	/* In the order of numa_home_stats' columns, which add up the nodes. */
	NP_HOME_PAGES_MOVED,
	NP_HOME_BYTES_MOVED,
	NP_HOME_PAGES_FAILED,
	NP_SESSIONS_SPILLED,
	NP_SESSIONS_RETURNED,

	/* The same for numa_resettle_stats. */
	NP_RESETTLE_VISITS,
	NP_RESETTLE_READS,
	NP_RESETTLE_WRITES,
	NP_RESETTLE_DISPLACED,
	NP_HOMES_CHANGED,
	NP_NUM_COUNTERS
} NpCounter;

extern void np_stats_shmem(void);
extern void np_stats_add(int node, NpCounter counter, int amount);
extern void np_stats_count(int node, NpCounter counter);
extern int64 np_stats_get(int node, NpCounter counter);
extern TimestampTz np_stats_reset_time(void);
extern void np_stats_reset(void);

#endif
