/*
 * page_nodes.c
 *	  Ask the kernel on which node each item of an array in another process is.
 *
 * Each line of output is a node, and the number of consecutive items on it.
 * Every page is read first, since the kernel answers only for pages that the
 * process has mapped.  That allocates a page that did not exist.
 */
#define _GNU_SOURCE

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int
node_of(pid_t pid, void *page)
{
	char byte;
	struct iovec here = {&byte, 1};
	struct iovec there = {page, 1};
	int node;

	if (process_vm_readv(pid, &here, 1, &there, 1, 0) != 1)
		err(1, "could not read %p", page);
	if (syscall(SYS_move_pages, pid, 1UL, &page, NULL, &node, 0) != 0)
		err(1, "could not ask about %p", page);
	return node;
}

int
main(int argc, char **argv)
{
	unsigned long page_size, address, item_size, count;
	unsigned long known_page = 0;
	unsigned long run = 0;
	int run_node = 0;
	pid_t pid;

	if (argc != 6)
		errx(1, "usage: page_nodes PID PAGE_SIZE ADDRESS ITEM_SIZE COUNT");
	pid = atoi(argv[1]);
	page_size = strtoul(argv[2], NULL, 10);
	address = strtoul(argv[3], NULL, 10);
	item_size = strtoul(argv[4], NULL, 10);
	count = strtoul(argv[5], NULL, 10);

	for (; count > 0; count--, address += item_size, run++)
	{
		unsigned long page = address - address % page_size;
		int node = page == known_page ? run_node : node_of(pid, (void *) page);

		if (run > 0 && node != run_node)
		{
			printf("%d %lu\n", run_node, run);
			run = 0;
		}
		known_page = page;
		run_node = node;
	}
	printf("%d %lu\n", run_node, run);
	return 0;
}
