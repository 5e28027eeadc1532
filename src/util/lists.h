/*
 * lists.h
 *	  Parsers for lists such as "0,2-3" and "0:3,1:1".
 */
#ifndef NP_LISTS_H
#define NP_LISTS_H

#include "util/set.h"

#define NP_MAX_WEIGHT 1000000

typedef struct NpListError
{
	char part[40];		 /* the start of the bad item, in printable ASCII */
	const char *problem; /* continues a sentence whose subject is that item */
} NpListError;

typedef struct NpWeightList
{
	NpSet named;
	int32 weight[NP_NODE_LIMIT]; /* by node number; valid for those named */
} NpWeightList;

extern bool np_list_is_word(const char *text, const char *word);
extern bool np_parse_list(const char *text, int limit, NpSet *set, NpListError *error);
extern bool np_parse_weights(const char *text, NpWeightList *list, NpListError *error);

#endif
