/*
 * cpus.c
 *	  Where processes run, and how busy the CPUs are.
 */
#include "postgres.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "os/os.h"

/* Gives the CPUs that the process may run on now; false if it is gone. */
bool
np_cpu_mask_get(int pid, NpSet *cpus)
{
	if (np_call_works(NP_CALL_GETAFFINITY) &&
		sched_getaffinity(pid, sizeof(NpSet), (cpu_set_t *) cpus) == 0)
		return true;
	return np_read_list(np_process_file(pid, "status").text, "Cpus_allowed_list",
						NP_CPU_LIMIT, cpus);
}

/*
 * For cpu/masks.c alone.  Returns false with errno set.  The kernel keeps the
 * process inside its cpuset, but not inside its old mask.
 */
bool
np_cpu_mask_set(int pid, const NpSet *cpus)
{
	return np_call_works(NP_CALL_SETAFFINITY) &&
		   sched_setaffinity(pid, sizeof(NpSet), (const cpu_set_t *) cpus) == 0;
}

/* Reads the process's /proc/PID/stat.  False if it is gone or hidden. */
bool
np_process_stat(int pid, NpProcessStat *stat)
{
	char line[1024];

	return np_read_line(np_process_file(pid, "stat").text, line, sizeof(line)) &&
		   np_parse_stat(line, stat);
}

/* The CPU on which the process last ran, or NP_NO_CPU. */
int
np_process_cpu(int pid)
{
	NpProcessStat stat;

	if (pid == 0 && np_call_works(NP_CALL_GETCPU))
		return sched_getcpu();
	return np_process_stat(pid, &stat) ? stat.cpu : NP_NO_CPU;
}

/* What the process does now, and has done so far.  False if it is gone or hidden. */
bool
np_process_activity(int pid, NpActivity *activity)
{
	NpProcessStat stat;
	char line[128];
	uint64 nanoseconds[2]; /* running, and waiting to */

	*activity = (NpActivity){0};
	if (!np_process_stat(pid, &stat))
		return false;
	activity->runnable = stat.runnable;
	if (np_read_line(np_process_file(pid, "schedstat").text, line, sizeof(line)) &&
		np_parse_numbers(line, nanoseconds, 2) == 2)
		activity->wait_seconds = (double) nanoseconds[1] / 1e9;
	(void) np_read_field(np_process_file(pid, "io").text, "read_bytes",
						 &activity->read_bytes);
	return true;
}

/* The process's CPU time, to the nanosecond and without /proc.  False if it is gone. */
bool
np_process_cpu_seconds(int pid, double *seconds)
{
	clockid_t clock;
	struct timespec time;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
		return false;
	*seconds = (double) time.tv_sec + (double) time.tv_nsec / 1e9;
	return true;
}

/*
 * Tasks that run or want to, this instant, on the whole machine; or NP_TASKS_UNKNOWN.
 * A count that leaves out the caller is made up.
 */
int
np_running_tasks(void)
{
	char line[128];
	int running;

	if (!np_read_line("/proc/loadavg", line, sizeof(line)) ||
		!np_parse_running_tasks(line, &running) || running == 0)
		return NP_TASKS_UNKNOWN;
	return running;
}

/* Fills times[] by CPU number, with zeros for a CPU that is offline. */
bool
np_cpu_times_read(NpCpuTime *times, int ncpus)
{
	double ticks_per_second = (double) sysconf(_SC_CLK_TCK);
	NpLines lines = np_lines_open("/proc/stat");
	bool found = false;

	memset(times, 0, ncpus * sizeof(NpCpuTime));
	while (np_lines_next(&lines) && strncmp(lines.text, "cpu", 3) == 0)
	{
		int cpu;
		uint64 busy;
		uint64 idle;

		if (!np_parse_cpu_times(lines.text, &cpu, &busy, &idle) || cpu >= ncpus)
			continue;
		times[cpu] = (NpCpuTime){(double) busy / ticks_per_second,
								 (double) idle / ticks_per_second};
		found = true;
	}
	return np_lines_close(&lines) && found;
}
