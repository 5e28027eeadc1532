/*
 * remedies.c
 *	  The hints that several rules of the advice share.
 */
#include "postgres.h"

#include "advice/remedies.h"

/* The next step towards a pool that is where a plan wants it.  Never NULL. */
const char *
np_remedy_place_pool(const NpFacts *facts)
{
	const NpSettingFacts *settings = &facts->settings;

	if (!settings->enabled || settings->buffers_off)
		return psprintf(
			"%s%s-- then restart the server",
			settings->enabled ? "" : "ALTER SYSTEM SET numa_placement.enabled = on; ",
			settings->buffers_off ? "ALTER SYSTEM SET numa_placement.buffers = auto; " :
									"");
	if (!facts->pool.placed)
		return facts->status_hint != NULL ? facts->status_hint : "Restart the server.";
	if (facts->kernel.can_move_shared_pages)
		return psprintf("SELECT * FROM %s;", facts->calls.rebalance);
	return "Restart the server. With CAP_SYS_NICE, numa_rebalance() does it online.";
}

/* The steps that put all of shared memory on reserved huge pages.  Never NULL. */
const char *
np_remedy_get_huge_pages(const NpFacts *facts)
{
	bool off = facts->settings.huge_pages_off;

	if (facts->segment.code == NP_REASON_UNSUPPORTED_SIZE)
		return "ALTER SYSTEM SET huge_page_size = 0; -- then restart the server";
	if (facts->segment.command != NULL)
		return psprintf("%s%s # then restart the server", facts->segment.command,
						off ? "; psql -c \"ALTER SYSTEM SET huge_pages = try\"" : "");
	if (off)
		return "ALTER SYSTEM SET huge_pages = try; -- then restart the server";
	return "Restart the server.";
}
