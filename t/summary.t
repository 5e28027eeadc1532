# The first look and the proof: the summary and the other reports on servers as people have
# them, before preloading and after. t/unit/advice.c has the summary's other texts.

use v5.36;
use NumaTest::Node;
use List::Util              qw(max);
use PostgreSQL::Test::Utils qw(run_command);
use Reports                 qw(advice follow_steps hollow_table mends summary);
use Test::More;
use TwoNodes qw(node_on_two_nodes preload set_home settle);

my ($cpu)    = kernel->allowed_cpus($$);
my $ONE_NODE = "taskset -c $cpu";
my $ON       = qr/ALTER SYSTEM SET numa_placement.transparent_huge_pages = on;/;

sub psql ( $node, @arguments ) {
    my ( $output, $errors ) = run_command( [ qw(psql -Xq), @arguments, $node->connstr('postgres') ] );
    is( $errors, '', "psql $arguments[0] has no complaint" );
    note $output;
    cmp_ok( max( map { length } grep { /\|/ } split /\n/, $output ), '<=', 100, '... and fits' );
    return $output;
}

sub first_look ($node) { return psql( $node, '-c', 'SELECT * FROM numa_placement_summary' ) }

sub add_table ( $node, $mb ) {
    $node->sql('CREATE EXTENSION pg_prewarm; CREATE TABLE t (i integer)');
    return hollow_table( $node, 't', $mb );
}

