/*
 * files.c
 *	  Reading /proc and /sys.
 *
 * These run in the postmaster, where an error is fatal.  So they go around
 * fd.c, which can raise one, and just return false.
 */
#include "postgres.h"

#include "os/os.h"

typedef struct LineSearch
{
	char *line;
	size_t size;
} LineSearch;

typedef struct FieldSearch
{
	int count;
	uint32 missing; /* a bit for each key, since a file may repeat one */
	const char *const *keys;
	uint64 *values;
} FieldSearch;

typedef struct ListSearch
{
	const char *key;
	int limit;
	NpSet *set;
	bool found;
} ListSearch;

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

/*
 * Gives the reader one line after another, until it has enough: the kernel makes
 * most of these files as they are read, so stopping early pays.  Returns false, with
 * errno, if the file cannot be opened or read, or breaks off within a line.
 */
bool
np_read_lines(const char *path, NpLineReader reader, void *arg)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	size_t size = 0;
	int error = 0;

	if (file == NULL)
		return false;
	for (;;)
	{
		ssize_t length = getline(&line, &size, file);

		if (length <= 0)
			error = feof(file) ? 0 : errno;
		else if (line[length - 1] != '\n')
			error = EIO;
		if (length <= 0 || error != 0)
			break;
		line[length - 1] = '\0';
		if (!reader(line, arg))
			break;
	}
	free(line);
	(void) fclose(file);
	if (error != 0)
		errno = error;
	return error == 0;
}

static bool
copy_line(const char *line, void *arg)
{
	LineSearch *search = arg;

	strlcpy(search->line, line, search->size);
	return false;
}

/* Copies the first line, cut to fit.  If there is none, the copy is empty. */
bool
np_read_line(const char *path, char *line, size_t size)
{
	LineSearch search = {line, size};

	line[0] = '\0';
	return np_read_lines(path, copy_line, &search);
}

/* The number that a file starts with; false if it does not, as with "max". */
bool
np_read_number(const char *path, uint64 *value)
{
	char line[32];

	return np_read_line(path, line, sizeof(line)) &&
		   np_parse_numbers(line, value, 1) == 1;
}

static bool
match_fields(const char *line, void *arg)
{
	FieldSearch *search = arg;

	for (int i = 0; i < search->count; i++)
		if (np_parse_field(line, search->keys[i], &search->values[i]))
			search->missing &= ~(1U << i);
	return search->missing != 0;
}

/* For fewer than 32 keys.  True if all were found. */
bool
np_read_fields(const char *path, int count, const char *const *keys, uint64 *values)
{
	FieldSearch search = {count, (1U << count) - 1, keys, values};

	memset(values, 0, count * sizeof(uint64));
	return np_read_lines(path, match_fields, &search) && search.missing == 0;
}

/* The number after a key, as np_parse_field() reads it; false if there is none. */
bool
np_read_field(const char *path, const char *key, uint64 *value)
{
	return np_read_fields(path, 1, &key, value);
}

static bool
match_list(const char *line, void *arg)
{
	ListSearch *search = arg;
	NpListError error;

	if (search->key != NULL && (line = np_parse_after_key(line, search->key)) == NULL)
		return true;
	search->found = np_parse_list(line, search->limit, search->set, &error);
	return false;
}

/* The list that follows the key, or without a key the list on the first line. */
bool
np_read_list(const char *path, const char *key, int limit, NpSet *set)
{
	ListSearch search = {key, limit, set, false};

	return np_read_lines(path, match_list, &search) && search.found;
}
