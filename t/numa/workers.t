# Workers that are missing or stuck show in the status and are asked for again, and
# planning anew can be cancelled.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(await_prefault distribution feature fill_pool);
use Test::More;

my $lab    = boot( nodes => 2 );
my $cgroup = $lab->cgroup( 'db', 'pids.max' => 'max' );
my $server = $lab->server(
    cgroup   => $cgroup,
    prefix   => 'taskset -c 0',
    settings => { shared_buffers => '128MB' }
);

sub allow_forks () { return $lab->cgroup( 'db', 'pids.max' => 'max' ) }

# reload() would need a new connection.
sub set_without_forks ( $name, $value ) {
    $server->sql("ALTER SYSTEM SET numa_placement.$name = '$value'");
    $lab->cgroup( 'db', 'pids.max' => 0 );
    $server->sql('SELECT pg_reload_conf()');
    return poll_until( 'it is set', sub { $server->sql("SHOW numa_placement.$name") eq $value } );
}

# A worker is waited for 10 seconds.
sub overdue_ok ( $feature, $name ) {
    $server->wait_for_log(qr/could not fork.*worker process/);
    return ok poll_until( $name, sub { feature( $server, $feature ) eq 'failed|worker_not_started' } ),
      $name;
}

# On one node, it takes a setting to want a monitor, and a session to launch it.
set_without_forks( recovery_nodes => '0' );
overdue_ok 'monitor', 'the status tells of a monitor that could not be forked';
allow_forks();
$server->session->sql('SELECT');
ok poll_until( 'it runs', sub { $server->child(qr/monitor/) } ), '... and the next session gets one';

# Its pid, once it has signed in.
sub sleeping_monitor () {
    my $pid = poll_until( 'the monitor runs', sub { $server->child(qr/monitor/) } );
    poll_until( 'it sleeps', sub { $lab->read_file("/proc/$pid/wchan") =~ /poll/ } );
    return $pid;
}

sub end_monitor () {
    $lab->signal( 'TERM', sleeping_monitor() );
    return poll_until( 'the monitor has gone', sub { !$server->child(qr/monitor/) } );
}

end_monitor();
is feature( $server, $_ ), 'failed|worker_not_started', "$_ fails once the monitor has exited"
  for qw(monitor recovery_nodes);
$server->session->sql('SELECT');
is feature( $server, 'monitor' ), 'active|ok', '... until the next session';

# The delay is our chance to stop prefault, so that it has to be launched again.
$server->restart(
    prefix   => undef,
    settings => {
        'numa_placement.prefault'       => 'on',
        post_auth_delay                 => 2,
        max_worker_processes            => 2,
        max_logical_replication_workers => 0
    }
);
my $worker = poll_until( 'prefault starts', sub { $server->worker('filler') } );
$lab->signal( 'STOP', $worker );
$server->reload( 'numa_placement.enabled' => 'off', post_auth_delay => undef );
$server->wait_for_log(qr/switched off/);
$lab->signal( 'CONT', $worker );

# Its slot is free only once the postmaster has reaped it.
poll_until( 'prefault ends', sub { !defined $lab->try_read_file("/proc/$worker/stat") } );

my $rival = $server->session;
$rival->sql( 'SET ' . ( pg_version() >= 16 ? 'debug_parallel_query' : 'force_parallel_mode' ) . ' = on' );
$rival->start('SELECT pg_sleep(600)');
poll_until( 'a query has the last slot', sub { $server->child(qr/parallel worker/) } );
set_without_forks( enabled => 'on' );
ok poll_until( 'it is refused', sub { feature( $server, 'prefault' ) eq 'failed|no_worker_slot' } ),
  'the status tells that prefault has no slot';
$lab->signal( 'INT', $rival->pid );
$rival->result_error;
$server->sql('SELECT pg_reload_conf()');
overdue_ok 'prefault', '... and, once there is one, that it could not be forked';
allow_forks();
await_prefault( $server->reload );
ok poll_until( 'it is done', sub { feature( $server, 'prefault' ) eq 'active|ok' } ),
  '... which is tried again, and finishes';

# With the monitor stopped, a session plans anew, and each of its policies takes long.
$server->restart( settings => { 'numa_placement.prefault' => undef } );
my ( $follower, $waiter ) = map { $server->session } 1 .. 2;
sleeping_monitor();
$lab->run(q{exec date -s '60 seconds'});
is feature( $server, 'monitor' ), 'active|ok', 'a leap of the clock is not taken for silence';
$server->freeze_worker('monitor');
poll_until( 'it is late', sub { feature( $server, 'monitor' ) ne 'active|ok' } );
is feature( $server, 'monitor' ), 'failed|worker_stalled', 'a monitor that is stopped fails';
unlike feature( $server, 'pin_workers' ), qr/^active/, '... and what depends on it is not active';
my ($remedy) = $server->sql('SELECT hint FROM numa_placement_status') =~ /"(kill .*?)"/;
$server->reload( 'numa_placement.weights' => '0:3,1:1' );
my $brake = $lab->spawn(
    'exec strace -e trace=mbind -e inject=mbind:delay_exit=100000 -p ' . $follower->pid );
$brake->wait_for(qr/attached/);
$follower->start('SELECT numa_rebalance()');
$brake->wait_for(qr/mbind/);

$waiter->sql('SET statement_timeout = 500');
like $waiter->error('SELECT numa_rebalance()'), qr/statement timeout/,
  'waiting for another session to plan anew can be cancelled';
like $follower->cancel->result_error, qr/canceling/, 'so can planning anew';
unlike $server->log_text, qr/planned anew/, '... before it is done';
$brake->signal('TERM')->status;

# The policies that were set so far belong to a plan that is no longer wanted.
$server->reload( 'numa_placement.weights' => undef );
$lab->run($remedy);
$server->wait_for_log(qr/planned anew/);
is feature( $server, 'monitor' ), 'active|ok', 'the hint sets the monitor going';
fill_pool( $server, 128 );
equal_shares_ok distribution( $server, 'resident_buffers' ), [ 0, 1 ], 1,
  'the monitor finishes the work';

end_monitor();
is feature( $server, 'monitor' ), 'failed|worker_not_started', 'one that was there from the start exits';

# The postmaster goes by the wall clock.
$lab->run(q{exec date -s '11 seconds'});
$server->reload;
ok poll_until( 'it is back', sub { feature( $server, 'monitor' ) eq 'active|ok' } ),
  '... and the server starts another';

done_testing;
