/*
 * masks.c
 *	  The one owner of the server's CPU masks.
 *
 * Others request nodes for a process and withdraw the request, giving a reason.
 * An idle session runs none of our code, so any process may do that for any
 * other.  Only this file sets a mask, and precedence.c says which.
 *
 * Requesting and applying are two steps.  A caller records its decisions under
 * the lock that ordered them, and applies them after releasing it, because
 * sched_setaffinity() can wait for a migration.
 *
 * A mask that someone else has set, as with taskset, is "foreign".  It stands
 * against every request, so each mask is read before it is set.  The kernel does
 * not say who set one, and changes masks itself: with the cpuset, as CPUs come and
 * go, and on Linux 6.1 back to the whole cpuset whenever a process gets another.
 * So we know a foreign mask by its being none of those that we or the kernel make.
 */
#include "postgres.h"

#include "cpu/cpu.h"

/* One for each process number.  Protected by NP_LOCK_MASKS. */
typedef struct Record
{
	int pid; /* whom it is about, who may have exited; 0 if nobody */
	NpAffinityRequests requests;

	/*
	 * One process at a time is the setter, or it would take another's work for
	 * foreign.  The others do not wait for it, but have it go round again.
	 */
	int setter; /* its pid, or 0 */
	bool again;
	uint32 version; /* grows whenever a setter begins or ends */

	/* What the last setter did and found. */
	NpSet given; /* the mask that we last set; empty if it is still the inherited one */
	bool refused; /* the kernel refused that, and the process runs free */
	bool foreign; /* it has someone else's mask instead */
} Record;

static Record *records;

/* By process number: the masks that this process has yet to set, and their span. */
static bool *pending;
static int pending_start;
static int pending_end;

/* In the postmaster.  Nothing is requested at first. */
void
np_affinity_shmem(void)
{
	records = np_shared_part("masks", mul_size(np_process_count(), sizeof(Record)));
	if (records == NULL)
		return;

	/* Now, since a request may come while an error is being cleaned up. */
	if (pending == NULL)
		pending =
			MemoryContextAllocZero(TopMemoryContext, np_process_count() * sizeof(bool));
}

/* Have both masks the same of these CPUs, and at least one? */
static bool
agree_on(const NpSet *cpus, const NpSet *a, const NpSet *b)
{
	NpSet part_of_a = *a;
	NpSet part_of_b = *b;

	np_set_intersect(&part_of_a, cpus);
	np_set_intersect(&part_of_b, cpus);
	return np_set_equal(&part_of_a, &part_of_b) && !np_set_is_empty(&part_of_a);
}

/*
 * Is this mask someone else's choice, in a process to which we have given that
 * one?  Only the "steady" CPUs count, which the kernel has had no cause to add or
 * take away.  A mask that runs free, with or without a list in "nodes", is no choice.
 */
static bool
is_foreign(const NpSet *mask, const NpSet *given, const NpSet *steady)
{
	return !np_set_covers(mask, steady) && !agree_on(steady, mask, given) &&
		   !agree_on(steady, mask, &np_topology.start_mask) &&
		   !agree_on(steady, mask, &np_topology.listed_cpus);
}

/*
 * Carries out a list in "nodes".  In the postmaster, whose mask every process
 * will inherit.  After a crash it may be confined by settings that no longer hold.
 */
void
np_affinity_confine_server(void)
{
	static bool restarted;
	static NpSet given;
	NpSet mask;

	Assert(!IsUnderPostmaster);
	if ((np_topology.confined || (restarted && np_topology.nodes == NP_NODES_LIST)) &&
		!(np_cpu_mask_get(0, &mask) &&
		  is_foreign(&mask, &given, &np_topology.cpuset_cpus)))
	{
		given = np_topology.free_mask;
		(void) np_cpu_mask_set(0, &given);
	}
	restarted = true;
}

/*
 * The process's record, which is made if we have never set its mask.  NULL if
 * the process has exited, lest its successor's record be taken away.
 */
static Record *
make_record(NpProcess process)
{
	Record *record = &records[process.number];

	Assert(LWLockHeldByMeInMode(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE));
	if (process.pid == 0 || np_process_at(process.number).pid != process.pid)
		return NULL;
	if (record->pid != process.pid)
		*record = (Record){.pid = process.pid};
	return record;
}

/* Notes that np_affinity_apply() must set this process's mask. */
static void
add_pending(int number)
{
	pending[number] = true;
	pending_start = pending_start < pending_end ? Min(pending_start, number) : number;
	pending_end = Max(pending_end, number + 1);
}

/*
 * Asks for a process to run on these nodes, in place of what this reason asked before.
 * An empty set withdraws the request.  The mask follows only the strongest request, and
 * none while it is foreign.  Never fails, and makes no system call: np_affinity_apply()
 * must follow.
 */
