/*
 * features_cpu.c
 *	  The states of the features that place processes and their own memory.
 *
 * They follow from the settings and the topology.  Some of those settings differ
 * between sessions, so each session sees its own states.
 */
#include "postgres.h"

#include "storage/dsm_impl.h"

#include "report/report.h"

/* For a feature that needs only this call.  "effect" is the reason while it works. */
static NpFeature
describe_setting(const char *setting, NpMode mode, NpCall call, const char *effect)
{
	if (!np_mode_is_active(mode))
		return np_mode_idle_reason(setting, mode);
	if (call == NP_CALL_SETAFFINITY && np_topology_shares_cpus())
		return np_shared_cpus_reason();
	if (!np_call_works(call))
		return np_feature_refused(NP_FAILED, call,
								  call == NP_CALL_SETAFFINITY ? "pin a process" :
																"set a memory policy");
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s", effect);
}

/* Which nodes are in use, and whether the setting "nodes" could be followed. */
NpFeature
np_describe_nodes(void)
{
	const char *hint = "Correct numa_placement.nodes and restart; the view numa_nodes "
					   "shows which nodes are usable.";
	NpSet unusable = np_topology.listed;

	np_set_subtract(&unusable, &np_topology.used);
	np_set_subtract(&unusable, &np_topology.cpu_nodes);

	if (np_topology.enabled && np_topology.nodes == NP_NODES_INVALID)
		return np_feature(NP_FAILED, NP_REASON_INVALID_NODES, hint,
						  "placing nothing, because in numa_placement.nodes %s",
						  np_setting_nodes_problem());
	if (np_topology.enabled && np_topology.nodes == NP_NODES_LIST &&
		np_set_is_empty(&np_topology.used))
		return np_feature(
			NP_FAILED, NP_REASON_NO_USABLE_NODE, hint,
			"placing nothing, because numa_placement.nodes names no usable "
			"node: %s",
			np_set_text(&np_topology.listed).text);
	if (!np_mode_is_active(np_topology.nodes == NP_NODES_LIST ? NP_MODE_ON :
																NP_MODE_AUTO))
		return np_mode_idle_reason("nodes", NP_MODE_AUTO);
	if (np_topology.confined && !np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_PARTIAL, NP_CALL_SETAFFINITY,
								  "confine the server");
	if (!np_set_is_empty(&unusable))
		return np_feature(NP_PARTIAL, NP_REASON_UNUSABLE_NODES, hint,
						  "leaving out unusable nodes %s of numa_placement.nodes",
						  np_set_text(&unusable).text);
	return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s nodes %s",
					  np_topology.confined ? "confined to" : "using",
					  np_set_text(&np_topology.used).text);
}

NpFeature
np_describe_process_memory(void)
{
	if (np_process_memory == NP_PROCESS_MEMORY_INHERIT &&
		np_topology.nodes != NP_NODES_LIST)
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "private memory keeps the inherited policy");
	return describe_setting("process_memory", NP_MODE_ON, NP_CALL_SET_MEMPOLICY,
							np_process_memory == NP_PROCESS_MEMORY_INTERLEAVE ?
								"private memory is interleaved" :
							np_topology.nodes == NP_NODES_LIST ?
								"private memory prefers the listed nodes" :
								"private memory is local");
}

NpFeature
np_describe_pin_workers(void)
{
	static const char *const effects[] = {
		[NP_PIN_WORKERS_OFF] = "",
		[NP_PIN_WORKERS_AUTO] =
			"parallel workers run near their leader while CPUs there are idle, or spread for a local scan",
		[NP_PIN_WORKERS_ON] = "parallel workers run on their leader's node",
		[NP_PIN_WORKERS_SPREAD] = "parallel workers are spread over the nodes",
	};
	NpFeature feature =
		describe_setting("pin_workers", np_pin_workers_mode(np_pin_workers),
						 NP_CALL_SETAFFINITY, effects[np_pin_workers]);

	if (feature.state == NP_ACTIVE && np_pin_workers == NP_PIN_WORKERS_AUTO &&
		!np_load_is_known())
		return np_load_describe_unknown("not pinning parallel workers");
	return feature;
}

