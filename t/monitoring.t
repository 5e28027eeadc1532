# The files in monitoring/, on the real programs and as a pg_monitor role.
# Needs Debian packages: prometheus prometheus-sql-exporter

use v5.36;
use IPC::Run   ();
use JSON::PP   qw(encode_json);
use List::Util qw(max sum0);
use Monitoring qw(get_page have_programs start_exporter stop_program);
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;
use TwoNodes qw(feature node_on_two_nodes set_home);

my $dir  = checkout() . '/monitoring';
my $node = new_node( settings => { shared_buffers => '16MB' } );
$node->safe_psql( 'postgres', 'CREATE ROLE watcher LOGIN IN ROLE pg_monitor' );

# With sysv, the server falls back to small pages on any machine.
my %FAULTY = ( huge_pages => 'try', shared_memory_type => 'sysv', 'numa_placement.nodes' => 'x' );

# The output of a command, and its wait status.
sub try_run (@command) {
    my $output;
    IPC::Run::run( \@command, '>&', \$output, IPC::Run::timeout(120) );
    return ( $output, $? );
}

sub report ($database) {
    return try_run( qw(psql -Xq -U watcher -f), "$dir/report.sql", $node->connstr($database) );
}

sub promtool_ok ( $arguments, $name ) {
    my ( $output, $status ) = try_run( qw(env -C), $dir, 'promtool', split ' ', $arguments );
    return is( $status, 0, $name ) || diag $output;
}

