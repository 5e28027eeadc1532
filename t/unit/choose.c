/*
 * choose.c
 *	  Properties of the choice of nodes for a parallel group.
 */
#include "postgres.h"

#include "cpu/cpu.h"
#include "unit.h"

#define SAME_SOCKET 12
#define OTHER_SOCKET 32

/* The leader is on the first node of the first socket. */
static NpChoice
idle_machine(int sockets, int per_socket, int cpus, int processes)
{
	NpChoice choice = {.processes = processes, .may_move = true};

	for (int node = 0; node < sockets * per_socket; node++)
		choice.candidates[choice.count++] = (NpCandidate){
			.node = node,
			.distance = node == 0		  ? 0 :
						node < per_socket ? SAME_SOCKET :
											OTHER_SOCKET,
			.idle = cpus,
		};
	return choice;
}

static NpChoice
random_choice(void)
{
	int sockets = between(1, 4);
	int cpus = any_magnitude(1, 32);
	NpChoice choice = idle_machine(sockets, any_magnitude(1, 32), cpus, 2);
	int shift = between(0, 500);

	for (int i = 0; i < choice.count; i++)
	{
		NpCandidate *candidate = &choice.candidates[i];

		candidate->node = (choice.count - i) * 3 + shift;
		candidate->claimed = one_in(2) ? 0 : between(0, cpus);
		candidate->idle -= candidate->claimed + (one_in(2) ? 0 : between(0, cpus));
	}
	choice.origin = choice.candidates[0].node;
	choice.processes = any_magnitude(2, 40);
	choice.forced = one_in(5);
	choice.may_move = one_in(2);
	choice.unlocated = one_in(4) ? between(1, 4) : 0;
	return choice;
}

static const NpCandidate *
find(const NpChoice *choice, int node)
{
	for (int i = 0; i < choice->count; i++)
		if (choice->candidates[i].node == node)
			return &choice->candidates[i];
	fail(__FILE__, __LINE__, "the node is a candidate");
}

static void
claims_idle_cpus(void)
{
	NpChoice choice = random_choice();
	NpClaim claim = np_choose(&choice);
	NpSet nodes = {{0}};
	bool has_siblings = false;
	int cpus = 0;

	for (int i = 0; i < choice.count; i++)
		has_siblings |= choice.candidates[i].distance == SAME_SOCKET;
	for (int i = 0; i < claim.count; i++)
	{
		const NpCandidate *candidate = find(&choice, claim.node[i]);

		CHECK(claim.cpus[i] > 0 && !np_set_has(&nodes, claim.node[i]));
		CHECK(choice.forced || claim.cpus[i] <= candidate->idle - choice.unlocated);
		CHECK(claim.count == 1 || !has_siblings || candidate->distance != OTHER_SOCKET);
		np_set_add(&nodes, claim.node[i]);
		cpus += claim.cpus[i];
	}
	CHECK(claim.count == 0 || cpus == choice.processes);
	CHECK(claim.count == 0 || choice.may_move || np_set_has(&nodes, choice.origin));
	CHECK(claim.count <= 1 || claim.count < choice.count);
}

static void
prefers_one_node(void)
{
	NpChoice choice = random_choice();
	bool room = choice.forced;

	for (int i = 0; i < (choice.may_move ? choice.count : 1); i++)
		room |= choice.candidates[i].idle - choice.unlocated >= choice.processes;
	CHECK(!room || np_choose(&choice).count == 1);
}

/* Nobody finishes, so the machine fills up evenly and then groups run free. */
static void
spreads_leaders(void)
{
	int nodes = between(2, 8);
	int groups_per_node = between(1, 8);
	int processes = between(2, 5);
	NpChoice machine = idle_machine(nodes, 1, groups_per_node * processes, processes);

	for (int group = 0; group < nodes * groups_per_node; group++)
	{
		NpChoice choice = machine;
		NpClaim claim = np_choose(&choice);

		CHECK(claim.count == 1 && (group > 0 || claim.node[0] == 0));
		CHECK(machine.candidates[claim.node[0]].claimed == group / nodes * processes);
		machine.candidates[claim.node[0]].claimed += processes;
		machine.candidates[claim.node[0]].idle -= processes;
	}
	CHECK(np_choose(&machine).count == 0);
}

static void
widens_to_socket(void)
{
	NpChoice fits = idle_machine(2, 4, 2, 7);
	NpChoice too_large = idle_machine(2, 4, 2, 9);
	NpChoice single_cpus = idle_machine(4, 1, 1, 2);
	NpClaim claim = np_choose(&fits);

	CHECK(claim.count == 4 && claim.node[0] == 0 && claim.node[3] == 3 &&
		  claim.cpus[3] == 1);
	CHECK(np_choose(&too_large).count == 0);
	CHECK(np_choose(&single_cpus).count == 2);
}