# The kilobytes of page tables that a new session needs to read the table from the pool.
sub page_tables ($node) {
    $node->sql(q{SELECT pg_prewarm('t')});
    my $session = $node->session( options => '-c max_parallel_workers_per_gather=0' );
    my $size    = sub { kernel->process_status( $session->pid )->{VmPTE} =~ s/\D//gr };
    my $before  = $size->();
    $session->sql('SELECT count(*) FROM t');
    return $size->() - $before;
}

sub reads_as_healthy ($node) {
    my $reports = join "\n", first_look($node), psql( $node, '-f', checkout() . '/monitoring/report.sql' ),
      $node->sql('SELECT reason_code, reason FROM numa_huge_page_status()');
    unlike( $reports, qr/fell back|too_few|failed|partial|warning/i, 'no report speaks of a fault' );
    is( summary($node)->{next}, 'ok: nothing needs doing', 'and there is nothing to do' );
    return;
}

my $node = new_node( stock => 1, extension => 1, prefix => $ONE_NODE );
plan skip_all => 'this machine has reserved huge pages, or makes transparent ones by itself'
  if $node->sql(<<~'SQL') eq 't';
    SELECT transparent OR EXISTS (SELECT FROM numa_huge_page_pools WHERE total_pages > 0)
    FROM numa_huge_page_status()
    SQL

subtest 'a small server with the defaults' => sub {
    like( summary($node)->{next}, qr/^ok: .*would not help/, 'has nothing to gain' );
    $node->restart_with( shared_preload_libraries => 'numa_placement' );
    reads_as_healthy($node);
    $node->restart_with( huge_pages => 'try' );
    like( $node->sql('SELECT reason FROM numa_huge_page_status()'),
        qr/fell back|offers no/, 'the control: whoever asks for huge pages hears that there are none' );
};

subtest 'a pool of 4 GB with huge_pages = off' => sub {
    $node->restart_with( huge_pages => undef, shared_buffers => '4GB' );
    plan skip_all => 'this machine cannot make transparent huge pages'
      if summary($node)->{'huge pages'} !~ /^active/;
    reads_as_healthy($node);

    add_table( $node, 256 );
    my @gain = (
        on   => $node,
        gain => 'a session needs less than half the page tables',
        seen => sub { page_tables($node) < 256 }
    );

    $node->restart_with( huge_pages => 'off', shared_preload_libraries => '' );
    like( first_look($node), qr/huge pages +\| possible/, 'without preloading, the summary has the gain' );
    like( summary($node)->{'page tables'}, qr/^possible: up to 8192 kB to save/, '... and its size' );
    like(
        psql( $node, '-f', checkout() . '/monitoring/report.sql' ),
        qr/\A +topic .* possible .*$ON/s,
        'the report begins with it, and has the lines to paste'
    );
    mends(
        not_preloaded => qr/would put the 4096 MB of buffers on transparent huge pages/,
        by            => sub ($) {
            my ($lines) = summary($node)->{hints} =~ /^((?:ALTER|SET) .*;)\n\d\. Restart/ms;
            $node->safe_psql( 'postgres', $lines );
            $node->restart_with;
        },
        @gain
    );
    my $summary = summary($node);
    like( $summary->{'huge pages'}, qr/^active: (?:[5-9]\d|100)% of the pool's [23]\d\d MB/, 'that is measured' );
    my ($saved) = $summary->{'page tables'} =~ /up to (\d+) kB saved/;
    cmp_ok( abs( $saved - 512 ), '<', 256, '... and so is the saving' );
    first_look($node);

    $node->sql('ALTER SYSTEM RESET numa_placement.transparent_huge_pages');
    for my $connections ( 300, 100 ) {
        $node->restart_with( max_connections => $connections );
        like( advice($node)->{large_page_tables}{hint},
            qr/\A$ON/, "preloaded and with $connections connections, the hint is the same setting" );
    }
    like(
        $node->sql('SELECT reason_code, reason, hint FROM numa_placement_status'),
        qr/^not_requested\|.*huge_pages is off\|.*transparent_huge_pages = on/,
        'and the status does not blame the single node'
    );
    mends(
        large_page_tables => qr/needs 8192 kB of page tables/,
        by => sub ($hint) { $node->safe_psql( 'postgres', $hint ); $node->restart_with },
        @gain
    );
};
$node->discard;

subtest 'a primary of 1 GB and a standby of 256 MB, on two make-believe nodes' => sub {
    my $primary = node_on_two_nodes( shared_preload_libraries => '', shared_buffers => '1GB' );
    my $standby = $primary->standby( prefix => preload(), settings => { shared_buffers => '256MB' } );
    like( first_look($standby), qr/balance +\| possible/, 'the summary works on a standby' );

    my @hints = map { advice($_)->{not_preloaded}{hint} } $standby, $primary;
    is_deeply( [ map { /max_worker_processes = (\d+)/ } @hints ], [ 11, 11 ], 'both add as many slots' );
    follow_steps( $standby, $hints[0] );
    follow_steps( $primary, $hints[1] );
    $primary->sql('CREATE TABLE later ()');
    ok( poll_until( 'it is replayed', sub { $standby->sql(q{SELECT to_regclass('later')}) } ),
        'and the standby still recovers' );
    like( summary($_)->{status}, qr/^active/, 'with the extension at work' ) for $standby, $primary;
    $_->discard for $standby, $primary;
};

subtest 'one large database, on two make-believe nodes' => sub {
    my $server = node_on_two_nodes(
        shared_buffers               => '128MB',
        parallel_setup_cost          => 0,
        'numa_placement.local_scans' => 'on'
    );
    add_table( $server, 40 );
    $server->sql(q{SELECT pg_prewarm('t')});
    like( summary($server)->{'local scans'}, qr/^active: nothing is counted/, 'no scan is made up' );
    $server->sql('SELECT count(*) FROM t');
    my ( $local, $all ) = split /\|/,
      $server->sql('SELECT sum(local_blocks), sum(local_blocks + remote_blocks) FROM numa_scan_stats');
    my $summary = summary($server);
    my ($share) = $summary->{'local scans'} =~ /^active: (\d+)% of $all blocks/;
    cmp_ok( abs( $share - 100 * $local / $all ), '<=', 1, 'the summary has the local blocks' );
    like( $summary->{balance}, qr/^active: 2 nodes hold (?:4\d% to )?5\d% each of the 4\d MB/, 'and the balance' );
    reads_as_healthy($server);

    set_home( $server, 'DATABASE postgres', 1 );
    settle($server);
    like( summary($server)->{homes}, qr/^active: (?:9\d|100)% of 4\d MB of buffers are at home/, 'and a home' );
    first_look($server);
};

done_testing;
