/*
 * assign.c
 *	  Which databases and roles should have which homes.
 *
 * Pure functions, so that they can be tested for any machine and load.  Both the
 * automatic homes and the advice go by them.
 *
 * A home is one node, or else a socket.  Whoever has one keeps it under a load that
 * would not have won it, and newcomers go in the order of their OIDs.  So the noise of
 * measuring changes nothing.
 */
#include "postgres.h"

#include "homes/homes.h"

/* A tenant is busy from this part of a node's cores, and at least so many. */
#define BUSY_PART 0.1
#define BUSY_CORES 0.25

/* By how much a node may be overbooked to give a home, and to let one stand. */
#define CORES_TO_GET 1.1
#define CORES_TO_KEEP 1.4
#define BYTES_TO_GET 1.25
#define BYTES_TO_KEEP 2.0

/* For how many seconds a first home must have been called for. */
#define FIRST_PATIENCE 15.0

/*
 * The patience doubles with each change, up to this, until a home has lasted so long.
 */
#define MOST_PATIENCE 1800.0
#define LASTING (2 * MOST_PATIENCE)

/*
 * What the nodes have, and what is booked on them.  By position in the list of sites.
 */
typedef struct Booking
{
	const NpSite *sites;
	int nsites;
	double per_core; /* the load that a core is to carry */
	double load[NP_MAX_NODES];
	double bytes[NP_MAX_NODES];
	int tenants[NP_MAX_NODES]; /* the busy ones */
} Booking;

/* The sums over some nodes. */
typedef struct Room
{
	int nodes;
	int tenants;
	double cores;
	double load;
	double capacity;
	double bytes;
} Room;

/* Does so much load make a home worth while on this machine? */
bool
np_is_busy(const NpSite *sites, int nsites, double load)
{
	int cores = 0;

	for (int i = 0; i < nsites; i++)
		cores = Max(cores, sites[i].cores);
	return load >= Max(BUSY_CORES, BUSY_PART * cores);
}

static bool
is_busy(const Booking *booking, const NpTenant *tenant)
{
	return np_is_busy(booking->sites, booking->nsites, tenant->load);
}

static Room
room_of(const Booking *booking, const NpSet *nodes)
{
	Room room = {0};

	for (int i = 0; i < booking->nsites; i++)
	{
		if (!np_set_has(nodes, booking->sites[i].node))
			continue;
		room.nodes++;
		room.tenants += booking->tenants[i];
		room.cores += booking->sites[i].cores * booking->per_core;
		room.load += booking->load[i];
		room.capacity += (double) booking->sites[i].bytes;
		room.bytes += booking->bytes[i];
	}
	return room;
}

static bool
fits(const Booking *booking, const NpTenant *tenant, const NpSet *nodes, bool to_keep)
{
	Room room = room_of(booking, nodes);

	return (!is_busy(booking, tenant) ||
			room.load + tenant->load <=
				room.cores * (to_keep ? CORES_TO_KEEP : CORES_TO_GET)) &&
		   room.bytes + (double) tenant->bytes <=
			   room.capacity * (to_keep ? BYTES_TO_KEEP : BYTES_TO_GET);
}

/* Makes these nodes the tenant's wanted home, and books it evenly on them. */
static void
book(Booking *booking, NpTenant *tenant, const NpSet *nodes)
{
	int count = room_of(booking, nodes).nodes;

	tenant->wanted = *nodes;
	for (int i = 0; i < booking->nsites; i++)
	{
		if (!np_set_has(nodes, booking->sites[i].node))
			continue;
		booking->load[i] += tenant->load / count;
		booking->bytes[i] += (double) tenant->bytes / count;
		booking->tenants[i] += is_busy(booking, tenant);
	}
}

/*
 * Gives the node or socket with the fewest tenants, of those that have room; and of
 * those, one that the tenant is on already.  All nodes together are no home.
 */
static bool
find_home(const Booking *booking, const NpTenant *tenant, bool whole_socket,
		  NpSet *best)
{
	int best_rank = PG_INT32_MAX;

	for (int i = 0; i < booking->nsites; i++)
	{
		NpSet nodes = {{0}};
		Room room;
		int rank;

		for (int j = 0; j < booking->nsites; j++)
			if (j == i ||
				(whole_socket && booking->sites[j].socket == booking->sites[i].socket))
				np_set_add(&nodes, booking->sites[j].node);
		room = room_of(booking, &nodes);
		rank = 2 * room.tenants + !np_set_has(&tenant->home, booking->sites[i].node);
		if (room.nodes < booking->nsites && rank < best_rank &&
			fits(booking, tenant, &nodes, false))
		{
			*best = nodes;
			best_rank = rank;
		}
	}
	return best_rank < PG_INT32_MAX;
}

static bool
needs_home(const Booking *booking, const NpTenant *tenant)
{
	return is_busy(booking, tenant) && np_set_is_empty(&tenant->wanted) &&
		   !tenant->fixed;
}

/* Is the tenant too large for any one node, even an empty one? */
static bool
needs_socket(const Booking *booking, const NpTenant *tenant)
{
	Booking empty = {booking->sites, booking->nsites, booking->per_core};
	NpSet nodes;

	return !find_home(&empty, tenant, false, &nodes);
}

