/*
 * nodes.h
 *	  Node numbers, and the answers that stand in the place of one.
 */
#ifndef NP_NODES_H
#define NP_NODES_H

/* Node numbers are below this, which is the most that Linux can be built for. */
#define NP_NODE_LIMIT 1024

/* Nodes that a machine may have at once.  Their numbers can have gaps. */
#define NP_MAX_NODES 128

/* All are negative, so "node >= 0" tells a real node, and no two are equal. */
enum
{
	NP_NO_NODE = -1,

	/* What a plan wants for a page. */
	NP_INTERLEAVED = -2, /* any of the plan's nodes */
	NP_UNPLACED = -3,	 /* none of our business */

	/* Where a page is. */
	NP_PAGE_ABSENT = -4,   /* not in memory */
	NP_PAGE_UNKNOWN = -5,  /* it exists, but the kernel will not say where */
	NP_PAGE_UNPROVEN = -6, /* nothing shows that it exists, so we did not ask */

	/* The index of a node that an array by position does not have. */
	NP_NO_POSITION = -7
};

#endif
