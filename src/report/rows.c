/*
 * rows.c
 *	  Building the result of a set-returning function, column by column.
 *
 * Columns beyond those that the SQL definition declares are dropped.  A later
 * library thus serves an older definition, if it adds columns only at the end.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "report/report.h"

/* An empty result. */
static NpRows
open_rows(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	return (NpRows){.result = (ReturnSetInfo *) fcinfo->resultinfo};
}

/*
 * The first call of a set-returning function that needs our shared state; the others
 * call np_report_begin().  Brings the topology up to date.  Raises an error unless
 * the library was preloaded.
 */
NpRows
np_rows_begin(FunctionCallInfo fcinfo)
{
	np_require_preload();
	(void) np_topology_sync();
	return open_rows(fcinfo);
}

/* The argument at this position, which must not be negative, or it is an error. */
int
np_rows_max_samples(FunctionCallInfo fcinfo, int argument)
{
	int max_samples = PG_GETARG_INT32(argument);

	if (max_samples < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("max_samples must not be negative"),
						errhint("Use 0 to examine everything.")));
	return max_samples;
}

/* Adds the next column to the row: the value if it is known, and else NULL. */
void
np_put(NpRows *rows, bool known, Datum value)
{
	if (rows->column >= NP_MAX_COLUMNS)
		elog(ERROR, "a row of numa_placement has more than %d columns", NP_MAX_COLUMNS);
	rows->values[rows->column] = value;
	rows->nulls[rows->column++] = !known;
}

/* Adds a number that cannot be negative, or NULL for a stand-in like NP_NO_NODE. */
void
np_put_int(NpRows *rows, int value)
{
	np_put(rows, value >= 0, Int32GetDatum(value));
}

/* Adds a bigint, or NULL if it is not known. */
void
np_put_count(NpRows *rows, bool known, uint64 value)
{
	np_put(rows, known, Int64GetDatum((int64) value));
}

/* Adds a boolean. */
void
np_put_bool(NpRows *rows, bool value)
{
	np_put(rows, true, BoolGetDatum(value));
}

/* Adds a copy of the text, or NULL if it is empty or there is none. */
void
np_put_text(NpRows *rows, const char *value)
{
	bool known = value != NULL && value[0] != '\0';

	np_put(rows, known, known ? CStringGetTextDatum(value) : 0);
}

/* Adds a copy of the name, as the type "name", or NULL if there is none. */
void
np_put_name(NpRows *rows, const char *name)
{
	np_put(rows, name != NULL,
		   name != NULL ? DirectFunctionCall1(namein, CStringGetDatum(name)) : 0);
}

/* Adds an array of the values, which are of this type. */
void
np_put_array(NpRows *rows, Datum *values, int count, Oid type)
{
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(type, &length, &by_value, &alignment);
	np_put(rows, true,
		   PointerGetDatum(
			   construct_array(values, count, type, length, by_value, alignment)));
}

/* Adds an integer[] of the nodes, in ascending order. */
void
np_put_nodes(NpRows *rows, const NpSet *nodes)
{
	Datum values[NP_NODE_LIMIT];
	int count = 0;

	np_foreach_member (node, nodes)
		values[count++] = Int32GetDatum(node);
	np_put_array(rows, values, count, INT4OID);
}

/* Makes NULL of all the columns that the row still lacks. */
void
np_put_nulls(NpRows *rows)
{
	while (rows->column < rows->result->setDesc->natts)
		np_put(rows, false, 0);
}

/* Stores the row and begins the next.  It is an error if a column is missing. */
void
np_row_end(NpRows *rows)
{
	if (rows->column < rows->result->setDesc->natts)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the loaded numa_placement is older than its SQL definitions"),
				 errhint("Restart the server.")));
	tuplestore_putvalues(rows->result->setResult, rows->result->setDesc, rows->values,
						 rows->nulls);
	rows->column = 0;
}

/*
 * The start of a report that works with or without preloading.
 *
 * A preloaded library inherits what the postmaster found out: which system calls
 * work, the topology, and where the segment is.  A backend that has loaded it late
 * finds out the same for itself, when it first makes a report.  _PG_init() would be
 * too soon, since CREATE EXTENSION and every parallel worker load the library too.
 *
 * Such a backend has no settings, hooks or shared state of ours.  The settings'
 * variables keep their defaults, and the plan places nothing.
 */

/* Did the probe fail for want of a child?  That says nothing about the call. */
static bool
probe_was_inconclusive(void)
{
	for (NpCall call = 0; call < NP_NUM_CALLS; call++)
		if (!np_call_works(call) && (errno == EAGAIN || errno == ENOMEM))
			return true;
	return false;
}

static void
look_around(void)
{
	static bool probed = false;

	if (!probed || probe_was_inconclusive())
		np_calls_probe();
	probed = true;
	if (np_segment.base == NULL)
		np_segment_discover();

	/* No monitor follows the machine for us. */
	np_topology_init();
}

/*
 * In place of np_rows_begin(), for a report that can do without our shared state.
 * Afterwards np_call_works(), np_topology and np_segment are good, and so is
 * np_current_plan_read().  Ask np_is_preloaded() before reading anything else that
 * is shared.  Sets no policy or mask, and allocates no shared page.
 */
NpRows
np_report_begin(FunctionCallInfo fcinfo)
{
	if (np_is_preloaded())
		return np_rows_begin(fcinfo);
	look_around();
	return open_rows(fcinfo);
}
