# A cpuset loses a node, and with it huge pages that the segment was promised.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(feature fill_pool);
use Test::More;

my $lab    = boot( nodes => 2 );
my $server = $lab->server(
    start    => 0,
    cgroup   => $lab->cgroup( 'db', 'cpuset.mems' => '0-1' ),
    settings => {
        huge_pages                      => 'on',
        shared_buffers                  => '128MB',
        min_dynamic_shared_memory       => '32MB',
        min_parallel_table_scan_size    => 0,
        parallel_setup_cost             => 0,
        max_parallel_workers_per_gather => 1,
    }
);
$lab->set_huge_pages( [ 50, 50 ] );

sub cpuset ($mems) {
    my $offset = length $server->log_text;
    $lab->cgroup( 'db', 'cpuset.mems' => $mems );
    $server->reload( post_auth_delay => undef )->wait_for_log( qr/planned anew/, $offset );
    return;
}

sub outcome () {
    return poll_until( 'prefault has decided',
        sub { my $state = feature( $server, 'prefault' ); $state !~ /in_progress/ && $state } );
}

sub prefault_worker () { return $server->worker('filler') }

$server->start;
fill_pool( $server, 8 );
cpuset('0');
is( outcome(), 'partial|cpuset_too_small', 'prefault declines' );
cmp_ok( $lab->free_huge_pages->{0},
    '>', 10, 'and leaves the remaining pages to those who need them' );
is( $server->error('SELECT count(*) FROM pg_attribute a JOIN pg_attribute b USING (attname)'),
    '', 'such as a parallel query' );
cpuset('0-1');
is( outcome(), 'active|ok', 'with the node back, it runs' );

# The worker has to be stopped during this delay, before it has allocated anything.
$server->restart( settings => { 'numa_placement.prefault' => 'on', post_auth_delay => 3 } );
my $worker = poll_until( 'the worker starts', \&prefault_worker );
$lab->signal( 'STOP', $worker );
cpuset('0');
$lab->signal( 'CONT', $worker );
is( outcome(), 'partial|cpuset_too_small', 'a worker that has been started stops' );
poll_until( 'the worker ends', sub { !prefault_worker() } );
cpuset('0-1');
is( outcome(), 'active|ok', 'and is started again' );

$server->stop;
$lab->set_huge_pages( [ 100, 50 ] );
$server->start( settings => { 'numa_placement.prefault' => undef } );
cpuset('0');
is( outcome(), 'active|ok', 'if the remaining node has enough, nothing holds it back' );

unlike( $server->whole_log, qr/terminated by signal/, 'no process got SIGBUS' );

done_testing;
