/*
 * reserved.c
 *	  Whether the segment is on reserved huge pages, and what it would take.
 */
#include "postgres.h"

#include "storage/pg_shmem.h"
#include "utils/guc.h"

#include "report/report.h"

/* How many huge pages a start needs: what "postgres -C" would say. */
uint64
np_huge_pages_needed(Size page_size)
{
	int64 pages = strtoll(
		GetConfigOption("shared_memory_size_in_huge_pages", false, false), NULL, 10);

	return pages > 0 ? (uint64) pages : np_divide_up(np_segment.layout.size, page_size);
}

/* The kernel deals a machine-wide number out equally, to all nodes with memory. */
static bool
suits_equal_deal(const NpShares *shares)
{
	int with_memory = 0;

	for (int i = 0; i < np_topology.machine.nnodes; i++)
		with_memory += np_topology.machine.nodes[i].memory_total > 0;
	return shares->count == 0 ||
		   (shares->count == with_memory && np_shares_are_equal(shares));
}

/* The command that leaves enough pages unused for the next start, or NULL. */
static const char *
reserve_command(const NpShares *shares, Size page_size, const NpHugePool *all)
{
	uint64 needed = np_huge_pages_needed(page_size);
	uint64 available = all->free - Min(all->reserved, all->free);
	StringInfoData command;

	initStringInfo(&command);
	if (suits_equal_deal(shares) && available < needed)
		np_huge_pool_command(&command, NP_NO_NODE, page_size,
							 all->total - available + needed);

	for (int i = 0; !suits_equal_deal(shares) && i < shares->count; i++)
	{
		NpHugePool pool;

		needed = np_shares_huge_pages(shares, shares->node[i], page_size) + 1;
		if (np_huge_pool_read(shares->node[i], page_size, &pool) && pool.free < needed)
			np_huge_pool_command(&command, shares->node[i], page_size,
								 pool.total - pool.free + needed);
	}
	return command.len > 0 ? command.data : NULL;
}

/*
 * Surplus pages vanish when the server stops, and while there are any, Linux before
 * 6.15 adds their number to what is written to another node's file.  So they are made
 * lasting first, and the node that has most of them gives back its excess last.
 */
static char *
around_surplus(const NpShares *shares, Size page_size, const char *enlarge)
{
	NpHugePool pool;
	NpHugePool most = {0};
	int most_node = NP_NO_NODE;
	uint64 keep;
	StringInfoData command;

	initStringInfo(&command);
	if (np_huge_pool_read(NP_NO_NODE, page_size, &pool))
		np_huge_pool_command(&command, NP_NO_NODE, page_size, pool.total);
	appendStringInfo(&command, "%s%s", command.len > 0 ? "; " : "", enlarge);

	np_foreach_member (node, &np_topology.memory_nodes)
	{
		if (np_huge_pool_read(node, page_size, &pool) && pool.surplus > most.surplus)
		{
			most = pool;
			most_node = node;
		}
	}
	keep = Max(most.total - Min(most.total, most.surplus),
			   np_shares_huge_pages(shares, most_node, page_size));
	if (keep < most.total)
		np_huge_pool_command(&command, most_node, page_size, keep);
	return command.data;
}

/* Shell commands that enlarge the pools that are too small, or NULL if none is. */
static char *
pool_commands(const NpShares *shares)
{
	Size page_size = np_segment_huge_page_size();
	StringInfoData command;

	initStringInfo(&command);
	for (int i = 0; i < shares->count; i++)
	{
		int node = shares->node[i];
		uint64 taken = np_off_plan_huge_pages_taken(node);

		/* What was counted as perhaps ours may be the others' too. */
		if (np_missing_huge_pages(shares, node) > 0)
			np_huge_pool_command(&command, node, page_size,
								 np_shares_huge_pages(shares, node, page_size) + taken +
									 (taken > 0 ? np_shares_rest_pages(shares) : 0));
	}
	if (command.len == 0)
		return NULL;
	return np_huge_pages_are_surplus() ?
			   around_surplus(shares, page_size, command.data) :
			   command.data;
}

