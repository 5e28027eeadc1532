# Files, commands and progress lines, each failing with a message.
package Bench::Util;

use v5.36;
use Exporter qw(import);

our @EXPORT_OK = qw(read_file write_file append_file capture progress rotated median);

sub read_file ($path) {
    open my $in, '<:raw', $path or die "could not read $path: $!\n";
    my $text = do { local $/ = undef; <$in> };
    close $in or die "could not read $path: $!\n";
    return $text;
}

sub put ( $mode, $path, $text ) {
    open my $out, $mode, $path or die "could not write $path: $!\n";
    print {$out} $text;
    close $out or die "could not write $path: $!\n";
    return;
}

sub write_file  ( $path, $text ) { return put( '>',  $path, $text ); }
sub append_file ( $path, $text ) { return put( '>>', $path, $text ); }

# Returns what a command printed, on either stream. If the first argument is code,
# it is called with the command's pid once the first line has come.
sub capture (@command) {
    my $on_first_line = ref $command[0] ? shift @command : sub { };
    my $pid           = open( my $from, '-|' ) // die "could not fork: $!\n";
    become(@command) if $pid == 0;
    my $first = <$from> // q{};
    $on_first_line->($pid);
    my $output = join q{}, $first, <$from>;
    close $from or die "$command[0] failed:\n$output\n";
    return $output;
}

# For a forked child, which must not run the parent's destructors.
sub become (@command) {
    open STDERR, '>&', \*STDOUT or die "could not redirect errors: $!\n";
    exec { $command[0] } @command or print {*STDERR} "could not run $command[0]: $!\n";
    require POSIX;
    return POSIX::_exit(127);
}

sub progress ($line) {
    printf {*STDERR} "%3d:%02d %s\n", ( time - $^T ) / 60, ( time - $^T ) % 60, $line;
    return;
}

# Each round starts one item later, so that none is always first.
sub rotated ( $round, @items ) {
    return map { $items[ ( $_ + $round - 1 ) % @items ] } 0 .. $#items;
}

sub median (@values) {
    @values = sort { $a <=> $b } @values;
    return ( $values[ $#values / 2 ] + $values[ @values / 2 ] ) / 2;
}

1;