/*
 * Houses the busy tenants in this order, those first that need a socket.  Returns their
 * load.
 */
static double
house(Booking *booking, NpTenant **order, int count)
{
	double housed = 0;

	for (int pass = 0; pass < 2; pass++)
	{
		for (int i = 0; i < count; i++)
		{
			NpTenant *tenant = order[i];
			NpSet nodes;

			if (!needs_home(booking, tenant) ||
				(pass == 0 && !needs_socket(booking, tenant)) ||
				!(find_home(booking, tenant, false, &nodes) ||
				  find_home(booking, tenant, true, &nodes)))
				continue;
			book(booking, tenant, &nodes);
			housed += tenant->load;
		}
	}
	return housed;
}

static int
by_key(const void *a, const void *b)
{
	return np_home_key_compare((*(NpTenant *const *) a)->key,
							   (*(NpTenant *const *) b)->key);
}

static int
busiest_first(const void *a, const void *b)
{
	double x = (*(NpTenant *const *) a)->load;
	double y = (*(NpTenant *const *) b)->load;

	return x != y ? (x < y) - (x > y) : by_key(a, b);
}

/*
 * Houses them in this order, on a copy of the booking, and undoes it.  Returns the
 * load.
 */
static double
try_order(Booking booking, NpTenant **order, int count,
		  int (*compare)(const void *, const void *))
{
	double housed;

	qsort(order, count, sizeof(NpTenant *), compare);
	housed = house(&booking, order, count);
	for (int i = 0; i < count; i++)
		np_set_clear(&order[i]->wanted);
	return housed;
}

/* The order of the OIDs gives way only where the largest first houses more. */
static void
house_the_rest(Booking *booking, NpTenant **all, int count)
{
	NpTenant *order[NP_MAX_TENANTS];
	int waiting = 0;
	double largest_first;

	for (int i = 0; i < count; i++)
		if (needs_home(booking, all[i]))
			order[waiting++] = all[i];
	largest_first = try_order(*booking, order, waiting, busiest_first);
	if (largest_first > try_order(*booking, order, waiting, by_key) + BUSY_CORES / 2)
		qsort(order, waiting, sizeof(NpTenant *), busiest_first);
	(void) house(booking, order, waiting);
}

/*
 * Lets the homes of the busy tenants stand that still fit, or else those of the others.
 */
static void
keep_homes(Booking *booking, NpTenant **order, int count, bool busy)
{
	for (int i = 0; i < count; i++)
		if (!order[i]->fixed && is_busy(booking, order[i]) == busy &&
			room_of(booking, &order[i]->home).nodes > 0 &&
			fits(booking, order[i], &order[i]->home, true))
			book(booking, order[i], &order[i]->home);
}

/*
 * Sets each tenant's "wanted": the home that it should have, or none.  The result does
 * not depend on the order of the tenants, of which there are at most NP_MAX_TENANTS.
 */
void
np_assign(const NpSite *sites, int nsites, NpTenant *tenants, int count)
{
	Booking booking = {sites, nsites};
	NpTenant *order[NP_MAX_TENANTS];
	double load = 0;
	int cores = 0;
	int housed = 0;

	Assert(count <= NP_MAX_TENANTS && nsites <= NP_MAX_NODES);
	for (int i = 0; i < nsites; i++)
		cores += sites[i].cores;
	for (int i = 0; i < count; i++)
	{
		order[i] = &tenants[i];
		np_set_clear(&tenants[i].wanted);
		load += tenants[i].load;
	}
	qsort(order, count, sizeof(NpTenant *), by_key);

	/* Threads of a core count only once all cores are busy. */
	booking.per_core = Max(load / Max(cores, 1), 1);

	for (int i = 0; i < count; i++)
		if (order[i]->fixed)
			book(&booking, order[i], &order[i]->home);
	keep_homes(&booking, order, count, true);
	house_the_rest(&booking, order, count);
	keep_homes(&booking, order, count, false);

	/* A home for one tenant alone would just leave the other nodes idle. */
	for (int i = 0; i < count; i++)
		housed += is_busy(&booking, order[i]) && !np_set_is_empty(&order[i]->wanted);
	for (int i = 0; i < count && housed < 2; i++)
		if (np_set_is_empty(&order[i]->home))
			np_set_clear(&order[i]->wanted);
}

/*
 * After np_assign(), and so many seconds after the last call: gives the tenant its
 * wanted home if its present one has been wrong for long enough.  Returns whether it
 * has.
 */
bool
np_assign_follow(NpTenant *tenant, double seconds)
{
	tenant->lasted += seconds;
	tenant->wrong_for =
		np_set_equal(&tenant->home, &tenant->wanted) ? 0 : tenant->wrong_for + seconds;
	if (tenant->patience > 0 && tenant->lasted > LASTING)
		tenant->patience = NP_LEAST_PATIENCE;
	if (tenant->wrong_for < Max(tenant->patience, FIRST_PATIENCE))
		return false;
	tenant->home = tenant->wanted;
	tenant->patience = Min(Max(2 * tenant->patience, NP_LEAST_PATIENCE), MOST_PATIENCE);
	tenant->lasted = tenant->wrong_for = 0;
	return true;
}
