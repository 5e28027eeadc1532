/*
 * fake_kernel.c
 *	  For LD_PRELOAD: shows a process another kernel, which a test can change at any
 *	  time.
 *
 * A file of /proc or /sys that also exists below the directory FAKE_KERNEL is read
 * there.  Beside it may stand FILE.errno, with the number of an error for each fopen(),
 * or FILE.once, which fails the next one with ENOENT and is removed.  The file
 * "collapse.errno" has an error for MADV_COLLAPSE.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COLLAPSE 25

typedef FILE *Open(const char *, const char *);

static const char *
fake_path(const char *path, const char *suffix, char buffer[PATH_MAX])
{
	snprintf(buffer, PATH_MAX, "%s%s%s", getenv("FAKE_KERNEL"), path, suffix);
	return buffer;
}

/* Sets errno and returns true, if this is to fail. */
static int
fails(const char *path)
{
	Open *real = dlsym(RTLD_NEXT, "fopen");
	char buffer[PATH_MAX];
	FILE *file = real(fake_path(path, ".errno", buffer), "r");
	int error = 0;

	if (file != NULL)
	{
		if (fscanf(file, "%d", &error) != 1)
			error = 0;
		fclose(file);
	}
	if (unlink(fake_path(path, ".once", buffer)) == 0)
		error = ENOENT;
	errno = error;
	return error != 0;
}

FILE *
fopen(const char *path, const char *mode)
{
	Open *real = dlsym(RTLD_NEXT, "fopen");
	char buffer[PATH_MAX];

	if (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/sys/", 5) != 0)
		return real(path, mode);
	if (fails(path))
		return NULL;
	return real(access(fake_path(path, "", buffer), F_OK) == 0 ? buffer : path, mode);
}

int
madvise(void *start, size_t size, int advice)
{
	if (advice == COLLAPSE && size > 0 && fails("/collapse"))
		return -1;
	return (int) syscall(SYS_madvise, start, size, advice);
}
