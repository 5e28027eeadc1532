/*
 * report.h
 *	  All that we tell the user: states, findings and the SQL reports.
 */
#ifndef NP_REPORT_H
#define NP_REPORT_H

#include "funcapi.h"

#include "homes/homes.h"
#include "huge/huge.h"
#include "scan/scan.h"

/* rows.c */

#define NP_MAX_COLUMNS 16

typedef struct NpRows
{
	ReturnSetInfo *result;
	int column;
	Datum values[NP_MAX_COLUMNS];
	bool nulls[NP_MAX_COLUMNS];
} NpRows;

extern NpRows np_rows_open(FunctionCallInfo fcinfo);
extern NpRows np_rows_begin(FunctionCallInfo fcinfo);
extern int np_rows_max_samples(FunctionCallInfo fcinfo, int argument);

extern void np_put(NpRows *rows, bool known, Datum value);
extern void np_put_int(NpRows *rows, int value);
extern void np_put_count(NpRows *rows, bool known, uint64 value);
extern void np_put_bool(NpRows *rows, bool value);
extern void np_put_text(NpRows *rows, const char *value);
extern void np_put_array(NpRows *rows, Datum *values, int count, Oid type);
extern void np_put_nodes(NpRows *rows, const NpSet *nodes);
extern void np_put_nulls(NpRows *rows);
extern void np_row_end(NpRows *rows);
extern NpRows np_report_begin(FunctionCallInfo fcinfo);

/*
 * Works out a feature's state now, from what its mechanism has recorded and from this
 * process's settings.  It also runs in the postmaster, so it raises no error and never
 * waits.
 */
typedef NpFeature NpDescriber(void);

/* causes.c */
extern const char *np_refusal_remedy(NpCall call);

/* features_pool.c */
extern NpDescriber np_describe_buffers;
extern NpDescriber np_describe_weights;
extern NpDescriber np_describe_pgproc;
extern NpDescriber np_describe_rebalance;
extern NpDescriber np_describe_page_reports;

/* features_huge.c */
extern NpDescriber np_describe_huge_page_limit;
extern NpDescriber np_describe_pgproc_small_pages;
extern NpDescriber np_describe_prefault;
extern NpDescriber np_describe_transparent_huge_pages;

/* features_cpu.c */
extern NpDescriber np_describe_monitor;
extern NpDescriber np_describe_nodes;
extern NpDescriber np_describe_process_memory;
extern NpDescriber np_describe_pin_workers;
extern NpDescriber np_describe_parallel_memory;
extern NpDescriber np_describe_local_scans;
extern NpDescriber np_describe_pin_backends;
extern NpFeature np_describe_process_list(NpProcessList which);
extern void np_log_hidden_load(void);

/* features_homes.c */
extern NpDescriber np_describe_home_nodes;
extern NpDescriber np_describe_home_buffers;

/* features.c */

extern const char *np_feature_name(NpFeatureId id);
extern void np_faults_shmem(void);
extern void np_log_faults(void);
extern void np_log_new_faults(void);
extern void np_status_read_features(NpFeature features[NP_NUM_FEATURES]);
extern NpFeature np_status_sum_up(const NpFeature features[NP_NUM_FEATURES],
								  StringInfo reason);

/* reserved.c */

typedef struct NpHugeVerdict
{
	NpReason code;
	const char *reason;
	const char *command; /* for a root shell, or NULL if none would help */
} NpHugeVerdict;

extern uint64 np_huge_pages_needed(Size page_size);
extern bool np_huge_pages_are_surplus(void);
extern NpHugeVerdict np_huge_verdict(void);
extern void np_huge_pool_command(StringInfo command, int node, Size page_size,
								 uint64 pages);

/* facts.c */

/* The monitor, transparent huge pages and prefault can each take one. */
#define NP_WORKER_SLOTS 3

/* A node that this server uses. */
typedef struct NpNodeFacts
{
	int id;
	int socket;
	int cpus; /* those that the server may use */
	uint64 memory;
	uint64 huge_memory; /* the part of that in pools of huge pages */
	uint64 free;
	uint64 file_cache;

	/* Of the buffer pool. */
	uint64 planned;
	uint64 resident;
	uint64 used;

	/* In pages of the size that the server asks for. */
	uint64 huge_pages;
	uint64 huge_pages_needed;
	bool short_of_huge_pages;
} NpNodeFacts;

typedef struct NpPoolFacts
{
	uint64 size;
	bool placed;		/* a plan is in force */
	bool homed;			/* some of it goes by home nodes instead */
	uint64 stripe_size; /* 0 without stripes */
	uint64 used;		/* on all nodes, be they in use or not */
	uint64 unlocated;	/* in use too, on a node that the kernel would not name */
	uint64 swapped;		/* buffers that are in use too, but not in memory */
	NpMisplacement survey;
} NpPoolFacts;

