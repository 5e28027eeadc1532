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

extern NpRows np_rows_begin(FunctionCallInfo fcinfo);
extern int np_rows_max_samples(FunctionCallInfo fcinfo, int argument);

extern void np_put(NpRows *rows, bool known, Datum value);
extern void np_put_int(NpRows *rows, int value);
extern void np_put_count(NpRows *rows, bool known, uint64 value);
extern void np_put_bool(NpRows *rows, bool value);
extern void np_put_text(NpRows *rows, const char *value);
extern void np_put_name(NpRows *rows, const char *name);
extern void np_put_array(NpRows *rows, Datum *values, int count, Oid type);
extern void np_put_nodes(NpRows *rows, const NpSet *nodes);
extern void np_put_nulls(NpRows *rows);
extern void np_row_end(NpRows *rows);
extern NpRows np_report_begin(FunctionCallInfo fcinfo);

/*
 * The states of features.
 */

/* From best to worst. */
typedef enum NpState
{
	NP_INACTIVE,
	NP_ACTIVE,
	NP_PARTIAL,
	NP_FAILED
} NpState;

typedef struct NpFeature
{
	NpState state;
	bool notable; /* the status mentions it although nothing is wrong */
	NpReason code;
	char reason[256]; /* in the style of a primary message */
	char hint[512];	  /* sentences, a command, or empty */
} NpFeature;

/*
 * Works out a feature's state now, from what its mechanism has recorded and from this
 * process's settings.  It also runs in the postmaster, so it raises no error and never
 * waits.
 */
typedef NpFeature NpDescriber(void);

/* causes.c */
extern const char *np_reason_code(NpReason reason);
extern NpFeature np_feature(NpState state, NpReason code, const char *hint,
							const char *reason, ...) pg_attribute_printf(4, 5);
extern NpFeature np_feature_notable(NpFeature feature);
extern NpFeature np_feature_off(const char *setting);
extern NpFeature np_feature_refused(NpState state, NpCall call, const char *action);
extern NpFeature np_mode_idle_reason(const char *setting, NpMode mode);
extern NpFeature np_shared_cpus_reason(void);
extern NpFeature np_load_describe_unknown(const char *consequence);
extern const char *np_refusal_remedy(NpCall call);
extern bool np_huge_pages_are_surplus(void);
extern const char *np_huge_shortage_cause(const NpShares *shares);
extern const char *np_huge_limit_cause(const NpCgroupShortfall *shortfall);

/* features_pool.c */

/* The hint for a pool that only needs moving. */
#define NP_HINT_REBALANCE "Run SELECT numa_rebalance(). A restart would also mend it."

extern NpDescriber np_describe_buffers;
extern NpDescriber np_describe_weights;
extern NpDescriber np_describe_pgproc;
extern NpDescriber np_describe_rebalance;
extern NpDescriber np_describe_page_reports;
extern NpFeature np_describe_plan(const NpPlan *plan);
extern bool np_off_plan_describe(NpFeature *feature);
extern const char *np_rebalance_obstacle(void);
extern const char *np_rebalance_remark(const NpRebalance *result);

/* features_huge.c */
#define NP_HINT_MORE_WORKER_SLOTS                                                      \
	"Raise max_worker_processes, on any standbys first, and restart. That may take "   \
	"more reserved huge pages; numa_placement_advice has the steps."

extern NpDescriber np_describe_monitor;
extern NpDescriber np_describe_huge_page_limit;
extern NpDescriber np_describe_pgproc_small_pages;
extern NpDescriber np_describe_prefault;
extern NpDescriber np_describe_transparent_huge_pages;

/* Of the pool, in bytes.  Both are 0 if there is nothing to measure, or too little. */
typedef struct NpHugeShare
{
	uint64 resident;
	uint64 huge; /* the part of that on transparent huge pages */
} NpHugeShare;

extern NpHugeShare np_transparent_share(void);
extern bool np_transparent_would_work(void);

/* features_cpu.c */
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
extern NpHugeVerdict np_huge_verdict(void);
extern void np_huge_pool_command(StringInfo command, int node, Size page_size,
								 uint64 pages);

/* facts.c */

/* For the monitor, the filler, and a worker that comes and goes. */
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
} NpNodeFacts;

typedef struct NpPoolFacts
{
	uint64 size;
	bool placed;		/* a plan is in force */
	bool by_touch;		/* it is carried out without policies, or would be */
	bool homed;			/* some of it goes by home nodes instead */
	uint64 stripe_size; /* 0 without stripes */
	uint64 used;		/* on all nodes, be they in use or not */
	uint64 unlocated;	/* in use too, on a node that the kernel would not name */
	uint64 swapped;		/* buffers that are in use too, but not in memory */
	NpMisplacement survey;
} NpPoolFacts;

/* The databases that are at work or have a home set, as tenants. */
typedef struct NpHomeFacts
{
	bool automatic;
	int nsites;
	NpSite *sites;
	int count; /* 0 with one node, and without preloading */
	NpTenant *databases;
	const char **names; /* quoted for SQL */

	/* Of the databases that have a home, set or automatic, in bytes of buffers. */
	uint64 located;
	uint64 at_home;

	/* Those with any home, and how many of them have spilled. */
	int processes;
	int away;
} NpHomeFacts;

