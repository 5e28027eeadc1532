package NumaTest::Memory;

# Filling a server's buffer pool, and finding out where it is. The manual is below.

use v5.36;
use Carp       qw(croak);
use Exporter   qw(import);
use List::Util qw(first sum0);
use NumaTest   qw(equal_shares_ok program);
use Test::More ();

our @EXPORT_OK = qw(allocated_bytes allocation await_prefault buffer_nodes colocated_share
  distribution feature fill_pool item_nodes kernel_page_size stripes_ok tally total);

my $BLOCK_SIZE      = 8192;
my $DESCRIPTOR_SIZE = 64;

sub total ($counts) { return sum0 values %$counts }

sub tally (@nodes) {
    my %count;
    $count{$_}++ for @nodes;
    return \%count;
}

sub distribution ( $server, $column, $max_samples = 0 ) {
    return $server->pairs("SELECT node, $column FROM numa_buffer_distribution($max_samples)");
}

sub feature ( $server, $name ) {
    return $server->sql(
        "SELECT state, reason_code FROM numa_placement_features WHERE feature = '$name'");
}

sub await_prefault ($server) {
    $server->wait_for_log(qr/numa_placement: prefaulted \d+ \w+ in /);
    return;
}

# A hole in a file reads as empty blocks, and takes no time or memory to make.
sub fill_pool ( $server, $megabytes, $session = $server ) {
    if ( !defined $session->sql(q{SELECT to_regclass('filler')}) ) {
        my $file = $session->sql( 'CREATE EXTENSION pg_prewarm; CREATE TABLE filler ();'
              . q{CHECKPOINT; SELECT pg_relation_filepath('filler')} );
        $server->machine->run( 'exec truncate -s 1G ' . $server->dir . "/$file" );
    }
    my $blocks = $megabytes * 2**20 / $BLOCK_SIZE;
    $session->sql("SELECT pg_prewarm('filler', last_block => $blocks - 1)");
    return;
}

sub allocation ( $server, $name ) {
    return $server->row("SELECT * FROM pg_shmem_allocations WHERE name = '$name'");
}

sub item_nodes ( $server, $offset, $item_size, $count ) {
    my $machine  = $server->machine;
    my $pid      = $server->sql('SELECT pg_backend_pid()');
    my @mappings = $machine->segment_mappings($pid);
    my $address  = $mappings[0]{start} + $offset + int( $item_size / 2 );
    my $mapping  = first { $address < $_->{end} } @mappings;
    my $step     = $mapping->{name} =~ /hugepage/ ? 2**21 : 4096;
    croak 'there are no items to ask about' if !$count;
    my $runs = $machine->run( join ' ', 'exec', program('page_nodes'),
        $pid, $step, $address, $item_size, $count );
    return map { /(\S+) (\d+)/ ? ($1) x $2 : croak "page_nodes said: $_" } split /\n/, $runs;
}

sub buffer_nodes ( $server, $count ) {
    return item_nodes( $server, allocation( $server, 'Buffer Blocks' )->{off}, $BLOCK_SIZE,
        $count );
}

sub colocated_share ( $server, @buffer_nodes ) {
    my @homes = item_nodes( $server, allocation( $server, 'Buffer Descriptors' )->{off},
        $DESCRIPTOR_SIZE, scalar @buffer_nodes );
    return 100 *
      grep( { $homes[$_] >= 0 && $homes[$_] == $buffer_nodes[$_] } 0 .. $#homes ) / @homes;
}

sub kernel_page_size ($server) {
    my $machine = $server->machine;
    my ($segment) = $machine->segment_mappings( $server->pid );
    return ( first { $_->{start} == $segment->{start} } $machine->numa_maps( $server->pid ) )
      ->{page_size};
}

sub allocated_bytes ($server) {
    my ($segment) = $server->machine->segment_mappings( $server->pid );
    my $file      = sprintf '/proc/%d/map_files/%x-%x', $server->pid, @$segment{qw(start end)};
    return 512 * $server->machine->run("exec stat -L -c %b $file");
}

sub stripes_ok ( $server, $nodes, $name ) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $machine = $server->machine;
    my $session = $server->session;
    my ($cpu)   = $machine->node_cpus(@$nodes);
    $machine->run( "exec taskset -pc $cpu " . $session->pid );
    fill_pool( $server, 48, $session );

    my @rows    = $server->rows('SELECT * FROM numa_buffer_distribution(0)');
    my %used    = map { $_->{node} => $_->{used_buffers} } @rows;
    my @buffers = buffer_nodes( $server, total( \%used ) );
    equal_shares_ok( \%used, $nodes, 2, "$name: equal shares" );
    Test::More::is_deeply( tally(@buffers), \%used, "$name: the kernel agrees" );
    Test::More::is_deeply(
        [ map { $_->{misplaced_buffers} } @rows ],
        [ (0) x @$nodes ],
        "$name: no buffer is misplaced"
    );
    return Test::More::is( colocated_share( $server, @buffers ),
        100, "$name: each buffer is on the node of its descriptor" );
}

1;

__END__

=head1 NAME

NumaTest::Memory - fill a buffer pool in the lab, and find out where it is

=head1 FUNCTIONS

Nothing is exported by default.

    fill_pool($server, $megabytes, $session)    read up to 1024 MB of empty blocks
    await_prefault($server)
    stripes_ok($server, \@nodes, $name)         fill 48 MB from one CPU, and check it
    tally(@nodes)                               {node => how often it occurs}
    total(\%counts)
    allocation($server, $name)                  its row of pg_shmem_allocations

What the extension says:

    distribution($server, $column, $max_samples = 0)    {node => buffers}
    feature($server, $name)                             'state|reason_code'

What the kernel says. The first three judge an item by its middle, and allocate
the pages that do not exist yet. A pool fills from buffer 0.

    item_nodes($server, $offset, $item_size, $count)    a node for each item
    buffer_nodes($server, $count)                       for the first buffers
    colocated_share($server, @buffer_nodes)     the percentage of those that are on
                                                the node of their descriptor
    kernel_page_size($server)                   of the segment
    allocated_bytes($server)                    of a segment on small pages

=cut
