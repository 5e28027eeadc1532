/*
 * facts.c
 *	  Gathering what the rules of the advice may know.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "executor/spi.h"
#include "optimizer/cost.h"
#include "storage/pg_shmem.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "report/report.h"

/*
 * Few, since monitoring reads the advice all day.  Fewer where numa_maps must locate
 * them, which takes three times as long.
 */
#define BUFFER_SAMPLES (np_calls_locate_pages() ? 2048 : 768)

static void
gather_segment(NpSegmentFacts *segment)
{
	NpHugeShare share = np_transparent_share();
	bool turning =
		np_is_preloaded() && np_describe_transparent_huge_pages().code == NP_REASON_OK;

	/* A pool that is still nearly empty gives the sample too little to go by. */
	bool mostly_huge = share.resident > 0 ? 2 * share.huge >= share.resident : turning;

	*segment = (NpSegmentFacts){
		.size = np_segment.layout.size,
		.page_size = np_segment.page_size,
		.small_page_size = np_base_page_size(),
		.share = share,
		.huge = np_segment.hugetlb,
		.transparent = np_segment.transparent || mostly_huge,
		.turning_transparent = turning,
		.could_be_transparent = np_transparent_would_work(),
		.verdict = np_huge_verdict(),
	};
}

/*
 * An upper bound on how much shared memory grows for our state and our workers' slots.
 * A slot costs at most one process's share of what lies outside the buffer pool.
 */
static uint64
room_to_grow(void)
{
	uint64 rest = np_segment.layout.size - np_pool_size();

	return NP_MB + 8 * (uint64) NBuffers + NP_KB * MaxBackends +
		   NP_WORKER_SLOTS * rest / MaxBackends;
}

/* The free huge pages that no mapping has reserved. */
static uint64
unpromised_pages(const NpHugePool *pool)
{
	return pool->free - Min(pool->reserved, pool->free);
}

/* Fills in enlarge_pool and enlarge_limit. */
static void
gather_huge_page_room(NpSegmentFacts *segment)
{
	Size page_size = np_segment_huge_page_size();
	uint64 more;
	uint64 bytes;
	NpHugePool pool;
	NpCgroupShortfall shortfall;
	StringInfoData command;

	if (!np_huge_pool_read(NP_NO_NODE, page_size, &pool))
		return;
	more = np_divide_up(room_to_grow(), page_size);
	bytes =
		np_round_up(segment->size, page_size) + (segment->huge ? more * page_size : 0);
	if (np_cgroup_lacks_huge_pages(page_size, bytes, segment->huge, &shortfall))
		segment->enlarge_limit = pstrdup(shortfall.command);
	if (segment->huge && unpromised_pages(&pool) < more)
	{
		initStringInfo(&command);
		np_huge_pool_command(&command, NP_NO_NODE, page_size,
							 pool.total - unpromised_pages(&pool) + more);
		segment->enlarge_pool = command.data;
	}
}

/*
 * A column of pg_settings, which alone tells a setting's source in the same way on
 * every version.  NULL if it has no such setting, or hides it from this user.
 */
static const char *
look_up(const char *name, const char *column)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *query = psprintf(
		"SELECT %s FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) %s",
		column, quote_literal_cstr(name));
	const char *value = NULL;

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(query, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not read pg_settings");
	if (SPI_processed > 0)
		value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	if (value != NULL)
		value = MemoryContextStrdup(caller, value);
	SPI_finish();
	return value;
}

/* Does pg_settings give this as the setting's source? */
static bool
comes_from(const char *name, const char *source)
{
	const char *actual = look_up(name, "source");

	return actual != NULL && strcmp(actual, source) == 0;
}

/* The value at the next start.  NULL for a setting that is neither defined nor set. */
static const char *
next_value(const ConfigVariable *entries, const char *name)
{
	const char *value = look_up(name, "boot_val");

	if (comes_from(name, "command line"))
		return look_up(name, "setting");
	for (const ConfigVariable *entry = entries; entry != NULL; entry = entry->next)
		if (entry->name != NULL && pg_strcasecmp(entry->name, name) == 0)
			value = entry->value;
	return value;
}

