/*
 * wrap.c
 *	  Breaking texts and hints into lines, since psql never does that between words.
 *
 * Widths are in bytes, and no character takes more columns than bytes.
 */
#include "postgres.h"

#include <ctype.h>

#include "mb/pg_wchar.h"

#include "report/report.h"

#define SHELL_BREAK " \\\n"

/* A text that is being filled with words. */
typedef struct Lines
{
	StringInfoData text;
	int width;
	int column; /* the length of the last line */
} Lines;

static void
put(Lines *lines, const char *bytes, int length)
{
	appendBinaryStringInfo(&lines->text, bytes, length);
	for (int i = 0; i < length; i++)
		lines->column = bytes[i] == '\n' ? 0 : lines->column + 1;
}

/* Puts a space, or else "line_break" if so many more bytes would not fit after one. */
static void
separate(Lines *lines, int length, const char *line_break)
{
	const char *gap = lines->column + 1 + length <= lines->width ? " " : line_break;

	if (lines->column > 0)
		put(lines, gap, (int) strlen(gap));
}

/* A word that is longer than a line is split after a dot or slash, or else anywhere. */
static void
put_prose(Lines *lines, const char *line, const char *line_break, int encoding)
{
	for (const char *next = line; *next != '\0'; next += strspn(next, " "))
	{
		const char *end = next + strcspn(next, " ");

		separate(lines, (int) (end - next), line_break);
		while (next < end)
		{
			int length = Min(pg_encoding_mblen(encoding, next), (int) (end - next));
			bool begins_part = next > line && strchr("./", next[-1]) != NULL;
			int needed = begins_part ? (int) strcspn(next, "./ ") + 1 : length;

			if (lines->column + Min(needed, end - next) > lines->width)
				put(lines, line_break, (int) strlen(line_break));
			put(lines, next, length);
			next += length;
		}
	}
}

/* Up to the first space outside quotes.  -1 if a quote is still open at the end. */
static int
token_length(const char *token)
{
	char quote = '\0';
	int length = 0;

	for (; token[length] != '\0' && (token[length] != ' ' || quote != '\0'); length++)
		if (token[length] == quote)
			quote = '\0';
		else if (quote == '\0' && strchr("'\"", token[length]) != NULL)
			quote = token[length];
	return quote == '\0' ? length : -1;
}

/* Breaks SQL or a shell command so that it still runs.  False if that cannot be done.
 */
static bool
put_command(Lines *lines, const char *line, int encoding)
{
	bool is_shell = islower((unsigned char) line[0]);
	const char *line_break = is_shell ? SHELL_BREAK : "\n";
	const char *comment = is_shell ? "# " : "-- ";
	int margin = (int) strlen(line_break) - 1;

	for (const char *next = line; *next != '\0'; next += strspn(next, " "))
	{
		int length = token_length(next);

		if (strncmp(next, comment, strlen(comment)) == 0)
		{
			if (lines->column + 1 + (int) strlen(next) > lines->width)
				put(lines, "\n", 1);
			put_prose(lines, next, psprintf("\n%s", comment), encoding);
			break;
		}
		if (length < 0 || length + margin > lines->width)
			return false;
		if (next > line && next[-2] == ';' && !is_shell)
			put(lines, "\n", 1);
		separate(lines, length + margin, line_break);
		put(lines, next, length);
		next += length;
	}
	return true;
}

/* SQL begins in capitals, and a shell command in small letters.  The rest is prose. */
static bool
is_command(const char *line)
{
	bool is_sentence =
		isupper((unsigned char) line[0]) && islower((unsigned char) line[1]);

	return isalpha((unsigned char) line[0]) && !is_sentence &&
		   line[strlen(line) - 1] != '.';
}

/* The text in lines of at most this width, palloc'd.  It has the given encoding. */
const char *
np_wrap_text(const char *text, int width, int encoding)
{
	Lines lines = {.width = width};

	initStringInfo(&lines.text);
	put_prose(&lines, text, "\n", encoding);
	return lines.text.data;
}

/*
 * The same for a finding's hint.  Commands begin at the margin, and still run as they
 * did.  NULL if one of them has a word that is too long for a line.
 */
const char *
np_wrap_hint(const char *hint, int width, int encoding)
{
	Lines lines = {.width = width};
	char *rest = pstrdup(hint);

	initStringInfo(&lines.text);
	while (rest != NULL)
	{
		char *line = strsep(&rest, "\n");
		bool is_step = isdigit((unsigned char) line[0]);

		line += strspn(line, " ");
		if (!is_command(line))
			put_prose(&lines, line, is_step ? "\n   " : "\n", encoding);
		else if (!put_command(&lines, line, encoding))
			return NULL;
		if (rest != NULL)
			put(&lines, "\n", 1);
	}
	return lines.text.data;
}
