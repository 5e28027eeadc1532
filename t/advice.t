# Without preloading, the advice ends in the lines to add. Follow them, wherever the
# settings are kept. Other tests do the same for the other findings, most in t/numa/advice.t.

use v5.36;
use File::Glob qw(bsd_glob);
use NumaTest::Node;
use Names qw(findings);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Reports                 qw(advice follow_steps hint_steps);
use Test::More;

my $node = new_node(
    stock     => 1,
    extension => 1,
    settings  => { shared_buffers => '64MB', shared_preload_libraries => 'auto_explain' }
);
my $dir = $node->data_dir;

sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }
sub hint ()    { return advice($node)->{not_preloaded}{hint} // die 'preloading is not advised' }

sub follow ($hint) { return follow_steps( $node, $hint ) }

sub is_at_work ( $libraries, $workers ) {
    is( sql('SHOW shared_preload_libraries'), $libraries, 'the other libraries stay' );
    cmp_ok( sql('SHOW max_worker_processes'), '>', $workers, 'and so do their worker slots' );
    my $huge = 'SELECT sum(huge_buffers) > 0 FROM numa_huge_page_distribution(0)';
    ok( poll_until( 'huge pages are made', sub { sql($huge) eq 't' } ), 'the pool gets huge pages' );
    is( advice($node)->{$_}, undef, "$_ is gone" ) for qw(not_preloaded large_page_tables);
    return;
}

subtest 'each finding has a test that follows its hint to the gain' => sub {
    my %findings = findings();
    my %tested   = map { $_ => 1 }
      map { slurp_file($_) =~ /^ *mends\(\s*(\w+) +=>/mg } bsd_glob( checkout() . '/t/{,numa/}*.t' );
    is_deeply( [ sort keys %tested ], [ sort keys %findings ], 'by mends() of Reports.pm' );
};

subtest 'the remedy for a refused call' => sub {
    my $hint = q{SELECT hint FROM numa_placement_features WHERE feature = 'page_reports'};
    my $filtered = new_node( start => 0, settings => { shared_buffers => '16MB' } );
    $filtered->start_under( refuse( 'EPERM', qw(move_pages mincore) ) );
    my $text = $filtered->safe_psql( 'postgres', $hint );
    like( $text, qr/already, add: SystemCallFilter=move_pages mincore$/, 'allows no other call' );
    like( $text, qr/its own runtime's default/, "starts from the runtime's own profile" );
    unlike( $text, qr/SYS_NICE/, 'and proposes no capability that would not help' );
    $filtered->stop;
};

subtest 'the steps for sizing the pools, with the configuration where Debian has it' => sub {
    my ($command) = slurp_file( checkout() . '/docs/huge-pages.md' ) =~ /`(postgres -D \w+ -C \w+)`/;
    my $config = PostgreSQL::Test::Utils::tempdir();
    my $pages  = sql('SHOW shared_memory_size_in_huge_pages');
    $node->stop;
    rename "$dir/postgresql.conf", "$config/postgresql.conf" or die $!;
    append_to_file( "$config/postgresql.conf", "data_directory = '$dir'\n" );
    my %place = ( DIR => $config, DATADIR => $dir );
    my ($output) = PostgreSQL::Test::Utils::run_command( [ map { $place{$_} // $_ } split ' ', $command ] );
    is( $output, $pages, "$command gives the number" );
    rename "$config/postgresql.conf", "$dir/postgresql.conf" or die $!;
    $node->start;
};

SKIP: {
    skip 'this machine has several nodes', 1 if sql('SELECT count(*) FROM numa_nodes WHERE used') > 1;
    is( advice($node)->{not_preloaded}, undef, 'a small pool on one node has nothing to gain' );
}

my $shmem = kernel()->try_read_file('/sys/kernel/mm/transparent_hugepage/shmem_enabled') // '';
my ( $major, $minor ) = slurp_file('/proc/sys/kernel/osrelease') =~ /(\d+)\.(\d+)/;
$node->restart_with( shared_buffers => '1GB' );
if (   $shmem !~ /\[(?:never|advise)\]/
    || 100 * $major + $minor < 601
    || sql('SELECT in_use FROM numa_huge_page_status()') eq 't' )
{
  SKIP: { skip 'the extension would make no transparent huge pages here', 1 }
    done_testing;
    exit;
}

subtest 'who may see the lines' => sub {
    sql(<<~'SQL');
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        CREATE ROLE reader LOGIN;
        GRANT SELECT ON numa_placement_advice TO reader;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO reader;
        SQL
    my $query = q{SELECT hint FROM numa_placement_advice WHERE name = 'not_preloaded'};
    is( $node->safe_psql( 'postgres', $query, $node->as('watcher') ), hint(), 'pg_monitor' );
    like(
        $node->safe_psql( 'postgres', $query, $node->as('reader') ),
        qr/\AAsk again as a member of pg_monitor[^\n]*\z/,
        'but no role from which the server hides those settings'
    );
};

subtest 'with a name that needs quotes, and with an error in the file' => sub {
    my $good = slurp_file("$dir/postgresql.conf");
    append_to_file( "$dir/postgresql.conf", qq{shared_preload_libraries = '"it''s, too"'\n?\n} );
    like( hint(), qr/libraries = 'it''s, too', 'numa_placement';/, 'the name is one literal' );
    like( hint(), qr/Correct the errors.*Restart/s,                'the error is mended first' );
    truncate "$dir/postgresql.conf", length $good or die $!;
};

subtest 'in the file, with a change that is still to take effect' => sub {
    $node->configure(
        shared_preload_libraries => 'auto_explain,"$libdir/pg_stat_statements"',
        max_worker_processes     => 20,
        'numa_placement.enabled' => 'off'
    );
    follow( hint() );
    is_at_work( 'auto_explain, "$libdir/pg_stat_statements", numa_placement', 20 );
};

subtest 'after ALTER SYSTEM, which overrides the file; with a smaller pool' => sub {
    sql(<<~'SQL');
        ALTER SYSTEM SET shared_preload_libraries = auto_explain, pg_stat_statements;
        ALTER SYSTEM SET numa_placement.enabled = off;
        SQL
    $node->restart_with( shared_buffers => '512MB', max_connections => 1024 );
    like( advice($node)->{large_page_tables}{hint}, qr/not_preloaded/, 'a finding refers to the lines' );
    follow( hint() );
    is_at_work( 'auto_explain, pg_stat_statements, numa_placement', 21 );
};

subtest 'on the command line, which overrides both' => sub {
    my $start = sub ($options) {
        $node->stop;
        $node->start_under( 'sh', '-c', 'exec "$@" -o "$0"', $options );
    };
    my $options = '-c shared_preload_libraries=auto_explain';
    $start->($options);
    my ($step) = grep { $_->[0] =~ /same values .* on the command line/ } hint_steps( hint() );
    my %values = $step->[1] =~ /ALTER SYSTEM SET (\S+) = (.*);/g;
    $start->( join ' ', map { "-c $_=" . $values{$_} =~ tr/' //dr } keys %values );
    is_at_work( 'auto_explain,numa_placement', 21 );
};

done_testing;
