# Four databases warm up together, and their buffers get home with no capability, on each kind of
# page. Nothing is lost in a crash meanwhile. t/resettle.t has the rules for what moves.
use v5.36;
use NumaTest;
use NumaTest::Memory qw(buffer_nodes tally);
use Test::More;

my $BLOCKS    = 2560;
my @DATABASES = qw(db0 db1 db2 db3);
my $lab       = boot( nodes => 4, mb => 640 );
my $server    = $lab->server(
    templates => 1,
    settings  =>
      { shared_buffers => '160MB', max_connections => 20, max_parallel_workers_per_gather => 0 }
);

sub in       ( $database, $sql )   { return $server->session( database => $database )->sql($sql) }
sub comes_to ( $what, $condition ) { return ok poll_until( $what, $condition ), $what }

sub feature () {
    return $server->sql(
        q{SELECT state, reason_code FROM numa_placement_features WHERE feature = 'home_buffers'});
}

# Each database gets the node so many after its own place in the list, or with undef none.
sub set_homes ($shift) {
    $server->sql(
        join ';',
        map {
            "ALTER DATABASE $DATABASES[$_] "
              . (
                defined $shift
                ? 'SET numa_placement.home_nodes = ' . ( $_ + $shift ) % 4
                : 'RESET ALL' )
        } 0 .. 3
    );
    return;
}

sub least_at_home () {
    return $server->sql('SELECT min(buffers_at_home_pct) FROM numa_databases');
}

# A few blocks of each in turn, so that every huge page has some of all. With a power of two,
# the turns would keep step with the stripes.
sub warm_up () {
    my @sessions = map { $server->session( database => $_ ) } @DATABASES;
    for ( my $first = 0 ; $first < $BLOCKS ; $first += 40 ) {
        $_->sql("SELECT pg_prewarm('t', first_block => $first, last_block => $first + 39)")
          for @sessions;
    }
    return $server->await_workers;
}

sub allocated () {
    return $server->sql('SELECT sum(resident_buffers) FROM numa_buffer_distribution(0)');
}

in( 'template1', join ';', map { "CREATE EXTENSION $_" } qw(amcheck pg_buffercache pg_prewarm) );
$server->sql("CREATE DATABASE $_ STRATEGY file_copy") for @DATABASES;
in( $_,
        'CREATE TABLE t (i int PRIMARY KEY, amount int, pad char(500)) WITH (fillfactor = 10);'
      . " INSERT INTO t SELECT i, 0, '' FROM generate_series(1, $BLOCKS) i" )
  for @DATABASES;

for my $kind (qw(reserved transparent small)) {
    subtest "on $kind pages" => sub {
        set_homes(undef);
        $server->stop;
        $lab->set_huge_pages( [ ( $kind eq 'reserved' ? 25 : 0 ) x 4 ] );
        $server->start(
            settings => {
                huge_pages                              => $kind eq 'reserved'    ? 'on' : 'off',
                'numa_placement.transparent_huge_pages' => $kind eq 'transparent' ? 'on' : 'off'
            }
        );
        warm_up();
        my $before = allocated();
        my $spread = $server->pairs(
            q{SELECT node, buffers FROM numa_database_distribution(0) WHERE datname = 'db1'});
        cmp_ok share( $spread, 1 ), '<', 35, 'without homes a database is spread';

        set_homes(0);
        comes_to 'with them, moving comes to an end', sub { feature() eq 'active|ok' };
        cmp_ok least_at_home(), '>=', 95, sprintf '... and %.1f%% or more of each are at home',
          least_at_home();
        my $after = $server->await_workers && allocated();
        my @ids   = split ' ', in( 'db1', <<~'SQL' );
            SELECT bufferid - 1 FROM pg_buffercache, pg_database d
            WHERE reldatabase = d.oid AND datname = 'db1' ORDER BY 1
            SQL
        my @nodes = buffer_nodes( $server, $ids[-1] + 1 );
        cmp_ok share( tally( @nodes[@ids] ), 1 ), '>=', 95, '... as the kernel confirms';
        cmp_ok $after / $before, '<=', 1.1, sprintf 'memory has grown by a factor of %.3f',
          $after / $before;
        is $server->sql(
'SELECT state, (SELECT count(*) FROM numa_placement_advice WHERE name ~ \'misplaced|lopsided\') FROM numa_placement_status'
          ),
          'active|0', 'the pool is still on plan';
        return if $kind eq 'small';
        comes_to 'its huge pages are whole', sub {
            $server->sql(
'SELECT sum(huge_buffers) > 0.95 * sum(resident_buffers) FROM numa_huge_page_distribution(0)'
            ) eq 't';
        };
    };
}

subtest 'a crash while blocks move under updates' => sub {
    $lab->write_file( $lab->dir . '/transfer.sql', <<~"SQL" );
        \\set a random(1, $BLOCKS / 2)
        UPDATE t SET amount = amount + CASE i WHEN :a THEN :a ELSE -:a END WHERE i IN (:a, :a + $BLOCKS / 2);
        SQL
    my $contents = 'SELECT sum(hashtext(t::text)) FROM t';
    in( 'db1', 'UPDATE t SET amount = i' );
    my $committed = in( 'db1', $contents );
    my $load      = $server->spawn_pgbench( '-T 300 -R 50 -f ' . $lab->dir . '/transfer.sql db0' );
    $server->sql('SELECT numa_placement_stats_reset()');
    set_homes(1);
    poll_until 'dirty blocks have moved',
      sub { $server->sql('SELECT blocks_written > 300 FROM numa_resettle_stats') eq 't' };
    my $offset = length $server->log_text;
    poll_until 'the worker is killed', sub {
        my $pid = $server->worker('resettle');
        $lab->signal( 'KILL', $pid ) if $pid;
        return $server->log_text =~ /terminated by signal 9/;
    };
    $server->wait_for_log( qr/reinitializing.*ready to accept/s, $offset );
    $load->status;
    $server->restart;

    is in( 'db0', 'SELECT sum(amount), count(*), max(amount) > 0 FROM t' ), "0|$BLOCKS|t",
      'the sum is right';
    is in( 'db1', $contents ), $committed, 'what was committed is there';
    is $server->run('pg_amcheck --heapallindexed -t "db[01].public.t"'), '', 'pg_amcheck is clean';
};

done_testing;