/* A database that has buffers. */
typedef struct NpDatabaseFacts
{
	const char *name; /* quoted for SQL */
	NpSet home;		  /* as listed */
	double load;	  /* the CPUs that its sessions keep busy */
	uint64 buffers;
	uint64 at_home; /* the part of those that is on the home's nodes */
} NpDatabaseFacts;

/* The main shared memory segment, and its pages. */
typedef struct NpSegmentFacts
{
	uint64 size;
	uint64 page_size;
	bool huge;				   /* on reserved huge pages */
	bool transparent;		   /* on transparent ones, where the kernel can */
	bool could_be_transparent; /* if transparent_huge_pages were on */

	/* As numa_huge_page_status() has them.  The command may be NULL. */
	NpReason code;
	const char *reason;
	const char *command;

	/*
	 * Shell commands that leave room in reserved huge pages for the extension's state
	 * and workers on top of the segment.  NULL where there is room.  On small pages,
	 * the second only tells that the cgroup would not allow the segment as it is.
	 */
	const char *enlarge_pool;
	const char *enlarge_limit; /* the cgroup's */
} NpSegmentFacts;

typedef struct NpKernelFacts
{
	uint64 numa_balancing;
	NpAnswer balances_shared_memory; /* where that has no policy */
	uint64 zone_reclaim_mode;
	uint64 page_tables; /* of all processes */
	uint64 swappiness;
	uint64 memory_room; /* under all limits; known only if buffers are swapped out */
	bool has_free_huge_pages; /* for half of the segment, and promised to nobody */
	bool started_interleaved; /* the postmaster inherited that policy */
	bool runs_interleaved;	  /* this backend has it */
	bool can_move_shared_pages;
	bool can_set_policies;
	bool can_set_masks;
	int nodes_outside_mask; /* usable, but for the CPU mask of the server's start */
	bool limit_counts_huge_pages; /* reserved ones, as memory */
	uint64 memory_limit;
	const char *memory_limit_file; /* NULL without a limit */

	/* Of the whole machine, since boot. */
	uint64 balancing_faults;
	uint64 balancing_moves;
	double busy_seconds;

	/* Refused system calls that the settings could have a use for. */
	int nrefused;
	const char *refused[NP_NUM_CALLS];
	const char *refusal_remedy; /* NULL if none is refused */
} NpKernelFacts;

/* As the reader's session has them. */
typedef struct NpSettingFacts
{
	bool not_preloaded; /* then ours are the defaults, and no feature is active */
	bool enabled;
	bool nodes_listed;
	bool buffers_off;
	bool process_memory_interleave;
	bool huge_pages_off;
	bool huge_pages_try;
	bool huge_pages_chosen; /* set by someone, if only to its default */
	bool huge_page_size_chosen;
	int max_connections;
	int max_worker_processes;
	int max_workers_per_gather;
} NpSettingFacts;

/* Where a setting must be changed, for the change to hold. */
typedef enum NpConfigPlace
{
	NP_CONFIG_FILE,
	NP_CONFIG_ALTER_SYSTEM,
	NP_CONFIG_COMMAND_LINE,
	NP_CONFIG_PATRONI,
	NP_NUM_CONFIG_PLACES
} NpConfigPlace;

typedef struct NpNextSetting
{
	const char *name;
	const char *value; /* NULL for one of ours that is neither defined nor set */
	NpConfigPlace place;
} NpNextSetting;

/* As the next start would find them.  Gathered only if a hint needs them. */
typedef struct NpConfigFacts
{
	const char *file; /* NULL, and the rest empty, if the reader may not see it */
	bool has_errors;
	NpNextSetting libraries;
	NpNextSetting workers;
	NpNextSetting enabled;
	NpNextSetting process_memory;
	NpNextSetting transparent;

	/* What those values mean. */
	int nlibraries;
	const char **library_names;
	bool lists_extension;
	bool disables_extension;
	int next_workers;
} NpConfigFacts;

/* Calls of the extension's functions, as the reader must type them. */
typedef struct NpCallTexts
{
	const char *rebalance;
	const char *stats_reset;
} NpCallTexts;

typedef struct NpFacts
{
	int nnodes;
	NpNodeFacts nodes[NP_MAX_NODES]; /* in the order of their numbers */
	int ndatabases;					 /* 0 with one node */
	NpDatabaseFacts *databases;
	NpPoolFacts pool;
	NpSegmentFacts segment;
	NpKernelFacts kernel;
	NpSettingFacts settings;
	NpConfigFacts config;
	NpFeature features[NP_NUM_FEATURES];
	const char *status_hint; /* of numa_placement_status, or NULL */
	int last_slots_held;	 /* by our workers, if they leave no slot free; else 0 */
	uint64 workers_pinned;
	uint64 workers_spilled;
	NpCallTexts calls;
} NpFacts;

extern NpFacts *np_facts_gather(NpCallTexts calls);

/* config.c */

extern bool np_config_was_set(const char *name);
extern void np_config_gather(NpConfigFacts *config);

/* database_facts.c */

extern void np_database_facts_gather(NpFacts *facts, int max_samples);

