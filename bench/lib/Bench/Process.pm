# A child process: a command, a server, a load or a psql that stays connected. It
# ends when the object goes out of scope.
package Bench::Process;

use v5.36;
use Exporter       qw(import);
use IPC::Open3     qw(open3);
use Bench::Machine qw(peek);

our @EXPORT_OK = qw(capture);

my $END = 'end of the answer';

# Both output streams come to us, or go to the file handle "log". "signal" ends it.
sub start ( $class, $command, %how ) {
    my $self = bless { name => $command->[0], output => q{}, signal => 'TERM', %how }, $class;
    $self->{from} = '>&' . fileno $how{log} if $how{log};
    $self->{pid}  = open3( $self->{to}, $self->{from}, undef, @{$command} );
    return $self;
}

sub capture (@command) { return Bench::Process->start( \@command )->finish }

sub is_running ($self) { return peek("/proc/$self->{pid}/stat") !~ /[)] Z / }

sub next_line ($self) {
    my $line = readline( $self->{from} ) // return;
    $self->{output} .= $line;
    return $line;
}

# Waits for its end, and returns all that it printed. Dies if it failed.
sub finish ($self) {
    close $self->{to};
    $self->{output} .= join q{}, readline $self->{from};
    waitpid delete $self->{pid}, 0;
    return $? ? die "$self->{name} failed:\n$self->{output}\n" : $self->{output};
}

# For psql. Asking and answering are apart so that several sessions can work at once.
sub ask ( $self, $sql ) {
    local $SIG{PIPE} = 'IGNORE';
    $self->{output} = q{};
    syswrite $self->{to}, "$sql\n\\echo $END\n";
    return $self;
}

sub answer ($self) {
    while ( defined( my $line = $self->next_line ) ) {
        return $self->{output} =~ s/$END\n\z//r if $line eq "$END\n";
    }
    die "psql failed:\n$self->{output}\n";
}

sub DESTROY ($self) {
    local $? = 0;
    my $pid = $self->{pid} or return;
    close $self->{to};
    kill $_, $pid for $self->{signal}, 'CONT';
    waitpid $pid, 0;
    return;
}

1;
