# Pages of 1 GB beside those of 2 MB, and transparent huge pages.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(buffer_nodes distribution feature fill_pool kernel_page_size tally total);
use Test::More;

my @NODES = ( 0, 1 );

# A node must be this large to have an aligned gigabyte to spare.
my $lab = boot( nodes => 2, mb => 2560, kernel_args => 'hugepagesz=1G hugepages=2' );
$lab->set_huge_pages( [ 50, 50 ] );
my $server = $lab->server(
    settings => {
        shared_buffers                      => '1100MB',
        huge_pages                          => 'on',
        huge_page_size                      => '1GB',
        'numa_placement.pgproc_small_pages' => 'on'
    }
);

sub size_ok ($size) {
    is( kernel_page_size($server), $size, "the segment has pages of $size bytes" );
    is( $server->sql('SELECT in_use, page_size FROM numa_huge_page_status()'),
        "t|$size", 'that size is reported' );
    return is(
        $server->sql('SELECT node, page_size FROM numa_huge_page_pools WHERE planned_pages > 0'),
        "0|$size\n1|$size", 'and planned for' );
}

size_ok( 2**30 );
is( feature( $server, 'buffers' ), 'active|ok', 'the pool is placed' );
is_deeply( $lab->free_huge_pages( 2**20 ), { 0 => 0,  1 => 0 },  'each node gave a page' );
is_deeply( $lab->free_huge_pages,          { 0 => 50, 1 => 50 }, 'and none of the other size' );
fill_pool( $server, 8 );
my $resident = distribution( $server, 'resident_buffers' );
is_deeply( [ grep { $resident->{$_} } sort keys %$resident ], \@NODES, 'both hold buffers' );
is( total($resident), 1100 * 128, 'all of which are found' );
is(
    feature( $server, 'pgproc_small_pages' ),
    'failed|shares_page_with_buffers',
    'a page that holds buffers is not swapped for small ones'
);

$server->restart( settings => { shared_buffers => '128MB', huge_page_size => '2MB' } );
size_ok( 2**21 );

$lab->write_file( '/sys/kernel/mm/transparent_hugepage/shmem_enabled', 'always' );
$server->restart(
    settings => { shared_buffers => '512MB', huge_pages => 'off', huge_page_size => undef } );
fill_pool( $server, 128 );
my ($kilobytes) = $lab->read_file('/proc/meminfo') =~ /^ShmemHugePages: *(\d+)/m;
cmp_ok( $kilobytes, '>=', 128 * 1024, 'the kernel uses transparent huge pages' );
is( $server->sql('SELECT in_use, transparent FROM numa_huge_page_status()'),
    'f|t', 'they are reported as such' );
my $used = distribution( $server, 'used_buffers' );
equal_shares_ok( $used,                                          \@NODES, 2, 'shares still hold' );
equal_shares_ok( tally( buffer_nodes( $server, total($used) ) ), \@NODES, 2, 'the kernel agrees' );
equal_shares_ok( $server->pairs('SELECT node, slots FROM numa_pgproc_distribution()'),
    \@NODES, 5, 'and PGPROC can be taken off them' );

# Detaching a System V segment does not unmap what was put in its midst.
sub locked_memory () { return $lab->process_status( $server->pid )->{VmLck} }
$server->restart( settings => { shared_memory_type => 'sysv' } );
is( feature( $server, 'pgproc_small_pages' ), 'active|ok', 'also in a System V segment' );
my $locked = locked_memory();
is( feature( $server->crash, 'pgproc_small_pages' ), 'active|ok', 'and after a crash' );
is( locked_memory(), $locked, 'which leaves no locked pages behind' );

done_testing;
