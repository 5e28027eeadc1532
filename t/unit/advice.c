/*
 * advice.c
 *	  Each rule of the advice: when it fires, when not, and each branch of its hint.
 *
 * A test starts from a healthy server, and changes one fact after another.
 */
#include "postgres.h"

#include <sanitizer/lsan_interface.h>

#include "mb/pg_wchar.h"

#include "report/report.h"
#include "unit.h"

#define RESTART "Restart the server."
#define THEN_RESTART "-- then restart the server"
#define ENABLE "ALTER SYSTEM SET numa_placement.enabled = on; "
#define READERS                                                                           \
	"Run backups and other large readers under numactl --interleave=all. To drop one of " \
	"their files from the cache, run: dd if=FILE iflag=nocache count=0."
#define NO_HARM                                                                        \
	"SELECT numa.numa_placement_stats_reset(); -- clears this notice; no harm was done"
#define AS_ROOT "Run as root, and put the same value wherever it is set at boot:\n   "
#define STOP "Stop the server, to free the memory that it holds.\n"
#define RESERVE "1. " STOP "2. " AS_ROOT "reserve\n3. Start the server."
#define STANDBYS "1. If this server has standbys, do the same on them first.\n"
#define IN_PSQL                                                                        \
	"Run in psql, or set the same values in Patroni or on the command line if "        \
	"the server is configured there:\n   "
#define PRELOAD "Follow the hint of not_preloaded."
#define REBALANCE "SELECT * FROM numa.numa_rebalance();"

/* The only finding has this name, a text with this in it, and just this hint. */
#define FINDS(name, text, hint) CHECK(finds_only((name), (text), (hint)))
#define SILENT() CHECK(apply().count == 0)

static NpFacts facts;
static NpNodeFacts *const first = &facts.nodes[0];
static NpNodeFacts *const second = &facts.nodes[1];

/* Nodes 0 and 2 have 1000 MB each, and share a full pool of 400 MB. */
static void
start_healthy(void)
{
	facts = (NpFacts){
		.nnodes = 2,
		.pool = {.size = 400 * NP_MB,
				 .placed = true,
				 .used = 400 * NP_MB,
				 .survey = {.pool_size = 400 * NP_MB,
							.resident = 400 * NP_MB,
							.page_size = 4 * NP_KB,
							.sample_size = 200 * NP_KB}},
		.segment = {.size = 420 * NP_MB,
					.page_size = 4 * NP_KB,
					.small_page_size = 4 * NP_KB,
					.verdict = {NP_REASON_TOO_FEW_PAGES, "it fell back", "reserve"}},
		.kernel = {.can_move_shared_pages = true,
				   .can_place_pool = true,
				   .can_set_masks = true},
		.settings = {.enabled = true,
					 .huge_pages_try = true,
					 .max_connections = 100,
					 .max_worker_processes = 8,
					 .max_workers_per_gather = 2},
		.config = {.visible = true, .libraries = "", .next_workers = 8},
		.calls = {"numa.numa_rebalance()", "numa.numa_placement_stats_reset()"},
	};
	for (int i = 0; i < 2; i++)
		facts.nodes[i] = (NpNodeFacts){.id = 2 * i,
									   .cpus = 4,
									   .memory = 1000 * NP_MB,
									   .free = 600 * NP_MB,
									   .planned = 200 * NP_MB,
									   .resident = 200 * NP_MB,
									   .used = 200 * NP_MB};
}

/* The summary of the last facts to which the rules were applied. */
static NpSummary summary;

/* The longest line of the text, or else the width so far. */
static size_t
widen(size_t width, const char *text)
{
	for (; text != NULL && *text != '\0'; text += strspn(text, "\n"))
	{
		width = Max(width, strcspn(text, "\n"));
		text += strcspn(text, "\n");
	}
	return width;
}

/* Whatever the facts, psql needs at most 100 columns, and a next step comes last. */
static void
check_summary(const NpFindings *findings)
{
	size_t widths[] = {strlen("topic"), strlen("state"), strlen("summary"),
					   strlen("hint")};
	const NpSummaryRow *last = &summary.rows[summary.count - 1];

	for (const NpSummaryRow *row = summary.rows; row <= last; row++)
	{
		const char *cells[] = {row->topic, row->state, row->text, row->hint};

		for (size_t i = 0; i < lengthof(cells); i++)
			widths[i] = widen(widths[i], cells[i]);
	}
	CHECK(widths[0] + widths[1] + widths[2] + widths[3] + 11 <= 100);
	CHECK(strcmp(last->topic, "next") == 0);
	CHECK((last->hint != NULL) == (findings->count > 0 || facts.status.notable));
}

/* The rules leave their memory to a context, and here there is none. */
static NpFindings
apply(void)
{
	NpFindings findings;

	__lsan_disable();
	findings = np_rules_apply(&facts);
	summary = np_summarize(&facts, &findings, PG_UTF8);
	__lsan_enable();
	check_summary(&findings);
	for (int i = 0; i < findings.count; i++)
		printf("%s: %s\n\t%s\n", findings.items[i].rule->name, findings.items[i].text,
			   findings.items[i].hint);
	CHECK(fflush(stdout) == 0);
	return findings;
}

