# Parallel work on machines with tiny nodes, or nodes that lack CPUs or memory.
use v5.36;
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use Test::More;

my $lab  = boot( nodes => 8, cpus => 1, mb => 256, sockets => 2 );
my $work = NumaTest::Parallel->new( $lab->server( settings => { parallel_settings() } ) );
like $work->nodes_of_run( $work->session(1), 1 ), qr/^(?:[0-3],[0-3]|[4-7],[4-7])$/,
  'two processes are not stacked on one CPU';
like $work->nodes_of_run( $work->session(3), 3 ), qr/^(?:0,1,2,3|4,5,6,7)$/,
  'a group widens to its socket of four nodes';

$lab = boot( layout => '2:512 2:0 2:512 0:512' );
my $server =
  $lab->server( settings => { parallel_settings(), 'numa_placement.nodes' => 'all' } );
$work = NumaTest::Parallel->new($server);
my @sessions = map { $work->session( 1, pin_workers => 'on' ) } 1 .. 3;
is join( ' ', sort map { $work->nodes_of( $work->start( $_, 1 ) ) } @sessions ), '0 1 2',
  'groups run on the node without memory, and not on the one without CPUs';
is $work->finish($_), 1000, '... to the end' for @sessions;
is $server->sql('SELECT sum(failures) FROM numa_placement_stats'), 0, 'no pin failed';

done_testing;
