/*
 * files.c
 *	  Whether a buffer is where its block belongs.
 *
 * A buffer names a file, and readers.c goes by tables.  Only a process that is
 * connected can tell a file's table, so where that matters, the monitor has it
 * identified first.
 *
 * It also remembers which files it has sent home.  When such a file's home changes or
 * goes, its blocks are dealt anew, or they would stay gathered on the old nodes.
 *
 * All of this is private to the monitor, and reads buffers' tags without a lock.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "homes/homes.h"

/* So many blocks in a row are dealt to the same node. */
#define RUN_BLOCKS 64

/* Dealing is over when a round finds less than one part in so many out of place. */
#define DEALT_DIVISOR 50

typedef struct KnownFile
{
	BufferTag key; /* of its first block */
	bool identified;
	bool immovable;
	bool suspended; /* for the rest of this round */
	Oid table;
	NpHomeId sent_to;
	bool dealing;

	/* Buffers, in this round. */
	int seen;
	int astray;
} KnownFile;

static HTAB *files;

static KnownFile *
find_file(BufferTag tag, bool create)
{
	HASHCTL control = {.keysize = sizeof(BufferTag), .entrysize = sizeof(KnownFile)};
	bool found;
	KnownFile *file;

	if (files == NULL)
		files =
			hash_create("numa_placement files", 256, &control, HASH_ELEM | HASH_BLOBS);
	tag.forkNum = MAIN_FORKNUM;
	tag.blockNum = 0;
	file = hash_search(files, &tag, create ? HASH_ENTER : HASH_FIND, &found);
	if (create && !found)
		*file = (KnownFile){.key = tag};
	return file;
}

static bool
names_a_home(NpVerdict verdict)
{
	return verdict.by_table || verdict.home != NP_NO_HOME;
}

/* The block's own node among these.  Each gets as many runs as any other. */
static int
deal_node(const NpSet *nodes, const BufferTag *tag)
{
	BufferTag first = *tag;
	int node = np_set_first(nodes);

	first.blockNum = 0;
	for (uint32 turns =
			 (tag_hash(&first, sizeof(first)) / 2 + tag->blockNum / RUN_BLOCKS) %
			 np_set_count(nodes);
		 turns > 0; turns--)
		node = np_set_next(nodes, node);
	return node;
}

/* The node of a buffer, or NP_NO_NODE.  Mostly without a system call. */
int
np_buffer_node(int buffer)
{
	int position = np_map_position_gently(buffer);

	return position >= 0 ? np_topology.machine.nodes[position].id : NP_NO_NODE;
}

/*
 * Says where the block in this buffer stands, and fills in a move for it, without a
 * target.  Takes no lock, so the answer is a guess that the move must check.
 */
NpStanding
np_buffer_standing(int buffer, NpMove *move)
{
	BufferDesc *descriptor = GetBufferDescriptor(buffer);
	NpBufferState state = np_buffer_state(descriptor);
	const NpSet *nodes;
	Oid database;
	NpVerdict verdict;
	KnownFile *file;
	int node;

	if ((state & BM_VALID) == 0)
		return NP_BLOCK_FIXED;

	/* The tag may be torn or stale.  The worker compares it under the header's lock. */
	*move = (NpMove){.block = {.tag = descriptor->tag,
							   .node = NP_NO_NODE,
							   .usage = BUF_STATE_GET_USAGECOUNT(state)},
					 .source = buffer,
					 .target = NP_NO_BUFFER};
	database = np_tag_database(&move->block.tag);
	if (!OidIsValid(database) || move->block.tag.forkNum < MAIN_FORKNUM ||
		move->block.tag.forkNum >= INIT_FORKNUM)
		return NP_BLOCK_FIXED;

	verdict = np_readers_of_database(database);
	file = find_file(move->block.tag, names_a_home(verdict));
	if (file == NULL)
		return NP_BLOCK_HOMELESS;
	file->seen++;
	if (file->immovable || file->suspended)
		return NP_BLOCK_FIXED;
	if (verdict.by_table && !file->identified)
		return NP_BLOCK_UNIDENTIFIED;

	move->block.home = verdict.by_table ?
						   np_readers_of_table(database, file->table, verdict.home) :
						   verdict.home;
	file->dealing |= file->sent_to != NP_NO_HOME && file->sent_to != move->block.home;
	file->sent_to = move->block.home;
	nodes = move->block.home != NP_NO_HOME ? np_home_nodes(move->block.home) :
											 &np_topology.used;
	if (move->block.home == NP_NO_HOME && !file->dealing)
		return NP_BLOCK_HOMELESS;

	node = np_buffer_node(buffer);
	if (node == NP_NO_NODE)
		return NP_BLOCK_FIXED;
	if (!file->dealing && np_set_has(nodes, node))
		return NP_BLOCK_AT_HOME;
	move->block.node = deal_node(nodes, &move->block.tag);
	move->block.exactly = file->dealing;
	file->astray += node != move->block.node;
	return node == move->block.node ? NP_BLOCK_AT_HOME : NP_BLOCK_ASTRAY;
}

/* Notes what a visit has found out about the file of this move. */
void
np_files_learn(const NpMove *move)
{
	KnownFile *file = find_file(move->block.tag, true);

	file->identified = true;
	file->immovable = move->result == NP_MOVE_NEVER;
	file->table = move->table;
}

/* Leaves out the file of a move that has failed, so that the others get their turn. */
void
np_files_suspend(const NpMove *move)
{
	find_file(move->block.tag, true)->suspended = true;
}

/*
 * After a round over the whole pool: forgets the files that have no buffers or no home
 * any more.  Returns whether some file is still being dealt, which "give_up" ends.
 */
bool
np_files_end_round(bool give_up)
{
	HASH_SEQ_STATUS scan;
	KnownFile *file;
	bool dealing = false;

	if (files == NULL)
		return false;
	hash_seq_init(&scan, files);
	while ((file = hash_seq_search(&scan)) != NULL)
	{
		Oid database = np_tag_database(&file->key);

		file->dealing &=
			file->suspended || (!give_up && file->astray > file->seen / DEALT_DIVISOR);
		file->suspended = false;
		dealing |= file->dealing;
		if (file->seen == 0 ||
			(!file->dealing && (file->sent_to == NP_NO_HOME || file->immovable) &&
			 !names_a_home(np_readers_of_database(database))))
			(void) hash_search(files, &file->key, HASH_REMOVE, NULL);
		else
			file->seen = file->astray = 0;
	}
	return dealing;
}

/* Has any file been sent home, and not been spread again? */
bool
np_files_exist(void)
{
	return files != NULL && hash_get_num_entries(files) > 0;
}
