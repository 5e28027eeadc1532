# The processes of a large scan spread over the nodes, and each reads its own node's buffers.
use v5.36;
use List::Util qw(max);
use NumaTest;
use NumaTest::Memory   qw(kernel_page_size);
use NumaTest::Parallel qw(parallel_settings);
use ScanQueries        qw(comparison scan_seed scan_tables writer_script);
use Test::More;

my $lab = boot( nodes => 4, cpus => 2, mb => 384 );
my $server =
  $lab->server( settings => { parallel_settings(), seq_page_cost => 0, shared_buffers => '96MB' } );
my $work = NumaTest::Parallel->new($server);

# A partition needs over four stripes, and a stripe has a page of 64-byte descriptors.
my $PART   = max( 750, 5 * kernel_page_size($server) / 64 );
my $BLOCKS = 3 * $PART - 50;

# A row to a block, and a pause for each, so that no process is faster than another.
$server->sql($_) for split /;\n/, <<~"SQL";
    CREATE FUNCTION paced(int) RETURNS boolean STABLE PARALLEL SAFE COST 1000
        SET search_path = public LANGUAGE sql AS 'SELECT hold(\$1) AND pg_sleep(0.001) IS NOT NULL';
    CREATE TABLE large (i int, pad text) WITH (fillfactor = 10, parallel_workers = 8);
    INSERT INTO large SELECT i, repeat('x', 800) FROM generate_series(1, $BLOCKS) i;
    CREATE TABLE split (LIKE large) PARTITION BY RANGE (i);
    CREATE TABLE split_1 PARTITION OF split FOR VALUES FROM (1) TO ($PART) WITH (fillfactor = 10);
    CREATE TABLE split_2 PARTITION OF split FOR VALUES FROM ($PART) TO (2 * $PART) WITH (fillfactor = 10);
    CREATE TABLE split_3 PARTITION OF split DEFAULT WITH (fillfactor = 10);
    INSERT INTO split TABLE large;
    CREATE TABLE lone WITH (parallel_workers = 0) AS TABLE large LIMIT 20;
    ANALYZE large, split, lone
    SQL

my $SCAN = 'SELECT count(*) FROM large WHERE paced(i)';

# By the kernel: the nodes that each process may run on, such as '0 1 2 3'.
sub places (@pids) {
    return join ' ', sort map { join ',', $lab->allowed_nodes($_) } @pids;
}

# Runs a scan of all those rows. Returns its places, and the percentage of local blocks.
sub run_scan ( $session, $workers, $sql = $SCAN ) {
    $server->sql('SELECT numa_placement_stats_reset()');
    my $places = places( $work->start( $session, $workers, $sql ) );
    is $work->finish($session), $BLOCKS, "$sql: the rows are right";
    my $blocks = $server->row(
        'SELECT sum(local_blocks) AS local, sum(remote_blocks) AS remote FROM numa_scan_stats');
    return $places, int( 100 * $blocks->{local} / ( $blocks->{local} + $blocks->{remote} || 1 ) );
}

sub places_by_auto ( $session, $workers, $sql ) {
    my $places = places(
        $work->with_steady_load( $session, sub { $work->start( $session, $workers, $sql ) } ) );
    $session->cancel->result_error;
    $work->open_gate;
    return $places;
}

sub local_tables ( $session, $sql ) {
    $session->sql($sql);
    return join ' ', split /\n/, $session->sql('SELECT relation::text FROM numa_last_scans() ORDER BY 1');
}

my $spread = $work->session( 3, pin_workers => 'spread' );
my ( $places, $local ) = run_scan( $spread, 3 );
is $places, '0 1 2 3', 'spread: four processes get a node each';
cmp_ok $local, '>', 75, "... and read their own buffers ($local%)";
is $server->sql('SELECT sum(workers_pinned), max(workers_pinned) FROM numa_placement_stats'),
  '3|1', '... and each worker is counted on its node';
is $server->sql('SELECT count(*) FROM numa_scan_stats WHERE local_blocks > 300'), 4,
  '... as are the blocks';
is places( $spread->pid ), '0,1,2,3', '... and then the leader is free';

my $PARTITIONS = 'SELECT count(*) FROM split WHERE paced(i)';
for my $case (
    [ 'over partitions', $PARTITIONS, qr/Parallel Append\n *->  Parallel Seq/ ],
    [
        'beside a table that only one process may read',
        'SELECT count(*) FROM (TABLE lone UNION ALL SELECT * FROM split WHERE i > 20) t WHERE paced(i)',
        qr/Parallel Append\n *->  Seq Scan on lone/
    ],
    [ 'in a partitionwise aggregate', $PARTITIONS, qr/Parallel Append\n *->  Partial Agg/, 'aggregate' ],
    [
        'in a partitionwise join',
        'SELECT count(*) FROM split a JOIN split b USING (i) WHERE paced(a.i) AND paced(b.i)',
        qr/Parallel Append\n.*->  Parallel Hash Join/s, 'join'
    ],
  )
{
    my ( $name, $sql, $plan, $partitionwise ) = @$case;
    $spread->sql("SET enable_partitionwise_$partitionwise = on") if $partitionwise;
    like $spread->sql("EXPLAIN (COSTS OFF) $sql"), $plan, "a plan $name";
    ( undef, $local ) = run_scan( $spread, 3, $sql );
    cmp_ok $local, '>=', 80, "... reads its own buffers too ($local%)";
}

( $places, $local ) = run_scan( $work->session( 3, pin_workers => 'on' ), 3 );
like $places, qr/^(\d) \1 \1 \1$/, 'on: they stay on one node';
cmp_ok abs( $local - 25 ), '<', 5, "... which serves the other nodes too ($local%)";

