/*
 * measures.c
 *	  The arithmetic that several rules of the advice share.
 */
#include "postgres.h"

#include <math.h>

#include "report/report.h"

#define PAGE_TABLE_ENTRY_SIZE 8

/* As pg_size_pretty() would have it, which is not there in a unit test. */
const char *
np_pretty(uint64 bytes)
{
	const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB"};
	double value = (double) bytes;
	size_t unit = 0;

	for (; round(value) >= 10240 && unit + 1 < lengthof(units); unit++)
		value /= 1024;
	return psprintf("%.0f %s", round(value), units[unit]);
}

/* Safe for a whole of 0. */
double
np_ratio(uint64 part, uint64 whole)
{
	return (double) part / (double) Max(whole, 1);
}

/* Rounded to the nearest. */
int
np_percent(double fraction)
{
	return (int) round(100 * fraction);
}

/* Does the feature do less than it was asked to? */
bool
np_is_amiss(const NpFeature *feature)
{
	return feature->state == NP_PARTIAL || feature->state == NP_FAILED;
}

/* The planned share.  Without a plan: an equal one, or more for a large node. */
double
np_fair_share(const NpFacts *facts, const NpNodeFacts *node)
{
	uint64 all_memory = 0;

	if (facts->pool.placed)
		return np_ratio(node->planned, facts->pool.size);
	np_foreach_node_of (other, facts)
		all_memory += other->memory;
	return fmax(1.0 / facts->nnodes, np_ratio(node->memory, all_memory));
}

/* A node's memory less its huge pages, which neither the cache nor a process gets. */
uint64
np_small_memory(const NpNodeFacts *node)
{
	return node->memory - Min(node->huge_memory, node->memory);
}

/* The same for all the nodes in use.  0 if one of them could not be read. */
uint64
np_nodes_memory(const NpFacts *facts)
{
	uint64 sum = 0;

	np_foreach_node_of (node, facts)
	{
		if (node->memory == 0)
			return 0;
		sum += np_small_memory(node);
	}
	return sum;
}

/*
 * Can no placement keep the pool on the nodes in use?  A list of nodes binds only
 * while the extension is enabled, and reserved huge pages have rules of their own.
 */
bool
np_pool_exceeds_nodes(const NpFacts *facts)
{
	uint64 memory = np_nodes_memory(facts);

	return memory > 0 && facts->pool.size > memory && !facts->segment.huge &&
		   (facts->settings.enabled || !facts->settings.nodes_listed);
}

/* What a connection needs that reads the whole pool, on pages of the mapping's size. */
uint64
np_page_tables_each(const NpFacts *facts)
{
	return facts->pool.size / facts->segment.page_size * PAGE_TABLE_ENTRY_SIZE;
}

/* Is the pool on small pages, and could their page tables take much memory? */
bool
np_page_tables_matter(const NpFacts *facts)
{
	uint64 each = np_page_tables_each(facts);

	return !facts->segment.huge && !facts->segment.transparent && each >= NP_MB &&
		   each * facts->settings.max_connections >= NP_GB;
}

/* Does an inherited policy interleave private memory, which nobody asked for? */
bool
np_scatters_private_memory(const NpFacts *facts)
{
	return facts->nnodes > 1 && facts->kernel.started_interleaved &&
		   facts->kernel.runs_interleaved && !facts->settings.process_memory_interleave;
}

/*
 * Nothing for a server that has preloaded the library.  Transparent huge pages are
 * no gain where someone has prepared for reserved ones, or has said no to both.
 */
NpGains
np_preload_gains(const NpFacts *facts)
{
	const NpSettingFacts *settings = &facts->settings;
	NpGains gains = {0};

	if (!settings->not_preloaded)
		return gains;
	gains.spreads_pool = facts->nnodes > 1 && facts->kernel.can_set_policies;
	gains.pins_workers = facts->nnodes > 1 && facts->kernel.can_set_masks &&
						 settings->max_workers_per_gather > 0;
	gains.huge_pages =
		facts->segment.could_be_transparent && settings->huge_pages_try &&
		!settings->huge_page_size_chosen &&
		(!facts->kernel.has_free_huge_pages || facts->segment.enlarge_limit != NULL) &&
		(facts->pool.size >= NP_GB || np_page_tables_matter(facts));
	gains.any = gains.spreads_pool || gains.pins_workers || gains.huge_pages;
	return gains;
}
