# Without shared_preload_libraries the extension installs, and the reports work that
# need none of its shared state. Each other function says what to add.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use Reports                 qw(report_queries);
use Test::More;

my $WORKS = qr/_distribution|_advice|_summary|numa_(?:nodes|kernel_status|databases|backend|huge_page)/;
my $HINT  = qr/HINT:  Add numa_placement to shared_preload_libraries/;

my $node = new_node( stock => 1, settings => { shared_buffers => '64MB' } );
sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

is( $node->error(q{CREATE EXTENSION numa_placement; LOAD 'numa_placement'}), '', 'it installs' );

my @queries = report_queries( $node, 0 );
my @reports = grep { /$WORKS/ } @queries;
my $all     = join ";\n", @reports;
is( $node->error($_), '', "works: $_" ) for @reports;
my @commands = map { "SELECT numa_$_()" } qw(rebalance placement_stats_reset);
like( $node->error($_), $HINT, "explains: $_" ) for @commands, grep { !/$WORKS/ } @queries;

is( sql(<<~'SQL'), '0|0|0', 'what needs a plan is NULL' );
    SELECT (SELECT count(planned_buffers) + count(misplaced_buffers) FROM numa_buffer_distribution()),
        (SELECT count(planned_pages) FROM numa_huge_page_pools),
        (SELECT count(pinned_nodes) + count(pinned_node) FROM numa_backends)
    SQL

subtest 'looking changes nothing' => sub {
    my $session = $node->background_psql('postgres');
    my $pid     = $session->query_safe('SELECT pg_backend_pid()');
    my $state   = sub {
        my %policies = map { $_ => 1 } slurp_file("/proc/$pid/numa_maps") =~ /^\w+ (\S+)/mg;
        return [ sort( keys %policies ), slurp_file("/proc/$pid/status") =~ /^(Cpus_allowed:.*)/m ];
    };
    my $before = $state->();
    $session->query_safe($all) for 1, 2;
    is_deeply( $state->(), $before, 'not a policy or the mask' );

    # Had the reports touched the pool, all of it would be resident by now.
    my $resident = $session->query_safe(
        'SELECT coalesce(sum(resident_buffers), 0) FROM numa_buffer_distribution(0)');
    cmp_ok( $resident, '<', 8192 / 2, 'and the empty part of the pool stays unallocated' );
    $session->quit;
};

subtest 'settings that were meant for a preloaded library' => sub {
    my $facts = 'SELECT node, used, allowed_cpus FROM numa_nodes;'
      . ' SELECT allowed_cpus, pinned_nodes FROM numa_backends WHERE pid = pg_backend_pid()';
    my $expected = sql($facts);
    sql(<<~'SQL');
        CREATE ROLE tuned LOGIN SUPERUSER;
        CREATE TABLE wide AS SELECT generate_series(1, 1000) i;
        ALTER ROLE tuned SET numa_placement.pin_backends = on;
        ALTER ROLE tuned SET numa_placement.home_nodes = '0';
        ALTER ROLE tuned SET numa_placement.nodes = '63';
        ALTER ROLE tuned SET numa_placement.misspelt = 1;
        ALTER ROLE tuned IN DATABASE postgres SET numa_placement.local_scans = 'nonsense';
        ALTER ROLE tuned IN DATABASE postgres SET numa_placement.weights = ':';
        SQL
    my @result = $node->psql( 'postgres', <<~"SQL", $node->as('tuned') );
        $facts;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
        SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off;
        SELECT count(*) FROM wide; SHOW numa_placement.local_scans
        SQL
    is_deeply(
        \@result,
        [ 0, "$expected\n1000\nnonsense", '' ],
        'are kept, and have no effect, in parallel workers either'
    );
};

subtest 'a seccomp filter' => sub {
    my @calls = qw(mbind get_mempolicy set_mempolicy move_pages mincore mremap madvise mlock
      sched_setaffinity);

    # libnuma may call set_mempolicy as it loads.
    for my $case ( [ KILL => @calls ], [ KILL => 'set_mempolicy' ], [ EPERM => @calls ] ) {
        my ( $action, @refused ) = @$case;
        $node->stop;
        $node->start_under( refuse(@$case) );
        is( $node->error($all), '', "$action on @refused: all reports run" );
        is( sql("SELECT refused_calls @> '{@{[ join ',', @refused ]}}' FROM numa_kernel_status"),
            't', 'and name the calls' );
        unlike( $node->log_text, qr/WARNING|terminat|exited with/, 'and the postmaster sees nothing' );
    }
    is( sql('SELECT count(node), sum(buffers) > 0 FROM numa_database_distribution()'),
        '0|t', 'buffers that cannot be located are counted without a node' );

    my $session = $node->background_psql('postgres');
    my $pid     = $session->query_safe('SELECT pg_backend_pid()');
    my $probed  = q{SELECT 'getcpu' <> ALL (refused_calls) FROM numa_kernel_status};
    my ($limit) = slurp_file("/proc/$pid/limits") =~ /^Max processes +(\w+)/m;
    system_or_bail( 'prlimit', "--pid=$pid", '--nproc=0:' );
    is( $session->query_safe($probed), 'f', 'a backend that cannot fork risks no call' );
    system_or_bail( 'prlimit', "--pid=$pid", "--nproc=$limit:" );
    is( $session->query_safe($probed), 't', 'and tries again for its next report' );
    $session->quit;
};

is( $node->error('DROP EXTENSION numa_placement'), '', 'it can be dropped' );
unlike( slurp_file( $node->logfile ), qr/WARNING|terminated/, 'nothing else is amiss' );
done_testing;
