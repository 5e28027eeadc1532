# Transparent huge pages lie on their planned nodes, come back when the kernel
# splits them, respect limits, and lose no byte whatever happens to them.

use v5.36;
use Errno ();
use NumaTest;
use NumaTest::Memory qw(distribution feature fill_pool total);
use NumaTest::Pool   qw(status warnings);
use Test::More;

my @NODES   = ( 0, 1 );
my $SETTING = 'numa_placement.transparent_huge_pages';
my $FAULTS  = '/var/tmp/faults';
my $SHMEM   = '/sys/kernel/mm/transparent_hugepage/shmem_enabled';

my $lab    = boot( nodes => scalar @NODES, swap => 512 );
my $cgroup = $lab->cgroup( 'db', 'memory.max' => 'max' );
$lab->run('mount -t debugfs debug /sys/kernel/debug');
my $server = $lab->server(
    scale        => 1,
    cgroup       => $cgroup,
    capabilities => ['sys_nice'],
    settings     => { shared_buffers => '128MB', max_connections => 20, $SETTING => 'on' }
);

sub state_is ( $expected, $name ) {
    return ok(
        poll_until( $name, sub { feature( $server, 'transparent_huge_pages' ) eq $expected } ),
        $name );
}

# By the kernel: {node => megabytes} of shared memory on transparent huge pages.
sub huge () {
    return {
        map {
            $_ => ( $lab->read_file("/sys/devices/system/node/node$_/meminfo") =~
                  /ShmemHugePages: +(\d+)/ )[0] / 1024
        } @NODES
    };
}

sub await_huge ($megabytes) {
    return poll_until( "$megabytes MB are huge", sub { total( huge() ) >= $megabytes } );
}

# All but the two ends of the pool.
sub fill () {
    fill_pool( $server, 128 );
    return await_huge(122);
}

sub restart (%settings) { return $server->restart( settings => \%settings ) }
sub split_all ()        { return $lab->write_file( '/sys/kernel/debug/split_huge_pages', 1 ) }

fill();
equal_shares_ok huge(), \@NODES, 3, 'the kernel has the huge pages in equal shares';
ok poll_until(
    'the report agrees',
    sub {
        # A buffer that lies across two huge pages counts for one of them.
        my $report = $server->pairs(
            'SELECT node, round(huge_buffers / 128.0) FROM numa_huge_page_distribution(0)');
        return !grep { $report->{$_} != huge()->{$_} } @NODES;
    }
  ),
  '... as the report says, to the megabyte';
is total( distribution( $server, 'misplaced_buffers' ) ), 0, '... and each is on its planned node';

$server->reload( 'numa_placement.weights' => '0:3,1:1' );
is $server->sql('SELECT pages_failed FROM numa_rebalance()'), 0, 'a rebalance moves them';
await_huge(122);
shares_ok huge(), { 0 => 75, 1 => 25 }, 4, '... to new weights';

subtest 'pgbench writes while pages are made, split, swapped and moved' => sub {
    $server->sql('CREATE EXTENSION amcheck');
    my $pgbench = $server->spawn_pgbench('-c 2 -T 600 -P 1');
    $pgbench->wait_for(qr/progress/);

    my $worker = $server->freeze_worker('filler');
    split_all();
    cmp_ok total( huge() ), '<', 30, 'the kernel has split them';
    cmp_ok $server->sql('SELECT sum(huge_buffers) / 128 FROM numa_huge_page_distribution(1024)'),
      '<', 30, '... which the report sees';
    $lab->signal( 'CONT', $worker );
    ok await_huge(122), '... and they are made whole again';

    $lab->signal( 'TERM', $worker );
    $lab->run("echo 400M > $cgroup/memory.reclaim || true");    # it fails short of that
    cmp_ok $lab->read_file("$cgroup/memory.swap.current"), '>', 2**25, 'much is swapped out';
    $server->reload( 'numa_placement.weights' => '0:1,1:3' );
    cmp_ok $server->sql('SELECT pages_moved FROM numa_rebalance()'), '>', 0, 'the rest is moved';
    $lab->run('exec swapoff /dev/vda');
    ok await_huge(122), 'a new worker makes them all again';

    like $pgbench->signal('ALRM')->finish, qr/failed transactions: 0 /, 'no transaction has failed';
    ok $server->balanced, 'the balances agree';

    $pgbench = $server->spawn_pgbench('-c 2 -T 600 -P 1');
    $pgbench->wait_for(qr/progress/);
    split_all();
    $server->crash( $server->worker('filler') );
    $pgbench->status;
    ok $server->balanced, '... also after the worker was killed';
    fill();
    cmp_ok total( huge() ), '<=', 128, 'the new segment has huge pages, and the old one is gone';

    is $server->run('pg_amcheck --heapallindexed -t "pgbench*" postgres'), '',
      'pg_amcheck is clean';
    $server->stop;
    like $server->run('pg_checksums'), qr/Bad checksums: +0$/m, 'so are the checksums';
};

