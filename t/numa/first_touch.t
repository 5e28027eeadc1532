# Under a container's default profile, and with no capability, the filler places the pool
# by running on each node in turn.
use v5.36;
use NumaTest;
use NumaTest::Memory   qw(allocated_bytes buffer_nodes distribution feature fill_pool tally total);
use NumaTest::Parallel qw(parallel_settings);
use NumaTest::Pool     qw(status warnings);
use Test::More;

my $MB    = 2**20;
my @NODES = ( 0 .. 3 );
my $lab   = boot( nodes => 4, mb => 512 );

# As the manual asks: without a policy, balancing moves pages while they are being counted.
$lab->write_file( '/proc/sys/kernel/numa_balancing', 0 );
my $server = $lab->server(
    start    => 0,
    prefix   => $lab->refuse( 'EPERM', qw(get_mempolicy set_mempolicy mbind move_pages) ),
    settings => {
        parallel_settings(),
        max_parallel_workers         => 0,
        seq_page_cost                => 0,
        'numa_placement.local_scans' => 'on',
    }
);

# The one CPU that fills the pool is node 0's.
my $reader;

sub restart (%settings) {
    $server->restart( settings => { 'numa_placement.prefault' => undef, %settings } );
    $reader = $server->session_on(0);
    return;
}

sub fill ($megabytes) { return fill_pool( $server, $megabytes, $reader ) }

# On small pages the filler has as much to do as a backend that reads empty blocks.
sub fill_slowly ( $from, $to ) {
    return $reader->sql(<<~"SQL");
        SELECT pg_prewarm('filler', first_block => 128 * mb, last_block => 128 * mb + 127),
            pg_sleep(0.03)
        FROM generate_series($from, $to - 1) mb
        SQL
}

sub used () { return $server->sql('SELECT sum(used_buffers) FROM numa_buffer_distribution(0)') }

sub by_kernel () { return tally( buffer_nodes( $server, used() ) ) }

# The nodes of the table's buffers, by the kernel.
sub table_nodes () {
    my @ids = split ' ', $server->sql(<<~'SQL');
        SELECT bufferid - 1 FROM pg_buffercache
        WHERE relfilenode = pg_relation_filenode('t') AND relforknumber = 0 ORDER BY 1
        SQL
    return tally( ( buffer_nodes( $server, $ids[-1] + 1 ) )[@ids] );
}

sub scan_knows_ok () {
    $reader->sql(q{SELECT pg_prewarm('t'); SELECT count(*) FROM t});
    my $scan = $reader->row('SELECT local_blocks, remote_blocks FROM numa_last_scans()');
    my $home = share( table_nodes(), 0 );
    cmp_ok $scan->{local_blocks} + $scan->{remote_blocks}, '>', 1500,
      'a local scan knows where blocks are';
    return cmp_ok abs( share( $scan, 'local_blocks' ) - $home ), '<', 15, '... as the kernel does';
}

sub goes_home_ok () {
    $server->sql('ALTER DATABASE postgres SET numa_placement.home_nodes = 2');
    poll_until 'the table is at home', sub {
        $server->sql('SELECT blocks_read > 1000 FROM numa_resettle_stats') eq 't'
          && feature( $server, 'home_buffers' ) eq 'active|ok';
    };
    cmp_ok share( table_nodes(), 2 ), '>=', 95, 'a home draws its blocks';
    return $server->sql('ALTER DATABASE postgres RESET ALL');
}

restart( shared_buffers => '128MB', 'numa_placement.prefault' => 'off' );
$server->sql($_) for split /;\n/, <<~'SQL';
    CREATE EXTENSION pg_buffercache;
    CREATE TABLE t (pad text) WITH (fillfactor = 10);
    INSERT INTO t SELECT repeat('x', 800) FROM generate_series(1, 2000);
    ANALYZE t
    SQL
