/*
 * features_homes.c
 *	  The states of the features for home nodes.
 */
#include "postgres.h"

#include "report/report.h"

#define CORRECT_IN_CATALOG                                                             \
	"Correct it with ALTER DATABASE or ALTER ROLE. The catalog "                       \
	"pg_db_role_setting has the values."

/* The state of a feature that needs blocks to be moved, if they cannot be. */
static NpFeature
describe_obstacle(NpResettleObstacle obstacle)
{
	if (!np_mode_is_active(NP_MODE_AUTO))
		return np_mode_idle_reason("home_nodes", NP_MODE_AUTO);
	if (obstacle == NP_RESETTLE_NO_MAP)
		return np_feature_refused(NP_FAILED, NP_CALL_GET_MEMPOLICY,
								  "find the buffers at home");
	if (obstacle == NP_RESETTLE_SPLIT_BUFFERS)
		return np_feature(
			NP_PARTIAL, NP_REASON_NOT_POSSIBLE,
			"Set numa_placement.buffers to auto, and restart.",
			"buffers go to no home, since each is interleaved over several nodes");
	return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
					  "buffers go to no home, since the pool is not placed");
}

static NpFeature
describe_no_automatic_home(void)
{
	if (np_resettle_obstacle() != NP_RESETTLE_POSSIBLE)
		return describe_obstacle(np_resettle_obstacle());
	return np_feature(NP_ACTIVE, NP_REASON_NOT_NEEDED, NULL,
					  "homes follow the load, which calls for none now");
}

/* All the nodes that are listed for any database or role, or for this session. */
static NpSet
listed_nodes(const NpHomeList *list)
{
	NpSet all;
	NpSet nodes;

	if (np_setting_home_nodes(&all) == NP_HOME_FROM_CATALOG)
		np_set_clear(&all);
	for (int i = 0; i < list->count; i++)
	{
		np_set_unpack(&nodes, &list->homes[i].nodes);
		np_foreach_member (node, &nodes)
			np_set_add(&all, node);
	}
	return all;
}

/* The hint for these nodes, which some home names in vain. */
static const char *
where_to_correct(NpSet unusable)
{
	NpSet own;
	NpHomeSource source = np_setting_home_nodes(&own);

	np_set_intersect(&unusable, &own);
	if (source == NP_HOME_FROM_CATALOG || np_set_is_empty(&unusable))
		return CORRECT_IN_CATALOG;
	return source == NP_HOME_FROM_SERVER ?
			   "Correct it in the server's configuration, and reload." :
			   "Correct it with SET, or in the connection's options.";
}

static NpFeature
describe_homes(const NpHomeList *list)
{
	NpSet listed = listed_nodes(list);
	NpSet unusable = listed;

	if (np_set_is_empty(&listed) && list->malformed == 0 &&
		!np_setting_homes_are_auto())
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "no database or role has numa_placement.home_nodes");
	if (!np_topology_is_active())
		return np_mode_idle_reason("home_nodes", NP_MODE_ON);
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_FAILED, NP_CALL_SETAFFINITY, "pin a process");
	if (np_topology_shares_cpus())
		return np_shared_cpus_reason();
	if (np_set_count(&np_topology.cpu_nodes) > 1 && !np_mode_is_active(NP_MODE_AUTO))
		return np_mode_idle_reason("home_nodes", NP_MODE_AUTO);
	if (np_set_count(&np_topology.cpu_nodes) > 1 && np_load_is_hidden())
		return np_load_describe_unknown("sending no session home");

	np_set_subtract(&unusable, &np_topology.cpu_nodes);
	np_set_subtract(&unusable, &np_topology.used);
	if (!np_set_is_empty(&unusable))
		return np_feature(np_set_equal(&unusable, &listed) ? NP_FAILED : NP_PARTIAL,
						  NP_REASON_UNUSABLE_NODES, where_to_correct(unusable),
						  "leaving out unusable nodes %s of numa_placement.home_nodes",
						  np_set_text(&unusable).text);
	if (list->malformed > 0)
		return np_feature(
			NP_PARTIAL, NP_REASON_INVALID_NODES, CORRECT_IN_CATALOG,
			"ignoring a value of numa_placement.home_nodes that is no list");
	if (list->left_out > 0)
		return np_feature(NP_PARTIAL, NP_REASON_TOO_MANY_HOMES,
						  "Reset numa_placement.home_nodes where it matters least.",
						  "ignoring %d homes, since there can be only %d",
						  list->left_out, NP_MAX_HOMES);
	np_set_intersect(&listed, &np_topology.cpu_nodes);
	if (np_set_is_empty(&listed) && np_setting_homes_are_auto())
		return describe_no_automatic_home();
	if (np_set_is_empty(&listed))
		return np_feature(NP_INACTIVE, NP_REASON_NOT_POSSIBLE, NULL,
						  "sessions run free, since no home has a CPU");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
					  "sessions run at home while there is a CPU for them");
}

/* By the list of homes, and by this process's setting. */
NpFeature
np_describe_home_nodes(void)
{
	NpHomeList *list = np_homes_read();
	NpFeature feature = describe_homes(list);

	pfree(list);
	return feature;
}

/* By what homes/resettle.c has recorded. */
NpFeature
np_describe_home_buffers(void)
{
	NpOutcome outcome = np_outcome(NP_FEATURE_HOME_BUFFERS);
	NpResettleObstacle obstacle = np_resettle_obstacle();
	bool is_current =
		outcome.amount == np_homes_generation() ||
		(outcome.code != NP_REASON_OK && outcome.code != NP_REASON_HOME_FULL);

	if (np_mode_is_active(NP_MODE_AUTO) && !np_homes_are_in_use() &&
		outcome.code == NP_REASON_OK &&
		(is_current || obstacle != NP_RESETTLE_POSSIBLE))
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "no database or role has a home");
	if (obstacle != NP_RESETTLE_POSSIBLE)
		return describe_obstacle(obstacle);

	switch (is_current ? outcome.code : NP_REASON_IN_PROGRESS)
	{
		case NP_REASON_OK:
			return np_feature(
				NP_ACTIVE, NP_REASON_OK, NULL, "%s",
				outcome.detail ?
					"much used buffers follow their readers, and others are evicted" :
					"buffers follow their readers");
		case NP_REASON_HOME_FULL:
			return np_feature(
				NP_PARTIAL, NP_REASON_HOME_FULL,
				"Add nodes to the homes whose buffers numa_databases shows elsewhere, or give their nodes more in numa_placement.weights.",
				"%d MB of buffers are not at home, since there is no room",
				outcome.detail);
		case NP_REASON_NO_WORKER_SLOT:
			return np_feature(NP_PARTIAL, NP_REASON_NO_WORKER_SLOT,
							  NP_HINT_MORE_WORKER_SLOTS,
							  "no background worker slot is free to move buffers home");
		case NP_REASON_MOVES_FAIL:
			if (outcome.detail)
				return np_feature(
					NP_FAILED, NP_REASON_MOVES_FAIL,
					"Reset the homes, and look for a numa_placement that knows this server.",
					"buffers go to no home, since this server does not read blocks into the buffers that it is given");
			return np_feature(
				NP_PARTIAL, NP_REASON_MOVES_FAIL,
				"The log says why. It is tried again, ever more rarely.",
				"buffers are not getting home, since the background worker \"numa_placement resettle\" fails");
		default:
			return np_feature(NP_ACTIVE, NP_REASON_IN_PROGRESS, NULL,
							  "moving buffers to where their readers are");
	}
}
