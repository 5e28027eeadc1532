# The pool gets transparent huge pages as it fills, or the feature says why not.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 2**20;

# One node, on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my $SETTING = 'numa_placement.transparent_huge_pages';
my $node    = new_node( settings => { shared_buffers => '1GB', max_parallel_workers => 0 } );

sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

sub feature () {
    return sql( q{SELECT state, reason_code FROM numa_placement_features}
          . q{ WHERE feature = 'transparent_huge_pages'} );
}
sub warnings () { return scalar( () = $node->log_text =~ /WARNING:/g ) }

sub workers () {
    return scalar grep { /numa_placement/ } values %{ kernel->children( $node->pid ) };
}

# In megabytes.
sub pool ($column) {
    return sql("SELECT coalesce(sum($column), 0)::int / 128 FROM numa_huge_page_distribution(0)");
}

# By the kernel: the megabytes that a new backend maps as huge pages to read the table.
sub mapped_huge () {
    return sql(<<~'SQL') / 1024;
        SELECT substring(pg_read_file('/proc/self/smaps_rollup'), 'ShmemPmdMapped: *(\d+)')
        FROM (SELECT count(*) FROM filler) counted WHERE count > 0
        SQL
}

my $kernel = '/sys/kernel/mm/transparent_hugepage';
plan skip_all => 'this machine cannot make transparent huge pages of 2 MB, or needs none'
  if !-e "$kernel/shmem_enabled"
  || slurp_file("$kernel/shmem_enabled") !~ /\[(?:never|advise)\]/
  || slurp_file("$kernel/hpage_pmd_size") != 2 * $MB
  || slurp_file('/proc/sys/kernel/osrelease') =~ /^(?:[1-5]|6\.0)\./
  || feature() =~ /kernel_unsafe/
  || sql('SELECT in_use FROM numa_huge_page_status()') eq 't';

is( feature(), 'active|ok', 'a pool of 1 GB gets them by default, on one node' );
is( sql('SELECT state, reason_code, buffers FROM numa_placement_status'),
    'active|ok|off', 'the status is active, and nothing is placed' );
poll_until( 'the worker is ahead', sub { pool('huge_buffers') >= 1 } );
is( sql('SELECT in_use, transparent FROM numa_huge_page_status()'),
    'f|t', 'the huge page status tells them from reserved ones' );

# 200 MB, of one row to a block.
sql(<<~'SQL');
    CREATE UNLOGGED TABLE filler (text text) WITH (fillfactor = 10);
    INSERT INTO filler SELECT repeat('x', 500) FROM generate_series(1, 25600)
    SQL
poll_until( 'the worker is ahead again', sub { pool('huge_buffers') >= 202 } );
poll_until( 'all is huge', sub { pool('resident_buffers') - pool('huge_buffers') <= 2 } );
cmp_ok( mapped_huge(), '>=', 200, 'the kernel confirms the huge pages' );

# By the kernel: the megabytes of huge pages that a new backend maps outside the pool, when
# it reads every descriptor and looks many blocks up. The descriptors alone have 8 MB.
sub tables_huge () {
    return sql(<<~'SQL');
        SELECT substring(pg_read_file('/proc/self/smaps_rollup'), 'ShmemPmdMapped: *(\d+)')::int / 1024
            - used / 128
        FROM (SELECT count(*) FROM filler) counted,
            (SELECT count(relfilenode) AS used FROM pg_buffercache) buffers
        WHERE count > 0
        SQL
}
sql('CREATE EXTENSION pg_buffercache');
ok( poll_until( 'the tables are huge', sub { tables_huge() >= 11 } ),
    '... and those of the descriptors and the mapping table' );
is( workers(), 1, 'one worker does it all' );

sub mappings () {
    return scalar( () = slurp_file( '/proc/' . $node->pid . '/maps' ) =~ m{rw-s.*/dev/zero}g );
}
is( mappings(), 1, 'the segment was born aligned, so the start had nothing to remap' );
$node->restart_with( shared_preload_libraries => 'pg_stat_statements,numa_placement' );
is( mappings(), 1, '... also after another library' );

# The segment's size is not known in time if a later library adds to it.
$node->restart_with( shared_preload_libraries => 'numa_placement,pg_stat_statements' );
mapped_huge();
ok( poll_until( 'pages are huge', sub { mapped_huge() >= 190 } ), 'before it, the pool has them too' );
SKIP: {
    skip 'from version 19 on the size is known in time', 1 if $node->pg_version->major >= 19;
    cmp_ok( tables_huge(), '<=', 2, '... but the tables have none' );
}
$node->restart_with( shared_preload_libraries => 'numa_placement' );

