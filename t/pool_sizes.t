# Every buffer is counted once, in the smallest pool and in those that are no
# multiple of a stripe. pg_buffercache is the witness.

use v5.36;
use NumaTest::Node;
use Test::More;

my $node = new_node( settings => { 'numa_placement.buffers' => 'striped' } );
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE EXTENSION pg_buffercache;
    CREATE EXTENSION pg_prewarm;
    CREATE TABLE filler WITH (fillfactor = 10) AS
        SELECT repeat('x', 900) FROM generate_series(1, 1100)
    SQL

for my $buffers ( 16, 17, 63, 65, 1001, 16411, 131101 ) {
    $node->restart_with( shared_buffers => $buffers );
    my $session = $node->background_psql('postgres');
    $session->query_safe(q{SELECT pg_prewarm('filler')});

    # The first run loads the catalogs that the query needs.
    my $counts;
    @$counts{qw(planned resident used misplaced witnessed sampled)} = split /[|]/,
      $session->query_safe(<<~'SQL') for 1 .. 2;
        SELECT sum(planned_buffers), sum(resident_buffers), sum(used_buffers),
            sum(misplaced_buffers), (SELECT count(relfilenode) FROM pg_buffercache),
            (SELECT sum(used_buffers) FROM numa_buffer_distribution(7))
        FROM numa_buffer_distribution(0)
        SQL
    $session->quit;
    is( $counts->{planned},   $buffers,             "$buffers buffers: each is planned once" );
    is( $counts->{used},      $counts->{witnessed}, 'the used ones are counted once' );
    is( $counts->{misplaced}, 0,                    'none is misplaced' );
    is( "@$counts{qw(resident sampled)}", "$buffers $buffers", 'a full pool adds up, sampled too' )
      if $buffers < 1100;
}
done_testing;
