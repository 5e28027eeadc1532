# Which blocks are moved to which home, and at what cost. The two nodes are make-believe;
# t/numa/home_buffers.t has real ones, and t/resettle_stress.t shows that nothing is lost.

use v5.36;
use NumaTest::Node;
use Test::More;
use Time::HiRes qw(time);
use TwoNodes    qw(at_home feature node_on_two_nodes set_home settle);

my $POOL = 8192;
my $node = node_on_two_nodes( shared_buffers => 4 * $POOL, max_parallel_workers_per_gather => 0 );

sub sql ($sql) { return $node->kept_session->sql($sql) }

sub table ( $name, $blocks ) {
    return
        "CREATE UNLOGGED TABLE $name (i int PRIMARY KEY, pad char(1000)) WITH (fillfactor = 10);"
      . " INSERT INTO $name SELECT i, '' FROM generate_series(1, $blocks) i;";
}

sub in       ( $database, $sql ) { return $node->session( database => $database )->sql($sql) }
sub count    ($column) { return sql("SELECT $column FROM numa_home_stats, numa_resettle_stats") }
sub comes_to ( $what, $condition ) { return ok poll_until( $what, $condition ), $what }

sql("CREATE DATABASE $_") for qw(shop wiki);
in( $_, 'CREATE EXTENSION pg_prewarm; CREATE EXTENSION pg_buffercache;' . table( 't', 2048 ) )
  for qw(shop wiki);

subtest 'a database' => sub {
    cmp_ok abs( at_home( $node, 'shop', 1 ) - 50 ), '<', 10, 'is spread without a home';
    set_home( $node, 'DATABASE shop', '' );
    comes_to '... or with an empty one', sub { feature($node) eq 'inactive|switched_off' };
    is count('visits'), 0, '... and no worker has come';
    my $usage =
q{SELECT round(avg(usagecount)) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('t')};
    in( 'shop', q{SELECT pg_prewarm('t') FROM generate_series(1, 5)} );
    my $dirty = sql('SELECT sum(dirty_buffers) FROM numa_buffer_distribution(0)');

    set_home( $node, 'DATABASE shop', 1 );
    settle($node);
    cmp_ok at_home( $node, 'shop', 1 ), '>', 99, 'goes to its home';
    is feature($node), 'active|ok', '... and the feature is active';
    cmp_ok abs( at_home( $node, 'wiki', 1 ) - 50 ), '<', 10, '... while another stays spread';
    is in( 'shop', $usage ), 5, 'its blocks keep their usage counts';
    cmp_ok count('pages_moved'), '>',  900,                  'they are counted';
    cmp_ok count('pages_moved'), '<',  1600,                 '... and each has moved once';
    cmp_ok count('blocks_read'), '>=', count('pages_moved'), '... as are the reads';
    ok count('blocks_written') > 900 && count('blocks_written') < $dirty,
      '... and the writes of dirty ones';
    is sql('SELECT datname, rolname IS NULL, home_nodes, automatic FROM numa_homes'), 'shop|t|1|f',
      'numa_homes lists the home';

    set_home( $node, 'DATABASE shop', 0 );
    settle($node);
    cmp_ok at_home( $node, 'shop', 0 ), '>', 99, 'it follows a change';
    cmp_ok count('visits'), '<', count('pages_moved') / 320,
      '... and a worker takes several lists of at most 320 moves';
    in( 'shop', table( 'later', 1024 ) );
    comes_to 'and so do blocks that come later', sub { at_home( $node, 'shop', 0 ) > 98 };
    set_home( $node, 'DATABASE shop' );
    comes_to 'without a home, all ends', sub { feature($node) eq 'inactive|switched_off' };
    cmp_ok abs( at_home( $node, 'shop', 1 ) - 50 ), '<', 10, '... and it is spread again';
    in( 'shop', 'DROP TABLE later' );
};

