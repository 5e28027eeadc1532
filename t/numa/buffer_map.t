# Local scans know where each buffer is, however it came to be there.
use v5.36;
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use Test::More;

my $lab    = boot( nodes => 2, mb => 512 );
my $server = $lab->server(
    capabilities => ['sys_nice'],
    settings     => {
        parallel_settings(),
        shared_buffers               => '64MB',
        max_parallel_workers         => 0,
        seq_page_cost                => 0,
        synchronize_seqscans         => 'off',
        'numa_placement.local_scans' => 'on',
    }
);
$lab->write_file( '/proc/sys/kernel/numa_balancing', 0 );
$server->sql($_) for split /;\n/, <<~'SQL';
    CREATE EXTENSION pg_prewarm;
    CREATE TABLE t (pad text) WITH (fillfactor = 10);
    INSERT INTO t SELECT repeat('x', 800) FROM generate_series(1, 2000);
    ANALYZE t
    SQL

# A process that scans alone on node 0 counts that node's blocks as local.
my $reader;

sub restart (%settings) {
    $server->restart( settings => \%settings );
    $reader = $server->session_on(0);
    return $reader->sql(q{SELECT pg_prewarm('t')});
}

sub by_scan () {
    $reader->sql('SELECT count(*) FROM t');
    return $reader->sql( q{SELECT format('local=%s remote=%s outside=%s',}
          . ' local_blocks, remote_blocks, outside_blocks) FROM numa_last_scans()' );
}

sub by_kernel () {
    my $buffers = $server->pairs(
        q{SELECT node, buffers FROM numa_relation_distribution('t', 0) WHERE fork = 'main'});
    return sprintf 'local=%d remote=%d outside=0', map { $buffers->{$_} // 0 } 0, 1;
}

sub move_pages ( $from, $to ) {
    return $lab->run( 'migratepages ' . $reader->pid . " $from $to" );
}

sub agree ( $name, $shape = qr/^local=\d{3,} remote=\d{3,} / ) {
    my $scanned = by_scan();
    is $scanned, by_kernel(), $name;
    return like $scanned, $shape, "... $scanned";
}

restart();
agree('stripes');

$server->reload( 'numa_placement.weights' => '0:3,1:1' );
$server->sql('SELECT numa_rebalance()');
agree( 'after a rebalance', qr/^local=1[4-6]\d\d / );

# Nothing tells the extension of this, so only its spot checks can find out.
my $before = by_kernel();
move_pages( 0, 1 );
isnt by_kernel(), $before, 'someone else moves the pages';
my $scans = 0;
$scans++ while $scans < 100 && by_scan() ne by_kernel();
cmp_ok $scans, '<', 100, "... and the scans find that out, in $scans";

restart( 'numa_placement.weights' => undef );
move_pages( 0, 1 );
agree( 'pages that are off plan before the first scan', qr/^local=\d{1,2} / );

restart( 'numa_placement.buffers' => 'interleave' );
agree('interleaved small pages');

restart( 'numa_placement.buffers' => undef, 'numa_placement.transparent_huge_pages' => 'on' );
poll_until 'the table is on transparent huge pages',
  sub { $server->sql('SELECT sum(huge_buffers) FROM numa_huge_page_distribution(0)') >= 1792 };
agree('transparent huge pages');

$lab->set_huge_pages( [ 50, 50 ] );
restart( 'numa_placement.transparent_huge_pages' => undef, huge_pages => 'on' );
agree('reserved huge pages');

$server->stop;
$lab->set_huge_pages( [ 3, 60 ] );
restart( 'numa_placement.weights' => 'equal' );
agree( '... that have overflowed from a node that ran out', qr/^local=[0-7]?\d{1,2} / );

$server->restart(
    prefix   => $lab->refuse( 'EPERM', qw(get_mempolicy move_pages) ),
    settings => { huge_pages => 'off', 'numa_placement.buffers' => 'interleave' }
);
$reader = $server->session_on(0);
$reader->sql(q{SELECT pg_prewarm('t')});
agree('where only numa_maps tells, and neighbouring pages differ');

$server->restart( prefix => $lab->refuse( 'EPERM', qw(get_mempolicy move_pages mremap) ) );
$reader = $server->session;
is by_scan(), '', 'if the kernel will not tell where pages are, scans are stock';
is $server->sql(
    q{SELECT state, reason_code FROM numa_placement_features WHERE feature = 'local_scans'}),
  'inactive|call_refused', '... and the feature says why';

done_testing;