/* At start: logs it if /proc hides the load from pin_workers, which is no fault. */
void
np_log_hidden_load(void)
{
	NpFeature feature = np_describe_pin_workers();

	if (feature.notable)
		ereport(LOG, (errmsg("numa_placement: %s", feature.reason),
					  errhint("%s", feature.hint)));
}

NpFeature
np_describe_parallel_memory(void)
{
	NpFeature feature =
		describe_setting("parallel_memory", np_parallel_memory_mode(np_parallel_memory),
						 NP_CALL_SET_MEMPOLICY, "parallel hash tables are placed");
	bool is_auto = np_parallel_memory == NP_PARALLEL_MEMORY_AUTO;

	/* That "auto" may set no policy is no fault, but usual in a container. */
	if (is_auto && feature.state == NP_FAILED)
		feature.state = NP_INACTIVE;
	if (feature.state != NP_ACTIVE)
		return feature;
	if (is_auto && np_private_memory_was_chosen())
		return np_feature(NP_INACTIVE, NP_REASON_POLICY_CHOSEN, NULL,
						  "parallel hash tables follow the memory policy %s",
						  np_process_memory == NP_PROCESS_MEMORY_INTERLEAVE ?
							  "of numa_placement.process_memory" :
							  "that the server was started with");
	if (min_dynamic_shared_memory > 0)
		return np_feature(is_auto ? NP_INACTIVE : NP_PARTIAL, NP_REASON_PREALLOCATED,
						  "To have them placed, set min_dynamic_shared_memory = 0 and "
						  "restart.",
						  "parallel hash tables that fit in min_dynamic_shared_memory "
						  "lie in the main segment, and cannot follow their group");
	return feature;
}

/* Without the kernel's help the scans are stock's, so this never warns. */
NpFeature
np_describe_local_scans(void)
{
	NpMode mode = np_local_scans_mode(np_local_scans);

	if (!np_mode_is_active(mode))
		return np_mode_idle_reason("local_scans", mode);
	if (np_topology_shares_cpus())
		return np_shared_cpus_reason();
	if (!np_map_is_usable())
		return np_segment.base == NULL ?
				   np_feature(NP_INACTIVE, NP_REASON_NO_PROCFS, NULL,
							  "/proc is not readable") :
				   np_feature_refused(NP_INACTIVE, NP_CALL_GET_MEMPOLICY,
									  "ask where pages are");
	if (np_local_scans == NP_SCANS_COUNT)
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "numa_placement.local_scans is count, so parallel scans are "
						  "counted, but read buffers on any node");
	if (np_local_scans == NP_SCANS_ON)
		return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
						  "parallel scans read each buffer on its own node");
	return np_feature(
		NP_ACTIVE, NP_REASON_OK, NULL,
		"parallel scans of %d MB or more read each buffer on its own node",
		(int) (np_large_table_bytes() / NP_MB));
}

NpFeature
np_describe_pin_backends(void)
{
	return describe_setting("pin_backends", np_pin_backends, NP_CALL_SETAFFINITY,
							"backends run on the node of their PGPROC");
}

/* The state of the feature for one of np_process_lists[]. */
NpFeature
np_describe_process_list(NpProcessList which)
{
	const char *setting = np_process_lists[which].name;
	char hint[128];
	NpSet unusable;
	NpSet usable;

	if (!np_setting_process_nodes(which, &unusable))
		return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
						  "numa_placement.%s is empty", setting);
	if (!np_topology_is_active())
		return np_mode_idle_reason(setting, NP_MODE_ON);
	if (!np_call_works(NP_CALL_SETAFFINITY))
		return np_feature_refused(NP_FAILED, NP_CALL_SETAFFINITY, "pin a process");

	(void) np_background_nodes(which, &usable);
	np_set_subtract(&unusable, &usable);
	if (np_set_is_empty(&unusable))
		return np_feature(NP_ACTIVE, NP_REASON_OK, NULL, "%s on nodes %s",
						  np_process_lists[which].who_runs, np_set_text(&usable).text);
	snprintf(hint, sizeof(hint), "Correct numa_placement.%s and reload.", setting);
	return np_feature(
		np_set_is_empty(&usable) ? NP_FAILED : NP_PARTIAL, NP_REASON_UNUSABLE_NODES,
		hint, "leaving out nodes %s of numa_placement.%s, which have no allowed CPU",
		np_set_text(&unusable).text, setting);
}
