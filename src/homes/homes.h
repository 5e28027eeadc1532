/*
 * homes.h
 *	  Home nodes, for sessions and for the blocks that they read.
 */
#ifndef NP_HOMES_H
#define NP_HOMES_H

#include "nodes/nodes.h"

#include "cpu/cpu.h"

/* list.c */

#define NP_MAX_HOMES 1024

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

/* One ALTER DATABASE or ALTER ROLE. */
typedef struct NpHome
{
	NpHomeKey key[NP_NUM_HOME_KEYS];
	NpPackedNodes nodes; /* as listed; none overrides a weaker home */
} NpHome;

typedef struct NpHomeList
{
	int malformed; /* values that were stored before the library could check them */
	int left_out;  /* for lack of room */
	int count;
	NpHome homes[NP_MAX_HOMES]; /* in the order of the databases' OIDs */
} NpHomeList;

/* The part of a list that is in use. */
static inline Size
np_home_list_size(const NpHomeList *list)
{
	return offsetof(NpHomeList, homes) + list->count * sizeof(NpHome);
}

/* Is it a database's own home, which its buffers follow? */
static inline bool
np_home_is_of_database(const NpHome *home)
{
	return home->key[NP_HOME_BY_OID].database != 0 &&
		   home->key[NP_HOME_BY_OID].role == 0;
}

extern uint32 np_home_name_hash(const char *name);
extern const NpHome *np_home_list_find(const NpHomeList *list, NpHomeKeyKind kind,
									   NpHomeKey session);
extern bool np_home_list_of_database(const NpHomeList *list, Oid database,
									 NpSet *nodes);

/* catalog.c */

extern NpHomeList *np_home_catalog_read(bool wait);

/* registry.c */

extern void np_homes_shmem(void);

/* For anyone. */
extern uint32 np_homes_generation(void);
extern NpHomeList *np_homes_read(void);
extern bool np_homes_find(NpHomeKeyKind kind, NpHomeKey session, NpSet *nodes);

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

/* A process that has a home. */
typedef struct NpResident
{
	NpProcess process;
	NpPackedNodes home; /* those of its nodes that have allowed CPUs */
	bool away;			/* it has spilled, and runs free */
} NpResident;

extern void np_residents_shmem(void);

/* For a process about itself, in the order of its life. */
extern void np_resident_log_in(const NpSet *guess);
extern void np_resident_follow_settings(void);
extern void np_resident_join_leader(void);
extern void np_resident_detach(void);

/* For anyone. */
extern bool np_resident_home(NpProcess process, NpSet *nodes);
extern void np_residents_follow(void);
extern NpFeature np_residents_describe(void);

/* For the monitor. */
extern bool np_residents_exist(void);
extern int np_residents_list(NpResident **list);
extern void np_resident_set_away(const NpResident *seen, bool away);
extern void np_residents_set_crowded(const NpSet *nodes);

/* crowding.c */

/* Over the last sample, in CPUs. */
typedef struct NpHomeLoad
{
	int cpus;
	double idle;
	double idle_elsewhere;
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
extern double np_demand_update(double demand, double running, double waiting);
extern void np_crowding_decide(const NpHomeLoad *load, NpCpuUse *uses, int count);

/* spill.c */

extern void np_spill_check(void);

#endif
