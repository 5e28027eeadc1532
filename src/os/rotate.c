/*
 * rotate.c
 *	  Making a shared mapping's addresses agree with the offsets in its object.
 *
 * A mapping that is yet to be made can be steered.  One that exists is rotated against
 * the object: the pages that fall off one end come round to the other.  So the range
 * shows the same pages as before, each at one address, and nothing new is allocated or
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

#include <sys/mman.h>

#include "os/os.h"

/*
 * Tries to make the next shared mapping of this size start on a multiple of
 * "alignment".  The kernel puts a mapping at the top of the highest gap that holds it.
 * So we let it show us the place, and plug the top of that gap for good.
 */
void
np_mapping_align_next(Size size, Size alignment)
{
	const int flags = MAP_ANONYMOUS | MAP_NORESERVE;
	char *place = mmap(NULL, size, PROT_NONE, MAP_SHARED | flags, -1, 0);
	Size excess = (uintptr_t) place % alignment;

	if (place == MAP_FAILED)
		return;
	np_mapping_drop(place, size);
	if (excess > 0 && excess < size)
		(void) mmap(place + np_round_up(size, np_base_page_size()) - excess, excess,
					PROT_NONE, MAP_PRIVATE | flags, -1, 0);
}

/*
 * Makes each address of the range show the page that lay "by" bytes above it.  What
 * the range holds is void afterwards.
 *
 * All three arguments are in whole small pages, and the range must lie in one
 * mapping that no other process has.  It is then two, which meet "by" bytes
 * before its end.  After a failure, which leaves errno set, the range is whole, but it
 * may be two mappings all the same.
 */
bool
np_mapping_rotate(char *start, Size size, Size by)
{
	/* Aliases of the two ends, from which the new mappings are made. */
	Size head_size = by + np_base_page_size();
	Size rest = size - by;
	char *head = np_mapping_alias(start, head_size);
	char *tail = head != NULL ? np_mapping_alias(start + rest, by) : NULL;
	bool rotated = false;

	Assert(by > 0 && by < size);
	if (tail != NULL && np_mapping_replace(start + rest, head, 0, tail, by, false))
	{
		rotated = np_mapping_replace(start, head + by, 0, head, rest, false);
		if (!rotated)
			np_mapping_restore(start + rest, tail, by, false);
	}
	if (tail != NULL)
		np_mapping_drop(tail, by);
	if (head != NULL)
		np_mapping_drop(head, head_size);
	return rotated;
}
