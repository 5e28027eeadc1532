/*
 * pages.c
 *	  Asking about, moving and allocating single pages.
 *
 * All addresses are those of page starts in a shared mapping.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "port/pg_bitutils.h"

#include "os/os.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* The most that one line of numa_maps is asked about. */
#define LOOK_UP_BYTES (2 * NP_MB)

/* The kernel takes a page out of all mappings while it makes a huge one of it. */
#define LOOK_UP_ATTEMPTS 3

/* The size of a small page, which is 4 kB on most machines and 64 kB on some. */
Size
np_base_page_size(void)
{
	return (Size) sysconf(_SC_PAGESIZE);
}

/* May a system call be asked for a page's node?  If not, only numa_maps can tell. */
bool
np_calls_locate_pages(void)
{
	return np_call_works(NP_CALL_GET_MEMPOLICY) || np_call_works(NP_CALL_MOVE_PAGES);
}

/*
 * Are all these small pages in memory?  For a reserved huge page the kernel knows
 * only whether this process has it mapped.  False if it may not be asked.
 */
bool
np_pages_are_resident(char *start, Size size)
{
	unsigned char states[512];
	Size page_size = np_base_page_size();

	for (Size done = 0; done < size; done += sizeof(states) * page_size)
	{
		Size length = Min(size - done, sizeof(states) * page_size);

		if (!np_call_works(NP_CALL_MINCORE) ||
			mincore(start + done, length, states) != 0)
			return false;
		for (Size i = 0; i * page_size < length; i++)
			if ((states[i] & 1) == 0)
				return false;
	}
	return true;
}

/* The same for one page. */
bool
np_page_is_resident(void *page)
{
	return np_pages_are_resident(page, 1);
}

/* By numa_maps: the node of the pages that are asked about, if they share one. */
static int
common_node(int count, void **pages, const int *nodes)
{
	char *first = pages[0];
	Size size = (char *) pages[count - 1] - first + np_base_page_size();
	char *alias = size <= LOOK_UP_BYTES ? np_mapping_alias_lowest(first, size) : NULL;
	int attempts = size == np_base_page_size() ? LOOK_UP_ATTEMPTS : 1;
	int node = NP_PAGE_UNKNOWN;

	if (alias == NULL)
		return NP_PAGE_UNKNOWN;
	while (node == NP_PAGE_UNKNOWN && attempts-- > 0)
	{
		for (int i = 0; i < count; i++)
			if (nodes[i] == NP_PAGE_UNKNOWN)
				(void) *(volatile char *) (alias + ((char *) pages[i] - first));
		node = np_mapping_only_node(alias);
	}
	np_mapping_drop(alias, size);
	return node;
}

/*
 * Replaces each NP_PAGE_UNKNOWN in "nodes" by what numa_maps says of that page, which
 * must exist.  The pages are in ascending order, in one mapping.  Reserved huge pages
 * stay unknown, since they allow no alias.
 *
 * numa_maps only counts the pages of a mapping by node.  Neighbours mostly share their
 * node, so we ask about many at once, and divide them until they agree.
 */
void
np_pages_look_up(int count, void **pages, int *nodes)
{
	uint64 differing;
	int node;
	int lower = 1;

	for (; count > 0 && nodes[0] != NP_PAGE_UNKNOWN; count--)
		pages++, nodes++;
	while (count > 0 && nodes[count - 1] != NP_PAGE_UNKNOWN)
		count--;
	if (count == 0)
		return;

	node = common_node(count, pages, nodes);
	differing = (uintptr_t) pages[0] ^ (uintptr_t) pages[count - 1];
	if (node != NP_PAGE_UNKNOWN || differing == 0)
	{
		for (int i = 0; i < count; i++)
			if (nodes[i] == NP_PAGE_UNKNOWN)
				nodes[i] = node;
		return;
	}

	/* Divide at the roundest address, where a huge page is likeliest to end. */
	while ((((uintptr_t) pages[lower] >> pg_leftmost_one_pos64(differing)) & 1) == 0)
		lower++;
	np_pages_look_up(lower, pages, nodes);
	np_pages_look_up(count - lower, pages + lower, nodes + lower);
}

