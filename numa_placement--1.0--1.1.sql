/* numa_placement--1.0--1.1.sql */

\echo Use "ALTER EXTENSION numa_placement UPDATE TO '1.1'" to load this file. \quit

-- All that 1.1 adds is written here, and only here: the Makefile builds the script for
-- a fresh 1.1 from this one.  Drop nothing, since users' views and grants would go with
-- it.  Give each new object its comment and its privileges.

-- Those who were granted the view of 1.0 know nothing of this function, so PUBLIC may
-- call it.  It checks for itself that the caller may run each function that that view
-- called.  pg_monitor has a grant of its own, in case PUBLIC's is revoked.
CREATE FUNCTION numa_placement_advice()
RETURNS TABLE (
    name text, severity text, finding text, hint text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 2;
CREATE OR REPLACE VIEW numa_placement_advice AS SELECT * FROM numa_placement_advice();
COMMENT ON FUNCTION numa_placement_advice() IS 'the rows of the view of this name';
GRANT EXECUTE ON FUNCTION numa_placement_advice() TO PUBLIC, pg_monitor;