/* findings.c */

/* In the order of the view's rows. */
typedef enum NpSeverity
{
	NP_SEVERITY_CRITICAL,
	NP_SEVERITY_WARNING,
	NP_SEVERITY_NOTICE
} NpSeverity;

/* A row of numa_placement_advice. */
typedef struct NpFinding
{
	const char *name;
	NpSeverity severity;
	const char *text;
	const char *hint;
} NpFinding;

typedef struct NpFindings
{
	int count;
	NpFinding *items;

	/* Of the rule that is running. */
	const char *name;
	NpSeverity severity;

	/* Set by a rule whose finding says all that a feature with this code would. */
	bool explained[NP_NUM_REASONS];
} NpFindings;

extern void np_found(NpFindings *findings, const char *hint, const char *format, ...)
	pg_attribute_printf(3, 4);
extern void np_findings_sort(NpFindings *findings);
extern const char *np_severity_name(NpSeverity severity);

/* measures.c */

/* By how much of the pool a node may exceed its fair share. */
#define NP_SHARE_SLACK 0.15

#define np_foreach_node_of(node, facts)                                                \
	for (const NpNodeFacts *node = (facts)->nodes;                                     \
		 (node) < (facts)->nodes + (facts)->nnodes; (node)++)

/* What preloading the library would do for a server that has not. */
typedef struct NpGains
{
	bool spreads_pool;
	bool pins_workers;
	bool huge_pages;
	bool any;
} NpGains;

extern const char *np_pretty(uint64 bytes);
extern double np_ratio(uint64 part, uint64 whole);
extern int np_percent(double fraction);
extern bool np_is_amiss(const NpFeature *feature);
extern double np_fair_share(const NpFacts *facts, const NpNodeFacts *node);
extern uint64 np_small_memory(const NpNodeFacts *node);
extern uint64 np_nodes_memory(const NpFacts *facts);
extern bool np_pool_exceeds_nodes(const NpFacts *facts);
extern uint64 np_page_tables_each(const NpFacts *facts);
extern bool np_page_tables_matter(const NpFacts *facts);
extern bool np_scatters_private_memory(const NpFacts *facts);
extern NpGains np_preload_gains(const NpFacts *facts);

/* steps.c */

typedef struct NpSteps
{
	StringInfoData text;
	int count;

	/* Changes of settings that are still to become steps, by NpConfigPlace. */
	StringInfoData lines[NP_NUM_CONFIG_PLACES];
} NpSteps;

extern void np_steps_init(NpSteps *steps);
extern void np_steps_add(NpSteps *steps, const char *instruction, const char *lines);
extern void np_steps_set(NpSteps *steps, const NpNextSetting *setting,
						 const char *value);
extern void np_steps_add_library(NpSteps *steps, const NpConfigFacts *config,
								 const char *library);
extern void np_steps_write_settings(NpSteps *steps, const NpConfigFacts *config);

/* remedies.c */

/* For a finding that preloading mends. */
#define NP_REMEDY_PRELOAD "Follow the hint of not_preloaded."

extern const char *np_remedy_place_pool(const NpFacts *facts);
extern const char *np_remedy_get_huge_pages(const NpFacts *facts);
extern const char *np_remedy_restart_larger(const NpFacts *facts, NpSteps *steps);
extern const char *np_remedy_shrink_pool(uint64 bytes, const char *alternative);

/* rules.c */

extern NpFindings np_rules_apply(const NpFacts *facts);

/* Reads the facts and nothing else, and calls np_found() for each thing amiss. */
typedef void NpRule(const NpFacts *facts, NpFindings *findings);

/* rules_pool.c */
extern NpRule np_rule_lopsided_pool;
extern NpRule np_rule_misplaced_buffers;
extern NpRule np_rule_pool_exceeds_nodes;
extern NpRule np_rule_pool_swapped_out;

/* rules_homes.c */
extern NpRule np_rule_databases_without_home;
extern NpRule np_rule_home_too_small;

/* rules_huge_pages.c */
extern NpRule np_rule_huge_pages_fell_back;
extern NpRule np_rule_huge_pool_short;
extern NpRule np_rule_cgroup_huge_page_limit;
extern NpRule np_rule_large_page_tables;

/* rules_memory.c */
extern NpRule np_rule_cgroup_memory_limit;
extern NpRule np_rule_node_low_on_memory;
extern NpRule np_rule_node_full_of_file_cache;

/* rules_system.c */
extern NpRule np_rule_inherited_interleave;
extern NpRule np_rule_confined_to_one_node;
extern NpRule np_rule_numa_balancing;
extern NpRule np_rule_zone_reclaim_mode;
extern NpRule np_rule_refused_calls;

/* rules_features.c */
extern NpRule np_rule_workers_spill;
extern NpRule np_rule_worker_slots_used_up;
extern NpRule np_rule_placement_incomplete;

/* rules_preload.c */
extern NpRule np_rule_not_preloaded;

#endif
