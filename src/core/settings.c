/*
 * settings.c
 *	  The numa_placement.* settings.
 *
 * Check hooks judge syntax only: parallel workers run them again, and one
 * configuration may serve machines with different nodes.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "core/core.h"

/* Enough to name every node singly, with a weight. */
#define MAX_LIST_LENGTH 16384

bool np_enabled = true;
int np_buffers = NP_ARRANGE_AUTO;
int np_pgproc = NP_ARRANGE_AUTO;
bool np_pgproc_small_pages = false;
int np_prefault = NP_MODE_AUTO;
int np_transparent_huge_pages = NP_MODE_AUTO;
int np_process_memory = NP_PROCESS_MEMORY_INHERIT;
int np_local_scans = NP_SCANS_AUTO;
int np_pin_workers = NP_PIN_WORKERS_AUTO;
int np_parallel_memory = NP_PARALLEL_MEMORY_AUTO;
int np_pin_backends = NP_MODE_OFF;
bool np_pin_backends_from_config = true;
bool np_settings_changed = true;

/* Without preloading nothing is defined, and all variables stay as they start. */
static char *nodes = "auto";
static char *weights = "auto";
static char *process_lists[NP_NUM_PROCESS_LISTS]; /* NULL at first */
static char *home_nodes = "";
static NpHomeSource home_source = NP_HOME_FROM_SERVER;

/* Why the configured value of "nodes" was rejected at start, if it was. */
static char nodes_problem[160];

static void (*memory_callback)(void);

/* clang-format off */
#define OFF_SPELLINGS(off) \
	{"off", off, false}, {"false", off, true}, {"no", off, true}, {"0", off, true}
#define ON_SPELLINGS(on) \
	{"on", on, false}, {"true", on, true}, {"yes", on, true}, {"1", on, true}

static const struct config_enum_entry mode_options[] = {
	{"auto", NP_MODE_AUTO, false}, ON_SPELLINGS(NP_MODE_ON), OFF_SPELLINGS(NP_MODE_OFF),
	{NULL, 0, false}
};
static const struct config_enum_entry arrangement_options[] = {
	{"auto", NP_ARRANGE_AUTO, false}, {"striped", NP_ARRANGE_STRIPED, false},
	{"interleave", NP_ARRANGE_INTERLEAVE, false}, OFF_SPELLINGS(NP_ARRANGE_OFF),
	{NULL, 0, false}
};
static const struct config_enum_entry process_memory_options[] = {
	{"inherit", NP_PROCESS_MEMORY_INHERIT, false}, {"local", NP_PROCESS_MEMORY_LOCAL, false},
	{"interleave", NP_PROCESS_MEMORY_INTERLEAVE, false}, {NULL, 0, false}
};
static const struct config_enum_entry local_scans_options[] = {
	{"auto", NP_SCANS_AUTO, false}, ON_SPELLINGS(NP_SCANS_ON),
	{"count", NP_SCANS_COUNT, false}, OFF_SPELLINGS(NP_SCANS_OFF),
	{NULL, 0, false}
};
static const struct config_enum_entry pin_workers_options[] = {
	{"auto", NP_PIN_WORKERS_AUTO, false}, ON_SPELLINGS(NP_PIN_WORKERS_ON),
	{"spread", NP_PIN_WORKERS_SPREAD, false}, OFF_SPELLINGS(NP_PIN_WORKERS_OFF),
	{NULL, 0, false}
};
static const struct config_enum_entry parallel_memory_options[] = {
	{"auto", NP_PARALLEL_MEMORY_AUTO, false}, {"local", NP_PARALLEL_MEMORY_LOCAL, false},
	{"interleave", NP_PARALLEL_MEMORY_INTERLEAVE, false}, {NULL, 0, false}
};
/* clang-format on */

static NpNodesKind
parse_nodes(const char *text, NpSet *listed, NpListError *error)
{
	np_set_clear(listed);
	if (np_list_is_word(text, "auto"))
		return NP_NODES_AUTO;
	if (np_list_is_word(text, "all"))
		return NP_NODES_ALL;
	if (!np_parse_list(text, NP_NODE_LIMIT, listed, error))
		return NP_NODES_INVALID;
	*error = (NpListError){"", "names no node"};
	return np_set_is_empty(listed) ? NP_NODES_INVALID : NP_NODES_LIST;
}

