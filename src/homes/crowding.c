/*
 * crowding.c
 *	  Which sessions should leave a home that is too small, and which should come back.
 *
 * Pure functions, so that they can be tested for any machine.  Amounts are in CPUs, as
 * means over one sample of the load.
 */
#include "postgres.h"

#include "homes/homes.h"

/* A home is full if less than this idles, or less than this part of it. */
#define FULL_IDLE_CPUS 0.2
#define FULL_IDLE_PART 0.05

/*
 * Leaving pays if so much idles elsewhere, or this part of what is there, and the home
 * is short of so much.
 */
#define INVITING_IDLE_CPUS 0.75
#define INVITING_IDLE_PART 0.2
#define NOTABLE_SHORTAGE 0.5

/* What a home may be asked for beyond its room, since measurements are rough. */
#define MARGIN_CPUS 0.1

/*
 * Sessions that together use so many times their home's room all leave it.  Their data
 * is being spread by then (readers.c), so confining a few would only hold those back.
 * They all stay away down to the second figure, and all come back below the third.
 */
#define OVERWHELMING 1.65
#define STILL_OVERWHELMING 1.4
#define FITTING 1.1

/* The part of a falling demand that is remembered for the next sample. */
#define DEMAND_MEMORY 0.8

static bool
is_full(double idle, int size)
{
	return idle < Max(FULL_IDLE_CPUS, FULL_IDLE_PART * size);
}

static bool
is_inviting(const NpHomeLoad *load, double idle)
{
	return load->cpus_elsewhere > 0 &&
		   idle > Min(INVITING_IDLE_CPUS, INVITING_IDLE_PART * load->cpus_elsewhere);
}

/* Are the home's cores all busy while others idle?  Or else the same of its CPUs? */
bool
np_home_is_crowded(const NpHomeLoad *load)
{
	return (is_full(load->idle.cores, load->cores) &&
			is_inviting(load, load->idle_elsewhere.cores)) ||
		   (is_full(load->idle.cpus, load->cpus) &&
			is_inviting(load, load->idle_elsewhere.cpus));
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
 * Enough leave to end the shortage.  They will compete with the other homes' sessions,
 * so they are not many more than the idle CPUs can take.
 */
static void
choose_leavers(const NpHomeLoad *load, NpCpuUse *uses, int count, double shortage)
{
	double excess = Min(shortage, 2 * load->idle_elsewhere.cpus);

	qsort(uses, count, sizeof(NpCpuUse), longest_wait_first);
	for (int i = 0; i < count && excess > MARGIN_CPUS; i++)
	{
		uses[i].moves = !uses[i].away;
		if (uses[i].moves)
			excess -= uses[i].running + uses[i].waiting;
	}
}

/*
 * A session comes back if the home's own sessions leave room for it, even if strangers
 * are using that room: they may be there only because it is away.  If they cannot
 * leave, it will have to again, and is then held off until it sees idle CPUs.
 */
static void
choose_returners(const NpHomeLoad *load, NpCpuUse *uses, int count, double room,
				 bool all_fit)
{
	double idle = load->idle.cpus;

	for (int i = 0; i < count; i++)
	{
		double needed = uses[i].demand;

		uses[i].moves = uses[i].away && (all_fit || needed <= room + MARGIN_CPUS) &&
						(!uses[i].held || needed <= idle + MARGIN_CPUS);
		if (uses[i].moves)
		{
			room -= needed;
			idle -= needed;
		}
	}
}

/* A core has room for one process, until the machine has more at work than cores. */
static double
room_in(const NpHomeLoad *load)
{
	return Min(load->cores * Max(load->machine_per_core, 1), load->cpus);
}

/* Should all of a home's processes be away, which together keep so many CPUs busy? */
bool
np_home_is_overwhelmed(const NpHomeLoad *load, double running, bool all_away)
{
	return running > (all_away ? STILL_OVERWHELMING : OVERWHELMING) * room_in(load);
}

/* Sets "moves" for each process of a home that is not overwhelmed.  May reorder them.
 */
void
np_crowding_decide(const NpHomeLoad *load, NpCpuUse *uses, int count)
{
	double room = room_in(load);
	double running = 0;
	double running_at_home = 0;
	double demand_at_home = 0;
	double shortage = 0;

	for (int i = 0; i < count; i++)
	{
		Assert(uses[i].running >= 0 && uses[i].waiting >= 0);
		running += uses[i].running;
		if (uses[i].away)
			continue;
		running_at_home += uses[i].running;
		demand_at_home += uses[i].demand;
		shortage += uses[i].waiting;
	}
	shortage += Max(running_at_home - room, 0);

	if (np_home_is_crowded(load) && shortage >= NOTABLE_SHORTAGE)
		choose_leavers(load, uses, count, shortage);
	else
		/*
		 * On a full machine they wait wherever they are, so what they get is what
		 * counts.
		 */
		choose_returners(
			load, uses, count, room - demand_at_home,
			running <= FITTING * room &&
				!is_inviting(load, load->idle.cpus + load->idle_elsewhere.cpus));
}