# The kernel's own interleaving would start every huge page on the same node.
$lab->write_file( '/proc/sys/vm/overcommit_memory', 2 );
restart(
    'numa_placement.weights'  => undef,
    'numa_placement.buffers'  => 'interleave',
    'numa_placement.prefault' => 'on'
);
await_huge(122);
equal_shares_ok huge(), \@NODES, 3, 'interleaved and prefaulted, under strict overcommit';
$lab->write_file( '/proc/sys/vm/overcommit_memory', 0 );

restart( 'numa_placement.buffers' => 'off', 'numa_placement.prefault' => undef );
my $filler = poll_until( 'the worker runs', sub { $server->worker('filler') } );
$lab->run("exec taskset -pc 0 $filler");
fill_pool( $server, 64, $server->session_on(1) );
await_huge(56);
cmp_ok share( huge(), 1 ), '>', 85, 'a pool without a plan stays where it was first touched';
$server->reload( 'numa_placement.process_memory' => 'interleave' );
state_is 'failed|not_possible', '... and is left alone if that interleaves it';
$server->restart(
    prefix   => 'numactl --cpunodebind=0 --interleave=all',
    settings => { 'numa_placement.buffers' => undef, 'numa_placement.process_memory' => undef }
);
state_is 'failed|not_possible', '... or if numactl does, on a server that uses one node';

# The worker wants 64 MB to spare, and a step's worth.
$server->stop;
$lab->cgroup( 'db', 'memory.max' => $lab->read_file("$cgroup/memory.current") + 160 * 2**20 );
$lab->run("exec mkdir -m 777 $FAULTS");
$server->restart(
    prefix   => undef,
    setup    => "export FAULTS=$FAULTS LD_PRELOAD=" . program( 'fail_call', qw(-shared -fPIC) ),
    settings => { shared_buffers => '256MB' }
);
fill_pool( $server, 96 );
state_is 'active|memory_short', 'near a limit on memory, the worker holds back';
like $lab->read_file("$cgroup/memory.events"), qr/^max 0$/m, '... before the kernel has to act';
$lab->cgroup( 'db', 'memory.max' => 'max' );
await_huge(100);
state_is 'active|ok', '... and goes on when there is room';

# Failing here stands for a node that has no free huge page, even after compaction.
$lab->write_file( "$FAULTS/order", '1 collapse 0 ' . Errno::ENOMEM );
split_all();
state_is 'active|memory_fragmented', 'it notices that there are no huge pages to be had';
$lab->write_file( "$FAULTS/order", '' );
await_huge(90);
state_is 'active|ok', '... and tries again later';

$lab->write_file( $SHMEM, 'deny' );
state_is 'failed|transparent_denied', 'it notices when the kernel is told to deny them';
restart( $SETTING => 'auto', shared_buffers => '1GB' );
is join( ' ', feature( $server, 'transparent_huge_pages' ), status($server), warnings($server) ),
  'inactive|transparent_denied active|ok', '... which under auto is no warning';

$lab->write_file( $SHMEM, 'always' );
restart();
is feature( $server, 'transparent_huge_pages' ), 'inactive|not_needed',
  'a kernel that gives them by itself is left to it';

$server->stop;
$lab->write_file( $SHMEM, 'never' );
$lab->set_huge_pages( [ 40, 40 ] );
restart( $SETTING => 'on', shared_buffers => '128MB' );
is feature( $server, 'transparent_huge_pages' ), 'inactive|not_needed',
  'so is a server with reserved ones';
ok !$server->await_workers->worker('filler'), '... which spends no worker slot on a filler';
is $server->sql('SELECT bool_and(huge_buffers = resident_buffers) FROM numa_huge_page_distribution()'),
  't', '... and the report counts them too';

done_testing;
