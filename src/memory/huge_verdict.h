/*
 * huge_verdict.h
 *	  Whether the segment is on reserved huge pages, and what it would take.
 */
#ifndef NP_HUGE_VERDICT_H
#define NP_HUGE_VERDICT_H

#include "reasons.h"

typedef struct NpHugeVerdict
{
	NpReason code;
	const char *reason;
	const char *command; /* for a root shell, or NULL if none would help */
} NpHugeVerdict;

extern uint64 np_huge_pages_needed(Size page_size);
extern NpHugeVerdict np_huge_verdict(void);

#endif
