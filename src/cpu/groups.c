/*
 * groups.c
 *	  Placing a leader and its parallel workers: together, or spread over the nodes.
 *
 * For a query the leader opens the group, before it creates the shared memory
 * and starts the workers.  No hook tells that a utility command goes parallel,
 * or with how many workers.  There the first worker opens the group, each one
 * decides anew for the larger group, and the last to leave closes it.
 */
#include "postgres.h"

#include "cpu/cpu.h"

/* A member waits for a CPU if it does so for this part of the time. */
#define WAITING_PART 0.25

/* It must have waited, or slept, for so many samples in a row before we act on that. */
#define STEADY_SAMPLES 3

/* What a decision needs from the kernel, which is asked before the lock is taken. */
typedef struct Observation
{
	int node;			   /* the leader's, or NP_NO_NODE */
	bool anchored;		   /* a weaker reason keeps the leader there */
	bool confined_by_user; /* someone else has confined the leader, so we keep off */
	bool at_home;
	NpPackedNodes home; /* which the group must not leave, if the leader is there */
	bool blind;			/* "auto" does not know the load, so we keep off too */
	int running_tasks;	/* on the whole machine, or NP_TASKS_UNKNOWN */
} Observation;

/* A leader and its parallel workers. */
typedef struct ParallelGroup
{
	bool open;
	bool for_query; /* opened by the leader; else by a utility command's first worker */
	NpGroupWork work; /* of that query; else all zero */
	bool set_free;	  /* for good, because it was waiting or the machine changed */
	NpMode pin_mode;
	NpGroupForm form;
	NpParallelMemory memory_mode;
	Observation at_open;
	int processes; /* that the last decision was made for */
	int workers;
	NpClaim claim;
} ParallelGroup;

/* One for each process number.  Protected by NP_LOCK_GROUPS. */
typedef struct Member
{
	NpProcess process; /* its pid is 0 unless a process is attached */

	/* The session's settings, for its workers.  Only the session writes them. */
	NpPinWorkers pin_workers;
	NpParallelMemory parallel_memory;

	struct Member *leader; /* in a worker, or NULL */
	struct Member *next;   /* from the leader through its workers */
	int node;			   /* its own in a group that is spread, or NP_NO_NODE */
	ParallelGroup group;   /* in a leader */

	/* What the monitor has seen it do while its group was confined. */
	int waiting_samples;  /* in a row, up to STEADY_SAMPLES */
	int sleeping_samples; /* the same */
	bool watched;		  /* a sample has ended since it came to the group */
	uint64 read_bytes;	  /* from storage, since then */
} Member;

static Member *members;

/* In the postmaster.  No process is attached at first. */
void
np_groups_shmem(void)
{
	members = np_shared_part("groups", mul_size(np_process_count(), sizeof(Member)));
}

static Member *
member_of(const PGPROC *proc)
{
	return &members[np_process_of(proc).number];
}

static Member *
leader_of(Member *member)
{
	return member->leader != NULL ? member->leader : member;
}

/* Finds out where the leader is, and what limits its group.  Hold no lock. */
static Observation
observe(NpProcess leader, NpMode pin_mode)
{
	Observation seen = {.node = NP_NO_NODE, .running_tasks = NP_TASKS_UNKNOWN};
	NpSet nodes;

	if (!np_mode_is_active(pin_mode))
		return seen;
	seen.node = np_machine_cpu_node(
		&np_topology.machine, np_process_cpu(leader.pid == MyProcPid ? 0 : leader.pid));
	seen.anchored = np_affinity_nodes(leader, &nodes) &&
					!np_set_covers(&nodes, &np_topology.cpu_nodes);
	if (seen.anchored && !np_set_has(&nodes, seen.node))
		seen.node = np_set_first(&nodes);
	seen.at_home = np_affinity_requested(leader, NP_AFFINITY_HOME, &nodes) &&
				   !np_set_covers(&nodes, &np_topology.cpu_nodes);
	np_set_pack(&seen.home, &nodes);
	seen.confined_by_user = np_affinity_confined_by_user(leader);
	if (pin_mode == NP_MODE_AUTO)
	{
		seen.blind = !np_load_is_known();
		seen.running_tasks = np_running_tasks();
	}
	return seen;
}