/* Will the next start find this setting of ours off? */
static bool
will_be_off(const ConfigVariable *entries, const char *name)
{
	const char *value = next_value(entries, psprintf("numa_placement.%s", name));
	bool on;

	return value != NULL && parse_bool(value, &on) && !on;
}

/* ALTER SYSTEM would take a list in one string for the name of one library. */
static void
gather_libraries(NpConfigFacts *config, const char *list)
{
	List *names;
	ListCell *cell;

	config->has_errors |= !SplitDirectoriesString(pstrdup(list), ',', &names);
	config->libraries = "";
	foreach (cell, names)
	{
		const char *name = lfirst(cell);
		const char *slash = last_dir_separator(name);
		const char *file = slash != NULL ? slash + 1 : name;

		config->libraries =
			psprintf("%s%s, ", config->libraries, quote_literal_cstr(name));
		config->lists_extension |= strcmp(file, "numa_placement") == 0 ||
								   strcmp(file, "numa_placement.so") == 0;
	}
}

/*
 * The files may have changed since the start, and a hint that built on the running
 * values would undo that.  pg_file_settings is closed to pg_monitor, so this calls the
 * parser behind that view.
 */
static void
gather_config(NpConfigFacts *config)
{
	const char *file = look_up("config_file", "setting");
	ConfigVariable *entries = NULL;
	ConfigVariable *last = NULL;
	const char *value;

	config->visible = file != NULL;
	if (!config->visible)
		return;
	config->has_errors |=
		!ParseConfigFile(file, true, NULL, 0, 0, DEBUG3, &entries, &last);
	config->has_errors |= !ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, 0,
										   DEBUG3, &entries, &last);

	gather_libraries(config, next_value(entries, "shared_preload_libraries"));
	value = next_value(entries, "max_worker_processes");
	config->has_errors |= !parse_int(value, &config->next_workers, 0, NULL);
	config->disables_extension = will_be_off(entries, "enabled");
	config->disables_buffers = will_be_off(entries, "buffers");
	config->disables_huge_pages = will_be_off(entries, "transparent_huge_pages");
}

static void
gather_settings(NpSettingFacts *settings)
{
	*settings = (NpSettingFacts){
		.not_preloaded = !np_is_preloaded(),
		.standby = RecoveryInProgress(),
		.enabled = np_enabled,
		.nodes_listed = np_topology.nodes == NP_NODES_LIST,
		.buffers_off = np_buffers == NP_ARRANGE_OFF,
		.process_memory_interleave = np_process_memory == NP_PROCESS_MEMORY_INTERLEAVE,
		.huge_pages_off = huge_pages == HUGE_PAGES_OFF,
		.huge_pages_try = huge_pages == HUGE_PAGES_TRY,
		.huge_pages_chosen = !comes_from("huge_pages", "default"),
		.huge_page_size_chosen = huge_page_size != 0,
		.max_connections = MaxConnections,
		.max_worker_processes = max_worker_processes,
		.max_workers_per_gather = max_parallel_workers_per_gather,
	};
}

/* 0 if it cannot be read. */
static uint64
kernel_value(NpKernelValue which)
{
	uint64 value;

	return np_kernel_value_read(which, &value) ? value : 0;
}

/* The CPU time of the whole machine since boot, or 0 if it cannot be read. */
static double
busy_seconds(void)
{
	int ncpus = np_topology.machine.ncpus;
	NpCpuTime *times = palloc0(ncpus * sizeof(NpCpuTime));
	bool known = np_cpu_times_read(times, ncpus);
	double sum = 0;

	for (int cpu = 0; known && cpu < ncpus; cpu++)
		sum += times[cpu].busy_seconds;
	pfree(times);
	return sum;
}

