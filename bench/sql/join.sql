SELECT count(*) FROM pgbench_accounts a JOIN pgbench_accounts b USING (aid);