/*
 * Picks a member's node in a spread group.  It stays where it is, if the claim allows.
 */
static int
deal_node(Member *member)
{
	const Member *leader = leader_of(member);
	const NpClaim *claim = &leader->group.claim;
	int others[NP_MAX_CLAIM_NODES] = {0};
	int current = member->node;

	for (const Member *other = leader; other != NULL; other = other->next)
		for (int i = 0; i < claim->count; i++)
			others[i] += other != member && other->node == claim->node[i];
	if (member == leader && current == NP_NO_NODE)
		current = leader->group.at_open.node;
	return np_claim_next_node(claim, others, current);
}

/* Gives the nodes on which the member is to run; none if the group runs free. */
static void
nodes_of(const Member *member, const NpClaim *claim, NpSet *nodes)
{
	if (claim->spread)
		np_set_only(nodes, member->node);
	else
		np_claim_nodes(claim, nodes);
}

/* Asks masks.c for the member's nodes, or withdraws that if the group runs free. */
static void
request_nodes(Member *member)
{
	const NpClaim *claim = &leader_of(member)->group.claim;
	NpSet nodes;

	member->node = claim->spread ? deal_node(member) : NP_NO_NODE;
	nodes_of(member, claim, &nodes);
	np_affinity_request(member->process, NP_AFFINITY_PARALLEL_GROUP, &nodes);
	if (claim->count > 0)
		np_usage_want_details(member->process);
}

/* Gives the group this claim, and its members the nodes that go with it. */
static void
replace_claim(Member *leader, NpClaim claim)
{
	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE));
	np_load_replace_claim(&leader->group.claim, claim);
	for (Member *member = leader; member != NULL; member = member->next)
		request_nodes(member);
}

static bool
is_ours_to_place(const ParallelGroup *group)
{
	return np_mode_is_active(group->pin_mode) && !group->at_open.confined_by_user &&
		   !group->at_open.blind;
}

/* Drops the candidates that are not among the nodes of the home. */
static void
keep_to_home(NpChoice *choice, const NpPackedNodes *home)
{
	NpSet nodes;
	int kept = 0;

	np_set_unpack(&nodes, home);
	for (int i = 0; i < choice->count; i++)
		if (np_set_has(&nodes, choice->candidates[i].node))
			choice->candidates[kept++] = choice->candidates[i];
	choice->count = kept;
}

/* Chooses nodes for a group of so many processes.  The caller holds the lock. */
static void
decide(Member *leader, int processes, int running_tasks)
{
	ParallelGroup *group = &leader->group;
	NpChoice choice;

	/*
	 * Whoever publishes a later topology takes our lock to set all groups free, so no
	 * group stays confined by an old one.
	 */
	(void) np_topology_sync();
	if (!is_ours_to_place(group) || group->set_free ||
		!np_call_works(NP_CALL_SETAFFINITY))
		return;

	group->processes = choice.processes = processes;
	choice.origin = group->claim.count > 0 ? group->claim.node[0] : group->at_open.node;
	choice.form = group->form;
	choice.forced = group->pin_mode == NP_MODE_ON;

	/* A group that already has a claim has allocated memory there, so it stays. */
	choice.may_move = !group->at_open.anchored && group->claim.count == 0;

	/* The cores that the group has now must count as idle. */
	np_load_replace_claim(&group->claim, (NpClaim){0});
	np_load_survey(&choice, running_tasks, group->workers + 1);
	if (group->at_open.at_home)
		keep_to_home(&choice, &group->at_open.home);
	replace_claim(leader, np_choose(&choice));
	if (!choice.forced)
		np_load_want();
}

static void
open_group(Member *leader, const Observation *seen)
{
	leader->group = (ParallelGroup){
		.open = true,
		.pin_mode = np_pin_workers_mode(leader->pin_workers),
		.form = leader->pin_workers == NP_PIN_WORKERS_SPREAD ? NP_FORM_SPREAD :
															   NP_FORM_TOGETHER,
		.memory_mode = leader->parallel_memory,
		.at_open = *seen,
	};
	leader->watched = false;
	leader->read_bytes = 0;
}

