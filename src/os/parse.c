/*
 * parse.c
 *	  Parsers for single lines of /proc and /sys.
 *
 * A container can put anything in those files' place, so no input is trusted.
 * Nothing here allocates or reports, so it can be fuzzed outside the server.
 */
#include "postgres.h"

#include "os/os.h"

#define BLANK " \t"

/* The rest of the text if it starts with the prefix, else NULL. */
static const char *
after_prefix(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* The text after a decimal number, or NULL.  Takes NULL, so calls can nest. */
static const char *
after_number(const char *text, uint64 *value)
{
	char *end;

	if (text == NULL || *text < '0' || *text > '9')
		return NULL;
	*value = strtoull(text, &end, 10);
	return end;
}

static const char *
next_word(const char *text)
{
	text += strcspn(text, BLANK);
	return text + strspn(text, BLANK);
}

/* Stores the value if it is below the limit. */
static bool
to_int(uint64 value, uint64 limit, int *result)
{
	if (value >= limit)
		return false;
	*result = (int) value;
	return true;
}

/* Reads up to "max" numbers with blanks between them; returns how many. */
int
np_parse_numbers(const char *text, uint64 *numbers, int max)
{
	int count = 0;

	while (count < max &&
		   (text = after_number(text + strspn(text, BLANK), &numbers[count])) != NULL)
		count++;
	return count;
}

/* The value in "key: value", "key value" or "Node 0 key: value", or NULL. */
const char *
np_parse_after_key(const char *line, const char *key)
{
	if (after_prefix(line, "Node ") != NULL)
		line = next_word(next_word(line));
	line = after_prefix(line, key);
	if (line == NULL || strspn(line, ":" BLANK) == 0)
		return NULL;
	return line + strspn(line, ":" BLANK);
}

/* Such a value as a number, in bytes if its unit is kB. */
bool
np_parse_field(const char *line, const char *key, uint64 *value)
{
	const char *unit = after_number(np_parse_after_key(line, key), value);

	if (unit != NULL && after_prefix(unit, " kB") != NULL)
		*value *= 1024;
	return unit != NULL;
}

/* The first line of an entry in smaps: "start-end perms ...". */
bool
np_parse_mapping(const char *line, uint64 *start, uint64 *end)
{
	char *rest;

	*start = strtoull(line, &rest, 16);
	if (rest == line || *rest != '-')
		return false;
	*end = strtoull(rest + 1, &rest, 16);
	return *rest == ' ' && *end > *start;
}

/* A "cpuN" line of /proc/stat, in clock ticks.  Waiting for I/O is idle. */
bool
np_parse_cpu_times(const char *line, int *cpu, uint64 *busy, uint64 *idle)
{
	uint64 number;
	uint64 ticks[8] = {0};

	line = after_number(after_prefix(line, "cpu"), &number);
	if (line == NULL || np_parse_numbers(line, ticks, lengthof(ticks)) < 4)
		return false;
	*idle = ticks[3] + ticks[4];
	*busy = ticks[0] + ticks[1] + ticks[2] + ticks[5] + ticks[6] + ticks[7];
	return to_int(number, NP_CPU_LIMIT, cpu);
}

/* The fourth word of /proc/loadavg is "running/all". */
bool
np_parse_running_tasks(const char *line, int *running)
{
	uint64 number;

	line = after_number(next_word(next_word(next_word(line))), &number);
	return line != NULL && *line == '/' && to_int(number, PG_INT32_MAX, running);
}

/* A field of /proc/PID/stat, or NULL.  The second, in brackets, may have blanks. */
static const char *
stat_field(const char *line, int wanted)
{
	line = strrchr(line, ')');
	for (int field = 2; line != NULL && field < wanted; field++)
		line = next_word(line);
	return line;
}

/* The line of /proc/PID/stat.  The fields are numbered as in proc(5). */
bool
np_parse_stat(const char *line, NpProcessStat *stat)
{
	uint64 minor;
	uint64 major;
	uint64 cpu;

	if (after_number(stat_field(line, 10), &minor) == NULL ||
		after_number(stat_field(line, 12), &major) == NULL ||
		after_number(stat_field(line, 39), &cpu) == NULL)
		return false;
	stat->runnable = *stat_field(line, 3) == 'R';
	stat->faults = minor + major;
	return to_int(cpu, NP_CPU_LIMIT, &stat->cpu);
}

/*
 * Adds a line of numa_maps to bytes[], by node number, if all its pages are
 * anonymous.  Where they are mixed with a file's pages, as in a library's few
 * pages of data, the line does not say which are where.
 */
void
np_parse_private_memory(const char *line, uint64 bytes[NP_NODE_LIMIT])
{
	uint64 anonymous = 0;
	uint64 page_kb = 0;
	uint64 all = 0;

	for (int pass = 0; pass < 2 && all == anonymous; pass++)
	{
		for (const char *word = line; *word != '\0'; word = next_word(word))
		{
			uint64 node;
			uint64 pages;
			const char *rest = after_number(after_prefix(word, "N"), &node);

			after_number(after_prefix(word, "anon="), &anonymous);
			after_number(after_prefix(word, "kernelpagesize_kB="), &page_kb);
			if (rest == NULL || node >= NP_NODE_LIMIT ||
				after_number(after_prefix(rest, "="), &pages) == NULL)
				continue;
			if (pass == 0)
				all += pages;
			else
				bytes[node] += pages * page_kb * 1024;
		}
	}
}

/* The node in a line of numa_maps, or NP_PAGE_UNKNOWN unless it has exactly one. */
int
np_parse_only_node(const char *line)
{
	int found = NP_PAGE_UNKNOWN;

	for (const char *word = line; *word != '\0'; word = next_word(word))
	{
		uint64 node;
		const char *rest = after_number(after_prefix(word, "N"), &node);

		if (rest != NULL && *rest == '=' &&
			(found >= 0 || !to_int(node, NP_NODE_LIMIT, &found)))
			return NP_PAGE_UNKNOWN;
	}
	return found;
}

/*
 * The path in a line of /proc/self/cgroup, "id:controllers:path", if the line
 * is this controller's, else NULL.  Version 2's line has the controller "".
 */
const char *
np_parse_cgroup(const char *line, const char *controller)
{
	const char *name = strchr(line, ':');
	const char *path = name ? strchr(name + 1, ':') : NULL;

	while (path != NULL && name < path)
	{
		const char *rest = after_prefix(++name, controller);

		name += strcspn(name, ",:");
		if (rest == name)
			return path + 1;
	}
	return NULL;
}