static bool
finds_only(const char *name, const char *text, const char *hint)
{
	NpFindings findings = apply();

	return findings.count == 1 && strcmp(findings.items[0].rule->name, name) == 0 &&
		   strstr(findings.items[0].text, text) != NULL &&
		   strcmp(findings.items[0].hint, hint) == 0;
}

static void
set_feature(NpFeatureId id, NpState state, NpReason code, const char *hint)
{
	facts.features[id] =
		(NpFeature){.state = state, .code = code, .reason = "it is amiss"};
	strlcpy(facts.features[id].hint, hint, sizeof(facts.features[id].hint));
}

static void
use_buffers(uint64 first_mb, uint64 second_mb)
{
	first->used = first_mb * NP_MB;
	second->used = second_mb * NP_MB;
	facts.pool.used = first->used + second->used;
}

static void
use_huge_pages(NpReason code, const char *command)
{
	facts.segment.huge = true;
	facts.segment.verdict = (NpHugeVerdict){code, "the reason", command};
}

static void
lopsided_pool(void)
{
	start_healthy();
	SILENT();
	use_buffers(125, 275); /* within 15 points and the sample's noise */
	SILENT();
	use_buffers(120, 280);
	FINDS("lopsided_pool",
		  "node 2 holds 70% of the 400 MB of buffers in use, and its fair share is 50%",
		  REBALANCE);
	facts.pool.stripe_size = 8 * NP_MB;
	SILENT();
	facts.pool.stripe_size = 0;
	facts.pool.survey.page_size = 8 * NP_MB;
	SILENT();

	start_healthy();
	use_buffers(63, 0);
	SILENT();
	use_buffers(64, 0);
	FINDS("lopsided_pool", "node 0 holds 100% of the 64 MB", REBALANCE);
	facts.nnodes = 1;
	SILENT();
}

static void
fair_shares(void)
{
	start_healthy();
	use_buffers(300, 100);
	first->planned = 300 * NP_MB;
	second->planned = 100 * NP_MB;
	SILENT();
	facts.pool.placed = false;
	FINDS("lopsided_pool", "fair share is 50%", RESTART);
	first->memory *= 3;
	SILENT();
	use_buffers(200, 200); /* a small node may still have an equal share */
	SILENT();

	start_healthy();
	facts.nnodes = 4;
	facts.nodes[2] = facts.nodes[3] = *second;
	facts.pool.placed = false;
	use_buffers(190, 210);
	facts.nodes[2].used = facts.nodes[3].used = 0;
	FINDS("lopsided_pool", "node 2 holds 53%", RESTART); /* the worse of two */
}

static void
misplaced_buffers(void)
{
	NpMisplacement *survey = &facts.pool.survey;

	start_healthy();
	survey->misplaced = 20 * NP_MB;
	SILENT();
	survey->misplaced = 21 * NP_MB;
	use_buffers(400, 0);
	set_feature(NP_FEATURE_REBALANCE, NP_PARTIAL, NP_REASON_OFF_PLAN,
				NP_HINT_REBALANCE);
	FINDS("misplaced_buffers", "it is amiss", REBALANCE);

	/* Where a rebalance would not do, the feature knows what would. */
	set_feature(NP_FEATURE_REBALANCE, NP_PARTIAL, NP_REASON_OFF_PLAN, "Make room.");
	FINDS("misplaced_buffers", "it is amiss", "Make room.");

	CHECK(!np_misplacement_matters(
		&(NpMisplacement){20 * NP_MB, 3 * NP_MB, 4096, 8192, 32 * NP_MB}));
	CHECK(np_misplacement_matters(
		&(NpMisplacement){20 * NP_MB, 4 * NP_MB, 4096, 8192, 32 * NP_MB}));
	CHECK(!np_misplacement_matters(
		&(NpMisplacement){15 * NP_MB, 15 * NP_MB, 4096, 8192, 200 * NP_GB}));
	CHECK(np_misplacement_matters(
		&(NpMisplacement){16 * NP_MB, 16 * NP_MB, 4096, 8192, 200 * NP_GB}));
	CHECK(!np_misplacement_matters(
		&(NpMisplacement){8 * NP_GB, 2 * NP_GB, NP_GB, 8192, 200 * NP_GB}));
	CHECK(np_misplacement_matters(
		&(NpMisplacement){8 * NP_GB, 3 * NP_GB, NP_GB, 8192, 200 * NP_GB}));
	CHECK(!np_misplacement_matters(
		&(NpMisplacement){NP_GB, 900 * NP_MB, 4096, 100 * NP_MB, 200 * NP_GB}));
	CHECK(np_misplacement_matters(
		&(NpMisplacement){NP_GB, NP_GB, 4096, 100 * NP_MB, 200 * NP_GB}));
}

