# The guest's side of the lab's meter. lab/meter.c defines both files.
package Bench::Meter;

use v5.36;
use List::Util  qw(max sum);
use Bench::Util qw(read_file);

my $TABLE       = '/mnt/meter.bin';
my $CONTROL     = "$TABLE.control";
my $MAX_NODES   = 8;
my $MAX_REGIONS = 2048;

sub control (@words) {
    return Bench::Util::put( '+<', $CONTROL, pack 'Q*', @words );
}

sub pause () { return control(1); }

# Runs $code, passing it a function that starts the meter. Returns a hash of
# figures, with local and remote misses for each region whose start is given.
sub count ( $code, @starts ) {
    die "the meter takes at most $MAX_REGIONS regions\n" if @starts > $MAX_REGIONS;
    control( 1, scalar @starts, map { ( $_, 0, 0 ) } @starts );
    my @before = unpack 'Q*', read_file($TABLE);
    $code->( sub { control(0) } );
    pause();
    my @after = unpack 'Q*', read_file($TABLE);

    my ( $local, @by_memory_node );
    for my $cell ( 0 .. $#after ) {
        my $misses = $after[$cell] - $before[$cell];
        $by_memory_node[ $cell % $MAX_NODES ] += $misses;
        $local += $misses if $cell % $MAX_NODES == int( $cell / $MAX_NODES );
    }
    my $total  = sum(@by_memory_node) or die "the meter counted nothing\n";
    my @counts = unpack 'x16 (x8 Q2)' . @starts, read_file($CONTROL);
    return {
        misses       => $total,
        remote       => $total - $local,
        local_share  => 100 * $local / $total,
        busiest_node => 100 * max(@by_memory_node) / $total,
        regions      => [ map { [ splice @counts, 0, 2 ] } @starts ]
    };
}

1;
