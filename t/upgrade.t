# pg_upgrade to the PostgreSQL that NEW_PG_CONFIG names, and the removal that
# docs/deployment.md describes.

use v5.36;
use File::Basename  qw(dirname);
use NumaTest::Build qw(stage);

# Now, while the test still has the rights of the user who started it.
my $new_bindir;
BEGIN { $new_bindir = stage( $ENV{NEW_PG_CONFIG} ) if $ENV{NEW_PG_CONFIG} }

use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my @RELEASED = qw(1.0 1.1);
my %settings = ( 'numa_placement.buffers' => 'striped' );
my $report   = 'SELECT sum(planned_buffers) FROM numa_buffer_distribution()';

subtest 'pg_upgrade' => sub {
    plan skip_all => 'NEW_PG_CONFIG does not name a newer pg_config' if !$new_bindir;
    my $old = new_node( settings => \%settings );
    $old->safe_psql( 'postgres', <<~'SQL' );
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        CREATE ROLE other LOGIN;
        CREATE VIEW mine AS SELECT state FROM numa_placement_status
        SQL
    for my $version (@RELEASED) {
        $old->safe_psql( 'postgres', qq{CREATE DATABASE "$version"} );
        $old->safe_psql( $version,   <<~"SQL" );
            CREATE EXTENSION numa_placement VERSION '$version';
            CREATE VIEW mine AS SELECT state FROM numa_placement_status;
            GRANT SELECT ON mine TO watcher
            SQL
    }
    $old->stop;

    my $new = NumaTest::Server->new( 'new', install_path => dirname($new_bindir) );
    $new->init( extra => [qw(-k -U postgres -E UTF8 --locale=C --wal-segsize=1)] );
    $new->configure( %settings, shared_preload_libraries => 'numa_placement' );
    my @old = ( '-b', bindir(), '-d', $old->data_dir, '-p', $old->port );
    my @new = ( '-D', $new->data_dir, '-P', $new->port );
    command_ok( [ "$new_bindir/pg_upgrade", '--no-sync', @old, @new ], 'it succeeds' );

    $new->start;
    cmp_ok(
        $new->safe_psql( 'postgres', q{SELECT current_setting('server_version_num')::int / 10000} ),
        '>', $old->pg_version->major, 'the server is a newer one'
    );
    is( $new->safe_psql( 'postgres', 'SELECT * FROM mine' ),
        'active', 'a view on the extension has come along' );
    is( $new->safe_psql( 'postgres', $report, $new->as('watcher') ),
        16384, 'pg_monitor reads the report' );
    like( $new->error( $report, $new->as('other') ), qr/permission denied/, 'others do not' );

    my $installed = q{SELECT extversion FROM pg_extension WHERE extname = 'numa_placement'};
    for my $version (@RELEASED) {
        is( $new->safe_psql( $version, $installed ), $version, "a database with $version has kept it" );
        is(
            $new->safe_psql( $version, "ALTER EXTENSION numa_placement UPDATE; $installed" ),
            $new->safe_psql( 'postgres', $installed ),
            'and can be updated there'
        );
        is( $new->safe_psql( $version, 'TABLE mine', $new->as( 'watcher', $version ) ),
            'active', 'with its view and grant' );
    }
};

subtest 'removal' => sub {
    my ($section) = slurp_file( checkout() . '/docs/deployment.md' ) =~ /^## Removing(.*)/ms;
    my ($steps)   = $section                                         =~ /^```sql\n(.*?)^```/ms;
    my $node      = new_node( stock => 1, extension => 1 );
    $node->safe_psql( 'postgres', 'ALTER SYSTEM SET shared_preload_libraries = numa_placement' );
    $node->restart;
    $node->safe_psql( 'postgres', $_ )
      for 'ALTER SYSTEM SET numa_placement.buffers = striped', 'CREATE ROLE reporting',
      'ALTER ROLE reporting SET numa_placement.pin_backends = on';
    $node->restart;
    is( $node->safe_psql( 'postgres', $report ), 16384, 'the extension is at work' );

    $node->safe_psql( 'postgres', $_ ) for split /;.*\n/, $steps;
    $node->stop;
    $node->start;
    unlike( slurp_file( '/proc/' . $node->pid . '/maps' ),
        qr/numa_placement\.so/, 'the library is no longer loaded' );
    unlike( $node->log_text, qr/numa_placement:|WARNING|ERROR/, 'the start is clean' );
    is( $node->safe_psql( 'postgres', <<~'SQL' ), 0, 'nothing is left' );
        SELECT (SELECT count(*) FROM pg_proc WHERE proname LIKE 'numa\_%')
            + (SELECT count(*) FROM pg_file_settings WHERE name LIKE 'numa%')
            + (SELECT count(*) FROM pg_db_role_setting)
        SQL
};
done_testing;