static void
spreads_evenly(void)
{
	NpChoice choice = random_choice();
	int cpus[NP_MAX_NODES] = {0};
	int most = 0;
	int total = 0;
	int idle = 0;
	int nodes;
	NpClaim claim;

	choice.form = NP_FORM_SPREAD;
	claim = np_choose(&choice);
	nodes = Min(choice.count, NP_MAX_CLAIM_NODES);
	for (int i = 0; i < claim.count; i++)
	{
		cpus[find(&choice, claim.node[i]) - choice.candidates] = claim.cpus[i];
		most = Max(most, claim.cpus[i]);
		total += claim.cpus[i];
	}
	for (int i = 0; i < nodes; i++)
		idle += Max(choice.candidates[i].idle, 0);

	if (claim.count == 0)
	{
		CHECK(!choice.forced);
		CHECK(idle - choice.unlocated < choice.processes ||
			  (!choice.may_move && choice.candidates[0].idle <= 0));
		return;
	}
	CHECK(claim.spread && total == choice.processes);
	CHECK(cpus[0] > 0 || (choice.may_move && choice.candidates[0].idle <= 0));
	for (int i = 0; i < nodes; i++)
	{
		int room = choice.forced ? choice.processes : Max(choice.candidates[i].idle, 0);

		CHECK(cpus[i] <= room);
		CHECK(cpus[i] >= most - 1 || cpus[i] == room);
	}
}

/* However few of the workers come, no node gets a second before all have one. */
static void
members_fill_evenly(void)
{
	NpChoice choice = idle_machine(between(1, 8), 1, 64, between(2, 40));
	int members[NP_MAX_CLAIM_NODES] = {0};
	NpClaim claim;

	choice.form = NP_FORM_SPREAD;
	claim = np_choose(&choice);
	for (int i = 0; i < choice.processes; i++)
	{
		int current = between(NP_NO_NODE, claim.count);
		int node = np_claim_next_node(&claim, members, current);
		bool could_stay =
			current >= 0 && current < claim.count &&
			members[current] < (i < claim.count ? 1 : claim.cpus[current]);

		/* On this machine a node's number is its place in the claim. */
		CHECK(could_stay == (node == current));
		CHECK(members[node] < (i < claim.count ? 1 : claim.cpus[node]));
		members[node]++;
	}
}

static void
spreads_rather_than_free(void)
{
	NpChoice fits = idle_machine(4, 1, 2, 2);
	NpChoice too_large = idle_machine(4, 1, 2, 8);
	NpClaim claim;

	fits.form = too_large.form = NP_FORM_TOGETHER_OR_SPREAD;
	claim = np_choose(&fits);
	CHECK(claim.count == 1 && !claim.spread);
	claim = np_choose(&too_large);
	CHECK(claim.count == 4 && claim.spread);
}

static void
lends_unused_cores(void)
{
	NpClaim wide = {.count = 3, .node = {0, 1, 2}, .cpus = {2, 2, 1}};
	NpClaim spread = {.spread = true, .count = 2, .node = {0, 1}, .cpus = {2, 2}};

	np_claim_rest(&wide, (int[]){3, 0, 0});
	CHECK(wide.resting[0] == 0 && wide.resting[1] == 1 && wide.resting[2] == 1);
	np_claim_rest(&wide, (int[]){5, 0, 0});
	CHECK(wide.resting[0] == 0 && wide.resting[1] == 0 && wide.resting[2] == 0);
	np_claim_rest(&spread, (int[]){3, 0});
	CHECK(spread.resting[0] == 0 && spread.resting[1] == 2);
}

/* A resting group leaves its node idle, but will want it back. */
static void
shares_with_sleepers_last(void)
{
	NpChoice choice = idle_machine(2, 1, 2, 2);

	choice.candidates[0].claimed = 2;
	CHECK(np_choose(&choice).node[0] == 1);
	choice.candidates[1].claimed = 2;
	choice.candidates[1].idle = 0;
	CHECK(np_choose(&choice).count == 1 && np_choose(&choice).node[0] == 0);
}

const Test choose_tests[] = {
	{"choose: the cores that a group does not use rest", lends_unused_cores, 1},
	{"choose: a sleeping group's node is taken last", shares_with_sleepers_last, 1},
	{"choose: a group is spread evenly, over idle CPUs", spreads_evenly, 10000},
	{"choose: the members of a spread group fill it evenly", members_fill_evenly, 1000},
	{"choose: a mixed plan spreads if it cannot stay together",
	 spreads_rather_than_free, 1},
	{"choose: a claim is for the whole group, on idle CPUs", claims_idle_cpus, 10000},
	{"choose: one node is taken if one has room", prefers_one_node, 5000},
	{"choose: leaders that start together spread out", spreads_leaders, 200},
	{"choose: a large group widens to its socket and no further", widens_to_socket, 1},
	{NULL},
};
