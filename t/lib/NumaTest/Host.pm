package NumaTest::Host;

# The machine that the test itself runs on. NumaTest has the manual.

use v5.36;
use Carp              qw(croak);
use File::Temp        ();
use NumaTest::Build   qw(program);
use NumaTest::Channel ();
use parent 'NumaTest::Machine';

sub new ($class) {
    my $agent = program('agent');

    # Not in TMPDIR: a socket's path must be short.
    my $dir = File::Temp->newdir( 'numa_placement-XXXXXX', DIR => '/tmp' );
    chmod 0755, "$dir" or croak "$dir: $!";
    my $channel = NumaTest::Channel->new(
        sub ($socket) {
            delete @ENV{ grep { /^PG/ && $_ ne 'PG_CONFIG' } keys %ENV };
            open STDIN,  '<&', $socket  or croak "dup: $!";
            open STDOUT, '>&', \*STDERR or croak "dup: $!";
            close $socket;
            chdir $dir  or croak "$dir: $!";
            exec {$agent} $agent or croak "$agent: $!";
        },
        sub { '' }
    );
    $channel->await_agent;
    return bless { dir => $dir, channel => $channel }, $class;
}

sub is_guest ($self) { return 0 }
sub is_root  ($self) { return $> == 0 }

sub halt ($self) {
    $self->channel->finish;
    delete $self->{dir};
    return;
}

1;
