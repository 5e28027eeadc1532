/*
 * rotate.c
 *	  Shifting a part of a shared mapping against the object that it shows.
 *
 * The pages that fall off one end come round to the other.  So the range shows
 * the same pages as before, each at one address, and nothing new is allocated or
 * charged.  Rotated by two pages:
 *
 *		address	 0 1 2 3 4 5 6 7
 *		before	 a b c d e f g h
 *		after	 c d e f g h a b
 */
#include "postgres.h"

#include <sys/mman.h>

#include "os/mappings.h"
#include "os/rotate.h"

/* A run of addresses, and the pages that it is to show; both from the range's start. */
typedef struct Piece
{
	Size address;
	Size pages;
	Size size;
} Piece;

static bool
move_mapping(char *source, char *target, Size size)
{
	return mremap(source, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) !=
		   MAP_FAILED;
}

/* In doubt, yes: restoring what is there does no harm, and a hole would. */
static bool
is_unmapped(char *start, Size size)
{
	void *probe =
		mmap(start, size, PROT_NONE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	if (probe == MAP_FAILED)
		return errno != EEXIST;
	np_mapping_drop(probe, size);
	return true;
}

/*
 * Gives a piece its own pages back, or else new ones with the same contents.
 *
 * This is the one error that we may raise in the postmaster.  It takes a kernel
 * that refuses three mappings in a row, of a size that it has just granted.
 * Going on would give buffers no memory, or the same memory to two.
 */
static void
restore(char *start, char *original, const Piece *piece, bool keep_contents)
{
	char *target = start + piece->address;
	char *source = original + piece->address;
	char *alias = np_mapping_alias(source, piece->size);

	/* The alias itself may have fallen into the hole, and then it is just right. */
	if (alias == target || (alias != NULL && move_mapping(alias, target, piece->size)))
		return;
	if (alias != NULL)
		np_mapping_drop(alias, piece->size);

	if (mmap(target, piece->size, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		ereport(FATAL, (errmsg("numa_placement: could not restore shared memory: %m"),
						errhint("Set numa_placement.transparent_huge_pages to off.")));
	if (keep_contents)
		memcpy(target, source, piece->size);
}

/* Maps the pieces in turn.  If one fails, puts back what has been disturbed. */
static bool
map_pieces(char *start, char *original, const Piece *pieces, int count,
		   bool keep_contents)
{
	for (int i = 0; i < count; i++)
	{
		char *target = start + pieces[i].address;
		char *alias = np_mapping_alias(original + pieces[i].pages, pieces[i].size);
		int failure;

		if (alias != NULL && move_mapping(alias, target, pieces[i].size))
			continue;

		/* The kernel may have unmapped the target before it failed. */
		failure = errno;
		if (alias != NULL)
			np_mapping_drop(alias, pieces[i].size);
		if (is_unmapped(target, pieces[i].size))
			restore(start, original, &pieces[i], keep_contents);
		while (i-- > 0)
			restore(start, original, &pieces[i], keep_contents);
		errno = failure;
		return false;
	}
	return true;
}

/* Moves every byte up, and those that fall off the end to the start. */
static void
shift_up(char *start, Size size, Size by, char *spare)
{
	memcpy(spare, start + size - by, by);
	memmove(start + by, start, size - by);
	memcpy(start, spare, by);
}

static void
shift_down(char *start, Size size, Size by, char *spare)
{
	memcpy(spare, start, by);
	memmove(start, start + by, size - by);
	memcpy(start + size - by, spare, by);
}

/*
 * Makes each address of the range show the page that lay "by" bytes above it.
 * With "keep_contents" the bytes are shifted the other way, so that every address
 * reads as before; without, what the range holds is void.
 *
 * All three arguments are in whole small pages, and the range must lie in one
 * mapping that no other process has.  It is then two, which meet "by" bytes
 * before its end.  After a failure, which leaves errno set, the range is whole and
 * reads as before, but it may be two mappings all the same.
 */
bool
np_mapping_rotate(char *start, Size size, Size by, bool keep_contents)
{
	const Piece pieces[] = {{size - by, 0, by}, {0, by, size - by}};
	char *spare = malloc(by);
	char *original = spare != NULL ? np_mapping_alias(start, size) : NULL;
	bool rotated = false;

	Assert(by > 0 && by < size);
	if (original != NULL)
	{
		/* First, while the pages are still in our page tables. */
		if (keep_contents)
			shift_up(start, size, by, spare);
		rotated = map_pieces(start, original, pieces, lengthof(pieces), keep_contents);
		if (keep_contents && !rotated)
			shift_down(start, size, by, spare);
		np_mapping_drop(original, size);
	}
	free(spare);
	return rotated;
}
