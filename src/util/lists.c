/*
 * lists.c
 *	  Parsers for lists such as "0,2-3" and "0:3,1:1".
 *
 * Items are separated by commas or white space.  White space around the other
 * signs, empty items and repeated members are all accepted.  Nothing here
 * allocates or reports, so it can be fuzzed outside the server.
 */
#include "postgres.h"

#include "util/util.h"

#define SPACE " \t\r\n\f\v"

static const char *
skip_space(const char *text)
{
	return text + strspn(text, SPACE);
}

/* Consumes the sign, and the white space on both sides, if it comes next. */
static bool
accept_sign(const char **text, char sign)
{
	const char *next = skip_space(*text);

	if (*next != sign)
		return false;
	*text = skip_space(next + 1);
	return true;
}

/* Consumes a number.  A very large one comes back as NP_MAX_WEIGHT + 1. */
static bool
accept_number(const char **text, int *value)
{
	const char *start = *text;

	for (*value = 0; **text >= '0' && **text <= '9'; (*text)++)
		*value = Min(*value * 10 + (**text - '0'), NP_MAX_WEIGHT + 1);
	return *text > start;
}

static bool
ends_item(const char *text)
{
	return *text == '\0' || strchr("," SPACE, *text) != NULL;
}

/* Fills in the error for the item that starts here, and returns false. */
static bool
reject(const char *item, const char *problem, NpListError *error)
{
	size_t length = Min(strcspn(item, ","), sizeof(error->part) - 1);

	while (length > 0 && strchr(SPACE, item[length - 1]) != NULL)
		length--;
	for (size_t i = 0; i < length; i++)
		error->part[i] = (char) (item[i] >= ' ' && item[i] <= '~' ? item[i] : '?');
	error->part[length] = '\0';
	error->problem = problem;
	return false;
}

/* Parses a list into the set.  With "weights", each item must have a weight. */
static bool
parse_items(const char *text, int limit, NpSet *set, int32 *weights, NpListError *error)
{
	const char *malformed = weights ? "is not a node and a whole weight, such as 0:3" :
									  "is not a node number or a range, such as 2-3";

	np_set_clear(set);
	while (*(text += strspn(text, "," SPACE)) != '\0')
	{
		const char *item = text;
		int first;
		int last;
		int weight = 0;

		if (!accept_number(&text, &first))
			return reject(item, malformed, error);
		last = first;
		if ((accept_sign(&text, '-') && !accept_number(&text, &last)) ||
			(weights && !(accept_sign(&text, ':') && accept_number(&text, &weight))) ||
			!ends_item(text))
			return reject(item, malformed, error);
		if (first >= limit || last >= limit)
			return reject(item, "is beyond the highest possible node number", error);
		if (first > last)
			return reject(item, "is a range that runs backwards", error);
		if (weight > NP_MAX_WEIGHT)
			return reject(item, "has a weight above " CppAsString2(NP_MAX_WEIGHT),
						  error);

		for (int member = first; member <= last; member++)
		{
			if (weights && np_set_has(set, member) && weights[member] != weight)
				return reject(item, "gives a node a second, different weight", error);
			if (weights)
				weights[member] = weight;
			np_set_add(set, member);
		}
	}
	return true;
}

/* Is the text just this lower-case word, in any case and with any padding? */
bool
np_list_is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_space(text);
	return pg_strncasecmp(text, word, length) == 0 &&
		   *skip_space(text + length) == '\0';
}

/* Parses "0,2-3".  Members must be below "limit".  An empty list is valid. */
bool
np_parse_list(const char *text, int limit, NpSet *set, NpListError *error)
{
	return parse_items(text, limit, set, NULL, error);
}

/* Parses "0:3,1-2:1".  Returns false with the error filled in. */
bool
np_parse_weights(const char *text, NpWeightList *list, NpListError *error)
{
	return parse_items(text, NP_NODE_LIMIT, &list->named, list->weight, error);
}
