# Any number of nodes gets equal shares, on each of the lab's kernels.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(distribution stripes_ok);
use Test::More;

for my $machine ( [ 2, '6.1' ], [ 3, '6.12' ], [ 8, undef ] ) {
    my ( $nodes, $kernel ) = @$machine;
    my $lab    = boot( nodes => $nodes, mb => 512, kernel => $kernel );
    my $server = $lab->server( settings => { shared_buffers => '512MB' } );
    stripes_ok( $server, [ 0 .. $nodes - 1 ], "$nodes nodes on Linux " . $lab->kernel );
}

my $server = boot( nodes => 1 )->server;
is( $server->sql('SELECT state, reason_code FROM numa_placement_status'),
    'inactive|single_node', 'one node: there is nothing to do' );
is_deeply( [ keys %{ distribution( $server, 'used_buffers' ) } ], [0],      'reports show node 0' );
is_deeply( [ grep { /numa_placement/ } values %{ $server->children } ], [], 'no worker runs' );
unlike( $server->log_text, qr/WARNING/, 'and there is no warning' );

done_testing;
