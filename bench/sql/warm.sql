SELECT pg_prewarm('pgbench_accounts',
                  first_block => blocks * :client_id / :clients,
                  last_block => blocks * (:client_id + 1) / :clients - 1)
FROM (SELECT pg_relation_size('pgbench_accounts') /
             current_setting('block_size')::int AS blocks) size;