restart( 'numa_placement.prefault' => 'off' );
fill(32);
cmp_ok share( by_kernel(), 0 ), '>', 85, 'without the filler, the pool follows the backend';
is status($server), 'failed|call_refused', '... and the status says that nothing is placed';

subtest 'a large pool' => sub {
    restart( shared_buffers => '1GB', huge_pages => 'try' );
    my $empty = allocated_bytes($server);
    fill(384);
    poll_until 'the pool is on huge pages', sub {
        $server->sql( 'SELECT sum(huge_buffers) > 0.95 * sum(resident_buffers)'
              . ' FROM numa_huge_page_distribution(512)' ) eq 't';
    };
    $server->await_workers;
    my $allocated = allocated_bytes($server);
    my $reported  = distribution( $server, 'used_buffers' );
    $server->sql('SELECT numa_shmem_distribution(256)');
    is allocated_bytes($server), $allocated, 'reports allocate nothing';
    my $found = tally( buffer_nodes( $server, total($reported) ) );
    equal_shares_ok $found, \@NODES, 5, 'pg_prewarm from one CPU fills all nodes alike';
    shares_ok $reported, { map { $_ => share( $found, $_ ) } @NODES }, 0.5,
      '... as the report has measured';
    cmp_ok + ( $allocated - $empty ) / $MB, '<', 384 + 12, '... and the lead is small';
    is status($server), 'active|ok', 'the status is active';
    is join( '', warnings($server), $server->sql('SELECT name FROM numa_placement_advice') ), '',
      '... with no warning or finding';
    scan_knows_ok();

    restart();
    $server->await_workers;
    $reader->sql(q{SELECT pg_prewarm('t')});
    goes_home_ok();
};

subtest 'a small pool, whose filler is outrun' => sub {
    restart( shared_buffers => '192MB' );
    my $filler = $server->freeze_worker('filler');
    fill(24);
    $server->reload;
    poll_until 'the pool has been sampled', sub { status($server) eq 'partial|off_plan' };
    my %told = $server->sql('SELECT reason FROM numa_placement_status') =~ /node (\d)\D+(\d+)%/g;
    shares_ok by_kernel(), \%told, 10, 'the status tells the measured shares';

    $lab->signal( 'CONT', $filler );
    $server->await_workers;
    fill_slowly( 24, 128 );
    equal_shares_ok by_kernel(), \@NODES, 5, 'later stripes make up for it';
    $server->reload;
    ok poll_until( 'the pool has been sampled', sub { status($server) eq 'active|ok' } ),
      '... and the status recovers';

    $lab->run("exec taskset -pc 3 $filler");
    my $before = by_kernel()->{3};
    fill_slowly( 128, 168 );
    is join( ' ', $lab->allowed_cpus($filler) ), 3, "someone else's mask on the filler stands";
    cmp_ok by_kernel()->{3} - $before, '<', 20 * 128, '... and draws no more to its node';
};

subtest 'all of a pool, in advance' => sub {
    restart( shared_buffers => '128MB', 'numa_placement.prefault' => 'on' );
    $server->await_workers;
    is feature( $server, 'prefault' ), 'active|ok', 'prefault ends';
    equal_shares_ok tally( buffer_nodes( $server, 16384 ) ), \@NODES, 5, '... with equal shares';
};

subtest 'reserved huge pages' => sub {
    $server->stop;
    $lab->set_huge_pages( [ (80) x 4 ] );
    restart( shared_buffers => '128MB', huge_pages => 'on' );
    $server->await_workers;

    # Nothing tells where the pages are that the server touched before the filler ran.
    fill(4);
    scan_knows_ok();
    goes_home_ok();
    equal_shares_ok tally( buffer_nodes( $server, 16384 ) ), \@NODES, 5, 'the shares are equal';
    is $server->sql(
        'SELECT count(used_buffers) FROM numa_buffer_distribution() WHERE node IS NOT NULL'), 0,
      '... which reports cannot measure';
};

done_testing;
