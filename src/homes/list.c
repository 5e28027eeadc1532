/*
 * list.c
 *	  Which of the homes that are set holds for a session or a database.
 *
 * Pure functions, so that they can be tested without a server.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "homes/homes.h"

/* The same for the same nodes, and NP_NO_HOME for none. */
NpHomeId
np_home_id(const NpPackedNodes *nodes)
{
	static const NpPackedNodes none;

	if (memcmp(nodes, &none, sizeof(none)) == 0)
		return NP_NO_HOME;
	return hash_bytes((const unsigned char *) nodes, sizeof(NpPackedNodes)) | 1;
}

/* For sorting by database, and then by role. */
int
np_home_key_compare(NpHomeKey a, NpHomeKey b)
{
	if (a.database != b.database)
		return a.database < b.database ? -1 : 1;
	return (a.role > b.role) - (a.role < b.role);
}

/* Never 0.  Two names may have the same, so what is found by it is only a guess. */
uint32
np_home_name_hash(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name)) | 1;
}

/*
 * The home of a session of this role in this database, or NULL if none is set.
 * As for any setting, a value for both beats the role's, that the database's, and
 * that the value for all roles.  Any that is set beats those that are assigned.
 */
const NpHome *
np_home_list_find(const NpHomeList *list, NpHomeKeyKind kind, NpHomeKey session)
{
	const NpHome *best = NULL;
	int best_rank = -1;

	for (const NpHome *home = list->homes; home < list->homes + list->count; home++)
	{
		NpHomeKey key = home->key[kind];
		int rank = 4 * !home->assigned + 2 * (key.role != 0) + (key.database != 0);

		if ((key.database == 0 || key.database == session.database) &&
			(key.role == 0 || key.role == session.role) && rank > best_rank)
		{
			best = home;
			best_rank = rank;
		}
	}
	return best;
}

/* The home that the database has for itself, or NULL. */
const NpHome *
np_home_list_of_database(const NpHomeList *list, Oid database)
{
	const NpHome *home =
		np_home_list_find(list, NP_HOME_BY_OID, (NpHomeKey){.database = database});

	return home != NULL && home->key[NP_HOME_BY_OID].database != 0 ? home : NULL;
}