void
np_affinity_request(NpProcess process, NpAffinityReason reason, const NpSet *nodes)
{
	NpPackedNodes wanted;
	Record *record = NULL;

	Assert(reason < NP_NUM_AFFINITY_REASONS);
	np_set_pack(&wanted, nodes);

	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
	if (records[process.number].pid == process.pid || !np_set_is_empty(nodes))
		record = make_record(process);
	if (record != NULL &&
		memcmp(&record->requests.nodes[reason], &wanted, sizeof(wanted)) != 0)
	{
		record->requests.nodes[reason] = wanted;
		add_pending(process.number);
	}
	LWLockRelease(np_lock(NP_LOCK_MASKS));
}

/* For a process that is exiting: its mask no longer matters. */
void
np_affinity_forget_self(void)
{
	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
	records[np_process_of(MyProc).number] = (Record){0};
	LWLockRelease(np_lock(NP_LOCK_MASKS));
}

/* Gives the nodes that the requests come to, if any, and the mask for them. */
static void
find_wanted(const Record *record, NpSet *nodes, NpSet *cpus)
{
	Assert(LWLockHeldByMe(np_lock(NP_LOCK_MASKS)));
	*cpus = np_topology.free_mask;
	if (np_precedence_resolve(&record->requests, &np_topology.cpu_nodes, nodes))
	{
		np_machine_cpus(&np_topology.machine, nodes, cpus);
		np_set_intersect(cpus, &np_topology.allowed_cpus);
	}
}

/*
 * For the setter, which holds the lock, and has it again afterwards.  Gives the
 * process the mask that its requests come to, unless it has that or a foreign one.
 * If the kernel refuses, sets it free.  Returns whether it had had that mask
 * before, and lost it.
 */
static bool
set_mask(Record *record)
{
	const NpSet *cpuset = &np_topology.cpuset_cpus;
	int pid = record->pid;
	NpSet given = record->given;
	NpSet nodes;
	NpSet wanted;
	NpSet mask;
	bool known;
	bool foreign;
	bool was_right;
	bool lost;
	bool needed;
	bool refused;

	Assert(record->setter == MyProcPid);
	find_wanted(record, &nodes, &wanted);
	LWLockRelease(np_lock(NP_LOCK_MASKS));

	was_right = np_set_equal(np_set_is_empty(&given) ? &np_topology.free_mask : &given,
							 &wanted);
	known = np_cpu_mask_get(pid, &mask);
	foreign = known && is_foreign(&mask, &given, cpuset);
	lost = known && !foreign && was_right && !agree_on(cpuset, &mask, &wanted);
	needed = !foreign && (lost || !known || !was_right);
	refused = needed && !np_cpu_mask_set(pid, &wanted) && errno != ESRCH;
	if (refused)
	{
		np_stats_count(np_set_first(&nodes), NP_FAILURES);
		if (np_cpu_mask_set(pid, &np_topology.free_mask))
			given = np_topology.free_mask;
	}
	else if (needed)
		given = wanted;

	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
	if (record->setter == MyProcPid) /* else the process has exited */
	{
		record->given = given;
		record->refused = refused;
		record->foreign = foreign;
	}
	return lost && !refused;
}

/*
 * Brings a mask into line with its record, or has the present setter do so.
 * Returns whether we have restored one that was lost.  A topology is published before
 * the masks are made to fit it, so a setter that went by the old one is sent round
 * again.
 */
static bool
apply_record(int number)
{
	Record *record = &records[number];
	bool restored = false;

	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
	record->again = true;
	if (record->setter == 0 && record->pid != 0 &&
		record->pid == np_process_at(number).pid)
	{
		record->setter = MyProcPid;
		record->version++;
	}
	while (record->setter == MyProcPid)
	{
		if (np_topology_sync() || record->again)
		{
			record->again = false;
			restored |= set_mask(record);
		}
		else
		{
			record->setter = 0;
			record->version++;
		}
	}
	LWLockRelease(np_lock(NP_LOCK_MASKS));
	return restored;
}

/*
 * Sets the masks that this process's requests and withdrawals have affected.
 * Never fails: if the kernel refuses, that is counted and the process runs free.
 * The caller must hold none of our locks.
 */
void
np_affinity_apply(void)
{
	Assert(np_holds_no_lock());
	for (int number = pending_start; number < pending_end; number++)
	{
		if (pending[number])
			(void) apply_record(number);
		pending[number] = false;
	}
	pending_start = pending_end = 0;
}

/* Gives the nodes to which we have confined the process; false if there are none. */
bool
np_affinity_nodes(NpProcess process, NpSet *nodes)
{
	const Record *record = &records[process.number];
	bool confined;

	np_set_clear(nodes);
	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_SHARED);
	confined = record->pid == process.pid && !record->refused && !record->foreign &&
			   np_precedence_resolve(&record->requests, &np_topology.cpu_nodes, nodes);
	LWLockRelease(np_lock(NP_LOCK_MASKS));
	return confined;
}

