/*
 * readers.c
 *	  Which home each table belongs at, by a sample of who reads it.
 *
 * A table that the sessions of one home read almost alone belongs there.  Until enough
 * of its readers have been seen, it goes with its database.  A session that has had to
 * leave its home counts for none, so data is spread again when its readers are.
 *
 * Sessions put their samples into a ring.  All the rest is private to the monitor.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"

#include "homes/homes.h"

/* Each session that is at work gives about one sample in this time. */
#define SAMPLE_INTERVAL (500 * NP_MILLISECOND)

/* The statements of a long procedure all have one start time, and get this chance. */
#define LEAST_CHANCE 0.0001

#define RING_SIZE 2048
#define TABLES_PER_SAMPLE 12

/* A table joins a home that has 90% of its samples, and leaves it below 60%. */
#define SHARE_TO_GO 0.9F
#define SHARE_TO_STAY 0.6F

/*
 * So many samples make a verdict.  What is beyond twice that fades with this half-life.
 */
#define ENOUGH_SAMPLES 16
#define HALF_LIFE_SECONDS 30

/* Only the homes that read a table most are counted. */
#define RIVALS 4

/* Nothing tells us of a dropped table. */
#define FORGET_AFTER (6 * 3600 * NP_SECOND)
#define MAX_TALLIES 200000

/* One statement, in one cache line. */
typedef struct Sample
{
	Oid database;
	Oid role;
	NpHomeId home;
	uint32 count;
	Oid tables[TABLES_PER_SAMPLE];
} Sample;

/* No lock and no barrier: a sample that is torn, lost or read twice only adds noise. */
typedef struct SharedReaders
{
	Sample ring[RING_SIZE];
	pg_atomic_uint32 written; /* samples ever, by the sessions */
} SharedReaders;

/* The readers of a table, or with InvalidOid in that place, of a whole database. */
typedef struct Tally
{
	struct
	{
		Oid database;
		Oid table;
	} key;
	NpTime sampled;
	float total;
	float votes[RIVALS];
	NpHomeId rivals[RIVALS];
	bool decided; /* always, for a database */
	NpHomeId verdict;
	Oid last_role;

	/* Of a database. */
	NpHomeId own_home;	 /* as it is set or assigned */
	bool has_exceptions; /* some table has another verdict */
	float same_role;	 /* how often a table's reader had the role of the one before */
	int pairs;			 /* of such readers, that this is the mean of */
} Tally;

/* What the monitor knows of a NpHomeId. */
typedef struct KnownHome
{
	NpHomeId id;
	NpHomeId effective; /* that of "nodes", or NP_NO_HOME if they are none or all */
	NpSet nodes;		/* those that hold buffers */
} KnownHome;

static SharedReaders *shared;
static HTAB *tallies;
static HTAB *known_homes;

/* In the postmaster. */
void
np_readers_shmem(void)
{
	shared = np_shared_part("readers", sizeof(SharedReaders));
	if (shared != NULL)
		pg_atomic_init_u32(&shared->written, 0);
}

/* By chance, so that each of a transaction's statements is as likely to be taken. */
static bool
is_time_for_sample(void)
{
	static TimestampTz previous;
	static double mean_gap = SAMPLE_INTERVAL;
	TimestampTz start = GetCurrentStatementStartTimestamp();

	mean_gap +=
		((double) Min(Max(start - previous, 0), SAMPLE_INTERVAL) - mean_gap) / 8;
	previous = start;
	return pg_prng_double(&pg_global_prng_state) <
		   Max(mean_gap / SAMPLE_INTERVAL, LEAST_CHANCE);
}

/* Of more tables than fit, each has the same chance.  sample->count counts them all. */
static void
add_table(Sample *sample, Oid table)
{
	uint64 place = sample->count < TABLES_PER_SAMPLE ?
					   sample->count :
					   pg_prng_uint64_range(&pg_global_prng_state, 0, sample->count);

	sample->count++;
	if (place < TABLES_PER_SAMPLE)
		sample->tables[place] = table;
}

/* A plan may open partitions that it never reads.  Those have no pending statistics. */
static void
add_relation(Sample *sample, Relation relation)
{
	if (relation == NULL || !RELKIND_HAS_STORAGE(relation->rd_rel->relkind) ||
		relation->rd_rel->relisshared || RelationUsesLocalBuffers(relation) ||
		(relation->rd_rel->relispartition && relation->pgstat_enabled &&
		 relation->pgstat_info == NULL))
		return;
	add_table(sample, RelationGetRelid(relation));
	if (OidIsValid(relation->rd_rel->reltoastrelid))
		add_table(sample, relation->rd_rel->reltoastrelid);
}

