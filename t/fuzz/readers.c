/*
 * readers.c
 *	  A libFuzzer target for the readers of /proc and /sys.  The input is a file.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "os/os.h"

int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

static void
require(bool condition)
{
	if (!condition)
		abort();
}

static bool
is_inside(const char *part, const char *line)
{
	return part == NULL || (part >= line && part <= line + strlen(line));
}

/* On a copy of the exact size, so that ASan sees a read past the end. */
static void
parse_line(const char *original)
{
	static uint64 bytes[NP_NODE_LIMIT];
	char *line = strdup(original);
	uint64 values[4];
	int number;
	NpProcessStat stat;

	require(np_parse_numbers(line, values, lengthof(values)) <= (int) lengthof(values));
	require(!np_parse_mapping(line, &values[0], &values[1]) || values[0] < values[1]);
	require(!np_parse_cpu_times(line, &number, &values[0], &values[1]) ||
			(number >= 0 && number < NP_CPU_LIMIT));
	require(!np_parse_stat(line, &stat) || (stat.cpu >= 0 && stat.cpu < NP_CPU_LIMIT));
	require(!np_parse_running_tasks(line, &number) || number >= 0);
	require(is_inside(np_parse_after_key(line, "MemTotal"), line));
	require(is_inside(np_parse_cgroup(line, "cpuset"), line));
	require(is_inside(np_parse_cgroup(line, ""), line));
	require(np_release_parse(line) >= 0);
	require(np_parse_only_node(line) < NP_NODE_LIMIT);
	(void) np_parse_field(line, "MemFree", values);
	np_parse_private_memory(line, bytes);
	free(line);
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	static const char *const keys[] = {"MemTotal", "MemFree"};
	int file = memfd_create("input", 0);
	NpPath path = np_path("/proc/self/fd/%d", file);
	uint64 values[lengthof(keys)];
	char line[16];
	NpLines lines;
	NpSet set;

	require(write(file, data, size) == (ssize_t) size);
	lines = np_lines_open(path.text);
	while (np_lines_next(&lines))
		parse_line(lines.text);
	require(np_lines_close(&lines) == (size == 0 || data[size - 1] == '\n'));
	(void) np_read_line(path.text, line, sizeof(line));
	require(strchr(line, '\n') == NULL);
	(void) np_read_number(path.text, values);
	(void) np_read_list(path.text, NULL, NP_CPU_LIMIT, &set);
	if (np_read_list(path.text, "Mems_allowed_list", NP_NODE_LIMIT, &set))
		require(np_set_next(&set, NP_NODE_LIMIT - 1) < 0);
	if (np_read_fields(path.text, lengthof(keys), keys, values))
		for (size_t i = 0; i < lengthof(keys); i++)
			require(np_read_field(path.text, keys[i], &values[i]));
	close(file);
	return 0;
}
