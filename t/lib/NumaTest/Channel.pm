package NumaTest::Channel;

# The test's end of the connection to agent.c, which describes the protocol.
# A stream is a hash of "id" and "data", then "pid" and "status" as they come.

use v5.36;
use Carp           qw(croak);
use Fcntl          qw(F_SETFD);
use IO::Select     ();
use NumaTest::Util qw(timeout);
use POSIX          ();
use Socket         qw(AF_UNIX MSG_DONTWAIT MSG_NOSIGNAL SOCK_STREAM);
use Time::HiRes    qw(time);

# $exec is given the other end of a socket, in a new process group, and must
# become a machine with an agent on it. That powers off when the socket closes,
# so it cannot outlive even a test that is killed.
sub new ( $class, $exec, $explain ) {
    socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or croak "socketpair: $!";
    my $pid = fork // croak "fork: $!";
    if ( $pid == 0 ) {
        setpgrp;
        local $SIG{PIPE} = 'DEFAULT';    # PostgreSQL's test modules ignore it
        fcntl $far, F_SETFD, 0;
        eval { $exec->($far); 1 } or print {*STDERR} $@;
        POSIX::_exit(127);
    }
    close $far;
    return bless {
        pid     => $pid,
        socket  => $near,
        explain => $explain,
        input   => '',
        output  => '',
        next_id => 1,
        streams => {},
    }, $class;
}

sub await_agent ( $self, $seconds = undef ) {
    my $greeting = $self->{streams}{0} = {};
    $self->await( 'the machine to start', sub { defined $greeting->{status} }, $seconds );
    return;
}

sub open_stream ( $self, $type, $data ) {
    my $stream = { id => $self->{next_id}++, data => '' };
    $self->{streams}{ $stream->{id} } = $stream;
    $self->put( $stream, $type, $data );
    return $stream;
}

sub put ( $self, $stream, $type, $data ) {
    utf8::encode($data) if !utf8::downgrade( $data, 1 );
    $self->{output} .= pack 'L L L/a*', $stream->{id}, ord $type, $data;
    $self->await( 'the machine to take a request', sub { $self->{output} eq '' } );
    return;
}

# A whole request. Returns the answer, or nothing with $! set.
sub request ( $self, $type, $data ) {
    my $stream = $self->open_stream( $type, $data );
    $self->await( 'an answer about ' . $data =~ s/\0.*//sr, sub { defined $stream->{status} } );
    $! = $stream->{status};    ## no critic (RequireLocalizedPunctuationVars)
    return $stream->{status} ? undef : $stream->{data};
}

# Move data in both directions, waiting for at most so long.
sub pump ( $self, $seconds ) {
    my $socket = $self->{socket} // croak 'the machine has been shut down';
    my $select = IO::Select->new($socket);
    my ( $readable, $writable ) =
      IO::Select->select( $select, $self->{output} eq '' ? undef : $select, undef, $seconds );
    if ( $writable && @$writable ) {
        my $sent = send $socket, $self->{output}, MSG_DONTWAIT | MSG_NOSIGNAL;
        substr $self->{output}, 0, $sent // 0, '';
    }
    return if !$readable || !@$readable;
    sysread $socket, $self->{input}, 1 << 20, length $self->{input}
      or croak 'the machine is gone' . $self->{explain}->();
    while ( length $self->{input} >= 12 ) {
        my ( $id, $type, $length ) = unpack 'L3', $self->{input};
        last if length $self->{input} < 12 + $length;
        my $data   = substr substr( $self->{input}, 0, 12 + $length, '' ), 12;
        my $stream = $self->{streams}{$id};
        if    ( $type == ord 'D' ) { $stream->{data} .= $data }
        elsif ( $type == ord 'P' ) { $stream->{pid} = $data }
        else {
            $stream->{status} = $data;
            delete $self->{streams}{$id};
        }
    }
    return;
}

sub await ( $self, $what, $done, $seconds = undef ) {
    $seconds //= timeout();
    my $deadline = time + $seconds;
    until ( $done->() ) {
        my $remaining = $deadline - time;
        croak "timed out after $seconds s waiting for $what" . $self->{explain}->()
          if $remaining <= 0;
        $self->pump($remaining);
    }
    return;
}

sub is_open ($self) { return defined $self->{socket} }

# Hang up, end the machine, and wait until it has gone.
sub finish ($self) {
    my $socket = delete $self->{socket} // return;
    kill 'TERM', -$self->{pid};
    close $socket;
    local $? = 0;
    waitpid $self->{pid}, 0;
    return;
}

1;
