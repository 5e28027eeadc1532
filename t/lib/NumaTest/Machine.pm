package NumaTest::Machine;

# Where a test's commands and servers run: NumaTest::Local or NumaTest::Guest.
# NumaTest has the manual. A subclass has channel(), which leads to its agent, and
# does for NumaTest::Server what differs between the two:
#
#   server_defaults                     options of a server, unless the test gives them
#   server_place                        "port", "host" and "data_dir" for a new server;
#                                       Cluster chooses those that are left out
#   as_server_user(@capabilities)       a prefix that runs a command as the server's user
#   start_server($server, %params)      returns the postmaster's pid, once it is ready
#   stop_server($server, $mode, %params)
#   leave_server($server)               at the test's end; its log is then in its logfile
#   server_runs($server)
#   server_log($server), whole_server_log($server)      since the last start, and the first
#   server_log_end($server)             the offset from which to wait for what comes next
#   await_server_log($server, $pattern, $offset)
#   query_session($server, %params)     the session for the server's own sql() and the like

use v5.36;
use Carp          qw(croak);
use Config        qw(%Config);
use NumaTest::Build ();
use NumaTest::Job ();
use Time::HiRes   qw(time);
use parent 'NumaTest::Kernel';

sub server_bindir ($self) { return NumaTest::Build::bindir() }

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

1;