static void
gather_kernel(NpKernelFacts *kernel)
{
	NpHugePool pool;
	NpPolicy policy;
	NpCgroupLimit limit;

	kernel->numa_balancing = kernel_value(NP_KERNEL_NUMA_BALANCING);
	kernel->balances_shared_memory = np_release_balances_shared_memory(np_release());
	kernel->balancing_faults = kernel_value(NP_KERNEL_BALANCING_FAULTS);
	kernel->balancing_moves = kernel_value(NP_KERNEL_BALANCING_MOVES);
	kernel->busy_seconds = busy_seconds();
	kernel->zone_reclaim_mode = kernel_value(NP_KERNEL_ZONE_RECLAIM_MODE);
	kernel->swappiness = kernel_value(NP_KERNEL_SWAPPINESS);
	kernel->page_tables = kernel_value(NP_KERNEL_PAGE_TABLES);
	kernel->has_free_huge_pages =
		np_huge_pool_read(NP_NO_NODE, np_segment_huge_page_size(), &pool) &&
		2 * unpromised_pages(&pool) * np_segment_huge_page_size() >=
			np_segment.layout.size;
	kernel->started_interleaved = np_policy_is_interleaving(&np_inherited_policy);
	kernel->runs_interleaved =
		np_policy_get(&policy) && np_policy_is_interleaving(&policy);
	kernel->can_move_shared_pages = np_can_move_shared_pages();
	kernel->can_place_pool = np_call_works(NP_CALL_MBIND) || np_placement_can_touch();
	kernel->can_set_masks = np_call_works(NP_CALL_SETAFFINITY);
	if (np_cgroup_memory_limit(&limit))
	{
		kernel->limit_counts_huge_pages = np_cgroup_charges_huge_pages();
		kernel->memory_limit = limit.bytes;
		kernel->memory_limit_file = pstrdup(limit.file);
	}
	for (NpCall call = 0; call < NP_NUM_CALLS; call++)
	{
		if (np_call_works(call) || (call == NP_CALL_MLOCK && !np_pgproc_small_pages))
			continue;
		if (kernel->refused == NULL)
			kernel->refusal_remedy = np_refusal_remedy(call);
		kernel->refused = kernel->refused == NULL ?
							  np_call_name(call) :
							  psprintf("%s, %s", kernel->refused, np_call_name(call));
	}
}

static void
gather_node_memory(NpNodeFacts *node)
{
	Size sizes[NP_MAX_HUGE_SIZES];
	int nsizes = np_huge_page_sizes(sizes);
	NpNodeMemory memory;
	NpHugePool pool;

	if (np_node_memory_read(node->id, &memory))
	{
		node->memory = memory.total;
		node->free = memory.free;
		node->file_cache = memory.file_cache;
	}
	for (int i = 0; i < nsizes; i++)
		if (np_huge_pool_read(node->id, sizes[i], &pool))
			node->huge_memory += pool.total * sizes[i];
}

/* Has the node CPUs in the cpuset, and is unused only because of the start's mask? */
static bool
is_outside_mask(const NpTopology *topology, int position)
{
	NpSet node = {{0}};
	NpSet cpus;

	np_set_add(&node, topology->machine.nodes[position].id);
	np_machine_cpus(&topology->machine, &node, &cpus);
	np_set_intersect(&cpus, &topology->cpuset_cpus);
	return topology->skip_reason[position] == NP_REASON_NO_ALLOWED_CPUS &&
		   !np_set_is_empty(&cpus);
}

/* The machine is read afresh, since without a monitor np_topology may be old. */
static void
gather_nodes(NpFacts *facts)
{
	NpTopology *topology = palloc(sizeof(NpTopology));

	np_topology_read(topology);
	for (int i = 0; i < topology->machine.nnodes; i++)
	{
		int id = topology->machine.nodes[i].id;

		if (np_is_preloaded())
		{
			facts->workers_pinned += np_stats_get(id, NP_WORKERS_PINNED);
			facts->workers_spilled += np_stats_get(id, NP_WORKERS_SPILLED);
			facts->local_blocks += np_stats_get(id, NP_BLOCKS_LOCAL);
			facts->remote_blocks += np_stats_get(id, NP_BLOCKS_REMOTE);
		}
		facts->kernel.nodes_outside_mask += is_outside_mask(topology, i);
		if (topology->skip_reason[i] == NP_REASON_OK)
		{
			NpNodeFacts *node = &facts->nodes[facts->nnodes++];

			node->id = id;
			node->socket = topology->machine.nodes[i].socket;
			node->cpus = topology->cpu_count[i];
			gather_node_memory(node);
		}
	}
	pfree(topology);
}

