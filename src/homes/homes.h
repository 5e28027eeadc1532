/*
 * homes.h
 *	  Home nodes, for sessions and for the blocks that they read.
 */
#ifndef NP_HOMES_H
#define NP_HOMES_H

#include "huge/huge.h"

/* list.c */

/* Those that are set, and those that are weighed or assigned automatically. */
#define NP_MAX_HOMES 1024
#define NP_MAX_TENANTS 256

/* Stands for a set of nodes, where that would be too large. */
typedef uint32 NpHomeId;

#define NP_NO_HOME 0

/* A database and a role, either of which is 0 for "any". */
typedef struct NpHomeKey
{
	uint32 database;
	uint32 role;
} NpHomeKey;

/* While a client logs in, only names are known. */
typedef enum NpHomeKeyKind
{
	NP_HOME_BY_OID,
	NP_HOME_BY_NAME, /* by np_home_name_hash() */
	NP_NUM_HOME_KEYS
} NpHomeKeyKind;

/* One ALTER DATABASE or ALTER ROLE, or an automatic home. */
typedef struct NpHome
{
	NpHomeKey key[NP_NUM_HOME_KEYS];
	NpPackedNodes nodes; /* as listed; none overrides a weaker home */
	bool assigned;
} NpHome;

typedef struct NpHomeList
{
	int malformed; /* values that were stored before the library could check them */
	int left_out;  /* for lack of room */
	int count;
	NpHome homes[NP_MAX_HOMES + NP_MAX_TENANTS];
} NpHomeList;

/* The part of a list that is in use. */
static inline Size
np_home_list_size(const NpHomeList *list)
{
	return offsetof(NpHomeList, homes) + list->count * sizeof(NpHome);
}

extern NpHomeId np_home_id(const NpPackedNodes *nodes);
extern int np_home_key_compare(NpHomeKey a, NpHomeKey b);
extern uint32 np_home_name_hash(const char *name);
extern const NpHome *np_home_list_find(const NpHomeList *list, NpHomeKeyKind kind,
									   NpHomeKey session);
extern const NpHome *np_home_list_of_database(const NpHomeList *list, Oid database);

/* catalog.c */

extern NpHomeList *np_home_catalog_read(bool wait);

/* registry.c */

extern void np_registry_shmem(void);

/* For anyone. */
extern uint32 np_homes_generation(void);
extern NpHomeList *np_homes_read(void);
extern void np_homes_add_assigned(NpHomeList *list);
extern bool np_homes_find(NpHomeKeyKind kind, NpHomeKey session, NpHome *home);
extern bool np_homes_name_nodes(void);

/* For the monitor. */
extern void np_homes_assign(const NpHome *homes, int count);

/* For the sessions, which keep it up to date. */
extern bool np_homes_are_outdated(void);
extern bool np_homes_are_old(void);
extern uint32 np_homes_edition(void);
extern bool np_homes_publish(const NpHomeList *list, uint32 edition, bool altered);

/* refresh.c */

extern void np_session_homes_catch_up(bool at_login);
extern bool np_session_homes_can_alter(const Node *statement);
extern void np_session_homes_note_altered(bool may_cancel);
extern void np_session_homes_end_transaction(bool committed);

/* residents.c */

/* For the log, since the monitor cannot read the catalog. */
typedef struct NpResidentNames
{
	NameData database;
	NameData role;
} NpResidentNames;

/* A session or parallel worker, with a home or without. */
typedef struct NpResident
{
	NpProcess process;
	NpHomeKey
		key; /* its database, and the role whose home counts; 0 while it logs in */
	NpResidentNames names;
	bool home_is_set;	  /* by the administrator, and not automatically */
	NpPackedNodes listed; /* its home as it is set or assigned */
	NpPackedNodes home;	  /* those of the nodes to which it can be confined */
	bool away;			  /* it has had to leave them, and runs free */
	NpHomeId reads_for;	  /* "listed", unless it runs elsewhere */
} NpResident;

extern void np_residents_shmem(void);

