package DemoServer;

# A throwaway server on this machine, with what demo.pl uses of NumaTest::Server.
# PostgreSQL's test modules would not do: they take over standard output.

use v5.36;
use Carp            qw(croak);
use File::Temp      ();
use NumaTest::Build qw(as_server_user bindir fixed_io_workers shell template);
use NumaTest::Local ();
use NumaTest::Util  qw(shell_quote);

sub new ( $class, %options ) {

    # Not in TMPDIR: a socket's path must be short.
    my $dir  = File::Temp->newdir( 'numa_placement-XXXXXX', DIR => '/tmp' );
    my $data = template( scale => $options{scale}, extension => 1 );
    shell( shell_quote( qw(tar --numeric-owner -C), $dir, '-xf', $data ) );
    my %settings = (
        autovacuum               => 'off',
        fsync                    => 'off',
        listen_addresses         => '',
        shared_preload_libraries => 'numa_placement',
        unix_socket_directories  => $dir,
        fixed_io_workers(),
        %{ $options{settings} },
    );
    return bless { dir => $dir, settings => \%settings }, $class;
}

# Run one of PostgreSQL's programs as the server's user, and return its output.
sub _run ( $self, $program, @arguments ) {
    my @environment = ( "PGDATA=$self->{dir}", "PGHOST=$self->{dir}", 'PGUSER=postgres' );
    my @unset       = map { ( '-u', $_ ) } grep { /^PG[A-Z]/ } keys %ENV;
    my @command     = ( 'env', '-C', $self->{dir}, @unset, @environment, bindir() . "/$program" );
    return shell( ( $> == 0 ? as_server_user() : '' ) . ' ' . shell_quote( @command, @arguments ) );
}

sub start ( $self, %options ) {
    my %settings = ( %{ $self->{settings} }, %{ $options{settings} } );
    my $options  = shell_quote( map { "--$_=$settings{$_}" } sort keys %settings );
    $self->{running} = 1;
    eval { $self->_run( qw(pg_ctl start -l log -o), $options ); 1 }
      or croak $@, NumaTest::Local->new->try_read_file("$self->{dir}/log") // '';
    return;
}

sub stop ($self) {
    $self->_run(qw(pg_ctl stop));
    $self->{running} = 0;
    return;
}

# Several statements or psql commands, in one session.
sub sql ( $self, @commands ) {
    return $self->_run( qw(psql -XAtq -v ON_ERROR_STOP=1), map { ( '-c', $_ ) } @commands );
}

# From 18 on, I/O workers are the first to touch the buffers that a scan reads.
sub sql_on ( $self, $node, $sql ) {
    my $cpus    = join ',', NumaTest::Local->new->node_cpus($node);
    my $readers = q{SELECT pid FROM pg_stat_activity }
      . q{WHERE pid = pg_backend_pid() OR backend_type = 'io worker'};
    my @pin = ( "\\o | xargs -n1 taskset -pc $cpus >/dev/null", $readers, '\o' );

    # psql takes no notice if a pipe's command fails.
    my $output = $self->sql( @pin, $sql );
    croak $output if $output =~ /taskset/;
    return $output;
}

sub DESTROY ($self) {
    local ( $?, $@ ) = ( $?, '' );
    $self->stop if $self->{running} && -e "$self->{dir}/postmaster.pid";
    return;
}

1;
