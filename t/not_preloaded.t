# Without shared_preload_libraries the extension installs, and each function says
# what to add.

use v5.36;
use NumaTest;
use Test::More;

my $server = host->server( stock => 1 );
is( $server->error(q{CREATE EXTENSION numa_placement; LOAD 'numa_placement'}), '', 'it installs' );

my $calls = $server->pairs(<<~'SQL');
    SELECT proname, CASE WHEN pronargs = pronargdefaults THEN ''
        WHEN proargtypes[0] = 'regclass'::regtype THEN '''pg_class''' ELSE '1' END
    FROM pg_proc WHERE probin = '$libdir/numa_placement'
    SQL
ok( exists $calls->{numa_buffer_distribution}, 'its functions are there' );
for my $name ( sort keys %$calls ) {
    like(
        $server->error("SELECT $name($calls->{$name})"),
        qr/HINT:  Add numa_placement to shared_preload_libraries/,
        "$name() explains"
    );
}
is( $server->error('DROP EXTENSION numa_placement'), '', 'it can be dropped' );
unlike( $server->log_text, qr/WARNING|terminated/, 'nothing else is amiss' );
done_testing;
