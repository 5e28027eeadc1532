/*
 * catalog.c
 *	  Reading the homes from pg_db_role_setting.
 *
 * That catalog is shared, so a session of any database sees the homes of all.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "homes/homes.h"

#define PREFIX "numa_placement.home_nodes="

/* What reading opens, and so would wait for.  The last two describe the others. */
static const Oid catalogs[] = {
	DbRoleSettingRelationId, PgDbRoleSettingToastTable, PgDbRoleSettingToastIndex,
	DatabaseRelationId,		 DatabaseOidIndexId,		AuthIdRelationId,
	AuthIdOidIndexId,		 RelationRelationId,		AttributeRelationId};

static void
unlock_catalogs(size_t count)
{
	for (size_t i = 0; i < count; i++)
		UnlockRelationOid(catalogs[i], AccessShareLock);
}

/* Takes all the locks at once, or none. */
static bool
lock_catalogs(void)
{
	for (size_t i = 0; i < lengthof(catalogs); i++)
	{
		if (!ConditionalLockRelationOid(catalogs[i], AccessShareLock))
		{
			unlock_catalogs(i);
			return false;
		}
	}
	return true;
}

/* The value in an array of "name=value", or NULL. */
static const char *
find_value(Datum array)
{
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
					  &items, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		const char *item = nulls[i] ? "" : TextDatumGetCString(items[i]);

		if (pg_strncasecmp(item, PREFIX, strlen(PREFIX)) == 0)
			return item + strlen(PREFIX);
	}
	return NULL;
}

/* Of no name at all if the database has just been dropped, and so of no session's. */
static uint32
database_name_hash(Oid database)
{
	HeapTuple tuple = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(database));

	return np_home_name_hash(
		HeapTupleIsValid(tuple) ?
			NameStr(((Form_pg_database) GETSTRUCT(tuple))->datname) :
			"");
}

static uint32
role_name_hash(Oid role)
{
	const char *name = GetUserNameFromId(role, true);

	return np_home_name_hash(name != NULL ? name : "");
}

static void
add_home(NpHomeList *list, Oid database, Oid role, const char *value)
{
	NpSet nodes;
	NpListError error;

	if (!np_parse_list(value, NP_NODE_LIMIT, &nodes, &error))
		list->malformed++;
	else if (list->count == NP_MAX_HOMES)
		list->left_out++;
	else
	{
		NpHome *home = &list->homes[list->count++];

		memset(home, 0, sizeof(NpHome));
		home->key[NP_HOME_BY_OID] = (NpHomeKey){database, role};
		home->key[NP_HOME_BY_NAME] =
			(NpHomeKey){OidIsValid(database) ? database_name_hash(database) : 0,
						OidIsValid(role) ? role_name_hash(role) : 0};
		np_set_pack(&home->nodes, &nodes);
	}
}

static int
compare_homes(const void *a, const void *b)
{
	return np_home_key_compare(((const NpHome *) a)->key[NP_HOME_BY_OID],
							   ((const NpHome *) b)->key[NP_HOME_BY_OID]);
}

/*
 * The homes as they are committed now, with this transaction's own changes, in the
 * current memory context.  Unless "wait" is set, returns NULL if a catalog is
 * locked.  Keeps no lock.  The caller must be in a transaction.
 */
NpHomeList *
np_home_catalog_read(bool wait)
{
	NpHomeList *list;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;

	Assert(IsTransactionState());
	if (!wait && !lock_catalogs())
		return NULL;

	list = palloc(sizeof(NpHomeList));
	memset(list, 0, offsetof(NpHomeList, homes));
	InvalidateCatalogSnapshot();
	catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_db_role_setting row = (Form_pg_db_role_setting) GETSTRUCT(tuple);
		bool is_null;
		Datum array = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
								   RelationGetDescr(catalog), &is_null);
		const char *value = is_null ? NULL : find_value(array);

		if (value != NULL)
			add_home(list, row->setdatabase, row->setrole, value);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	if (!wait)
		unlock_catalogs(lengthof(catalogs));

	qsort(list->homes, list->count, sizeof(NpHome), compare_homes);
	return list;
}
