# A database much smaller than the pool, warmed from one node, is spread over
# all four, at little cost in mappings and with private memory left alone.

use v5.36;
use List::Util qw(sum0 uniq);
use NumaTest;
use Test::More;

my $WARMING_NODE = 1;
my @NODES        = ( 0 .. 3 );

my $lab    = boot( nodes => scalar @NODES );
my $server = $lab->server(
    scale    => 4,
    settings => { shared_buffers => '512MB', max_parallel_workers_per_gather => 0 }
);

# Read the table in a backend that is held on one node. Returns that session,
# and its pages of the segment before any report has mapped others.
sub warm () {
    my $session = $server->session_on($WARMING_NODE);
    $session->sql('SELECT sum(abalance) FROM pgbench_accounts');
    return ( $session, $lab->segment_pages( $session->pid ) );
}

sub used_buffers () {
    return $server->pairs('SELECT node, used_buffers FROM numa_buffer_distribution(0)');
}

sub private_policies ($session) {
    return [ uniq map { $_->{policy} } grep { !$_->{shared} } $lab->numa_maps( $session->pid ) ];
}

my ( $session, $pages ) = warm();
is( $server->sql('SELECT state FROM numa_placement_status'), 'active', 'placement is active' );
cmp_ok(
    sum0( values %{ used_buffers() } ),
    '>=',
    $server->sql(q{SELECT pg_relation_size('pgbench_accounts') / 8192}),
    'the whole table is in the pool'
);
equal_shares_ok( used_buffers(), \@NODES, 2, 'used buffers are spread evenly' );
equal_shares_ok( $pages,         \@NODES, 2, 'and the kernel agrees' );
my $mappings = $lab->segment_mappings( $server->pid );

is_deeply( private_policies($session), ['default'], 'private memory has the default policy' );
$session->sql( q{SET work_mem = '128MB'; BEGIN;}
      . q{DECLARE sorted CURSOR FOR SELECT * FROM pgbench_accounts ORDER BY -aid; FETCH sorted} );
cmp_ok( share( $lab->private_pages( $session->pid ), $WARMING_NODE ),
    '>', 90, "a sort's memory is on its backend's node" );

$server->restart( settings => { 'numa_placement.enabled' => 'off' } );
( $session, $pages ) = warm();
cmp_ok( share( used_buffers(), $WARMING_NODE ), '>', 90, 'switched off, one node has the buffers' );

# The backend also maps tables that the postmaster filled, wherever that ran, so
# compare with the pages of the buffers alone: two each.
cmp_ok(
    $pages->{$WARMING_NODE},
    '>',
    0.9 * 2 * sum0( values %{ used_buffers() } ),
    'and the kernel agrees'
);

$server->restart(
    settings => { shared_preload_libraries => '' },
    prefix   => 'numactl --interleave=all'
);
cmp_ok(
    $mappings, '<=',
    $lab->segment_mappings( $server->pid ) + 8,
    'at most 8 more mappings in the segment than a stock server'
);
is_deeply( private_policies( $session = $server->session ),
    ['interleave:0-3'], 'whereas numactl changes the policy of private memory' );

done_testing;