/* Lets the group run anywhere, for the rest of its life. */
static void
set_free(Member *leader)
{
	leader->group.set_free = true;
	replace_claim(leader, (NpClaim){0});
}

/* Dissolves the group.  After an error its workers may still be there, and run free. */
static void
close_group(Member *leader)
{
	Member *next;

	set_free(leader);
	for (Member *member = leader; member != NULL; member = next)
	{
		next = member->next;
		member->leader = member->next = NULL;
	}
	leader->group.open = false;
}

/*
 * Sets this process's memory policy for the nodes on which the group runs.  For a group
 * that has a home and no claim, those are the home's.
 */
static void
take_memory_policy(const ParallelGroup *group)
{
	NpSet nodes;

	np_claim_nodes(&group->claim, &nodes);
	if (group->claim.count == 0 && group->at_open.at_home)
		np_set_unpack(&nodes, &group->at_open.home);
	if (!np_private_memory_enter_group(group->memory_mode, group->work.has_hash,
									   group->work.reads_storage &&
										   !group->at_open.at_home &&
										   group->pin_mode == NP_MODE_ON,
									   &nodes))
		np_stats_count(group->at_open.node, NP_FAILURES);
}

/* Before this process leads or joins a group.  np_groups_detach() must follow. */
void
np_groups_attach(void)
{
	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	*member_of(MyProc) = (Member){.process = np_process_of(MyProc), .node = NP_NO_NODE};
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
}

/* After a change of settings.  A worker joins before it has its leader's. */
void
np_groups_publish_settings(void)
{
	Member *self = member_of(MyProc);

	/* No lock: each is stored in one piece, and either value will do for a reader. */
	Assert(self->process.pid == MyProcPid);
	self->pin_workers = np_pin_workers;
	self->parallel_memory = np_parallel_memory;
}

/*
 * Before a parallel plan runs: finds nodes for this process and its workers,
 * and moves it there.  If this returns true, np_group_close() must follow.
 * It returns false if there is nothing to do, or a group is open already.
 */
bool
np_group_open(NpGroupWork work)
{
	Member *self = member_of(MyProc);
	NpMode pin_mode = np_pin_workers_mode(np_pin_workers);
	Observation seen;
	ParallelGroup group;
	bool opened;

	Assert(self->process.pid == MyProcPid && work.workers > 0);
	if (!np_mode_is_active(pin_mode) &&
		!np_mode_is_active(np_parallel_memory_mode(np_parallel_memory)))
		return false;

	seen = observe(self->process, pin_mode);
	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	opened = !self->group.open;
	if (opened)
	{
		open_group(self, &seen);
		self->group.for_query = true;
		self->group.work = work;
		if (pin_mode == NP_MODE_AUTO)
			self->group.form = work.reads_storage ? NP_FORM_SPREAD : work.form;
		decide(self, work.workers + 1, seen.running_tasks);
	}
	group = self->group;
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	np_affinity_apply();

	if (opened)
		take_memory_policy(&group);
	return opened;
}

/* The claim that this process's group has now.  Empty if it runs free. */
NpClaim
np_group_claim(void)
{
	NpClaim claim;

	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_SHARED);
	claim = leader_of(member_of(MyProc))->group.claim;
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	return claim;
}

/* Has the node a core that the group may use, and that is neither busy nor claimed? */
static bool
has_idle_core(const ParallelGroup *group, int node)
{
	NpChoice choice = {.origin = node, .forced = true};

	np_load_survey(&choice, group->at_open.running_tasks, 1);
	if (group->at_open.at_home)
		keep_to_home(&choice, &group->at_open.home);
	for (int i = 0; i < choice.count; i++)
		if (choice.candidates[i].node == node)
			return choice.candidates[i].idle > 0;
	return false;
}

