# The scripts of 1.0 and 1.1 are unchanged, and the words that those versions gave to
# configuration files and to programs are all still there.
# These lists grow with each release, and change in no other way. The SQL objects and
# their columns are in t/update.t.

use v5.36;
use Digest::SHA qw(sha256_hex);
use List::Util  qw(max);
use NumaTest::Node;
use Names qw(alerts findings metrics reason_codes);
use PostgreSQL::Test::Utils;
use Test::More;

my %SCRIPTS = (
    '1.0'      => '2dcf91c562a9a7018c7d63b3d23e067568b7f5864f4354927db44d1d9cbe870c',
    '1.0--1.1' => '262cf982417daabf7ca5e11b0dd51d7423265e1395f2fd5a5dca43102de534d0',
    '1.1'      => '8e972d5ddf71b631afed86f010c11de4065c7a551e79db84cd29fa2676f69081',
);

my @ON  = qw(on true yes 1);
my @OFF = qw(off false no 0);

# When each takes effect, its default, and its other values.
my %SETTINGS = (
    enabled            => [ sighup     => @ON,                         @OFF ],
    nodes              => [ postmaster => qw(auto all 0),              '0,2-3' ],
    weights            => [ sighup     => qw(auto equal memory),       '0:3,1:1' ],
    buffers            => [ postmaster => qw(auto striped interleave), @OFF ],
    pgproc             => [ postmaster => qw(auto striped interleave), @OFF ],
    pgproc_small_pages => [ postmaster => @OFF,                        @ON ],
    prefault           => [ postmaster => 'auto',                      @ON, @OFF ],
    process_memory     => [ sighup     => qw(inherit local interleave) ],
    pin_workers        => [ user       => qw(auto spread), @ON, @OFF ],
    parallel_memory    => [ user       => qw(auto local interleave) ],
    pin_backends       => [ superuser  => @OFF, 'auto', @ON ],
    recovery_nodes     => [ sighup     => '',   '0',    '0,2-3' ],

    transparent_huge_pages => [ postmaster => 'auto', @ON, @OFF ],
    local_scans            => [ user       => 'auto', @ON, @OFF ],
    home_nodes             => [ superuser  => '',     '0', '0,2-3' ],
    background_nodes       => [ sighup     => '',     '0', '0,2-3' ],
);

my @FEATURES = qw(
  nodes huge_page_limit buffers weights pgproc_small_pages monitor pgproc prefault
  process_memory pin_workers parallel_memory pin_backends recovery_nodes rebalance page_reports
  transparent_huge_pages local_scans home_nodes home_buffers background_nodes);

my %FINDINGS = (
    critical => [qw(cgroup_huge_page_limit cgroup_memory_limit)],
    warning  => [
        qw(huge_pages_fell_back huge_pool_short inherited_interleave lopsided_pool misplaced_buffers
          node_low_on_memory placement_incomplete refused_calls zone_reclaim_mode
          home_too_small pool_exceeds_nodes pool_swapped_out)
    ],
    notice => [
        qw(large_page_tables node_full_of_file_cache numa_balancing workers_spill
          confined_to_one_node databases_without_home not_preloaded)
    ],
);

my @REASON_CODES = qw(
  call_refused cgroup_limit cpuset_too_small disabled huge_pool_short in_progress interrupted
  invalid_nodes kernel_too_old libnuma_missing memlock_limit no_capability no_numa_support
  no_procfs no_usable_node no_weight no_worker_slot not_needed not_possible not_requested
  off_plan ok pgproc_too_small policy_failed pool_too_small prefault_failed prefault_needed
  restart_needed shares_page_with_buffers shares_page_with_io_uring single_node
  small_pages_failed stripes_failed switched_off too_few_pages topology_changed unequal_shares
  unsupported_size unusable_nodes unusable_weights wrong_memory_type
  no_memory no_cpus no_allowed_cpus outside_cpuset outside_memory_binding not_listed
  home_full load_unknown memory_fragmented memory_short mixed_pages moves_fail
  page_sizes_cannot_mix policy_chosen preallocated remap_failed shared_cpus too_many_homes
  transparent_denied worker_not_started worker_stalled);

# The labels, and the values.
my %METRICS = (
    sql_numa_placement_state   => [ 'state reason_code', 'current' ],
    sql_numa_placement_checked => [ '',                  'time' ],
    sql_numa_placement_advice  => [ 'name severity',     'findings' ],
    sql_numa_buffers           => [ 'node',              'planned resident used dirty misplaced' ],
    sql_numa_node_memory_bytes => [ 'node',              'total free file_cache' ],
    sql_numa_node_cpu_seconds  => [ 'node',              'busy idle' ],
    sql_numa_huge_pages        => [ 'requested',         'in_use needed transparent' ],
    sql_numa_huge_page_pool    => [ 'node page_size',    'total free missing' ],
    sql_numa_pins              =>
      [ 'node', 'workers_pinned workers_spilled backends_pinned backends_spilled failures' ],

    sql_numa_huge_buffers => [ 'node', 'resident huge' ],
    sql_numa_scan_blocks  => [ 'node', 'local remote outside unknown' ],
    sql_numa_homes        => [ '',     'bytes_moved pages_failed sessions_spilled sessions_returned' ],
    sql_numa_database     => [
        'datname home_nodes',
        'buffers buffers_at_home_pct sessions sessions_at_home local_reads_pct'
    ],
);