static void
ways_to_place_the_pool(void)
{
	start_healthy();
	use_buffers(400, 0);
	facts.kernel.can_move_shared_pages = false;
	FINDS("lopsided_pool", "",
		  RESTART " With CAP_SYS_NICE, numa_rebalance() does it online.");
	facts.pool.placed = false;
	FINDS("lopsided_pool", "", RESTART);
	strlcpy(facts.status.hint, "Allow mbind.", sizeof(facts.status.hint));
	FINDS("lopsided_pool", "", "Allow mbind.");
	facts.settings.buffers_off = true;
	FINDS("lopsided_pool", "",
		  "ALTER SYSTEM SET numa_placement.buffers = auto; " THEN_RESTART);
	facts.settings.enabled = false;
	FINDS("lopsided_pool", "",
		  ENABLE "ALTER SYSTEM SET numa_placement.buffers = auto; " THEN_RESTART);
	facts.settings.buffers_off = false;
	FINDS("lopsided_pool", "", ENABLE THEN_RESTART);
}

static void
huge_pages_fell_back(void)
{
	start_healthy();
	facts.kernel.has_free_huge_pages = true;
	FINDS("huge_pages_fell_back", "it fell back", RESERVE);
	facts.kernel.has_free_huge_pages = false;
	facts.settings.huge_pages_chosen = true;
	facts.segment.verdict.command = NULL;
	FINDS("huge_pages_fell_back", "it fell back", RESTART);
	facts.segment.verdict.code = NP_REASON_UNSUPPORTED_SIZE;
	SILENT();
	facts.settings.huge_page_size_chosen = true;
	FINDS("huge_pages_fell_back", "",
		  "ALTER SYSTEM SET huge_page_size = 0; " THEN_RESTART);
	facts.settings.huge_pages_try = false;
	SILENT();
	facts.settings.huge_pages_try = true;
	use_huge_pages(NP_REASON_OK, NULL);
	SILENT();
}

static void
huge_pool_short(void)
{
	start_healthy();
	use_huge_pages(NP_REASON_HUGE_POOL_SHORT, "add");
	set_feature(NP_FEATURE_WEIGHTS, NP_PARTIAL, NP_REASON_HUGE_POOL_SHORT, "");
	FINDS("huge_pool_short", "the reason", "add # then restart the server");
}

static void
cgroup_limits(void)
{
	start_healthy();
	facts.kernel.memory_limit_file = "/a b/memory.max";
	facts.kernel.memory_limit = 420 * NP_MB;
	SILENT();
	facts.kernel.memory_limit = 419 * NP_MB;
	set_feature(NP_FEATURE_PREFAULT, NP_PARTIAL, NP_REASON_CGROUP_LIMIT, "");
	FINDS("cgroup_memory_limit", "takes 420 MB, but /a b/memory.max allows only 419 MB",
		  "echo 880803840 > \"/a b/memory.max\" # or lower shared_buffers");
	facts.kernel.memory_limit_file = "/a/memory.high";
	FINDS("cgroup_memory_limit", "swap or be throttled",
		  "echo 880803840 > \"/a/memory.high\" # or lower shared_buffers");
	facts.kernel.memory_limit_file = "hierarchical_memory_limit of /a/memory.stat";
	FINDS("cgroup_memory_limit", "swap or be killed",
		  "Raise the limit on the cgroup that holds this container to 840 MB, "
		  "or lower shared_buffers.");
	use_huge_pages(NP_REASON_CGROUP_LIMIT, "raise");
	FINDS("cgroup_huge_page_limit", "the reason", "raise");

	start_healthy();
	use_huge_pages(NP_REASON_OK, NULL);
	facts.kernel.memory_limit_file = "/memory.max";
	facts.kernel.memory_limit = 419 * NP_MB;
	SILENT();
	facts.kernel.limit_counts_huge_pages = true;
	FINDS("cgroup_memory_limit", "takes 420 MB",
		  "echo 880803840 > \"/memory.max\" # or lower shared_buffers");
}

static void
large_page_tables(void)
{
	start_healthy();
	facts.settings.max_connections = 10000;
	SILENT();
	facts.pool.size = 512 * NP_MB;
	facts.settings.max_connections = 1023;
	SILENT();
	facts.settings.max_connections = 1024;
	FINDS(
		"large_page_tables",
		"1024 kB of page tables, or 1024 MB at max_connections; the machine has an unknown amount",
		RESERVE);
	facts.segment.could_be_transparent = true;
	FINDS("large_page_tables", "",
		  "ALTER SYSTEM SET numa_placement.transparent_huge_pages = on; " THEN_RESTART);
	facts.segment.could_be_transparent = false;

	/* Transparent huge pages do, unless reserved ones lie idle. */
	facts.segment.transparent = facts.settings.huge_pages_chosen = true;
	SILENT();
	facts.kernel.has_free_huge_pages = true;
	FINDS("huge_pages_fell_back", "", RESERVE);
	facts.segment.transparent = false;

	facts.settings.huge_pages_try = false;
	facts.settings.huge_pages_off = true;
	facts.kernel.page_tables = 10 * NP_GB;
	FINDS("large_page_tables", "has 10 GB of them",
		  "1. Run in psql:\n   ALTER SYSTEM SET huge_pages = try;\n2. " STOP
		  "3. " AS_ROOT "reserve\n4. Start the server.");
	facts.segment.verdict.command = NULL;
	FINDS("large_page_tables", "",
		  "1. Run in psql:\n   ALTER SYSTEM SET huge_pages = try;\n2. " RESTART);
	facts.segment.transparent = true;
	SILENT();
	facts.segment.transparent = false;
	facts.segment.verdict.code = NP_REASON_UNSUPPORTED_SIZE;
	SILENT();
}

