package NumaTest::Local;

# NumaTest::Kernel's view of /proc and /sys, for the machine that this runs on.

use v5.36;
use Carp qw(croak);
use parent 'NumaTest::Kernel';

sub new ($class) { return bless {}, $class }

sub try_read_file ( $self, $path ) {
    my $text;
    if ( open my $file, '<', $path ) {
        $text = do { local $/ = undef; <$file> };
        close $file;
    }
    return $text;
}

sub read_file ( $self, $path ) {
    return ( $self->try_read_file($path) // croak "could not read $path: $!" ) =~ s/\n\z//r;
}

1;