/* For a process about itself, in the order of its life. */
extern void np_resident_log_in(const NpSet *guess);
extern void np_resident_follow_settings(void);
extern void np_resident_join_leader(void);
extern void np_resident_note_role(bool reads_tables);
extern NpHomeId np_resident_reads_for(void);
extern void np_resident_detach(void);

/* For anyone. */
extern void np_residents_follow(void);

/* For the monitor. */
extern bool np_residents_exist(void);
extern int np_residents_list(NpResident **list);
extern void np_residents_follow_roles(void);
extern void np_resident_set_away(const NpResident *seen, bool away);
extern void np_residents_set_crowded(const NpSet *nodes);

/* crowding.c */

/* A home, over the last sample of the load. */
typedef struct NpHomeLoad
{
	int cpus;
	int cores;
	NpIdle idle;
	NpIdle idle_elsewhere;
	int cpus_elsewhere;
	double machine_per_core; /* the busy CPUs of all nodes, for each of their cores */
} NpHomeLoad;

/* A process of that home whose use of CPUs is known. */
typedef struct NpCpuUse
{
	int index; /* the caller's */
	bool away;
	bool held;		/* it has spilled too lately to try again on a hunch */
	double running; /* the part of the time that it had a CPU, */
	double waiting; /* and that it wanted one in vain */
	double demand;	/* what it has wanted lately, by np_demand_update() */
	bool moves;		/* the decision: it is to leave, or to come back */
} NpCpuUse;

extern bool np_home_is_crowded(const NpHomeLoad *load);
extern bool np_home_is_overwhelmed(const NpHomeLoad *load, double running,
								   bool all_away);
extern double np_demand_update(double demand, double running, double waiting);
extern void np_crowding_decide(const NpHomeLoad *load, NpCpuUse *uses, int count);

/* spill.c */

extern void np_spill_check(void);

/* readers.c */

typedef struct NpVerdict
{
	NpHomeId home;
	bool by_table; /* some table belongs elsewhere than the rest */
} NpVerdict;

extern void np_readers_shmem(void);
extern void np_readers_sample(const EState *estate);

/* For the monitor. */
extern bool np_readers_update(bool homes_changed);
extern NpVerdict np_readers_of_database(Oid database);
extern NpHomeId np_readers_of_table(Oid database, Oid table, NpHomeId otherwise);
extern double np_readers_role_privacy(Oid database);
extern const NpSet *np_home_nodes(NpHomeId home);

/* visit.c */

#define NP_MAX_MOVES 2048
#define NP_NO_BUFFER (-1)

/* A block, and where it belongs. */
typedef struct NpBlock
{
	BufferTag tag;
	NpHomeId home;
	int node;	  /* the best for it, or NP_NO_NODE */
	bool exactly; /* no other node of its home will do */
	uint8 usage;  /* the count that the clock goes by */
} NpBlock;

/* From NP_MOVE_OVERTAKEN on, the block has left its old buffer. */
typedef enum NpMoveResult
{
	NP_MOVE_SKIPPED,	/* something was locked, pinned or changed */
	NP_MOVE_FAILED,		/* it raised the error that ended the visit */
	NP_MOVE_NEVER,		/* the relation is of a kind that is not moved */
	NP_MOVE_IDENTIFIED, /* "table" is known now */
	NP_MOVE_OVERTAKEN,	/* a session read the block before we could */
	NP_MOVE_STRAYED,	/* we read it, but into another buffer */
	NP_MOVE_DONE
} NpMoveResult;

/* Buffers count from 0. */
typedef struct NpMove
{
	NpBlock block;
	int source; /* NP_NO_BUFFER for a block that has been displaced */
	int target; /* NP_NO_BUFFER to have only the block's table identified */

	bool displaces;		 /* the target holds the victim */
	bool victim_returns; /* and that is to be read again elsewhere */
	NpBlock victim;

	NpMoveResult result;
	Oid table;
} NpMove;

