/*
 * reasons.h
 *	  The reason codes that SQL shows.  Whoever includes this defines NP_REASON().
 *
 * A released code keeps its text and its meaning, and the manual explains them all.
 */

/* Nothing is amiss. */
NP_REASON(OK, "ok")
NP_REASON(IN_PROGRESS, "in_progress")
NP_REASON(NOT_NEEDED, "not_needed")
NP_REASON(UNEQUAL_SHARES, "unequal_shares")
NP_REASON(TOPOLOGY_CHANGED, "topology_changed")

/* The settings, or a machine on which there is nothing to do. */
NP_REASON(DISABLED, "disabled")
NP_REASON(SWITCHED_OFF, "switched_off")
NP_REASON(SINGLE_NODE, "single_node")
NP_REASON(SHARED_CPUS, "shared_cpus")
NP_REASON(NO_NUMA_SUPPORT, "no_numa_support")
NP_REASON(NO_USABLE_NODE, "no_usable_node")
NP_REASON(INVALID_NODES, "invalid_nodes")
NP_REASON(UNUSABLE_NODES, "unusable_nodes")
NP_REASON(NO_WEIGHT, "no_weight")
NP_REASON(UNUSABLE_WEIGHTS, "unusable_weights")
NP_REASON(RESTART_NEEDED, "restart_needed")
NP_REASON(NOT_POSSIBLE, "not_possible")

/* What the kernel or the server withholds. */
NP_REASON(CALL_REFUSED, "call_refused")
NP_REASON(LIBNUMA_MISSING, "libnuma_missing")
NP_REASON(KERNEL_TOO_OLD, "kernel_too_old")
NP_REASON(NO_CAPABILITY, "no_capability")
NP_REASON(NO_PROCFS, "no_procfs")
NP_REASON(NO_WORKER_SLOT, "no_worker_slot")
NP_REASON(WORKER_NOT_STARTED, "worker_not_started")
NP_REASON(WORKER_STALLED, "worker_stalled")
NP_REASON(CGROUP_LIMIT, "cgroup_limit")
NP_REASON(CPUSET_TOO_SMALL, "cpuset_too_small")
NP_REASON(MEMLOCK_LIMIT, "memlock_limit")

/* Placing parallel work. */
NP_REASON(LOAD_UNKNOWN, "load_unknown")
NP_REASON(POLICY_CHOSEN, "policy_chosen")
NP_REASON(PREALLOCATED, "preallocated")

/* Placing shared memory. */
NP_REASON(POOL_TOO_SMALL, "pool_too_small")
NP_REASON(PGPROC_TOO_SMALL, "pgproc_too_small")
NP_REASON(STRIPES_FAILED, "stripes_failed")
NP_REASON(POLICY_FAILED, "policy_failed")
NP_REASON(OFF_PLAN, "off_plan")
NP_REASON(HOME_FULL, "home_full")
NP_REASON(MOVES_FAIL, "moves_fail")
NP_REASON(MIXED_PAGES, "mixed_pages")
NP_REASON(TOO_MANY_HOMES, "too_many_homes")
NP_REASON(PREFAULT_NEEDED, "prefault_needed")
NP_REASON(PREFAULT_FAILED, "prefault_failed")
NP_REASON(INTERRUPTED, "interrupted")
NP_REASON(SMALL_PAGES_FAILED, "small_pages_failed")
NP_REASON(PAGE_SIZES_CANNOT_MIX, "page_sizes_cannot_mix")
NP_REASON(SHARES_PAGE_WITH_BUFFERS, "shares_page_with_buffers")
NP_REASON(SHARES_PAGE_WITH_IO_URING, "shares_page_with_io_uring")

/* Reserved huge pages. */
NP_REASON(NOT_REQUESTED, "not_requested")
NP_REASON(UNSUPPORTED_SIZE, "unsupported_size")
NP_REASON(WRONG_MEMORY_TYPE, "wrong_memory_type")
NP_REASON(TOO_FEW_PAGES, "too_few_pages")
NP_REASON(HUGE_POOL_SHORT, "huge_pool_short")

/* Transparent huge pages. */
NP_REASON(TRANSPARENT_DENIED, "transparent_denied")
NP_REASON(KERNEL_UNSAFE, "kernel_unsafe")
NP_REASON(REMAP_FAILED, "remap_failed")
NP_REASON(COLLAPSE_FAILED, "collapse_failed")
NP_REASON(MEMORY_SHORT, "memory_short")
NP_REASON(MEMORY_FRAGMENTED, "memory_fragmented")

/* Why a node gets no shared memory. */
NP_REASON(NO_MEMORY, "no_memory")
NP_REASON(NO_CPUS, "no_cpus")
NP_REASON(NO_ALLOWED_CPUS, "no_allowed_cpus")
NP_REASON(NOT_LISTED, "not_listed")
NP_REASON(OUTSIDE_CPUSET, "outside_cpuset")
NP_REASON(OUTSIDE_MEMORY_BINDING, "outside_memory_binding")