subtest 'roles with their own schemas and partitions' => sub {
    $node->restart;
    my %home = ( ann => 0, bob => 1 );
    sql( table( 'common', 1024 )
          . 'CREATE TABLE orders (tenant text, i int, pad char(500)) PARTITION BY LIST (tenant)' );
    for my $role ( sort keys %home ) {
        sql(<<~"SQL");
            CREATE ROLE $role LOGIN SUPERUSER; CREATE SCHEMA $role;
            CREATE TABLE $role.notes (i int PRIMARY KEY, note text);
            ALTER TABLE $role.notes ALTER note SET STORAGE EXTERNAL;
            INSERT INTO $role.notes SELECT i, repeat('x', 4000 * (i % 10 = 0)::int) FROM generate_series(1, 8000) i;
            CREATE TABLE $role.orders PARTITION OF public.orders FOR VALUES IN ('$role');
            CREATE INDEX ON $role.orders (i, pad);
            INSERT INTO public.orders SELECT '$role', i, i FROM generate_series(1, 6000) i
            SQL
        set_home( $node, "ROLE $role", $home{$role} );
    }
    my $share = sub ( $relation, $home ) {
        return sql(
            "SELECT 100.0 * coalesce(sum(buffers) FILTER (WHERE node = $home), 0) / sum(buffers)"
              . " FROM numa_relation_distribution('$relation', 0, true)" );
    };
    my @sessions = map { $node->session( user => $_ ) } ( sort keys %home ) x 4;
    $_->sql('SET plan_cache_mode = force_generic_plan;'
          . ' PREPARE own(text) AS UPDATE public.orders SET i = i WHERE tenant = $1 AND i = 1' )
      for @sessions;
    my $work = sub {
        $_->sql(
'SELECT FROM notes, common WHERE notes.i = 1 AND common.i = 1; EXECUTE own(current_user)'
        ) for @sessions;
    };
    my @own = qw(notes notes_pkey orders orders_i_pad_idx);

    comes_to 'their tables go to their homes, with indexes and TOAST', sub {
        $work->();
        !grep {
            my $role = $_;
            grep { $share->( "$role.$_", $home{$role} ) < 95 } @own
        } keys %home;
    };
    cmp_ok abs( $share->( 'common', 0 ) - 50 ), '<', 15, 'a table that both read stays spread';
    is sql('SELECT rolname, processes FROM numa_homes ORDER BY 1'), "ann|4\nbob|4",
      'numa_homes has their sessions';

    set_home( $node, "ROLE $_" ) for keys %home;
    comes_to 'without homes they are spread again',
      sub { abs( $share->( 'ann.notes', 0 ) - 50 ) < 20 };
    $_->disconnect for @sessions;
};

subtest 'SET ROLE' => sub {
    set_home( $node, 'ROLE ann', 0 );
    set_home( $node, 'ROLE bob', 1 );
    settle($node);
    my ( $steady, $shared ) = map { $node->session } 1, 2;
    my $pinned = sub ($session) {
        sql( 'SELECT pinned_node FROM numa_backends WHERE pid = ' . $session->pid ) // '';
    };
    my $as = sub ( $session, $role ) {
        $session->sql("BEGIN; SET LOCAL ROLE $role; SELECT FROM common LIMIT 1; COMMIT");
    };

    my %seen;
    my $end = time + 4;
    comes_to q{a connection that keeps to a role goes to that role's home}, sub {
        $as->( $steady, 'bob' );
        $steady->sql('SELECT 1');
        $as->( $shared, $_ ) for qw(ann bob);
        $seen{ $pinned->($shared) }++;
        return $pinned->($steady) eq '1' && time > $end;
    };
    is_deeply [ keys %seen ], [''], 'one that serves both in turn goes nowhere';
    $steady->sql('SELECT FROM common LIMIT 1');
    comes_to 'as the role that logged in, it is free again', sub { $pinned->($steady) eq '' };
    set_home( $node, "ROLE $_" ) for qw(ann bob);
};

