# Every fork() pays for the postmaster's mappings, so no setting may add many.

use v5.36;
use NumaTest;
use Test::More;

my $lab = boot( nodes => 2, mb => 1536 );
$lab->set_huge_pages( [ 300, 300 ] );
$lab->write_file( '/proc/sys/vm/overcommit_memory', 1 );
my $server = $lab->server( stock => 1, extension => 1 );
my $stock  = $lab->segment_mappings( $server->pid );

for my $case (
    [qw(off 4GB   striped    striped)], [qw(off 128MB interleave striped)],
    [qw(on  1GB   striped    striped)], [qw(on  512MB off        striped)],
    [qw(on  512MB interleave off)],
  )
{
    my ( $huge_pages, $pool, $buffers, $pgproc ) = @$case;
    $server->restart(
        settings => {
            shared_preload_libraries            => 'numa_placement',
            huge_pages                          => $huge_pages,
            shared_buffers                      => $pool,
            'numa_placement.buffers'            => $buffers,
            'numa_placement.pgproc'             => $pgproc,
            'numa_placement.pgproc_small_pages' => 'on',
            'numa_placement.weights'            => '0:9,1:8',
        }
    );
    is( $server->sql('SELECT buffers, pgproc FROM numa_placement_status'),
        "$buffers|$pgproc", "placed: @$case" );
    cmp_ok( scalar $lab->segment_mappings( $server->pid ),
        '<=', $stock + 8, 'with at most 8 more mappings than a stock server' );
}

done_testing;
