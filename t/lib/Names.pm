package Names;

# The complete lists of names that no one server shows, from the files that define them.

use v5.36;
use Carp                    qw(croak);
use Exporter                qw(import);
use File::Find              qw(find);
use NumaTest::Build         qw(checkout);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(alerts findings metrics reason_codes);

# All C source, without its comments.
sub _source () {
    state $source = do {
        my @files;
        find( sub { push @files, $File::Find::name if /\.[ch]\z/ }, checkout() . '/src' );
        join( "\n", map { slurp_file($_) } sort @files ) =~ s{("(?:[^"\\\n]|\\.)*")|/\*.*?\*/}{$1 // ''}gesr;
    };
    return $source;
}

# A short list means that the form of the definitions has changed.
sub _at_least ( $count, $what, @found ) {
    croak 'found only ' . @found . " $what" if @found < $count;
    return @found;
}

sub reason_codes () {
    return _at_least( 50, 'reason codes',
        _source() =~ /^\s*(?|NP_REASON\(\w+,\s*"(\w+)"\)|\[NP_REASON_\w+\] = "(\w+)",)/mg );
}

# Pairs of name and severity.
sub findings () {
    my %severity = map { lc } _source() =~ /^\s*\{"(\w+)", \w+,\s+NP_SEVERITY_(\w+)/mg;
    return %severity{ _at_least( 15, 'findings', keys %severity ) };
}

# Pairs of name and { labels => [...], values => [...] }.
sub metrics () {
    my ($queries) = slurp_file( checkout() . '/monitoring/sql-exporter.yml' ) =~ /^ +queries:(.*)/ms;
    my %metrics;
    for my $query ( split /^ +- name: /m, $queries ) {
        my ($name) = $query =~ /\A(\w+)/ or next;
        $metrics{"sql_$name"}{$_} = [ map { /\w+/g } $query =~ /^ +$_: \[(.*?)\]/ms ]
          for qw(labels values);
    }
    return %metrics{ _at_least( 5, 'metrics', keys %metrics ) };
}

sub alerts () {
    return _at_least( 3, 'alerts',
        slurp_file( checkout() . '/monitoring/alerts.yml' ) =~ /^ +- alert: (\w+)/mg );
}

1;
