/*
 * release.c
 *	  What only the kernel's release tells about its behaviour.
 *
 * Whatever can be probed is probed elsewhere.  The ranges here are those of kernel.org.
 * A distribution may have taken a change without taking the number.
 */
#include "postgres.h"

#include "os/os.h"

/* Reads "6.12.78" or "6.12" at the start of the text. */
static int
parse_number(const char *text)
{
	char *end;
	long major = strtol(text, &end, 10);
	long minor = *end == '.' ? strtol(end + 1, &end, 10) : -1;
	long patch = *end == '.' ? strtol(end + 1, &end, 10) : 0;

	if (major < 1 || major > 99 || minor < 0 || minor > 999 || patch < 0 ||
		patch > 9999)
		return NP_RELEASE_UNKNOWN;
	return (int) NP_LINUX(major, minor, patch);
}

/*
 * The release in the line of /proc/version, or NP_RELEASE_UNKNOWN.  Debian 12 calls
 * every 6.1 "6.1.0", and has the true number after the build's.
 */
int
np_release_parse(const char *line)
{
	const char *named = strstr(line, " version ");
	const char *build = strstr(line, " #");
	const char *debian = build != NULL ? strstr(build, " Debian ") : NULL;
	int release = named != NULL ? parse_number(named + strlen(" version ")) : 0;
	int exact = debian != NULL ? parse_number(debian + strlen(" Debian ")) : 0;

	return exact / NP_LINUX(0, 1, 0) == release / NP_LINUX(0, 1, 0) ? exact : release;
}

/* The running kernel's, or NP_RELEASE_UNKNOWN.  Asks only until it has an answer. */
int
np_release(void)
{
	static int release = NP_RELEASE_UNKNOWN;
	char line[512];

	if (release == NP_RELEASE_UNKNOWN &&
		np_read_line("/proc/version", line, sizeof(line)))
		release = np_release_parse(line);
	return release;
}

static bool
is_between(int release, int first, int end)
{
	return release >= first && release < end;
}

/*
 * Can a huge page of shared memory come back from swap with wrong contents?  Commit
 * 809bc86517cc brought that to 6.12.  Commit 058313515d5a mended it in 6.14
 * and 6.12.78, and did not apply to 6.13.  True also if the release is not known.
 */
bool
np_release_corrupts_swapped_pages(int release)
{
	return release == NP_RELEASE_UNKNOWN ||
		   is_between(release, NP_LINUX(6, 12, 0), NP_LINUX(6, 12, 78)) ||
		   is_between(release, NP_LINUX(6, 13, 0), NP_LINUX(6, 14, 0));
}

/*
 * Does MADV_COLLAPSE leave other processes their tables of small pages, so that those
 * which have touched the range go on mapping the huge page in pieces?
 */
bool
np_release_keeps_small_mappings(int release)
{
	return is_between(release, NP_LINUX(6, 1, 0), NP_LINUX(6, 6, 0));
}

/*
 * Does NUMA balancing move shared memory that has no policy?  It does since commit
 * d230991493b5, in 7.3.  Of the older series that took it, two are known here.
 */
NpAnswer
np_release_balances_shared_memory(int release)
{
	if (release >= NP_LINUX(7, 3, 0) ||
		is_between(release, NP_LINUX(6, 12, 109), NP_LINUX(6, 13, 0)) ||
		is_between(release, NP_LINUX(6, 1, 193), NP_LINUX(6, 2, 0)))
		return NP_YES;

	/* A distribution's own series keeps the number 0, whatever it has taken. */
	if (is_between(release, NP_LINUX(6, 12, 1), NP_LINUX(6, 12, 109)) ||
		is_between(release, NP_LINUX(6, 1, 1), NP_LINUX(6, 1, 193)))
		return NP_NO;
	return NP_PERHAPS;
}