/* Does np_group_move_to() under the lock.  The member takes its claimed core along. */
static bool
change_node(Member *member, int node, bool alone)
{
	Member *leader = leader_of(member);
	ParallelGroup *group = &leader->group;
	NpClaim claim = group->claim;
	int here = 0;
	int there = 0;
	NpSet nodes;

	if (!claim.spread || !group->work.may_move ||
		(member == leader && group->at_open.anchored))
		return false;
	for (const Member *other = leader; other != NULL; other = other->next)
	{
		here += other->node == member->node;
		there += other->node == node;
	}
	if (!alone && here <= there)
		return false;

	if (there >= np_claim_cpus_on(&claim, node))
	{
		if (!has_idle_core(group, node) || !np_claim_move(&claim, member->node, node))
			return false;
		np_load_replace_claim(&group->claim, claim);
	}
	member->node = node;
	np_set_only(&nodes, node);
	np_affinity_request(member->process, NP_AFFINITY_PARALLEL_GROUP, &nodes);
	return true;
}

/*
 * For a member of a spread group that has run out of work on its node, while much waits
 * on another.  It moves there if that node has a core for it.  Unless it is "alone"
 * with that work, the node must also have fewer members; three processes can thus give
 * two nodes equal time.  Returns whether it has moved.
 */
bool
np_group_move_to(int node, bool alone)
{
	bool moved;

	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	moved = change_node(member_of(MyProc), node, alone);
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	if (moved)
		np_affinity_apply();
	return moved;
}

/* Undoes np_group_open().  Never fails, so it can run while an error is cleaned up. */
void
np_group_close(void)
{
	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	close_group(member_of(MyProc));
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	np_affinity_apply();
	np_private_memory_leave_group();
}

/* Counts a worker that has just joined, for numa_placement_stats. */
static void
count_worker(NpProcess worker, const ParallelGroup *group)
{
	NpSet nodes;

	if (!is_ours_to_place(group))
		return;
	if (group->claim.count == 0)
		np_stats_count(group->at_open.node, np_call_works(NP_CALL_SETAFFINITY) ?
												NP_WORKERS_SPILLED :
												NP_FAILURES);
	else if (np_affinity_nodes(worker, &nodes)) /* a refusal has been counted */
		np_stats_count(group->claim.spread ? np_set_first(&nodes) :
											 group->claim.node[0],
					   NP_WORKERS_PINNED);
}

/*
 * In a parallel worker that is starting: go where the leader's group is.
 * Autovacuum has no group.  It sleeps most of the time, so a claim would keep
 * queries from idle CPUs for hours.
 */
void
np_group_join(void)
{
	Member *self = member_of(MyProc);
	NpProcess process = np_process_of(MyProc->lockGroupLeader);
	Member *leader = &members[process.number];
	Observation seen = observe(process, np_pin_workers_mode(leader->pin_workers));
	int own_node = seen.node == NP_NO_NODE ?
					   NP_NO_NODE :
					   np_machine_cpu_node(&np_topology.machine, np_process_cpu(0));
	ParallelGroup group = {0};

	Assert(self->process.pid == MyProcPid && self->leader == NULL);

	/* No lock: this flag does not change in the leader's life. */
	if (MyProc->lockGroupLeader->statusFlags & PROC_IS_AUTOVACUUM)
		return;

	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	if (process.pid != 0 && leader->process.pid == process.pid)
	{
		if (!leader->group.open)
			open_group(leader, &seen);
		self->leader = leader;
		self->node = own_node;
		self->next = leader->next;
		leader->next = self;

		if (++leader->group.workers >= leader->group.processes)
			decide(leader, leader->group.workers + 1, seen.running_tasks);
		group = leader->group;
		request_nodes(self);
	}
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	np_affinity_apply();

	if (group.open)
	{
		count_worker(self->process, &group);
		take_memory_policy(&group);
	}
}

/*
 * For a process that is exiting, be it a leader, a worker or neither.
 * np_affinity_apply() must follow, for the sake of the group's other members.
 */
void
np_groups_detach(void)
{
	Member *self = member_of(MyProc);
	Member *leader;

	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	leader = self->leader;
	if (self->group.open)
		close_group(self);
	for (Member *member = leader; member != NULL; member = member->next)
		if (member->next == self)
			member->next = self->next;
	if (leader != NULL && --leader->group.workers == 0 && !leader->group.for_query)
		close_group(leader);
	*self = (Member){0};
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
}

/*
 * Watching confined groups.
 *
 * A decision cannot know what else will start on the node during a long query, nor
 * all that the query will do.  So the monitor finds out which members wait for a
 * CPU, sleep, or read from storage.
 */

