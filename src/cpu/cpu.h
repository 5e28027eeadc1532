/*
 * cpu.h
 *	  Where processes run, and who uses which CPUs.
 */
#ifndef NP_CPU_H
#define NP_CPU_H

#include "pool/pool.h"

/* precedence.c */

/* From the weakest to the strongest. */
typedef enum NpAffinityReason
{
	NP_AFFINITY_PGPROC_NODE,	/* pin_backends */
	NP_AFFINITY_HOME,			/* home_nodes */
	NP_AFFINITY_PARALLEL_GROUP, /* pin_workers */
	NP_AFFINITY_BACKGROUND,		/* one of np_process_lists[] */
	NP_AFFINITY_TOUCH,			/* a worker of ours, to allocate pages there */
	NP_NUM_AFFINITY_REASONS
} NpAffinityReason;

/* What is asked for one process.  A reason with no nodes asks for nothing. */
typedef struct NpAffinityRequests
{
	NpPackedNodes nodes[NP_NUM_AFFINITY_REASONS];
} NpAffinityRequests;

extern bool np_precedence_resolve(const NpAffinityRequests *requests,
								  const NpSet *usable, NpSet *nodes);

/* masks.c */

extern void np_affinity_shmem(void);
extern void np_affinity_confine_server(void);

/* A request may be made under a lock.  Apply it after releasing that. */
extern void np_affinity_request(NpProcess process, NpAffinityReason reason,
								const NpSet *nodes);
extern void np_affinity_apply(void);
extern void np_affinity_forget_self(void);

extern bool np_affinity_requested(NpProcess process, NpAffinityReason reason,
								  NpSet *nodes);
extern bool np_affinity_nodes(NpProcess process, NpSet *nodes);
extern bool np_affinity_confined_by_user(NpProcess process);
extern void np_affinity_follow_topology(const NpSet *kept_cpus, bool everyone);
extern int np_affinity_restore(void);

/* choose.c */

/* A group that needs more nodes than this is left free, and none spreads over more. */
#define NP_MAX_CLAIM_NODES 16

/* How a group's processes should stand to each other. */
typedef enum NpGroupForm
{
	NP_FORM_TOGETHER,			/* on one node, or a few near ones; else free */
	NP_FORM_TOGETHER_OR_SPREAD, /* the same, but spread rather than free */
	NP_FORM_SPREAD				/* dealt evenly to the nodes; else free */
} NpGroupForm;

/* The cores that a group has set aside, one for each process; none if it runs free. */
typedef struct NpClaim
{
	bool spread; /* each process gets one of the nodes; else each gets all */
	int count;
	int16 node[NP_MAX_CLAIM_NODES];
	int16 cpus[NP_MAX_CLAIM_NODES];
	int16 resting[NP_MAX_CLAIM_NODES]; /* those of them that others may have for now */
} NpClaim;

typedef struct NpCandidate
{
	int node;
	int distance; /* from the leader's node */
	int claimed;  /* cores that other groups have set aside, resting or not */
	int idle;	  /* cores that neither those groups nor other tasks are using */
} NpCandidate;

typedef struct NpChoice
{
	NpGroupForm form;
	int processes;
	int origin;	   /* the leader's node */
	bool forced;   /* one node or all, as the form says, however busy */
	bool may_move; /* the leader may leave its node */
	int unlocated; /* tasks that run now, on nodes that we do not know */
	int count;
	NpCandidate candidates[NP_MAX_NODES];
} NpChoice;

extern void np_claim_nodes(const NpClaim *claim, NpSet *nodes);
extern NpClaim np_choose(NpChoice *choice);
extern int np_claim_cpus_on(const NpClaim *claim, int node);
extern bool np_claim_move(NpClaim *claim, int from, int to);
extern void np_claim_rest(NpClaim *claim, const int *awake);
extern int np_claim_next_node(const NpClaim *claim, const int *members, int current);

/* sample.c */

/* What keeps us from knowing the load. */
typedef enum NpLoadGap
{
	NP_GAP_NONE,
	NP_GAP_UNREADABLE,	 /* /proc/stat is hidden */
	NP_GAP_MISSING_CPUS, /* it leaves out a CPU that the server runs on */
	NP_GAP_FROZEN,		 /* no time passes in it */
	NP_GAP_NO_PROCESSES, /* /proc does not show the server's processes */
	NP_GAP_NO_MONITOR	 /* nobody has sampled lately */
} NpLoadGap;

