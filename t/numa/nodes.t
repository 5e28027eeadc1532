# A list of nodes keeps a server's processes and all its memory there.

use v5.36;
use List::Util qw(uniq);
use NumaTest;
use NumaTest::Memory qw(fill_pool stripes_ok);
use Test::More;

my $lab    = boot( nodes => 4 );
my $server = $lab->server( settings => { 'numa_placement.nodes' => '2' } );

# The different CPU masks among all the server's processes.
sub masks () {
    $server->sql('SELECT 1');
    return [ uniq $server->map_processes( sub ($pid) { join ',', $lab->allowed_cpus($pid) } ) ];
}

sub mask_of (@nodes) { return [ join ',', $lab->node_cpus(@nodes) ] }

sub confined_ok ($name) {
    is_deeply( masks(), mask_of(2), "$name: every process is on the node's CPUs" );
    fill_pool( $server, 16 );
    my $pid = $server->sql('SELECT pg_backend_pid()');
    return shares_ok( $lab->segment_pages($pid), { 2 => 100 }, 0, "$name: so is shared memory" );
}

confined_ok('at start');
is( $server->sql('SELECT state, nodes FROM numa_placement_status'), 'active|{2}', 'the status' );

my $pid =
  $server->sql( q{SET work_mem = '128MB'; BEGIN;}
      . 'DECLARE sorted CURSOR FOR SELECT generate_series(1, 1000000) ORDER BY 1; FETCH sorted;'
      . 'SELECT pg_backend_pid()' );
my $private = $lab->private_pages($pid);
cmp_ok( $private->{2},        '>', 4096, 'a sort takes over 16 MB there' );
cmp_ok( share( $private, 2 ), '>', 90,   'and little elsewhere' );

$server->crash;
confined_ok('after a crash');

$server->restart( settings => { 'numa_placement.nodes' => ' 3, 1 - 1, 9,' } );
is_deeply( masks(), mask_of( 1, 3 ), 'a list with gaps' );
is(
    $server->sql('SELECT state, reason_code, nodes FROM numa_placement_status'),
    'partial|unusable_nodes|{1,3}',
    'does without a node that is not there'
);
stripes_ok( $server, [ 1, 3 ], 'without node 0' );

$server->restart( settings => { 'numa_placement.nodes' => '0,3-1' } );
like( $server->sql('SELECT state, buffers, reason FROM numa_placement_status'),
    qr/^failed\|off\|.*"3-1"/, 'a wrong list places nothing, and the bad part is named' );
is_deeply( masks(), mask_of( 0 .. 3 ), 'nor does it confine' );

done_testing;
