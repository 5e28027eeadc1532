/*
 * sql_shmem.c
 *	  Where each allocation in the main shared memory segment is.
 */
#include "postgres.h"

#include "executor/spi.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_shmem_distribution);

/* However small its share of the samples, an allocation gets this many. */
#define MIN_SAMPLES 8

typedef struct Tally
{
	bool exact;
	bool unlocated;				 /* some pages may exist, but where is not known */
	uint64 bytes[NP_NODE_LIMIT]; /* by node number */
} Tally;

static void
tally_batch(Tally *tally, NpBatch *batch, const uint64 *bytes)
{
	np_batch_locate(batch);
	for (int i = 0; i < batch->count; i++)
	{
		if (batch->node[i] >= 0)
			tally->bytes[batch->node[i]] += bytes[i];
		else if (batch->node[i] != NP_PAGE_ABSENT)
			tally->unlocated = true;
	}
	batch->count = 0;
}

/* Counts in small pages throughout; those of one huge page cost a single look. */
static void
tally_range(Tally *tally, Size start, Size end, int max_samples)
{
	Size page_size = np_segment.layout.small_page_size;
	Size first = start / page_size;
	uint64 pages = start < end ? np_divide_up(end, page_size) - first : 0;
	double share = (double) (end - start) / (double) np_segment.layout.size;
	NpSampler sampler = np_sampler(
		pages,
		max_samples == 0 ? 0 : Max((uint64) (share * max_samples) + 2, MIN_SAMPLES));
	uint64 bytes[NP_BATCH_PAGES] = {0};
	uint64 page;
	uint64 weight;
	NpBatch batch;

	batch.count = 0;
	tally->exact &= np_sampler_is_exact(&sampler);
	while (np_sampler_next(&sampler, &page, &weight))
	{
		Size run_end = (first + sampler.position) * page_size;

		bytes[batch.count] =
			Min(run_end, end) - Max(run_end - weight * page_size, start);
		np_batch_add(&batch, (first + page) * page_size, false);
		if (batch.count == NP_BATCH_PAGES)
			tally_batch(tally, &batch, bytes);
	}
	tally_batch(tally, &batch, bytes);
}

static void
put_row(NpRows *rows, const char *name, int node, bool known, uint64 bytes, bool exact)
{
	np_put_text(rows, name);
	np_put_int(rows, node);
	np_put_count(rows, known, bytes);
	np_put_bool(rows, exact);
	np_row_end(rows);
}

/* Every allocation gets a row, if need be one without a node. */
static void
put_tally(NpRows *rows, const char *name, const Tally *tally)
{
	bool any = false;

	for (int node = 0; node < NP_NODE_LIMIT; node++)
	{
		if (tally->bytes[node] > 0)
			put_row(rows, name, node, true, tally->bytes[node], tally->exact);
		any |= tally->bytes[node] > 0;
	}
	if (tally->unlocated || !any)
		put_row(rows, name, NP_NO_NODE, !tally->unlocated, 0, tally->exact);
}

static Size
size_column(uint64 row, int column)
{
	bool is_null;

	return DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc,
									   column, &is_null));
}

/* SQL: a row for each entry of pg_shmem_allocations and node that it lies on. */
Datum
numa_shmem_distribution(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	int max_samples = np_rows_max_samples(fcinfo, 0);
	Tally anonymous = {.exact = true};
	Size named_end = 0;

	np_segment_require();
	SPI_connect();
	if (SPI_execute(
			"SELECT name, " NP_SQL_ALLOCATION_START ", allocated_size "
			"FROM pg_catalog.pg_shmem_allocations WHERE off IS NOT NULL ORDER BY off",
			true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read pg_shmem_allocations");

	/* The anonymous allocations are what lies between the others. */
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		Size start = size_column(row, 2);
		Size end = Min(start + size_column(row, 3), np_segment.layout.size);
		Tally tally = {.exact = true};

		tally_range(&anonymous, named_end, Max(start, named_end), max_samples);
		tally_range(&tally, start, end, max_samples);
		put_tally(&rows,
				  SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1),
				  &tally);
		named_end = Max(named_end, end);
	}
	put_tally(&rows, "<anonymous>", &anonymous);
	SPI_finish();
	return 0;
}
