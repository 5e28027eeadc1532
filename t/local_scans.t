# A local scan behaves as a parallel sequential scan does, in every way of running one.
# With local_scans = on, one node is enough for that.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use JSON::PP    qw(decode_json);
use List::Util  qw(sum0);
use ScanQueries qw(scan_settings scan_tables);

# Every server inherits this, and so has one usable node on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my $ROWS  = 20_000;
my $SUM   = 'SELECT count(*), sum(id) FROM wide';
my $RIGHT = "$ROWS|" . $ROWS * ( $ROWS + 1 ) / 2;
my $LOCAL = qr/Parallel Custom Scan \(NumaLocalScan\)/;
my $OFF   = 'SET numa_placement.local_scans = off;';

my $node = new_node(
    settings => {
        scan_settings(),
        'numa_placement.local_scans' => 'on',
        enable_indexscan             => 'off',
        enable_bitmapscan            => 'off',
        wal_level                    => 'replica',
        max_wal_senders              => 4,
    }
);
sub sql ( $sql, $on = $node ) { return $on->safe_psql( 'postgres', $sql ) }
sql( join ";\n", scan_tables($ROWS) );

sub blocks_of ($table) { return sql("SELECT pg_relation_size('$table') / 8192") }
my $BLOCKS = blocks_of('wide');

sub scanned ($on) {
    return sql(
        'SELECT sum(local_blocks + remote_blocks + outside_blocks + unknown_blocks)'
          . ' FROM numa_scan_stats',
        $on
    );
}

# The result, and how many blocks local scans read for it.
sub counted ( $sql, $on = $node ) {
    my $before = scanned($on);
    return ( sql( $sql, $on ), scanned($on) - $before );
}

sub same_as_stock ( $name, $sql, $blocks = $BLOCKS ) {
    return is_deeply( [ counted($sql) ], [ sql("$OFF $sql"), $blocks ], $name );
}

