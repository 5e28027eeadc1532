# A local scan behaves as a parallel sequential scan does, in every way of running one.
# With local_scans = on, one node is enough for that.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use File::Basename   qw(dirname);
use File::Path       qw(make_path);
use IO::Socket::UNIX ();
use JSON::PP         qw(decode_json);
use List::Util       qw(sum0);
use ScanQueries      qw(scan_settings scan_tables);

# Every server inherits this, and so has one usable node on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my $ROWS  = 20_000;
my $SUM   = 'SELECT count(*), sum(id) FROM wide';
my $RIGHT = "$ROWS|" . $ROWS * ( $ROWS + 1 ) / 2;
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

# The local scans of a statement, each as "table|local|remote|outside|unknown".
sub scans_of ( $sql, $on = $node ) {
    return sql( "\\o /dev/null\n$sql;\n\\o\nSELECT * FROM numa_last_scans()", $on );
}

subtest 'the plan is the planner\'s' => sub {
    for my $query (
        'SELECT * FROM wide WHERE k = 1',
        'SELECT count(*) FROM wide a JOIN wide b USING (id)',
        'SELECT k, count(*) FROM parts GROUP BY k ORDER BY k',
        'WITH c AS MATERIALIZED (SELECT id FROM wide WHERE k = 1) SELECT * FROM c, c d',
'SELECT id FROM wide WHERE k = (SELECT max(k) FROM small) AND id NOT IN (SELECT k FROM small)',
      )
    {
        my $explain = join ';', map { "EXPLAIN (VERBOSE, FORMAT $_) $query" } qw(text json xml yaml);
        my $plan    = sql($explain);
        is( $plan, sql("$OFF $explain"), $query );

        my @parallel =
          map  { $_->{'Relation Name'} }
          grep { $_->{'Node Type'} eq 'Seq Scan' && $_->{'Parallel Aware'} } analyzed($query);
        is_deeply(
            [ sort { $a cmp $b } scans_of($query) =~ /^(\w+)\|/mg ],
            [ @parallel ? sort @parallel : 'some scan' ],
            '... whose every Parallel Seq Scan runs as a local scan'
        );
    }

    sql(<<~'SQL');
        CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;
        CREATE TABLE other USING other AS TABLE wide;
        SQL
    is( scans_of("$SUM; SELECT sum(id) FROM other"), '', 'another access method stays ordinary' );
    is( scans_of("SET numa_placement.local_scans = auto; $SUM"), '', 'auto does nothing on one node' );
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
    for my $setting ( 'parallel_leader_participation = on',
        'parallel_leader_participation = off', 'max_parallel_workers = 0' )
    {
        same_as_stock( "... beside one that only one process may read, with $setting",
            <<~"SQL", 2 * $partitions );
            BEGIN; ALTER TABLE part_1 SET (parallel_workers = 0);
            SET $setting; SET enable_material = off;
            SELECT * FROM (VALUES (1), (2)) v LEFT JOIN (SELECT count(*), sum(id) FROM parts) g ON true;
            ROLLBACK
            SQL
    }
    same_as_stock(
        '... in a partitionwise aggregate',
        'SET enable_partitionwise_aggregate = on;'
          . 'SELECT late, count(*), sum(id) FROM parts GROUP BY late',
        $partitions
    );
    same_as_stock(
        '... and a partitionwise join',
        'SET enable_partitionwise_join = on; SET enable_mergejoin = off;'
          . 'SELECT count(*), sum(b.id) FROM parts a JOIN parts b USING (k, id)',
        2 * $partitions
    );

    # The planner gives each of these partitions to one process.
    my $whole = 'BEGIN; SET enable_partitionwise_aggregate = on; SET enable_material = off;'
      . join '', map { "ALTER TABLE part_$_ SET (parallel_workers = 0);" } 1 .. 3;
    for my $case ( [ 'sum(id)', $partitions ],
        map { [ $_, 0 ] } 'md5(json_agg(id)::text)', 'sum(id ORDER BY late)', 'sum(DISTINCT id)' )
    {
        my ( $aggregate, $blocks ) = @$case;
        my $query = "SELECT k, $aggregate FROM parts GROUP BY k ORDER BY k";
        like( sql("$whole EXPLAIN $query"), qr/Parallel Append.*Aggregate.*->  Seq Scan on part_2/s,
            "$aggregate by whole partitions" );
        same_as_stock( '... is local unless it can show the order', "$whole $query", $blocks );
    }

    sql('CREATE TABLE nothing () WITH (parallel_workers = 2)');
    same_as_stock( 'in an empty table', 'SELECT count(*) FROM nothing', 0 );
    sql('INSERT INTO nothing DEFAULT VALUES');
    same_as_stock( 'in a table of one block and no column', 'SELECT count(*) FROM nothing', 1 );
};

