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
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "affinity/masks.h"
#include "affinity/stats.h"
#include "os/cpus.h"
#include "shared.h"
#include "topology.h"

/* One for each process number.  Protected by NP_LOCK_MASKS. */
typedef struct Record
{
	int pid;	  /* whom it is about, who may have exited; 0 if nobody */
	bool refused; /* the kernel refused the last mask */
	NpAffinityRequests requests;
} Record;

static Record *records;

/* By process number: the masks that this process has yet to set, and their span. */
static bool *pending;
static int pending_start;
static int pending_end;

/* The room that np_affinity_shmem_init() takes. */
Size
np_affinity_shmem_size(void)
{
	return mul_size(np_process_count(), sizeof(Record));
}

/* In the postmaster.  Nothing is requested at first. */
void
np_affinity_shmem_init(void)
{
	records = np_shared_allocate("numa_placement masks", np_affinity_shmem_size());

	/* Now, since a request may come while an error is being cleaned up. */
	if (pending == NULL)
		pending =
			MemoryContextAllocZero(TopMemoryContext, np_process_count() * sizeof(bool));
}

/*
 * Carries out a list in "nodes".  In the postmaster, whose mask every process
 * will inherit.  After a crash it may be confined by settings that no longer hold.
 */
void
np_affinity_confine_server(void)
{
	static bool restarted;

	Assert(!IsUnderPostmaster);
	if (np_topology.confined || (restarted && np_topology.nodes == NP_NODES_LIST))
		(void) np_cpu_mask_set(0, &np_topology.free_mask);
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

static void
add_pending(int number)
{
	pending[number] = true;
	pending_start = pending_start < pending_end ? Min(pending_start, number) : number;
	pending_end = Max(pending_end, number + 1);
}

/*
 * Asks for a process to run on these nodes, in place of what this reason asked
 * before.  The request stands until it is withdrawn or the process exits, but
 * the mask follows only the strongest one.  Never fails, and makes no system
 * call: np_affinity_apply() must follow.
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

/* Takes back this reason's request, if any.  np_affinity_apply() must follow. */
void
np_affinity_withdraw(NpProcess process, NpAffinityReason reason)
{
	static const NpSet none;

	np_affinity_request(process, reason, &none);
}

/* For a process that is exiting: its mask no longer matters. */
void
np_affinity_forget_self(void)
{
	LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
	records[np_process_of(MyProc).number] = (Record){0};
	LWLockRelease(np_lock(NP_LOCK_MASKS));
}

/* With no nodes, sets the process free.  So does a refusal, which returns false. */
static bool
set_mask(int pid, const NpSet *nodes)
{
	NpSet cpus = np_topology.free_mask;

	if (!np_set_is_empty(nodes))
	{
		np_machine_cpus(&np_topology.machine, nodes, &cpus);
		np_set_intersect(&cpus, &np_topology.allowed_cpus);
	}
	if (np_cpu_mask_set(pid, &cpus) || errno == ESRCH)
		return true;
	np_stats_count(np_set_first(nodes), NP_FAILURES);
	(void) np_cpu_mask_set(pid, &np_topology.free_mask);
	return false;
}

/*
 * Having set a mask we look at the record again, so that of two who race, the
 * last leaves the right one.  The same goes for the topology, which is
 * published before the masks are made to fit it.
 */
static void
apply_record(Record *record)
{
	NpSet applied;
	int applied_pid = 0;
	bool refused = false;

	for (;;)
	{
		NpSet nodes;
		bool outdated;
		int pid;

		LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
		outdated = np_topology_sync();
		pid = record->pid;
		if (pid == applied_pid)
			record->refused = refused;
		(void) np_precedence_resolve(&record->requests, &np_topology.cpu_nodes, &nodes);
		LWLockRelease(np_lock(NP_LOCK_MASKS));

		if (pid == 0 ||
			(pid == applied_pid && !outdated && np_set_equal(&nodes, &applied)))
			return;
		refused = !set_mask(pid, &nodes);
		applied = nodes;
		applied_pid = pid;
	}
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
			apply_record(&records[number]);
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
	confined = record->pid == process.pid && !record->refused &&
			   np_precedence_resolve(&record->requests, &np_topology.cpu_nodes, nodes);
	LWLockRelease(np_lock(NP_LOCK_MASKS));
	return confined;
}

/*
 * Has someone else, with taskset perhaps, confined the process?  Then nothing
 * should be requested for it.  This asks the kernel, so hold no lock.
 */
bool
np_affinity_confined_by_user(NpProcess process)
{
	NpSet nodes;
	NpSet cpus;

	Assert(np_holds_no_lock());
	return !np_affinity_nodes(process, &nodes) && np_cpu_mask_get(process.pid, &cpus) &&
		   !np_set_covers(&cpus, &np_topology.allowed_cpus);
}

/* Is this a mask that someone else has narrowed, and that may stand? */
static bool
is_foreign_mask(int pid, const NpSet *kept_cpus)
{
	NpSet cpus;

	return np_cpu_mask_get(pid, &cpus) && !np_set_covers(&cpus, kept_cpus) &&
		   np_set_covers(&np_topology.allowed_cpus, &cpus);
}

static bool
has_requests(const Record *record)
{
	static const NpAffinityRequests none;

	return memcmp(&record->requests, &none, sizeof(none)) != 0;
}

/*
 * Sets masks again after a change of topology, which they do not follow by
 * themselves.  "kept_cpus" were allowed before it and still are.  "everyone"
 * adds the postmaster and all that inherited its mask.  Hold no lock.
 */
void
np_affinity_follow_topology(const NpSet *kept_cpus, bool everyone)
{
	if (everyone && PostmasterPid != 0 && !is_foreign_mask(PostmasterPid, kept_cpus))
		(void) np_cpu_mask_set(PostmasterPid, &np_topology.free_mask);

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		const Record *record = &records[number];
		bool foreign;
		bool ours;

		if (process.pid == 0)
			continue;
		foreign = is_foreign_mask(process.pid, kept_cpus);
		LWLockAcquire(np_lock(NP_LOCK_MASKS), LW_EXCLUSIVE);
		ours = record->pid == process.pid;
		if (((ours && has_requests(record)) || (!foreign && (ours || everyone))) &&
			make_record(process) != NULL)
			add_pending(number);
		LWLockRelease(np_lock(NP_LOCK_MASKS));
		np_affinity_apply();
	}
}
