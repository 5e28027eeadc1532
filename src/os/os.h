/*
 * os.h
 *	  The only layer that uses libnuma, system calls, /proc or /sys.
 */
#ifndef NP_OS_H
#define NP_OS_H

#include <numaif.h>

#include "lib/stringinfo.h"

#include "util/util.h"

/* calls.c */

/* Every call that the extension makes and a stock server might not. */
typedef enum NpCall
{
	NP_CALL_MBIND,
	NP_CALL_GET_MEMPOLICY,
	NP_CALL_SET_MEMPOLICY,
	NP_CALL_MOVE_PAGES, /* the last of those that go through libnuma */
	NP_CALL_MINCORE,
	NP_CALL_MREMAP,
	NP_CALL_MADVISE,
	NP_CALL_MLOCK,
	NP_CALL_GETCPU,
	NP_CALL_GETAFFINITY,
	NP_CALL_SETAFFINITY,
	NP_NUM_CALLS
} NpCall;

#define NP_LIBNUMA "libnuma.so.1"

/* Why a call cannot be used, other than an errno. */
#define NP_OBSTACLE_KILLED (-1)			/* a seccomp filter kills the caller */
#define NP_OBSTACLE_NO_LIBNUMA (-2)		/* the library cannot be loaded */
#define NP_OBSTACLE_LIBNUMA_KILLED (-3) /* a filter kills whoever loads it */

typedef struct NpLibnuma
{
	__typeof__(mbind) *mbind;
	__typeof__(get_mempolicy) *get_mempolicy;
	__typeof__(set_mempolicy) *set_mempolicy;
	__typeof__(move_pages) *move_pages;
} NpLibnuma;

/* A member may be called only if np_call_works() says so. */
extern NpLibnuma np_libnuma;

extern void np_calls_probe(void);
extern bool np_call_works(NpCall call);
extern const char *np_call_name(NpCall call);
extern int np_call_obstacle(NpCall call);
extern bool np_calls_are_filtered(void);

/* files.c */

/* A file that is being read line by line.  Raise no error while it is open. */
typedef struct NpLines
{
	char *text; /* the current line */
	size_t size;
	FILE *file;
	int error;
} NpLines;

typedef struct NpPath
{
	char text[MAXPGPATH];
} NpPath;

extern NpPath np_path(const char *format, ...) pg_attribute_printf(1, 2);
extern NpLines np_lines_open(const char *path);
extern bool np_lines_next(NpLines *lines);
extern bool np_lines_close(NpLines *lines);
extern bool np_read_line(const char *path, char *line, size_t size);
extern bool np_read_number(const char *path, uint64 *value);
extern bool np_read_fields(const char *path, int count, const char *const *keys,
						   uint64 *values);
extern bool np_read_field(const char *path, const char *key, uint64 *value);
extern bool np_read_list(const char *path, const char *key, int limit, NpSet *set);

/* parse.c */

/* What /proc/PID/stat says. */
typedef struct NpProcessStat
{
	bool runnable; /* it runs this instant, or wants to */
	int cpu;	   /* on which it last ran */
	uint64 faults; /* minor and major page faults since it started */
} NpProcessStat;

extern int np_parse_numbers(const char *text, uint64 *numbers, int max);
extern const char *np_parse_after_key(const char *line, const char *key);
extern bool np_parse_field(const char *line, const char *key, uint64 *value);
extern bool np_parse_mapping(const char *line, uint64 *start, uint64 *end);
extern bool np_parse_cpu_times(const char *line, int *cpu, uint64 *busy, uint64 *idle);
extern bool np_parse_running_tasks(const char *line, int *running);
extern bool np_parse_stat(const char *line, NpProcessStat *stat);
extern void np_parse_private_memory(const char *line, uint64 bytes[NP_NODE_LIMIT]);
extern int np_parse_only_node(const char *line);
extern const char *np_parse_cgroup(const char *line, const char *controller);

/* procfs.c */

extern bool np_procfs_is_foreign(void);
extern bool np_procfs_belongs_to_root(void);

/* For use within src/os only. */
extern NpPath np_process_file(int pid, const char *name);
extern NpPath np_postmaster_file(const char *name);

/* machine.c */

#define NP_NO_SOCKET (-1)

typedef struct NpNode
{
	int id;
	int socket;	 /* NP_NO_SOCKET without CPUs */
	int cpus_of; /* the first node that lists its CPUs, which is usually itself */
	uint64 memory_total;
	uint8 distance[NP_MAX_NODES]; /* by position in NpMachine.nodes */
} NpNode;

typedef struct NpMachine
{
	int nnodes; /* 0 if the kernel shows none, or too many */
	int ncpus;	/* one more than the highest online CPU */
	NpSet online_cpus;
	NpSet shared_cpus; /* those that several nodes list, as emulated nodes do */
	int16 cpu_node[NP_CPU_LIMIT]; /* for an online CPU, the first node that lists it */
	int16 cpu_core[NP_CPU_LIMIT]; /* for an online CPU, the first CPU of its core */
	NpNode nodes[NP_MAX_NODES];	  /* in the order of their numbers */
} NpMachine;

