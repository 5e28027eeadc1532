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
 *
 * The kernel remembers the most address space that a process has ever had, as VmPeak,
 * and administrators count the huge pages to reserve from that.  So the pool is never
 * mapped twice: each new mapping is made in the place of the old.
 */
#include "postgres.h"

#include "os/os.h"

/*
 * Maps the two parts of the range.  "head" and "tail" are aliases of its start and of
 * its last "by" bytes.  If the second part fails, puts the first back.
 */
static bool
map_rotated(char *start, Size size, Size by, char *head, char *tail, bool keep_contents)
{
	Size rest = size - by;

	if (!np_mapping_replace(start + rest, head, 0, tail, by, keep_contents))
		return false;
	if (np_mapping_replace(start, head + by, 0, head, rest, keep_contents))
		return true;
	np_mapping_restore(start + rest, tail, by, keep_contents);
	return false;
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
	/* Contents may have to be copied from the alias; else it only shows the way. */
	Size head_size = keep_contents ? size : by + np_base_page_size();
	char *spare = malloc(by);
	char *head = spare != NULL ? np_mapping_alias(start, head_size) : NULL;
	char *tail = head != NULL ? np_mapping_alias(start + size - by, by) : NULL;
	bool rotated = false;

	Assert(by > 0 && by < size);
	if (tail != NULL)
	{
		/* First, while the pages are still in our page tables. */
		if (keep_contents)
			shift_up(start, size, by, spare);
		rotated = map_rotated(start, size, by, head, tail, keep_contents);
		if (keep_contents && !rotated)
			shift_down(start, size, by, spare);
		np_mapping_drop(tail, by);
	}
	if (head != NULL)
		np_mapping_drop(head, head_size);
	free(spare);
	return rotated;
}
