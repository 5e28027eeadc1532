package NumaTest::Node;

use v5.36;
use NumaTest::Setup ();
BEGIN { NumaTest::Setup::prepare_this_machine() }
use Exporter         qw(import);
use NumaTest::Build  qw(bindir checkout pg_config program refuse);
use NumaTest::Local  ();
use NumaTest::Server ();
use NumaTest::Util   qw(poll_until);

## no critic (ProhibitAutomaticExportation) as in Test::More
our @EXPORT = qw(new_node kernel bindir checkout pg_config poll_until program refuse);
## use critic

# The template's superuser. PostgreSQL::Test::Utils has just cleared this.
$ENV{PGUSER} = 'postgres';    ## no critic (RequireLocalizedPunctuationVars)

sub kernel () { return NumaTest::Local->new }

sub new_node (%options) { return NumaTest::Server->create( kernel(), %options ) }

1;

__END__

=head1 NAME

NumaTest::Node - throwaway PostgreSQL servers on this machine

=head1 SYNOPSIS

    use v5.36;
    use NumaTest::Node;
    use PostgreSQL::Test::Utils;
    use Test::More;

    my $node = new_node( settings => { 'numa_placement.buffers' => 'striped' } );
    is( $node->safe_psql( 'postgres', 'SELECT state FROM numa_placement_status' ), 'active' );
    done_testing;

Run it with C<tools/test t/NAME.t>.

=head1 DESCRIPTION

For tests on this machine. Load it before PostgreSQL's modules: it finds them,
stages the extension, puts the staged programs on PATH, and changes to a new
directory under F</tmp>. A failed test shows the end of each log, and leaves that
directory behind.

The server refuses to run as root. A test that root starts therefore goes on as
C<nobody>, and C<checkout()> is then a copy that this user can read.

PG_CONFIG and NUMA_TEST_BINDIR are as in L<NumaTest>.

=head1 FUNCTIONS

    new_node(%options)      a running server; NumaTest has its options and
                            methods under SERVERS
    kernel()                this machine, with read_file and the methods
                            under "What the kernel says" in NumaTest
    refuse('EPERM', @calls) a command under which those system calls fail

C<bindir>, C<checkout>, C<pg_config>, C<poll_until> and C<program>
are as in L<NumaTest>.

=cut