sub nodes_in ($plan) {
    return $plan, map { nodes_in($_) } @{ $plan->{Plans} // [] };
}

sub analyzed ( $sql, $before = '' ) {
    return nodes_in(
        decode_json( sql("$before EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) $sql") )->[0]{Plan} );
}

sub local_scans (@nodes) {
    return grep { ( $_->{'Custom Plan Provider'} // '' ) eq 'NumaLocalScan' } @nodes;
}

sub blocks_in ($scan) {
    return sum0 map { $scan->{"NUMA $_ Blocks"} } qw(Local Remote Outside Unknown);
}

subtest 'the plan is the planner\'s' => sub {
    for my $query (
        'SELECT * FROM wide WHERE k = 1',
        $SUM,
        'SELECT count(*) FROM wide a JOIN wide b USING (id)',
        'SELECT k, count(*) FROM parts GROUP BY k ORDER BY k',
        'WITH c AS MATERIALIZED (SELECT id FROM wide WHERE k = 1) SELECT * FROM c, c d',
'SELECT id FROM wide WHERE k = (SELECT max(k) FROM small) AND id NOT IN (SELECT k FROM small)',
      )
    {
        my $explain = "EXPLAIN VERBOSE $query";
        my $plan    = sql($explain);
        like( $plan, $LOCAL, $query );
        unlike( $plan, qr/Parallel Seq Scan/, '... for every parallel scan' );
        is( $plan =~ s/$LOCAL/Parallel Seq Scan/gr, sql("$OFF $explain"), '... and no more' );
    }

    sql(<<~'SQL');
        CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;
        CREATE TABLE other USING other AS TABLE wide;
        SQL
    like(
        sql('EXPLAIN SELECT sum(id) FROM other'),
        qr/Parallel Seq/,
        'another access method stays'
    );
    like(
        sql("SET numa_placement.local_scans = auto; EXPLAIN $SUM"),
        qr/Parallel Seq/,
        'auto does nothing on one node'
    );
    my $states = "active|ok\ninactive|single_node\ninactive|switched_off";
    is( sql(<<~'SQL'), $states, 'the feature\'s row' );
        PREPARE state AS
            SELECT state, reason_code FROM numa_placement_features WHERE feature = 'local_scans';
        EXECUTE state;
        SET numa_placement.local_scans = auto; EXECUTE state;
        SET numa_placement.local_scans = off; EXECUTE state;
        SQL
};

subtest 'each block is read once' => sub {
    is_deeply( [ counted($SUM) ], [ $RIGHT, $BLOCKS ], 'under an aggregate' );
    same_as_stock( $_, "SET $_; $SUM" )
      for 'parallel_leader_participation = off', 'max_parallel_workers = 0',
      'max_parallel_workers = 1', 'numa_placement.pin_workers = spread';
    same_as_stock( 'alone', 'SELECT * FROM wide WHERE id = 19999' );
    same_as_stock(
        'on both sides of a hash join, in batches',
        q{SET work_mem = '64kB'; SELECT count(*), sum(a.k) FROM wide a JOIN wide b USING (id)},
        2 * $BLOCKS
    );
    same_as_stock( 'with system columns, a dropped one and an added one', <<~'SQL' );
        SELECT sum(hashtext(concat(ctid, tableoid, xmin, xmax, cmin, wide, late))) FROM wide
        SQL
    same_as_stock( 'into a new table', <<~'SQL' );
        BEGIN; CREATE TABLE copied AS SELECT * FROM wide WHERE k < 9;
        SET max_parallel_workers_per_gather = 0; SELECT sum(id) FROM copied; ROLLBACK
        SQL
    same_as_stock( 'with changes that are not committed', <<~"SQL" );
        BEGIN; DELETE FROM wide WHERE k = 1; $SUM; ROLLBACK
        SQL

    my $partitions = sum0 map { blocks_of("part_$_") } 1 .. 3;
    same_as_stock( 'over partitions', 'SELECT count(*), sum(id) FROM parts', $partitions );
    same_as_stock(
        '... pruned while running',
        'SELECT sum(id) FROM parts WHERE k = (SELECT 70)',
        blocks_of('part_3')
    );
    same_as_stock( '... beside one that only one process may read',
        <<~'SQL', $partitions - blocks_of('part_1') );
        BEGIN; ALTER TABLE part_1 SET (parallel_workers = 0);
        SELECT count(*), sum(id) FROM parts;
        ROLLBACK
        SQL

    sql('CREATE TABLE nothing () WITH (parallel_workers = 2)');
    same_as_stock( 'in an empty table', 'SELECT count(*) FROM nothing', 0 );
    sql('INSERT INTO nothing DEFAULT VALUES');
    same_as_stock( 'in a table of one block and no column', 'SELECT count(*) FROM nothing', 1 );
};

subtest 'rescans and early ends' => sub {
    my $three =
      'SET enable_material = off; SELECT count(*), sum(g.n) FROM (VALUES (1), (2), (3)) v';
    same_as_stock(
        'a Gather is rescanned',
        "$three LEFT JOIN (SELECT sum(id) n FROM wide) g ON true",
        3 * $BLOCKS
    );
    same_as_stock(
        '... and a Gather Merge',
        'SET enable_hashagg = off;'
          . "$three LEFT JOIN (SELECT k, sum(id) n FROM wide GROUP BY k) g ON true",
        3 * $BLOCKS
    );

    # Each of the first loops stops at its match, with blocks still in hand.
    my $stopped = <<~'SQL';
        SET enable_material = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
        SET enable_hashagg = off; SET enable_sort = off;
        SELECT n FROM (VALUES (5), (900), (-1), (20000), (1)) v (n)
        WHERE NOT EXISTS (SELECT FROM (SELECT id FROM wide OFFSET 0) w WHERE id = n)
        SQL
    my ( $missing, $blocks ) = counted($stopped);
    is( $missing, -1, 'a rescan in the midst of a scan starts afresh' );
    cmp_ok( $blocks, '>', $BLOCKS, '... and was one of a local scan' );

    my ($scan) = local_scans( analyzed('SELECT * FROM wide WHERE k % 50 = 0 LIMIT 5') );
    cmp_ok( blocks_in($scan), '<', $BLOCKS / 2, 'LIMIT ends the scan' );
    is( blocks_in($scan), $scan->{'Shared Hit Blocks'}, '... and only what was read is counted' );

    # A function that fetches one row at a time gets no workers, and no shared memory.
    is_deeply( [ counted(<<~'SQL') ], [ "$ROWS\n$ROWS", 0 ], 'a plan that is fetched in parts' );
        CREATE FUNCTION one_by_one() RETURNS SETOF int STABLE LANGUAGE sql
            AS 'SELECT id FROM wide WHERE pad <> ''''';
        SELECT count(DISTINCT id) FROM (SELECT one_by_one() id) f;
        CREATE FUNCTION first_row() RETURNS bigint LANGUAGE plpgsql
            AS 'DECLARE n bigint; BEGIN SELECT count(*) INTO n FROM wide; RETURN n; END';
        SELECT first_row();
        SQL
};

subtest 'errors leave the session sound' => sub {
    sql(<<~'SQL');
        CREATE FUNCTION in_worker(leader int, action text) RETURNS boolean PARALLEL SAFE
        LANGUAGE plpgsql AS $$ BEGIN
            IF pg_backend_pid() <> leader THEN EXECUTE action USING leader; END IF;
            PERFORM pg_sleep(0.01);
            RETURN true;
        END $$
        SQL
    for my $case (
        [ 'a worker fails',    'SELECT 1 / 0',                 qr/division by zero/ ],
        [ 'a cancel',          'SELECT pg_cancel_backend($1)', qr/canceling statement/ ],
        [ 'a worker is ended', 'SELECT pg_terminate_backend(pg_backend_pid())', qr/terminating/ ],
      )
    {
        my ( $name, $action, $error ) = @$case;
        my $failing = "count(*) FROM wide WHERE in_worker(:leader, '$action')";
        my ( undef, $rows, $errors ) = $node->psql( 'postgres', <<~"SQL", on_error_stop => 0 );
            SELECT pg_backend_pid() AS leader \\gset
            SELECT $failing;
            $SUM;
            BEGIN; SAVEPOINT s;
            SELECT $failing;
            ROLLBACK TO s;
            $SUM;
            SQL
        is( scalar( () = $errors =~ /$error/g ), 2, $name ) or diag($errors);
        is( $rows, "$RIGHT\n$RIGHT",                '... and the next scan is right' );
    }

    is( sql(<<~"SQL"), $RIGHT, 'an error is caught in a function' );
        DO 'BEGIN PERFORM sum(1 / (id - 15000)) FROM wide; RAISE ''no error'';
            EXCEPTION WHEN division_by_zero THEN END';
        $SUM
        SQL
};

subtest 'the server\'s rules hold' => sub {
    sql(<<~'SQL');
        CREATE ROLE reader LOGIN; CREATE ROLE stranger LOGIN;
        GRANT SELECT ON wide TO reader;
        ALTER TABLE wide ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON wide USING (k = 5);
        SQL
    same_as_stock(
        'row security, before a function that would fail on other rows',
        "SET ROLE reader; $SUM WHERE 1 / (k = 5)::int = 1"
    );
    like( $node->error("SET ROLE stranger; $SUM"), qr/permission denied/, 'privileges' );

    same_as_stock( 'a serializable scan locks the table', <<~"SQL" );
        BEGIN ISOLATION LEVEL SERIALIZABLE; $SUM;
        SELECT locktype, relation::regclass FROM pg_locks WHERE mode = 'SIReadLock'; COMMIT
        SQL

    # Write skew: each reads the table, and then writes what the other should have seen.
    my @sessions = map { $node->background_psql( 'postgres', on_error_stop => 0 ) } 1, 2;
    my $before   = scanned($node);
    $_->query("BEGIN ISOLATION LEVEL SERIALIZABLE; $SUM") for @sessions;
    is( scanned($node) - $before, 2 * $BLOCKS, 'two serializable transactions scan' );
    $sessions[$_]->query("UPDATE wide SET late = 7 WHERE id = $_ + 1") for 0, 1;
    $_->query('COMMIT') for @sessions;
    $_->quit for @sessions;
    like( $node->log_text, qr/could not serialize access/, '... and cannot both write' );
    $BLOCKS = blocks_of('wide');

    my $counts = <<~"SQL";
        BEGIN; SET LOCAL max_parallel_workers = 0; $SUM;
        SELECT pg_stat_get_xact_numscans('wide'::regclass),
            pg_stat_get_xact_tuples_returned('wide'::regclass)
        SQL
    same_as_stock( 'the table\'s statistics count one scan', $counts );
};

subtest 'a prepared plan follows the setting' => sub {
    my @runs = map { "SET numa_placement.local_scans = $_; EXECUTE p;" } qw(off on off on);
    is_deeply(
        [ counted("SET plan_cache_mode = force_generic_plan; PREPARE p AS $SUM; @runs") ],
        [ join( "\n", ($RIGHT) x 4 ), 2 * $BLOCKS ],
        'from off to on and back'
    );

    my $used = 'SELECT sum(used_bytes) FROM pg_backend_memory_contexts';
    my ( $early, $late ) = split /\n/, sql(<<~"SQL");
        SET max_parallel_workers = 0;
        CREATE FUNCTION repeated(times int) RETURNS numeric LANGUAGE plpgsql AS \$\$ BEGIN
            FOR i IN 1 .. times LOOP PERFORM count(*) FROM small; END LOOP;
            RETURN ($used);
        END \$\$;
        SELECT repeated(10); SELECT repeated(500);
        SQL
    cmp_ok( $late - $early, '<', 100_000, 'its copies are freed' );
};

subtest 'JIT' => sub {
    plan skip_all => 'this server has no JIT'
      if sql('SET jit = on; SELECT pg_jit_available()') ne 't';
    my $jit   = 'SET jit = on; SET jit_above_cost = 0; SET max_parallel_workers_per_gather = 1;';
    my $query = 'SELECT sum(id + late), max(pad) FROM wide WHERE k > 3';
    like( sql("$jit EXPLAIN ANALYZE $query"), qr/$LOCAL.*JIT:/s, 'is used' );
    same_as_stock( 'and changes nothing', "$jit $query" );
};

subtest 'EXPLAIN' => sub {
    $node->restart;
    my ($scan) = local_scans( analyzed($SUM) );
    is( $scan->{'NUMA Outside Blocks'}, $BLOCKS, 'after a restart all blocks are outside' );
    ($scan) = local_scans( analyzed( $SUM, 'SET parallel_leader_participation = off;' ) );
    is( $scan->{'NUMA Local Blocks'}, $BLOCKS, 'then they are local, by the workers\' count' );
    is(
        sql(
            'SELECT sum(local_blocks), sum(remote_blocks), sum(outside_blocks) FROM numa_scan_stats'
        ),
        "$BLOCKS|0|$BLOCKS",
        'the statistics agree'
    );
    sql('SELECT numa_placement_stats_reset()');
    is( scanned($node), 0, '... until a reset' );

    my %shown = (
        text => qr/^ +NUMA Blocks: local=$BLOCKS remote=0 outside=0$/m,
        xml  => qr{<NUMA-Local-Blocks>$BLOCKS</NUMA-Local-Blocks>},
        yaml => qr/^ +NUMA Local Blocks: $BLOCKS$/m,
    );
    like( sql("EXPLAIN (ANALYZE, FORMAT $_) $SUM"), $shown{$_}, $_ ) for sort keys %shown;
    unlike( sql("EXPLAIN (FORMAT JSON) $SUM"), qr/NUMA \w+ Blocks/, 'no counts without ANALYZE' );

    sql(<<~"SQL");
        LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
        SET auto_explain.log_analyze = on; SET auto_explain.log_verbose = on; $SUM
        SQL
    like( $node->log_text, qr/$LOCAL.*NUMA Blocks: local=$BLOCKS /s, 'auto_explain' );

  SKIP: {
        skip 'only from version 18 on can a Gather show more', 3 if $node->pg_version < 18;
        my ($only) = kernel->allowed_nodes( $node->pid );
        like(
            sql("SET numa_placement.pin_workers = spread; EXPLAIN ANALYZE $SUM"),
            qr/NUMA Nodes: $only \(spread\)/,
            'a Gather shows its group\'s nodes'
        );
        my ($gather) =
          grep { $_->{'Node Type'} eq 'Gather' }
          analyzed( $SUM, 'SET numa_placement.pin_workers = on;' );
        is( "@$gather{'NUMA Nodes', 'NUMA Placement'}", "$only together", '... in JSON too' );
        unlike( sql("EXPLAIN ANALYZE $SUM"), qr/NUMA Nodes/, '... unless pin_workers is idle' );
    }
};

subtest 'a table that is large for the pool' => sub {
    sql(<<~'SQL');
        CREATE TABLE large AS SELECT i id, repeat('x', 900) FROM generate_series(1, 10000) i;
        VACUUM FREEZE large
        SQL
    $node->restart_with( shared_buffers => '16MB' );
    my $alone  = 'SET max_parallel_workers = 0;';
    my $blocks = blocks_of('large');

    sql('SELECT count(*) FROM large');
    my ($scan) = local_scans( analyzed('SELECT count(*) FROM large') );
    cmp_ok( $scan->{'NUMA Outside Blocks'}, '>', $blocks / 2, 'is read through a ring of buffers' );

    my $first = "$alone SELECT id FROM large WHERE id + 0 > 0 LIMIT 1";
    is( sql($first), 1, 'a whole scan leaves the next to start where it did' );
    my $local_rows = "$alone SELECT id FROM large WHERE id + 0 = 7000 LIMIT 1";
    cmp_ok( ( counted($local_rows) )[1], '>', 0,    'a local scan stops midway' );
    cmp_ok( sql("$OFF $first"),          '>', 5000, '... and a stock scan joins it there' );
    same_as_stock( 'a local one does too, and wraps around', 'SELECT sum(id) FROM large', $blocks );
};

subtest 'shared memory does not grow with the table' => sub {
    $node->restart_with( dynamic_shared_memory_type => 'mmap' );
    sql(<<~'SQL');
        ALTER TABLE small SET (parallel_workers = 3);
        ALTER TABLE large SET (parallel_workers = 3);
        CREATE FUNCTION mapped() RETURNS numeric PARALLEL RESTRICTED LANGUAGE sql AS
            $$ SELECT sum((pg_stat_file('pg_dynshmem/' || f)).size)
               FROM pg_ls_dir('pg_dynshmem') f $$
        SQL
    my $sql = 'SELECT mapped() FROM %s WHERE id + 0 = 100';
    my ( $stock, $small, $large ) = map { sql($_) } sprintf( "$OFF $sql", 'small' ),
      sprintf( $sql, 'small' ), sprintf( $sql, 'large' );
    cmp_ok( $small,                 '>', $stock, 'the queues are in the query\'s segment' );
    cmp_ok( abs( $large - $small ), '<', 100,    '... and as large for any table' );

    sql(<<~'SQL');
        CREATE TABLE many (id int) PARTITION BY LIST (id);
        SELECT format('CREATE TABLE many_%s PARTITION OF many FOR VALUES IN (%1$s)', i)
        FROM generate_series(1, 800) i \gexec
        INSERT INTO many VALUES (100)
        SQL
    ( $stock, my $many ) = map { sql( sprintf $_, 'many' ) } "$OFF $sql", $sql;
    ok( $many > $stock && $many - $stock < 1 << 20, 'many partitions share a budget' )
      or diag("$stock and $many bytes");
};

subtest 'a standby' => sub {
    $node->backup('backup');
    my $standby = PostgreSQL::Test::Cluster->new('standby');
    $standby->init_from_backup( $node, 'backup', has_streaming => 1 );
    $standby->start;
    sql('INSERT INTO wide SELECT * FROM wide WHERE k = 0; DELETE FROM wide WHERE k = 1');
    $node->wait_for_catchup($standby);
    is_deeply(
        [ counted( $SUM, $standby ) ],
        [ sql("$OFF $SUM"), blocks_of('wide') ],
        'scans what the primary has written'
    );
    $standby->stop;
};

unlike( slurp_file( $node->logfile ), qr/WARNING|TRAP|PANIC/, 'nothing leaked or broke' );
done_testing;
