/*
 * usage.c
 *	  How much CPU each process uses and lacks, and for which database.
 *
 * The monitor keeps this table, as part of each sample of the load.  A process's CPU
 * time comes from its clock, which is exact and takes a microsecond to read.  The
 * details come from /proc, which takes fifty, so they are read only on request.
 */
#include "postgres.h"

#include <math.h>

#include "cpu/cpu.h"

/* The time constant of NpUsage.load. */
#define SMOOTHING_SECONDS 10.0

/* The pause that a sample earns for each process, which keeps it to a few percent. */
#define PAUSE_PER_CLOCK (NP_MILLISECOND / 20)
#define PAUSE_PER_DETAILS (NP_MILLISECOND / 2)

/* What the kernel had counted for a process at one moment. */
typedef struct Reading
{
	int pid; /* 0 if there is no reading */
	NpTime time;
	double cpu_seconds;
	bool detailed; /* "activity" was read */
	NpActivity activity;
} Reading;

/* One for each process number.  Protected by NP_LOCK_LOAD. */
typedef struct Row
{
	int wanted_pid; /* whose details the next sample is to read, or 0 */
	Reading last;
	bool measured; /* "usage" compares "last" with an earlier reading */
	NpUsage usage;
} Row;

static Row *rows;

/* In the postmaster.  Nothing is measured at first. */
void
np_usage_shmem(void)
{
	rows = np_shared_part("usage", mul_size(np_process_count(), sizeof(Row)));
}

/* What the process did in the last sample.  Rates are 0 until it was measured twice. */
NpUsage
np_usage_of(NpProcess process)
{
	const Row *row = &rows[process.number];
	NpUsage usage = {0};

	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_SHARED);
	if (row->last.pid == process.pid)
		usage = row->usage;
	LWLockRelease(np_lock(NP_LOCK_LOAD));
	return usage;
}

/*
 * Has the next sample read /proc for the process.  Its usage is "detailed" once two
 * samples in a row have done so, so ask again after each.
 */
void
np_usage_want_details(NpProcess process)
{
	LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_EXCLUSIVE);
	rows[process.number].wanted_pid = process.pid;
	LWLockRelease(np_lock(NP_LOCK_LOAD));
}

static Reading
read_process(int pid, bool with_details)
{
	Reading reading = {.pid = pid, .time = np_now()};

	if (!np_process_cpu_seconds(pid, &reading.cpu_seconds))
		return (Reading){0};
	reading.detailed = with_details && np_process_activity(pid, &reading.activity);
	return reading;
}

/*
 * The kernel adds a wait in the run queue to its count only when the wait is over, and
 * some kernels never do.  So a process that was runnable at both readings, and either
 * hardly ran or has had nothing added, is taken to have waited whenever it did not run.
 */
static double
waiting_part(const NpActivity *before, const NpActivity *now, double running,
			 double seconds)
{
	double counted = Max(now->wait_seconds - before->wait_seconds, 0) / seconds;

	if (before->runnable && now->runnable &&
		(counted == 0 || running <= NP_HARDLY_RUNNING))
		return Max(1 - running, 0);
	return Min(counted, 1);
}

/* The usage between the row's reading and a later one of the same process. */
static NpUsage
compare(const Row *row, const Reading *now, Oid database)
{
	const Reading *before = &row->last;
	double seconds = np_seconds(Max(now->time - before->time, 1));
	double kept = row->measured ? exp(-seconds / SMOOTHING_SECONDS) : 0;
	NpUsage usage = {.database = database};

	usage.running = Max(now->cpu_seconds - before->cpu_seconds, 0) / seconds;
	usage.load = kept * row->usage.load + (1 - kept) * usage.running;
	usage.detailed = before->detailed && now->detailed;
	if (usage.detailed)
	{
		usage.runnable = now->activity.runnable;
		usage.waiting =
			waiting_part(&before->activity, &now->activity, usage.running, seconds);
		usage.read_bytes = now->activity.read_bytes -
						   Min(before->activity.read_bytes, now->activity.read_bytes);
	}
	return usage;
}

/*
 * For np_load_sample(): measures every process.  Returns the least time that should
 * pass before the next call.
 */
NpTime
np_usage_sample(void)
{
	NpTime pause = 0;

	for (int number = 0; number < np_process_count(); number++)
	{
		NpProcess process = np_process_at(number);
		Row *row = &rows[number];
		Row next = {0};
		bool with_details;

		if (process.pid == 0)
			continue;

		/* Only we write the rest of the row, and a missed request costs one sample. */
		with_details = row->wanted_pid == process.pid;
		pause += with_details ? PAUSE_PER_DETAILS : PAUSE_PER_CLOCK;
		next.last = read_process(process.pid, with_details);
		next.measured = row->last.pid == process.pid && next.last.pid == process.pid;
		if (next.measured)
			next.usage =
				compare(row, &next.last, ProcGlobal->allProcs[number].databaseId);
		next.usage.seconds = next.last.cpu_seconds;

		LWLockAcquire(np_lock(NP_LOCK_LOAD), LW_EXCLUSIVE);
		*row = next;
		LWLockRelease(np_lock(NP_LOCK_LOAD));
	}
	return pause;
}