subtest 'a full pool' => sub {

    # The catalogs of three databases fill the rest.
    in( $_, table( 'half', $POOL / 2 - 200 ) ) for qw(shop wiki);
    $node->restart_with( shared_buffers => $POOL );
    my $cached =
        q{SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('half')}
      . ' AND reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database())';
    in( $_, q{SELECT pg_prewarm('half') FROM generate_series(1, 3)} ) for qw(shop wiki) x 2;
    my %before = map { $_ => in( $_, $cached ) } qw(shop wiki);
    set_home( $node, 'DATABASE shop', 0 );
    set_home( $node, 'DATABASE wiki', 1 );
    comes_to 'the databases change places',
      sub { at_home( $node, 'shop', 0 ) > 90 && at_home( $node, 'wiki', 1 ) > 90 };
    settle($node);
    cmp_ok count('blocks_displaced'), '>', 0, '... by displacing blocks';
    cmp_ok in( $_, $cached ), '>', 0.97 * $before{$_}, "... and those of $_ are still in the pool"
      for qw(shop wiki);
};

subtest 'data of three times the pool' => sub {
    in( $_, table( 'large', 1.5 * $POOL ) ) for qw(shop wiki);
    my $lookups =
        'DO $$ DECLARE k int; BEGIN FOR n IN 1..20000 LOOP k := 1 + random() * '
      . ( 1.5 * $POOL - 1 )
      . '; PERFORM pad FROM large WHERE i = k; END LOOP; END $$';
    my $blocks =
q{SELECT pg_stat_get_xact_blocks_hit('large'::regclass), pg_stat_get_xact_blocks_fetched('large'::regclass)};

    # Of the table alone, and as a percentage.
    my $hit_ratio = sub ($seconds) {
        my @sessions = map { $node->session( database => $_ ) } qw(shop wiki);
        my ( $end, $rounds, $hit, $all ) = ( time + $seconds, 0, 0, 0 );
        $_->sql('BEGIN') for @sessions;
        while ( time < $end || $rounds++ < 4 ) { $_->sql($lookups) for @sessions }
        for my $session (@sessions) {
            my @counts = split /\|/, $session->sql($blocks);
            ( $hit, $all ) = ( $hit + $counts[0], $all + $counts[1] );
            $session->sql('COMMIT');
        }
        return 100 * $hit / $all;
    };
    set_home( $node, "DATABASE $_" ) for qw(shop wiki);
    $node->restart;
    $hit_ratio->(0);
    my $without = $hit_ratio->(0);
    set_home( $node, 'DATABASE shop', 0 );
    set_home( $node, 'DATABASE wiki', 1 );
    my $with = $hit_ratio->(2);
    cmp_ok $with, '>', $without - 1, sprintf 'the hit ratio is %.1f%%, and %.1f%% without homes',
      $with, $without;
    cmp_ok count('pages_moved'), '>', 0, '... while blocks move';

    comes_to 'moving dies down', sub {
        my $moved = count('pages_moved');
        $hit_ratio->(3);
        return count('pages_moved') - $moved < $POOL / 200;
    };
    set_home( $node, "DATABASE $_" ) for qw(shop wiki);
};

subtest 'no worker slot' => sub {
    $node->restart_with( max_worker_processes => 2, max_logical_replication_workers => 1 );
    in( 'shop', q{SELECT pg_prewarm('t')} );
    set_home( $node, 'DATABASE shop', 1 );
    comes_to 'is reported', sub { feature($node) eq 'partial|no_worker_slot' };
};

subtest 'auto' => sub {
    for my $statement ( 'ALTER DATABASE shop SET', 'ALTER ROLE ann SET', 'SET' ) {
        like $node->error("$statement numa_placement.home_nodes = ' Auto '"),
          qr/only for the whole server.*HINT:  Use ALTER SYSTEM/s,
          "$statement says where it belongs";
    }
    like $node->error(q{ALTER SYSTEM SET numa_placement.home_nodes = 'atuo'}),
      qr/"atuo" .*HINT: .* or auto/s, 'a misspelling is named';
    is $node->error(q{ALTER SYSTEM SET numa_placement.home_nodes = ' AUTO'}), '',
      'the server takes it';
};

done_testing;