/* Adds the last sample to what is known of the member. */
static void
watch(Member *member)
{
	NpUsage usage = np_usage_of(member->process);
	bool waited = usage.waiting > WAITING_PART;
	bool slept = usage.detailed && !waited && !usage.runnable &&
				 usage.running <= NP_HARDLY_RUNNING;

	member->waiting_samples =
		waited ? Min(member->waiting_samples + 1, STEADY_SAMPLES) : 0;
	member->sleeping_samples =
		slept ? Min(member->sleeping_samples + 1, STEADY_SAMPLES) : 0;
	if (member->watched)
		member->read_bytes += usage.read_bytes;
	member->watched = true;
	np_usage_want_details(member->process);
}

/* Is a member held back where it is, while there is room where it may not go? */
static bool
is_hampered(const Member *leader)
{
	for (const Member *member = leader; member != NULL; member = member->next)
	{
		NpSet nodes;

		nodes_of(member, &leader->group.claim, &nodes);
		if (member->sleeping_samples < STEADY_SAMPLES &&
			np_load_is_better_outside(&nodes,
									  member->waiting_samples == STEADY_SAMPLES))
			return true;
	}
	return false;
}

/* Has a group that is together read so much that the file cache fills its nodes? */
static bool
piles_up_file_cache(const Member *leader)
{
	uint64 read_bytes = 0;

	for (const Member *member = leader; member != NULL; member = member->next)
		read_bytes += member->read_bytes;
	return !leader->group.claim.spread && read_bytes >= NP_MUCH_READ_BYTES;
}

/*
 * Lets other groups use the claimed cores of members that sleep, until those wake.  By
 * the time that any sleeps, all workers have started that ever will, so the cores
 * claimed for the others are lent out too.
 */
static void
rest_sleepers(Member *leader)
{
	NpClaim *claim = &leader->group.claim;
	int awake[NP_MAX_CLAIM_NODES] = {0};
	bool any_sleeps = false;
	NpClaim rested = *claim;

	for (const Member *member = leader; member != NULL; member = member->next)
	{
		bool sleeps = member->sleeping_samples == STEADY_SAMPLES;

		any_sleeps |= sleeps;
		for (int i = 0; i < claim->count && !sleeps; i++)
			awake[i] += claim->spread ? member->node == claim->node[i] : i == 0;
	}
	if (any_sleeps)
		np_claim_rest(&rested, awake);
	else
		memset(rested.resting, 0, sizeof(rested.resting));
	np_load_replace_claim(claim, rested);
}

/*
 * For the monitor, after each sample: acts on what the members of confined groups do.
 * A group that was confined by "on" or "spread" stays where it is, whatever that costs.
 */
void
np_groups_review(void)
{
	bool blind;
	int running_tasks;

	/* It is wanted as long as any group is confined. */
	if (!np_load_is_wanted())
		return;
	blind = !np_load_is_known();
	running_tasks = np_running_tasks();

	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	for (int i = 0; i < np_process_count(); i++)
	{
		Member *leader = &members[i];
		ParallelGroup *group = &leader->group;
		bool may_change = group->pin_mode == NP_MODE_AUTO;

		if (group->claim.count == 0)
			continue;
		for (Member *member = leader; member != NULL; member = member->next)
			watch(member);
		if (may_change && !blind && piles_up_file_cache(leader))
		{
			/* To set it free would not do: the kernel has no reason to move it. */
			group->form = NP_FORM_SPREAD;
			decide(leader, group->processes, running_tasks);
		}
		else if (may_change && (blind || is_hampered(leader)))
			set_free(leader);
		else
			rest_sleepers(leader);
	}
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	np_affinity_apply();
}

/* After a change of topology: the claims were made on CPUs that may be gone. */
void
np_groups_set_all_free(void)
{
	LWLockAcquire(np_lock(NP_LOCK_GROUPS), LW_EXCLUSIVE);
	for (int i = 0; i < np_process_count(); i++)
		if (members[i].group.open)
			set_free(&members[i]);
	LWLockRelease(np_lock(NP_LOCK_GROUPS));
	np_affinity_apply();
}
