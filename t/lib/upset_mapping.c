/*
 * upset_mapping.c
 *	  For LD_PRELOAD: puts the segment at a chosen address, and makes calls fail.
 *
 *	UPSET_SHIFT=N	the segment starts N small pages past a multiple of 2 MB
 *	UPSET_STEP=N	the N-th mremap() of the process goes wrong, in this way:
 *	UPSET_HOW=		"refuse": it fails.  "lose": it fails with its target unmapped.
 *					"persist": so do all later ones.  "feign": it does nothing, and
 *					claims success
 *	UPSET_OLD=1		madvise() knows no MADV_COLLAPSE, as before Linux 6.1
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE (2UL << 20)
#define COLLAPSE 25

static long
number(const char *name)
{
	return getenv(name) ? atol(getenv(name)) : 0;
}

static int
how_is(const char *word)
{
	return getenv("UPSET_HOW") && strcmp(getenv("UPSET_HOW"), word) == 0;
}

void *
mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (address == NULL && flags == (MAP_SHARED | MAP_ANONYMOUS) &&
		getenv("UPSET_SHIFT"))
	{
		size_t room = size + 2 * HUGE_PAGE;
		uintptr_t start = syscall(SYS_mmap, NULL, room, PROT_NONE,
								  MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);

		munmap((void *) start, room);
		address = (void *) (start + HUGE_PAGE - start % HUGE_PAGE +
							number("UPSET_SHIFT") * getpagesize() % HUGE_PAGE);
	}
	return (void *) syscall(SYS_mmap, address, size, protection, flags, (long) fd,
							offset);
}

void *
mremap(void *source, size_t old_size, size_t size, int flags, ...)
{
	static long calls;
	long step = number("UPSET_STEP");
	void *target = NULL;
	va_list args;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		target = va_arg(args, void *);
	va_end(args);

	if (++calls != step && !(calls > step && how_is("persist")))
		return (void *) syscall(SYS_mremap, source, old_size, size, flags, target);
	if (how_is("feign"))
		return target;
	if (target != NULL && !how_is("refuse"))
		munmap(target, size);
	errno = ENOMEM;
	return MAP_FAILED;
}

int
madvise(void *start, size_t size, int advice)
{
	return (int) syscall(SYS_madvise, start, size,
						 advice == COLLAPSE && number("UPSET_OLD") ? -1 : advice);
}
