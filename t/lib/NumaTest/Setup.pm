package NumaTest::Setup;

# Loading this gives the process what PostgreSQL's test modules expect of PGXS: their place
# in @INC, and a directory to write in. It must come before they are loaded;
# NumaTest::Server sees to it. At the end, it looks through the logs of all servers.

use v5.36;
use File::Basename  qw(dirname);
use File::Glob      qw(bsd_glob);
use File::Temp      qw(tempdir);
use List::Util      qw(first);
use NumaTest::Build qw(bindir checkout give_up_root pg_config program template);
use NumaTest::Util  qw(faults_in);
use Test::More      ();

## no critic (RequireLocalizedPunctuationVars) these are for the whole test

# Let the END blocks stop the servers.
use sigtrap qw(die normal-signals);

my $LOG_LINES = 60;
my $test_pid  = $$;

# A server built without --enable-tap-tests, such as conda-forge's, lacks the
# modules. They only run its programs, so those of another version will do.
my $pgxs_tests = dirname( pg_config('--pgxs') ) . '/../test';
my $modules    = first { -f "$_/PostgreSQL/Test/Cluster.pm" } "$pgxs_tests/perl", @INC,
  reverse bsd_glob('/usr/lib/postgresql/*/lib/pgxs/src/test/perl');
die "PostgreSQL::Test::Cluster is not installed: run tools/test, or name its place in PERL5LIB\n"
  if !$modules;
unshift @INC, $modules;

# Not in TMPDIR: a socket's path must be short. It is kept if the test fails.
my $work = tempdir( 'numa_placement-XXXXXX', DIR => '/tmp', CLEANUP => !$ENV{PG_TEST_NOCLEAN} );

# 15 takes the first of these three, and later versions the other two.
@ENV{qw(TESTDIR TESTDATADIR TESTLOGDIR)} = ( $work, "$work/tmp_check", "$work/tmp_check/log" );

# Servers on this machine also need programs on PATH, and a user other than root.
# Call this at compile time, before PostgreSQL's modules make their directories.
sub prepare_this_machine () {

    # These are kept between runs, in the cache of the user who started the test.
    my $bindir = bindir();
    program('agent');
    template( templates => 1, extension => 1 );

    delete @ENV{ grep { /^PG[A-Z]/ } keys %ENV };
    $ENV{PATH}            = "$bindir:$ENV{PATH}";
    $ENV{PG_CONFIG}       = pg_config('--bindir') . '/pg_config';
    $ENV{PG_REGRESS}      = "$pgxs_tests/regress/pg_regress";
    @ENV{qw(HOME TMPDIR)} = ( $work, $work );

    give_up_root($work) if $> == 0;
    chdir $work or die "$work: $!\n";

    # Perl gives up its search at a directory that it may not enter.
    @INC = ( checkout() . '/t/lib', grep { ref || -x } @INC );
    $ENV{PERL5LIB} = join ':', grep { !ref } @INC;
    return;
}

sub _logs () { return bsd_glob("$work/tmp_check/log/*") }

sub _lines ($path) {
    open my $log, '<', $path or return;
    my @lines = <$log>;
    close $log;
    return @lines;
}

# PostgreSQL's modules send standard error to a log, and with it why a test died.
sub _show_logs () {
    my @text;
    for my $path ( _logs() ) {
        my @lines = _lines($path);
        splice @lines, 0, -$LOG_LINES if @lines > $LOG_LINES;
        push @text, "The end of $path:\n", @lines;
    }
    Test::More::diag(@text);
    return;
}

END {
    if ( $work && $$ == $test_pid ) {

        # The process that met a fault may be one that the test has not missed.
        if ( my @faults = map { faults_in($_) } map { _lines($_) } _logs() ) {
            Test::More::diag(@faults);
            $? ||= 1;
        }
        _show_logs() if $? || !Test::More->builder->is_passing;
        chdir '/';
    }
}

1;