/* The main shared memory segment, and its pages. */
typedef struct NpSegmentFacts
{
	uint64 size;
	uint64 page_size;
	uint64 small_page_size;
	NpHugeShare share;
	bool huge;				   /* on reserved huge pages */
	bool transparent;		   /* on transparent ones, where the kernel can */
	bool turning_transparent;  /* we make those, and nothing hinders it */
	bool could_be_transparent; /* if transparent_huge_pages were on */
	NpHugeVerdict verdict;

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
	bool can_place_pool;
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
	const char *refused; /* a list of their names, or NULL */
	const char *refusal_remedy;
} NpKernelFacts;

/* As the reader's session has them. */
typedef struct NpSettingFacts
{
	bool not_preloaded; /* then ours are the defaults, and no feature is active */
	bool standby;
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

/* As the next start would find them.  Gathered only if a hint needs them. */
typedef struct NpConfigFacts
{
	bool visible; /* the reader may see them; else the rest is empty */
	bool has_errors;
	const char *libraries; /* the preloaded ones, each a literal and a comma */
	bool lists_extension;
	bool disables_extension;
	bool disables_buffers;
	bool disables_huge_pages; /* the transparent ones */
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
	NpHomeFacts homes;
	NpPoolFacts pool;
	NpSegmentFacts segment;
	NpKernelFacts kernel;
	NpSettingFacts settings;
	NpConfigFacts config;
	NpFeature features[NP_NUM_FEATURES];
	NpFeature status;	 /* their sum */
	int last_slots_held; /* by our workers, if they leave no slot free; else 0 */
	uint64 workers_pinned;
	uint64 workers_spilled;
	uint64 local_blocks; /* of parallel scans */
	uint64 remote_blocks;
	NpCallTexts calls;
} NpFacts;

#define np_foreach_node_of(node, facts)                                                \
	for (const NpNodeFacts *node = (facts)->nodes;                                     \
		 (node) < (facts)->nodes + (facts)->nnodes; (node)++)

/* A node's memory less its huge pages, which neither the cache nor a process gets. */
static inline uint64
np_small_memory(const NpNodeFacts *node)
{
	return node->memory - Min(node->huge_memory, node->memory);
}

extern NpFacts *np_facts_gather_system(void);
extern NpFacts *np_facts_gather(NpCallTexts calls);

/* sql_homes.c */

extern NpHomeFacts np_home_facts_gather(int max_samples);

/* findings.c */

/* In the order of the view's rows. */
typedef enum NpSeverity
{
	NP_SEVERITY_CRITICAL,
	NP_SEVERITY_WARNING,
	NP_SEVERITY_NOTICE
} NpSeverity;

typedef struct NpFindings NpFindings;

/* A line in a table of rules.  The table ends with one that has no name. */
typedef struct NpRule
{
	const char *name; /* users' alerts match it, so it never changes */

	/* Reads the facts and nothing else, and calls np_found() for each thing amiss. */
	void (*apply)(const NpFacts *facts, NpFindings *findings);
	NpSeverity severity;

	/* If features can fail for the same cause, the code that they then show. */
	NpReason cause;
} NpRule;

/* A row of numa_placement_advice. */
typedef struct NpFinding
{
	const NpRule *rule;
	const char *text;
	const char *hint;
} NpFinding;

struct NpFindings
{
	int count;
	NpFinding *items;
	const NpRule *rule; /* the one that is running */
};

extern void np_found(NpFindings *findings, const char *hint, const char *format, ...)
	pg_attribute_printf(3, 4);
extern const char *np_state_name(NpState state);
extern const char *np_severity_name(NpSeverity severity);
extern const char *np_pretty(uint64 bytes);
extern double np_ratio(uint64 part, uint64 whole);

/* remedies.c */

/* Begins each hint that only refers to another finding's. */
#define NP_FOLLOW "Follow the hint of "

/* For a finding that preloading mends. */
#define NP_REMEDY_PRELOAD NP_FOLLOW "not_preloaded."

/* Begins each line that a numbered step has the reader type. */
#define NP_NEXT_LINE "\n   "

/* What preloading the library would do for a server that has not. */
typedef struct NpGains
{
	bool spreads_pool;
	bool pins_workers;
	bool huge_pages;
	bool any;
} NpGains;

extern uint64 np_page_tables_for(const NpFacts *facts, uint64 bytes);
extern bool np_page_tables_matter(const NpFacts *facts);
extern bool np_fell_back(const NpFacts *facts);
extern NpGains np_preload_gains(const NpFacts *facts);
extern bool np_has_fault(const NpFacts *facts, NpReason code);
extern const NpFeature *np_off_plan_fault(const NpFacts *facts);
extern const char *np_remedy_get_huge_pages(const NpFacts *facts);
extern const char *np_remedy_restart_larger(const NpFacts *facts,
											const char *statements);
extern const char *np_remedy_feature(const NpFacts *facts, const NpFeature *feature);
extern const char *np_remedy_place_pool(const NpFacts *facts);

/* rules*.c */

extern const NpRule np_rules_memory[];
extern const NpRule np_rules_system[];
extern const NpRule np_rules_homes[];

extern NpFindings np_rules_apply(const NpFacts *facts);

/* wrap.c */

extern const char *np_wrap_text(const char *text, int width, int encoding);
extern const char *np_wrap_hint(const char *hint, int width, int encoding);

/* summary.c */

#define NP_MAX_SUMMARY_ROWS 12

typedef struct NpSummaryRow
{
	const char *topic;
	const char *state;
	const char *text;
	const char *hint; /* or NULL */
} NpSummaryRow;

typedef struct NpSummary
{
	int count;
	NpSummaryRow rows[NP_MAX_SUMMARY_ROWS];
} NpSummary;

extern NpSummary np_summarize(const NpFacts *facts, const NpFindings *findings,
							  int encoding);

#endif
