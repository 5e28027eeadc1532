# The files of "make image", on servers that have the extension from nowhere else.
# pg_upgrade leads to the PostgreSQL that NEW_PG_CONFIG names, or else to the same version.

use v5.36;
use File::Basename  qw(dirname);
use NumaTest::Build qw(pg_version shell stage);
use NumaTest::Util  qw(shell_quote);
use Test::More;

# Of the old and the new PostgreSQL: its own programs, and where its objects are compiled.
my ( %bindir, %build );

# Now, while the test still has the rights of the user who started it.
BEGIN {
    plan skip_all => 'extension_control_path needs PostgreSQL 18' if pg_version() < 18;
    my %pg_config = ( old => $ENV{PG_CONFIG} || 'pg_config' );
    $pg_config{new} = $ENV{NEW_PG_CONFIG} || $pg_config{old};
    for my $side ( keys %pg_config ) {
        ( $bindir{$side}, my $libdir ) = split /\n/,
          shell( shell_quote( $pg_config{$side}, qw(--bindir --pkglibdir) ) );
        plan skip_all => "the extension is installed in $libdir" if -e "$libdir/numa_placement.so";
        $build{$side} = stage( $pg_config{$side} ) =~ s{\Q$bindir{$side}\E$}{/build}r;
    }
}

use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Reports qw(report_queries);

my @RELEASED = qw(1.0 1.1);
my $mounts   = PostgreSQL::Test::Utils::tempdir_short();
my $NAMES    = q{SELECT DISTINCT probin FROM pg_proc WHERE proname LIKE 'numa\_%' AND probin <> ''};

# A stopped server with the settings that CloudNativePG gives it for an image volume.
sub server_with_image ($side) {
    my $image = "$mounts/$side";
    shell(
        'umask 077; '
          . shell_quote(
            qw(env -u MAKEFLAGS make -s image -C), $build{$side},
            "PG_CONFIG=$bindir{$side}/pg_config",  "IMAGE_DIR=$image"
          )
    );
    my $server = NumaTest::Server->new( $side, install_path => dirname( $bindir{$side} ) );
    $server->init( extra => [qw(-k -U postgres -E UTF8 --locale=C --wal-segsize=1)] );
    $server->configure(
        extension_control_path   => "\$system:$image/share",
        dynamic_library_path     => "\$libdir:$image/lib",
        shared_preload_libraries => 'numa_placement',
        'numa_placement.buffers' => 'striped',

        # With one node, this makes the server want a monitor.
        'numa_placement.background_nodes' => join( ',', kernel->allowed_nodes($$) ),
    );
    return $server;
}

sub mapped ( $pid, $name ) {
    my %files = map { $_ => 1 } slurp_file("/proc/$pid/maps") =~ m{ (/\S*/\Q$name\E\S*)$}mg;
    return join ' ', sort keys %files;
}

sub is_at_work ( $server, $side ) {
    my $image = "$mounts/$side";
    $server->await_workers;
    is( $server->sql('SELECT state FROM numa_placement_status'), 'active', "$side: the pool is placed" );
    is(
        mapped( $server->worker('monitor'), 'numa_placement.so' ),
        "$image/lib/numa_placement.so", "$side: the monitor runs the image's library"
    );
    is( $server->error( join ';', report_queries($server) ), '', "$side: every report works" );
  SKIP: {
        skip 'this server is linked with a libnuma of its own', 1
          if index( slurp_file("$bindir{$side}/postgres"), "libnuma.so.1\0" ) >= 0;
        is( mapped( $server->pid, 'libnuma.so' ), "$image/lib/libnuma.so.1", "$side: with its libnuma" );
    }
    return;
}

# Creates the extension as the control file of that release did, with a user's view on top.
sub create_released ( $server, $database, $version ) {
    my $share = PostgreSQL::Test::Utils::tempdir_short();
    shell( shell_quote( qw(cp -r), "$mounts/old/share/extension", $share ) );
    kernel->write_file( "$share/extension/numa_placement.control", <<~"CONTROL" );
        default_version = '$version'
        module_pathname = '\$libdir/numa_placement'
        relocatable = true
        CONTROL
    $server->sql(qq{CREATE DATABASE "$database"});
    $server->safe_psql( $database, <<~"SQL" );
        SET extension_control_path = '$share';
        CREATE EXTENSION numa_placement;
        CREATE VIEW mine AS SELECT state FROM numa_placement_status
        SQL
    return;
}

my $old = server_with_image('old');
is(
    shell("cd $mounts/old; find * -type f ! -name '*--*.sql' ! -path 'licenses/libnuma/*' | LC_ALL=C sort"),
    join( "\n",
        qw(lib/libnuma.so.1 lib/numa_placement.so licenses/numa_placement/LICENSE),
        'share/extension/numa_placement.control' ),
    'the image has its files in their places'
);
like( shell("cat $mounts/old/licenses/libnuma/*"), qr/LESSER GENERAL PUBLIC/, "with libnuma's license" );
is( shell("find $mounts/old ! -perm -o=r"), '', 'any user can read them, whatever the umask' );

$old->start;
like(
    $old->error(q{SET extension_control_path = '$system'; CREATE EXTENSION numa_placement}),
    qr/"numa_placement" is not available/,
    'the server itself lacks the extension'
);
$old->sql('CREATE EXTENSION numa_placement');
is_at_work( $old, 'old' );

for my $version (@RELEASED) {
    create_released( $old, $version, $version );
    is( $old->safe_psql( $version, "$NAMES; TABLE mine" ),
        "\$libdir/numa_placement\nactive", "a catalog that $version made works with the image" );
    is( $old->safe_psql( $version, "ALTER EXTENSION numa_placement UPDATE; $NAMES; TABLE mine" ),
        "numa_placement\nactive", 'and after an update names the library as a new one does' );
}

my $dump = $old->basedir . '/dump';
$old->sql('CREATE DATABASE restored');
$old->command_ok( [ qw(pg_dump -Fc -f), $dump, $RELEASED[0] ], 'a database is dumped' );
$old->command_ok( [ qw(pg_restore --exit-on-error -d restored), $dump ], 'and restored' );

# From 19 on, pg_upgrade itself drops $libdir/ from a name.
my $new       = server_with_image('new');
my @databases = ( @RELEASED, 'restored' );
if ( $new->pg_version->major >= 19 ) {
    push @databases, 'not_updated';
    create_released( $old, 'not_updated', $RELEASED[-1] );
}
$old->stop;

my @old = ( '-b', $bindir{old}, '-d', $old->data_dir, '-p', $old->port );
my @new = ( '-D', $new->data_dir, '-P', $new->port );
command_ok( [ "$bindir{new}/pg_upgrade", '--no-sync', @old, @new ], 'pg_upgrade succeeds' );
$new->start;
is_at_work( $new, 'new' );
is( $new->safe_psql( $_, 'TABLE mine' ), 'active', "the user's view in \"$_\" works" ) for @databases;

done_testing;
