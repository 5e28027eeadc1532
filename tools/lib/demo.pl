# The body of tools/demo. Its argument is "host", "lab" or "count-nodes".

use v5.36;
use File::Temp      ();
use List::Util      qw(uniq);
use NumaTest::Build qw(template);

my ( $mode, $terminal, %data );

BEGIN {
    $mode = shift // '';
    %data = ( scale => $ENV{SCALE} || 4, extension => 1, templates => 0 );

    # PostgreSQL's test modules are about to send standard output to a log.
    open $terminal, '>&', \*STDOUT or die "dup: $!\n";    ## no critic (RequireBriefOpen)
    $terminal->autoflush;

    # The data is kept between runs only if it is made before root is given up.
    if ( $mode eq 'host' ) {
        template(%data);
        require NumaTest::Node;
    }
}

# Those modules would also keep the server's files after an interrupt.
END { $File::Temp::KEEP_ALL = 0 }    ## no critic (ProhibitPackageVars)

use NumaTest;
use NumaTest::Local  ();
use NumaTest::Server ();

my $BAR_WIDTH = 20;

# The nodes on which this process may both run and allocate.
sub usable_nodes ($machine) {
    return if !$machine->try_read_file('/sys/devices/system/node/online');
    my %has_memory =
      map { $_ => 1 } expand_list( $machine->process_status('self')->{Mems_allowed_list} );
    return grep { $has_memory{$_} } $machine->allowed_nodes('self');
}

# Huge pages of 32 MB are made only after the reading, so the first gets some seconds to come.
sub huge_share ($server) {
    my $share = sub {
        $server->sql( 'SELECT round(100.0 * sum(huge_buffers) / sum(resident_buffers))'
              . ' FROM numa_huge_page_distribution()' );
    };
    my $state = $server->sql(
        q{SELECT state FROM numa_placement_features WHERE feature = 'transparent_huge_pages'});
    return $share->() if $state ne 'active';
    return eval { poll_until( 'a huge page is made', $share, 15 ) } // $share->();
}

sub warm_and_count ( $server, $node, $enabled ) {
    say {$terminal}
      "Starting with numa_placement.enabled = $enabled, and reading the data from node $node";
    $server->start( settings => { 'numa_placement.enabled' => $enabled } );
    $server->session_on($node)->sql('SELECT sum(abalance) FROM pgbench_accounts');

    my $used = $server->pairs('SELECT node, used_buffers FROM numa_buffer_distribution(0)');
    my ( $state, $reason ) = split /[|]/,
      $server->sql('SELECT state, reason FROM numa_placement_status'), 2;
    say {$terminal} "The placement is $state: $reason" if $enabled eq 'on' && $state ne 'active';
    return { used => $used, huge => huge_share($server) };
}

# The percentage of its blocks that a parallel scan reads from the reader's own node.
sub local_share ( $server, $workers, $settings ) {
    my $scan = join '; ', 'SET min_parallel_table_scan_size = 0',
      "SET max_parallel_workers_per_gather = $workers",
      ( map { "SET numa_placement.$_ = $settings->{$_}" } sort keys %$settings ),
      'SELECT sum(abalance) FROM pgbench_accounts';
    $server->sql($_) for 'SELECT numa_placement_stats_reset()', $scan;
    return $server->sql( 'SELECT round(100 * sum(local_blocks) / '
          . 'nullif(sum(local_blocks + remote_blocks), 0)) FROM numa_scan_stats' );
}

# Only local scans count their blocks. One that is kept on one node reads what a
# stock scan would, so it stands for that.
sub compare_scans ( $server, $workers ) {
    say {$terminal}
      "Scanning the table with $workers parallel workers, before and after spreading the work";
    return map { local_share( $server, $workers, $_ ) }
      { local_scans => 'on',   pin_workers => 'on' },
      { local_scans => 'auto', pin_workers => 'auto' };
}

sub bar ( $used, $node ) {
    my $share = share( $used, $node );
    return sprintf '%-*s %3.0f%% %6d', $BAR_WIDTH,
      '#' x ( 0.5 + $share / 100 * $BAR_WIDTH ), $share, $used->{$node} // 0;
}

if ( $mode eq 'count-nodes' ) {
    say {$terminal} scalar( () = usable_nodes( NumaTest::Local->new ) );
    exit;
}

my $emulated = $ENV{NODES} || 4;
say {$terminal} "Booting an emulated machine with $emulated NUMA nodes" if $mode eq 'lab';
my $machine = $mode eq 'lab' ? boot( nodes => $emulated ) : NumaTest::Local->new;
my @nodes   = usable_nodes($machine);

# A scan would not keep a table that is larger than a quarter of the pool.
my $pool = 128 * $data{scale};
say {$terminal} "Loading pgbench data at scale $data{scale}, for a pool of $pool MB";
my %options = (
    %data,
    start    => 0,
    settings => {
        shared_buffers                          => "${pool}MB",
        max_parallel_workers_per_gather         => 0,
        'numa_placement.transparent_huge_pages' => 'on'    # "auto" starts at 1 GB
    }
);
my $server = NumaTest::Server->create( $machine, %options );
my @runs = warm_and_count( $server, $nodes[0], 'off' );
$server->stop;
push @runs, warm_and_count( $server, $nodes[0], 'on' );
my @shares = compare_scans( $server, $#nodes );
$server->stop;
my ( $without, $with ) = map { $_->{used} } @runs;

say {$terminal} "\nUsed buffers by node, from numa_buffer_distribution():\n";
my $format = "%4s   %-32s   %s\n";
printf {$terminal} $format, 'node', 'without placement', 'with placement';
printf {$terminal} $format, $_, bar( $without, $_ ), bar( $with, $_ )
  for sort { $a <=> $b } grep { $_ ne '' } uniq @nodes, keys %$without, keys %$with;

say {$terminal} "\nThe pool's memory that is on huge pages, from numa_huge_page_distribution():\n";
printf {$terminal} $format, '', map { "$_->{huge}%" } @runs;

say {$terminal} "\nBlocks that a parallel scan read on their own node, from numa_scan_stats:\n";
for my $label ( 'processes on one node', 'local scan, spread' ) {
    my $share = shift @shares;
    printf {$terminal} "%-22s %s\n", $label, length $share
      ? sprintf( '%-*s %3d%%', $BAR_WIDTH, '#' x ( 0.5 + $share / 100 * $BAR_WIDTH ), $share )
      : 'not counted: see local_scans in numa_placement_features';
}
