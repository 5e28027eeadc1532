# A standby is placed like a primary, and recovery_nodes pins its recovery.
use v5.36;
use NumaTest;
use Test::More;

my $lab     = boot( nodes => 4, mb => 512 );
my $primary = $lab->server( settings => { shared_buffers => '32MB' } );
my $standby = $primary->standby(
    settings => { 'numa_placement.recovery_nodes' => '2', wal_retrieve_retry_interval => 200 } );

sub run_on ( $nodes, $name, $except = 0 ) {
    return ok poll_until(
        $name,
        sub {
            2 == grep { $_ && $_ != $except && join( ',', $lab->allowed_nodes($_) ) eq $nodes }
              $standby->child(qr/startup/), $standby->child(qr/walreceiver/);
        },
        30
      ),
      $name;
}

run_on '2', 'the startup process and WAL receiver are on node 2';
is join( ',', $lab->allowed_nodes( $standby->child(qr/checkpointer/) ) ), '0,1,2,3',
  '... and no other';
is $standby->sql('SELECT backend_type FROM numa_backends WHERE pinned_node = 2 ORDER BY 1'),
  "startup\nwalreceiver", 'numa_backends shows them';

my $receiver = $standby->child(qr/walreceiver/);
$lab->signal( 'TERM', $receiver );
$standby->wait_for_log(qr/started streaming.*started streaming/s);
run_on '2', 'so is a WAL receiver that restarts', $receiver;

$standby->reload( 'numa_placement.recovery_nodes' => '0-1, 7' );
run_on '0,1', 'a reload moves them, to the nodes that exist';
like $standby->sql('SELECT state, reason FROM numa_placement_status'), qr/^partial.*nodes 7/,
  '... and the status names the other';
$standby->reload( 'numa_placement.recovery_nodes' => '' );
run_on '0,1,2,3', 'an empty list frees them';

$standby->reload( 'numa_placement.recovery_nodes' => '3' );
is $standby->sql('SELECT pg_promote()'), 't', 'the standby is promoted';
$standby->sql('CREATE TABLE filler AS SELECT generate_series(1, 60000)');
is $standby->sql(<<~'SQL'), 'active|0|4|0', '... and is placed, with nothing left pinned';
    SELECT (SELECT state FROM numa_placement_status), sum(misplaced_buffers), count(*),
        (SELECT count(pinned_nodes) FROM numa_backends WHERE backend_type <> 'startup')
    FROM numa_buffer_distribution(0) WHERE used_buffers > 0
    SQL

done_testing;
