/*
 * set.c
 *	  Fixed-size sets of node or CPU numbers.
 */
#include "postgres.h"

#include "util/util.h"

/* Removes all members. */
void
np_set_clear(NpSet *set)
{
	memset(set, 0, sizeof(NpSet));
}

/* Adds every number that a set can hold. */
void
np_set_fill(NpSet *set)
{
	memset(set, 0xFF, sizeof(NpSet));
}

/* Adds the member.  A number that no set can hold, such as NP_NO_NODE, is ignored. */
void
np_set_add(NpSet *set, int member)
{
	if (member >= 0 && member < NP_CPU_LIMIT)
		set->words[member / NP_WORD_BITS] |= 1UL << (member % NP_WORD_BITS);
}

/* Makes this the only member. */
void
np_set_only(NpSet *set, int member)
{
	np_set_clear(set);
	np_set_add(set, member);
}

/* Keeps only the members that the other set has too. */
void
np_set_intersect(NpSet *set, const NpSet *other)
{
	for (int i = 0; i < NP_SET_WORDS; i++)
		set->words[i] &= other->words[i];
}

/* Removes the members of the other set. */
void
np_set_subtract(NpSet *set, const NpSet *other)
{
	for (int i = 0; i < NP_SET_WORDS; i++)
		set->words[i] &= ~other->words[i];
}

/* Is it a member?  Any number may be asked about. */
bool
np_set_has(const NpSet *set, int member)
{
	return member >= 0 && member < NP_CPU_LIMIT &&
		   ((set->words[member / NP_WORD_BITS] >> (member % NP_WORD_BITS)) & 1) != 0;
}

/* Has it no members? */
bool
np_set_is_empty(const NpSet *set)
{
	return np_set_first(set) == NP_SET_END;
}

/* Have they the same members? */
bool
np_set_equal(const NpSet *a, const NpSet *b)
{
	return memcmp(a, b, sizeof(NpSet)) == 0;
}

/* Is every member of "part" in the set? */
bool
np_set_covers(const NpSet *set, const NpSet *part)
{
	NpSet rest = *part;

	np_set_subtract(&rest, set);
	return np_set_is_empty(&rest);
}

/* The number of members. */
int
np_set_count(const NpSet *set)
{
	int count = 0;

	for (int i = 0; i < NP_SET_WORDS; i++)
		if (set->words[i] != 0)
			count += __builtin_popcountl(set->words[i]);
	return count;
}

/* The smallest member, or NP_SET_END if there is none. */
int
np_set_first(const NpSet *set)
{
	return np_set_next(set, -1);
}

/* The smallest member above "after", or NP_SET_END. */
int
np_set_next(const NpSet *set, int after)
{
	int from = after + 1;

	while (from < NP_CPU_LIMIT)
	{
		unsigned long word = set->words[from / NP_WORD_BITS] >> (from % NP_WORD_BITS);

		if (word != 0)
			return from + __builtin_ctzl(word);
		from += NP_WORD_BITS - from % NP_WORD_BITS;
	}
	return NP_SET_END;
}

/* In the kernel's list format.  A list that does not fit ends in "...". */
NpSetText
np_set_text(const NpSet *set)
{
	NpSetText result = {""};
	size_t length = 0;
	int last;

	for (int first = np_set_first(set); first != NP_SET_END;
		 first = np_set_next(set, last))
	{
		size_t room = sizeof(result.text) - length;

		if (room < sizeof(",8190-8191..."))
		{
			snprintf(result.text + length, room, "...");
			break;
		}
		last = first;
		while (np_set_has(set, last + 1))
			last++;
		length +=
			snprintf(result.text + length, room, "%s%d", length ? "," : "", first);
		if (last > first)
			length += snprintf(result.text + length, sizeof(result.text) - length,
							   "-%d", last);
	}
	return result;
}

/* Stores a set of nodes in less room.  Its members must be below NP_NODE_LIMIT. */
void
np_set_pack(NpPackedNodes *packed, const NpSet *nodes)
{
	Assert(np_set_next(nodes, NP_NODE_LIMIT - 1) == NP_SET_END);
	memcpy(packed->words, nodes->words, sizeof(packed->words));
}

/* The reverse of np_set_pack(). */
void
np_set_unpack(NpSet *nodes, const NpPackedNodes *packed)
{
	np_set_clear(nodes);
	memcpy(nodes->words, packed->words, sizeof(packed->words));
}
