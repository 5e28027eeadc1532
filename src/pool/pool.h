/*
 * pool.h
 *	  Where shared memory belongs, and where it is.
 */
#ifndef NP_POOL_H
#define NP_POOL_H

#include "storage/buf_internals.h"

#include "core/core.h"

/* plan.c */

#define NP_MAX_STRIPES 8192

/* The least that is worth a move to another node's CPUs, to place it by touch. */
#define NP_TOUCH_BYTES (2 * NP_MB)

/* All places are offsets from the start of the segment. */
typedef struct NpArray
{
	Size start;
	Size item_size;
	int count;
} NpArray;

typedef struct NpSpan
{
	Size start;
	Size end;
} NpSpan;

/* Rotating the pool for transparent huge pages makes three. */
#define NP_MAX_SEAMS 3

typedef struct NpLayout
{
	Size size;
	Size page_size; /* the unit in which the kernel allocates the segment */
	NpArray descriptors;
	NpArray blocks;
	NpArray procs;
	NpArray fast_path; /* parallel to procs, or empty */

	/* The part that pgproc_small_pages has replaced, if any. */
	Size small_start;
	Size small_end;
	Size small_page_size;

	/* The whole transparent huge pages that we make of the blocks, if any. */
	NpSpan huge_blocks;
	Size huge_page_size; /* 0 if we make none */

	/* It can have no policies, so the filler places the blocks; see huge/touch.c. */
	bool by_touch;

	/* Where else one mapping ends and the next begins, in no order. */
	int nseams;
	Size seams[NP_MAX_SEAMS];
} NpLayout;

typedef struct NpShares
{
	int count;
	int node[NP_MAX_NODES];
	uint32 weight[NP_MAX_NODES]; /* 1 to NP_MAX_WEIGHT */
} NpShares;

/*
 * A complete plan is never edited.  Whoever needs another makes a new one, so that no
 * failure can leave a plan whose parts disagree.
 */
typedef struct NpPlan
{
	/* Given by whoever asks for the plan. */
	NpLayout layout;
	NpArrangement buffers;
	NpArrangement pgproc;
	NpShares pool;	/* also the nodes of everything that is interleaved */
	NpShares procs; /* always dealt equally */

	/* Set by np_plan_complete(), which may also turn stripes into interleaving. */
	bool pool_too_small;
	bool procs_too_small;
	int nstripes; /* 0 where the kernel's interleaving does the job */
	int stripe_buffers;
	int first_stripe_buffers;
	uint8 owner[NP_MAX_STRIPES + 1]; /* by stripe: a position in "pool" */
} NpPlan;

typedef struct NpRange
{
	Size start;
	Size end;
	int node;
} NpRange;

static inline Size
np_array_end(const NpArray *array)
{
	return array->start + array->item_size * array->count;
}

static inline bool
np_span_has(const NpSpan *span, Size offset)
{
	return offset >= span->start && offset < span->end;
}

/* False if the kernel gives the whole segment huge pages, of either kind. */
static inline bool
np_layout_has_small_pages(const NpLayout *layout)
{
	return layout->page_size == layout->small_page_size;
}

/* The complete plan that places nothing. */
static inline NpPlan
np_plan_none(const NpLayout *layout)
{
	return (NpPlan){
		.layout = *layout, .buffers = NP_ARRANGE_OFF, .pgproc = NP_ARRANGE_OFF};
}

extern Size np_layout_page_size(const NpLayout *layout, Size offset);
extern Size np_layout_page_start(const NpLayout *layout, Size offset);
extern void np_layout_add_seam(NpLayout *layout, Size offset);
extern Size np_layout_mapping_end(const NpLayout *layout, Size offset);
extern Size np_layout_buffer_offset(const NpLayout *layout, int buffer);
extern int np_layout_buffers_below(const NpLayout *layout, Size offset);
extern Size np_layout_proc_offset(const NpLayout *layout, int number);

extern void np_shares_nodes(const NpShares *shares, NpSet *nodes);
extern bool np_shares_are_equal(const NpShares *shares);
extern void np_shares_fit(NpShares *shares, const uint64 *capacity, uint64 demand);

extern void np_plan_complete(NpPlan *plan);
extern NpPlan np_plan_without_stripes(const NpPlan *plan);
extern NpRange np_plan_range(const NpPlan *plan, Size offset);
extern bool np_plan_allows(const NpPlan *plan, Size offset, int node);
extern int64 np_plan_buffers_on(const NpPlan *plan, int node);

/* segment.c */

typedef struct NpSegment
{
	char *base; /* NULL if /proc could not tell */
	int error;	/* the errno in that case, or 0 if it was read and made no sense */
	bool hugetlb;
	bool transparent; /* the kernel gives it transparent huge pages by itself */
	Size page_size;	  /* of the mapping; transparent huge pages do not show here */
	NpLayout layout;
	NpSpan huge_span; /* layout.huge_blocks, and any tables that get them too */
} NpSegment;

