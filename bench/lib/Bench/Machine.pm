# Files, and what the machine under the benchmark has.
package Bench::Machine;

use v5.36;
use Exporter   qw(import);
use List::Util qw(min);

our @EXPORT_OK = qw(available_mb balancing cpu_count cpus_of free_huge_mb huge_page_mb nodes peek
  proc_figure progress read_file segment_mb write_file);

sub read_file ($path) {
    open my $in, '<:raw', $path or die "could not read $path: $!\n";
    my $text = do { local $/ = undef; <$in> };
    close $in or die "could not read $path: $!\n";
    return $text;
}

sub write_file ( $path, $text, $mode = '>' ) {
    open my $out, $mode, $path or die "could not write $path: $!\n";
    print {$out} $text;
    close $out or die "could not write $path: $!\n";
    return;
}

sub progress ($line) {
    printf {*STDERR} "%3d:%02d %s\n", ( time - $^T ) / 60, ( time - $^T ) % 60, $line;
    return;
}

# For a file that need not be there, such as one of a process that may have ended.
sub peek ($path) {
    return eval { read_file($path) } // ( $@ eq "interrupted\n" ? die $@ : q{} );
}

# The number after "NAME:" in a file under /proc, or nothing.
sub proc_figure ( $file, $name ) { return peek("/proc/$file") =~ /^$name:\s*(\d+)/m ? $1 : () }

sub expand ($list) {
    return map { /(\d+)-(\d+)/ ? ( $1 .. $2 ) : $_ } $list =~ /[\d-]+/g;
}

sub allowed_cpus () { return expand( peek('/proc/self/status') =~ /^Cpus_allowed_list:(.*)/m ) }
sub cpu_count ()    { return scalar( () = allowed_cpus() ) }

# Those on which we may run. A kernel without NUMA has them all on node 0.
sub cpus_of ($node) {
    my $list    = peek("/sys/devices/system/node/node$node/cpulist") or return allowed_cpus();
    my %allowed = map { $_ => 1 } allowed_cpus();
    return grep { $allowed{$_} } expand($list);
}

sub nodes () {
    return grep { cpus_of($_) } expand( peek('/sys/devices/system/node/online') || 0 );
}

sub available_mb () {
    my @bytes = 1024 * proc_figure( 'meminfo', 'MemAvailable' );
    my ($group) = peek('/proc/self/cgroup') =~ m{^0::(.*)}m;
    while ( defined $group ) {
        push @bytes, peek("/sys/fs/cgroup$group/memory.max") =~ /(\d+)/;
        ($group) = $group =~ m{(.*)/};
    }
    return int( min(@bytes) / 2**20 );
}

sub huge_page_mb () { return ( proc_figure( 'meminfo', 'Hugepagesize' ) // 2048 ) / 1024 }

sub free_huge_mb () {
    my ( $free, $reserved ) = map { proc_figure( 'meminfo', "HugePages_$_" ) // 0 } qw(Free Rsvd);
    return ( $free - $reserved ) * huge_page_mb();
}

# Enough for a server's whole segment.
sub segment_mb ($pool_mb) { return int( $pool_mb * 1.05 ) + 128 }

sub balancing () { return ( peek('/proc/sys/kernel/numa_balancing') || 0 ) % 2 ? 'on' : 'off' }

1;
