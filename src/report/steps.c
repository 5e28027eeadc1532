/*
 * steps.c
 *	  Hints that take several steps, in an order that matters.
 *
 * Each step is a numbered sentence.  What is to be typed follows it, indented.
 * A setting is changed where it is set now, since a line elsewhere might lose.
 */
#include "postgres.h"

#include "report/report.h"

#define NEW_LINE "\n   "

/* Starts with no steps.  The hint is steps->text.data, in the current context. */
void
np_steps_init(NpSteps *steps)
{
	steps->count = 0;
	initStringInfo(&steps->text);
	for (int place = 0; place < NP_NUM_CONFIG_PLACES; place++)
		initStringInfo(&steps->lines[place]);
}

/* Adds the next step.  "lines" is what to type, or NULL. */
void
np_steps_add(NpSteps *steps, const char *instruction, const char *lines)
{
	if (steps->count++ > 0)
		appendStringInfoChar(&steps->text, '\n');
	appendStringInfo(&steps->text, "%d. %s", steps->count, instruction);
	if (lines != NULL)
		appendStringInfo(&steps->text, NEW_LINE "%s", lines);
}

/* In single quotes, by the rules of the place where it will be read. */
static const char *
quote(NpConfigPlace place, const char *value)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	if (place == NP_CONFIG_ALTER_SYSTEM && strchr(value, '\\') != NULL)
		appendStringInfoChar(&quoted, 'E');
	appendStringInfoChar(&quoted, '\'');
	for (const char *c = value; *c != '\0'; c++)
	{
		if (*c == '\'')
			appendStringInfoString(&quoted,
								   place == NP_CONFIG_COMMAND_LINE ? "'\\'" : "'");
		if (*c == '\\' && (place == NP_CONFIG_FILE || place == NP_CONFIG_ALTER_SYSTEM))
			appendStringInfoChar(&quoted, '\\');
		appendStringInfoChar(&quoted, *c);
	}
	appendStringInfoChar(&quoted, '\'');
	return quoted.data;
}

/* Notes a change for np_steps_write_settings().  The value must need no quotes. */
void
np_steps_set(NpSteps *steps, const NpNextSetting *setting, const char *value)
{
	StringInfo lines = &steps->lines[setting->place];

	if (lines->len > 0)
		appendStringInfoString(lines, NEW_LINE);
	if (setting->place == NP_CONFIG_FILE)
		appendStringInfo(lines, "%s = %s", setting->name, value);
	else if (setting->place == NP_CONFIG_ALTER_SYSTEM)
		appendStringInfo(lines, "ALTER SYSTEM SET %s = %s;", setting->name, value);
	else if (setting->place == NP_CONFIG_COMMAND_LINE)
		appendStringInfo(lines, "-c %s=%s", setting->name, value);
	else
		appendStringInfo(lines, "%s: %s", setting->name, value);
}

/*
 * Notes that one more library is to be preloaded.  It goes last, since some others
 * refuse to start unless they come first.
 */
void
np_steps_add_library(NpSteps *steps, const NpConfigFacts *config, const char *library)
{
	const NpNextSetting *setting = &config->libraries;
	StringInfoData list;

	initStringInfo(&list);

	/* ALTER SYSTEM would take one string for the name of one library. */
	if (setting->place == NP_CONFIG_ALTER_SYSTEM)
		for (int i = 0; i < config->nlibraries; i++)
			appendStringInfo(&list, "%s, ",
							 quote(setting->place, config->library_names[i]));
	else if (config->nlibraries > 0)
		library = psprintf("%s, %s", setting->value, library);
	appendStringInfoString(&list, quote(setting->place, library));
	np_steps_set(steps, setting, list.data);
}

/* Makes a step of the changes in each place.  Once, and config->file must be known. */
void
np_steps_write_settings(NpSteps *steps, const NpConfigFacts *config)
{
	const char *instructions[NP_NUM_CONFIG_PLACES] = {
		[NP_CONFIG_FILE] = psprintf("Add to the end of %s:", config->file),
		[NP_CONFIG_ALTER_SYSTEM] = "Run in psql:",
		[NP_CONFIG_COMMAND_LINE] = "Add to the end of the server's command line:",
		[NP_CONFIG_PATRONI] =
			"Put under postgresql.parameters, with patronictl edit-config:",
	};

	Assert(config->file != NULL);
	if (config->has_errors)
		np_steps_add(
			steps,
			"Correct the errors in the configuration files, or the server will "
			"not start again. The view pg_file_settings shows them.",
			NULL);
	for (int place = 0; place < NP_NUM_CONFIG_PLACES; place++)
		if (steps->lines[place].len > 0)
			np_steps_add(steps, instructions[place], steps->lines[place].data);
}
