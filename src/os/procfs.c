/*
 * procfs.c
 *	  Finding the server's processes in /proc.
 *
 * /proc numbers processes as the pid namespace does in which it was mounted.  A
 * server in a namespace of its own may still have the outer /proc, where its pids
 * name strangers.  Only "self", and the pids that are read there, are then right.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"

#include "os/os.h"

/* Is /proc that of an outer pid namespace?  Asks only until it has an answer. */
bool
np_procfs_is_foreign(void)
{
	static bool known;
	static bool foreign;
	NpLines lines;

	if (known)
		return foreign;
	lines = np_lines_open("/proc/self/status");
	while (np_lines_next(&lines))
	{
		/* NSpid has our pid in each namespace, from that of /proc down to our own. */
		const char *list = np_parse_after_key(lines.text, "NSpid");
		uint64 pids[2];

		if (np_parse_field(lines.text, "Pid", &pids[0]))
			foreign = pids[0] != (uint64) getpid();
		if (list != NULL && np_parse_numbers(list, pids, lengthof(pids)) > 1)
			foreign = true;
	}
	known = np_lines_close(&lines);
	return foreign;
}

/*
 * Does the kernel keep the server's processes from examining each other?  It does so
 * for a program that has gained privileges, and gives its files to root.  Keeps errno.
 */
bool
np_procfs_belongs_to_root(void)
{
	int saved = errno;
	struct stat file;
	bool closed = stat("/proc/self/status", &file) == 0 && file.st_uid != geteuid();

	errno = saved;
	return closed;
}

/*
 * The path of a file about one of the server's processes; 0 means this one.  If
 * /proc would describe a stranger, the path is one that cannot be opened.
 */
NpPath
np_process_file(int pid, const char *name)
{
	if (pid == 0 || pid == MyProcPid)
		return np_path("/proc/self/%s", name);
	return np_procfs_is_foreign() ? (NpPath){""} : np_path("/proc/%d/%s", pid, name);
}

/* The same for the postmaster, in any /proc.  Our own file, if its is hidden. */
NpPath
np_postmaster_file(const char *name)
{
	uint64 parent;

	if (IsUnderPostmaster && np_read_field("/proc/self/status", "PPid", &parent))
	{
		NpPath path = np_path("/proc/%d/%s", (int) parent, name);

		if (access(path.text, R_OK) == 0)
			return path;
	}
	return np_process_file(0, name);
}