/* Gives the nodes that this reason asks for, whether or not it wins; false if none. */
bool
np_affinity_requested(NpProcess process, NpAffinityReason reason, NpSet *nodes)
{
	const Record *record = &records[process.number];

	np_set_clear(nodes);
	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_SHARED);
	if (record->pid == process.pid)
		np_set_unpack(nodes, &record->requests.nodes[reason]);
	LWLockRelease(np_lock(NP_LOCK_MASKS));
	return !np_set_is_empty(nodes);
}

static bool
has_requests(const Record *record)
{
	static const NpAffinityRequests none;

	return memcmp(&record->requests, &none, sizeof(none)) != 0;
}

/* The record's version, or 0 if it is about another process.  Needs the lock. */
static uint32
version_of(NpProcess process)
{
	const Record *record = &records[process.number];

	return record->pid == process.pid ? record->version : 0;
}

/*
 * Reads a process's mask, and takes the lock, which the caller must release.
 * Returns false if the mask cannot be read, or a setter may have changed it.
 * Else also gives what we last set.
 */
static bool
read_mask_and_lock(NpProcess process, NpSet *mask, NpSet *given, LWLockMode mode)
{
	const Record *record = &records[process.number];
	uint32 version;
	bool known;

	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_SHARED);
	version = version_of(process);
	LWLockRelease(np_lock(NP_LOCK_MASKS));

	known = np_cpu_mask_get(process.pid, mask);

	LWLockAcquire(np_lock(NP_LOCK_MASKS), mode);
	np_set_clear(given);
	if (record->pid != process.pid)
		return known;
	*given = record->given;
	return known && record->setter == 0 && record->version == version;
}

/*
 * Has someone else, with taskset perhaps, chosen the process's mask?  Then requests
 * for it have no effect.  This asks the kernel, so hold no lock.
 */
bool
np_affinity_confined_by_user(NpProcess process)
{
	const Record *record = &records[process.number];
	NpSet mask;
	NpSet given;
	bool foreign;

	Assert(np_holds_no_lock());
	if (read_mask_and_lock(process, &mask, &given, LW_SHARED))
		foreign = is_foreign(&mask, &given, &np_topology.cpuset_cpus);
	else
		foreign = record->pid == process.pid && record->foreign;
	LWLockRelease(np_lock(NP_LOCK_MASKS));
	return foreign;
}

/*
 * Gives the postmaster the mask of a process that runs free, unless it has a foreign
 * one, and returns whether it did.  With "only_if_off", a mask that is right on the
 * steady CPUs is left alone.  The postmaster has no record.
 */
static bool
set_postmaster_free(const NpSet *steady, bool only_if_off)
{
	const NpSet *wanted = &np_topology.free_mask;
	NpSet mask;

	return PostmasterPid != 0 && np_cpu_mask_get(PostmasterPid, &mask) &&
		   !is_foreign(&mask, wanted, steady) &&
		   !(only_if_off && agree_on(steady, &mask, wanted)) &&
		   np_cpu_mask_set(PostmasterPid, wanted);
}

/*
 * Sets masks again after a change of topology, which they do not follow by
 * themselves.  "kept_cpus" were in the cpuset before it and still are.  "everyone"
 * adds the postmaster and all that inherited its mask.  Hold no lock.
 */
void
np_affinity_follow_topology(const NpSet *kept_cpus, bool everyone)
{
	Assert(np_holds_no_lock());
	if (everyone)
		(void) set_postmaster_free(kept_cpus, false);

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		Record *record = NULL;
		NpSet mask;
		NpSet given;
		bool known;

		if (process.pid == 0)
			continue;
		known = read_mask_and_lock(process, &mask, &given, LW_EXCLUSIVE);
		if (everyone || records[number].pid == process.pid)
			record = make_record(process);

		/* What the change has made of our mask is ours too. */
		if (record != NULL && known && !is_foreign(&mask, &given, kept_cpus))
			record->given = mask;
		LWLockRelease(np_lock(NP_LOCK_MASKS));
		if (record != NULL)
			(void) apply_record(number);
	}
}

/*
 * Looks at each process that is to be confined, since nothing tells us when its
 * mask is reset or replaced.  Confines it again unless the mask is foreign.  Returns
 * how many had lost theirs.  The topology must be up to date.  Hold no lock.
 */
int
np_affinity_restore(void)
{
	int restored = 0;

	Assert(np_holds_no_lock());
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return 0;
	if (np_topology.confined)
		restored += set_postmaster_free(&np_topology.cpuset_cpus, true);

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		Record *record = NULL;
		bool wanted;

		if (process.pid == 0)
			continue;
		LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
		if (np_topology.confined || records[number].pid == process.pid)
			record = make_record(process);
		wanted = record != NULL && !record->refused &&
				 (np_topology.confined || record->foreign || has_requests(record));
		LWLockRelease(np_lock(NP_LOCK_MASKS));
		if (wanted)
			restored += apply_record(number);
	}
	return restored;
}
