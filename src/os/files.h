/*
 * files.h
 *	  Reading /proc and /sys.  For use within src/os only.
 */
#ifndef NP_FILES_H
#define NP_FILES_H

#include "util/set.h"

/* Gets a line without its end, and returns whether it wants more.  Must not throw. */
typedef bool (*NpLineReader)(const char *line, void *arg);

typedef struct NpPath
{
	char text[MAXPGPATH];
} NpPath;

extern NpPath np_path(const char *format, ...) pg_attribute_printf(1, 2);
extern bool np_read_lines(const char *path, NpLineReader reader, void *arg);
extern bool np_read_line(const char *path, char *line, size_t size);
extern bool np_read_number(const char *path, uint64 *value);
extern bool np_read_fields(const char *path, int count, const char *const *keys,
						   uint64 *values);
extern bool np_read_field(const char *path, const char *key, uint64 *value);
extern bool np_read_list(const char *path, const char *key, int limit, NpSet *set);

#endif
