/*
 * assert.c
 *	  What Assert() calls, for sources that are built without a server.
 */
#include <stdio.h>
#include <stdlib.h>

void ExceptionalCondition(const char *condition, ...);

/* The other arguments differ between versions, and the sanitizer shows the place. */
void
ExceptionalCondition(const char *condition, ...)
{
	fprintf(stderr, "failed assertion: %s\n", condition);
	abort();
}