/* The sources of the topology, as bits in a set of those that could not be read. */
typedef enum NpGap
{
	NP_GAP_NODES = 1 << 0,
	NP_GAP_NODE_MEMORY = 1 << 1,
	NP_GAP_NODE_CPUS = 1 << 2,
	NP_GAP_SOCKETS = 1 << 3,
	NP_GAP_DISTANCES = 1 << 4,
	NP_GAP_CORES = 1 << 5,
	NP_GAP_CPUSET_CPUS = 1 << 6,
	NP_GAP_CPUSET_NODES = 1 << 7,
	NP_GAP_MASK = 1 << 8
} NpGap;

typedef struct NpNodeMemory
{
	uint64 total;
	uint64 free;
	uint64 file_cache; /* what the kernel can drop, so not shared memory */
} NpNodeMemory;

typedef enum NpKernelValue
{
	NP_KERNEL_NUMA_BALANCING,
	NP_KERNEL_BALANCING_FAULTS, /* since boot */
	NP_KERNEL_BALANCING_MOVES,	/* since boot, in small pages */
	NP_KERNEL_ZONE_RECLAIM_MODE,
	NP_KERNEL_SWAPPINESS,
	NP_KERNEL_SWAP_SPACE,		/* in bytes */
	NP_KERNEL_MEMORY_AVAILABLE, /* in bytes, without swapping */
	NP_KERNEL_PAGE_TABLES,		/* in bytes, of all processes */
	NP_KERNEL_HUGE_PAGE_SIZE	/* in bytes: the default one */
} NpKernelValue;

extern int np_machine_read(NpMachine *machine);
extern int np_machine_position(const NpMachine *machine, int node);
extern int np_machine_cpu_node(const NpMachine *machine, int cpu);
extern void np_machine_cpus(const NpMachine *machine, const NpSet *nodes, NpSet *cpus);
extern bool np_node_memory_read(int node, NpNodeMemory *memory);
extern bool np_node_allocations_read(int node, uint64 *hits, uint64 *misses);
extern bool np_kernel_value_read(NpKernelValue which, uint64 *value);

#define NP_MAX_HUGE_SIZES 8

/* In pages. */
typedef struct NpHugePool
{
	uint64 total;
	uint64 free;
	uint64 surplus;
	uint64 reserved; /* of the free ones; known for the whole machine only */
} NpHugePool;

/* NP_NO_NODE stands for the whole machine. */
extern int np_huge_page_sizes(Size sizes[NP_MAX_HUGE_SIZES]);
extern bool np_huge_pool_read(int node, Size page_size, NpHugePool *pool);
extern NpPath np_huge_pool_file(int node, Size page_size, const char *name);

/* release.c */

/* A release as one number that can be compared. */
#define NP_LINUX(major, minor, patch) (((major) *1000 + (minor)) * 10000 + (patch))
#define NP_RELEASE_UNKNOWN 0

typedef enum NpAnswer
{
	NP_PERHAPS,
	NP_NO,
	NP_YES
} NpAnswer;

extern int np_release_parse(const char *line);
extern int np_release(void);
extern bool np_release_corrupts_swapped_pages(int release);
extern bool np_release_keeps_small_mappings(int release);
extern NpAnswer np_release_balances_shared_memory(int release);

/* cgroup.c */

typedef struct NpCgroupLimit
{
	uint64 bytes;
	char file[MAXPGPATH];
} NpCgroupLimit;

typedef struct NpCgroupShortfall
{
	NpCgroupLimit limit;		 /* the lowest of those that are too low */
	uint64 needed;				 /* what that one would have to be */
	char command[4 * MAXPGPATH]; /* for a root shell */
} NpCgroupShortfall;

extern bool np_cgroup_server_cpus(NpSet *cpus);
extern bool np_cgroup_server_nodes(NpSet *nodes);
extern void np_cgroup_nodes(NpSet *nodes);
extern bool np_cgroup_memory_limit(NpCgroupLimit *limit);
extern bool np_cgroup_huge_page_limit(Size page_size, NpCgroupLimit *limit);
extern bool np_cgroup_lacks_huge_pages(Size page_size, uint64 size, bool mapped,
									   NpCgroupShortfall *shortfall);
extern bool np_cgroup_memory_room(NpCgroupLimit *room);
extern bool np_cgroup_may_hide_limits(const char *controller);
extern bool np_cgroup_charges_huge_pages(void);

/* cpus.c */

#define NP_NO_CPU (-1)
#define NP_TASKS_UNKNOWN (-1)

/* Since boot. */
typedef struct NpCpuTime
{
	double busy_seconds;
	double idle_seconds;
} NpCpuTime;

