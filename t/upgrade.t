# pg_upgrade to the PostgreSQL that NEW_PG_CONFIG names, and the removal that
# docs/deployment.md describes.

use v5.36;
use NumaTest;
use Test::More;

my %settings = ( 'numa_placement.buffers' => 'striped' );
my $report   = 'SELECT sum(planned_buffers) FROM numa_buffer_distribution()';

# The helper stages one PostgreSQL in each process.
sub new_bindir () {
    my @perl = ( $^X, '-I' . checkout() . '/t/lib', '-MNumaTest', '-eprint bindir()' );
    my @env  = ( qw(env -u NUMA_TEST_BINDIR), "PG_CONFIG=$ENV{NEW_PG_CONFIG}" );
    return host->run( shell_quote( @env, @perl ), 600 );
}

subtest 'pg_upgrade' => sub {
    plan skip_all => 'NEW_PG_CONFIG does not name a newer pg_config' if !$ENV{NEW_PG_CONFIG};
    my $old = host->server( settings => \%settings );
    $old->sql(<<~'SQL');
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        CREATE ROLE other LOGIN;
        CREATE VIEW mine AS SELECT state FROM numa_placement_status
        SQL
    $old->stop;

    my $bin = shell_quote( new_bindir() );
    my $new = host->server( settings => \%settings, start => 0 );
    $new->run( 'find ' . $new->dir . ' -mindepth 1 -delete' );
    $new->run("$bin/initdb -N -k -A trust -U postgres -E UTF8 --locale=C --wal-segsize=1");
    $new->start( prefix => "env PATH=$bin:\"\$PATH\"" )->stop;
    $new->run(
        join( ' ',
            'env -C', $new->dir,
            "$bin/pg_upgrade --no-sync -b",
            shell_quote( bindir() ),
            '-d', $old->dir, '-D', $new->dir )
    );

    $new->start;
    cmp_ok( $new->sql(q{SELECT current_setting('server_version_num')::int / 10000}),
        '>', pg_version(), 'the server is a newer one' );
    is( $new->sql('SELECT * FROM mine'), 'active', 'a view on the extension has come along' );
    is( $new->session( user => 'watcher' )->sql($report), 16384, 'pg_monitor reads the report' );
    like( $new->session( user => 'other' )->error($report), qr/permission denied/,
        'others do not' );
};

subtest 'removal' => sub {
    my ($section) = host->read_file( checkout() . '/docs/deployment.md' ) =~ /^## Removing(.*)/ms;
    my ($steps)   = $section                                              =~ /^```sql\n(.*?)^```/ms;
    my $server    = host->server( stock => 1, extension => 1 );
    $server->sql('ALTER SYSTEM SET shared_preload_libraries = numa_placement');
    $server->restart;
    $server->sql($_)
      for 'ALTER SYSTEM SET numa_placement.buffers = striped', 'CREATE ROLE reporting',
      'ALTER ROLE reporting SET numa_placement.pin_backends = on';
    is( $server->restart->sql($report), 16384, 'the extension is at work' );

    $server->sql($_) for split /;.*\n/, $steps;
    $server->restart;
    unlike(
        host->read_file( '/proc/' . $server->pid . '/maps' ),
        qr/numa_placement\.so/,
        'the library is no longer loaded'
    );
    unlike( $server->log_text, qr/numa_placement:|WARNING|ERROR/, 'the start is clean' );
    is( $server->sql(<<~'SQL'), 0, 'nothing is left' );
        SELECT (SELECT count(*) FROM pg_proc WHERE proname LIKE 'numa\_%')
            + (SELECT count(*) FROM pg_file_settings WHERE name LIKE 'numa%')
            + (SELECT count(*) FROM pg_db_role_setting)
        SQL
};
done_testing;
