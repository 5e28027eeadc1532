/*
 * locate.c
 *	  Asking the kernel where shared pages are, without allocating any.
 *
 * The kernel names the node only of a page that the asker has mapped, and
 * mapping a page that does not exist yet allocates it.  So each page is first
 * shown to exist.  For small pages mincore() knows.  For huge pages, or if that
 * call is refused, it takes evidence that someone has written there.
 *
 * Where no system call may name a page's node, numa_maps does, except on reserved huge
 * pages.  That takes several times as long, and so is done for many pages at once.
 */
#include "postgres.h"

#include "pool/pool.h"

/* So many buffers of a huge page are tried for proof: all, if it has 2 MB. */
#define MAX_WITNESSES 256

/* Half of what the kernel maps around a read fault. */
#define SPARSE_DISTANCE ((Size) 32 * 1024)

/* Can we learn the node of a page of the segment? */
bool
np_can_locate_pages(void)
{
	return np_calls_locate_pages() ||
		   (!np_segment.hugetlb && np_call_works(NP_CALL_MREMAP) &&
			np_mapping_nodes_are_listed());
}

static bool
overlaps(const NpArray *array, Size start, Size end)
{
	return start < np_array_end(array) && end > array->start;
}

/* Does a sample of the buffers in this range find one that has been written? */
static bool
holds_valid_buffer(Size start, Size end)
{
	const NpArray *blocks = &np_segment.layout.blocks;
	int first = (int) ((Max(start, blocks->start) - blocks->start) / BLCKSZ);
	int last = (int) ((Min(end, np_array_end(blocks)) - 1 - blocks->start) / BLCKSZ);
	int step = Max((last - first) / MAX_WITNESSES, 1);

	for (int buffer = first; buffer <= last; buffer += step)
		if (np_buffer_state(GetBufferDescriptor(buffer)) & BM_VALID)
			return true;
	return false;
}

static bool
postmaster_has_mapped(Size start)
{
	void *page = np_segment.base + start;
	int node;

	return np_pages_query(PostmasterPid, 1, &page, &node) && node >= 0;
}

/* Is there proof that this page exists, short of asking mincore()? */
static bool
was_written(Size start, Size end)
{
	const NpLayout *layout = &np_segment.layout;

	/* Placing by touch passes over small pages that a backend has begun to fill. */
	if ((np_segment.hugetlb || !layout->by_touch) &&
		(start + layout->size - np_segment_allocation_origin()) % layout->size <
			np_segment_allocated())
		return true;
	if (overlaps(&layout->descriptors, start, end) ||
		overlaps(&layout->procs, start, end))
		return true;
	if (overlaps(&layout->blocks, start, end) && holds_valid_buffer(start, end))
		return true;
	return (start < layout->blocks.start || end > np_array_end(&layout->blocks)) &&
		   postmaster_has_mapped(start);
}

/*
 * The page's node if a system call names it, and else NP_PAGE_UNKNOWN if it exists.
 * "sparse": few of the pages around it will be asked about.
 */
static int
locate_page(void *page, Size start, Size size, bool touched, bool sparse)
{
	if (np_page_is_resident(page))
	{
		/* A read fault would map its neighbours too, which takes twice the time. */
		if (sparse && !np_segment_is_huge_at(start))
			(void) np_pages_populate(page, size);
	}
	else if (!np_segment_is_huge_at(start) && np_call_works(NP_CALL_MINCORE))
		return NP_PAGE_ABSENT;
	else if (!touched && !was_written(start, start + size))
		return NP_PAGE_UNPROVEN;
	return np_calls_locate_pages() ? np_page_node(page) : NP_PAGE_UNKNOWN;
}

/* For the entries "from" up to "to", which lie in one mapping. */
static NpView
locate_entries(NpBatch *batch, int from, int to)
{
	Size first = batch->offset[from];
	bool by_calls = np_calls_locate_pages();
	NpView view = {.address = np_segment.base};
	bool sparse;

	/* np_pages_look_up() makes aliases of its own, and goes by the true addresses. */
	if (by_calls)
		view = np_view_open(np_round_down(first, np_segment_page_size_at(first)),
							batch->offset[to - 1] + 1);
	sparse = view.size / (to - from) >= SPARSE_DISTANCE;

	for (int i = from; i < to; i++)
	{
		Size size = np_segment_page_size_at(batch->offset[i]);
		Size start = np_round_down(batch->offset[i], size);

		batch->page[i] = np_view_at(&view, start);
		if (i > from && batch->page[i] == batch->page[i - 1] &&
			!(batch->touched[i] && batch->node[i - 1] == NP_PAGE_UNPROVEN))
			batch->node[i] = batch->node[i - 1];
		else
			batch->node[i] =
				locate_page(batch->page[i], start, size, batch->touched[i], sparse);
	}
	if (!by_calls && np_can_locate_pages())
		np_pages_look_up(to - from, &batch->page[from], &batch->node[from]);
	return view;
}

/*
 * Fills in the nodes of a batch that is not empty, and leaves its resident pages
 * mapped in the returned view.  Raise no error until that is closed.
 */
NpView
np_batch_open(NpBatch *batch)
{
	Assert(batch->count > 0);
	return locate_entries(batch, 0, batch->count);
}

/* Fills in the nodes, and leaves nothing mapped if it can.  Can be cancelled. */
void
np_batch_locate(NpBatch *batch)
{
	for (int from = 0, to = 0; from < batch->count; from = to)
	{
		Size end = np_layout_mapping_end(&np_segment.layout, batch->offset[from]);
		NpView view;

		do
			to++;
		while (to < batch->count && batch->offset[to] < end);
		view = locate_entries(batch, from, to);
		np_view_close(&view);
	}
	np_check_for_interrupts();
}

/* The same for one byte, with the arguments of np_batch_add().  Returns its node. */
int
np_locate_byte(Size offset, bool touched)
{
	NpBatch batch;

	batch.count = 0;
	np_batch_add(&batch, offset, touched);
	np_batch_locate(&batch);
	return batch.node[0];
}

/*
 * Is all of this range of small pages in memory?  If the kernel may not be asked,
 * this goes by whether both its ends have been written.  Allocates nothing.
 */
bool
np_range_exists(Size start, Size size)
{
	Size end = start + size;

	Assert(!np_segment_is_huge_at(start) && size > 0);
	if (np_call_works(NP_CALL_MINCORE))
		return np_pages_are_resident(np_segment.base + start, size);
	return was_written(start, start + 1) && was_written(end - 1, end);
}

/* The node of a PGPROC, which always exists, or a negative number. */
int
np_locate_proc(int number)
{
	Size offset;

	if (np_segment.base == NULL)
		return NP_PAGE_UNKNOWN;
	offset = np_layout_proc_offset(&np_segment.layout, number);
	return np_page_node(np_segment.base +
						np_round_down(offset, np_segment.layout.small_page_size));
}
