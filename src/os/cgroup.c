/*
 * cgroup.c
 *	  The limits that this process's control groups set, in version 1 or 2.
 *
 * Every look-up walks from our own group up to the root.  That finds limits set
 * on a parent, and also a container's group where it is mounted as the root.
 */
#include "postgres.h"

#include <unistd.h>

#include "os/os.h"

#define MOUNT "/sys/fs/cgroup"

/* Version 1 shows "no limit" as a number near 2^63. */
#define NO_LIMIT (UINT64CONST(1) << 62)

#define OWN_GROUPS "/proc/self/cgroup"

typedef struct Group
{
	int version; /* 0 for no group, as above the root */
	NpPath directory;
} Group;

/* Visits a process's group for a controller, by its file in /proc, and all above it. */
#define foreach_group(group, file, controller)                                         \
	for (Group group = find_group(file, controller); (group).version != 0;             \
		 go_to_parent(&(group)))

/* A controller is in version 2 only if no hierarchy of version 1 has it. */
static Group
find_group(const char *file, const char *controller)
{
	NpLines lines = np_lines_open(file);
	Group group = {0};

	while (group.version != 1 && np_lines_next(&lines))
	{
		const char *path;

		if ((path = np_parse_cgroup(lines.text, controller)) != NULL)
			group = (Group){1, np_path(MOUNT "/%s%s", controller,
									   strcmp(path, "/") == 0 ? "" : path)};
		else if ((path = np_parse_cgroup(lines.text, "")) != NULL)
			group = (Group){2, np_path(MOUNT "%s", strcmp(path, "/") == 0 ? "" : path)};
	}
	return np_lines_close(&lines) ? group : (Group){0};
}

static void
go_to_parent(Group *group)
{
	char *slash = strrchr(group->directory.text + strlen(MOUNT), '/');

	if (slash != NULL)
		*slash = '\0';
	else
		group->version = 0;
}

static NpPath
group_file(const Group *group, const char *name)
{
	return np_path("%s/%s", group->directory.text, name);
}

/*
 * Gives the CPUs of the postmaster's cpuset.  If they cannot be read, gives the full
 * set and returns false.  Only a group that has no such file goes by its parent's.
 */
bool
np_cgroup_server_cpus(NpSet *cpus)
{
	foreach_group (group, np_postmaster_file("cgroup").text, "cpuset")
	{
		NpPath path = group_file(&group, group.version == 1 ? "cpuset.effective_cpus" :
															  "cpuset.cpus.effective");
		bool read;

		errno = 0;
		read = np_read_list(path.text, NULL, NP_CPU_LIMIT, cpus);
		if (read && !np_set_is_empty(cpus))
			return true;
		if (!read && errno != ENOENT)
			break;
	}
	np_set_fill(cpus);
	return false;
}

/* The same for its memory nodes. */
bool
np_cgroup_server_nodes(NpSet *nodes)
{
	if (np_read_list(np_postmaster_file("status").text, "Mems_allowed_list",
					 NP_NODE_LIMIT, nodes))
		return true;
	np_set_fill(nodes);
	return false;
}

/* Gives the memory nodes of our cpuset, or the full set if they cannot be read. */
void
np_cgroup_nodes(NpSet *nodes)
{
	if (!np_read_list("/proc/self/status", "Mems_allowed_list", NP_NODE_LIMIT, nodes))
		np_set_fill(nodes);
}

/* Lowers the limit to so many bytes, if that is less, and notes their source. */
static void
tighten(NpCgroupLimit *limit, uint64 bytes, const char *file)
{
	if (bytes >= limit->bytes)
		return;
	limit->bytes = bytes;
	strlcpy(limit->file, file, sizeof(limit->file));
}

/* The same with the number in a file, if it has one. */
static void
tighten_by_file(NpCgroupLimit *limit, NpPath path)
{
	uint64 bytes;

	if (np_read_number(path.text, &bytes))
		tighten(limit, bytes, path.text);
}

