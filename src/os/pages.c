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

#include "os/os.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* The size of a small page, which is 4 kB on most machines and 64 kB on some. */
Size
np_base_page_size(void)
{
	return (Size) sysconf(_SC_PAGESIZE);
}

/* Can np_page_node() give any other answer than NP_PAGE_UNKNOWN? */
bool
np_can_locate_pages(void)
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