/* In a client backend, after a plan has run.  Reads no catalog, and never fails. */
void
np_readers_sample(const EState *estate)
{
	Sample sample;
	ListCell *cell;

	if (!is_time_for_sample())
		return;
	sample = (Sample){MyDatabaseId, GetOuterUserId(), np_resident_reads_for()};
	for (Index i = 0; i < estate->es_range_table_size; i++)
		add_relation(&sample, estate->es_relations[i]);
	foreach (cell, estate->es_tuple_routing_result_relations)
		add_relation(&sample, ((const ResultRelInfo *) lfirst(cell))->ri_RelationDesc);
	if (sample.count > 0)
		shared->ring[pg_atomic_fetch_add_u32(&shared->written, 1) % RING_SIZE] = sample;
}

/* Remembers a home's nodes, and returns the id under which its data goes there. */
static NpHomeId
learn_home(const NpPackedNodes *listed)
{
	KnownHome home;
	NpPackedNodes packed;

	np_set_unpack(&home.nodes, listed);
	np_set_intersect(&home.nodes, &np_topology.used);
	np_set_pack(&packed, &home.nodes);
	if (np_set_is_empty(&home.nodes) || np_set_equal(&home.nodes, &np_topology.used))
		return NP_NO_HOME;
	home.id = home.effective = np_home_id(&packed);
	*(KnownHome *) hash_search(known_homes, &home.id, HASH_ENTER, NULL) = home;
	home.id = np_home_id(listed);
	*(KnownHome *) hash_search(known_homes, &home.id, HASH_ENTER, NULL) = home;
	return home.effective;
}

static Tally *
find_tally(Oid database, Oid table)
{
	Tally wanted = {.key = {database, table}};

	return tallies != NULL ? hash_search(tallies, &wanted.key, HASH_FIND, NULL) : NULL;
}

static Tally *
make_tally(Oid database, Oid table)
{
	Tally fresh = {.key = {database, table}, .decided = !OidIsValid(table)};
	bool found;
	Tally *tally = hash_search(tallies, &fresh.key, HASH_ENTER, &found);

	if (!found)
		*tally = fresh;
	tally->sampled = np_now();
	return tally;
}

/* A home that is new to the tally takes the place of the weakest. */
static void
vote(Tally *tally, NpHomeId home)
{
	int place = 0;

	tally->total++;
	if (home == NP_NO_HOME)
		return;
	for (int i = 1; i < RIVALS && tally->rivals[place] != home; i++)
		if (tally->rivals[i] == home || tally->votes[i] < tally->votes[place])
			place = i;
	tally->votes[place] = tally->rivals[place] == home ? tally->votes[place] + 1 : 1;
	tally->rivals[place] = home;
}

static void
count_sample(Sample sample)
{
	const KnownHome *known = hash_search(known_homes, &sample.home, HASH_FIND, NULL);
	NpHomeId home = known != NULL ? known->effective : NP_NO_HOME;
	Tally *database = make_tally(sample.database, InvalidOid);

	vote(database, home);
	for (uint32 i = 0; i < Min(sample.count, TABLES_PER_SAMPLE); i++)
	{
		Tally *table;

		if (hash_get_num_entries(tallies) >= MAX_TALLIES &&
			find_tally(sample.database, sample.tables[i]) == NULL)
			continue;
		table = make_tally(sample.database, sample.tables[i]);
		vote(table, home);
		if (OidIsValid(table->last_role))
		{
			database->pairs = Min(database->pairs + 1, 4 * ENOUGH_SAMPLES);
			database->same_role +=
				((float) (table->last_role == sample.role) - database->same_role) /
				(float) database->pairs;
		}
		table->last_role = sample.role;
	}
}

static void
drain_ring(void)
{
	static uint32 drained;
	uint32 written = pg_atomic_read_u32(&shared->written);

	if (written - drained > RING_SIZE)
		drained = written - RING_SIZE;
	for (; drained != written; drained++)
		count_sample(shared->ring[drained % RING_SIZE]);
}

/*
 * Renews the verdict, and lets old samples fade by this factor.  A database goes to its
 * own home or to none, whoever reads it.
 */
static void
decide(Tally *tally, const Tally *database, float fading)
{
	NpHomeId present = tally->decided ? tally->verdict : database->verdict;

	if (tally->total < ENOUGH_SAMPLES)
		return;
	tally->decided = true;
	tally->verdict = NP_NO_HOME;
	fading = Min(Max(fading, 2 * ENOUGH_SAMPLES / tally->total), 1);
	for (int i = 0; i < RIVALS; i++)
	{
		NpHomeId home = tally->rivals[i];

		if (tally->votes[i] >=
				tally->total * (home == present ? SHARE_TO_STAY : SHARE_TO_GO) &&
			(tally != database || home == database->own_home))
			tally->verdict = home;
		tally->votes[i] *= fading;
	}
	tally->total *= fading;
}

