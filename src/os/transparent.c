/*
 * transparent.c
 *	  Making and recognizing transparent huge pages of shared memory.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "os/os.h"

#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/*
 * Their size, which is 2 MB on most machines; 0 if the kernel does not say.  Once the
 * kernel has said it, the answer stays, so a caller that has checked may divide by it.
 */
Size
np_transparent_page_size(void)
{
	static Size known;
	uint64 size;

	if (known == 0 && np_read_number(SETTINGS "hpage_pmd_size", &size))
		known = size;
	return known;
}

/* Is this the file's marked choice?  The word includes the brackets. */
static bool
is_chosen(const char *path, const char *word)
{
	char choices[128];

	return np_read_line(path, choices, sizeof(choices)) &&
		   strstr(choices, word) != NULL;
}

/*
 * The largest page that the kernel gives by itself to anonymous shared memory, for
 * a mapping that is known to get some.  From Linux 6.11 on, each size has its own
 * switch.  It may leave the choice to the main one, which may also force it to.
 */
Size
np_transparent_automatic_size(void)
{
	const char *main_switch = SETTINGS "shmem_enabled";
	bool forced = is_chosen(main_switch, "[force]");
	bool inherited = forced || is_chosen(main_switch, "[always]") ||
					 is_chosen(main_switch, "[within_size]");
	Size largest = np_transparent_page_size();

	for (Size size = largest; size > np_base_page_size(); size /= 2)
	{
		NpPath own = np_path(SETTINGS "hugepages-%zukB/shmem_enabled", size / 1024);

		if (inherited && is_chosen(own.text, "[inherit]"))
			return size;
		if (!forced &&
			(is_chosen(own.text, "[always]") || is_chosen(own.text, "[within_size]")))
			return size;
	}
	return largest;
}

/* Can np_pages_collapse() work now, and if not, why?  Changes nothing. */
NpCollapseSupport
np_collapse_support(void)
{
	static bool advice_is_known;
	uint64 enabled;

	if (np_transparent_page_size() == 0)
		return errno == ENOENT ? NP_COLLAPSE_UNKNOWN_TO_KERNEL : NP_COLLAPSE_UNCLEAR;

	/* The kernel judges the advice before it sees that the range is empty. */
	if (!advice_is_known && !np_pages_collapse(NULL, 0))
		return errno == EINVAL ? NP_COLLAPSE_UNKNOWN_TO_KERNEL : NP_COLLAPSE_UNCLEAR;
	advice_is_known = true;
	if (is_chosen(SETTINGS "shmem_enabled", "[deny]"))
		return NP_COLLAPSE_DENIED;
	if (np_read_field("/proc/self/status", "THP_enabled", &enabled) && enabled == 0)
		return NP_COLLAPSE_DISABLED;
	return NP_COLLAPSE_WORKS;
}

/*
 * If the switch for our size of huge page withholds them from shared memory, gives its
 * path, palloc'd; else NULL.  MADV_COLLAPSE is meant to ignore that switch, but from
 * Linux 6.11 until a fix in 6.12.113 and 7.3 it fails with EINVAL.
 */
char *
np_transparent_closed_switch(void)
{
	NpPath own = np_path(SETTINGS "hugepages-%zukB/shmem_enabled",
						 np_transparent_page_size() / 1024);

	return is_chosen(own.text, "[never]") || is_chosen(own.text, "[advise]") ?
			   pstrdup(own.text) :
			   NULL;
}

/*
 * Has the kernel make huge pages of the range, keeping its contents.  Addresses
 * must agree with their offsets in the shared object, modulo the size of a huge
 * page, and each one needs a small page to exist in it.  It goes to the node
 * that has most of those.  May take long, as the kernel compacts memory for it.
 *
 * Returns false, with errno, unless all were made: ENOMEM if the node has no
 * huge page to give, EBUSY if the cgroup has no room, EAGAIN if a page is in use.
 */
bool
np_pages_collapse(char *start, Size size)
{
	return np_call_works(NP_CALL_MADVISE) && madvise(start, size, MADV_COLLAPSE) == 0;
}

static long
page_faults(void)
{
	struct rusage usage;

	(void) getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

/*
 * Is this aligned range one huge page, for a process that maps it now?  Its first
 * and last small page must exist.  Leaves nothing mapped.  False also if no
 * second mapping can be had.
 *
 * The kernel tells only root what a page is.  But in a fresh mapping, a touch at
 * one end maps the other end too if, and only if, they are one page.
 */
bool
np_pages_are_one(char *start, Size size)
{
	char *alias = np_mapping_alias_aligned(start, size);
	long faults;

	if (alias == NULL)
		return false;
	(void) *(volatile char *) alias;
	faults = page_faults();
	(void) *(volatile char *) (alias + size - 1);
	faults = page_faults() - faults;
	np_mapping_drop(alias, size);
	return faults == 0;
}
