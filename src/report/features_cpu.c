/*
 * features_cpu.c
 *	  The states of the features that follow from settings alone.
 *
 * Some of these settings differ between sessions, so the states are worked out
 * for whoever asks.  They are published only for the sake of the warnings.
 */
#include "postgres.h"

#include "report/report.h"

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

NpFeature
np_describe_parallel_memory(void)
{
	NpFeature feature =
		describe_setting("parallel_memory", np_parallel_memory_mode(np_parallel_memory),
						 NP_CALL_SET_MEMPOLICY, "parallel hash tables are placed");
	NpFeature hindered;

	return feature.state == NP_ACTIVE && np_parallel_memory_is_hindered(&hindered) ?
			   hindered :
			   feature;
}

/* Without the kernel's help the scans are stock's, so this never warns. */
NpFeature
np_describe_local_scans(void)
{
	if (!np_mode_is_active(np_local_scans))
		return np_mode_idle_reason("local_scans", np_local_scans);
	if (np_topology_shares_cpus())
		return np_shared_cpus_reason();
	if (!np_map_is_usable())
		return np_segment.base == NULL ?
				   np_feature(NP_INACTIVE, NP_REASON_NO_PROCFS, NULL,
							  "/proc is not readable") :
				   np_feature_refused(NP_INACTIVE, NP_CALL_GET_MEMPOLICY,
									  "ask where pages are");
	if (np_local_scans == NP_MODE_ON)
		return np_feature(NP_ACTIVE, NP_REASON_OK, NULL,
						  "parallel scans read each buffer on its own node");
	return np_feature(
		NP_ACTIVE, NP_REASON_OK, NULL,
		"parallel scans of %d MB or more read each buffer on its own node",
		(int) (np_large_table_bytes() / NP_MB));
}

NpFeature
np_describe_monitor(void)
{
	return np_feature_read(NP_FEATURE_MONITOR);
}

NpFeature
np_describe_pin_backends(void)
{
	return describe_setting("pin_backends", np_pin_backends, NP_CALL_SETAFFINITY,
							"backends run on the node of their PGPROC");
}

NpFeature
np_describe_recovery_nodes(void)
{
	return np_background_describe(NP_RECOVERY_NODES);
}

NpFeature
np_describe_background_nodes(void)
{
	return np_background_describe(NP_BACKGROUND_NODES);
}