static NpWeightsKind
parse_weights(const char *text, NpWeightList *list, NpListError *error)
{
	np_set_clear(&list->named);
	if (np_list_is_word(text, "auto"))
		return NP_WEIGHTS_AUTO;
	if (np_list_is_word(text, "equal"))
		return NP_WEIGHTS_EQUAL;
	if (np_list_is_word(text, "memory"))
		return NP_WEIGHTS_MEMORY;
	if (!np_parse_weights(text, list, error))
		return NP_WEIGHTS_INVALID;
	*error = (NpListError){"", "names no node"};
	return np_set_is_empty(&list->named) ? NP_WEIGHTS_INVALID : NP_WEIGHTS_LIST;
}

static bool
has_sane_length(const char *text, NpListError *error)
{
	*error =
		(NpListError){"...", "is longer than " CppAsString2(MAX_LIST_LENGTH) " bytes"};
	return strnlen(text, MAX_LIST_LENGTH + 1) <= MAX_LIST_LENGTH;
}

/* Fails a check hook.  The server's own message would repeat a value however long. */
static bool
reject(const char *name, const NpListError *error, const char *valid)
{
	GUC_check_errmsg("invalid value for parameter \"numa_placement.%s\": \"%s\" %s",
					 name, error->part, error->problem);
	GUC_check_errhint("Use %s.", valid);
	return false;
}

static bool
check_nodes(char **value, void **extra, GucSource source)
{
	NpSet listed;
	NpListError error;

	if (has_sane_length(*value, &error) &&
		parse_nodes(*value, &listed, &error) != NP_NODES_INVALID)
		return true;

	/* The server will go on with the default, which must not be acted on. */
	if (process_shared_preload_libraries_in_progress)
		snprintf(nodes_problem, sizeof(nodes_problem), "\"%s\" %s", error.part,
				 error.problem);
	return reject("nodes", &error, "auto, all, or a list such as 0,2-3");
}

static bool
check_weights(char **value, void **extra, GucSource source)
{
	NpWeightList list;
	NpListError error;

	return (has_sane_length(*value, &error) &&
			parse_weights(*value, &list, &error) != NP_WEIGHTS_INVALID) ||
		   reject("weights", &error, "auto, equal, memory, or a list such as 0:3,1:1");
}

static bool
check_list(const char *name, const char *value)
{
	NpSet listed;
	NpListError error;

	return (has_sane_length(value, &error) &&
			np_parse_list(value, NP_NODE_LIMIT, &listed, &error)) ||
		   reject(
			   name, &error,
			   strcmp(name, "home_nodes") == 0 ?
				   "an empty string, or a list such as 0,2-3, or auto for the whole server" :
				   "an empty string, or a list such as 0,2-3");
}

static bool
check_recovery_nodes(char **value, void **extra, GucSource source)
{
	return check_list("recovery_nodes", *value);
}

static bool
check_background_nodes(char **value, void **extra, GucSource source)
{
	return check_list("background_nodes", *value);
}

/* Each has a check hook of its own, since a hook is not told the setting's name. */
const NpProcessListSetting np_process_lists[NP_NUM_PROCESS_LISTS] = {
	[NP_RECOVERY_NODES] =
		{"recovery_nodes", "recovery runs",
		 "Sets the nodes on which the startup process and WAL receiver run.", NULL,
		 check_recovery_nodes},
	[NP_BACKGROUND_NODES] =
		{"background_nodes", "background processes run",
		 "Sets the nodes on which the server's background processes run.",
		 "These are the checkpointer, the writers, the archiver, autovacuum, WAL senders and I/O workers.",
		 check_background_nodes},
};

static bool
check_home_nodes(char **value, void **extra, GucSource source)
{
	NpHomeSource *kind;

	if (!np_list_is_word(*value, "auto") && !check_list("home_nodes", *value))
		return false;
	if (np_list_is_word(*value, "auto") && source >= PGC_S_GLOBAL)
	{
		GUC_check_errmsg(
			"numa_placement.home_nodes can be \"auto\" only for the whole server");
		GUC_check_errhint(
			"Use ALTER SYSTEM or postgresql.conf. A database, role or session takes a list such as 0,2-3.");
		return false;
	}
	kind = guc_malloc(LOG, sizeof(NpHomeSource));
	if (kind == NULL)
		return false;
	*kind = source < PGC_S_GLOBAL		  ? NP_HOME_FROM_SERVER :
			source <= PGC_S_DATABASE_USER ? NP_HOME_FROM_CATALOG :
											NP_HOME_FROM_SESSION;
	*extra = kind;
	return true;
}

