/*
 * lists.c
 *	  Lists of nodes and of weights, right and wrong.
 */
#include "postgres.h"

#include "unit.h"
#include "util/util.h"

typedef struct Typing
{
	char text[1024];
	int length;
} Typing;

static const char *
padding(void)
{
	static const char *const spaces[] = {"", "", " ", "\t", "  \n"};

	return spaces[between(0, lengthof(spaces) - 1)];
}

static void
type(Typing *typing, const char *sign, int number)
{
	const char *before = padding();

	typing->length +=
		snprintf(typing->text + typing->length, sizeof(typing->text) - typing->length,
				 "%s%s%s%d", before, sign, padding(), number);
}

/* Items overlap and repeat, so each run of eight nodes has one weight. */
static void
reads_as_typed(void)
{
	static const char *const separators[] = {",", " ", ",,", ", ,"};
	bool weighted = one_in(2);
	int weight = any_magnitude(1, NP_MAX_WEIGHT);
	Typing typing = {""};
	NpSet meant = {{0}};
	NpWeightList list;
	NpListError error;

	for (int item = between(0, 8); item > 0; item--)
	{
		int first = any_magnitude(1, NP_NODE_LIMIT) - 1;
		int last = one_in(2) ? first : between(first, first | 7);

		type(&typing, typing.length > 0 ? separators[between(0, 3)] : "", first);
		if (last > first)
			type(&typing, "-", last);
		if (weighted)
			type(&typing, ":", weight / (first / 8 + 1));
		for (int node = first; node <= last; node++)
			np_set_add(&meant, node);
	}
	strlcat(typing.text, one_in(2) ? ", " : padding(), sizeof(typing.text));

	CHECK(weighted ? np_parse_weights(typing.text, &list, &error) :
					 np_parse_list(typing.text, NP_NODE_LIMIT, &list.named, &error));
	CHECK(np_set_equal(&list.named, &meant));
	np_foreach_member (node, &meant)
		CHECK(!weighted || list.weight[node] == weight / (node / 8 + 1));
}

static bool
rejects(bool weighted, const char *text, const char *part, const char *problem)
{
	NpWeightList list;
	NpListError error;

	return !(weighted ? np_parse_weights(text, &list, &error) :
						np_parse_list(text, NP_NODE_LIMIT, &list.named, &error)) &&
		   strcmp(error.part, part) == 0 && strstr(error.problem, problem) != NULL;
}

static void
names_bad_part(void)
{
	CHECK(rejects(false, "0, 3-1 ,2", "3-1", "backwards"));
	CHECK(rejects(false, "0,-1", "-1", "not a node number"));
	CHECK(rejects(false, "1-", "1-", "not a node number"));
	CHECK(rejects(false, "1-2-3", "1-2-3", "not a node number"));
	CHECK(rejects(false, "0x1", "0x1", "not a node number"));
	CHECK(rejects(false, "0:1", "0:1", "not a node number"));
	CHECK(rejects(false, "1,\x1b\xff", "??", "not a node number"));
	CHECK(rejects(false, "1024", "1024", "beyond"));
	CHECK(rejects(false, "0-1024", "0-1024", "beyond"));
	CHECK(rejects(false, "4294967296", "4294967296", "beyond"));
	CHECK(rejects(true, "1:1,0:", "0:", "whole weight"));
	CHECK(rejects(true, "0", "0", "whole weight"));
	CHECK(rejects(true, "0:1.5", "0:1.5", "whole weight"));
	CHECK(rejects(true, "0:-1", "0:-1", "whole weight"));
	CHECK(rejects(true, "0:1000001", "0:1000001", "above 1000000"));
	CHECK(rejects(true, "0-1:1,1:2", "1:2", "different weight"));
}

static void
knows_words(void)
{
	CHECK(np_list_is_word("auto", "auto") && np_list_is_word(" AuTo\t", "auto"));
	CHECK(!np_list_is_word("aut", "auto") && !np_list_is_word("auto 0", "auto"));
}

const Test lists_tests[] = {
	{"lists: any spelling means the same", reads_as_typed, 5000},
	{"lists: an error names the bad part", names_bad_part, 1},
	{"lists: words are read in any case", knows_words, 1},
	{NULL},
};