static void
large_pools_on_small_pages(void)
{
	start_healthy();
	first->planned = second->planned = NP_GB / 2;
	facts.pool.size = NP_GB - BLCKSZ;
	facts.segment.could_be_transparent = true;
	SILENT();
	facts.pool.size = NP_GB;
	facts.settings.enabled = false;
	FINDS("large_page_tables", "2048 kB of page tables, or 200 MB at",
		  ENABLE
		  "ALTER SYSTEM SET numa_placement.transparent_huge_pages = on; " THEN_RESTART);
	facts.settings.enabled = true;
	facts.segment.could_be_transparent = false;
	set_feature(NP_FEATURE_TRANSPARENT_HUGE_PAGES, NP_INACTIVE,
				NP_REASON_NO_WORKER_SLOT, "");
	FINDS("large_page_tables", "",
		  STANDBYS "2. " IN_PSQL
				   "ALTER SYSTEM SET max_worker_processes = 11;\n3. " RESTART);
	set_feature(NP_FEATURE_TRANSPARENT_HUGE_PAGES, NP_INACTIVE,
				NP_REASON_RESTART_NEEDED, RESTART);
	FINDS("large_page_tables", "", RESTART);

	/* The filler is behind a quick warm-up. */
	facts.segment.turning_transparent = facts.settings.huge_pages_chosen = true;
	SILENT();
}

static void
node_low_on_memory(void)
{
	const char *not_the_pool =
		"numastat -m # the buffer pool is not the cause; this shows what is";

	start_healthy();
	first->free = first->file_cache = 50 * NP_MB;
	SILENT();
	first->file_cache = 0;
	FINDS(
		"node_low_on_memory",
		"node 0 has 50 MB of 1000 MB free or in the file cache, while another node has room; it holds 200 MB",
		"ALTER SYSTEM SET numa_placement.weights = '0:24,2:77'; " THEN_RESTART);
	facts.pool.placed = false;
	FINDS("node_low_on_memory", "", RESTART);
	facts.pool.placed = true;
	facts.settings.enabled = false;
	FINDS("node_low_on_memory", "", ENABLE THEN_RESTART);
	facts.settings.enabled = true;
	first->resident = 270 * NP_MB;
	FINDS("node_low_on_memory", "", REBALANCE);
	first->resident = 99 * NP_MB;
	FINDS("node_low_on_memory", "", not_the_pool);
	first->resident = 200 * NP_MB;
	use_huge_pages(NP_REASON_OK, NULL);
	FINDS("node_low_on_memory", "", not_the_pool);
}

static void
full_nodes(void)
{
	start_healthy();
	first->free = 50 * NP_MB;
	second->free = 300 * NP_MB; /* no room there either */
	SILENT();
	second->memory = 400 * NP_MB; /* much of a small node is still too little */
	SILENT();
	second->free = 301 * NP_MB;
	CHECK(apply().count == 1);
	first->huge_memory = 500 * NP_MB;
	SILENT();
	*first = (NpNodeFacts){.planned = 200 * NP_MB}; /* its memory could not be read */
	SILENT();
}

static void
node_full_of_file_cache(void)
{
	start_healthy();
	second->free = 99 * NP_MB;
	second->file_cache = 500 * NP_MB;
	SILENT();
	second->file_cache = 501 * NP_MB;
	FINDS("node_full_of_file_cache", "takes 501 MB of node 2 and leaves 99 MB free",
		  READERS
		  " If the server's own reads fill the node, numa_placement.process_memory "
		  "= interleave spreads them, and its private memory too.");
	facts.kernel.runs_interleaved = true;
	FINDS("node_full_of_file_cache", "", READERS);
	first->free = 200 * NP_MB;
	first->file_cache = 400 * NP_MB;
	SILENT();
}

static void
inherited_interleave(void)
{
	start_healthy();
	facts.kernel.runs_interleaved = true;
	SILENT();
	facts.kernel.started_interleaved = true;
	FINDS(
		"inherited_interleave", "private memory",
		"ALTER SYSTEM SET numa_placement.process_memory = local; SELECT pg_reload_conf();");
	facts.settings.enabled = false;
	FINDS(
		"inherited_interleave", "",
		"ALTER SYSTEM SET numa_placement.process_memory = local; " ENABLE THEN_RESTART);
	facts.settings.process_memory_interleave = true;
	SILENT();
	facts.settings.process_memory_interleave = false;
	facts.nnodes = 1;
	SILENT();
	facts.nnodes = 2;
	facts.kernel.runs_interleaved = false;
	SILENT();
}

