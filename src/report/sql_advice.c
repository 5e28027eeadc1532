/*
 * sql_advice.c
 *	  The advice and the summary.  Their rows come from rules*.c and summary.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "report/report.h"

PG_FUNCTION_INFO_V1(numa_placement_advice);
PG_FUNCTION_INFO_V1(numa_placement_summary);

/* A function of the extension.  It has no argument, or else max_samples. */
typedef struct Function
{
	const char *name;
	bool takes_max_samples;
} Function;

/*
 * The reports whose facts the advice gives away.  In 1.0 the view called them, so they
 * are what its readers have been granted.  Adding one would lock those readers out.
 */
static const Function sources[] = {
	{"numa_placement_status"}, {"numa_placement_features"},
	{"numa_placement_stats"},  {"numa_nodes"},
	{"numa_kernel_status"},	   {"numa_huge_page_status"},
	{"numa_huge_page_pools"},  {"numa_buffer_distribution", true},
};

/* Unlike a lookup by qualified name, this needs no privilege on the schema. */
static Oid
find_function(Oid schema, Function function)
{
	Oid type = INT4OID;
	oidvector *types = buildoidvector(&type, function.takes_max_samples ? 1 : 0);
	HeapTuple tuple = SearchSysCache3(PROCNAMEARGSNSP, CStringGetDatum(function.name),
									  PointerGetDatum(types), ObjectIdGetDatum(schema));
	Oid oid;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("function %s is not in the schema of numa_placement_advice",
						function.name)));
	oid = ((Form_pg_proc) GETSTRUCT(tuple))->oid;
	ReleaseSysCache(tuple);
	return oid;
}

/* PUBLIC may call numa_placement_advice(), so this is what guards it. */
static void
require_privileges(Oid schema)
{
	for (size_t i = 0; i < lengthof(sources); i++)
		if (!DatumGetBool(
				DirectFunctionCall2(has_function_privilege_id,
									ObjectIdGetDatum(find_function(schema, sources[i])),
									CStringGetTextDatum("EXECUTE"))))
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, sources[i].name);
}

/* With its schema, unless the reader's search_path finds it without. */
static const char *
call_text(Oid schema, const char *name)
{
	return format_procedure(find_function(schema, (Function){name}));
}

/* The facts, for the SQL function that has been called. */
static NpFacts *
gather(FunctionCallInfo fcinfo)
{
	Oid schema = get_func_namespace(fcinfo->flinfo->fn_oid);

	return np_facts_gather(
		(NpCallTexts){call_text(schema, "numa_rebalance"),
					  call_text(schema, "numa_placement_stats_reset")});
}

/* The rows of the view of this name.  Fails unless the user may read their sources. */
Datum
numa_placement_advice(PG_FUNCTION_ARGS)
{
	NpFindings findings;
	NpRows rows;

	require_privileges(get_func_namespace(fcinfo->flinfo->fn_oid));
	rows = np_report_begin(fcinfo);
	findings = np_rules_apply(gather(fcinfo));

	for (int i = 0; i < findings.count; i++)
	{
		const NpFinding *finding = &findings.items[i];

		np_put_text(&rows, finding->rule->name);
		np_put_text(&rows, np_severity_name(finding->rule->severity));
		np_put_text(&rows, finding->text);
		np_put_text(&rows, finding->hint);
		np_row_end(&rows);
	}
	return 0;
}

/* SQL: a row for each topic, and then the next steps. */
Datum
numa_placement_summary(PG_FUNCTION_ARGS)
{
	NpRows rows = np_report_begin(fcinfo);
	NpFacts *facts = gather(fcinfo);
	NpFindings findings = np_rules_apply(facts);
	NpSummary summary = np_summarize(facts, &findings, GetDatabaseEncoding());

	for (int i = 0; i < summary.count; i++)
	{
		np_put_text(&rows, summary.rows[i].topic);
		np_put_text(&rows, summary.rows[i].state);
		np_put_text(&rows, summary.rows[i].text);
		np_put_text(&rows, summary.rows[i].hint);
		np_row_end(&rows);
	}
	return 0;
}