my @ALERTS = qw(NumaPlacementDegraded NumaPoolUnbalanced NumaNodeLowOnMemory
  NumaHugePagesMissing NumaCgroupLimitTooLow NumaMetricsStale);

my @COMMANDS = (
    qw(lab/guest lab/kernel),
    map { "tools/$_" }
      qw(check-arm64 check-packages check-recipes demo fuzz lint sid stage suite test)
);

# Each benchmark has the first of these, and its own.
my $BENCH_FLAGS = 'on=host configs=x add=x rounds=1 bindir=x output=x append seconds=1';
my %BENCH_FLAGS = (
    cost  => 'measure=x pools=x',
    homes => 'figures=x pages=x balancing=x loaded profile verbose pool=1 scale=1 clients=1'
      . ' settle=1 lead=0.5',
    run => 'script=x dump=x published dry-run set=x workloads=x pages=x warmup=x balancing=x'
      . ' targets profile steady nodes=1 pool=1 scale=1 clients=1 work=0.5',
    speed => 'figures=x set=x pages=x wait=1 pool=1 scale=1 clients=1',
);

my $top = checkout();
my ($unreleased) = slurp_file("$top/CHANGELOG.md") =~ /^## [^\n]*not yet released(.*?)^## /ms;

sub lacking ( $wanted, $present ) {
    my %present = map { $_ => 1 } @$present;
    return join ' ', sort grep { !$present{$_} } @$wanted;
}

# The second test keeps the lists above complete when a version is released.
sub kept ( $what, $released, $present ) {
    is( lacking( $released, $present ), '', "$what: none is gone" );
    is( lacking( $present, [ @$released, ( $unreleased // '' ) =~ /`(?:numa_placement\.)?(\w+)/g ] ),
        '', "$what: the changelog announces each new one" );
    return;
}

my $node = new_node( settings => { shared_buffers => '16MB' } );
sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

# One column of pg_settings, by name.
sub settings ($column) {
    return { map { $_->{name} => $_->{value} } $node->rows(<<~"SQL") };
        SELECT substr(name, 16) AS name, $column AS value
        FROM pg_settings WHERE name LIKE 'numa_placement.%'
        SQL
}

my $shared = sql(q{SELECT setting FROM pg_config WHERE name = 'SHAREDIR'});
is( sha256_hex( slurp_file("$shared/extension/numa_placement--$_.sql") ),
    $SCRIPTS{$_}, "the script $_ is installed as it was released" )
  for sort keys %SCRIPTS;

kept( 'features', \@FEATURES, [ split /\n/, sql('SELECT feature FROM numa_placement_features') ] );

my $defaults = settings(q{context || ' ' || boot_val});
kept( 'settings', [ keys %SETTINGS ], [ keys %$defaults ] );
is( $defaults->{$_}, "@{ $SETTINGS{$_} }[0, 1]", "$_ has its context and its default" )
  for sort keys %SETTINGS;

# Each start tries the next value of every setting that has one left.
my %MEANING = ( ( map { $_ => 'on' } @ON ), map { $_ => 'off' } @OFF );
for my $round ( 1 .. max map { $#$_ } values %SETTINGS ) {
    my %value = map { $_ => $SETTINGS{$_}[$round] } grep { $round <= $#{ $SETTINGS{$_} } } keys %SETTINGS;
    my @names = sort keys %value;
    is( $node->error( join '', map { "ALTER SYSTEM SET numa_placement.$_ = '$value{$_}';" } @names ),
        '', "ALTER SYSTEM takes value $round of each setting" );
    $node->restart_with;
    my $shown = settings('setting');
    for my $name (@names) {

        # In a list, 0 and 1 are nodes. To pin_backends they are "off" and "on".
        my $meant = $name =~ /nodes$/ ? $value{$name} : $MEANING{ $value{$name} } // $value{$name};
        is( $shown->{$name}, $meant, "$name = '$value{$name}' means '$meant'" );
    }
}
$node->stop;

kept( 'reason codes', \@REASON_CODES, [ reason_codes() ] );

my %severity = findings();
kept( 'findings', [ map { @$_ } values %FINDINGS ], [ keys %severity ] );
for my $level ( sort keys %FINDINGS ) {
    is( lacking( $FINDINGS{$level}, [ grep { $severity{$_} eq $level } keys %severity ] ),
        '', "findings of severity $level have kept it" );
}

my %metrics = metrics();
kept( 'metrics', [ keys %METRICS ], [ keys %metrics ] );
for my $name ( grep { $metrics{$_} } sort keys %METRICS ) {
    my ( $labels, $values ) = map { [split] } @{ $METRICS{$name} };
    is_deeply( [ sort @{ $metrics{$name}{labels} } ], [ sort @$labels ], "$name has its labels" );
    is( lacking( $values, $metrics{$name}{values} ), '', 'and its values' );
}
kept( 'alerts', \@ALERTS, [ alerts() ] );

is( join( ' ', grep { !-x "$top/$_" } @COMMANDS ), '', 'commands: none is gone' );

# With --help, a benchmark parses its flags and runs nothing.
for my $name ( sort keys %BENCH_FLAGS ) {
    my @flags = map { "--$_" } split ' ', "$BENCH_FLAGS $BENCH_FLAGS{$name}";
    my ( $help, $complaint ) = run_command( [ "$top/bench/$name", @flags, '--help' ] );
    ok( $help && !$complaint, "bench/$name takes its flags" ) or diag $complaint;
}

done_testing;