static void
numa_balancing(void)
{
	start_healthy();
	facts.kernel.numa_balancing = 1;
	facts.kernel.balancing_faults = 7000;
	facts.kernel.balancing_moves = 2999;
	SILENT(); /* the CPU time is not known */
	facts.kernel.busy_seconds = 10;
	SILENT();
	facts.kernel.balancing_moves = 3000;
	FINDS("numa_balancing", "took 700 page faults and moved 300 pages",
		  "sysctl -w kernel.numa_balancing=0");
	facts.kernel.numa_balancing = 2;
	SILENT();
	facts.kernel.numa_balancing = 3;
	FINDS("numa_balancing", "leaves the buffer pool alone",
		  "sysctl -w kernel.numa_balancing=2");
	facts.kernel.numa_balancing = 1;
	facts.pool.placed = false;
	facts.kernel.balances_shared_memory = NP_NO;
	FINDS("numa_balancing", "leaves the buffer pool alone",
		  "sysctl -w kernel.numa_balancing=0");
	facts.kernel.balances_shared_memory = NP_PERHAPS;
	FINDS("numa_balancing", "memory, and perhaps the buffer pool",
		  "sysctl -w kernel.numa_balancing=0 # once the pool is placed");
	facts.kernel.balances_shared_memory = NP_YES;
	FINDS("numa_balancing", "memory and the buffer pool",
		  "sysctl -w kernel.numa_balancing=0 # once the pool is placed");
	use_huge_pages(NP_REASON_OK, NULL);
	FINDS("numa_balancing", "leaves the buffer pool alone",
		  "sysctl -w kernel.numa_balancing=0");
	facts.nnodes = 1;
	SILENT();
}

static void
zone_reclaim_mode(void)
{
	start_healthy();
	facts.kernel.zone_reclaim_mode = 4;
	FINDS("zone_reclaim_mode", "is 4: ", "sysctl -w vm.zone_reclaim_mode=0");
	facts.nnodes = 1;
	SILENT();
}

static void
refused_calls(void)
{
	const char *allow = "Allow them.";

	start_healthy();
	facts.kernel.refusal_remedy = allow;
	facts.kernel.refused = "mbind, mincore";
	FINDS("refused_calls", "cannot use mbind, mincore", allow);
	facts.pool.by_touch = true;
	SILENT();
	facts.pool.by_touch = false;
	facts.nnodes = 1;
	set_feature(NP_FEATURE_BUFFERS, NP_INACTIVE, NP_REASON_CALL_REFUSED, "");
	SILENT();
	set_feature(NP_FEATURE_BUFFERS, NP_FAILED, NP_REASON_CALL_REFUSED, "");
	FINDS("refused_calls", "", allow);
	set_feature(NP_FEATURE_BUFFERS, NP_FAILED, NP_REASON_LIBNUMA_MISSING,
				"Install it.");
	FINDS("refused_calls", "", allow);
}

static void
workers_spill(void)
{
	start_healthy();
	facts.settings.max_workers_per_gather = 8;
	facts.workers_spilled = 49;
	SILENT();
	facts.workers_spilled = facts.workers_pinned = 50;
	SILENT();
	facts.workers_pinned = 49;
	FINDS("workers_spill", "50 of 99 parallel workers ran unpinned; a group can have 9",
		  NO_HARM);
	facts.settings.max_workers_per_gather =
		7; /* it fits, so the machine was just busy */
	SILENT();
	facts.settings.max_workers_per_gather = 8;
	facts.settings.enabled = false;
	SILENT();
}

static void
placement_incomplete(void)
{
	start_healthy();
	set_feature(NP_FEATURE_WEIGHTS, NP_ACTIVE, NP_REASON_UNEQUAL_SHARES, "");
	SILENT();
	set_feature(NP_FEATURE_WEIGHTS, NP_PARTIAL, NP_REASON_OFF_PLAN, NP_HINT_REBALANCE);
	FINDS("placement_incomplete", "it is amiss", REBALANCE);
	set_feature(NP_FEATURE_WEIGHTS, NP_PARTIAL, NP_REASON_HUGE_POOL_SHORT, "Unused.");
	FINDS("placement_incomplete", "", RESERVE);
	set_feature(NP_FEATURE_WEIGHTS, NP_PARTIAL, NP_REASON_NO_WEIGHT, "Correct it.");
	facts.features[NP_FEATURE_PGPROC] = facts.features[NP_FEATURE_WEIGHTS];
	FINDS("placement_incomplete", "", "Correct it."); /* once for both */
	set_feature(NP_FEATURE_PGPROC, NP_PARTIAL, NP_REASON_RESTART_NEEDED, RESTART);
	facts.features[NP_FEATURE_PGPROC].reason[0] = 'I'; /* another text */
	CHECK(apply().count == 2);
	facts.settings.enabled = false;
	SILENT();
}