/*
 * The page's node, or NP_PAGE_UNKNOWN.  This maps the page, and so would allocate
 * one that is not resident.
 */
int
np_page_node(void *page)
{
	int node = NP_PAGE_UNKNOWN;

	if (np_call_works(NP_CALL_GET_MEMPOLICY))
	{
		if (np_libnuma.get_mempolicy(&node, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR) !=
			0)
			return NP_PAGE_UNKNOWN;
	}
	else if (np_call_works(NP_CALL_MOVE_PAGES))
	{
		(void) *(volatile char *) page;
		(void) np_pages_query(0, 1, &page, &node);
	}
	else if (np_call_works(NP_CALL_MREMAP) && np_mapping_nodes_are_listed())
		np_pages_look_up(1, &page, &node);
	return node >= 0 ? node : NP_PAGE_UNKNOWN;
}

/*
 * Gives the nodes of pages, without touching them.  One that the process has not mapped
 * gets a negative node.
 */
bool
np_pages_query(int pid, int count, void **pages, int *nodes)
{
	Assert(count <= NP_BATCH_PAGES);
	return np_call_works(NP_CALL_MOVE_PAGES) &&
		   np_libnuma.move_pages(pid, count, pages, NULL, nodes, 0) == 0;
}

/* Whether we have CAP_SYS_NICE where it counts, which is not in a user namespace. */
bool
np_can_move_shared_pages(void)
{
	return np_call_works(NP_CALL_MOVE_PAGES) &&
		   np_libnuma.move_pages(0, 0, NULL, NULL, NULL, MPOL_MF_MOVE_ALL) == 0;
}

/*
 * Tries to move mapped pages to one node; ask afterwards which of them went.
 * False, with errno, means that the node took no more.
 */
bool
np_pages_move(int count, void **pages, int node, bool shared_too)
{
	int nodes[NP_BATCH_PAGES];
	int status[NP_BATCH_PAGES];

	Assert(count <= NP_BATCH_PAGES && node >= 0);
	for (int i = 0; i < count; i++)
		nodes[i] = node;
	return np_call_works(NP_CALL_MOVE_PAGES) &&
		   np_libnuma.move_pages(0, count, pages, nodes, status,
								 shared_too ? MPOL_MF_MOVE_ALL : MPOL_MF_MOVE) >= 0;
}

/* Does the kernel know MADV_POPULATE_WRITE, as it does from Linux 5.14 on? */
bool
np_can_populate(void)
{
	/* The kernel judges the advice before it sees that the range is empty. */
	return np_pages_populate(NULL, 0) || errno != EINVAL;
}

/* Allocates without changing a byte, and fails where a touch would raise SIGBUS. */
bool
np_pages_populate(void *start, Size size)
{
	return np_call_works(NP_CALL_MADVISE) &&
		   madvise(start, size, MADV_POPULATE_WRITE) == 0;
}

/* Drops pages from this process's page tables.  They keep their contents. */
void
np_pages_unmap(void *start, Size size)
{
	if (np_call_works(NP_CALL_MADVISE))
		(void) madvise(start, size, MADV_DONTNEED);
}

/*
 * What the kernel's file cache holds.
 */

/*
 * Is this byte of one of the server's own files in memory?  False if the kernel does
 * not tell.  Reads nothing: unlike a read that may not wait, it starts no read-ahead.
 */
bool
np_file_is_cached_at(const char *path, off_t offset)
{
	Size size = np_base_page_size();
	int file = open(path, O_RDONLY | O_CLOEXEC);
	void *page;
	bool cached;

	if (file < 0)
		return false;
	page =
		mmap(NULL, size, PROT_READ, MAP_SHARED, file, offset - offset % (off_t) size);
	(void) close(file);
	if (page == MAP_FAILED)
		return false;
	cached = np_page_is_resident(page);
	(void) munmap(page, size);
	return cached;
}
