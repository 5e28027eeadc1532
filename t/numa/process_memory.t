# Private memory and parallel hash tables, on a server started by numactl --interleave.
use v5.36;
use List::Util qw(sum0);
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use Test::More;

my $lab    = boot( nodes => 4, cpus => 2, mb => 512 );
my $server = $lab->server(
    prefix   => 'numactl --interleave=all',
    settings => { parallel_settings(), work_mem => '64MB' }
);
my $work = NumaTest::Parallel->new($server);
$server->sql('CREATE TABLE big AS SELECT generate_series(1, 60000) i; ANALYZE big');

# What a pinned backend's private memory grows by while it holds a sort.
sub local_share_of_sort () {
    my $session = $work->session( 0, pin_backends => 'on' );
    my $before  = $lab->private_pages( $session->pid );
    $session->sql(<<~'SQL');
        BEGIN;
        DECLARE c CURSOR FOR SELECT repeat('x', 200) || i FROM big ORDER BY -i, 1;
        FETCH c
        SQL
    my $after = $lab->private_pages( $session->pid );
    return share( { map { $_ => $after->{$_} - ( $before->{$_} // 0 ) } keys %$after },
        $work->nodes_of( $session->pid ) );
}

# The group's nodes, and the pages of its dynamic shared memory.
sub hash_table ( $workers, %settings ) {
    my $session = $work->session( $workers, %settings );
    $session->sql('SET enable_mergejoin = off; SET enable_nestloop = off');
    my @members = $work->start( $session, $workers,
        'SELECT count(*) FROM big a JOIN big b USING (i) WHERE hold(a.i + b.i)' );
    my %pages;
    for my $mapping ( grep { $_->{name} =~ m{^/dev/shm/} } map { $lab->numa_maps($_) } @members ) {
        next if sum0( values %{ $mapping->{pages} } ) < 64;
        $pages{$_} += $mapping->{pages}{$_} for keys %{ $mapping->{pages} };
    }
    my $nodes = $work->nodes_of(@members);
    $work->finish($session);
    is $lab->memory_policy( $session->pid ), $lab->memory_policy( $server->pid ),
      'the leader has the policy of the server again';
    return ( $nodes, \%pages );
}

cmp_ok local_share_of_sort(), '<', 50, 'inherit: a sort is scattered';

my ( $nodes, $pages ) = hash_table( 1, pin_workers => 'on' );
cmp_ok share( $pages, $nodes ), '>', 90, 'a pinned group has its hash table on its node anyway';

$server->reload( 'numa_placement.process_memory' => 'local' );
cmp_ok local_share_of_sort(), '>', 90, 'local: a sort is on the node of its backend';

sub policies () {
    my %seen = $server->map_processes( sub ($pid) { $lab->memory_policy($pid) => 1 } );
    return join ' ', sort keys %seen;
}

sub all_follow ( $policy, $name ) {
    $server->sql('SELECT');
    return ok poll_until( "every process has $policy", sub { policies() eq $policy }, 20 ), $name;
}
all_follow 'default', '... and the reload has reached every process';

( $nodes, $pages ) = hash_table( 1, pin_workers => 'off' );
equal_shares_ok $pages, [ 0 .. 3 ], 6, 'a free group has its hash table interleaved';
( $nodes, $pages ) = hash_table(3);
like $nodes, qr/^\d,\d$/, 'a group spans two nodes';
equal_shares_ok $pages, [ split /,/, $nodes ], 8, '... and has its hash table on both';
( $nodes, $pages ) = hash_table( 1, pin_workers => 'on', parallel_memory => 'interleave' );
equal_shares_ok $pages, [ 0 .. 3 ], 6, 'interleave spreads it even for a pinned group';

$server->reload( 'numa_placement.enabled' => 'off' );
all_follow 'interleave:0-3', 'enabled = off gives the inherited policy back';

$server->restart(
    prefix   => undef,
    settings =>
      { 'numa_placement.enabled' => 'on', 'numa_placement.process_memory' => 'interleave' }
);
all_follow 'interleave:0-3', 'interleave needs no numactl';

done_testing;
