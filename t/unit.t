# The property tests in t/unit, under ASan and UBSan. UNIT_SEED picks other cases.

use v5.36;
use File::Glob      qw(bsd_glob);
use File::Temp      ();
use IPC::Run        qw(run timeout);
use NumaTest::Build qw(checkout shell);
use NumaTest::Util  qw(shell_quote);
use Test::More;

my $top  = checkout();
my $dir  = File::Temp->newdir;
my $unit = "$dir/unit";
shell( shell_quote( "$top/tools/lib/build-pure", $unit, bsd_glob("$top/t/unit/*.c") ) );

for my $name ( split /\n/, shell( shell_quote($unit) ) ) {
    my $output;
    ok( run( [ $unit, $name ], '>&', \$output, timeout(120) ), $name ) or diag($output);
}
done_testing;
