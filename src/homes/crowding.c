/*
 * crowding.c
 *	  Which processes should leave a home, and which should come back.
 *
 * Pure functions, so that they can be tested for any machine.  All amounts are in
 * CPUs, as means over a sample.
 */
#include "postgres.h"

#include "homes/homes.h"

/* A home is full if less than this idles, or less than this part of it. */
#define FULL_IDLE_CPUS 0.2
#define FULL_IDLE_PART 0.05

/* Leaving pays if so much idles elsewhere, and so many processes wait. */
#define INVITING_IDLE_CPUS 0.75
#define QUEUE_LENGTH 0.5

/* What a home may be asked for beyond its CPUs, since measurements are rough. */
#define MARGIN_CPUS 0.1

/* The part of a falling demand that is remembered for the next sample. */
#define DEMAND_MEMORY 0.8

/* Are the home's CPUs all busy while others idle? */
bool
np_home_is_crowded(const NpHomeLoad *load)
{
	return load->idle < Max(FULL_IDLE_CPUS, FULL_IDLE_PART * load->cpus) &&
		   load->idle_elsewhere >= INVITING_IDLE_CPUS;
}

/*
 * What a process would take if it never had to wait, after one more sample.  That
 * rises at once and falls slowly, so that a short lull calls nobody back.
 */
double
np_demand_update(double demand, double running, double waiting)
{
	double now = running + waiting >= 1 ? 1 : running / (1 - waiting);

	return Max(now, demand * DEMAND_MEMORY + now * (1 - DEMAND_MEMORY));
}

static int
longest_wait_first(const void *a, const void *b)
{
	double x = ((const NpCpuUse *) a)->waiting;
	double y = ((const NpCpuUse *) b)->waiting;

	return (x < y) - (x > y);
}

/*
 * As many leave as stand in the queue.  Those that leave compete with the other
 * homes, so they are not many more than the idle CPUs can take.
 */
static void
choose_leavers(const NpHomeLoad *load, NpCpuUse *uses, int count, double queue)
{
	double excess = Min(queue, 2 * load->idle_elsewhere);

	qsort(uses, count, sizeof(NpCpuUse), longest_wait_first);
	for (int i = 0; i < count && excess > MARGIN_CPUS; i++)
	{
		uses[i].moves = !uses[i].away;
		if (uses[i].moves)
			excess -= uses[i].running + uses[i].waiting;
	}
}

/*
 * One comes back if the home's own processes leave room for it, even if strangers
 * are using that room: they may be there only because it is away.  If they cannot
 * leave, it will spill again, and is then held until it sees idle CPUs.
 */
static void
choose_returners(const NpHomeLoad *load, NpCpuUse *uses, int count, double room)
{
	double idle = load->idle;

	for (int i = 0; i < count; i++)
	{
		double needed = uses[i].demand;

		uses[i].moves = uses[i].away && needed <= room + MARGIN_CPUS &&
						(!uses[i].held || needed <= idle + MARGIN_CPUS);
		if (uses[i].moves)
		{
			room -= needed;
			idle -= needed;
		}
	}
}

/* Sets "moves" for each process of one home.  May reorder them. */
void
np_crowding_decide(const NpHomeLoad *load, NpCpuUse *uses, int count)
{
	double queue = 0;
	double room = load->cpus;

	for (int i = 0; i < count; i++)
	{
		Assert(uses[i].running >= 0 && uses[i].waiting >= 0);
		uses[i].moves = false;
		if (!uses[i].away)
		{
			queue += uses[i].waiting;
			room -= uses[i].demand;
		}
	}
	if (np_home_is_crowded(load) && queue >= QUEUE_LENGTH)
		choose_leavers(load, uses, count, queue);
	else
		choose_returners(load, uses, count, room);
}
