/*
 * two_nodes.c
 *	  For LD_PRELOAD: shows a server two nodes, each with half of the CPUs.
 *
 * Memory is not placed.  A page merely counts as being on the node that the server has
 * asked for.  That lets blocks be resettled at this machine's speed; whether they
 * really get to a node is for the lab to show.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <numaif.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define PAGES (1L << 23)
#define ALIASES 4

/* By address, modulo 32 GB.  Shared by all of the server's processes. */
static unsigned char *nodes;

/* The latest second mappings, through which the server sets policies and looks. */
static struct
{
	long start;
	long size;
	long source;
} aliases[ALIASES];

__attribute__((constructor)) static void
map_nodes(void)
{
	nodes = mmap(NULL, PAGES, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static unsigned char *
node_at(long address)
{
	for (int i = 0; i < ALIASES; i++)
		if (address >= aliases[i].start && address < aliases[i].start + aliases[i].size)
			return &nodes[(address - aliases[i].start + aliases[i].source) / PAGE %
						  PAGES];
	return &nodes[address / PAGE % PAGES];
}

void *
mremap(void *source, size_t old_size, size_t size, int flags, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	va_list args;
	long start;

	va_start(args, flags);
	start = real(SYS_mremap, source, old_size, size, flags, va_arg(args, void *));
	va_end(args);
	if (start != -1 && old_size == 0 && flags == MREMAP_MAYMOVE)
	{
		memmove(&aliases[1], &aliases[0], sizeof(aliases) - sizeof(aliases[0]));
		aliases[0].start = start;
		aliases[0].size = (long) size;
		aliases[0].source = (long) source;
	}
	return (void *) start;
}

/* libnuma makes its calls through this. */
long
syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	va_list args;
	long a[6];

	va_start(args, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(args, long);
	va_end(args);

	if (number == SYS_mbind)
		for (long at = a[0], mode = (int) a[2];
			 mode != MPOL_DEFAULT && at < a[0] + a[1]; at += PAGE)
			*node_at(at) =
				mode == MPOL_INTERLEAVE ? at / PAGE % 2 : *(unsigned long *) a[3] == 2;
	else if (number == SYS_move_pages)
		for (long i = 0; i < a[1]; i++)
		{
			if (a[3] != 0)
				*node_at(((long *) a[2])[i]) = ((int *) a[3])[i];
			((int *) a[4])[i] = *node_at(((long *) a[2])[i]);
		}
	else if (number == SYS_get_mempolicy && (int) a[4] == (MPOL_F_NODE | MPOL_F_ADDR))
		*(int *) a[0] = *node_at(a[3]);
	else if (number == SYS_get_mempolicy && (int) a[4] == MPOL_F_ADDR)
		return errno = EINVAL, -1;
	else if (number != SYS_set_mempolicy)
		return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	return 0;
}

static FILE *
text_file(const char *format, long first, long last)
{
	FILE *file = fmemopen(NULL, 8192, "w+");

	fprintf(file, format, first, last);
	rewind(file);
	return file;
}

/* A copy of a process's status, in which it may use both nodes. */
static FILE *
with_both_nodes(FILE *status)
{
	FILE *copy = text_file("", 0, 0);
	char line[4096];

	while (fgets(line, sizeof(line), status) != NULL)
		fputs(strncmp(line, "Mems_allowed_list:", 18) == 0 ?
				  "Mems_allowed_list:\t0-1\n" :
				  line,
			  copy);
	fclose(status);
	rewind(copy);
	return copy;
}

FILE *
fopen(const char *path, const char *mode)
{
	FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	char name[128];
	char first[256];
	FILE *file;
	int node;

	if (strcmp(path, "/sys/devices/system/node/online") == 0)
		return text_file("%ld-%ld\n", 0, 1);
	if (sscanf(path, "/sys/devices/system/node/node%d/%127s", &node, name) == 2)
	{
		if (strcmp(name, "cpulist") == 0)
			return text_file("%ld-%ld\n", node * (cpus / 2),
							 node == 0 ? cpus / 2 - 1 : cpus - 1);
		if (strcmp(name, "distance") == 0)
			return text_file("%ld %ld\n", 10 + 10 * node, 20 - 10 * node);
		snprintf(first, sizeof(first), "/sys/devices/system/node/node0/%s", name);
		return real(first, mode);
	}

	/* No core may span the nodes. */
	if (sscanf(path, "/sys/devices/system/cpu/cpu%d/topology/thread_%127s", &node,
			   name) == 2)
		return text_file("%ld\n", node, 0);
	file = real(path, mode);
	if (file != NULL && sscanf(path, "/proc/%127[^/]/%127s", first, name) == 2 &&
		strcmp(name, "status") == 0)
		return with_both_nodes(file);
	return file;
}
