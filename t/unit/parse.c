/*
 * parse.c
 *	  The readers of /proc and /sys, on lines as Linux writes them.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "os/os.h"
#include "unit.h"

static bool
is(const char *found, const char *expected)
{
	return found != NULL && strcmp(found, expected) == 0;
}

static void
reads_fields(void)
{
	uint64 value[3];

	CHECK(np_parse_field("Node 12 MemTotal:       16318412 kB", "MemTotal", value));
	CHECK(value[0] == UINT64CONST(16318412) * 1024);
	CHECK(np_parse_field("numa_hit 8123", "numa_hit", value) && value[0] == 8123);
	CHECK(np_parse_field("Seccomp:\t2", "Seccomp", value) && value[0] == 2);
	CHECK(!np_parse_field("Seccomp_filters:\t1", "Seccomp", value));
	CHECK(!np_parse_field("SecPageTables:         0 kB", "PageTables", value));
	CHECK(!np_parse_field("Node 0 MemTotal:", "MemTotal", value));
	CHECK(is(np_parse_after_key("Mems_allowed_list:\t0,2-3", "Mems_allowed_list"),
			 "0,2-3"));
	CHECK(np_parse_numbers("10 12 32 32", value, 3) == 3 && value[2] == 32);
	CHECK(np_parse_numbers("max", value, 1) == 0 &&
		  np_parse_numbers("-1", value, 1) == 0);
}

static void
reads_cpu_lines(void)
{
	uint64 busy;
	uint64 idle;
	int number;

	CHECK(np_parse_cpu_times("cpu17 1 2 4 8 16 32 64 128 256 512", &number, &busy,
							 &idle));
	CHECK(number == 17 && busy == 1 + 2 + 4 + 32 + 64 + 128 && idle == 8 + 16);
	CHECK(!np_parse_cpu_times("cpu  1 2 4 8 16 32 64 128 0 0", &number, &busy, &idle));
	CHECK(!np_parse_cpu_times("cpu8192 1 2 4 8", &number, &busy, &idle));
	CHECK(np_parse_running_tasks("0.52 1.58 2.59 3/467 28190", &number) && number == 3);
	CHECK(!np_parse_running_tasks("0.52 1.58 2.59", &number));
}

/* Fields 15 to 38 of /proc/PID/stat. */
#define UNUSED_FIELDS                                                                  \
	" 5 0 0 20 0 1 0 1290 222031872 7424 18446744073709551615 1 1 0 0 0 0 4194304 19935232 84487 0 0 0 17 "

static void
reads_process_lines(void)
{
	NpProcessStat stat;

	CHECK(np_parse_stat(
		"8 (a) S (c) R 1 8 8 0 -1 4 9205 70 12 90 3" UNUSED_FIELDS "41 0 0", &stat));
	CHECK(stat.runnable && stat.faults == 9205 + 12 && stat.cpu == 41);
	CHECK(np_parse_stat("8 (R) D 1 8 8 0 -1 4 9205 0 0 0 3" UNUSED_FIELDS "0", &stat));
	CHECK(!stat.runnable && stat.cpu == 0);
	CHECK(!np_parse_stat("8 (a) R 1 8 8 0 -1 4 9205 0 0 0 3" UNUSED_FIELDS "8192",
						 &stat));
	CHECK(!np_parse_stat("8 (a) R 1 8 8 0 -1 4 9205 70", &stat));
	CHECK(!np_parse_stat("812 (postgres) S 1 812", &stat));
	CHECK(!np_parse_stat("812", &stat));
}

static void
reads_maps(void)
{
	uint64 bytes[NP_NODE_LIMIT] = {0};
	uint64 start;
	uint64 end;

	CHECK(np_parse_mapping(
		"7f2a3c000000-7f2a44e00000 rw-s 00000000 00:01 1027 /dev/zero (deleted)",
		&start, &end));
	CHECK(start == UINT64CONST(0x7f2a3c000000) && end == UINT64CONST(0x7f2a44e00000));
	CHECK(!np_parse_mapping("AnonHugePages:         0 kB", &start, &end));

	np_parse_private_memory(
		"55d0c2a00000 default heap anon=30 dirty=30 N0=10 N252=20 kernelpagesize_kB=4",
		bytes);
	np_parse_private_memory(
		"7f2a00000000 prefer (many):0-1 anon=1 N0=1 kernelpagesize_kB=64", bytes);
	np_parse_private_memory(
		"7f2a3c000000 default file=/dev/zero\\040(deleted) dirty=9 N0=9 kernelpagesize_kB=4",
		bytes);
	np_parse_private_memory(
		"7f2a45000000 default file=/lib/libc.so.6 anon=2 mapped=5 N0=5 kernelpagesize_kB=4",
		bytes);
	np_parse_private_memory("7ffd1b3f0000 default", bytes);
	CHECK(bytes[0] == (UINT64CONST(40) + 64) * 1024 &&
		  bytes[252] == UINT64CONST(80) * 1024);

	CHECK(np_parse_only_node("00100000 default dirty=9 N12=9 kernelpagesize_kB=4") ==
		  12);
	CHECK(np_parse_only_node("00100000 default N0=1 N1=8") == NP_PAGE_UNKNOWN);
	CHECK(np_parse_only_node("00100000 default N99999=1") == NP_PAGE_UNKNOWN);
	CHECK(np_parse_only_node("00100000 default file=/N1") == NP_PAGE_UNKNOWN);
}

