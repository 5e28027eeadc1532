# Each buffer is on the node of its descriptor, however the segment came about.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(buffer_nodes colocated_share fill_pool stripes_ok tally);
use Test::More;

my @NODES = ( 0 .. 3 );

my $lab = boot( nodes => scalar @NODES );

# Linux 6.1 does not say where a page is that NUMA balancing has just marked. Have
# it mark the postmaster's pages at once, and not only when a start is slow.
$lab->run(<<~'SH');
    mount -t debugfs debug /sys/kernel/debug && cd /sys/kernel/debug/sched/numa_balancing &&
    for file in scan_delay_ms scan_period_min_ms scan_period_max_ms; do echo 10 >$file; done
    SH
my $server = $lab->server( settings => { shared_buffers => '512MB' } );

stripes_ok( $server, \@NODES, 'at start' );
is_deeply(
    [ $server->log_text =~ /numa_placement: (.*)/g ],
    ['striped 512 MB of shared buffers over nodes 0-3'],
    'one line in the log says so'
);

my @buffers = buffer_nodes( $server, 65_536 );
is( colocated_share( $server, @buffers ), 100, 'it holds to the end of the pool' );
is_deeply( $server->pairs('SELECT node, planned_buffers FROM numa_buffer_distribution(1)'),
    tally(@buffers), 'each node gets the number of buffers that was planned' );

stripes_ok( $server->crash, \@NODES, 'after a crash' );

$server->restart( settings => { shared_memory_type => 'sysv' } );
like( ( $lab->segment_mappings( $server->pid ) )[0]{name}, qr/SYSV/, 'a System V segment' );
stripes_ok( $server,        \@NODES, 'sysv' );
stripes_ok( $server->crash, \@NODES, 'sysv, after a crash' );

$server->restart( settings => { 'numa_placement.buffers' => 'interleave' } );
fill_pool( $server, 16 );
cmp_ok( colocated_share( $server, buffer_nodes( $server, 2048 ) ),
    '<', 35, 'whereas interleaving parts most buffers from their descriptors' );

done_testing;