/* Decides for the databases or for the tables.  Returns whether any goes elsewhere. */
static bool
decide_all(bool tables, float fading)
{
	HASH_SEQ_STATUS scan;
	Tally *tally;
	NpTime now = np_now();
	bool changed = false;

	hash_seq_init(&scan, tallies);
	while ((tally = hash_seq_search(&scan)) != NULL)
	{
		Tally *database = find_tally(tally->key.database, InvalidOid);
		NpHomeId before = tally->decided ? tally->verdict : database->verdict;

		if (tables == (tally == database))
			continue;
		decide(tally, database, fading);
		changed |= tally->decided && tally->verdict != before;
		database->has_exceptions =
			tables && (database->has_exceptions ||
					   (tally->decided && tally->verdict != database->verdict));
		if (tables && now - tally->sampled > FORGET_AFTER)
			(void) hash_search(tallies, &tally->key, HASH_REMOVE, NULL);
	}
	return changed;
}

static HTAB *
renew_table(HTAB *old, const char *name, Size key_size, Size entry_size)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size};

	hash_destroy(old);
	return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS);
}

/* Returns the id of the database's own home, and learns its nodes. */
static NpHomeId
own_home_of(const NpHomeList *list, Oid database)
{
	const NpHome *home = np_home_list_of_database(list, database);

	return home != NULL ? learn_home(&home->nodes) : NP_NO_HOME;
}

/*
 * After a change of homes, the votes are outdated.  A table's verdict stands until
 * there are new ones, unless its home is gone or its database's has changed.
 */
static void
start_afresh(void)
{
	NpHomeList *list = np_homes_read();
	HASH_SEQ_STATUS scan;
	Tally *tally;

	if (tallies == NULL)
		tallies = renew_table(NULL, "numa_placement readers", sizeof(tally->key),
							  sizeof(Tally));
	known_homes = renew_table(known_homes, "numa_placement homes", sizeof(NpHomeId),
							  sizeof(KnownHome));
	for (int i = 0; i < list->count; i++)
		if (learn_home(&list->homes[i].nodes) != NP_NO_HOME &&
			list->homes[i].key[NP_HOME_BY_OID].role == 0)
			(void) make_tally(list->homes[i].key[NP_HOME_BY_OID].database, InvalidOid);

	hash_seq_init(&scan, tallies);
	while ((tally = hash_seq_search(&scan)) != NULL)
	{
		Oid database = tally->key.database;

		tally->total = 0;
		memset(tally->votes, 0, sizeof(tally->votes));
		if (OidIsValid(tally->key.table) &&
			((tally->verdict != NP_NO_HOME && np_home_nodes(tally->verdict) == NULL) ||
			 find_tally(database, InvalidOid)->own_home != own_home_of(list, database)))
			tally->decided = false;
	}

	hash_seq_init(&scan, tallies);
	while ((tally = hash_seq_search(&scan)) != NULL)
	{
		NpHomeId own_home;

		if (OidIsValid(tally->key.table))
			continue;
		own_home = own_home_of(list, tally->key.database);
		if (tally->own_home != own_home)
			tally->verdict = tally->own_home = own_home;
	}
}

/*
 * For the monitor, about once a second: counts the new samples, and returns whether any
 * data belongs elsewhere now.  "homes_changed" must be true at first, and after a
 * change of the list of homes or of the topology.
 */
bool
np_readers_update(bool homes_changed)
{
	static NpTime updated;
	NpTime now = np_now();
	float fading = (float) exp2(-np_seconds(now - updated) / HALF_LIFE_SECONDS);
	NpResident *residents;
	int count = np_residents_list(&residents);
	bool changed;

	updated = now;
	if (homes_changed)
		start_afresh();

	/* A home that a session has set for itself is in no list. */
	for (int i = 0; i < count; i++)
		if (residents[i].reads_for != NP_NO_HOME &&
			np_home_nodes(residents[i].reads_for) == NULL)
			(void) learn_home(&residents[i].listed);

	drain_ring();
	changed = decide_all(false, fading);
	return decide_all(true, fading) || changed || homes_changed;
}

/* Where a database belongs, but for the tables that belong elsewhere. */
NpVerdict
np_readers_of_database(Oid database)
{
	const Tally *tally = find_tally(database, InvalidOid);

	return tally != NULL ? (NpVerdict){tally->verdict, tally->has_exceptions} :
						   (NpVerdict){NP_NO_HOME};
}

/* Where a table belongs with its indexes, if its database belongs at "otherwise". */
NpHomeId
np_readers_of_table(Oid database, Oid table, NpHomeId otherwise)
{
	const Tally *tally = find_tally(database, table);

	return tally != NULL && tally->decided ? tally->verdict : otherwise;
}

/*
 * How far the database's roles keep to their own tables: 1 wholly, 0.5 if two share
 * all.
 */
double
np_readers_role_privacy(Oid database)
{
	const Tally *tally = find_tally(database, InvalidOid);

	return tally != NULL && tally->pairs >= ENOUGH_SAMPLES ? tally->same_role : 0;
}

/* For the monitor: the nodes that hold a home's buffers, or NULL if it is not known. */
const NpSet *
np_home_nodes(NpHomeId home)
{
	const KnownHome *known = hash_search(known_homes, &home, HASH_FIND, NULL);

	return known != NULL ? &known->nodes : NULL;
}
