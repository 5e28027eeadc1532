/*
 * config.c
 *	  What the next start would make of the configuration, and where that is set.
 *
 * The running values will not do for a hint that ends in a restart: the files may
 * have changed since, and a list that is built on the old one would undo that.
 */
#include "postgres.h"

#include <unistd.h>

#include "common/string.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "report/report.h"

/* Patroni keeps this in the data directory, and overwrites postgresql.conf. */
#define PATRONI_FILE "patroni.dynamic.json"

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

/* Has someone set this, if only to its default?  The caller is in a transaction. */
bool
np_config_was_set(const char *name)
{
	const char *source = look_up(name, "source");

	return source != NULL && strcmp(source, "default") != 0;
}

/* Of the entries of all files, the last one counts. */
static NpNextSetting
next_setting(const ConfigVariable *entries, const char *name)
{
	const char *source = look_up(name, "source");
	bool patroni = access(PATRONI_FILE, F_OK) == 0;
	NpConfigPlace usual = patroni ? NP_CONFIG_PATRONI : NP_CONFIG_FILE;
	NpNextSetting next = {name, look_up(name, "boot_val"), usual};

	if (source != NULL && strcmp(source, "command line") == 0)
		return (NpNextSetting){name, look_up(name, "setting"),
							   patroni ? NP_CONFIG_PATRONI : NP_CONFIG_COMMAND_LINE};

	for (const ConfigVariable *entry = entries; entry != NULL; entry = entry->next)
	{
		if (entry->name == NULL || pg_strcasecmp(entry->name, name) != 0)
			continue;
		next.value = entry->value;
		next.place = pg_str_endswith(entry->filename, "/" PG_AUTOCONF_FILENAME) ?
						 NP_CONFIG_ALTER_SYSTEM :
						 usual;
	}
	return next;
}

static void
split_libraries(NpConfigFacts *config)
{
	List *names;
	ListCell *cell;

	if (!SplitDirectoriesString(pstrdup(config->libraries.value), ',', &names))
		config->has_errors = true;
	config->library_names = palloc((list_length(names) + 1) * sizeof(char *));
	foreach (cell, names)
	{
		const char *name = lfirst(cell);
		const char *slash = last_dir_separator(name);
		const char *file = slash != NULL ? slash + 1 : name;

		config->library_names[config->nlibraries++] = name;
		config->lists_extension |= strcmp(file, "numa_placement") == 0 ||
								   strcmp(file, "numa_placement.so") == 0;
	}
}

/*
 * Reads the files, and applies nothing.  Leaves config->file NULL for a user who
 * may not see these settings.  The caller is in a transaction, and has zeroed the
 * structure.  Its texts are in the current memory context.
 */
void
np_config_gather(NpConfigFacts *config)
{
	ConfigVariable *entries = NULL;
	ConfigVariable *last = NULL;
	bool enabled;

	config->file = look_up("config_file", "setting");
	if (config->file == NULL)
		return;
	if (!ParseConfigFile(config->file, true, NULL, 0, 0, DEBUG3, &entries, &last))
		config->has_errors = true;
	if (!ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, 0, DEBUG3, &entries,
						 &last))
		config->has_errors = true;

	config->libraries = next_setting(entries, "shared_preload_libraries");
	config->workers = next_setting(entries, "max_worker_processes");
	config->enabled = next_setting(entries, "numa_placement.enabled");
	config->process_memory = next_setting(entries, "numa_placement.process_memory");
	config->transparent =
		next_setting(entries, "numa_placement.transparent_huge_pages");

	split_libraries(config);
	if (!parse_int(config->workers.value, &config->next_workers, 0, NULL))
		config->has_errors = true;
	config->disables_extension = config->enabled.value != NULL &&
								 parse_bool(config->enabled.value, &enabled) &&
								 !enabled;
}
