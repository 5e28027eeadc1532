# The property tests in t/unit, under ASan and UBSan. UNIT_SEED picks other cases.

use v5.36;
use File::Glob qw(bsd_glob);
use NumaTest;
use Test::More;

my $top  = checkout();
my $unit = host->dir . '/unit';
host->run( shell_quote( "$top/tools/lib/build-pure", $unit, bsd_glob("$top/t/unit/*.c") ), 600 );

for my $name ( split /\n/, host->run($unit) ) {
    my ( $output, $status ) = host->try_run( shell_quote( $unit, $name ) );
    is( $status, 0, $name ) or diag($output);
}
done_testing;