/* Those after NP_VISIT_UNDER_WAY have ended. */
typedef enum NpVisitState
{
	NP_VISIT_NONE,
	NP_VISIT_UNDER_WAY,
	NP_VISIT_ENDED,
	NP_VISIT_FAILED,
	NP_VISIT_UNKNOWN_RING
} NpVisitState;

/* Are the blocks of one relation's file, in any of its forks? */
static inline bool
np_tags_share_file(const BufferTag *a, const BufferTag *b)
{
	return memcmp(a, b, offsetof(BufferTag, forkNum)) == 0;
}

extern void np_visit_shmem(void);
extern void np_visit_hold(void);
extern void np_visit_release(void);

/* For the monitor. */
extern uint32 np_visit_epoch(void);
extern bool np_visit_make_way(Oid database);
extern bool np_visit_offer(const NpMove *moves, int count, uint32 epoch);
extern NpVisitState np_visit_finish(const NpMove **moves, int *count);

/* files.c */

/*
 * From NP_BLOCK_AT_HOME on a block may have a home, and the last two call for a move.
 */
typedef enum NpStanding
{
	NP_BLOCK_FIXED,	   /* the buffer is empty, or its block cannot be moved */
	NP_BLOCK_HOMELESS, /* any node will do */
	NP_BLOCK_AT_HOME,
	NP_BLOCK_ASTRAY,
	NP_BLOCK_UNIDENTIFIED /* its home depends on its table, which is not known yet */
} NpStanding;

extern int np_buffer_node(int buffer);
extern NpStanding np_buffer_standing(int buffer, NpMove *move);
extern void np_files_learn(const NpMove *move);
extern void np_files_suspend(const NpMove *move);
extern bool np_files_end_round(bool give_up);
extern bool np_files_exist(void);

/* targets.c */

extern void np_count_looks(int looks);
extern void np_targets_begin_round(void);
extern void np_targets_begin_visit(void);
extern void np_targets_give_back(int buffer);
extern bool np_targets_choose(NpMove *move, bool evicting);

/* resettle.c */

typedef enum NpResettleObstacle
{
	NP_RESETTLE_POSSIBLE,
	NP_RESETTLE_NOT_PLACED,	   /* there is one node, or the pool has no plan */
	NP_RESETTLE_SPLIT_BUFFERS, /* each buffer is interleaved over several nodes */
	NP_RESETTLE_NO_MAP		   /* the kernel does not tell where buffers are */
} NpResettleObstacle;

extern NpResettleObstacle np_resettle_obstacle(void);

/* For the monitor. */
extern void np_resettle_follow(bool homes_changed);
extern void np_resettle_needless(uint32 generation);
extern bool np_resettle_has_work(void);
extern NpTime np_resettle_step(void);

/* assign.c */

/*
 * For how many seconds a change must have been called for, once a tenant has had a
 * home.
 */
#define NP_LEAST_PATIENCE 60.0

/* A node that can be a home, or part of one. */
typedef struct NpSite
{
	int node;
	int socket;
	int cores;
	uint64 bytes; /* its share of the pool */
} NpSite;

/* Sessions that could have a home in common. */
typedef struct NpTenant
{
	NpHomeKey key;
	double load;  /* the CPUs that they keep busy */
	uint64 bytes; /* of buffers */
	NpSet home;	  /* as it is now, or empty */
	bool fixed;	  /* and it is not ours to change */
	NpSet wanted; /* set by np_assign() */

	/* In seconds, for np_assign_follow().  All 0 at first. */
	double wrong_for;
	double lasted;
	double patience;
} NpTenant;

extern bool np_is_busy(const NpSite *sites, int nsites, double load);
extern void np_assign(const NpSite *sites, int nsites, NpTenant *tenants, int count);
extern bool np_assign_follow(NpTenant *tenant, double seconds);

/* auto.c */

extern int np_sites_read(NpSite sites[NP_MAX_NODES]);
extern void np_auto_homes_step(double seconds);

/* homes.c */

extern void np_homes_shmem(void);
extern bool np_homes_are_in_use(void);
extern void np_homes_after_statement(const EState *estate);
extern NpTime np_homes_step(void);

#endif
