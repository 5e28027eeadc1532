package NumaTest::Local;

# The machine that the test runs on. Its servers are started, stopped and logged by
# PostgreSQL::Test::Cluster, and need what NumaTest::Node prepares.

use v5.36;
use Carp              qw(croak);
use NumaTest::Build   qw(bindir program);
use NumaTest::Channel ();
use NumaTest::Psql    ();
use NumaTest::Util    qw(shell_quote);
use parent 'NumaTest::Machine';

sub new ($class) { return state $self = bless {}, $class }

# The agent starts on first use, and exits when the test does.
sub channel ($self) {
    return $self->{channel} //= do {
        my $agent   = program('agent');
        my $channel = NumaTest::Channel->new(
            sub ($socket) {
                open STDIN, '+<&', $socket or croak "dup: $!";
                exec $agent or croak "$agent: $!";
            },
            sub { '' }
        );
        $channel->await_agent;
        $channel;
    };
}

# Not through the agent: /proc/self is to be the test.
sub try_read_file ( $self, $path ) {
    my $text;
    if ( open my $file, '<', $path ) {
        $text = do { local $/ = undef; <$file> };
        close $file;
    }
    return $text;
}

sub server_defaults ($self) { return ( templates => 1 ) }
sub server_place    ($self) { return () }

# The test is that user already.
sub as_server_user ( $self, @capabilities ) {
    croak 'only a guest can give capabilities' if @capabilities;
    return '';
}

# Cluster takes pg_ctl from PATH, and the postmaster inherits from that.
sub start_server ( $self, $server, %params ) {
    my $dir    = PostgreSQL::Test::Utils::tempdir();
    my $script = $server->launch_script( shell_quote( bindir() . '/pg_ctl' ) . ' "$@"' );
    PostgreSQL::Test::Utils::append_to_file( "$dir/pg_ctl", "#!/bin/sh\n$script\n" );
    chmod 0700, "$dir/pg_ctl" or croak "$dir/pg_ctl: $!";
    local $ENV{PATH} = "$dir:$ENV{PATH}";

    $self->{log_start}{ $server->name } = $self->server_log_end($server);
    $server->PostgreSQL::Test::Cluster::start(%params) or return;
    return $self->_postmaster($server);
}

sub _postmaster ( $self, $server ) {
    my ($pid) = ( $self->try_read_file( $server->dir . '/postmaster.pid' ) // '' ) =~ /(\d+)/;
    return $pid;
}

sub stop_server ( $self, $server, @how ) { return $server->PostgreSQL::Test::Cluster::stop(@how) }

sub leave_server ( $self, $server ) {
    return $self->stop_server( $server, 'immediate', fail_ok => 1 );
}

# One that was killed has left its pid file, and may be a zombie, which has no command line.
sub server_runs ( $self, $server ) {
    my $pid = $self->_postmaster($server);
    return $pid && $self->try_read_file("/proc/$pid/cmdline") ? 1 : 0;
}

sub server_log ( $self, $server ) {
    return substr $self->whole_server_log($server), $self->{log_start}{ $server->name } // 0;
}

sub whole_server_log ( $self, $server ) { return $self->try_read_file( $server->logfile ) // '' }
sub server_log_end   ( $self, $server ) { return -s $server->logfile || 0 }

sub await_server_log ( $self, $server, @what ) {
    return $server->PostgreSQL::Test::Cluster::wait_for_log(@what);
}

sub query_session ( $self, $server, %params ) { return NumaTest::Psql->new( $server, %params ) }

1;
