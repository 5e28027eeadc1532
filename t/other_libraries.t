# Every hook is chained, in any order of shared_preload_libraries.

use v5.36;
use NumaTest::Node;
use Test::More;

my $node = new_node(
    settings => {
        'numa_placement.buffers'     => 'striped',
        'numa_placement.pin_workers' => 'on',
        min_parallel_table_scan_size => 0,
        parallel_setup_cost          => 0,
        parallel_tuple_cost          => 0,
    }
);
$node->safe_psql( 'postgres',
    'CREATE EXTENSION pg_stat_statements; CREATE TABLE t AS SELECT generate_series(1, 9999) AS n' );

sub has_autoprewarm () {
    return scalar grep { /autoprewarm leader/ } values %{ kernel->children( $node->pid ) };
}

my @libraries = qw(numa_placement pg_prewarm pg_stat_statements);
for my $order (qw(012 021 102 120 201 210)) {
    my $list = join ',', @libraries[ split //, $order ];
    $node->restart_with( shared_preload_libraries => $list );
    $node->safe_psql( 'postgres', $_ )
      for 'SELECT pg_stat_statements_reset()', 'SELECT sum(n) FROM t', 'CHECKPOINT';

    # The time is taken in ExecutorRun, and CHECKPOINT is seen in ProcessUtility.
    is(
        $node->safe_psql( 'postgres',
            <<~'SQL' ), 2, "$list: pg_stat_statements sees both statements" );
        SELECT count(*) FROM pg_stat_statements
        WHERE query IN ('SELECT sum(n) FROM t', 'CHECKPOINT') AND total_exec_time > 0
        SQL
    is(
        $node->safe_psql( 'postgres',
            <<~'SQL' ), 'striped|t', 'buffers are placed and workers pinned' );
        SELECT buffers, (SELECT sum(workers_pinned) > 0 FROM numa_placement_stats)
        FROM numa_placement_status
        SQL
    ok( poll_until( 'autoprewarm runs', \&has_autoprewarm ), 'pg_prewarm has its worker' );
}
done_testing;