/* Also fills in each node's part, so the nodes must have been gathered. */
static void
gather_pool(NpFacts *facts)
{
	NpPoolFacts *pool = &facts->pool;
	NpSurvey *survey;
	NpPlan plan;

	np_current_plan_read(&plan);
	survey = np_survey_buffers(&plan, BUFFER_SAMPLES);
	pool->placed = plan.buffers != NP_ARRANGE_OFF;
	pool->by_touch = np_is_preloaded() ?
						 plan.layout.by_touch :
						 !np_call_works(NP_CALL_MBIND) && np_placement_can_touch();
	if (pool->placed && plan.nstripes > 0)
		pool->stripe_size = (uint64) plan.stripe_buffers * BLCKSZ;
	pool->homed = np_is_preloaded() && np_homes_are_in_use();
	pool->survey = np_survey_misplacement(survey, &plan);
	for (int id = 0; id < NP_NODE_LIMIT; id++)
		pool->used += survey->node[id].used * BLCKSZ;

	/* A buffer without a node is swapped out, or else the kernel would not say. */
	if (np_call_works(NP_CALL_MINCORE) && !np_segment.hugetlb)
		pool->swapped =
			Max(survey->nowhere.used - survey->nowhere.resident, 0) * BLCKSZ;
	pool->unlocated = survey->nowhere.used * BLCKSZ - pool->swapped;
	if (pool->swapped > 0)
		facts->kernel.memory_room = np_budget(false).bytes;

	for (int i = 0; i < facts->nnodes; i++)
	{
		NpNodeFacts *node = &facts->nodes[i];

		node->planned = np_plan_buffers_on(&plan, node->id) * BLCKSZ;
		node->resident = survey->node[node->id].resident * BLCKSZ;
		node->used = survey->node[node->id].used * BLCKSZ;
	}
	pfree(survey);
}

/* The pool must have been gathered. */
static void
gather_features(NpFacts *facts)
{
	StringInfoData reason;

	/* The monitor may not have noticed yet, and the status must agree with us. */
	if (np_misplacement_matters(&facts->pool.survey))
		np_off_plan_watch();

	initStringInfo(&reason);
	facts->last_slots_held = np_workers_holding_last_slots();
	np_status_read_features(facts->features);
	facts->status = np_status_sum_up(facts->features, &reason);
}

/* As np_facts_gather(), but only the facts of the segment, settings and kernel. */
NpFacts *
np_facts_gather_system(void)
{
	NpFacts *facts = palloc0(sizeof(NpFacts));

	np_segment_require();
	facts->pool.size = np_pool_size();
	gather_segment(&facts->segment);
	gather_huge_page_room(&facts->segment);
	gather_settings(&facts->settings);
	gather_kernel(&facts->kernel);
	return facts;
}

/*
 * Looks at the server and the machine, and changes neither.  The caller is in a
 * transaction, and has called np_report_begin().  The result is in the current memory
 * context.  Fails if the segment was not found.
 */
NpFacts *
np_facts_gather(NpCallTexts calls)
{
	NpFacts *facts = np_facts_gather_system();

	Assert(calls.rebalance != NULL && calls.stats_reset != NULL);
	facts->calls = calls;
	gather_nodes(facts);
	if (facts->nnodes > 1 && np_is_preloaded())
		facts->homes = np_home_facts_gather(BUFFER_SAMPLES);
	gather_pool(facts);
	if (np_is_preloaded())
		gather_features(facts);
	if (!np_is_preloaded() || facts->last_slots_held > 0 ||
		np_has_fault(facts, NP_REASON_NO_WORKER_SLOT) ||
		facts->features[NP_FEATURE_TRANSPARENT_HUGE_PAGES].code ==
			NP_REASON_NO_WORKER_SLOT)
		gather_config(&facts->config);
	return facts;
}