/*
 * Accepts any value, and notes for the assign hook whether it is the configuration's.
 */
static bool
check_pin_backends(int *value, void **extra, GucSource source)
{
	bool *from_config = guc_malloc(LOG, sizeof(bool));

	if (from_config == NULL)
		return false;
	*from_config = source <= PGC_S_FILE;
	*extra = from_config;
	return true;
}

static void
assign_enum(int value, void *extra)
{
	np_settings_changed = true;
}

static void
assign_list(const char *value, void *extra)
{
	np_settings_changed = true;
}

static void
assign_home_nodes(const char *value, void *extra)
{
	home_source = *(NpHomeSource *) extra;
	np_settings_changed = true;
}

static void
assign_pin_backends(int value, void *extra)
{
	np_pin_backends_from_config = *(bool *) extra;
	np_settings_changed = true;
}

/*
 * The postmaster and the auxiliary processes run no statements, so this is
 * their only chance to change their memory policy.  The callback needs the new
 * value, which the server would store only after the hook.
 */
static void
memory_setting_changed(void)
{
	np_settings_changed = true;
	if (memory_callback != NULL)
		memory_callback();
}

static void
assign_enabled(bool value, void *extra)
{
	np_enabled = value;
	memory_setting_changed();
}

static void
assign_process_memory(int value, void *extra)
{
	np_process_memory = value;
	memory_setting_changed();
}

