SELECT sum((SELECT abalance FROM pgbench_accounts WHERE aid = wanted))
FROM (SELECT 1 + floor(random() * 100000 * :scale)::int AS wanted
      FROM generate_series(1, 500)) keys;
