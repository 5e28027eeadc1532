/*
 * findings.c
 *	  The list that the rules of the advice add to, and help for their texts.
 */
#include "postgres.h"

#include <math.h>

#include "report/report.h"

/*
 * Adds a finding of the rule that is running, unless one has that text already.
 * The text says what was measured, in the style of a primary message.  The hint is
 * not copied.  It is SQL, a shell command in lower case, whole sentences, or numbered
 * steps.
 */
void
np_found(NpFindings *findings, const char *hint, const char *format, ...)
{
	Size size = (findings->count + 1) * sizeof(NpFinding);
	StringInfoData text;
	int needed = 0;

	Assert(findings->rule != NULL && hint != NULL);
	initStringInfo(&text);
	do
	{
		va_list arguments;

		enlargeStringInfo(&text, needed);
		va_start(arguments, format);
		needed = appendStringInfoVA(&text, format, arguments);
		va_end(arguments);
	} while (needed > 0);

	for (int i = 0; i < findings->count; i++)
		if (strcmp(findings->items[i].text, text.data) == 0)
			return;
	findings->items =
		findings->count == 0 ? palloc(size) : repalloc(findings->items, size);
	findings->items[findings->count++] = (NpFinding){findings->rule, text.data, hint};
}

/* The word that SQL shows.  It is static. */
const char *
np_state_name(NpState state)
{
	static const char *const names[] = {
		[NP_INACTIVE] = "inactive",
		[NP_ACTIVE] = "active",
		[NP_PARTIAL] = "partial",
		[NP_FAILED] = "failed",
	};

	return names[state];
}

/* The same for a severity. */
const char *
np_severity_name(NpSeverity severity)
{
	static const char *const names[] = {
		[NP_SEVERITY_CRITICAL] = "critical",
		[NP_SEVERITY_WARNING] = "warning",
		[NP_SEVERITY_NOTICE] = "notice",
	};

	return names[severity];
}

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
