/* numa_placement--1.0--1.1.sql */

\echo Use "ALTER EXTENSION numa_placement UPDATE TO '1.1'" to load this file. \quit

-- All that 1.1 adds is written here, and only here: the Makefile builds the script for
-- a fresh 1.1 from this one.  Drop nothing, since users' views and grants would go with
-- it.  Give each new object its comment and its privileges.