/* A file about huge pages of this size.  Its name ends differently in each version. */
static NpPath
huge_file(const Group *group, Size page_size, const char *version1,
		  const char *version2)
{
	uint64 unit = page_size >= NP_GB ? NP_GB : page_size >= NP_MB ? NP_MB : NP_KB;
	const char *unit_name = unit == NP_GB ? "GB" : unit == NP_MB ? "MB" : "KB";

	return np_path("%s/hugetlb.%d%s.%s", group->directory.text,
				   (int) (page_size / unit), unit_name,
				   group->version == 1 ? version1 : version2);
}

/* Gives the tightest limit on using or reserving huge pages; false if there is none. */
bool
np_cgroup_huge_page_limit(Size page_size, NpCgroupLimit *limit)
{
	limit->bytes = NO_LIMIT;
	foreach_group (group, OWN_GROUPS, "hugetlb")
		tighten_by_file(limit, huge_file(&group, page_size, "limit_in_bytes", "max"));
	foreach_group (group, OWN_GROUPS, "hugetlb")
		tighten_by_file(
			limit, huge_file(&group, page_size, "rsvd.limit_in_bytes", "rsvd.max"));
	return limit->bytes < NO_LIMIT;
}

/* Adds the limit in this file to the shortfall, if it is below what is needed. */
static void
check_huge_limit(NpPath path, uint64 needed, NpCgroupShortfall *shortfall)
{
	Size length = strlen(shortfall->command);
	uint64 bytes;

	if (!np_read_number(path.text, &bytes) || bytes >= needed)
		return;
	if (length == 0 || bytes < shortfall->limit.bytes)
	{
		shortfall->limit.bytes = bytes;
		shortfall->needed = needed;
		strlcpy(shortfall->limit.file, path.text, sizeof(shortfall->limit.file));
	}

	/* systemd's names have backslashes. */
	snprintf(shortfall->command + length, sizeof(shortfall->command) - length,
			 strchr(path.text, '\\') != NULL ? "%secho " UINT64_FORMAT " > '%s'" :
											   "%secho " UINT64_FORMAT " > %s",
			 length > 0 ? "; " : "", needed, path.text);
}

/*
 * Is a limit on huge pages too low for a mapping of "size", beside what others in the
 * group have reserved?  Then this gives the lowest such limit, and the command that
 * raises them all.  "mapped" says that we have the mapping already.
 *
 * There are two kinds.  The one on reserving makes mmap() fail, and so no longer
 * matters once that is done.  The one on use raises SIGBUS at first touch.
 */
bool
np_cgroup_lacks_huge_pages(Size page_size, uint64 size, bool mapped,
						   NpCgroupShortfall *shortfall)
{
	shortfall->command[0] = '\0';
	foreach_group (group, OWN_GROUPS, "hugetlb")
	{
		uint64 needed = 0;

		(void) np_read_number(
			huge_file(&group, page_size, "rsvd.usage_in_bytes", "rsvd.current").text,
			&needed);
		needed = mapped ? Max(needed, size) : needed + size;
		if (!mapped)
			check_huge_limit(
				huge_file(&group, page_size, "rsvd.limit_in_bytes", "rsvd.max"), needed,
				shortfall);
		check_huge_limit(huge_file(&group, page_size, "limit_in_bytes", "max"), needed,
						 shortfall);
	}
	return shortfall->command[0] != '\0';
}

/* A counter of memory, and the limits on it.  All are names of files. */
typedef struct Counter
{
	int version;
	const char *usage;
	const char *limits[2];
	const char *inherited; /* or NULL: a key of memory.stat, for all groups above */
} Counter;

static const Counter counters[] = {
	{1,
	 "memory.usage_in_bytes",
	 {"memory.limit_in_bytes"},
	 "hierarchical_memory_limit"},
	{1,
	 "memory.memsw.usage_in_bytes",
	 {"memory.memsw.limit_in_bytes"},
	 "hierarchical_memsw_limit"},
	{2, "memory.current", {"memory.max", "memory.high"}},
};

