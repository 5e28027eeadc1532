# Generated queries give the same rows with local scans as without, while others
# write, and on a pool that is smaller than the table.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

use IPC::Run    ();
use ScanQueries qw(comparison scan_seed scan_settings scan_tables writer_script);
use TwoNodes    qw(node_on_two_nodes);

my $ROWS    = 30_000;
my $QUERIES = $ENV{SCAN_QUERIES} // 100;

my $node = new_node( settings => { scan_settings(), shared_buffers => '6MB' } );
sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }
sql( join ";\n", scan_tables($ROWS) );
my $size = sql(q{SELECT pg_relation_size('wide')});
cmp_ok( $size, '>', 6 << 20, 'the table is larger than the pool' );

append_to_file( 'writer.sql', writer_script($ROWS) );
my $writer =
  IPC::Run::start( [ qw(pgbench -n -T 600 -R 100 -f writer.sql), $node->connstr('postgres') ],
    '>&', \my $writer_output );

srand scan_seed();
my $scanned = 'SELECT sum(local_blocks + outside_blocks) FROM numa_scan_stats';
my ( $blocks, $with_local_scans, $with_rows, @different ) = ( 0, 0, 0 );
for ( 1 .. $QUERIES ) {
    my $script = join ";\n", comparison(4);
    my ( $stock, $local, $blocks_now ) = split /\n/, sql("$script;\n$scanned");
    push @different, "$script\ngave $stock and $local" if $stock ne $local;
    $with_local_scans++ if $blocks_now > $blocks;
    $with_rows++        if $stock !~ /^0/;
    $blocks = $blocks_now;
}
is( scalar @different, 0, "$QUERIES queries agree, with SCAN_SEED=" . scan_seed() )
  or diag( $different[0] );
cmp_ok( $with_local_scans, '>', $QUERIES * 0.7, 'most had a local scan' );
cmp_ok( $with_rows,        '>', $QUERIES * 0.6, 'and gave rows' );
is( sql('SELECT sum(local_blocks) > 0 AND sum(outside_blocks) > 0 FROM numa_scan_stats'),
    't', 'blocks were found in the pool and outside it' );

$writer->pump_nb;
ok( $writer->pumpable, 'the writer ran throughout' ) or diag($writer_output);
cmp_ok( sql(q{SELECT pg_relation_size('wide')}), '>', $size, 'and extended the table' );
unlike( $node->log_text, qr/WARNING|ERROR|TRAP/, 'the log has no complaint' );
$writer->kill_kill;
$node->stop;

# A single process shows the order in which it was given the blocks, and the partitions.
subtest 'a scan that is only counted reads as a stock one does' => sub {
    $node = node_on_two_nodes( scan_settings(), max_parallel_workers => 0, shared_buffers => '32MB' );
    sql( join ";\n", scan_tables($ROWS) );
    for my $table (qw(wide parts)) {
        my ( %rows, %blocks );
        for my $mode (qw(off count on)) {
            sql('SELECT numa_placement_stats_reset()');
            $rows{$mode} =
              sql("SET numa_placement.local_scans = $mode; SELECT id FROM $table WHERE k + 0 < 90");
            $blocks{$mode} = sql('SELECT sum(local_blocks + remote_blocks) FROM numa_scan_stats');
        }
        ok( $rows{count} eq $rows{off}, "$table: the rows come in stock's order" );
        ok( $rows{on} ne $rows{off},    '... unlike those of a local scan' );
        is( $blocks{count}, $blocks{on}, '... which counts as many blocks' );
        cmp_ok( $blocks{count}, '>', 200, '... in the pool' );
    }
};
done_testing;
