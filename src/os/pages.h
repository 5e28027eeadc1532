/*
 * pages.h
 *	  Asking about, moving and allocating single pages.
 */
#ifndef NP_PAGES_H
#define NP_PAGES_H

#include "util/nodes.h"

/* The most pages in one call.  Some kernels mishandle more from a 32-bit process. */
#define NP_BATCH_PAGES (SIZEOF_VOID_P >= 8 ? 1024 : 16)

extern Size np_base_page_size(void);
extern bool np_can_locate_pages(void);
extern bool np_pages_are_resident(char *start, Size size);
extern bool np_page_is_resident(void *page);
extern int np_page_node(void *page);
extern bool np_pages_query(int pid, int count, void **pages, int *nodes);
extern bool np_can_move_shared_pages(void);
extern bool np_pages_move(int count, void **pages, int node, bool shared_too);
extern bool np_can_populate(void);
extern bool np_pages_populate(void *start, Size size);
extern void np_pages_unmap(void *start, Size size);
extern bool np_pages_reallocate(char *start, Size size);

#endif
