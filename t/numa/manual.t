# The lab test that the manual shows to contributors passes.

use v5.36;
use File::Temp ();
use NumaTest;
use NumaTest::Local ();

my $manual = NumaTest::Local->new->read_file( checkout() . '/docs/contributing.md' );
my ($example) = $manual =~ /^```perl\n(.*?)^```/ms
  or die "the manual has no example\n";
my $file = File::Temp->new;
print {$file} $example;
close $file or die "could not write $file: $!\n";
do "$file" // die "the example broke off: $@\n";
