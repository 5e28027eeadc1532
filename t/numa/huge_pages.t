# The pool on 2 MB pages: interleaved by default, and striped on request.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(await_prefault buffer_nodes colocated_share distribution
  fill_pool kernel_page_size tally total);
use Test::More;

my @NODES = ( 0 .. 3 );

my $lab = boot( nodes => scalar @NODES );
$lab->set_huge_pages( [ (290) x @NODES ] );
my $server = $lab->server( settings => { shared_buffers => '512MB', huge_pages => 'on' } );

sub taken_since ($before) {
    my $free = $lab->free_huge_pages;
    return { map { $_ => $before->{$_} - $free->{$_} } @NODES };
}

is( kernel_page_size($server), 2**21, 'the segment is on huge pages' );
is( $server->sql('SELECT requested, in_use, page_size, hint FROM numa_huge_page_status()'),
    'on|t|2097152|', 'and is reported so' );
is( $server->sql('SELECT state, buffers, page_size FROM numa_placement_status'),
    'active|interleave|2097152', 'it is interleaved' );

fill_pool( $server, 1 );
my $free = $lab->free_huge_pages;
for my $megabytes ( 128, 512 ) {
    fill_pool( $server, $megabytes );
    my $used = distribution( $server, 'used_buffers' );
    cmp_ok( total($used), '>=', $megabytes * 128, "$megabytes MB are in use" );
    equal_shares_ok( $used,              \@NODES, 2, 'in equal shares' );
    equal_shares_ok( taken_since($free), \@NODES, 2, "and the kernel's free pages agree" );
}
is_deeply(
    $server->pairs('SELECT node, free_pages FROM numa_huge_page_pools WHERE total_pages > 0'),
    $lab->free_huge_pages, 'numa_huge_page_pools shows the free pages' );
cmp_ok( colocated_share( $server, buffer_nodes( $server, 65_536 ) ),
    '<', 35, 'most buffers are away from their descriptors' );

$server->restart( settings => { 'numa_placement.buffers' => 'striped' } );
is(
    $server->sql('SELECT state, reason_code, buffers FROM numa_placement_status'),
    'partial|pool_too_small|interleave',
    'a pool without a stripe for each node is interleaved'
);

$server->stop;
$free = $lab->free_huge_pages;
await_prefault( $server->start( settings => { shared_buffers => '2GB' } ) );
is(
    $server->sql('SELECT state, buffers, stripe_size FROM numa_placement_status'),
    'active|striped|' . 2**28,
    'a larger one is striped'
);
cmp_ok( total( taken_since($free) ), '>', 1024, 'by allocating all of it' );
my @buffers = buffer_nodes( $server, 262_144 );
cmp_ok( colocated_share( $server, @buffers ),
    '>', 95, 'buffers are on the node of their descriptor' );
equal_shares_ok( tally(@buffers),                                 \@NODES, 2, 'in equal shares' );
equal_shares_ok( distribution( $server, 'resident_buffers', '' ), \@NODES, 2, 'as reported' );

$server->restart(
    settings => { shared_buffers => '512MB', 'numa_placement.enabled' => 'off' },
    prefix   => 'taskset -c 0'
);
$free = $lab->free_huge_pages;
fill_pool( $server, 64 );
cmp_ok( share( taken_since($free), 0 ), '>', 90, 'switched off, one node gives the pages' );

done_testing;
