/*
 * lists.c
 *	  A libFuzzer target for the parsers of node lists and weights.
 */
#include "postgres.h"

#include "util/util.h"

int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

static void
require(bool condition)
{
	if (!condition)
		abort();
}

/* It goes into the log, and to clients in any encoding. */
static void
check_error(const NpListError *error)
{
	require(error->part[0] != '\0' && error->problem[0] != '\0');
	for (const char *c = error->part; *c != '\0'; c++)
		require(*c >= ' ' && *c <= '~');
}

static void
check_nodes(const NpSet *nodes)
{
	NpSetText shown = np_set_text(nodes);
	NpListError error;
	NpSet again;

	require(np_set_next(nodes, NP_NODE_LIMIT - 1) < 0);
	require(strstr(shown.text, "...") != NULL ||
			(np_parse_list(shown.text, NP_NODE_LIMIT, &again, &error) &&
			 np_set_equal(nodes, &again)));
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	char *text = strndup((const char *) data, size);
	NpWeightList list;
	NpListError error;

	(void) np_list_is_word(text, "auto");
	if (np_parse_list(text, NP_NODE_LIMIT, &list.named, &error))
		check_nodes(&list.named);
	else
		check_error(&error);

	if (np_parse_weights(text, &list, &error))
	{
		check_nodes(&list.named);
		np_foreach_member (node, &list.named)
			require(list.weight[node] >= 0 && list.weight[node] <= NP_MAX_WEIGHT);
	}
	else
		check_error(&error);
	free(text);
	return 0;
}