sql("ALTER SYSTEM SET numa_placement.enabled = off");
$node->reload;
ok( poll_until( 'it pauses', sub { feature() eq 'inactive|disabled' } ), 'enabled = off pauses it' );
$node->restart_with;
sql('ALTER SYSTEM RESET numa_placement.enabled');
$node->reload;
ok( poll_until( 'it asks for a restart', sub { feature() eq 'inactive|restart_needed' } ),
    'started with off, it needs a restart' );

$node->restart_with( $SETTING => 'off' );
is( join( ' ', feature(), workers(), mapped_huge(), pool('huge_buffers') ),
    'inactive|switched_off 0 0 0', 'the control: off has no worker and no huge page' );
$node->restart_with( max_connections => 600 );
like(
    sql(q{SELECT hint FROM numa_placement_advice WHERE name = 'large_page_tables'}),
    qr/SET $SETTING = on;/,
    'the advice proposes them'
);
$node->restart_with( $SETTING => 'on' );
poll_until( 'the worker is ahead', sub { pool('huge_buffers') >= 1 } );
is( sql(q{SELECT count(*) FROM numa_placement_advice WHERE name = 'large_page_tables'}),
    0, '... and is then content' );
$node->configure( max_connections => undef );

# Each case: the code under "auto", that under "on", settings, and a command.
my $upset = 'LD_PRELOAD=' . program( 'upset_mapping', qw(-shared -fPIC) );
my @CASES = (
    [ 'not_needed',        'ok',                { shared_buffers     => '1016MB' } ],
    [ 'not_requested',     'ok',                { huge_pages         => 'off' } ],
    [ 'not_needed',        'pool_too_small',    { shared_buffers     => '4MB' } ],
    [ 'wrong_memory_type', 'wrong_memory_type', { shared_memory_type => 'sysv' } ],
    [ 'no_worker_slot',    'no_worker_slot',    { max_worker_processes => 1 } ],
    [ 'kernel_too_old',    'kernel_too_old',    {}, 'env', $upset, 'UPSET_OLD=1' ],
    [ 'call_refused',      'call_refused',      {}, refuse( 'EPERM', 'madvise' ) ],
    [ 'remap_failed',      'remap_failed', {}, 'env', $upset, qw(UPSET_SHIFT=1 UPSET_STEP=1 UPSET_HOW=refuse) ],
);
for my $case (@CASES) {
    my ( $under_auto, $under_on, $settings, @command ) = @$case;
    for my $mode (qw(auto on)) {
        $node->stop;
        $node->configure( shared_buffers => '1GB', %$settings, $SETTING => $mode );
        $node->start_under( 'env', @command );
        is(
            feature() . ' ' . warnings(),
            $mode eq 'auto'     ? "inactive|$under_auto 0"
            : $under_on eq 'ok' ? 'active|ok 0'
            : "failed|$under_on 1",
            "$mode, with " . ( join( ' = ', %$settings ) || $under_on )
        );
    }
    $node->configure( map { $_ => undef } keys %$settings );
}

# What containers and systemd refuse, and what else may hold pages of the segment.
my %works = (
    'without the calls for NUMA' =>
      [ {}, refuse( 'EPERM', qw(mbind set_mempolicy get_mempolicy move_pages) ) ],
    'with little more address space than it needs' =>
      [ {}, 'env', $upset, 'UPSET_SHIFT=1', qw(prlimit --as=2400000000) ],
    'where mincore() kills' => [ {}, refuse( 'KILL', 'mincore' ) ],
);
$works{'with io_uring'} = [ { io_method => 'io_uring' } ]
  if sql(q{SELECT 'io_uring' = ANY (enumvals) FROM pg_settings WHERE name = 'io_method'}) eq 't'
  && ( kernel->try_read_file('/proc/sys/kernel/io_uring_disabled') // 0 ) == 0;
for my $name ( sort keys %works ) {
    my ( $settings, @command ) = @{ $works{$name} };
    $node->stop;
    $node->configure( $SETTING => undef, %$settings );
    $node->start_under( 'env', @command );
    mapped_huge();
    ok( poll_until( 'pages are huge', sub { mapped_huge() >= 190 } ), "it works $name" );
    $node->configure( map { $_ => undef } keys %$settings );
}

done_testing;
