# Unequal shares, on small and on huge pages.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(await_prefault buffer_nodes colocated_share distribution feature
  fill_pool tally total);
use Test::More;

my $lab = boot( nodes => 2 );
$lab->set_huge_pages( [ 120, 80 ] );
my $server = $lab->server( settings =>
      { shared_buffers => '256MB', huge_pages => 'off', 'numa_placement.weights' => '0:3,1:1' } );

# Returns the nodes of the used buffers.
sub weights_ok ( $megabytes, $first_share, $name ) {
    my %expected = ( 0 => $first_share, 1 => 100 - $first_share );
    fill_pool( $server, $megabytes );
    my $used    = distribution( $server, 'used_buffers' );
    my @buffers = buffer_nodes( $server, total($used) );
    shares_ok( $used,           \%expected, 2, "$name: $first_share% on node 0" );
    shares_ok( tally(@buffers), \%expected, 2, "$name: the kernel agrees" );
    return @buffers;
}

is( colocated_share( $server, weights_ok( 32, 75, 'stripes' ) ),
    100, 'buffers stay with their descriptors' );

$server->restart( settings => { 'numa_placement.buffers' => 'interleave' } );
weights_ok( 32, 75, 'interleave' );

await_prefault(
    $server->restart( settings => { 'numa_placement.buffers' => undef, huge_pages => 'on' } ) );
weights_ok( 128, 75, 'huge pages' );
is( $server->sql('SELECT state FROM numa_placement_status'), 'active', 'nothing is amiss' );

$server->restart( settings => { 'numa_placement.prefault' => 'off' } );
is( feature( $server, 'prefault' ), 'partial|prefault_needed', 'huge pages need prefault for it' );
weights_ok( 128, 50, 'without prefault' );

$server->restart( settings => { huge_pages => 'off', 'numa_placement.weights' => ' 0 : 0, ' } );
weights_ok( 8, 0, 'a weight of 0' );

done_testing;
