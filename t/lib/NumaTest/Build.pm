package NumaTest::Build;

# What tests need made beforehand, natively, and kept between runs: the staged
# installation, C programs and template data directories.

use v5.36;
use Carp           qw(croak);
use Cwd            qw(abs_path);
use Digest::MD5    qw(md5_hex);
use Exporter       qw(import);
use Fcntl          qw(LOCK_EX S_IWGRP S_IWOTH);
use File::Basename qw(dirname);
use File::Spec     ();
use File::Temp     ();
use NumaTest::Util qw(shell_quote);
use POSIX          ();

our @EXPORT_OK = qw(as_server_user bindir cache_dir checkout fixed_io_workers give_up_root
  pg_config pg_version program refuse server_ids shell stage template);

my $checkout = abs_path( dirname(__FILE__) . '/../../..' );

sub checkout () { return $checkout }

# PostgreSQL refuses to run as root.
sub server_ids () {
    return $> == 0 ? ( getpwnam 'nobody' )[ 2, 3 ] : ( $>, 0 + $) );
}

sub as_server_user () {
    return sprintf 'setpriv --reuid=%d --regid=%d --clear-groups', server_ids();
}

# The output of a script, with its standard error. Dies if it fails.
sub shell ($script) {
    open my $pipe, '-|', 'sh', '-ec', "exec 2>&1; $script" or croak "sh: $!";
    my $output = do { local $/ = undef; <$pipe> };
    close $pipe or croak "command failed: $script\n$output";
    chomp $output;
    return $output;
}

# Become the server's user for good. It may be unable to read the checkout, so
# give it the directory $home, with a copy that checkout() names from now on.
sub give_up_root ($home) {
    my ( $uid, $gid ) = server_ids();
    my $copy = "$home/checkout";
    shell(  shell_quote( qw(tar -c --exclude=.git --exclude=results -C), $checkout, '.' ) . ' | '
          . shell_quote( qw(tar -x), "--one-top-level=$copy" ) . '; '
          . shell_quote( qw(chown -hR), "$uid:$gid", $home ) );
    $checkout = $copy;

    $) = "$gid $gid";    ## no critic (RequireLocalizedPunctuationVars) the list of groups
    POSIX::setgid($gid) or croak "setgid: $!";
    POSIX::setuid($uid) or croak "setuid: $!";
    return;
}

sub pg_config ($option) {
    state %answer;
    return $answer{$option} //=
      shell( shell_quote( $ENV{PG_CONFIG} || 'pg_config', $option ) );
}

sub pg_version () { return ( pg_config('--version') =~ /(\d+)/ )[0] }

# Settings under which no I/O worker starts later, unnoticed by whoever has pinned
# the others. From 19 on, they would come and go with demand.
sub fixed_io_workers () {
    return pg_version() >= 19 ? ( io_min_workers => 3, io_max_workers => 3 ) : ();
}

# Not under the home directory, where the server's user may be unable to go.
sub cache_dir () {
    my $dir = File::Spec->tmpdir . "/numa_placement-test-$>";
    chmod 0755, $dir if mkdir $dir;
    my ( $mode, $owner ) = ( lstat $dir )[ 2, 4 ];
    croak "$dir must be a directory that only you can write to"
      if !-d _ || $owner != $> || $mode & ( S_IWGRP | S_IWOTH );
    return $dir;
}

# Tests may run side by side.
sub _locked ( $path, $code ) {
    open my $lock, '>', "$path.lock" or croak "$path.lock: $!";
    flock $lock, LOCK_EX or croak "$path.lock: $!";
    my $result = $code->();
    close $lock;
    return $result;
}

# Call $make with a file to write, unless the same inputs have been seen before.
sub _cached ( $name, $inputs, $make ) {
    my $path = cache_dir() . "/$name-" . substr md5_hex($inputs), 0, 12;
    _locked(
        $path,
        sub {
            return if -e $path;
            $make->("$path.new");
            rename "$path.new", $path or croak "$path: $!";
        }
    );
    return $path;
}

sub _checksum (@files) { return shell( 'cat ' . shell_quote(@files) . ' | cksum' ) }

