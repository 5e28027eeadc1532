/*
 * tsc.c
 *	  Print the rate of this machine's time stamp counter, in kHz.
 *
 * QEMU passes the counter through to its guest.  Linux would time it at boot,
 * and on a busy host can be wrong severalfold, and its clock with it.
 */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SAMPLE_MICROSECONDS 50000
#define ATTEMPTS 100

typedef struct Reading
{
	uint64_t ticks;
	double ms;
} Reading;

/* Reads both clocks at one moment: of many attempts, the least interrupted. */
static Reading
read_clocks(void)
{
	Reading best = {0};
	uint64_t shortest = UINT64_MAX;

	for (int i = 0; i < ATTEMPTS; i++)
	{
		struct timespec now;
		uint64_t before = __builtin_ia32_rdtsc();
		uint64_t took;

		clock_gettime(CLOCK_MONOTONIC, &now);
		took = __builtin_ia32_rdtsc() - before;
		if (took < shortest)
		{
			shortest = took;
			best = (Reading){before + took / 2, now.tv_sec * 1e3 + now.tv_nsec / 1e6};
		}
	}
	return best;
}

int
main(void)
{
	Reading first = read_clocks();
	Reading last;

	usleep(SAMPLE_MICROSECONDS);
	last = read_clocks();
	printf("%.0f\n", (double) (last.ticks - first.ticks) / (last.ms - first.ms));
	return 0;
}
