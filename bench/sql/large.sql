-- Ranges by index, since a sequential scan would use a small ring, not the pool.
\set first random(1, 100000 * :scale - 999)
SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :first AND :first + 999;
