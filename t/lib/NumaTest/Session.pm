package NumaTest::Session;

# A connection to a server. It speaks the simple query protocol itself, since
# starting psql in the guest costs more than most queries. NumaTest has the manual.

use v5.36;
use Carp           qw(croak);
use NumaTest::Util qw(check_options);

my $PROTOCOL = 3 << 16;

sub new ( $class, $machine, $socket, %options ) {
    check_options( \%options, qw(user database options) );
    my $self = bless {
        machine => $machine,
        stream  => $machine->channel->open_stream( 'C', $socket ),
        notices => [],
    }, $class;
    my $body = pack 'N (Z*)*', $PROTOCOL,
      user     => 'postgres',
      database => 'postgres',
      %options, '';
    $self->_put( 'a new connection', pack( 'N', 4 + length $body ) . $body );
    $self->result;
    return $self;
}

sub pid ($self) { return $self->{pid} }

sub notices ($self) { return splice @{ $self->{notices} } }

sub _put ( $self, $what, $bytes ) {
    croak "the session is still busy with: $self->{pending}" if defined $self->{pending};
    @$self{qw(pending ready error columns rows)} = ( $what, 0, undef, [], [] );
    $self->{machine}->channel->put( $self->{stream}, 'D', $bytes );
    return;
}

sub _report ($body) {
    my %field = map { unpack 'a a*' } split /\0/, $body;
    return join "\n", "$field{S}:  $field{M}", ( $field{D} ? "DETAIL:  $field{D}" : () ),
      ( $field{H} ? "HINT:  $field{H}" : () ), "SQLSTATE:  $field{C}";
}

sub _values ($body) {
    my @values;
    my $at = 2;
    while ( $at < length $body ) {
        my $length = unpack 'l>', substr $body, $at, 4;
        push @values, $length < 0 ? undef : substr $body, $at + 4, $length;
        $at += 4 + ( $length < 0 ? 0 : $length );
    }
    return \@values;
}

my %ON_MESSAGE = (
    D => sub ( $self, $body ) { push @{ $self->{rows} }, _values($body) },
    E => sub ( $self, $body ) { $self->{error} //= _report($body) },
    K => sub ( $self, $body ) { $self->{pid} = unpack 'N',  $body },
    N => sub ( $self, $body ) { push @{ $self->{notices} }, _report($body) },
    T => sub ( $self, $body ) { @$self{qw(columns rows)} = ( [ unpack 'n/(Z* x18)', $body ], [] ) },
    Z => sub ( $self, $body ) { $self->{ready}           = 1 },
);

# Take in the messages that have arrived, and say whether the answer is whole.
sub _answered ($self) {
    my $input = \$self->{stream}{data};
    while ( !$self->{ready} && length $$input >= 5 ) {
        my ( $type, $length ) = unpack 'a N', $$input;
        last if length $$input <= $length;
        my $body = substr substr( $$input, 0, $length + 1, '' ), 5;
        $ON_MESSAGE{$type}->( $self, $body ) if $ON_MESSAGE{$type};
    }
    return 1 if $self->{ready};
    return 0 if $self->connected;
    local $! = $self->{stream}{status};
    $self->{error} //= $! ? "could not connect: $!" : 'the server closed the connection';
    return 1;
}

sub connected ($self) { return !defined $self->{stream}{status} }

sub start ( $self, $sql ) {
    utf8::encode($sql) if !utf8::downgrade( $sql, 1 );
    $self->_put( $sql, pack 'a N Z*', 'Q', 5 + length $sql, $sql );
    return $self;
}

sub busy ($self) {
    $self->{machine}->catch_up;
    return defined $self->{pending} && !$self->_answered;
}

# Returns the query that has been answered.
sub await_answer ( $self, $seconds ) {
    my $what = $self->{pending} // croak 'the session has no query to wait for';
    $self->{machine}->channel->await( substr( $what, 0, 500 ), sub { $self->_answered }, $seconds );
    return delete $self->{pending};
}

sub result_error ( $self, $seconds = undef ) {
    $self->await_answer($seconds);
    return $self->{error} // '';
}

sub result ( $self, $seconds = undef ) {
    my $what = $self->await_answer($seconds);
    croak "$self->{error}\nfrom: $what" if defined $self->{error};
    my @rows = @{ $self->{rows} };
    return $rows[0][0] if @rows == 1 && @{ $rows[0] } == 1;
    return join "\n", map {
        join '|', map { $_ // '' } @$_
    } @rows;
}

sub result_rows ( $self, $seconds = undef ) {
    $self->result($seconds);
    my @rows;
    @{ $rows[@rows] }{ @{ $self->{columns} } } = @$_ for @{ $self->{rows} };
    return @rows;
}

sub sql   ( $self, $sql ) { return $self->start($sql)->result }
sub rows  ( $self, $sql ) { return $self->start($sql)->result_rows }
sub error ( $self, $sql ) { return $self->start($sql)->result_error }

sub row ( $self, $sql ) {
    my @rows = $self->rows($sql);
    croak @rows . " rows, not one, from: $sql" if @rows != 1;
    return $rows[0];
}

sub pairs ( $self, $sql ) {
    $self->sql($sql);
    croak "not two columns from: $sql" if @{ $self->{columns} } != 2;
    return { map { ( $_->[0] // '', $_->[1] ) } @{ $self->{rows} } };
}

sub cancel ($self) {
    $self->{machine}->signal( 'INT', $self->pid );
    return $self;
}

# The backend leaves its socket for the kernel to close, so once that has
# happened, its exit callbacks have run.
sub disconnect ($self) {
    my $channel = $self->{machine}->channel;
    $self->{machine}->signal( 'TERM', $self->pid )
      if defined $self->{pending} && $self->busy;
    $channel->put( $self->{stream}, 'D', pack 'a N', 'X', 4 );
    $channel->await( "backend $self->{pid} to exit", sub { !$self->connected } );
    return;
}

sub DESTROY ($self) {
    return if ${^GLOBAL_PHASE} eq 'DESTRUCT' || !$self->connected;
    my $channel = $self->{machine}->channel;
    local ( $@, $! ) = ( '', 0 );
    $channel->put( $self->{stream}, 'E', '' ) if $channel->is_open;
    return;
}

1;
