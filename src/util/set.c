/*
 * set.c
 *	  Fixed-size sets of node or CPU numbers.
 */
#include "postgres.h"

#include "util/set.h"

void
np_set_clear(NpSet *set)
{
	memset(set, 0, sizeof(NpSet));
}

void
np_set_fill(NpSet *set)
{
	memset(set, 0xFF, sizeof(NpSet));
}

void
np_set_add(NpSet *set, int member)
{
	if (member >= 0 && member < NP_CPU_LIMIT)
		set->words[member / NP_WORD_BITS] |= 1UL << (member % NP_WORD_BITS);
}

void
np_set_only(NpSet *set, int member)
{
	np_set_clear(set);
	np_set_add(set, member);
}

void
np_set_intersect(NpSet *set, const NpSet *other)
{
	for (int i = 0; i < NP_SET_WORDS; i++)
		set->words[i] &= other->words[i];
}

void
np_set_subtract(NpSet *set, const NpSet *other)
{
	for (int i = 0; i < NP_SET_WORDS; i++)
		set->words[i] &= ~other->words[i];
}

bool
np_set_has(const NpSet *set, int member)
{
	return member >= 0 && member < NP_CPU_LIMIT &&
		   ((set->words[member / NP_WORD_BITS] >> (member % NP_WORD_BITS)) & 1) != 0;
}

bool
np_set_is_empty(const NpSet *set)
{
	return np_set_next(set, -1) < 0;
}

bool
np_set_equal(const NpSet *a, const NpSet *b)
{
	return memcmp(a, b, sizeof(NpSet)) == 0;
}

bool
np_set_covers(const NpSet *set, const NpSet *part)
{
	NpSet rest = *part;

	np_set_subtract(&rest, set);
	return np_set_is_empty(&rest);
}

int
np_set_count(const NpSet *set)
{
	int count = 0;

	np_foreach_member (member, set)
		count++;
	return count;
}

/* The smallest member above "after", or -1. */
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
	return -1;
}

/* In the kernel's list format.  A list that does not fit ends in "...". */
NpSetText
np_set_text(const NpSet *set)
{
	NpSetText result = {""};
	size_t length = 0;
	int last;

	for (int first = np_set_next(set, -1); first >= 0; first = np_set_next(set, last))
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