# Start the exporter, and return the series of its first full round.
sub scrape ( $server = $node ) {
    my @names    = slurp_file("$dir/sql-exporter.yml") =~ /^ {6}- name: (\w+)/mg;
    my $exporter = start_exporter( $server, "$dir/sql-exporter.yml" );
    my $text     = poll_until(
        'the exporter has run its last query',
        sub {
            my $page = get_page( $exporter->{address}, 'metrics' );
            return $page =~ /^sql_$names[-1]\{/m && $page;
        }
    );
    is(
        $server->safe_psql(
            'postgres', q{SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = 'watcher'}
        ),
        't',
        'the exporter is connected as the pg_monitor role'
    );
    unlike( stop_program($exporter), qr/"level":"(?:warn|error)"/, 'and has no complaint' );
    return { $text =~ /^(sql_numa\S+) (\S+)$/mg };
}

sub values_of ( $series, $metric, $label ) {
    return @$series{ grep { /^sql_$metric\{.*\b$label/ } keys %$series };
}

# The alerts that fire when these series stay as they are for an hour.
sub fires_ok ( $series, $alerts, $name ) {
    my $test = {
        interval     => '1m',
        input_series => [
            map  { { series => $_, values => sprintf '%fx61', $series->{$_} } }
            grep { $series->{$_} ne 'NaN' } keys %$series
        ],
        promql_expr_test => [
            {
                expr        => 'group by (alertname) (ALERTS{alertstate="firing"})',
                eval_time   => '61m',
                exp_samples => [ map { { labels => qq({alertname="$_"}), value => 1 } } @$alerts ],
            }
        ],
    };
    my $file = PostgreSQL::Test::Utils::tempdir() . '/scraped.yml';
    append_to_file( $file, encode_json( { rule_files => ["$dir/alerts.yml"], tests => [$test] } ) );
    return promtool_ok( "test rules $file", $name );
}

subtest 'the report' => sub {
    my ( $output, $status ) = report('postgres');
    is( $status, 0, 'runs' ) or diag $output;
    note $output;
    my @shares = $output =~ /\| [#.]{40} +(\d+)%$/mg;
    is(
        scalar @shares,
        $node->safe_psql( 'postgres', 'SELECT count(*) FROM numa_nodes WHERE used' ),
        'a bar a node'
    );
    cmp_ok( abs( sum0(@shares) - 100 ), '<', scalar @shares, 'which make up the whole' );
    cmp_ok( max( map { length } grep { /\|/ } split /\n/, $output ), '<=', 100, 'on one screen' );

    unlike( $output, qr/buffers at home|blocks moved/, 'with nothing on homes while there is none' );

    my $home = $node->safe_psql( 'postgres', 'SELECT min(node) FROM numa_nodes WHERE used' );
    $node->safe_psql( 'postgres', "ALTER ROLE watcher SET numa_placement.home_nodes = '$home'" );
    ( $output, $status ) = report('postgres');
    like( $output, qr/^ +\| watcher +\| $home +\| f +\|/m, 'it lists a home' );
    like( $output, qr/^ blocks moved .*\n.*\n +\d+ \|/m,   'and what moving has cost' );
    $node->safe_psql( 'postgres', 'ALTER ROLE watcher RESET ALL' );

    ( $output, $status ) = report('template1');
    like( $output, qr/"template1" does not have numa_placement/, 'it says what is missing' );
    isnt( $status, 0, 'and fails then' );

    $node->safe_psql( 'postgres', 'CREATE DATABASE other' );
    $node->safe_psql( 'other',
            'CREATE SCHEMA "A b";'
          . ' GRANT USAGE ON SCHEMA "A b" TO watcher; CREATE EXTENSION numa_placement SCHEMA "A b"'
    );
    like( ( report('other') )[0], qr/^ status .*[#.]{40}/ms, 'it finds any schema' );

    $node->safe_psql( 'other',
        q{DROP EXTENSION numa_placement; CREATE EXTENSION numa_placement VERSION '1.1'} );
    ( $output, $status ) = report('other');
    is( $status, 0, 'and runs before the extension is updated' ) or diag $output;
};

SKIP: {
    skip 'Prometheus or its SQL exporter is not installed; tools/test installs them', 4
      if !have_programs(qw(promtool prometheus-sql-exporter));

    subtest 'the rules' => sub {
        promtool_ok( 'check rules alerts.yml',     'are valid' );
        promtool_ok( 'test rules alerts.test.yml', 'pass their unit tests' );
    };

    subtest 'a healthy server' => sub {
        $node->restart_with( huge_pages => 'off' );
        my $series = scrape();
        my @nodes  = kernel->nodes;
        is_deeply(
            [
                sort { $a <=> $b }
                map  { 0 + $_ } values_of( $series, 'numa_node_memory_bytes', 'col="total"' )
            ],
            [
                sort  { $a <=> $b }
                  map { 1024 * ( slurp_file($_) =~ /MemTotal: +(\d+)/ )[0] }
                  map { "/sys/devices/system/node/node$_/meminfo" } @nodes
            ],
            q{each node's memory is exported}
        );
        my $used = sum0 values_of( $series, 'numa_buffers', 'col="used"' );
        ok( $used > 0 && $used <= 2048, 'and the used buffers' );
        my ($checked) = values_of( $series, 'numa_placement_checked', 'col="time"' );
        cmp_ok( abs( $checked - time ), '<', 60, 'and when that was' );
        is_deeply( [ values_of( $series, 'numa_home_buffers', 'col="current"' ) ],
            [1], 'and the state of home_buffers' );
        is( scalar( () = values_of( $series, 'numa_resettling', 'col=' ) ),
            5, 'and the counts of resettling' );

        # Where the kernel refuses calls on several nodes, the state is rightly bad.
        my $bad = $node->safe_psql( 'postgres', 'SELECT state FROM numa_placement_status' ) =~
          /partial|failed/;
        fires_ok( $series, [ $bad ? 'NumaPlacementDegraded' : () ], 'no alert fires' );
    };

    subtest 'a faulty server' => sub {
        $node->restart_with(%FAULTY);
        fires_ok( scrape(), [qw(NumaHugePagesMissing NumaPlacementDegraded)], 'two alerts fire' );
    };

    subtest 'homes that do not work, on two make-believe nodes' => sub {

        # The launcher of logical replication and the monitor leave no slot to move blocks.
        my $server = node_on_two_nodes( shared_buffers => '64MB', max_worker_processes => 2 );
        $server->sql(<<~'SQL');
            CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
            CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 30000);
            SQL
        set_home( $server, 'ROLE watcher', 7 );
        my @alerts = qw(NumaPlacementDegraded NumaSessionsNotAtHome);
        fires_ok( scrape($server), \@alerts, 'sessions do not get home' );

        set_home( $server, 'DATABASE postgres', 1 );
        poll_until( 'blocks cannot move', sub { feature($server) =~ /no_worker_slot/ } );
        fires_ok( scrape($server), [ @alerts, 'NumaHomeIneffective' ], 'nor do buffers' );
        $server->stop;
    };
}

$node->restart_with(%FAULTY);
like(
    ( report('postgres') )[0],
    qr/^WARNING huge_pages_fell_back: .*\n +ALTER SYSTEM/m,
    'the report gives findings and hints'
);

done_testing;
