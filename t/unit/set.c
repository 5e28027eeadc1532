/*
 * set.c
 *	  Sets of numbers, against a plain array and against their text.
 */
#include "postgres.h"

#include "unit.h"
#include "util/util.h"

static NpSet
modelled_set(bool *model, int limit)
{
	NpSet set;

	np_set_clear(&set);
	for (int i = any_magnitude(1, 2 * limit); i > 1; i--)
	{
		int member = between(0, limit - 1);

		np_set_add(&set, member);
		model[member] = true;
	}
	return set;
}

static void
matches_model(void)
{
	bool in_a[NP_CPU_LIMIT] = {0};
	bool in_b[NP_CPU_LIMIT] = {0};
	int limit = any_magnitude(1, NP_CPU_LIMIT);
	NpSet a = modelled_set(in_a, limit);
	NpSet b = modelled_set(in_b, limit);
	NpSet both = a;
	NpSet only_a = a;
	bool covers = true;
	int count = 0;
	int last = -1;

	np_set_intersect(&both, &b);
	np_set_subtract(&only_a, &b);
	for (int i = 0; i < NP_CPU_LIMIT; i++)
	{
		CHECK(np_set_has(&a, i) == in_a[i]);
		CHECK(np_set_has(&both, i) == (in_a[i] && in_b[i]));
		CHECK(np_set_has(&only_a, i) == (in_a[i] && !in_b[i]));
		covers &= in_a[i] || !in_b[i];
		if (!in_a[i])
			continue;
		CHECK(np_set_next(&a, last) == i);
		last = i;
		count++;
	}
	CHECK(np_set_next(&a, last) == -1);
	CHECK(np_set_count(&a) == count && np_set_is_empty(&a) == (count == 0));
	CHECK(np_set_covers(&a, &b) == covers);
	CHECK(np_set_equal(&a, &b) == (memcmp(in_a, in_b, sizeof(in_a)) == 0));
}

static void
ignores_outsiders(void)
{
	NpSet set;

	np_set_only(&set, NP_NO_NODE);
	np_set_add(&set, NP_CPU_LIMIT);
	CHECK(np_set_is_empty(&set));
	np_set_fill(&set);
	CHECK(!np_set_has(&set, NP_NO_NODE) && !np_set_has(&set, NP_CPU_LIMIT));
	CHECK(strcmp(np_set_text(&set).text, "0-8191") == 0);
}

static void
survives_text(void)
{
	int limit = any_magnitude(2, NP_CPU_LIMIT);
	NpSet set = random_set(between(0, limit / 2), limit);
	NpSetText shown = np_set_text(&set);
	char *dots = strstr(shown.text, "...");
	NpListError error;
	NpSet read;

	if (dots != NULL)
	{
		CHECK(strlen(shown.text) > sizeof(shown.text) - 16);
		*dots = '\0';
	}
	CHECK(np_parse_list(shown.text, NP_CPU_LIMIT, &read, &error));
	CHECK(np_set_covers(&set, &read) && np_set_equal(&set, &read) == (dots == NULL));
}

const Test set_tests[] = {
	{"set: behaves as an array of booleans", matches_model, 300},
	{"set: ignores numbers out of range", ignores_outsiders, 1},
	{"set: its text reads back, or says that it is cut", survives_text, 500},
	{NULL},
};