static void
huge_pages_in_a_safe_order(void)
{
	start_healthy();
	facts.kernel.has_free_huge_pages = true;
	facts.segment.enlarge_limit = "raise";
	SILENT(); /* they are not for this cgroup */
	facts.settings.huge_pages_chosen = true;
	FINDS("huge_pages_fell_back", "", RESERVE);
	facts.segment.verdict.code = NP_REASON_WRONG_MEMORY_TYPE;
	FINDS("huge_pages_fell_back", "",
		  "ALTER SYSTEM SET shared_memory_type = mmap; " THEN_RESTART);

	facts.segment.verdict.code = NP_REASON_TOO_FEW_PAGES;
	set_feature(NP_FEATURE_MONITOR, NP_FAILED, NP_REASON_NO_WORKER_SLOT, "Raise it.");
	CHECK(strstr(apply().items[0].hint, "hint of placement_incomplete first") != NULL);
	use_huge_pages(NP_REASON_OK, NULL);
	facts.segment.enlarge_pool = "add";
	FINDS("placement_incomplete", "",
		  STANDBYS "2. " AS_ROOT "raise\n3. " AS_ROOT "add\n4. " IN_PSQL
				   "ALTER SYSTEM SET max_worker_processes = 11;\n5. " RESTART);
	facts.config.visible = false;
	FINDS("placement_incomplete", "", "Raise it.");
}

static void
pool_exceeds_nodes(void)
{
	start_healthy();
	facts.segment.transparent = true;
	facts.pool.size = 2000 * NP_MB;
	first->planned = second->planned = 1000 * NP_MB;
	SILENT();
	second->huge_memory = 200 * NP_MB;
	facts.pool.survey.misplaced = 200 * NP_MB; /* which no rebalance would mend */
	FINDS("pool_exceeds_nodes",
		  "2000 MB, but the nodes that the server can use have only 1800 MB",
		  "ALTER SYSTEM SET shared_buffers = '900MB'; " THEN_RESTART);
	facts.pool.survey.misplaced = 0;
	facts.settings.nodes_listed = true;
	FINDS("pool_exceeds_nodes", "the nodes in numa_placement.nodes have",
		  "ALTER SYSTEM SET shared_buffers = '900MB'; -- or add nodes to "
		  "numa_placement.nodes; then restart the server");
	facts.settings.enabled = false;
	SILENT();
	facts.settings.enabled = true;
	first->memory = 0; /* it could not be read */
	SILENT();
}

static void
pool_swapped_out(void)
{
	start_healthy();
	use_buffers(180, 180);
	facts.kernel.swappiness = 60;
	facts.kernel.memory_room = 40 * NP_MB;
	facts.pool.swapped = 39 * NP_MB;
	SILENT();
	facts.pool.swapped = 40 * NP_MB;
	FINDS(
		"pool_swapped_out", "40 MB of the 400 MB of buffers in use",
		"sysctl -w vm.swappiness=1 # there is room, and buffers come back as they are used");
	facts.kernel.swappiness = 0;
	CHECK(strstr(apply().items[0].hint, "There is room again") != NULL);
	facts.kernel.memory_room = 0;
	FINDS(
		"pool_swapped_out", "",
		"ALTER SYSTEM SET shared_buffers = '270MB'; -- or give the server more memory; "
		"then restart the server");
	use_buffers(10, 10);
	CHECK(strstr(apply().items[0].hint, "'200MB'") != NULL);
	facts.pool.survey.sample_size = 5 * NP_MB;
	SILENT();
}

static void
confined_to_one_node(void)
{
	start_healthy();
	facts.kernel.nodes_outside_mask = 3;
	SILENT();
	facts.nnodes = 1;
	FINDS("confined_to_one_node", "to node 0, one of 4",
		  "Start the server without that mask: look for taskset, numactl or systemd's "
		  "CPUAffinity. If it is meant, set numa_placement.nodes = '0' and restart.");
}

static void
start_without_preloading(void)
{
	start_healthy();
	facts.settings.not_preloaded = true;
	facts.pool.placed = false;
	facts.segment.could_be_transparent = true;
}

static void
gains_of_preloading(void)
{
	NpFindings findings;

	start_without_preloading();
	FINDS("not_preloaded",
		  "would spread the buffer pool over 2 nodes, and keep parallel",
		  STANDBYS "2. " IN_PSQL
				   "ALTER SYSTEM SET shared_preload_libraries = 'numa_placement';\n"
				   "   ALTER SYSTEM SET max_worker_processes = 11;\n3. " RESTART);
	use_buffers(400, 0);
	facts.kernel.started_interleaved = facts.kernel.runs_interleaved = true;
	facts.kernel.numa_balancing = facts.kernel.balancing_faults = 1001;
	facts.kernel.busy_seconds = 1;
	findings = apply();
	CHECK(findings.count == 4 && strcmp(findings.items[0].hint, PRELOAD) == 0 &&
		  strcmp(findings.items[1].hint, PRELOAD) == 0);
	CHECK(strstr(findings.items[3].hint, "numa_placement.process_memory = local") !=
		  NULL);

	start_without_preloading();
	facts.kernel.can_place_pool = false;
	CHECK(strstr(apply().items[0].text, "it would keep parallel") != NULL);
	facts.kernel.can_set_masks = false;
	SILENT();

	start_without_preloading();
	facts.nnodes = 1;
	first->memory = 4 * NP_GB;
	first->free = 3 * NP_GB;
	SILENT();
	facts.pool.size = NP_GB;
	CHECK(strstr(apply().items[1].text, "it would put the 1024 MB of buffers on") !=
		  NULL);
	CHECK(strstr(apply().items[1].hint, "transparent_huge_pages") == NULL);
	facts.config.disables_huge_pages = true;
	CHECK(strstr(apply().items[1].hint, "transparent_huge_pages = on") != NULL);
	facts.config.disables_huge_pages = facts.settings.huge_pages_try = false;
	facts.settings.huge_pages_off = facts.kernel.has_free_huge_pages = true;
	CHECK(strstr(apply().items[1].hint, "transparent_huge_pages = on") != NULL);
	facts.settings.huge_pages_off = false;
	facts.settings.huge_pages_try = true;
	FINDS("huge_pages_fell_back", "", RESERVE);
	facts.kernel.has_free_huge_pages = facts.segment.could_be_transparent = false;
	FINDS("large_page_tables", "", RESERVE);
}

