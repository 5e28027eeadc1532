# numa_rebalance() brings the pool to new weights while pgbench writes.
use v5.36;
use NumaTest;
use NumaTest::Pool qw(fill_pool kernel_pages status);
use Test::More;

my $lab    = boot( nodes => 2 );
my $server = $lab->server(
    scale        => 8,
    capabilities => ['sys_nice'],
    settings     => { shared_buffers => '128MB', max_connections => 20 }
);

sub resident () {
    return $server->pairs('SELECT node, resident_buffers FROM numa_buffer_distribution(4096)');
}

for my $huge (qw(off on)) {
    if ( $huge eq 'on' ) {
        $lab->set_huge_pages( [ 80, 80 ] );
        $server->restart( settings => { huge_pages => 'on', 'numa_placement.weights' => 'auto' } );
    }
    fill_pool($server);
    equal_shares_ok resident(), [ 0, 1 ], 2, "huge pages $huge: equal shares at first";

    my $pgbench = $server->spawn_pgbench('-c 2 -T 600 -P 1');
    $pgbench->wait_for(qr/progress/);
    $server->reload( 'numa_placement.weights' => '0:3,1:1' );
    my $result = $server->row('SELECT * FROM numa_rebalance()');
    cmp_ok $result->{pages_moved}, '>', 0, '... pages are moved';
    shares_ok resident(), { 0 => 75, 1 => 25 }, 2, '... to the new weights';
    ok $pgbench->running, '... while pgbench is at work';

    # That is how pgbench learns that its time is up.
    like $pgbench->signal('ALRM')->finish, qr/failed transactions: 0 /,
      '... and no transaction fails';
    ok $server->balanced, '... or is lost';
    shares_ok kernel_pages($server), { 0 => 75, 1 => 25 }, 5, '... as the kernel confirms';
    like status($server), qr/^active/, '... and the status is active';
}

# No huge page can be moved while a process that maps the segment starts or ends.
my $churn = $server->spawn_pgbench('-C -S -c 4 -j 4 -T 600');
my @failed;
for my $weights ( ( '0:0', '1:0' ) x 3 ) {
    $server->reload( 'numa_placement.weights' => $weights );
    push @failed, $server->sql('SELECT pages_failed FROM numa_rebalance()');
}
is "@failed", '0 0 0 0 0 0', 'connections that come and go keep no huge page from moving';
$churn->signal('ALRM')->finish;

$server->restart( settings => { huge_pages => 'off', 'numa_placement.weights' => 'auto' } );
my $holder = fill_pool($server);
$server->reload( 'numa_placement.weights' => '0:0' );

my $mover = $server->session->start('SELECT numa_rebalance()');
my $view  = 'SELECT pid FROM numa_rebalance_progress WHERE done_size BETWEEN 1 AND total_size';
is poll_until( 'there is progress', sub { $server->sql($view) }, 20 ), $mover->pid,
  'another session sees the progress';
$mover->cancel;
like $mover->result_error, qr/canceling/, 'a rebalance can be cancelled';
is $server->sql('SELECT count(*) FROM numa_rebalance_progress'), 0, '... and is then gone';

$server->restart( capabilities => [], settings => { 'numa_placement.weights' => 'auto' } );
fill_pool($server)->disconnect;
$server->reload( 'numa_placement.weights' => '0:3,1:1' );
my $result = $server->row('SELECT * FROM numa_rebalance()');
ok $result->{pages_moved} > 1000 && $result->{pages_failed} > 0,
  'without the capability, the pages that no other process has mapped are moved';
like $result->{reason}, qr/CAP_SYS_NICE/, '... and the reason says what is needed';

done_testing;
