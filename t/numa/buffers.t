# A database much smaller than the pool, warmed from one node, is spread over
# all four, at little cost in mappings and with private memory left alone.
# Where that cannot be, the status says so, and how to mend it.

use v5.36;
use File::Temp ();
use List::Util qw(sum0 uniq);
use NumaTest;
use NumaTest::Memory qw(feature fill_pool);
use NumaTest::Status qw(sampled_status);
use Reports qw(own_reads);
use Test::More;

my $WARMING_NODE = 1;
my @NODES        = ( 0 .. 3 );

my $lab = boot( nodes => scalar @NODES );
$lab->count_free_memory_closely;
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

sub megabytes (@names) {
    my %kb = $lab->read_file('/sys/devices/system/node/node1/meminfo') =~ /(\S+):\s+(\d+) kB/g;
    return int( sum0( @kb{@names} ) / 1024 );
}

sub file_cache () { return megabytes( 'Active(file)', 'Inactive(file)' ) }

sub state_is ( $state, $name ) {
    return is( $server->sql('SELECT state FROM numa_placement_status'), $state, $name );
}

subtest 'a node is full of file cache at the start' => sub {
    $server->stop;

    # Unused huge pages shrink the node, so that it is quick to fill.
    $lab->set_huge_pages( [ undef, int( megabytes('MemFree') / 2 ) - 110 ] );
    my $file = File::Temp->new( DIR => '/tmp' );
    truncate $file, ( megabytes('MemFree') + 32 ) * 2**20 or die "$file: $!";

    # Whatever wakes kswapd might else make room on the node.
    my $reader = $lab->cgroup( 'reader', 'memory.min' => 'max' );
    $lab->run( "echo \$\$ > $reader/cgroup.procs &&"
          . " exec numactl --preferred=1 dd if=$file of=/dev/null bs=1M" );
    $server->start(
        prefix       => undef,
        capabilities => ['sys_nice'],
        settings     => {
            own_reads(),
            shared_preload_libraries => 'numa_placement',
            shared_buffers           => '256MB',
            huge_pages               => 'off',
            'numa_placement.enabled' => undef
        }
    );
    fill_pool( $server, 256, $session = $server->session );
    cmp_ok( share( $lab->segment_pages( $session->pid ), 1 ), '<', 12, 'the pool overflows' );

    my $status = sampled_status( $server, qr/off plan/ );
    like(
        "@$status{qw(state reason_code reason hint)}",
        qr/^partial off_plan .*node 1 holds .* full of file cache Run SELECT numa_rebalance/,
        'the monitor finds that, and the cause'
    );
    is( feature( $server, 'buffers' ), 'partial|off_plan', 'the feature is not active' );

    my $cache = file_cache();
    $lab->cgroup( 'reader', 'memory.min' => 0 );
    $server->sql('SELECT numa_rebalance()');
    equal_shares_ok( used_buffers(), \@NODES, 2, 'the hint mends it' );
    state_is( 'active', 'and the status' );
    note "file cache: $cache MB before, @{[ file_cache() ]} MB after";
    cmp_ok( file_cache(), '>', $cache / 4, 'without emptying the cache' );
};

subtest 'someone else moves the pool' => sub {
    $lab->run( 'exec migratepages ' . $session->pid . ' 1 0' );
    like( sampled_status( $server, qr/off plan/ )->{hint}, qr/numa_rebalance/, 'that is found' );

    $lab->fill_node( 1, 55 );
    like(
        $server->sql('SELECT reason, hint FROM numa_placement_status'),
        qr/nodes 1 have no room.*numa_placement.weights/,
        'the hint follows the room that the node has'
    );
    $server->reload( 'numa_placement.weights' => '1:0' );
    $server->sql('SELECT numa_rebalance()');
    state_is( 'active', 'and mends it' );
};

done_testing;