subtest 'rescans' => sub {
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

    # A hash join whose inner side is empty ends after one outer row, with blocks still in hand
    # and in the queue. That side has rows from the second loop on, and is too large to be kept.
    my $stopped = <<~'SQL';
        BEGIN; SET enable_material = off; SET enable_mergejoin = off; SET max_parallel_workers = 0;
        SET work_mem = '64kB'; SET hash_mem_multiplier = 1; SET enable_nestloop = off;
        CREATE FUNCTION keys() RETURNS SETOF int PARALLEL SAFE ROWS 2000 LANGUAGE plpgsql
            AS $$ BEGIN
                PERFORM FROM small LIMIT 1;
                IF pg_stat_get_xact_numscans('small'::regclass) > 1 THEN
                    RETURN QUERY SELECT generate_series(0, 1999);
                END IF;
            END $$;
        SELECT n FROM (VALUES (1), (2)) v LEFT JOIN
            (SELECT count(pad) n FROM wide JOIN (SELECT keys()) k ON id % 2000 = keys) g ON true;
        ROLLBACK
        SQL
    my ( $counts, $blocks ) = counted($stopped);
    is( $counts, "0\n$ROWS", 'a rescan in the midst of a scan starts afresh' );
    ok( $blocks > $BLOCKS && $blocks < $BLOCKS + 9, '... and was one of a local scan' )
      or diag("$blocks blocks");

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

subtest 'a scan that can stop early is an ordinary one' => sub {
    my $some = 'FROM wide WHERE id BETWEEN 3000 AND 4000';
    my $cte  = "WITH c AS MATERIALIZED (SELECT id $some)";
    my $hash = 'SET enable_mergejoin = off; SET enable_nestloop = off;';
    my $none = '(SELECT k FROM generate_series(1, 9) k WHERE k < 0) n';
    my $loop = 'SET enable_material = off; SET enable_hashjoin = off; SET enable_mergejoin = off;'
      . 'SET enable_hashagg = off; SET enable_sort = off;';
    for my $case (
        [ 0, "SELECT * $some LIMIT 100" ],
        [ 0, "SELECT EXISTS (SELECT FROM (SELECT $some OFFSET 0) w)" ],
        [ 0, "$cte SELECT * FROM c LIMIT 100" ],
        [ 0, "SELECT * FROM (SELECT row_number() OVER () n $some) w WHERE n < 100" ],
        [ 0, 'SELECT * FROM parts WHERE id = 3000 LIMIT 1' ],
        [
            0,
            "$loop SELECT FROM (VALUES (3001), (3002)) v (n)"
              . " WHERE NOT EXISTS (SELECT FROM (SELECT id $some OFFSET 0) w WHERE id = n)"
        ],
        [ 1, 'SET enable_mergejoin = off; SELECT * FROM wide a JOIN wide b USING (id) LIMIT 100' ],
        [ 1, "SELECT * $some ORDER BY k LIMIT 100" ],
        [ 1, "SELECT k, count(*) $some GROUP BY k LIMIT 1" ],
        [ 1, "SELECT * $some OFFSET 100" ],
        [ 1, "$cte SELECT (SELECT id FROM c LIMIT 1), count(*) FROM c" ],
        [ 1, "$cte SELECT * FROM c" ],

        # The reader that would fetch all rows never runs.
        [ 0, "$cte SELECT CASE WHEN id < 0 THEN (SELECT count(*) FROM c) END FROM c LIMIT 1" ],
        [ 0, "$cte SELECT CASE WHEN (SELECT id FROM c LIMIT 1) < 0 THEN (SELECT count(*) FROM c) END" ],
        [ 0, "$cte SELECT id FROM c UNION ALL SELECT count(*) FROM c LIMIT 1" ],
        [ 0, "$cte SELECT id FROM c WHERE (SELECT id FROM c LIMIT 1) < 0" ],

        # The inner side is empty, which ends only the inner join.
        [ 0, "$hash SELECT * FROM wide JOIN $none USING (k) WHERE id BETWEEN 3000 AND 4000" ],
        [ 1, "$hash SELECT * FROM wide LEFT JOIN $none USING (k) WHERE id BETWEEN 3000 AND 4000" ],
      )
    {
        my ( $whole, $query ) = @$case;
        like( sql( $query =~ s/^(SET.*;)?/$&EXPLAIN /r ), qr/Parallel Seq Scan/, $query );
        is( ( counted($query) )[1], $whole * $BLOCKS, "... has $whole local scan" );
    }
};

# Only a portal of the extended protocol has a parallel plan that FETCH can run, and psql
# cannot name one. The statements come after a fetch of $limit rows, if that is given.
# Returns the first column of the last row.
sub with_portal ( $query, $statements, $limit = undef ) {
    my $socket = IO::Socket::UNIX->new( Peer => $node->host . '/.s.PGSQL.' . $node->port )
      or BAIL_OUT("could not connect: $!");
    my $message = sub ( $type, $body ) { $type . pack( 'N', 4 + length $body ) . $body };
    print {$socket} $message->( '', pack 'N (Z*)*', 3 << 16, user => 'postgres', '' ),
      $message->( Q => "BEGIN\0" ),
      $message->( P => pack 'Z* Z* n',  '',       $query, 0 ),
      $message->( B => pack 'Z* Z* n3', 'portal', '',     0, 0, 0 ),
      defined $limit ? $message->( E => pack 'Z* N', 'portal', $limit ) : (),
      $message->( Q => "$statements\0" ), $message->( X => '' );

    my $value;
    while ( read $socket, my $header, 5 ) {
        my ( $type, $length ) = unpack 'a N', $header;
        read $socket, my $body, $length - 4;
        return $body =~ tr/\0/ /r if $type eq 'E';
        $value = unpack 'x2 N/a', $body if $type eq 'D';
    }
    return $value;
}

is_deeply(
    [
        map { with_portal( 'SELECT id FROM wide WHERE k = 1', 'SELECT count(*) FROM numa_last_scans()', @$_ ) }
          [10],
        [0]
    ],
    [ 0, 1 ],
    "a client's row limit leaves an ordinary scan"
);

subtest 'a portal that FETCH 0 has not moved' => sub {
    sql(<<~'SQL');
        CREATE FUNCTION run_portal(p refcursor, n bigint) RETURNS bigint PARALLEL RESTRICTED
        LANGUAGE plpgsql AS $$ BEGIN
            IF p IS NOT NULL THEN MOVE FORWARD ALL IN p; END IF;
            RETURN n;
        END $$
        SQL
    my $query = 'SELECT run_portal(NULL, count(*)) FROM wide';
    is( with_portal( $query, 'FETCH 0 portal; FETCH ALL portal' ), $ROWS, 'gives the right rows' );

    # The other statement gets the board's page. It has the same plan, so its scan has the same
    # node number, and the portal's workers would add their blocks to its counts.
    is( with_portal( $query, <<~'SQL' ), $BLOCKS, 'keeps its workers out of another\'s scan' );
        SET parallel_leader_participation = off;
        FETCH 0 portal;
        SELECT run_portal('portal', count(*)) FROM wide;
        SELECT local_blocks + remote_blocks + outside_blocks + unknown_blocks FROM numa_last_scans()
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
    cmp_ok( $late - $early, '<', 100_000, 'its state is freed' );
};

subtest 'JIT' => sub {
    plan skip_all => 'this server has no JIT'
      if sql('SET jit = on; SELECT pg_jit_available()') ne 't';
    my $jit   = 'SET jit = on; SET jit_above_cost = 0; SET max_parallel_workers_per_gather = 1;';
    my $query = 'SELECT sum(id + late), max(pad) FROM wide WHERE k > 3';
    like( sql("$jit EXPLAIN ANALYZE $query"), qr/JIT:/, 'is used' );
    same_as_stock( 'and changes nothing', "$jit $query" );
};

subtest 'the counts' => sub {
    $node->restart;
    is( scans_of($SUM), "wide|0|0|$BLOCKS|0", 'after a restart all blocks are outside' );
    is( scans_of("SET parallel_leader_participation = off; SET ROLE reader; $SUM; SELECT 1"),
        "wide|$BLOCKS|0|0|0", 'then they are local, by the workers\' count, and for any role' );
    is(
        sql(
            'SELECT sum(local_blocks), sum(remote_blocks), sum(outside_blocks) FROM numa_scan_stats'
        ),
        "$BLOCKS|0|$BLOCKS",
        'the statistics agree'
    );
    sql('SELECT numa_placement_stats_reset()');
    is( scanned($node),                    0,                    '... until a reset' );
    is( scans_of("EXPLAIN ANALYZE $SUM"), "wide|$BLOCKS|0|0|0", 'EXPLAIN ANALYZE is counted too' );

  SKIP: {
        skip 'only from version 19 on is there EXPLAIN (IO)', 1 if $node->pg_version->major < 19;
        $node->restart;
        like(
            sql("EXPLAIN (ANALYZE, IO) $SUM"),
            qr/Parallel Seq Scan.*Prefetch: avg.*I\/O: count=[1-9].*outside=$BLOCKS/s,
            'EXPLAIN (IO) shows the reads of a local scan'
        );
    }
  SKIP: {
        skip 'only from version 18 on can EXPLAIN show more', 8 if $node->pg_version->major < 18;
        my %shown = (
            text => qr/^ +NUMA Blocks: local=$BLOCKS remote=0 outside=0$/m,
            json => qr/"NUMA Local Blocks": $BLOCKS,/,
            xml  => qr{<NUMA-Local-Blocks>$BLOCKS</NUMA-Local-Blocks>},
            yaml => qr/^ +NUMA Local Blocks: $BLOCKS$/m,
        );
        like( sql("EXPLAIN (ANALYZE, FORMAT $_) $SUM"), $shown{$_}, $_ ) for sort keys %shown;
        sql(<<~"SQL");
            LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
            SET auto_explain.log_analyze = on; SET auto_explain.log_verbose = on; $SUM
            SQL
        like( $node->log_text, qr/Parallel Seq Scan.*NUMA Blocks: local=$BLOCKS /s, 'auto_explain' );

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
    my $outside = ( split /\|/, scans_of('SELECT count(*) FROM large') )[3];
    cmp_ok( $outside, '>', $blocks / 2, 'is read through a ring of buffers' );

    my $first = "$alone SELECT id FROM large WHERE id + 0 > 0 LIMIT 1";
    is( sql($first), 1, 'a whole scan leaves the next to start where it did' );
    like( $node->error("$alone SELECT sum(1 / (id - 7000)) FROM large"),
        qr/division by zero/, 'a local scan stops midway' );
    cmp_ok( sql($first), '>', 5000, '... and an ordinary scan joins it there' );
    same_as_stock( 'a local one does too, and wraps around', 'SELECT sum(id) FROM large', $blocks );
};

subtest 'counting alone' => sub {
    my $count = 'SET numa_placement.local_scans = count;';
    my $alone = 'SET max_parallel_workers = 0;';
    like(
        sql("$count SELECT * FROM numa_placement_features WHERE feature = 'local_scans'"),
        qr/inactive\|switched_off\|.* are counted/,
        'the feature says what it does'
    );
    is( scans_of("$OFF $SUM"), '', 'off counts nothing' );

    # The server hands this table out two blocks at a time, so an odd number ends within a chunk.
    sql(<<~'SQL');
        CREATE UNLOGGED TABLE chunked WITH (fillfactor = 10)
            AS SELECT i id, repeat('x', 800) FROM generate_series(1, 4201) i
        SQL
    is_deeply( [ counted("$count SELECT sum(id) FROM chunked") ], [ 4201 * 2101, 4201 ],
        'each block is read and counted once' );
    like( $node->error("$count $alone SELECT sum(1 / (id - 3000)) FROM chunked"),
        qr/division by zero/, 'a scan stops midway' );
    my $first = "$OFF $alone SELECT id FROM chunked WHERE id + 0 > 0 LIMIT 1";
    cmp_ok( sql($first), '>', 2900, '... and has told others where' );
    is_deeply( [ counted("$count $alone SELECT sum(id) FROM chunked") ], [ 4201 * 2101, 4201 ],
        'the next joins there, and wraps around' );
    sql('DROP TABLE chunked');
};

subtest 'shared memory' => sub {
    $node->restart_with( enable_parallel_append => 'off' );
    sql(<<~'SQL');
        CREATE TABLE many (id int) PARTITION BY LIST (id);
        SELECT format('CREATE TABLE many_%s PARTITION OF many FOR VALUES IN (%1$s)', i)
        FROM generate_series(1, 130) i \gexec
        INSERT INTO many SELECT i FROM generate_series(1, 130) i, generate_series(1, 200);
        ANALYZE many;

        -- Each level starts the next while its own statement is running.
        CREATE FUNCTION nested(levels int, failing bool DEFAULT false) RETURNS SETOF bigint
        PARALLEL RESTRICTED STABLE ROWS 1 LANGUAGE plpgsql AS $$ BEGIN
            IF levels = 0 THEN RETURN NEXT 1 / (NOT failing)::int - 1; RETURN; END IF;
            RETURN QUERY SELECT sum(id) + nested(levels - 1 + 0 * count(*)::int, failing) FROM many;
        END $$
        SQL
    my $sum = 200 * 130 * 131 / 2;
    is_deeply( [ counted('SELECT nested(2)') ], [ 2 * $sum, 2 * 130 ], 'statements nest' );

    my $deep = 'SET max_parallel_workers_per_gather = 1; SELECT nested(10)';
    my ( $result, $blocks ) = counted($deep);
    is( $result, 10 * $sum, 'more of them than there is room for give the right rows' );
    ok( $blocks > 130 && $blocks < 10 * 130, '... the innermost by ordinary scans' )
      or diag("$blocks blocks");

    like( $node->error('SELECT nested(3, true)'), qr/division by zero/, 'some statements fail' );
    like( $node->error('SELECT pg_terminate_backend(pg_backend_pid() + 0 * sum(id)::int) FROM many'),
        qr/terminating/, '... and a session ends in one' );
    is( ( counted($deep) )[1], $blocks, '... and all room has been given back' );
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

# "auto" acts only on several nodes, so this server is shown a second one, which has no CPU.
sub server_with_two_nodes () {
    my ($own)   = kernel->allowed_nodes($$);
    my $other   = $own + 1;
    my $root = PostgreSQL::Test::Utils::tempdir();
    my $two  = new_node(
        start    => 0,
        settings => {
            scan_settings(),
            'numa_placement.buffers'                => 'off',
            'numa_placement.nodes'                  => "$own,$other",
            'numa_placement.transparent_huge_pages' => 'off',
            enable_partitionwise_aggregate          => 'on',
            huge_pages                              => 'off',
            work_mem                                => '64MB',
        }
    );
    $two->start_under( 'env', 'LD_PRELOAD=' . program( 'fake_kernel', qw(-shared -fPIC) ),
        "FAKE_KERNEL=$root" );

    my $nodes   = '/sys/devices/system/node';
    my $status  = '/proc/' . $two->pid . '/status';
    for my $file (
        [ "$nodes/node$other/meminfo",  "Node $other MemTotal: 1048576 kB\n" ],
        [ "$nodes/node$other/cpulist",  "\n" ],
        [ "$nodes/node$other/distance", "20 10\n" ],
        [ $status,         slurp_file($status) =~ s/^Mems_allowed_list:\s*\K.*/$own,$other/mr ],
        [ "$nodes/online", "$own,$other\n" ],
      )
    {
        make_path( dirname("$root$file->[0]") );
        append_to_file( "$root$file->[0]", $file->[1] );
    }
    $two->reload;
    my $state = q{SELECT state FROM numa_placement_features WHERE feature = 'local_scans'};
    poll_until( 'auto sees two nodes', sub { sql( $state, $two ) eq 'active' } );
    return $two;
}

subtest 'what local scans would cost in partitions' => sub {
    my $two = server_with_two_nodes();

    # Each partition has 7 MB, and 1000 values of "pad" that take 0.8 MB in a hash table.
    sql( <<~'SQL', $two );
        CREATE TABLE big (id int, k int, pad text) PARTITION BY RANGE (id);
        CREATE TABLE big_1 PARTITION OF big FOR VALUES FROM (0) TO (8000);
        CREATE TABLE big_2 PARTITION OF big FOR VALUES FROM (8000) TO (16000);
        CREATE TABLE big_3 PARTITION OF big FOR VALUES FROM (16000) TO (24000);
        CREATE TABLE big_empty PARTITION OF big DEFAULT;
        INSERT INTO big SELECT i, i % 10, rpad((i % 1000)::text, 800) FROM generate_series(0, 23999) i;
        CREATE TABLE few WITH (parallel_workers = 0) AS SELECT * FROM big WHERE id < 2;
        CREATE TABLE many WITH (parallel_workers = 0) AS SELECT * FROM big WHERE id < 8000;
        CREATE TABLE indexed AS SELECT i id FROM generate_series(1, 200000) i;
        CREATE INDEX ON indexed (id);
        ANALYZE big, few, many, indexed
        SQL

    # Checks the plan, and whether a partition of "big" gets a local scan.
    my $check = sub ( $name, $local, $plan, $settings, $query ) {
        like( sql( "$settings; EXPLAIN (COSTS OFF) $query", $two ), $plan, "a plan with $name" );
        my $scans = scans_of( "$settings; $query", $two );
        return is( $scans =~ /^big_1\|/m ? 1 : 0, $local, $local ? '... is local' : '... is not' );
    };

    my $beside = sub ($child) { "SELECT count(*) FROM (SELECT id FROM big UNION ALL $child) u" };
    my $join   = 'SELECT a.id FROM big_2 a LEFT JOIN %s b ON a.id = b.id + 1 AND b.id < 3';
    my $not_in = 'SELECT id FROM big_2 WHERE id NOT IN (SELECT id FROM %s)';
    my $only   = 'SET enable_mergejoin = off; SET enable_memoize = off; SET';

    # Only from version 18 on does a parallel nested loop materialize its inner side.
    for my $case (
        [ 'a private hash table', qr/Hash Left Join/, "$only enable_nestloop = off", $join ],
        [ 'a hashed subplan',     qr/hashed SubPlan/, '',                            $not_in ],
        $two->pg_version->major < 18
        ? ()
        : [ 'a materialized side', qr/Materialize/, "$only enable_hashjoin = off", $join ],
      )
    {
        my ( $name, $node_type, $settings, $child ) = @$case;
        my $plan = qr/Parallel Append.*$node_type/s;
        $check->( "$name that is cheap", 1, $plan, $settings, $beside->( sprintf $child, 'few' ) );
        $check->( "$name that is costly",  0, $plan, $settings, $beside->( sprintf $child, 'many' ) );
    }
    my @bitmap = (
        qr/Parallel Append.*Parallel Bitmap Heap Scan/s,
        'SET enable_indexscan = off; SET cpu_tuple_cost = 0.1; SET cpu_index_tuple_cost = 0.05',
    );
    $check->( 'a cheap bitmap', 1, @bitmap, $beside->('SELECT id FROM indexed WHERE id < 500') );
    $check->( 'a costly bitmap', 0, @bitmap, $beside->('SELECT id FROM indexed WHERE id < 20000') );

    my $on      = 'SET numa_placement.local_scans = on';
    my $partial = qr/Parallel Append\n *->  Partial HashAggregate/;
    my $groups  = 'SELECT count(*) FROM big GROUP BY';
    my $hashed  = 'SET enable_sort = off; SET parallel_tuple_cost = 0.01';
    $check->( 'few groups',                    1, $partial, $hashed,        "$groups k" );
    $check->( 'groups of over 2 MB in all',    0, $partial, $hashed,        "$groups pad" );
    $check->( 'those, and the setting at on,', 1, $partial, "$hashed; $on", "$groups pad" );

    # From here on, one process reads each partition. With "pad", its memory is over 2 MB.
    sql( "ALTER TABLE big_$_ SET (parallel_workers = 0)", $two ) for 1 .. 3;
    for my $case (
        [ 'HashAggregate', 'SET enable_sort = off', 'SELECT id, %s FROM big GROUP BY 1, 2' ],
        [ 'Sort', 'SET enable_hashagg = off', 'SELECT count(%s) FROM big GROUP BY id' ],
        [
            'Hash Join',
            'SET enable_partitionwise_join = on; SET enable_mergejoin = off',
            'SELECT a.%1$s = b.%1$s FROM big a JOIN big b USING (id)'
        ],
      )
    {
        my ( $type, $settings, $query ) = @$case;
        my $plan = qr/Parallel Append.*->  $type\n[^>]*->  Seq Scan on big_1/s;
        $check->( "a small $type of a whole partition", 1, $plan, $settings, sprintf $query, 'k' );
        $check->( "a large $type", 0, $plan, $settings, sprintf $query, 'pad' );
    }
    $two->stop;
};

unlike( slurp_file( $node->logfile ), qr/WARNING|TRAP|PANIC/, 'nothing leaked or broke' );
done_testing;
