/*
 * causes.c
 *	  Making features' states, and the texts for causes that several of them share.
 */
#include "postgres.h"

#include "report/report.h"

/* The text that SQL shows for a reason.  It is static. */
const char *
np_reason_code(NpReason reason)
{
	static const char *const codes[] = {
#define NP_REASON(name, text) text,
#include "core/reasons.h"
#undef NP_REASON
	};

	Assert(reason < NP_NUM_REASONS);
	return codes[reason];
}

/*
 * Makes a state.  "hint" may be NULL only if nothing is amiss.
 * "reason" is a format, in which %m works.  Texts that are too long are cut.
 */
NpFeature
np_feature(NpState state, NpReason code, const char *hint, const char *reason, ...)
{
	NpFeature feature = {.state = state, .code = code};
	va_list args;

	Assert(state < NP_PARTIAL || (hint != NULL && hint[0] != '\0'));
	va_start(args, reason);
	vsnprintf(feature.reason, sizeof(feature.reason), reason, args);
	va_end(args);
	strlcpy(feature.hint, hint ? hint : "", sizeof(feature.hint));
	return feature;
}

/* The same state, marked for the status to mention although nothing is wrong. */
NpFeature
np_feature_notable(NpFeature feature)
{
	feature.notable = true;
	return feature;
}

/* The state of a feature whose setting, named without its prefix, is off. */
NpFeature
np_feature_off(const char *setting)
{
	return np_feature(NP_INACTIVE, NP_REASON_SWITCHED_OFF, NULL,
					  "numa_placement.%s is off", setting);
}

/* Why np_mode_is_active() says no, as the state of this setting's feature. */
NpFeature
np_mode_idle_reason(const char *setting, NpMode mode)
{
	if (!np_enabled || !np_topology.enabled)
		return np_feature(NP_INACTIVE, NP_REASON_DISABLED, NULL,
						  "numa_placement.enabled is off");
	if (np_topology.machine.nnodes == 0)
		return np_feature(NP_INACTIVE, NP_REASON_NO_NUMA_SUPPORT, NULL,
						  "/sys/devices/system/node shows no nodes, or more than %d",
						  NP_MAX_NODES);
	if (np_set_is_empty(&np_topology.used))
		return np_feature(NP_INACTIVE, NP_REASON_NO_USABLE_NODE, NULL,
						  "no node is usable");
	if (mode == NP_MODE_OFF)
		return np_feature_off(setting);
	return np_feature(NP_INACTIVE, NP_REASON_SINGLE_NODE, NULL,
					  "node %d is the only usable node",
					  np_set_first(&np_topology.used));
}

/* The state of a feature that np_topology_shares_cpus() leaves nothing to do. */
NpFeature
np_shared_cpus_reason(void)
{
	return np_feature(NP_INACTIVE, NP_REASON_SHARED_CPUS, NULL,
					  "the nodes share their CPUs, so a process is not on any one");
}

/* Does the kernel or a filter refuse the call, rather than libnuma being missing? */
static bool
is_refused(NpCall call)
{
	return !np_call_works(call) && np_call_obstacle(call) != NP_OBSTACLE_NO_LIBNUMA;
}

/*
 * One hint for all the calls that are refused, so that one restart mends them and
 * one warning is logged.  After np_calls_probe().  The text is static.
 *
 * The remedy allows those calls and no others.  Each caution in it has a reason:
 * one runtime's profile may allow more than another's, the capability SYS_NICE
 * opens only three calls, and a unit's first SystemCallFilter forbids all the rest.
 */
static const char *
remedy_for_all(void)
{
	static char remedy[512];
	StringInfoData calls;

	if (!np_calls_are_filtered())
		return "No seccomp filter is the cause. Use a kernel that was built with NUMA "
			   "support, outside any sandbox that imitates one.";

	initStringInfo(&calls);
	for (NpCall call = 0; call < NP_NUM_CALLS; call++)
		if (is_refused(call))
			appendStringInfo(&calls, "%s%s", calls.len > 0 ? " " : "",
							 np_call_name(call));
	snprintf(
		remedy, sizeof(remedy),
		"Allow the calls named at the end, and restart. In a container, allow them in a "
		"copy of its own runtime's default seccomp profile%s. In a systemd unit, "
		"only if it has such a line already, add: SystemCallFilter=%s",
		is_refused(NP_CALL_MBIND) ?
			"; under Docker's, the capability SYS_NICE allows just mbind, "
			"get_mempolicy and set_mempolicy" :
			"",
		calls.data);
	pfree(calls.data);
	return remedy;
}

