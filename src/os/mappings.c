/*
 * mappings.c
 *	  Describing, duplicating and replacing memory mappings.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/string.h"
#include "port/pg_bitutils.h"

#include "os/os.h"

#define OWN_NUMA_MAPS "/proc/self/numa_maps"

/* Above vm.mmap_min_addr, and 3 MB or more below where a program is loaded. */
#define LOW_ADDRESS ((void *) 0x100000)

/* The mapping that holds the address.  If none is listed, fails with an errno of 0. */
bool
np_mapping_find(const void *address, NpMapping *mapping)
{
	NpLines lines = np_lines_open("/proc/self/smaps");
	uint64 wanted = (uintptr_t) address;

	memset(mapping, 0, sizeof(NpMapping));
	while (np_lines_next(&lines))
	{
		uint64 start;
		uint64 end;
		uint64 value;

		/* The mappings come in order, each as a line with its range and then fields. */
		if (np_parse_mapping(lines.text, &start, &end))
		{
			if (start > wanted)
				break;
			if (wanted < end)
				*mapping =
					(NpMapping){(char *) address - (wanted - start), end - start};
		}
		else if (mapping->size > 0 &&
				 np_parse_field(lines.text, "KernelPageSize", &value))
			mapping->page_size = value;
		else if (mapping->size > 0 && np_parse_field(lines.text, "THPeligible", &value))
			mapping->transparent = value != 0;
	}
	if (!np_lines_close(&lines))
		return false;
	errno = 0;
	return mapping->page_size > 0;
}

/* Adds a process's resident private memory to bytes[], by node number. */
bool
np_private_memory_read(int pid, uint64 bytes[NP_NODE_LIMIT])
{
	NpLines lines = np_lines_open(np_process_file(pid, "numa_maps").text);

	while (np_lines_next(&lines))
		np_parse_private_memory(lines.text, bytes);
	return np_lines_close(&lines);
}

/* Can np_mapping_only_node() work?  Asks only until the answer is yes. */
bool
np_mapping_nodes_are_listed(void)
{
	static bool listed;

	listed = listed || access(OWN_NUMA_MAPS, R_OK) == 0;
	return listed;
}

/*
 * The node of all the pages that this process has touched in the mapping at "start";
 * NP_PAGE_UNKNOWN if they are on several.  The kernel walks the page tables of each
 * mapping up to that one, so this is for np_mapping_alias_lowest().
 */
int
np_mapping_only_node(const char *start)
{
	NpLines lines = np_lines_open(OWN_NUMA_MAPS);
	char buffer[128];
	int node = NP_PAGE_UNKNOWN;

	/* The usual buffer would have the kernel go on as far as the segment. */
	if (lines.file != NULL)
		(void) setvbuf(lines.file, buffer, _IOFBF, sizeof(buffer));
	while (np_lines_next(&lines))
	{
		uint64 address = strtoull(lines.text, NULL, 16);

		if (address == (uintptr_t) start)
			node = np_parse_only_node(lines.text);
		if (address >= (uintptr_t) start)
			break;
	}
	(void) np_lines_close(&lines);
	return node;
}

/*
 * Moves a mapping to "target".  With an "old_size" of 0 the source stays, and its pages
 * show in both places.
 */
static bool
remap(char *source, Size old_size, char *target, Size size)
{
	return np_call_works(NP_CALL_MREMAP) &&
		   mremap(source, old_size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) !=
			   MAP_FAILED;
}