/* A window on a part of the segment. */
typedef struct NpView
{
	char *address;
	Size start;
	Size size;
	bool is_alias;
} NpView;

/*
 * Set by the postmaster, and never changed while it has children.  Without
 * preloading, each backend sets its own before its first report.
 */
extern NpSegment np_segment;

extern uint64 np_pool_size(void);
extern void np_segment_shmem(void);
extern Size np_segment_allocation_origin(void);
extern void np_segment_note_allocated(Size bytes);
extern Size np_segment_allocated(void);
extern void np_segment_discover(void);
extern const char *np_segment_problem(void);
extern void np_segment_require(void);
extern void np_segment_unmap_huge_pages(void);
extern bool np_segment_is_huge_at(Size offset);
extern Size np_segment_page_size_at(Size offset);
extern Size np_segment_huge_page_size(void);

extern NpView np_view_open(Size start, Size end);
extern void np_view_close(const NpView *view);

static inline void *
np_view_at(const NpView *view, Size offset)
{
	return view->address + (offset - view->start);
}

/* budget.c */

/* The tightest of all that limit us, at one moment. */
typedef struct NpBudget
{
	uint64 bytes;		   /* that may be allocated now */
	char limit[MAXPGPATH]; /* a cgroup's file, or words for the nodes' memory */
} NpBudget;

extern NpBudget np_budget(bool reserved_huge_pages);
extern bool np_budget_lacks_huge_pages(NpCgroupShortfall *shortfall);
extern bool np_budget_excludes_segment(NpCgroupLimit *limit);
extern bool np_budget_segment_is_set_aside(void);
extern bool np_budget_node_has_room(int node, uint64 bytes);
extern bool np_budget_node_takes_pages(int node, uint64 bytes);
extern bool np_budget_node_has_free(int node, uint64 bytes);

/* shares.c */

extern void np_shares_make_equal(NpShares *shares, const NpSet *nodes);
extern NpOutcome np_shares_wanted(NpShares *shares);
extern NpOutcome np_shares_for_pool(NpShares *shares);
extern uint64 np_shares_huge_pages(const NpShares *shares, int node, Size page_size);
extern uint64 np_shares_missing_huge_pages(const NpShares *shares, int node,
										   uint64 taken);
extern uint64 np_shares_rest_pages(const NpShares *shares);

/* apply.c */

/* Details of the outcome of placing the segment. */
#define NP_KEPT_OLD_PLAN 1	 /* with STRIPES_FAILED; otherwise it is interleaved */
#define NP_KEPT_OWN_POLICY 2 /* with POLICY_FAILED: only the postmaster's is wrong */

extern NpPolicy np_apply_policy_for(const NpPlan *plan, int node);
extern bool np_apply_exactly(const NpPlan *plan, char *address, Size start, Size end);
extern NpOutcome np_apply_plan(NpPlan *plan, const NpPlan *old);
extern void np_current_shmem(void);
extern NpRange np_current_plan_range(Size offset);
extern int np_current_stripe_buffers(void);
extern void np_current_plan_read(NpPlan *plan);
extern void np_current_plan_publish(const NpPlan *plan);

static inline bool
np_plan_places_anything(const NpPlan *plan)
{
	return plan->buffers != NP_ARRANGE_OFF || plan->pgproc != NP_ARRANGE_OFF;
}

/* locate.c */

typedef struct NpBatch
{
	int count;
	Size offset[NP_BATCH_PAGES];  /* in ascending order */
	bool touched[NP_BATCH_PAGES]; /* the caller knows that the page has been written */
	int node[NP_BATCH_PAGES];
	void *page[NP_BATCH_PAGES]; /* valid while the view is open */
} NpBatch;

/* Appends a byte to ask about.  The batch must have room. */
static inline void
np_batch_add(NpBatch *batch, Size offset, bool touched)
{
	Assert(batch->count < NP_BATCH_PAGES);
	Assert(batch->count == 0 || batch->offset[batch->count - 1] <= offset);
	batch->offset[batch->count] = offset;
	batch->touched[batch->count++] = touched;
}

extern bool np_can_locate_pages(void);
extern int np_locate_byte(Size offset, bool touched);
extern NpView np_batch_open(NpBatch *batch);
extern void np_batch_locate(NpBatch *batch);
extern bool np_range_exists(Size start, Size size);
extern int np_locate_proc(int number);

/* map.c */

extern void np_map_shmem(void);
extern void np_map_reset(void);
extern void np_map_note(Size start, Size end, int node);
extern bool np_map_is_usable(void);
extern bool np_map_knows(int buffer);
extern int np_map_position(int buffer);
extern int np_map_position_gently(int buffer);

/* sampler.c */

/* The result of a survey of the pool, in bytes. */
typedef struct NpMisplacement
{
	uint64 resident;
	uint64 misplaced;	/* the part of that which is not on its planned node */
	uint64 page_size;	/* the unit in which the kernel allocates the pool */
	uint64 sample_size; /* how much of the pool one sampled buffer stands for */
	uint64 pool_size;
} NpMisplacement;

