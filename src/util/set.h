/*
 * set.h
 *	  Fixed-size sets of node or CPU numbers.
 *
 * Unlike a Bitmapset, one of these can lie in shared memory, and its words are
 * what the kernel takes as a node mask or a CPU mask.
 */
#ifndef NP_SET_H
#define NP_SET_H

#include "util/nodes.h"

/* CPU numbers are below this, which is the most that Linux can be built for. */
#define NP_CPU_LIMIT 8192

/* What follows a set's last member.  For a set of nodes that is NP_NO_NODE. */
#define NP_SET_END NP_NO_NODE

#define NP_WORD_BITS ((int) (8 * sizeof(unsigned long)))
#define NP_SET_WORDS (NP_CPU_LIMIT / NP_WORD_BITS)

typedef struct NpSet
{
	unsigned long words[NP_SET_WORDS];
} NpSet;

/* A set of nodes in an eighth of the room, for where each process has some. */
typedef struct NpPackedNodes
{
	unsigned long words[NP_NODE_LIMIT / NP_WORD_BITS];
} NpPackedNodes;

/* A set as text, such as "0,2-3".  Returned by value, for use in messages. */
typedef struct NpSetText
{
	char text[2048];
} NpSetText;

#define np_foreach_member(member, set)                                                 \
	for (int member = np_set_first(set); (member) != NP_SET_END;                       \
		 (member) = np_set_next((set), (member)))

extern void np_set_clear(NpSet *set);
extern void np_set_fill(NpSet *set);
extern void np_set_add(NpSet *set, int member);
extern void np_set_only(NpSet *set, int member);
extern void np_set_intersect(NpSet *set, const NpSet *other);
extern void np_set_subtract(NpSet *set, const NpSet *other);
extern bool np_set_has(const NpSet *set, int member);
extern bool np_set_is_empty(const NpSet *set);
extern bool np_set_equal(const NpSet *a, const NpSet *b);
extern bool np_set_covers(const NpSet *set, const NpSet *part);
extern int np_set_count(const NpSet *set);
extern int np_set_first(const NpSet *set);
extern int np_set_next(const NpSet *set, int after);
extern NpSetText np_set_text(const NpSet *set);
extern void np_set_pack(NpPackedNodes *packed, const NpSet *nodes);
extern void np_set_unpack(NpSet *nodes, const NpPackedNodes *packed);

#endif
