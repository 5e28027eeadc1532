# Nodes without memory, without CPUs, or of unequal size.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(buffer_nodes distribution feature fill_pool stripes_ok tally total);
use Test::More;

my $lab    = boot( layout => '1:512 1:0 1:512 0:512' );
my $server = $lab->server;

is_deeply(
    $server->pairs('SELECT node, skip_reason FROM numa_nodes'),
    { 0 => undef, 1 => 'no_memory', 2 => undef, 3 => 'no_cpus' },
    'the nodes that are left out say why'
);
stripes_ok( $server, [ 0, 2 ], 'auto' );

my $session = $server->session;
is_deeply( [ $lab->allowed_nodes( $session->pid ) ], [ 0 .. 2 ], 'a backend may use every CPU' );
$lab->run( 'taskset -pc ' . join( ',', $lab->node_cpus(1) ) . ' ' . $session->pid );
is( $session->sql('SELECT node FROM numa_backends WHERE pid = pg_backend_pid()'),
    1, 'and runs on the node without memory' );

$server->restart( settings => { 'numa_placement.nodes' => 'all' } );
stripes_ok( $server, [ 0, 2, 3 ], 'all' );
is( $server->sql('SELECT array_agg(node) FROM numa_pgproc_distribution()'),
    '{0,2}', 'no backend has its home on the node without CPUs' );

$server->restart( settings => { 'numa_placement.nodes' => '3' } );
fill_pool( $server, 8 );
is_deeply( tally( buffer_nodes( $server, 1024 ) ),  { 3 => 1024 }, 'a list can name that node' );
is_deeply( [ $lab->allowed_nodes( $server->pid ) ], [ 0 .. 2 ],    'and then confines nothing' );

$lab    = boot( layout => '1:2048 1:256' );
$server = $lab->server( settings => { shared_buffers => '1GB' } );
my %size = map {
    $_ => 1024 * ( $lab->read_file("/sys/devices/system/node/node$_/meminfo") =~ /(\d+) kB/ )[0]
} 0, 1;

# Stripes of transparent huge pages are too long for the pool's start to show its shares.
my $planned = distribution( $server, 'planned_buffers', 1 );
$server->restart( settings => { 'numa_placement.transparent_huge_pages' => 'off' } );
cmp_ok( abs( $planned->{1} - distribution( $server, 'planned_buffers', 1 )->{1} ),
    '<', 512, 'transparent huge pages change a share by less than two of them' );

# Every part of the pool has the same shares, so its start stands for all of it.
sub pool_by_node () {
    fill_pool( $server, 64 );
    return tally( buffer_nodes( $server, 8192 ) );
}

sub part_of_small_node () { return share( pool_by_node(), 1 ) * 2**30 / $size{1} }

is( feature( $server, 'weights' ), 'active|unequal_shares', 'a small node gets a smaller share' );
my $part = part_of_small_node();
my $rest = $server->sql('SELECT segment_size - 2 ^ 30 FROM numa_huge_page_status()');
cmp_ok( $part + 100 * $rest / 2 / $size{1},
    '<', 78, 'which, with its half of the rest of the segment, leaves room for private memory' );
cmp_ok( $part, '>', 50, 'but does use it' );
is( total( distribution( $server, 'misplaced_buffers' ) ), 0, 'no buffer is misplaced' );

$server->restart( settings => { 'numa_placement.weights' => 'memory' } );
shares_ok(
    pool_by_node(), { map { $_ => share( \%size, $_ ) } 0, 1 },
    2, 'weights = memory follows the sizes'
);

$server->restart( settings => { 'numa_placement.weights' => 'equal' } );
cmp_ok( part_of_small_node(), '>', 100, 'whereas an equal share would overflow the node' );

done_testing;
