package NumaTest::Job;

# A command running in the background. NumaTest has the manual.

use v5.36;
use Carp qw(croak);

sub new ( $class, $machine, $command ) {
    return bless {
        machine => $machine,
        command => $command,
        stream  => $machine->channel->open_stream( 'X', $command ),
    }, $class;
}

sub pid ($self) {
    $self->_await( sub { $self->{stream}{pid} } );
    return $self->{stream}{pid};
}

sub output ($self) {
    $self->{machine}->catch_up if !defined $self->{stream}{status};
    return $self->output_so_far;
}

# Without asking the machine, which may be dead.
sub output_so_far ($self) { return $self->{stream}{data} }

sub running ($self) {
    $self->output;
    return !defined $self->{stream}{status};
}

sub signal ( $self, $name ) {
    $self->{machine}->signal( $name, -$self->pid ) if $self->running;
    return $self;
}

sub _await ( $self, $done, $seconds = undef, $what = 'the end' ) {
    return $self->{machine}->channel->await( "$what of: $self->{command}", $done, $seconds );
}

sub status ( $self, $seconds = undef ) {
    $self->_await( sub { defined $self->{stream}{status} }, $seconds );
    return $self->{stream}{status};
}

sub finish ( $self, $seconds = undef ) {
    my $status = $self->status($seconds);
    croak "exit status $status from: $self->{command}\n" . $self->output if $status;
    return $self->output =~ s/\n\z//r;
}

sub wait_for ( $self, $pattern, $offset = 0 ) {
    my $stream = $self->{stream};
    my @found;
    $self->_await(
        sub {
            ( @found = substr( $stream->{data}, $offset ) =~ $pattern ) || defined $stream->{status};
        },
        undef,
        "$pattern in the output"
    );
    croak "exit status $stream->{status} before $pattern from: $self->{command}\n"
      . substr $stream->{data}, $offset
      if !@found;
    return wantarray ? @found : $found[0];
}

1;
