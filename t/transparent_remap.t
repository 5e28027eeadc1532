# Making the pool fit for transparent huge pages gives no two buffers the same
# memory, wherever the segment lies and whichever step fails.

use v5.36;
use List::Util qw(any);
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $upset = program( 'upset_mapping', qw(-shared -fPIC) );
my $node  = new_node(
    settings => {
        shared_buffers                          => '16MB',
        bgwriter_lru_maxpages                   => 0,
        'numa_placement.transparent_huge_pages' => 'on'
    }
);

sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

sub feature () {
    return sql( q{SELECT state, reason_code FROM numa_placement_features}
          . q{ WHERE feature = 'transparent_huge_pages'} );
}
plan skip_all => 'this kernel makes no transparent huge pages of 2 MB'
  if feature() ne 'active|ok'
  || slurp_file('/sys/kernel/mm/transparent_hugepage/hpage_pmd_size') != 2**21;

sub restart_upset (%upset) {
    $node->stop;
    return $node->start_under( 'env', "LD_PRELOAD=$upset",
        map { "UPSET_\U$_\E=$upset{$_}" } keys %upset );
}

# By the kernel: the segment has no hole, and shows no page twice.
sub mapping_faults () {
    my @maps = map {
        my ( $start, $end, $offset, $inode ) = /^(\w+)-(\w+) \S+ (\w+) \S+ (\d+)/;
        no warnings 'portable';    ## no critic (ProhibitNoWarnings)
        +{ start => hex $start, size => hex($end) - hex $start, at => hex $offset, in => $inode }
    } grep { m{rw-s.*/dev/zero} } split /^/, slurp_file( '/proc/' . $node->pid . '/maps' );
    my @faults = map { "hole before mapping $_" }
      grep { $maps[ $_ - 1 ]{start} + $maps[ $_ - 1 ]{size} != $maps[$_]{start} } 1 .. $#maps;
    for my $map (@maps) {
        push @faults, "offset $map->{at} is mapped twice" if any {
                 $_ != $map
              && $_->{in} == $map->{in}
              && $_->{at} <= $map->{at}
              && $map->{at} < $_->{at} + $_->{size}
        } @maps;
    }
    return @maps ? "@faults" : 'no segment';
}

# One row fills a block, and there are more of them than buffers.
my $ROWS = 2200;
sql(<<~'SQL');
    CREATE EXTENSION pg_buffercache;
    CREATE UNLOGGED TABLE blocks (i int, filler text);
    ALTER TABLE blocks ALTER filler SET STORAGE plain
    SQL

# Gives the rows that are read back whole, and the buffers that were never used.
sub write_every_buffer () {
    my ( undef, $output ) = $node->psql( 'postgres', <<~"SQL" );
        TRUNCATE blocks;
        INSERT INTO blocks SELECT i, repeat(md5(i::text), 250) FROM generate_series(1, $ROWS) i;
        SELECT count(DISTINCT i) FROM blocks WHERE filler = repeat(md5(i::text), 250);
        SELECT count(*) FROM pg_buffercache WHERE relfilenode IS NULL
        SQL
    return $output =~ tr/\n/ /r;
}

for my $shift ( 0, 1, 257, 511 ) {
    restart_upset( shift => $shift );
    is( feature() . mapping_faults(), 'active|ok', "$shift pages off: the mapping is sound" );
    is( write_every_buffer(),         "$ROWS 0",   '... every buffer keeps its own contents' );
    ok(
        poll_until(
            'the pool is on huge pages',
            sub { sql('SELECT sum(huge_buffers) >= 1280 FROM numa_huge_page_distribution(0)') eq 't' }
        ),
        '... and all but its ends get huge pages'
    );
}

# A rotation has four steps, of which the last two replace a mapping.
for my $case ( ( map { "$_ refuse" } 1 .. 4 ), map { ( "$_ lose", "$_ persist" ) } 3, 4 ) {
    my ( $step, $how ) = split ' ', $case;
    restart_upset( shift => 100, step => $step, how => $how );
    is( join( ' ', feature(), write_every_buffer(), mapping_faults() ),
        "failed|remap_failed $ROWS 0 ", "step $case: the server runs, and says what failed" );
}

# The control.
restart_upset( shift => 100, step => 3, how => 'feign' );
like( mapping_faults(), qr/mapped twice/, 'half a rotation would have been noticed' );

done_testing;