/*
 * Is enough misplaced to be worth a rebalance?  Both the status and the advice ask
 * here.  Two stray pages do not count, nor does what rests on a few samples, nor
 * a small amount unless the pool is small too.
 */
static inline bool
np_misplacement_matters(const NpMisplacement *pool)
{
	return pool->misplaced >= pool->resident / 20 + 2 * pool->page_size &&
		   pool->misplaced >= Min(16 * NP_MB, pool->pool_size / 8) &&
		   pool->misplaced >= 10 * pool->sample_size;
}

/* Flags of a scan.  Without the first two it makes no system call for each buffer. */
#define NP_SCAN_NODES 0x01 /* ask the kernel where each buffer is */
#define NP_SCAN_HUGE 0x02  /* that, and whether it is on a huge page of either kind */
#define NP_SCAN_VALID 0x04 /* leave out buffers that hold no valid block */

typedef struct NpPoolScan NpPoolScan;

typedef struct NpSampledBuffer
{
	int buffer;	   /* counts from 0 */
	uint64 weight; /* how many buffers it stands for */
	NpBufferState state;
	BufferTag tag; /* read without a lock, so it can mix the words of two tags */
	int node;	   /* or one of NP_PAGE_ABSENT and its kin */
	bool is_huge;
} NpSampledBuffer;

extern NpPoolScan *np_pool_scan_begin(int max_samples, int flags);
extern const NpSampledBuffer *np_pool_scan_next(NpPoolScan *scan);

/* Does a scan with so many samples see every buffer? */
static inline bool
np_pool_scan_is_exact(int max_samples)
{
	return max_samples == 0 || max_samples >= NBuffers;
}

/* Is the buffer's page in memory, even if the kernel does not tell on which node? */
static inline bool
np_sample_is_resident(const NpSampledBuffer *sample)
{
	return sample->node >= 0 || sample->node == NP_PAGE_UNKNOWN;
}

typedef struct NpBufferCounts
{
	int64 resident;
	int64 used;
	int64 dirty;
	int64 misplaced;
} NpBufferCounts;

typedef struct NpSurvey
{
	int samples;
	NpBufferCounts nowhere;				/* swapped out, or the kernel would not say */
	NpBufferCounts node[NP_NODE_LIMIT]; /* by node number */
} NpSurvey;

extern NpSurvey *np_survey_buffers(const NpPlan *plan, int max_samples);
extern NpMisplacement np_survey_misplacement(const NpSurvey *survey,
											 const NpPlan *plan);

typedef struct NpDatabaseCount
{
	Oid database; /* InvalidOid for the shared catalogs */
	int node;	  /* NP_NO_NODE for buffers that could not be located */
	int64 buffers;
} NpDatabaseCount;

typedef struct NpDatabaseSurvey
{
	bool exact;
	int count;
	NpDatabaseCount items[FLEXIBLE_ARRAY_MEMBER]; /* by database, then by node */
} NpDatabaseSurvey;

extern NpDatabaseSurvey *np_survey_databases(int max_samples, bool locate);

/* off_plan.c */

/* In bytes.  The rest is meaningless unless "off_plan" is set. */
typedef struct NpOffPlan
{
	uint64 serial; /* counts the measurements */
	bool off_plan;
	uint64 resident;
	uint64 misplaced;
	int count;
	struct
	{
		int id;
		uint64 held;
		uint64 due;			/* its share of what is resident */
		uint64 others_huge; /* in pages: the reserved huge ones that others hold */
	} nodes[NP_MAX_NODES];
} NpOffPlan;

extern void np_off_plan_shmem(void);
extern void np_off_plan_read(NpOffPlan *last);
extern bool np_off_plan_measure(const NpPlan *plan);
extern void np_off_plan_watch(void);
extern uint64 np_off_plan_huge_pages_taken(int node);
extern uint64 np_missing_huge_pages(const NpShares *shares, int node);

/* sweep.c */

typedef struct NpRebalance
{
	int pid; /* 0 while none runs */
	TimestampTz started;
	bool shared_too; /* it may move pages that other processes have mapped */
	int64 done_bytes;
	int64 moved;
	int64 failed;
	int64 failed_in_rings; /* of those, the pages that may hold io_uring's rings */
	bool node_full;
	int error; /* the errno of a call that failed for another reason, or 0 */
} NpRebalance;

extern NpOutcome np_sweep_at_start(const NpPlan *plan, const NpSet *birth_nodes);
extern void np_rebalance_shmem(void);
extern NpRebalance np_rebalance_run(void);
extern void np_rebalance_progress(NpRebalance *progress);

/* placement.c */

extern NpMode np_placement_mode(NpArrangement setting);
extern bool np_placement_can_touch(void);
extern void np_placement_prepare(void);
extern void np_placement_request(NpPlan *plan);
extern void np_placement_start(NpPlan *plan);
extern void np_placement_check_limit(void);
extern bool np_placement_replan(bool resumed, bool *is_new);

#endif
