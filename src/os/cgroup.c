/*
 * cgroup.c
 *	  The limits that this process's control groups set, in version 1 or 2.
 *
 * Every look-up walks from our own group up to the root.  That finds limits set
 * on a parent, and also a container's group where it is mounted as the root.
 */
#include "postgres.h"

#include "os/cgroup.h"
#include "os/files.h"
#include "os/parse.h"
#include "util/size.h"

#define MOUNT "/sys/fs/cgroup"

/* Version 1 shows "no limit" as a number near 2^63. */
#define NO_LIMIT (UINT64CONST(1) << 62)

typedef struct Group
{
	const char *controller;
	int version; /* 0 if we are in none */
	NpPath directory;
} Group;

static bool
match_group(const char *line, void *arg)
{
	Group *group = arg;
	const char *path;

	if ((path = np_parse_cgroup(line, group->controller)) != NULL)
	{
		group->version = 1;
		group->directory = np_path(MOUNT "/%s%s", group->controller, path);
	}
	else if ((path = np_parse_cgroup(line, "")) != NULL)
	{
		group->version = 2;
		group->directory = np_path(MOUNT "%s", path);
	}
	return group->version != 1;
}

static bool
find_group(const char *controller, Group *group)
{
	group->controller = controller;
	group->version = 0;
	return np_read_lines("/proc/self/cgroup", match_group, group) &&
		   group->version != 0;
}

static bool
go_to_parent(Group *group)
{
	char *slash = strrchr(group->directory.text + strlen(MOUNT), '/');

	if (slash != NULL)
		*slash = '\0';
	return slash != NULL;
}

static NpPath
group_file(const Group *group, const char *version1, const char *version2)
{
	return np_path("%s/%s", group->directory.text,
				   group->version == 1 ? version1 : version2);
}

/* Gives the CPUs of our cpuset, or the full set if there is none to be read. */
void
np_cgroup_cpus(NpSet *cpus)
{
	Group group;

	for (bool more = find_group("cpuset", &group); more; more = go_to_parent(&group))
	{
		NpPath path =
			group_file(&group, "cpuset.effective_cpus", "cpuset.cpus.effective");

		if (np_read_list(path.text, NULL, NP_CPU_LIMIT, cpus) && !np_set_is_empty(cpus))
			return;
	}
	np_set_fill(cpus);
}

/* Gives the memory nodes of our cpuset, or the full set if they cannot be read. */
void
np_cgroup_nodes(NpSet *nodes)
{
	if (!np_read_list("/proc/self/status", "Mems_allowed_list", NP_NODE_LIMIT, nodes))
		np_set_fill(nodes);
}

static bool
tightest_limit(const char *controller, const char *version1, const char *version2,
			   NpCgroupLimit *limit)
{
	Group group;

	limit->bytes = NO_LIMIT;
	for (bool more = find_group(controller, &group); more; more = go_to_parent(&group))
	{
		NpPath path = group_file(&group, version1, version2);
		uint64 bytes;

		if (np_read_number(path.text, &bytes) && bytes < limit->bytes)
		{
			limit->bytes = bytes;
			strlcpy(limit->file, path.text, sizeof(limit->file));
		}
	}
	return limit->bytes < NO_LIMIT;
}

/* Gives the tightest limit on memory that we can see; false if there is none. */
bool
np_cgroup_memory_limit(NpCgroupLimit *limit)
{
	return tightest_limit("memory", "memory.limit_in_bytes", "memory.max", limit);
}

/* The same for reserved huge pages of this size. */
bool
np_cgroup_huge_page_limit(Size page_size, NpCgroupLimit *limit)
{
	NpPath stem =
		page_size >= NP_GB ? np_path("hugetlb.%dGB", (int) (page_size / NP_GB)) :
		page_size >= NP_MB ? np_path("hugetlb.%dMB", (int) (page_size / NP_MB)) :
							 np_path("hugetlb.%dKB", (int) (page_size / NP_KB));

	return tightest_limit("hugetlb", np_path("%s.limit_in_bytes", stem.text).text,
						  np_path("%s.max", stem.text).text, limit);
}