/* What to do about a call for which np_call_works() says no.  The text is static. */
const char *
np_refusal_remedy(NpCall call)
{
	int obstacle = np_call_obstacle(call);

	if (obstacle == NP_OBSTACLE_NO_LIBNUMA)
		return "Install libnuma (libnuma1 or numactl-libs), then restart.";
	if (obstacle == EAGAIN || obstacle == ENOMEM)
		return "Free memory, or raise the limit on processes, then restart.";
	return remedy_for_all();
}

static const char *
obstacle_text(int obstacle)
{
	switch (obstacle)
	{
		case NP_OBSTACLE_NO_LIBNUMA:
			return NP_LIBNUMA " could not be loaded";
		case NP_OBSTACLE_LIBNUMA_KILLED:
			return "a seccomp filter kills any process that loads libnuma";
		case NP_OBSTACLE_KILLED:
			return "a seccomp filter kills the caller";
		default:
			return strerror(obstacle);
	}
}

/* The state of a feature that needs such a call.  "action" continues "could not". */
NpFeature
np_feature_refused(NpState state, NpCall call, const char *action)
{
	Assert(np_call_obstacle(call) != 0);
	return np_feature(
		state, is_refused(call) ? NP_REASON_CALL_REFUSED : NP_REASON_LIBNUMA_MISSING,
		np_refusal_remedy(call), "could not %s with %s(): %s", action,
		np_call_name(call), obstacle_text(np_call_obstacle(call)));
}

/*
 * The state of a feature that is inactive since the load is not known.  "consequence"
 * says what it does not do.
 */
NpFeature
np_load_describe_unknown(const char *consequence)
{
	static const struct
	{
		NpReason code;
		const char *cause;
		const char *hint;
	} gaps[] = {
		[NP_GAP_UNREADABLE] = {NP_REASON_NO_PROCFS, "/proc/stat cannot be read",
							   "Show the server all of /proc (in systemd: "
							   "ProcSubset=all), and restart."},
		[NP_GAP_MISSING_CPUS] = {NP_REASON_LOAD_UNKNOWN,
								 "/proc/stat leaves out CPUs that the server may use",
								 "Show the server the kernel's own /proc/stat."},
		[NP_GAP_FROZEN] = {NP_REASON_LOAD_UNKNOWN, "/proc/stat does not change",
						   "Show the server the kernel's own /proc/stat."},
		[NP_GAP_NO_PROCESSES] = {NP_REASON_NO_PROCFS,
								 "/proc belongs to another pid namespace",
								 "Mount a /proc for the server's pid namespace, and "
								 "restart."},
		[NP_GAP_NO_MONITOR] = {NP_REASON_LOAD_UNKNOWN, "the monitor is not at work",
							   "See the feature \"monitor\"."},
	};
	NpLoadGap gap = np_load_gap();
	NpFeature feature;

	/* A monitor that was late may have taken a sample since the caller asked. */
	if (gap == NP_GAP_NONE)
		gap = NP_GAP_NO_MONITOR;
	feature =
		np_feature(NP_INACTIVE, gaps[gap].code, gaps[gap].hint,
				   "%s, because the load is unknown: %s", consequence, gaps[gap].cause);

	/* The status has a missing monitor from the monitor's own feature. */
	feature.notable = gap != NP_GAP_NO_MONITOR;
	return feature;
}

/* Has the kernel made huge pages on demand, as vm.nr_overcommit_hugepages allows? */
bool
np_huge_pages_are_surplus(void)
{
	NpHugePool all;

	return np_huge_pool_read(NP_NO_NODE, np_segment_huge_page_size(), &all) &&
		   all.surplus > 0;
}

/*
 * Which nodes have too few reserved huge pages for these shares, or NULL if none has.
 */
const char *
np_huge_shortage_cause(const NpShares *shares)
{
	NpSet nodes = {{0}};
	uint64 missing = 0;

	for (int i = 0; np_segment.hugetlb && i < shares->count; i++)
	{
		uint64 pages = np_missing_huge_pages(shares, shares->node[i]);

		missing += pages;
		if (pages > 0)
			np_set_add(&nodes, shares->node[i]);
	}
	if (missing == 0)
		return NULL;
	return psprintf("nodes %s lack " UINT64_FORMAT " huge pages for their share%s",
					np_set_text(&nodes).text, missing,
					np_huge_pages_are_surplus() ?
						", since vm.nr_overcommit_hugepages made them elsewhere" :
						"");
}

/* The text for what np_budget_lacks_huge_pages() has found. */
const char *
np_huge_limit_cause(const NpCgroupShortfall *shortfall)
{
	return psprintf(
		"shared memory takes %s of huge pages%s, but %s allows only %s, so the "
		"server will crash with SIGBUS as its buffers fill",
		np_size_text(np_segment.layout.size).text,
		shortfall->needed > np_segment.layout.size ? " and others take more" : "",
		shortfall->limit.file, np_size_text(shortfall->limit.bytes).text);
}
