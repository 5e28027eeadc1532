/*
 * lose_mapping.c
 *	  For LD_PRELOAD: moving a mapping over another fails in the worst way that
 *	  the kernel allows, with the target already gone.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *
mremap(void *source, size_t old_size, size_t size, int flags, ...)
{
	va_list args;

	if (!(flags & MREMAP_FIXED))
		return (void *) syscall(SYS_mremap, source, old_size, size, flags);
	va_start(args, flags);
	munmap(va_arg(args, void *), size);
	va_end(args);
	errno = ENOMEM;
	return MAP_FAILED;
}