/* Averages over the sample.  A core counts if one of its CPUs is allowed. */
typedef struct NpNodeSample
{
	float busy_cpus;  /* of the allowed ones */
	float busy_cores; /* a core is busy if any of its CPUs is, allowed or not */
	float core_users; /* the busy CPUs of those cores */
} NpNodeSample;

typedef struct NpSample
{
	float busy_outside;				  /* CPUs that are not allowed */
	bool saturated;					  /* some CPU, allowed or not, hardly idled */
	NpNodeSample node[NP_NODE_LIMIT]; /* by node number */
} NpSample;

extern bool np_sample_has_all(const NpCpuTime *times, const NpSet *allowed);
extern NpLoadGap np_sample_compute(const NpMachine *machine, const NpSet *allowed,
								   const NpCpuTime *before, const NpCpuTime *after,
								   NpSample *sample);

/* usage.c */

/* A process that gets no more than this part of a CPU either starves or sleeps. */
#define NP_HARDLY_RUNNING 0.1

/* What a process did in the last sample. */
typedef struct NpUsage
{
	Oid database;	/* to which it is connected, or InvalidOid */
	double seconds; /* of CPU time, in all its life */
	double running; /* the part of a CPU that it used */
	double load;	/* the same, smoothed over about 10 seconds */

	bool detailed;	   /* the following are known; see np_usage_want_details() */
	bool runnable;	   /* at the end of the sample, it ran or wanted to */
	double waiting;	   /* the part of the time in which it wanted a CPU in vain */
	uint64 read_bytes; /* from storage */
} NpUsage;

extern void np_usage_shmem(void);
extern NpUsage np_usage_of(NpProcess process);
extern void np_usage_want_details(NpProcess process);
extern NpTime np_usage_sample(void);

/* load.c */

/* Between samples while np_load_is_wanted(), and otherwise. */
#define NP_LOAD_INTERVAL_MS 250
#define NP_LOAD_SLOW_INTERVAL_MS 3000

/* What idled in the last sample.  A core idles only while all of its CPUs do. */
typedef struct NpIdle
{
	double cpus;
	double cores;
} NpIdle;

extern void np_load_shmem(void);
extern NpLoadGap np_load_gap(void);
extern bool np_load_is_known(void);
extern bool np_load_is_hidden(void);

/* For groups.c. */
extern void np_load_replace_claim(NpClaim *held, NpClaim claim);
extern void np_load_survey(NpChoice *choice, int running_tasks, int members);
extern bool np_load_is_better_outside(const NpSet *nodes, bool waits);

/* For the monitor. */
extern void np_load_want(void);
extern NpIdle np_load_idle_on(const NpSet *nodes);
extern bool np_load_sample(void);
extern bool np_load_is_wanted(void);

/* groups.c */

/* A group that reads so much from storage must not leave it all on its own nodes. */
#define NP_MUCH_READ_BYTES (32 * NP_MB)

/* What a query is going to do in its group. */
typedef struct NpGroupWork
{
	int workers;		/* at most */
	bool has_hash;		/* a hash table that the processes share */
	bool reads_storage; /* NP_MUCH_READ_BYTES or more */
	bool may_move;		/* its processes have little memory, so may change nodes */
	NpGroupForm form;	/* that suits it, for pin_workers = auto */
} NpGroupWork;

extern void np_groups_shmem(void);

/* For a process about itself, in the order of its life. */
extern void np_groups_attach(void);
extern void np_groups_publish_settings(void);
extern bool np_group_open(NpGroupWork work);
extern NpClaim np_group_claim(void);
extern bool np_group_move_to(int node, bool alone);
extern void np_group_close(void);
extern void np_group_join(void);
extern void np_groups_detach(void);

/* For the monitor. */
extern void np_groups_review(void);
extern void np_groups_set_all_free(void);

/* idle.c */

extern void np_idle_install(void);
extern void np_idle_watch(void);

/* backends.c */

extern void np_backends_shmem(void);

/* For a client backend about itself. */
extern void np_backend_follow_settings(void);
extern void np_backend_detach(void);

/* For all of them. */
extern void np_backends_follow_config(void);
extern void np_backends_place_again(void);

/* background.c */

extern bool np_background_nodes(NpProcessList which, NpSet *nodes);
extern bool np_background_follow(void);

/* private_memory.c */

extern void np_private_memory_start(void);
extern void np_private_memory_refresh(bool topology_changed);
extern bool np_private_memory_enter_group(NpParallelMemory setting, bool has_hash,
										  bool piles_up_cache, const NpSet *nodes);
extern void np_private_memory_leave_group(void);
extern bool np_private_memory_was_chosen(void);

#endif
