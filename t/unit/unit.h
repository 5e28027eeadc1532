/*
 * unit.h
 *	  Checks and random numbers for the tests that need no server.
 */
#ifndef UNIT_H
#define UNIT_H

#include "util/util.h"

typedef struct Test
{
	const char *name;
	void (*run)(void);
	int cases; /* each starts from a seed of its own */
} Test;

/* Each ends with an empty entry. */
extern const Test advice_tests[];
extern const Test advice_homes_tests[];
extern const Test assign_tests[];
extern const Test choose_tests[];
extern const Test homes_tests[];
extern const Test lists_tests[];
extern const Test parse_tests[];
extern const Test plan_tests[];
extern const Test precedence_tests[];
extern const Test queues_tests[];
extern const Test sample_tests[];
extern const Test set_tests[];

#define CHECK(condition) ((condition) ? (void) 0 : fail(__FILE__, __LINE__, #condition))
#define ONE_OF(...)                                                                    \
	((uint64[]){__VA_ARGS__})[between(0, lengthof(((uint64[]){__VA_ARGS__})) - 1)]

extern void fail(const char *file, int line, const char *condition)
	__attribute__((noreturn));
extern int between(int low, int high);
extern int any_magnitude(int low, int high);
extern bool one_in(int times);
extern NpSet random_set(int count, int limit);

#endif
