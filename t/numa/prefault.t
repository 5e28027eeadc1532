# The segment is allocated in the background, unharmed and without being in the way.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(allocated_bytes allocation await_prefault distribution feature fill_pool
  total);
use Test::More;

my @NODES   = ( 0 .. 3 );
my $BUFFERS = 32_768;

my $lab = boot( nodes => scalar @NODES );
$lab->set_huge_pages( [ (40) x @NODES ] );

# The worker slots are for the monitor, and for the filler or a parallel query.
my $server = $lab->server(
    scale    => 1,
    start    => 0,
    settings => {
        shared_buffers                  => $BUFFERS,
        max_worker_processes            => 2,
        max_logical_replication_workers => 0,
        'numa_placement.prefault'       => 'on'
    }
);

sub worker () { return $server->worker('filler') }

sub parallel_workers () {
    my $plan = $server->sql( 'SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0;'
          . 'SET LOCAL min_parallel_table_scan_size = 0; EXPLAIN ANALYZE TABLE pgbench_tellers' );
    return ( $plan =~ /Workers Launched: (\d+)/ )[0];
}

sub transactions () { return $server->sql('SELECT count(*) FROM pgbench_history') }

sub await_transactions () {
    my $before = transactions();
    return poll_until( 'pgbench writes', sub { transactions() > $before + 10 } );
}

sub prefault_ok ( $huge_pages, $allocated ) {

    # The delay is our chance to hold the worker until pgbench is running.
    $server->restart( settings => { huge_pages => $huge_pages, post_auth_delay => 2 } );
    my $worker = poll_until( 'the worker starts', \&worker );
    $lab->signal( 'STOP', $worker );
    $server->reload( post_auth_delay => undef );
    my $size = $server->sql('SELECT segment_size FROM numa_huge_page_status()');
    is( feature( $server, 'prefault' ), 'active|in_progress', 'connections need not wait' );
    cmp_ok( $allocated->(), '<', $size / 2, 'most of the segment does not exist yet' );
    is( parallel_workers(), 0, 'the worker has the last slot' );

    my $pgbench = $server->spawn_pgbench('-c 2 -T 600');
    await_transactions();
    $lab->signal( 'CONT', $worker );
    await_prefault($server);
    await_transactions();
    $pgbench->signal('TERM')->status;

    my $resident = distribution( $server, 'resident_buffers' );
    is( total($resident), $BUFFERS, 'every buffer is resident' );
    cmp_ok( $allocated->(), '>=', $size, 'the kernel agrees' );
    equal_shares_ok( $resident, \@NODES, 2, 'in equal shares' );
    ok( $server->balanced, "pgbench's balances are consistent" );
    poll_until( 'the worker ends', sub { !worker() } );

    # The postmaster frees the slot a little later.
    return is( poll_until( 'a slot is free', \&parallel_workers ), 1, 'the slot is given back' );
}

subtest 'small pages', \&prefault_ok, 'off', sub { allocated_bytes($server) };
subtest 'huge pages', \&prefault_ok, 'on', sub { 2**21 * ( 160 - total( $lab->free_huge_pages ) ) };

$server->restart( settings => { 'numa_placement.buffers' => 'off', post_auth_delay => 2 } );
my $held = poll_until( 'the worker starts', \&worker );
$lab->signal( 'STOP', $held );
$server->reload( 'numa_placement.enabled' => 'off', post_auth_delay => undef );
$server->wait_for_log(qr/switched off/);
$lab->signal( 'CONT', $held );
poll_until( 'the worker ends', sub { !worker() } );
is( feature( $server, 'prefault' ), 'inactive|interrupted', 'enabled = off stops it' );
await_prefault( $server->reload( 'numa_placement.enabled' => 'on' ) );
equal_shares_ok( distribution( $server, 'resident_buffers' ),
    \@NODES, 3, 'on resumes it, and an unplaced pool is not piled on one node' );

$server->restart(
    settings => {
        'numa_placement.buffers' => undef,
        shared_buffers           => '2GB',
        huge_pages               => 'off',
        log_line_prefix          => '%n [%p] '
    }
);
$server->wait_for_log(qr/numa_placement: prefaulting \d+ MB/);
$lab->signal( 'STOP', $held = worker() );
$lab->pause(10);
$lab->signal( 'CONT', $held );
my $progress = poll_until( 'progress is logged',
    sub { ( $server->log_text =~ /numa_placement: (prefaulted .*)/ )[0] } );