/* Of one process.  The counts are since it started. */
typedef struct NpActivity
{
	bool runnable;		 /* it runs this instant, or wants to */
	double wait_seconds; /* in the run queue; 0 on a kernel that does not count it */
	uint64 read_bytes;	 /* from storage; the same */
} NpActivity;

/* A pid of 0 stands for this process. */
extern bool np_cpu_mask_get(int pid, NpSet *cpus);
extern bool np_cpu_mask_set(int pid, const NpSet *cpus);
extern bool np_process_stat(int pid, NpProcessStat *stat);
extern int np_process_cpu(int pid);
extern bool np_process_activity(int pid, NpActivity *activity);
extern bool np_process_cpu_seconds(int pid, double *seconds);

extern int np_running_tasks(void);
extern bool np_cpu_times_read(NpCpuTime *times, int ncpus);

/* policy.c */

typedef struct NpPolicy
{
	int mode; /* the kernel's MPOL_ value, with its flags */
	NpSet nodes;
} NpPolicy;

extern NpPolicy np_policy_local(void);
extern NpPolicy np_policy_prefer(const NpSet *nodes);
extern NpPolicy np_policy_prefer_node(int node);
extern NpPolicy np_policy_interleave(const NpSet *nodes);
extern bool np_policy_equal(const NpPolicy *a, const NpPolicy *b);
extern bool np_policy_is_local(const NpPolicy *policy);
extern bool np_policy_is_binding(const NpPolicy *policy);
extern bool np_policy_is_interleaving(const NpPolicy *policy);
extern const char *np_policy_name(const NpPolicy *policy);

/* These return false with errno set. */
extern bool np_policy_get(NpPolicy *policy);
extern bool np_policy_set(const NpPolicy *policy);
extern bool np_policy_set_range(void *start, Size size, const NpPolicy *policy);
extern bool np_policy_holds_at(void *address, const NpPolicy *policy);

/* mappings.c */

typedef struct NpMapping
{
	char *start;
	Size size;
	Size page_size;
	bool transparent; /* the kernel gives it transparent huge pages where it can */
} NpMapping;

extern bool np_mapping_find(const void *address, NpMapping *mapping);
extern bool np_private_memory_read(int pid, uint64 bytes[NP_NODE_LIMIT]);
extern bool np_mapping_nodes_are_listed(void);
extern int np_mapping_only_node(const char *start);

/* These return NULL or false with errno set. */
extern char *np_mapping_alias(char *start, Size size);
extern char *np_mapping_alias_aligned(char *start, Size size);
extern char *np_mapping_alias_lowest(char *start, Size size);
extern char *np_mapping_create(Size size);
extern bool np_mapping_lock(char *start, Size size);
extern bool np_mapping_can_mix(Size huge_page_size);
extern bool np_mapping_replace(char *target, char *source, Size source_size,
							   char *backup, Size size, bool keep_contents);

extern void np_mapping_restore(char *target, char *backup, Size size,
							   bool keep_contents);
extern void np_mapping_drop(char *start, Size size);
extern void np_library_name(char *name, size_t size);

/* rotate.c */

extern void np_mapping_align_next(Size size, Size alignment);
extern bool np_mapping_rotate(char *start, Size size, Size by);

/* pages.c */

/* The most pages in one call.  Some kernels mishandle more from a 32-bit process. */
#define NP_BATCH_PAGES (SIZEOF_VOID_P >= 8 ? 1024 : 16)

extern Size np_base_page_size(void);
extern bool np_calls_locate_pages(void);
extern bool np_pages_are_resident(char *start, Size size);
extern bool np_page_is_resident(void *page);
extern int np_page_node(void *page);
extern void np_pages_look_up(int count, void **pages, int *nodes);
extern bool np_pages_query(int pid, int count, void **pages, int *nodes);
extern bool np_can_move_shared_pages(void);
extern bool np_pages_move(int count, void **pages, int node, bool shared_too);
extern bool np_can_populate(void);
extern bool np_pages_populate(void *start, Size size);
extern void np_pages_unmap(void *start, Size size);
extern bool np_file_is_cached_at(const char *path, off_t offset);

/* transparent.c */

/* Whether this process can have small pages of shared memory made into huge ones. */
typedef enum NpCollapseSupport
{
	NP_COLLAPSE_WORKS,
	NP_COLLAPSE_UNKNOWN_TO_KERNEL, /* before Linux 6.1, or built without */
	NP_COLLAPSE_UNCLEAR,		   /* asking failed, and errno says why */
	NP_COLLAPSE_DENIED,			   /* for all shared memory, by shmem_enabled */
	NP_COLLAPSE_DISABLED		   /* for this process, by whoever started it */
} NpCollapseSupport;

extern Size np_transparent_page_size(void);
extern Size np_transparent_automatic_size(void);
extern NpCollapseSupport np_collapse_support(void);
extern char *np_transparent_closed_switch(void);
extern bool np_pages_collapse(char *start, Size size);
extern bool np_pages_are_one(char *start, Size size);

#endif