/* What is charged to a counter, less the file cache, which can be given up. */
static uint64
firm_usage(const Group *group, const Counter *counter)
{
	static const char *const keys[][2] = {{"total_active_file", "total_inactive_file"},
										  {"active_file", "inactive_file"}};
	uint64 cache[2];
	uint64 usage = 0;

	(void) np_read_number(group_file(group, counter->usage).text, &usage);
	(void) np_read_fields(group_file(group, "memory.stat").text, 2,
						  keys[group->version - 1], cache);
	return usage - Min(usage, cache[0] + cache[1]);
}

/* Gives the group's tightest limit on this counter; false if it has none. */
static bool
counter_limit(const Group *group, const Counter *counter, NpCgroupLimit *limit)
{
	NpPath path = group_file(group, "memory.stat");
	uint64 bytes;

	limit->bytes = NO_LIMIT;
	if (counter->version != group->version)
		return false;
	for (size_t i = 0; i < lengthof(counter->limits) && counter->limits[i] != NULL; i++)
		tighten_by_file(limit, group_file(group, counter->limits[i]));

	/* Version 1 tells the topmost group that we can see of the limits above it. */
	if (counter->inherited != NULL &&
		strcmp(group->directory.text, MOUNT "/memory") == 0 &&
		np_read_field(path.text, counter->inherited, &bytes))
		tighten(limit, bytes, np_path("%s of %s", counter->inherited, path.text).text);
	return limit->bytes < NO_LIMIT;
}

/*
 * Gives the tightest limit of all groups and counters.  With "less_usage", each counts
 * only with the room that is left under it.
 */
static bool
tightest_on_memory(bool less_usage, NpCgroupLimit *tightest)
{
	NpCgroupLimit limit;

	tightest->bytes = NO_LIMIT;
	foreach_group (group, OWN_GROUPS, "memory")
	{
		for (size_t i = 0; i < lengthof(counters); i++)
		{
			uint64 used;

			if (!counter_limit(&group, &counters[i], &limit))
				continue;
			used = less_usage ? firm_usage(&group, &counters[i]) : 0;
			tighten(tightest, limit.bytes - Min(limit.bytes, used), limit.file);
		}
	}
	return tightest->bytes < NO_LIMIT;
}

/*
 * Gives the tightest limit on memory that we can see; false if there is none.  A limit
 * at which the kernel only throttles counts too.  For one that is set above the groups
 * that we can see, "file" is a description and not a path.
 */
bool
np_cgroup_memory_limit(NpCgroupLimit *limit)
{
	return tightest_on_memory(false, limit);
}

/* The same, but gives the least room that is left under any such limit. */
bool
np_cgroup_memory_room(NpCgroupLimit *room)
{
	return tightest_on_memory(true, room);
}

/*
 * May there be limits that we cannot see, as above a container's group?  Not if the
 * true root is mounted.  In version 1 only that has release_agent, and in version 2
 * only that lacks cgroup.type.
 */
bool
np_cgroup_may_hide_limits(const char *controller)
{
	Group group = find_group(OWN_GROUPS, controller);

	if (group.version == 0)
		return false;
	if (group.version == 1)
		return access(np_path(MOUNT "/%s/release_agent", controller).text, F_OK) != 0;

	/* Beside version 1, a controller that it does not have sets no limits. */
	if (access(MOUNT "/unified", F_OK) == 0)
		return false;
	return access(MOUNT "/cgroup.type", F_OK) == 0 ||
		   access(MOUNT "/cgroup.controllers", F_OK) != 0;
}

/* Do reserved huge pages count against the limits on memory too?  Asks only once. */
bool
np_cgroup_charges_huge_pages(void)
{
	static bool asked;
	static bool found;
	NpLines lines;

	if (asked)
		return found;
	lines = np_lines_open("/proc/self/mounts");
	while (!found && np_lines_next(&lines))
		found = strstr(lines.text, " cgroup2 ") != NULL &&
				strstr(lines.text, "memory_hugetlb_accounting") != NULL;
	asked = np_lines_close(&lines);
	return found;
}
