# Without shared_preload_libraries the extension installs, and each function says
# what to add.

use v5.36;
use NumaTest::Node;
use Test::More;

my $node = new_node( stock => 1 );
is( $node->error(q{CREATE EXTENSION numa_placement; LOAD 'numa_placement'}), '', 'it installs' );

my $calls = { map { $_->{proname} => $_->{arguments} } $node->rows(<<~'SQL') };
    SELECT proname, CASE WHEN pronargs = pronargdefaults THEN ''
        WHEN proargtypes[0] = 'regclass'::regtype THEN '''pg_class''' ELSE '1' END AS arguments
    FROM pg_proc WHERE probin = '$libdir/numa_placement'
    SQL
ok( exists $calls->{numa_buffer_distribution}, 'its functions are there' );
for my $name ( sort keys %$calls ) {
    like(
        $node->error("SELECT $name($calls->{$name})"),
        qr/HINT:  Add numa_placement to shared_preload_libraries/,
        "$name() explains"
    );
}
is( $node->error('DROP EXTENSION numa_placement'), '', 'it can be dropped' );
unlike( $node->log_text, qr/WARNING|terminated/, 'nothing else is amiss' );
done_testing;
