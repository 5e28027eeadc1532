/*
 * findings.c
 *	  The list that the rules of the advice add to.
 */
#include "postgres.h"

#include "report/report.h"

/* The advice ends in the lines to add, since other hints refer to them. */
static bool
comes_last(const NpFinding *finding)
{
	return strcmp(finding->name, "not_preloaded") == 0;
}

/* Otherwise by severity and name first, which is the order of the view. */
static int
compare(const void *left, const void *right)
{
	const NpFinding *a = left;
	const NpFinding *b = right;
	int order = (int) a->severity - (int) b->severity;

	if (order == 0)
		order = comes_last(a) - comes_last(b);
	if (order == 0)
		order = strcmp(a->name, b->name);
	if (order == 0)
		order = strcmp(a->text, b->text);
	return order != 0 ? order : strcmp(a->hint, b->hint);
}

/*
 * Add a finding of the rule that is running, unless the same one is there already.
 * The text says what was measured, in the style of a primary message.  The hint is
 * not copied.  It is SQL, a shell command in lower case, whole sentences, or the
 * numbered steps of steps.c.
 */
void
np_found(NpFindings *findings, const char *hint, const char *format, ...)
{
	Size size = (findings->count + 1) * sizeof(NpFinding);
	NpFinding finding;
	StringInfoData text;
	int needed = 0;

	Assert(findings->name != NULL && hint != NULL);
	initStringInfo(&text);
	do
	{
		va_list arguments;

		enlargeStringInfo(&text, needed);
		va_start(arguments, format);
		needed = appendStringInfoVA(&text, format, arguments);
		va_end(arguments);
	} while (needed > 0);

	finding = (NpFinding){findings->name, findings->severity, text.data, hint};
	for (int i = 0; i < findings->count; i++)
		if (compare(&findings->items[i], &finding) == 0)
			return;
	findings->items =
		findings->count == 0 ? palloc(size) : repalloc(findings->items, size);
	findings->items[findings->count++] = finding;
}

/* Put the worst first. */
void
np_findings_sort(NpFindings *findings)
{
	if (findings->count > 1)
		qsort(findings->items, findings->count, sizeof(NpFinding), compare);
}

/* The word that the view shows. */
const char *
np_severity_name(NpSeverity severity)
{
	static const char *const names[] = {
		[NP_SEVERITY_CRITICAL] = "critical",
		[NP_SEVERITY_WARNING] = "warning",
		[NP_SEVERITY_NOTICE] = "notice",
	};

	Assert(severity < lengthof(names));
	return names[severity];
}