( $places, $local ) = run_scan( $work->session( 7, pin_workers => 'spread' ), 7 );
is $places, '0 0 1 1 2 2 3 3', 'eight processes are dealt two to a node';
cmp_ok $local, '>', 75, "... and share its queue ($local%)";

$spread->sql('SET max_parallel_maintenance_workers = 1');
like places( $work->start( $spread, 1, 'CREATE INDEX ix ON held (hold(i))' ) ), qr/^(\d) (?!\1)\d$/,
  'spread applies to CREATE INDEX too';
$work->finish($spread);
$spread->sql('DROP INDEX ix');

if ( pg_version() >= 18 ) {
    like $spread->sql('EXPLAIN ANALYZE SELECT count(*) FROM large'),
      qr/NUMA Nodes: 0-3 \(spread\)/, 'EXPLAIN shows the nodes of the group';
}

$work->hide_running_tasks;
my $auto = $work->session(1);
my ( $TOGETHER, $APART ) = ( qr/^(\d) \1$/, qr/^(\d) (?!\1)\d$/ );
is local_tables( $auto, 'SELECT count(*) FROM large' ), 'large', 'auto: a large table gets a local scan';
is local_tables( $auto, 'SELECT count(*) FROM split' ), 'split_1 split_2 split_3',
  '... and so do small partitions that are large together';
is local_tables( $auto, "SELECT count(*) FROM $_" ), '', "... but not $_" for qw(held split_1);
like places_by_auto( $auto, 1, $SCAN ),        $APART,    'auto spreads a large scan';
like places_by_auto( $auto, 1, $work->query ), $TOGETHER, '... but not a small one';
like places_by_auto( $auto, 1,
    'SELECT count(*) FROM large JOIN held USING (i) WHERE paced(large.i + held.i)' ),
  $APART, '... and a join to a small table';

# Each partition has one process, which goes from node to node.
my $whole = 'SELECT sum(n) FROM (SELECT count(*) n FROM split WHERE hold(i) GROUP BY i) g';
$server->sql("ALTER TABLE split_$_ SET (parallel_workers = 0)") for 1 .. 3;
$auto->sql('SET enable_partitionwise_aggregate = on; SET max_parallel_workers_per_gather = 2');
like $auto->sql("EXPLAIN $whole"), qr/Parallel Append.*Aggregate.*->  Seq Scan on split_1/s,
  'a plan aggregates whole partitions';
( undef, $local ) = $work->with_steady_load( $auto, sub { run_scan( $auto, 2, $whole ) } );
cmp_ok $local, '>=', 80, "... and three processes read them locally on four nodes ($local%)";
$auto->sql('RESET max_parallel_workers_per_gather');

$server->sql(q{UPDATE pg_class SET reltuples = 200000 WHERE relname = 'large'});
my $heavy = 'SELECT count(*) FROM large a JOIN large b USING (i) WHERE paced(a.i + b.i)';
$auto->sql('SET enable_mergejoin = off');
like $auto->sql("EXPLAIN $heavy"), qr/Parallel Hash Join/, 'a join has a large shared hash table';
like places_by_auto( $auto, 1, $heavy ), $TOGETHER,        '... which keeps its group together';
$auto->sql('SET numa_placement.local_scans = off');
like places_by_auto( $auto, 1, $SCAN ), $TOGETHER, 'so does a stock scan';
is $work->pinned, 0, 'nothing stays pinned';

# The guide's comparison, on two of the nodes. A scan keeps a table of up to a quarter of the pool.
$server->restart( settings =>
      { 'numa_placement.nodes' => '0-1', shared_buffers => max( 96, int( $BLOCKS / 30 ) ) . 'MB' } );
$server->sql('CREATE VIEW orders AS SELECT i AS amount FROM large WHERE paced(i)');
$server->sql('SELECT count(*) FROM large');
my ($example) =
  $lab->read_file( checkout() . '/docs/guide.md' ) =~ /^```sql\n(SET numa_placement.local_scans.*?)^```/ms;
my $user = $server->session;
my @percent;
for my $statement ( split /;.*\n/, $example ) {
    my $run = sub { $user->sql($statement) };
    my ($output) = $statement =~ /orders/ ? $work->with_steady_load( $user, $run ) : $run->();
    push @percent, int( 100 * $1 / ( $1 + $2 ) ) if $output =~ /^large\|(\d+)\|(\d+)\|0\|0$/;
    note $output if length $output;
}
is scalar @percent, 2, 'the guide compares two scans';
cmp_ok abs( $percent[0] - 50 ), '<', 10, "... of which the counted one is half local ($percent[0]%)";
cmp_ok $percent[1],             '>', 75, "... and the local one mostly ($percent[1]%)";

# On one node no block is ever taken from another node's queue.
my $ROWS = 4000;
$server->restart( settings => { shared_buffers => '1MB', 'numa_placement.nodes' => 'auto' } );
$server->sql($_) for scan_tables($ROWS);
$lab->write_file( '/var/tmp/writer.sql', writer_script($ROWS) );
my $writer = $server->spawn_pgbench('-T 600 -R 10 -f /var/tmp/writer.sql');
srand scan_seed();
my @different;

for ( 1 .. $ENV{SCAN_QUERIES} // 10 ) {
    my @script = comparison(3);
    my ( $stock, $ours ) = grep { length } map { $server->sql($_) } @script;
    push @different, join "\n", @script, $stock, $ours if $stock ne $ours;
}
is_deeply \@different, [], 'generated queries give the rows of stock scans';
ok $writer->running, '... beside a writer';
is $server->sql( 'SELECT sum(local_blocks) > 0, sum(remote_blocks) > 0, sum(outside_blocks) > 0'
      . ' FROM numa_scan_stats' ), 't|t|t', '... with blocks of every kind';

done_testing;
