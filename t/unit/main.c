/*
 * main.c
 *	  Runs the test that the argument names, or lists them all.
 *
 * UNIT_SEED chooses other cases.  A failure names the seed that repeats it first.
 */
#include "postgres.h"

#include <math.h>

#include "unit.h"

static unsigned seed;

void
fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: with UNIT_SEED=%u, not true: %s\n", file, line, seed,
			condition);
	exit(1);
}

/* Both ends are included. */
int
between(int low, int high)
{
	return (int) (low + random() % ((int64) high - low + 1));
}

/* Small values are as likely as large ones, and the two ends are favoured. */
int
any_magnitude(int low, int high)
{
	if (one_in(10))
		return one_in(2) ? low : high;
	return (int) (low * pow((double) high / low, between(0, 999999) / 1e6));
}

bool
one_in(int times)
{
	return between(1, times) == 1;
}

NpSet
random_set(int count, int limit)
{
	NpSet set = {{0}};

	while (count > 0)
	{
		int member = between(0, limit - 1);

		count -= !np_set_has(&set, member);
		np_set_add(&set, member);
	}
	return set;
}

static void
run(const Test *test)
{
	const char *first = getenv("UNIT_SEED");

	seed = first ? (unsigned) strtoul(first, NULL, 10) : 1;
	for (int i = 0; i < test->cases; i++, seed++)
	{
		srandom(seed);
		test->run();
	}
}

int
main(int argc, char **argv)
{
	const Test *suites[] = {advice_tests,	  set_tests,		  lists_tests,
							parse_tests,	  advice_homes_tests, assign_tests,
							choose_tests,	  homes_tests,		  plan_tests,
							precedence_tests, queues_tests,		  sample_tests};

	for (size_t i = 0; i < lengthof(suites); i++)
	{
		for (const Test *test = suites[i]; test->name != NULL; test++)
		{
			if (argc == 1)
				puts(test->name);
			else if (strcmp(argv[1], test->name) == 0)
			{
				run(test);
				return 0;
			}
		}
	}
	return argc > 1;
}
