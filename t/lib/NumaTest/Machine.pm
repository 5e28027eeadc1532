package NumaTest::Machine;

# What the guest and the host have in common. NumaTest has the manual.

use v5.36;
use Carp             qw(croak);
use Config           qw(%Config);
use NumaTest::Build  qw(program);
use NumaTest::Job    ();
use NumaTest::Server ();
use NumaTest::Util   qw(shell_quote);
use Time::HiRes      qw(time);
use parent 'NumaTest::Kernel';

sub channel ($self) { return $self->{channel} }
sub dir     ($self) { return "$self->{dir}" }
sub servers ($self) { return @{ $self->{servers} // [] } }

sub server ( $self, %options ) {
    my $start  = delete $options{start} // 1;
    my $server = NumaTest::Server->new( $self, $self->dir . '/s' . $self->servers, %options );
    push @{ $self->{servers} }, $server;
    return $start ? $server->start : $server;
}

sub spawn ( $self, $command ) { return NumaTest::Job->new( $self, $command ) }

sub run ( $self, $command, $seconds = undef ) {
    return $self->spawn($command)->finish($seconds);
}

sub try_run ( $self, $command, $seconds = undef ) {
    my $job    = $self->spawn($command);
    my $status = $job->status($seconds);
    return wantarray ? ( $job->output =~ s/\n\z//r, $status ) : croak 'try_run returns a list';
}

sub try_read_file ( $self, $path ) { return $self->channel->request( 'R', $path ) }

sub read_file ( $self, $path ) {
    return ( $self->try_read_file($path) // croak "could not read $path: $!" ) =~ s/\n\z//r;
}

sub write_file ( $self, $path, $contents ) {
    $self->channel->request( 'W', "$path\0$contents" ) // croak "could not write $path: $!";
    return;
}

sub list_files ( $self, $pattern ) {
    my @paths = split /\n/,
      $self->channel->request( 'G', $pattern ) // croak "could not list $pattern: $!";
    return @paths;
}

sub signal ( $self, $name, $pid ) {
    my @names    = split ' ', $Config{sig_name};
    my ($number) = grep { $names[$_] eq $name } 0 .. $#names;
    croak "there is no signal $name" if !defined $number;
    croak "\"@{[ $pid // '' ]}\" is not one process or group"
      if ( $pid // '' ) !~ /^-?\d+$/ || abs $pid < 2;
    return defined $self->channel->request( 'K', "$pid $number" );
}

# Fetch all output that has been written until now.
sub catch_up ($self) {
    $self->try_read_file('/dev/null') if $self->channel->is_open;
    return;
}

sub pause ( $self, $seconds ) {
    my $end = time + $seconds;
    while ( ( my $remaining = $end - time ) > 0 ) { $self->channel->pump($remaining) }
    return;
}

sub refuse ( $self, $action, @calls ) {
    return shell_quote( program( 'refuse', '-lseccomp' ), $action, join( ',', @calls ), '--' );
}

1;
