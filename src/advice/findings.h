/*
 * findings.h
 *	  The list that the rules of the advice add to.
 */
#ifndef NP_FINDINGS_H
#define NP_FINDINGS_H

#include "reasons.h"

/* In the order of the view's rows. */
typedef enum NpSeverity
{
	NP_SEVERITY_CRITICAL,
	NP_SEVERITY_WARNING,
	NP_SEVERITY_NOTICE
} NpSeverity;

/* A row of numa_placement_advice. */
typedef struct NpFinding
{
	const char *name;
	NpSeverity severity;
	const char *text;
	const char *hint;
} NpFinding;

typedef struct NpFindings
{
	int count;
	NpFinding *items;

	/* Of the rule that is running. */
	const char *name;
	NpSeverity severity;

	/* Set by a rule whose finding says all that a feature with this code would. */
	bool explained[NP_NUM_REASONS];
} NpFindings;

extern void np_found(NpFindings *findings, const char *hint, const char *format, ...)
	pg_attribute_printf(3, 4);
extern void np_findings_sort(NpFindings *findings);
extern const char *np_severity_name(NpSeverity severity);

#endif