static NpHugeVerdict
explain_small_pages(const NpShares *shares, Size page_size)
{
	NpHugePool pool;
	NpCgroupShortfall shortfall;
	const char *command;
	bool pool_suffices;
	bool limited;

	if (!np_huge_pool_read(NP_NO_NODE, page_size, &pool))
		return (NpHugeVerdict){NP_REASON_UNSUPPORTED_SIZE,
							   psprintf("the kernel offers no huge pages of %s",
										np_size_text(page_size).text)};
	command = reserve_command(shares, page_size, &pool);
	pool_suffices = command == NULL;

	/* More pages under too low a limit would end in another fall-back, or SIGBUS. */
	limited = np_cgroup_lacks_huge_pages(
		page_size, np_huge_pages_needed(page_size) * page_size, false, &shortfall);
	if (limited)
		command = pool_suffices ? pstrdup(shortfall.command) :
								  psprintf("%s; %s", shortfall.command, command);

	if (huge_pages == HUGE_PAGES_OFF)
		return (NpHugeVerdict){NP_REASON_NOT_REQUESTED, "huge_pages is off", command};
	if (shared_memory_type != SHMEM_TYPE_MMAP)
		return (NpHugeVerdict){NP_REASON_WRONG_MEMORY_TYPE,
							   "huge pages need shared_memory_type = mmap",
							   "psql -c 'ALTER SYSTEM SET shared_memory_type = mmap'"};
	if (limited && pool_suffices)
		return (NpHugeVerdict){
			NP_REASON_CGROUP_LIMIT,
			psprintf("the server fell back to small pages: %s allows only %s of huge "
					 "pages, and it needs %s and then a restart",
					 shortfall.limit.file, np_size_text(shortfall.limit.bytes).text,
					 np_size_text(shortfall.needed).text),
			command};
	if (pool_suffices)
		return (NpHugeVerdict){
			NP_REASON_RESTART_NEEDED,
			"the server fell back to small pages, but enough huge pages are free "
			"now for a restart"};
	return (NpHugeVerdict){
		NP_REASON_TOO_FEW_PAGES,
		psprintf("the server fell back to small pages: it needs " UINT64_FORMAT
				 " huge pages of %s, and a restart once they are free",
				 np_huge_pages_needed(page_size), np_size_text(page_size).text),
		command};
}

static NpHugeVerdict
explain_huge_pages(const NpShares *shares)
{
	const char *shortage = np_huge_shortage_cause(shares);
	NpCgroupShortfall shortfall;

	if (np_budget_lacks_huge_pages(&shortfall))
		return (NpHugeVerdict){NP_REASON_CGROUP_LIMIT, np_huge_limit_cause(&shortfall),
							   pstrdup(shortfall.command)};
	if (shortage != NULL)
		return (NpHugeVerdict){NP_REASON_HUGE_POOL_SHORT,
							   psprintf("%s; reserve them, then restart", shortage),
							   pool_commands(shares)};
	return (NpHugeVerdict){NP_REASON_OK,
						   psprintf("shared memory is on huge pages of %s",
									np_size_text(np_segment.page_size).text)};
}

/*
 * Of reserved huge pages alone, wanted or not.  The texts are in the current memory
 * context.  The segment must have been found.
 */
NpHugeVerdict
np_huge_verdict(void)
{
	NpShares shares;

	(void) np_shares_wanted(&shares);
	return np_segment.hugetlb ?
			   explain_huge_pages(&shares) :
			   explain_small_pages(&shares, np_segment_huge_page_size());
}

/* Appends the shell command that gives a pool this many pages. */
void
np_huge_pool_command(StringInfo command, int node, Size page_size, uint64 pages)
{
	uint64 default_size;

	if (command->len > 0)
		appendStringInfoString(command, "; ");
	if (node == NP_NO_NODE &&
		np_kernel_value_read(NP_KERNEL_HUGE_PAGE_SIZE, &default_size) &&
		default_size == page_size)
		appendStringInfo(command, "sysctl -w vm.nr_hugepages=" UINT64_FORMAT, pages);
	else
		appendStringInfo(command, "echo " UINT64_FORMAT " > %s", pages,
						 np_huge_pool_file(node, page_size, "nr_hugepages").text);
}
