/*
 * groups.c
 *	  Keeping a leader and its parallel workers together.
 *
 * For a query the leader opens the group, before it creates the shared memory
 * and starts the workers.  No hook tells that a utility command goes parallel,
 * or with how many workers.  There the first worker opens the group, each one
 * decides anew for the larger group, and the last to leave closes it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "portability/instr_time.h"

#include "os/cpus.h"
#include "process/groups.h"
#include "process/load.h"
#include "process/monitor_state.h"
#include "process/private_memory.h"
#include "process/stats.h"
#include "topology.h"

/* What a decision needs from the kernel, which is asked before the lock is taken. */
typedef struct Observation
{
	int node; /* the leader's */
	int running_tasks;
	bool own_mask;
} Observation;

static Observation
observe(const NpSlot *leader, int pid, int pin_mode)
{
	Observation seen = {NP_NO_NODE, -1, false};

	if (!np_topology_calls_for(pin_mode))
		return seen;
	seen.node = np_machine_cpu_node(&np_topology.machine,
									np_process_cpu(pid == MyProcPid ? 0 : pid));
	seen.own_mask = np_slot_has_own_mask(leader, pid);
	if (pin_mode == NP_AUTO && !np_running_tasks(&seen.running_tasks))
		seen.running_tasks = -1;
	return seen;
}

/* The old claim must have been given up in the load already. */
static void
replace_claim(NpSlot *leader, NpClaim claim)
{
	bool same = memcmp(&claim, &leader->group.claim, sizeof(NpClaim)) == 0;

	np_load_claim(&claim, 1);
	leader->group.claim = claim;
	for (NpSlot *member = leader; !same && member != NULL; member = member->next_member)
		np_slot_changed(member);
}

/* Returns whether the monitor should be woken to measure the load. */
static bool
decide(NpSlot *leader, int processes, const Observation *seen)
{
	NpGroup *group = &leader->group;
	NpChoice choice;
	bool wake;

	if (!np_topology_calls_for(group->pin_mode) || group->set_free || group->own_mask ||
		!np_call_works(NP_CALL_SETAFFINITY))
		return false;

	group->processes = choice.processes = processes;
	choice.origin = group->claim.count > 0 ? group->claim.node[0] : group->origin;
	choice.forced = group->pin_mode == NP_ON;

	/* A group that is at work has memory where it is. */
	choice.may_move = !leader->at_home && group->claim.count == 0;

	np_load_claim(&group->claim, -1);
	wake =
		np_load_survey(&choice, seen->running_tasks < 0 ?
									-1 :
									Max(seen->running_tasks - 1 - group->workers, 0));
	replace_claim(leader, np_choose(&choice));
	return wake;
}

static void
open_group(NpSlot *leader, const Observation *seen)
{
	leader->group = (NpGroup){
		.open = true,
		.own_mask = seen->own_mask,
		.pin_mode = leader->pin_workers,
		.memory_mode = leader->parallel_memory,
		.origin = leader->at_home ? leader->home : seen->node,
	};
}

void
np_group_set_free(NpSlot *leader)
{
	leader->group.set_free = true;
	np_load_claim(&leader->group.claim, -1);
	replace_claim(leader, (NpClaim){0});
}

/* After an error the workers may still be there. */
static void
close_group(NpSlot *leader)
{
	NpSlot *next;

	np_group_set_free(leader);
	for (NpSlot *member = leader; member != NULL; member = next)
	{
		next = member->next_member;
		member->leader = member->next_member = NULL;
	}
	leader->group.open = false;
}

/* Before a parallel plan runs.  If it returns true, np_group_close() must follow. */
bool
np_group_open(int workers, bool has_hash)
{
	NpSlot *self = np_slot_of(MyProc);
	Observation seen;
	NpGroup group;
	instr_time began;
	instr_time took;
	bool opened;
	bool wake = false;

	if (!np_topology_calls_for(np_pin_workers) &&
		!np_topology_calls_for(np_parallel_memory))
		return false;

	INSTR_TIME_SET_CURRENT(began);
	seen = observe(self, MyProcPid, np_pin_workers);
	np_slots_lock();
	opened = !self->group.open;
	if (opened)
	{
		open_group(self, &seen);
		self->group.for_query = true;
		self->group.has_hash = has_hash;
		wake = decide(self, workers + 1, &seen);
	}
	group = self->group;
	INSTR_TIME_SET_CURRENT(took);
	np_slots_unlock();

	if (wake)
		np_monitor_wake();
	if (opened)
		np_private_memory_enter_group(&group);

	/* A message can let a cancel in, and the caller is not yet ready to clean up. */
	INSTR_TIME_SUBTRACT(took, began);
	HOLD_INTERRUPTS();
	ereport(DEBUG2, (errmsg_internal("numa_placement: decided in %.0f us",
									 INSTR_TIME_GET_DOUBLE(took) * 1e6)));
	RESUME_INTERRUPTS();
	return opened;
}

void
np_group_close(void)
{
	np_slots_lock();
	close_group(np_slot_of(MyProc));
	np_slots_unlock();
	np_private_memory_leave_group();
}

static void
count_worker(const NpSlot *self, const NpGroup *group)
{
	if (!np_topology_calls_for(group->pin_mode) || group->own_mask || self->failed)
		return;
	if (group->claim.count > 0)
		np_stats_count(group->claim.node[0], NP_WORKERS_PINNED);
	else
		np_stats_count(group->origin, np_call_works(NP_CALL_SETAFFINITY) ?
										  NP_WORKERS_SPILLED :
										  NP_FAILURES);
}

/* In a parallel worker that is starting.  Its settings are not yet the leader's. */
void
np_group_join(void)
{
	NpSlot *self = np_slot_of(MyProc);
	NpSlot *leader = np_slot_of(MyProc->lockGroupLeader);
	int leader_pid = MyProc->lockGroupLeader->pid;
	Observation seen = observe(leader, leader_pid, leader->pin_workers);
	NpGroup group = {.pin_mode = NP_OFF, .memory_mode = NP_OFF};
	bool wake = false;

	np_slots_lock();
	if (leader_pid != 0 && leader->pid == leader_pid)
	{
		if (!leader->group.open)
			open_group(leader, &seen);
		self->leader = leader;
		self->next_member = leader->next_member;
		leader->next_member = self;

		if (++leader->group.workers >= leader->group.processes)
			wake = decide(leader, leader->group.workers + 1, &seen);
		group = leader->group;
		if (group.claim.count > 0)
			np_slot_changed(self);
	}
	np_slots_unlock();

	if (wake)
		np_monitor_wake();
	count_worker(self, &group);
	np_private_memory_enter_group(&group);
}

/* For a process that is exiting, be it a leader, a worker or neither. */
void
np_group_leave(NpSlot *slot)
{
	NpSlot *leader = slot->leader;

	if (slot->group.open)
		close_group(slot);
	if (leader == NULL)
		return;

	for (NpSlot *member = leader; member != NULL; member = member->next_member)
		if (member->next_member == slot)
			member->next_member = slot->next_member;
	if (--leader->group.workers == 0 && !leader->group.for_query)
		close_group(leader);
}
