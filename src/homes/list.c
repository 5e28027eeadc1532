/*
 * list.c
 *	  Which of the homes that are set holds for a session or a database.
 *
 * Pure functions, so that they can be tested without a server.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "homes/homes.h"

/* Never 0.  Two names may have the same, so what is found by it is only a guess. */
uint32
np_home_name_hash(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name)) | 1;
}

/*
 * The home of a session of this role in this database, or NULL if none is set.
 * As for any setting, a value for both beats the role's, that the database's, and
 * that the value for all roles.
 */
const NpHome *
np_home_list_find(const NpHomeList *list, NpHomeKeyKind kind, NpHomeKey session)
{
	const NpHome *best = NULL;
	int best_rank = -1;

	for (const NpHome *home = list->homes; home < list->homes + list->count; home++)
	{
		NpHomeKey key = home->key[kind];
		int rank = 2 * (key.role != 0) + (key.database != 0);

		if ((key.database == 0 || key.database == session.database) &&
			(key.role == 0 || key.role == session.role) && rank > best_rank)
		{
			best = home;
			best_rank = rank;
		}
	}
	return best;
}

/* Gives the nodes of the database's own home, and returns whether there are any. */
bool
np_home_list_of_database(const NpHomeList *list, Oid database, NpSet *nodes)
{
	const NpHome *home =
		np_home_list_find(list, NP_HOME_BY_OID, (NpHomeKey){.database = database});

	np_set_clear(nodes);
	if (home != NULL && np_home_is_of_database(home))
		np_set_unpack(nodes, &home->nodes);
	return !np_set_is_empty(nodes);
}
