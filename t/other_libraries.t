# Every hook is chained, in any order of shared_preload_libraries.

use v5.36;
use NumaTest;
use Test::More;

my $server = host->server(
    settings => {
        'numa_placement.buffers'     => 'striped',
        'numa_placement.pin_workers' => 'on',
        min_parallel_table_scan_size => 0,
        parallel_setup_cost          => 0,
        parallel_tuple_cost          => 0,
    }
);
$server->sql(
    'CREATE EXTENSION pg_stat_statements; CREATE TABLE t AS SELECT generate_series(1, 9999) AS n');

sub has_autoprewarm () {
    return scalar grep { /autoprewarm leader/ } values %{ $server->children };
}

my @libraries = qw(numa_placement pg_prewarm pg_stat_statements);
for my $order (qw(012 021 102 120 201 210)) {
    my $list = join ',', @libraries[ split //, $order ];
    $server->restart( settings => { shared_preload_libraries => $list } );
    $server->sql($_) for 'SELECT pg_stat_statements_reset()', 'SELECT sum(n) FROM t', 'CHECKPOINT';

    # The time is taken in ExecutorRun, and CHECKPOINT is seen in ProcessUtility.
    is( $server->sql(<<~'SQL'), 2, "$list: pg_stat_statements sees both statements" );
        SELECT count(*) FROM pg_stat_statements
        WHERE query IN ('SELECT sum(n) FROM t', 'CHECKPOINT') AND total_exec_time > 0
        SQL
    is( $server->sql(<<~'SQL'), 'striped|t', 'buffers are placed and workers pinned' );
        SELECT buffers, (SELECT sum(workers_pinned) > 0 FROM numa_placement_stats)
        FROM numa_placement_status
        SQL
    ok( poll_until( 'autoprewarm runs', \&has_autoprewarm ), 'pg_prewarm has its worker' );
}
done_testing;
