package NumaTest::Util;

# Small functions that the other modules share.

use v5.36;
use Carp     qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(check_options expand_list shell_quote timeout);

sub timeout () { return $ENV{NUMA_TEST_TIMEOUT} || 120 }

sub shell_quote (@words) {
    return join ' ', map { q{'} . s/'/'\\''/gr . q{'} } @words;
}

sub expand_list ($text) {
    return map { /(\d+)-(\d+)/ ? $1 .. $2 : 0 + $_ } $text =~ /[\d-]+/g;
}

# A misspelt option must not leave a test testing something else.
sub check_options ( $options, @known ) {
    my %known   = map  { $_ => 1 } @known;
    my @unknown = grep { !$known{$_} } sort keys %$options;
    croak "unknown option @unknown; the options are @known" if @unknown;
    return;
}

1;