static void
lines_to_add(void)
{
	start_without_preloading();
	facts.config.libraries = "'a', 'b', ";
	CHECK(strstr(apply().items[0].hint, " = 'a', 'b', 'numa_placement';") != NULL);

	facts.config.disables_buffers = true;
	CHECK(strstr(apply().items[0].hint, "SYSTEM SET numa_placement.buffers = auto") !=
		  NULL);
	facts.config.disables_buffers = false;

	facts.config.lists_extension = true;
	facts.config.next_workers = 11;
	FINDS("not_preloaded", "", STANDBYS "2. " RESTART);
	facts.config.has_errors = true;
	CHECK(strstr(apply().items[0].hint, "2. Correct the errors") != NULL);
}

static void
worst_first(void)
{
	static const NpRule expected[] = {
		{"cgroup_memory_limit", .severity = NP_SEVERITY_CRITICAL},
		{"placement_incomplete", .severity = NP_SEVERITY_WARNING},
		{"zone_reclaim_mode", .severity = NP_SEVERITY_WARNING},
		{"large_page_tables", .severity = NP_SEVERITY_NOTICE},
	};
	NpFindings findings;

	start_healthy();
	facts.pool.size = 512 * NP_MB;
	facts.settings.max_connections = 1024;
	facts.kernel.zone_reclaim_mode = 1;
	facts.kernel.memory_limit_file = "/memory.max";
	set_feature(NP_FEATURE_WEIGHTS, NP_PARTIAL, NP_REASON_NO_WEIGHT, "");
	findings = apply();
	CHECK(findings.count == lengthof(expected));
	for (int i = 0; i < findings.count; i++)
		CHECK(findings.items[i].rule->severity == expected[i].severity &&
			  strcmp(findings.items[i].rule->name, expected[i].name) == 0);
}

/* Has the summary a row that reads "topic|state|text", were it on one line? */
static bool
shows(const char *expected)
{
	bool found = false;
	char line[1024];

	(void) apply();
	for (const NpSummaryRow *row = summary.rows; row < summary.rows + summary.count;
		 row++)
	{
		snprintf(line, sizeof(line), "%s|%s|%s", row->topic, row->state, row->text);
		for (char *c = line; (c = strchr(c, '\n')) != NULL;)
			*c = ' ';
		puts(line);
		found |= strcmp(line, expected) == 0;
	}
	CHECK(fflush(stdout) == 0);
	return found;
}

static void
summary_of_gains(void)
{
	start_healthy();
	set_feature(NP_FEATURE_BUFFERS, NP_ACTIVE, NP_REASON_OK, "");
	CHECK(shows("balance|active|2 nodes hold 50% each of the 400 MB in use"));
	CHECK(shows("page tables|inactive|up to 800 kB needed per connection"));
	CHECK(shows("next|ok|nothing needs doing"));
	use_buffers(300, 100);
	facts.pool.homed = true;
	CHECK(shows(
		"balance|active|2 nodes hold 25% to 75% each of the 400 MB in use, by their homes"));
	use_buffers(3, 1);
	CHECK(shows(
		"balance|active|2 nodes hold 25% to 75% each of the 4096 kB in use, too little to judge by"));
	facts.pool.unlocated = 400 * NP_MB;
	CHECK(shows("balance|active|the kernel does not tell where buffers are"));

	facts.segment.transparent = true;
	CHECK(shows("page tables|active|no saving is measured yet"));
	facts.segment.share = (NpHugeShare){400 * NP_MB, 399 * NP_MB};
	facts.kernel.page_tables = 20 * NP_MB;
	CHECK(shows(
		"huge pages|active|99% of the pool's 400 MB in memory is on transparent ones"));
	CHECK(shows(
		"page tables|active|up to 798 kB saved per connection; the machine has 20 MB now"));

	set_feature(NP_FEATURE_LOCAL_SCANS, NP_ACTIVE, NP_REASON_OK, "");
	facts.local_blocks = 900;
	facts.remote_blocks = 100;
	CHECK(shows("local scans|active|90% of 1000 blocks were read on their own node"));

	set_feature(NP_FEATURE_HOME_NODES, NP_ACTIVE, NP_REASON_OK, "");
	set_feature(NP_FEATURE_HOME_BUFFERS, NP_PARTIAL, NP_REASON_HOME_FULL, "Add nodes.");
	CHECK(shows("homes|partial|it is amiss"));
	facts.homes = (NpHomeFacts){
		.located = 100 * NP_MB, .at_home = 70 * NP_MB, .processes = 8, .away = 2};
	CHECK(shows(
		"homes|partial|70% of 100 MB of buffers are at home; 2 of 8 processes have spilled"));
}