like( $progress, qr/\d+ MB of \d+ MB so far/, 'the log shows progress as time passes' );

my $log       = $server->stop->log_text;
my ($asked)   = $log =~ /^(\S+) .*received fast shutdown request/m;
my ($stopped) = $log =~ /^(\S+) .*prefault was stopped after/m;
ok( defined $stopped, 'a shutdown interrupts it' )
  and cmp_ok( $stopped - $asked, '<', 1, 'within a second' );

# In buffers: how far the worker is ahead, once it has done what it may. The pool's last
# buffers do not count: they share a page with what the server itself sets up at start.
sub lead () {
    my $worker = poll_until( 'the worker starts', \&worker );
    my $blocks = allocation( $server, 'Buffer Blocks' );
    my $tail   = int( ( $blocks->{off} + $blocks->{size} ) % 2**21 / 8192 );
    my $lead = "SELECT sum(resident_buffers - used_buffers) - $tail FROM numa_buffer_distribution(0)";
    poll_until( 'it is ahead', sub { $server->sql($lead) >= 384 } );
    poll_until( 'it waits',    sub { $lab->read_file("/proc/$worker/wchan") =~ /poll/ } );
    return $server->sql($lead);
}

subtest 'unasked, and where limits may be hidden' => sub {
    my $container = $lab->cgroup('container');
    $lab->set_huge_pages( [ 70, 30, 30, 30 ] );
    $server->start(
        cgroup => $container,
        prefix =>
          qq{unshare --cgroup --mount sh -c 'mount --bind $container /sys/fs/cgroup; exec "\$@"' sh},
        settings => {
            shared_buffers            => $BUFFERS,
            huge_pages                => 'on',
            'numa_placement.prefault' => 'auto',
            'numa_placement.weights'  => '0:2'
        }
    );
    $server->wait_for_log(qr/prefaulting the pool as it fills/);
    cmp_ok( lead(), '<=', 7.5 * 128, 'it stays near what a stock server would have' );

    # It can keep ahead only of a fill that takes its time, which the first reads do not.
    fill_pool( $server, 2 );
    lead();
    my $misplaced = total( distribution( $server, 'misplaced_buffers' ) );
    for my $megabytes ( map { 2 * $_ } 2 .. 40 ) {
        fill_pool( $server, $megabytes );
        lead();
    }
    cmp_ok( lead(), '<=', 7.5 * 128, '... also later' );
    cmp_ok( share( distribution( $server, 'resident_buffers' ), 0 ), '>', 32, 'the weights hold' );
    is( total( distribution( $server, 'misplaced_buffers' ) ), $misplaced, '... for each new page' );
    fill_pool( $server, $BUFFERS / 128 );
    await_prefault($server);
    $server->stop;
};

# The limit would hold the segment, but not together with what is charged already.
my $cgroup = $lab->cgroup( 'db', 'memory.max' => '400M' );
$lab->run("echo \$\$ > $cgroup/cgroup.procs; exec fallocate -l 200M /dev/shm/neighbour");

sub stops_in_time_ok ( $name, %settings ) {
    $server->restart( cgroup => $cgroup, prefix => undef, settings => \%settings );
    $server->wait_for_log(qr/prefault stopped after .* little room left in \S+memory\.max/);
    is( feature( $server, 'prefault' ), 'partial|prefault_failed', "$name: it stops in time" );
    return like( $lab->read_file("$cgroup/memory.events"), qr/^oom 0$/m, '... and harms nobody' );
}
stops_in_time_ok( 'near a limit on memory', huge_pages => 'off', 'numa_placement.prefault' => 'on' );

# Linux 6.1 cannot charge huge pages as memory.
if ( $lab->kernel ne '6.1' ) {
    $lab->run('exec busybox mount -o remount,memory_hugetlb_accounting /sys/fs/cgroup');
    stops_in_time_ok( 'where huge pages count as memory', huge_pages => 'on' );
    $server->restart( settings => { 'numa_placement.prefault' => 'auto' } );
    cmp_ok( lead(), '<=', 7.5 * 128, '... and unasked, it stays near the fill there' );
}

done_testing;
