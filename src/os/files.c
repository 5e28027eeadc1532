/*
 * files.c
 *	  Reading /proc and /sys.
 *
 * These run in the postmaster, where an error is fatal.  So they go around
 * fd.c, which can raise one, and just return false.
 */
#include "postgres.h"

#include "os/os.h"

/* Formats a path, cut to MAXPGPATH.  It is returned by value, so nothing is freed. */
NpPath
np_path(const char *format, ...)
{
	NpPath path;
	va_list args;

	va_start(args, format);
	vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	return path;
}

/* Opens a file for np_lines_next().  np_lines_close() must always follow. */
NpLines
np_lines_open(const char *path)
{
	FILE *file = fopen(path, "re");

	return (NpLines){.file = file, .error = file == NULL ? errno : 0};
}

/*
 * Puts the next line, without its end, in lines->text.  False at the end or after an
 * error.  The kernel makes most of these files as they are read, so stopping early
 * pays.
 */
bool
np_lines_next(NpLines *lines)
{
	ssize_t length;

	if (lines->error != 0)
		return false;
	length = getline(&lines->text, &lines->size, lines->file);
	if (length <= 0)
		lines->error = feof(lines->file) ? 0 : errno;
	else if (lines->text[length - 1] != '\n')
		lines->error = EIO;
	else
		lines->text[length - 1] = '\0';
	return length > 0 && lines->error == 0;
}

/* False, with errno, if the file could not be opened or read, or ends in mid-line. */
bool
np_lines_close(NpLines *lines)
{
	free(lines->text);
	if (lines->file != NULL)
		(void) fclose(lines->file);
	if (lines->error != 0)
		errno = lines->error;
	return lines->error == 0;
}

/* Copies the first line, cut to fit.  If there is none, the copy is empty. */
bool
np_read_line(const char *path, char *line, size_t size)
{
	NpLines lines = np_lines_open(path);

	strlcpy(line, np_lines_next(&lines) ? lines.text : "", size);
	return np_lines_close(&lines);
}

/* The number that a file starts with; false if it does not, as with "max". */
bool
np_read_number(const char *path, uint64 *value)
{
	char line[32];

	return np_read_line(path, line, sizeof(line)) &&
		   np_parse_numbers(line, value, 1) == 1;
}

/* np_read_field() for fewer than 32 keys at once.  True if all were found. */
bool
np_read_fields(const char *path, int count, const char *const *keys, uint64 *values)
{
	NpLines lines = np_lines_open(path);
	uint32 missing =
		(1U << count) - 1; /* a bit for each key, since one may be repeated */

	memset(values, 0, count * sizeof(uint64));
	while (missing != 0 && np_lines_next(&lines))
		for (int i = 0; i < count; i++)
			if (np_parse_field(lines.text, keys[i], &values[i]))
				missing &= ~(1U << i);
	return np_lines_close(&lines) && missing == 0;
}

/* The number after a key, as np_parse_field() reads it; false if there is none. */
bool
np_read_field(const char *path, const char *key, uint64 *value)
{
	return np_read_fields(path, 1, &key, value);
}

/* The list that follows the key, or without a key the list on the first line. */
bool
np_read_list(const char *path, const char *key, int limit, NpSet *set)
{
	NpLines lines = np_lines_open(path);
	const char *list = NULL;
	NpListError error;
	bool found;

	while (list == NULL && np_lines_next(&lines))
		list = key != NULL ? np_parse_after_key(lines.text, key) : lines.text;
	found = list != NULL && np_parse_list(list, limit, set, &error);
	return np_lines_close(&lines) && found;
}