static void
summary_of_steps(void)
{
	start_without_preloading();
	use_buffers(400, 0);
	CHECK(shows(
		"balance|possible|2 nodes hold 0% to 100% each of the 400 MB in use; preloading would spread them evenly"));
	CHECK(summary.count == 7); /* lopsided_pool only refers to the lines to add */

	facts.kernel.zone_reclaim_mode = facts.kernel.numa_balancing = 1;
	facts.kernel.busy_seconds = 1;
	facts.kernel.balancing_faults = 1001;
	facts.kernel.refused = "mincore";
	facts.kernel.refusal_remedy = "Allow it.";
	facts.kernel.memory_limit_file =
		"/sys/fs/cgroup/system.slice/postgresql.service/memory.max";
	CHECK(shows("next|notice|preload numa_placement"));
	CHECK(shows("next|notice|there are more findings") && summary.count == 11);
	CHECK(strcmp(summary.rows[6].state, "critical") == 0 &&
		  strcmp(summary.rows[6].hint, "numa_placement_advice has the commands.") == 0);

	start_healthy();
	facts.status =
		(NpFeature){.notable = true, .reason = "no load", .hint = "Show it."};
	CHECK(shows("next|notice|see the status"));
}

static bool
wraps(const char *hint, const char *expected)
{
	const char *wrapped;

	__lsan_disable();
	wrapped = np_wrap_hint(hint, 16, PG_UTF8);
	__lsan_enable();
	puts(wrapped != NULL ? wrapped : "NULL");
	CHECK(fflush(stdout) == 0);
	return wrapped != NULL ? strcmp(wrapped, expected) == 0 : expected[0] == '\0';
}

static void
wrapped_hints(void)
{
	CHECK(wraps("Take the runtime's, or Filter=mbind",
				"Take the\nruntime's, or\nFilter=mbind"));
	CHECK(wraps("1. Run all of these in psql:\n   SET a = 'b c d e f';\n2. Go.",
				"1. Run all of\n   these in\n   psql:\nSET a =\n'b c d e f';\n2. Go."));
	CHECK(wraps("SELECT 1; -- it's one of many comments",
				"SELECT 1;\n-- it's one of\n-- many comments"));
	CHECK(wraps("echo 12345 > \"/a b/c\" # ok", "echo 12345 > \\\n\"/a b/c\" # ok"));
	CHECK(wraps("SET a; SET b;", "SET a;\nSET b;"));
	CHECK(wraps("f() is no command here.", "f() is no\ncommand here."));
	CHECK(wraps("See abcdefghijklmno\xc3\xa9.", "See\nabcdefghijklmno\n\xc3\xa9."));
	CHECK(wraps("See prefix.long_setting.", "See\nprefix.\nlong_setting."));
	CHECK(wraps("echo /abcdefghijklmnop", ""));
	CHECK(wraps("DROP \"a\nb\";", ""));
}

const Test advice_tests[] = {
	{"advice: a lopsided pool", lopsided_pool, 1},
	{"advice: a fair share follows the plan, or the nodes' sizes", fair_shares, 1},
	{"advice: misplaced buffers, and how many matter", misplaced_buffers, 1},
	{"advice: the ways to place the pool", ways_to_place_the_pool, 1},
	{"advice: huge pages that were wanted", huge_pages_fell_back, 1},
	{"advice: a node that is short of huge pages", huge_pool_short, 1},
	{"advice: a cgroup's limits", cgroup_limits, 1},
	{"advice: large page tables", large_page_tables, 1},
	{"advice: a large pool on small pages", large_pools_on_small_pages, 1},
	{"advice: the ways to relieve a full node", node_low_on_memory, 1},
	{"advice: a full node counts only if another has room", full_nodes, 1},
	{"advice: a node full of file cache", node_full_of_file_cache, 1},
	{"advice: an inherited interleave policy", inherited_interleave, 1},
	{"advice: NUMA balancing", numa_balancing, 1},
	{"advice: zone reclaim", zone_reclaim_mode, 1},
	{"advice: refused calls", refused_calls, 1},
	{"advice: workers that spill", workers_spill, 1},
	{"advice: other features that are amiss", placement_incomplete, 1},
	{"advice: huge pages are reserved in a safe order", huge_pages_in_a_safe_order, 1},
	{"advice: a pool that is larger than its nodes", pool_exceeds_nodes, 1},
	{"advice: a pool that is swapped out", pool_swapped_out, 1},
	{"advice: a mask that leaves one node", confined_to_one_node, 1},
	{"advice: what preloading would gain", gains_of_preloading, 1},
	{"advice: the lines to add", lines_to_add, 1},
	{"advice: the worst comes first", worst_first, 1},
	{"summary: what is measured", summary_of_gains, 1},
	{"summary: the next steps", summary_of_steps, 1},
	{"summary: commands still run when they are wrapped", wrapped_hints, 1},
	{NULL},
};
