/*
 * slots.h
 *	  Each process's reasons to be pinned, and the CPU mask that follows from them.
 */
#ifndef NP_SLOTS_H
#define NP_SLOTS_H

#include "storage/proc.h"

#include "process/choose.h"

/* A leader and its parallel workers.  Kept in the leader's slot. */
typedef struct NpGroup
{
	bool open;
	bool for_query; /* opened by the leader; else by a utility command's first worker */
	bool has_hash;
	bool own_mask; /* someone else has confined the leader, so we keep off */
	bool set_free; /* for good, because it was waiting or the machine changed */
	uint8 pin_mode;
	uint8 memory_mode;
	int origin;	   /* the leader's node when the group was opened */
	int processes; /* that the last decision was made for */
	int workers;
	NpClaim claim;
} NpGroup;

/*
 * One per PGPROC.  Anyone may write it, under NP_LOCK_PINS.  Without the lock,
 * whoever sets the mask writes "failed", and the owner writes "follows_config",
 * "pin_workers" and "parallel_memory"; each is a single byte.
 */
typedef struct NpSlot
{
	int pid;	  /* 0 if unused */
	bool touched; /* we have set its mask at some time */
	bool failed;  /* the kernel refused the last mask */

	/* A session's settings, for those who act on its behalf. */
	bool is_client;
	bool follows_config;
	uint8 pin_backends;
	uint8 pin_workers;
	uint8 parallel_memory;

	/* Reasons for a pin, from the weakest to the strongest. */
	bool recovering;
	bool at_home;
	int home;					/* NP_NO_NODE unless pin_backends applies */
	struct NpSlot *leader;		/* in a worker, or NULL */
	struct NpSlot *next_member; /* from the leader through its workers */
	NpGroup group;
} NpSlot;

extern NpSlot *np_slots;

static inline int
np_slot_count(void)
{
	return (int) ProcGlobal->allProcCount;
}

static inline NpSlot *
np_slot_of(const PGPROC *proc)
{
	return &np_slots[proc - ProcGlobal->allProcs];
}

extern Size np_slots_shmem_size(void);
extern void np_slots_shmem_init(void);
extern void np_slots_confine_server(void);
extern int np_proc_pid(int index);

extern void np_slots_lock(void);
extern void np_slots_unlock(void);

/* The caller holds the lock. */
extern void np_slot_reset(NpSlot *slot, int pid);
extern void np_slot_changed(NpSlot *slot);
extern void np_slots_set_recovery_nodes(const NpSet *nodes);

extern void np_slot_pinned_nodes(const NpSlot *slot, int pid, NpSet *nodes);
extern bool np_slot_has_own_mask(const NpSlot *slot, int pid);
extern void np_slots_reapply(const NpSet *kept_cpus, bool everyone);

#endif
