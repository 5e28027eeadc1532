/*
 * upset_mapping.c
 *	  For LD_PRELOAD: puts the segment at a chosen address, and makes calls fail.
 *
 *	UPSET_SHIFT=N	the segment starts N small pages past a multiple of 2 MB
 *	UPSET_STEP=N	the N-th mremap() of the process goes wrong, in this way:
 *	UPSET_HOW=		"refuse": it fails.  "lose": it fails with its target unmapped.
 *					"persist": so do all later ones.  "feign": it does nothing, and
 *					claims success
 *	UPSET_TARGET=1	instead of a step: the first one onto reserved huge pages
 *	UPSET_SLICES=1	small pages cannot be put where reserved huge ones are or were,
 *					as on POWER with the hash MMU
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

/* The mappings of reserved huge pages so far. */
static struct
{
	char *start;
	size_t size;
	int flags;
} huge[16];
static int nhuge;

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

/* The flags of the last such mapping that held the address, or 0. */
static int
huge_flags_at(const char *address)
{
	for (int i = nhuge - 1; i >= 0; i--)
		if (address >= huge[i].start && address < huge[i].start + huge[i].size)
			return huge[i].flags;
	return 0;
}

static void *
fail(int error)
{
	errno = error;
	return MAP_FAILED;
}

void *
mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (number("UPSET_SLICES") && !(flags & MAP_HUGETLB) && huge_flags_at(address))
	{
		if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))
			return fail(EBUSY);
		address = NULL;
	}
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
	address =
		(void *) syscall(SYS_mmap, address, size, protection, flags, (long) fd, offset);
	if (address != MAP_FAILED && (flags & MAP_HUGETLB) && nhuge < 16)
	{
		huge[nhuge].start = address;
		huge[nhuge].size = size;
		huge[nhuge++].flags = flags;
	}
	return address;
}

void *
mremap(void *source, size_t old_size, size_t size, int flags, ...)
{
	static long calls;
	static long step;
	void *target = NULL;
	va_list args;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		target = va_arg(args, void *);
	va_end(args);

	if (number("UPSET_SLICES") && huge_flags_at(target))
	{
		munmap(target, size);
		return fail(EBUSY);
	}

	calls++;
	if (step == 0 && number("UPSET_TARGET") &&
		(huge_flags_at(target) & (MAP_HUGETLB | MAP_NORESERVE)) == MAP_HUGETLB)
		step = calls;
	else if (step == 0)
		step = number("UPSET_STEP");
	if (step == 0 || calls < step || (calls > step && !how_is("persist")))
		return (void *) syscall(SYS_mremap, source, old_size, size, flags, target);
	if (how_is("feign"))
		return target;
	if (target != NULL && !how_is("refuse"))
		munmap(target, size);
	return fail(ENOMEM);
}

int
madvise(void *start, size_t size, int advice)
{
	return (int) syscall(SYS_madvise, start, size,
						 advice == COLLAPSE && number("UPSET_OLD") ? -1 : advice);
}
