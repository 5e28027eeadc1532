# The queries of the Grafana dashboard, on a real Prometheus that scrapes the exporter.
# Needs Debian packages: prometheus prometheus-sql-exporter

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use Monitoring  qw(free_address get_page have_programs start_exporter start_program);
use JSON::PP    qw(decode_json encode_json);
use List::Util  qw(sum0);
use ScanQueries qw(scan_settings);

plan skip_all => 'Prometheus or its SQL exporter is not installed; tools/test installs them'
  if !have_programs(qw(prometheus prometheus-sql-exporter));

# Every server inherits this, and so has one usable node on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

# With sysv, the server falls back to small pages on any machine, which makes a finding.
my $node = new_node(
    settings => {
        scan_settings(),
        huge_pages                   => 'try',
        shared_memory_type           => 'sysv',
        'numa_placement.local_scans' => 'on'
    }
);
sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }
my $home = sql('SELECT node FROM numa_nodes WHERE used');
sql(<<~"SQL");
    CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
    CREATE TABLE t AS SELECT generate_series(1, 50000) i;
    ALTER DATABASE postgres SET numa_placement.home_nodes = '$home';
    SQL

my $dir = PostgreSQL::Test::Utils::tempdir();
append_to_file( "$dir/exporter.yml",
    slurp_file( checkout() . '/monitoring/sql-exporter.yml' ) =~ s/interval: 1m/interval: 500ms/r );
my $exporter = start_exporter( $node, "$dir/exporter.yml" );

my $job = { job_name => 'sql', static_configs => [ { targets => [ $exporter->{address} ] } ] };
append_to_file( "$dir/prometheus.yml",
    encode_json( { global => { scrape_interval => '500ms' }, scrape_configs => [$job] } ) );
my $prometheus = free_address();
start_program(
    'prometheus',                    "--config.file=$dir/prometheus.yml",
    "--storage.tsdb.path=$dir/data", "--web.listen-address=$prometheus"
);

sub ask ( $path, %query ) {
    return ( eval { decode_json( get_page( $prometheus, "api/v1/$path", %query ) )->{data} } );
}

# What a panel would show, by the names in its legend. A name with a label missing is an error.
sub shown ($panel) {
    my %values;
    for my $target ( @{ $panel->{targets} } ) {
        my $query = $target->{expr} =~ s/\$instance/$exporter->{address}/gr;
        for my $series ( @{ ask( 'query', query => $query )->{result} } ) {
            my $name = $target->{legendFormat} =~
              s{\{\{(\w+)\}\}}{$series->{metric}{$1} // die "$query has no label $1\n"}ger;
            $values{$name} = $series->{value}[1];
        }
    }
    return \%values;
}

my $dashboard = decode_json( slurp_file( checkout() . '/monitoring/dashboard.json' ) );
my %panel     = map { $_->{title} => $_ } grep { $_->{targets} } @{ $dashboard->{panels} };

# Rates need two scrapes with work between them.
poll_until(
    'Prometheus has seen local scans go on',
    sub {
        sql('SELECT sum(i) FROM t');
        return ask( 'query', query => 'up' )
          && shown( $panel{'Blocks read in local scans'} )->{local};
    },
    60
);

my ($variable) = grep { $_->{name} eq 'instance' } @{ $dashboard->{templating}{list} };
my ( $metric, $label ) = $variable->{query} =~ /^label_values\((\w+), (\w+)\)$/;
is_deeply( ask( "label/$label/values", 'match[]' => $metric ),
    [ $exporter->{address} ], 'the list of servers has this one' );

my %shown = map { $_ => shown( $panel{$_} ) } keys %panel;
for my $title ( sort keys %shown ) {
  SKIP: {
        skip 'this kernel has no reserved huge pages', 1
          if $title =~ /^Reserved/ && !sql('SELECT count(*) FROM numa_huge_page_pools');
        my @numbers = grep { !/NaN|Inf/ } values %{ $shown{$title} };
        ok( scalar @numbers, "\"$title\" shows something" ) or diag explain $shown{$title};
    }
}

is_deeply(
    $shown{State},
    { sql(q{SELECT state || ': ' || reason_code FROM numa_placement_status}) => 1 },
    'the state is that of the view'
);
ok( $shown{Findings}{'warning: huge_pages_fell_back'}, 'the finding is there' );
cmp_ok( abs( sum0( values %{ $shown{'Used buffers by node'} } ) - 1 ),
    '<', 1e-6, 'the shares of the nodes make up the whole' );
is_deeply( $shown{'Buffers on huge pages'}, { 'on huge pages' => 0 }, 'none is on huge pages' );
is_deeply(
    $shown{'Buffers at home'},
    { "postgres on $home" => 100 },
    'the one database with a home has its buffers there'
);
is_deeply( $shown{'Sessions away from home'}, { postgres => 0 }, 'and its sessions' );
is( $shown{'Local reads'}{postgres}, 100, 'so its reads are local' );
cmp_ok( $shown{'Processes by home'}{"nodes $home"}, '>=', 1, 'the exporter is at that home' );
is_deeply(
    $shown{'Reads and writes for homes'},
    { blocks_read => 0, blocks_written => 0 },
    'no block had to move'
);
is( $shown{'Processes by home'}{"spilled from $home"}, 0, 'from which nobody has spilled' );
is_deeply(
    [ sort keys %{ $shown{'State of homes'} } ],
    [ 'buffers inactive: single_node', 'sessions active: ok' ],
    'the states of both features'
);
is_deeply( [ keys %{ $shown{'Present homes'} } ], ["postgres  on $home, automatic: false"], 'the one home' );
is_deeply( $shown{'Changes of automatic homes'}, { changes => 0 }, 'and no home has changed' );

done_testing;