# Stage the extension in a private copy of a PostgreSQL, and return its bindir.
sub stage ($pg_config) {
    my $original = shell( shell_quote( $pg_config, '--bindir' ) );
    my $stage    = cache_dir() . '/stage-' . substr md5_hex( $checkout, $original ), 0, 8;
    my $command  = shell_quote( 'env', "PG_CONFIG=$pg_config", "$checkout/tools/stage", $stage );
    return _locked( $stage, sub { shell($command) =~ s/.*\n//sr } );
}

sub bindir () {
    state $bindir = $ENV{NUMA_TEST_BINDIR} || stage( $ENV{PG_CONFIG} || 'pg_config' );
    return $bindir;
}

sub program ( $name, @flags ) {
    state %path;
    my $source = "$checkout/t/lib/$name.c";
    my $cc     = $ENV{NUMA_TEST_CC} || 'cc';
    return $path{"$name @flags"} //= _cached(
        $name,
        _checksum($source) . "$cc @flags",
        sub ($file) {
            shell( 'umask 022; ' . shell_quote( $cc, qw(-O2 -Wall -o), $file, $source, @flags ) );
        }
    );
}

# The words of a command under which these system calls fail.
sub refuse ( $action, @calls ) {
    return ( program( 'refuse', '-lseccomp' ), $action, join( ',', @calls ), '--' );
}

# Make an archive of the data directory that $script leaves in "data". The
# script runs as the server's user.
sub _archive ( $file, $from, $script ) {
    my $work = File::Temp->newdir( 'numa_placement-XXXXXX', DIR => '/tmp' );
    chown server_ids(), "$work" or croak "$work: $!";
    my $bindir = bindir();    # while PG_CONFIG is still set
    local %ENV = map { $_ => $ENV{$_} } grep { !/^PG/ } keys %ENV;
    local @ENV{qw(PATH PGDATA PGHOST PGUSER LC_ALL)} =
      ( "$bindir:$ENV{PATH}", 'data', "$work", 'postgres', 'C' );
    my $run = ( $> == 0 ? as_server_user() : '' ) . ' sh -ec ' . shell_quote(<<~"SH");
        start() {
            trap 'pg_ctl -s stop || cat log' EXIT
            pg_ctl -s -l log -o "-F -h '' -k \$PGHOST -c max_wal_size=4MB -c min_wal_size=2MB" start
        }
        $script
        SH
    shell( join '; ', "cd $work",
        $from ? 'tar -xf ' . shell_quote($from) . ' --one-top-level=data' : (),
        $run, 'umask 022', 'tar -C data --numeric-owner -cf ' . shell_quote($file) . ' .' );
    return;
}

# The archive of a cleanly stopped cluster. Without "templates" it lacks
# template0 and template1, which are two thirds of its files.
sub template (%want) {
    state %path;
    my ( $scale, $extension, $templates ) = map { $_ || 0 } @want{qw(scale extension templates)};
    return $path{"$scale $extension $templates"} //= do {
        my ( $from, $script, $inputs );
        if ($extension) {
            $from   = template( %want, extension => 0 );
            $script = 'start; psql -Xqc "CREATE EXTENSION numa_placement"';
            $inputs =
              shell('cd "$('
                  . shell_quote( bindir() . '/pg_config' )
                  . ' --sharedir)"; cat extension/numa_placement* | cksum' );
        }
        elsif ($scale) {
            $from   = template( %want, scale => 0 );
            $script = "start; pgbench -iq -s $scale";
        }
        elsif ( !$templates ) {
            $from   = template( templates => 1 );
            $script = 'start; for db in template0 template1; do psql -Xq'
              . ' -c "ALTER DATABASE $db IS_TEMPLATE false" -c "DROP DATABASE $db"; done';
        }
        else {
            $script = 'initdb -N -k -A trust -U postgres -E UTF8 --locale=C --wal-segsize=1';
            $inputs = pg_config('--version') . pg_config('--bindir') . _checksum(__FILE__);
        }
        _cached(
            'data',
            join( "\n", grep { defined } $from, $script, $inputs ),
            sub ($file) { _archive( $file, $from, $script ) }
        );
    };
}

1;
