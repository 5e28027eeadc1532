package NumaTest::Workers;

# A server's methods that wait for the extension's workers, or keep them from acting.
# A test that does neither races with them. NumaTest has the manual.

use v5.36;
use Carp            qw(croak);
use NumaTest::Util  qw(poll_until);

# The numbers of epoll_wait() and epoll_pwait() on x86-64, and of the latter on ARM. A worker that
# sleeps there holds no lock.
my $BETWEEN_ROUNDS = qr/^(?:232|281|22) /;

sub worker ( $self, $name ) { return $self->child(qr/numa_placement $name\b/) }

# What the kernel says of a process that may have exited.
sub _proc ( $self, $pid, $file ) { return $self->machine->try_read_file("/proc/$pid/$file") // '' }

sub _is_stopped ( $self, $pid ) { return $self->_proc( $pid, 'status' ) =~ /^State:\tT/m }

# A child has the postmaster's title until it has set its own.
sub _await_titles ($self) {
    return poll_until 'every child has a title', sub {
        !grep { !/^postgres: / } values %{ $self->children };
    };
}

# SIGHUP makes a worker go round its loop. So one that has taken the signal, and
# is then asleep, has seen all that happened before. It may also have exited.
sub _await_round ( $self, $name ) {
    $self->_await_titles;
    my $pid = $self->worker($name) // return;
    $self->machine->signal( 'HUP', $pid );
    return poll_until "the $name worker has gone round its loop", sub {
        my $status = $self->_proc( $pid, 'status' );
        return 1 if $status !~ /^State:\t[^ZX]/m;
        croak "the $name worker is stopped" if $status =~ /^State:\tT/m;
        return $status =~ /^ShdPnd:\t\w+[02468ace]$/m && $self->_proc( $pid, 'wchan' ) =~ /ep_poll|epoll/;
    };
}

sub await_workers ($self) {

    # The postmaster forks the workers that it knows of before it takes a connection.
    $self->session->disconnect;
    $self->_await_round('monitor');
    poll_until 'no feature is in progress', sub {
        !$self->sql(q{SELECT count(*) FROM numa_placement_features WHERE reason_code = 'in_progress'});
    };

    # By now the monitor has asked for the filler, if that has work.
    $self->session->disconnect;
    $self->_await_round('filler');
    return $self;
}

# One that is stopped in the midst of a round may hold a lock, so it is let go again. On ARM a
# stopped process names no call, but still has the stack pointer and address at which it slept.
sub freeze_worker ( $self, $name ) {
    my $pid = poll_until "the $name worker runs", sub { $self->worker($name) };
    poll_until "the $name worker is stopped between two rounds", sub {
        my ($place) = $self->_proc( $pid, 'syscall' ) =~ /$BETWEEN_ROUNDS.* (\S+ \S+)$/;
        $self->machine->signal( 'STOP', $pid );
        poll_until 'it has stopped', sub { $self->_is_stopped($pid) };
        my $call = $self->_proc( $pid, 'syscall' );
        return 1 if $call =~ $BETWEEN_ROUNDS || ( $place && $call eq "-1 $place\n" );
        $self->machine->signal( 'CONT', $pid );
        return 0;
    };
    return $pid;
}

1;