static void
define_memory_settings(void)
{
	DefineCustomStringVariable(
		"numa_placement.nodes", "Sets the NUMA nodes that the server uses.",
		"A list also confines every server process to those nodes.", &nodes, "auto",
		PGC_POSTMASTER, 0, check_nodes, NULL, NULL);
	DefineCustomStringVariable(
		"numa_placement.weights", "Sets each node's share of the buffer pool.", NULL,
		&weights, "auto", PGC_SIGHUP, 0, check_weights, assign_list, NULL);
	DefineCustomEnumVariable("numa_placement.buffers",
							 "Sets how the buffer pool is spread over the nodes.", NULL,
							 &np_buffers, NP_ARRANGE_AUTO, arrangement_options,
							 PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("numa_placement.pgproc",
							 "Sets how the PGPROC array is spread over the nodes.",
							 NULL, &np_pgproc, NP_ARRANGE_AUTO, arrangement_options,
							 PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"numa_placement.pgproc_small_pages",
		"Backs the PGPROC array with locked small pages when huge pages are in use.",
		NULL, &np_pgproc_small_pages, false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"numa_placement.transparent_huge_pages",
		"Puts the buffer pool on transparent huge pages as it fills.", NULL,
		&np_transparent_huge_pages, NP_MODE_AUTO, mode_options, PGC_POSTMASTER, 0, NULL,
		NULL, NULL);
	DefineCustomEnumVariable("numa_placement.prefault",
							 "Allocates shared memory in the background after start.",
							 NULL, &np_prefault, NP_MODE_AUTO, mode_options,
							 PGC_POSTMASTER, 0, NULL, NULL, NULL);
}

static void
define_process_settings(void)
{
	DefineCustomEnumVariable(
		"numa_placement.process_memory",
		"Sets the policy for private memory and for the file cache that a process fills.",
		NULL, &np_process_memory, NP_PROCESS_MEMORY_INHERIT, process_memory_options,
		PGC_SIGHUP, 0, NULL, assign_process_memory, NULL);
	DefineCustomEnumVariable(
		"numa_placement.local_scans",
		"Lets each process of a parallel scan read the buffers on its own node.",
		"\"count\" only counts local and remote blocks, for comparison.",
		&np_local_scans, NP_SCANS_AUTO, local_scans_options, PGC_USERSET, 0, NULL, NULL,
		NULL);
	DefineCustomEnumVariable(
		"numa_placement.pin_workers",
		"Runs parallel workers on their leader's node, or spreads them over the nodes.",
		NULL, &np_pin_workers, NP_PIN_WORKERS_AUTO, pin_workers_options, PGC_USERSET, 0,
		NULL, assign_enum, NULL);
	DefineCustomEnumVariable("numa_placement.parallel_memory",
							 "Sets where a parallel hash table is allocated.", NULL,
							 &np_parallel_memory, NP_PARALLEL_MEMORY_AUTO,
							 parallel_memory_options, PGC_USERSET, 0, NULL, assign_enum,
							 NULL);
	DefineCustomEnumVariable(
		"numa_placement.pin_backends", "Runs a backend on the node of its PGPROC.",
		"This is experimental.", &np_pin_backends, NP_MODE_OFF, mode_options, PGC_SUSET,
		0, check_pin_backends, assign_pin_backends, NULL);
	for (NpProcessList which = 0; which < NP_NUM_PROCESS_LISTS; which++)
	{
		const NpProcessListSetting *list = &np_process_lists[which];

		DefineCustomStringVariable(psprintf("numa_placement.%s", list->name),
								   list->short_description, list->long_description,
								   &process_lists[which], "", PGC_SIGHUP, 0,
								   list->check, assign_list, NULL);
	}
	DefineCustomStringVariable(
		"numa_placement.home_nodes", "Sets the nodes on which sessions prefer to run.",
		"The buffers that they read follow. For the whole server, auto assigns homes by the load.",
		&home_nodes, "", PGC_SUSET, 0, check_home_nodes, assign_home_nodes, NULL);
}

/* From _PG_init(), and only while preloading.  Reserves the prefix too. */
void
np_settings_define(void)
{
	Assert(process_shared_preload_libraries_in_progress);
	DefineCustomBoolVariable("numa_placement.enabled",
							 "Places shared memory and processes on NUMA nodes.",
							 "Reports work either way.", &np_enabled, true, PGC_SIGHUP,
							 0, NULL, assign_enabled, NULL);
	define_memory_settings();
	define_process_settings();
	MarkGUCPrefixReserved("numa_placement");
}

/*
 * Has the callback run when enabled or process_memory is assigned.  It must not fail.
 */
void
np_settings_on_memory_change(void (*callback)(void))
{
	memory_callback = callback;
}

/* The kind of value that "nodes" has.  Gives the nodes of a list, and else none. */
NpNodesKind
np_setting_nodes(NpSet *listed)
{
	NpListError error;
	NpNodesKind value = parse_nodes(nodes, listed, &error);

	return nodes_problem[0] != '\0' ? NP_NODES_INVALID : value;
}

/* Why the value is NP_NODES_INVALID: the bad item, and what is wrong with it. */
const char *
np_setting_nodes_problem(void)
{
	return nodes_problem;
}

/* The kind of value that "weights" has, never an invalid one.  Gives a list. */
NpWeightsKind
np_setting_weights(NpWeightList *list)
{
	NpListError error;

	return parse_weights(weights, list, &error);
}

/* Gives the nodes that are listed for a kind of process; false if there are none. */
bool
np_setting_process_nodes(NpProcessList which, NpSet *listed)
{
	const char *text = process_lists[which] != NULL ? process_lists[which] : "";
	NpListError error;

	return np_parse_list(text, NP_NODE_LIMIT, listed, &error) &&
		   !np_set_is_empty(listed);
}

/* Are nodes listed for any kind of process? */
bool
np_setting_lists_processes(void)
{
	NpSet listed;

	for (NpProcessList which = 0; which < NP_NUM_PROCESS_LISTS; which++)
		if (np_setting_process_nodes(which, &listed))
			return true;
	return false;
}

/*
 * Gives the nodes of this process's home_nodes, which may be none, and says who set it.
 */
NpHomeSource
np_setting_home_nodes(NpSet *listed)
{
	NpListError error;

	(void) np_parse_list(home_nodes, NP_NODE_LIMIT, listed, &error);
	return home_source;
}

/* Is this process's home_nodes "auto"?  Then it lists no nodes. */
bool
np_setting_homes_are_auto(void)
{
	return np_list_is_word(home_nodes, "auto");
}

static uint32
hash_text(const char *text)
{
	return hash_bytes((const unsigned char *) text, (int) strlen(text));
}

/* A hash of the reloadable settings that concern the server as a whole. */
uint32
np_settings_fingerprint(void)
{
	uint32 hash = hash_combine(hash_text(weights), np_enabled);

	for (int which = 0; which < NP_NUM_PROCESS_LISTS; which++)
		hash = hash_combine(hash, hash_text(process_lists[which]));
	return hash;
}
