/* numa_placement--1.1--1.2.sql */

\echo Use "ALTER EXTENSION numa_placement UPDATE TO '1.2'" to load this file. \quit

-- All that 1.2 adds is written here, and only here: a fresh 1.2 is the script of 1.1 and
-- then this one.  Drop nothing, since users' views and grants would go with it.  Add new
-- objects, or columns at the end of a view.  Give each object its comment and its privileges.

-- Functions that 1.0 or 1.1 created name the library as their control files did, and pg_upgrade
-- to 18 does not search dynamic_library_path for such a name.  CREATE OR REPLACE would have to
-- repeat every definition, and would undo a user's ALTER FUNCTION.
UPDATE pg_catalog.pg_proc SET probin = 'MODULE_PATHNAME'
WHERE probin OPERATOR(pg_catalog.=) '$libdir/numa_placement';

CREATE FUNCTION numa_placement_summary()
RETURNS TABLE (
    topic text, state text, summary text, hint text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
CREATE VIEW numa_placement_summary AS SELECT * FROM numa_placement_summary();
COMMENT ON FUNCTION numa_placement_summary() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_placement_summary IS
    'what this server gains or would gain, and what to do next';
REVOKE ALL ON FUNCTION numa_placement_summary() FROM PUBLIC;
REVOKE ALL ON numa_placement_summary FROM PUBLIC;
GRANT EXECUTE ON FUNCTION numa_placement_summary() TO pg_monitor;
GRANT SELECT ON numa_placement_summary TO pg_monitor;

-- Anyone may call this: it shows only what EXPLAIN ANALYZE would of the caller's own statement.
CREATE FUNCTION numa_last_scans()
RETURNS TABLE (
    relation regclass, local_blocks bigint, remote_blocks bigint, outside_blocks bigint,
    unknown_blocks bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION numa_last_scans() IS
    'where the blocks were that the local scans of this session''s last parallel statement read';
GRANT EXECUTE ON FUNCTION numa_last_scans() TO PUBLIC, pg_monitor;

CREATE FUNCTION numa_homes()
RETURNS TABLE (
    datname name, rolname name, home_nodes text, automatic boolean, processes integer,
    processes_away integer)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
CREATE VIEW numa_homes AS SELECT * FROM numa_homes();
COMMENT ON FUNCTION numa_homes() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_homes IS 'the homes that are set or assigned to databases and roles';

CREATE FUNCTION numa_resettle_stats()
RETURNS TABLE (
    visits bigint, blocks_read bigint, blocks_written bigint, blocks_displaced bigint,
    homes_changed bigint, stats_reset timestamptz)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 1;
CREATE VIEW numa_resettle_stats AS SELECT * FROM numa_resettle_stats();
COMMENT ON FUNCTION numa_resettle_stats() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_resettle_stats IS
    'what it has cost to bring buffers home, and how often an automatic home has changed';
COMMENT ON VIEW numa_home_stats IS
    'the buffers that were moved for home nodes, and the sessions that had to leave them';
COMMENT ON FUNCTION numa_placement_stats_reset() IS
    'set the counts of all views whose names end in stats to zero';

REVOKE ALL ON FUNCTION numa_homes(), numa_resettle_stats() FROM PUBLIC;
REVOKE ALL ON numa_homes, numa_resettle_stats FROM PUBLIC;
GRANT EXECUTE ON FUNCTION numa_homes(), numa_resettle_stats() TO pg_monitor;
GRANT SELECT ON numa_homes, numa_resettle_stats TO pg_monitor;