static void
reads_cgroups(void)
{
	CHECK(is(np_parse_cgroup("0::/system.slice/a:b.service", ""),
			 "/system.slice/a:b.service"));
	CHECK(is(np_parse_cgroup("4:cpu,cpuset:/docker/1f", "cpuset"), "/docker/1f"));
	CHECK(np_parse_cgroup("4:cpuset:/", "cpu") == NULL);
	CHECK(np_parse_cgroup("1:name=systemd:/", "") == NULL);
	CHECK(np_parse_cgroup("0::/memory", "memory") == NULL);
}

/* It lasts as long as the process. */
static NpPath
file_with(const char *text)
{
	int file = memfd_create("unit", 0);

	CHECK(write(file, text, strlen(text)) == (ssize_t) strlen(text));
	return np_path("/proc/self/fd/%d", file);
}

static void
reads_files(void)
{
	const char *const keys[] = {"MemTotal", "MemFree"};
	uint64 values[2];
	NpSet set;

	CHECK(np_read_fields(
		file_with("\nNode 0 MemFree: 1 kB\nNode 0 MemTotal: 2 kB\n").text, 2, keys,
		values));
	CHECK(values[0] == 2048 && values[1] == 1024);
	CHECK(!np_read_fields(file_with("MemTotal: 2 kB\nMemTotal: 2 kB\n").text, 2, keys,
						  values));
	CHECK(np_read_number(file_with("512\n").text, values) && values[0] == 512);
	CHECK(!np_read_number(file_with("").text, values));
	CHECK(!np_read_number(file_with("51").text, values) && errno == EIO);
	CHECK(!np_read_number("/proc/self/none", values) && !np_read_number("/", values));

	/* A node without CPUs has an empty line. */
	CHECK(np_read_list(file_with("\n").text, NULL, NP_CPU_LIMIT, &set) &&
		  np_set_is_empty(&set));
	CHECK(np_read_list("/proc/self/status", "Cpus_allowed_list", NP_CPU_LIMIT, &set));
	CHECK(!np_set_is_empty(&set));
}

static void
reads_releases(void)
{
	static const struct
	{
		const char *line;
		int release;
		bool corrupts;
		NpAnswer balances;
	} kernels[] = {
		{"Linux version 6.1.0-59-amd64 (gcc (Debian 12.2.0-14)) #1 SMP Debian 6.1.192-1",
		 NP_LINUX(6, 1, 192), false, NP_NO},
		{"Linux version 6.1.0-60-amd64 (gcc) #1 SMP Debian 6.1.193-1",
		 NP_LINUX(6, 1, 193), false, NP_YES},
		{"Linux version 6.11.11 (gcc) #1", NP_LINUX(6, 11, 11), false, NP_PERHAPS},
		{"Linux version 6.12.0-55.9.1.el10_0.x86_64 (gcc) #1", NP_LINUX(6, 12, 0), true,
		 NP_PERHAPS},
		{"Linux version 6.12.77+deb13 (gcc) #1 Debian 1.0", NP_LINUX(6, 12, 77), true,
		 NP_NO},
		{"Linux version 6.12.78 (gcc) #1", NP_LINUX(6, 12, 78), false, NP_NO},
		{"Linux version 6.12.108 (gcc) #1", NP_LINUX(6, 12, 108), false, NP_NO},
		{"Linux version 6.12.109 (gcc) #1", NP_LINUX(6, 12, 109), false, NP_YES},
		{"Linux version 6.13.12 (gcc) #1", NP_LINUX(6, 13, 12), true, NP_PERHAPS},
		{"Linux version 6.14.0-15-generic (gcc) #15", NP_LINUX(6, 14, 0), false,
		 NP_PERHAPS},
		{"Linux version 7.3-amd64 (gcc) #1", NP_LINUX(7, 3, 0), false, NP_YES},
		{"Linux version 99999999999999999999.1.1", NP_RELEASE_UNKNOWN, true,
		 NP_PERHAPS},
		{"", NP_RELEASE_UNKNOWN, true, NP_PERHAPS},
	};

	for (size_t i = 0; i < lengthof(kernels); i++)
	{
		int release = np_release_parse(kernels[i].line);

		CHECK(release == kernels[i].release);
		CHECK(np_release_corrupts_swapped_pages(release) == kernels[i].corrupts);
		CHECK(np_release_balances_shared_memory(release) == kernels[i].balances);
	}
}

const Test parse_tests[] = {
	{"parse: the kernel's release, and what follows from it", reads_releases, 1},
	{"parse: keys and numbers", reads_fields, 1},
	{"parse: stat and loadavg", reads_cpu_lines, 1},
	{"parse: a process's stat", reads_process_lines, 1},
	{"parse: smaps and numa_maps", reads_maps, 1},
	{"parse: cgroups", reads_cgroups, 1},
	{"parse: whole files", reads_files, 1},
	{NULL},
};