static char *
map_shared(char *address, Size size, int flags)
{
	void *start = mmap(address, size, PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS | flags, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

/*
 * A second mapping of the same shared pages, which must be small ones.  What
 * is done through it neither splits the first nor grows its page tables.
 */
char *
np_mapping_alias(char *start, Size size)
{
	void *alias;

	if (!np_call_works(NP_CALL_MREMAP))
		return NULL;
	alias = mremap(start, 0, size, MREMAP_MAYMOVE);
	return alias == MAP_FAILED ? NULL : alias;
}

/*
 * The same at an address that is a multiple of "size", which is a power of two.
 * Only so does a huge page show in it as one.
 */
char *
np_mapping_alias_aligned(char *start, Size size)
{
	char *room;
	char *alias;

	if (!np_call_works(NP_CALL_MREMAP))
		return NULL;
	room = mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
				-1, 0);
	if (room == MAP_FAILED)
		return NULL;
	alias = room + (size - (uintptr_t) room % size);
	if (!remap(start, 0, alias, size))
	{
		np_mapping_drop(room, 2 * size);
		return NULL;
	}
	np_mapping_drop(room, alias - room);
	if (alias < room + size)
		np_mapping_drop(alias + size, room + size - alias);
	return alias;
}

/* An alias below all other mappings, if there is room. */
char *
np_mapping_alias_lowest(char *start, Size size)
{
	char *room = mmap(LOW_ADDRESS, size, PROT_NONE,
					  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (room == MAP_FAILED)
		return NULL;
	if (remap(start, 0, room, size))
		return room;
	np_mapping_drop(room, size);
	return NULL;
}

/* New shared memory on small pages. */
char *
np_mapping_create(Size size)
{
	char *start = map_shared(NULL, size, 0);

	if (start != NULL && np_call_works(NP_CALL_MADVISE))
		(void) madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

/* Allocates the range and keeps it from being swapped out. */
bool
np_mapping_lock(char *start, Size size)
{
	return np_call_works(NP_CALL_MLOCK) && mlock(start, size) == 0;
}

/*
 * Is nothing mapped in the range?  In doubt this says yes, since restoring a mapping
 * that is there does no harm, while a hole would crash the server.
 */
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
 * Makes "target" show the small pages from "backup" on, or else new ones.  Those get
 * its contents if "keep_contents"; without that, one page of the backup's mapping is
 * enough.  No other process may have the target.
 *
 * This is the one error that we may raise in the postmaster.  It takes a kernel
 * that refuses three mappings in a row, of a size that it has just granted.
 * Going on would give buffers no memory, or the same memory to two.
 */
void
np_mapping_restore(char *target, char *backup, Size size, bool keep_contents)
{
	int saved = errno;

	if (!remap(backup, 0, target, size))
	{
		if (map_shared(target, size, MAP_FIXED) == NULL)
			ereport(FATAL,
					(errmsg("numa_placement: could not restore shared memory: %m"),
					 errhint("Set numa_placement.transparent_huge_pages and "
							 "numa_placement.pgproc_small_pages to off.")));
		if (keep_contents)
			memcpy(target, backup, size);
	}
	errno = saved;
}

/*
 * Puts the pages from "source" on in the place of those at "target".  A source of
 * "source_size" bytes moves there.  With a size of 0 it stays, and need only be one
 * page long.  After a failure both are still there.  The kernel may have unmapped the
 * target before it failed; it has then been restored from "backup", as by
 * np_mapping_restore().  The backup may be the source itself.
 */
bool
np_mapping_replace(char *target, char *source, Size source_size, char *backup,
				   Size size, bool keep_contents)
{
	int failure;

	if (remap(source, source_size, target, size))
		return true;
	failure = errno;
	if (is_unmapped(target, size))
		np_mapping_restore(target, backup, size, keep_contents);
	errno = failure;
	return false;
}

/*
 * Can small pages take the place of one reserved huge page among others?  Not on
 * POWER with the hash MMU, where a slice of the address space has one page size,
 * and errno is then EBUSY.  There a failure could not be repaired either, so this
 * tries it on mappings that nobody needs.  They take no page from the pool.
 */
bool
np_mapping_can_mix(Size huge_page_size)
{
	int size_flag =
		(int) ((unsigned) pg_leftmost_one_pos64(huge_page_size) << MAP_HUGE_SHIFT);
	char *huge =
		map_shared(NULL, 2 * huge_page_size, MAP_HUGETLB | MAP_NORESERVE | size_flag);
	char *small = huge != NULL ? map_shared(NULL, huge_page_size, MAP_NORESERVE) : NULL;
	bool moved = small != NULL && remap(small, huge_page_size, huge, huge_page_size);

	if (small != NULL && !moved)
		np_mapping_drop(small, huge_page_size);
	if (huge != NULL)
		np_mapping_drop(huge, 2 * huge_page_size);
	return moved;
}

/* Removes a mapping.  Keeps errno, so that it can clean up after a failure. */
void
np_mapping_drop(char *start, Size size)
{
	int saved = errno;

	(void) munmap(start, size);
	errno = saved;
}

/*
 * Naming the file from which this library was loaded.
 */

/*
 * Gives a name under which the server finds this library loaded already, wherever it
 * was preloaded from.  The name fits in "size" and is ASCII, as a background worker's
 * must be.  For the postmaster, once: it may keep a file open for its children.
 */
void
np_library_name(char *name, size_t size)
{
	static const char anchor;
	Dl_info library;
	int file;

	strlcpy(name, "numa_placement", size);
	if (dladdr(&anchor, &library) == 0)
		return;

	/* The server also recognizes a library by its inode, so any other name will do. */
	if (strlen(library.dli_fname) < size && pg_is_ascii(library.dli_fname))
		strlcpy(name, library.dli_fname, size);
	else if ((file = open(library.dli_fname, O_PATH | O_CLOEXEC)) >= 0)
		snprintf(name, size, "/proc/self/fd/%d", file);
}
