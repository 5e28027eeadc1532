# The guest's side of the lab's meter, whose two files lab/meter.c defines, and the names
# of the parts of a server's address space. Every server process, background workers
# included, is forked from the postmaster, so they agree on those. The load generator's
# addresses are randomized apart, and fall between.
package Bench::Meter;

use v5.36;
use List::Util     qw(max sum uniq);
use Bench::Machine qw(read_file write_file);

my $TABLE       = '/mnt/meter.bin';
my $CONTROL     = "$TABLE.control";
my $MAX_NODES   = 8;
my $MAX_REGIONS = 2048;

# How far a backend's heap, stack and later mappings may reach.
my ( $HEAP_BYTES, $STACK_BYTES, $MAPPINGS_BYTES ) = ( 1 << 29, 1 << 23, 1 << 32 );

# An anonymous allocation follows the named one that owns it.
my %AFTER = (
    'Proc Header'                => 'PGPROC and its dense arrays',
    'Shared Buffer Lookup Table' => 'Shared Buffer Lookup Table entries'
);

sub control (@words) { return write_file( $CONTROL, pack( 'Q*', @words ), '+<' ) }
sub pause ()         { return control(1) }
sub resume ()        { return control(0) }

# Runs $code, which calls resume() when the meter is to start. Returns a hash of figures,
# with the misses "local in NAME" and "remote in NAME" of the regions under "profile".
sub count ( $code, @regions ) {
    die "the meter takes at most $MAX_REGIONS regions\n" if @regions > $MAX_REGIONS;
    control( 1, scalar @regions, map { ( $_->[0], 0, 0 ) } @regions );
    my @before = unpack 'Q*', read_file($TABLE);
    $code->();
    pause();
    my @after = unpack 'Q*', read_file($TABLE);

    my ( $local, @by_memory_node, %profile );
    for my $cell ( 0 .. $#after ) {
        my $misses = $after[$cell] - $before[$cell];
        $by_memory_node[ $cell % $MAX_NODES ] += $misses;
        $local += $misses if $cell % $MAX_NODES == int( $cell / $MAX_NODES );
    }
    my $total  = sum(@by_memory_node) or die "the meter counted nothing\n";
    my @counts = unpack 'x16 (x8 Q2)' . @regions, read_file($CONTROL);
    for my $name ( map { $_->[1] =~ tr/,/ /r } @regions ) {
        $profile{"$_ in $name"} += shift @counts for qw(local remote);
    }
    return {
        misses       => $total,
        remote       => $total - $local,
        local_share  => 100 * $local / $total,
        busiest_node => 100 * max(@by_memory_node) / $total,
        profile      => [ %profile{ sort keys %profile } ]
    };
}

sub shared_layers ( $server, $start, $end ) {
    my @layers = [ $start, $end, 'shared: LWLocks and semaphores' ];
    my $rows   = $server->psql(<<~'SQL');
		SELECT off, allocated_size, name FROM pg_shmem_allocations
		WHERE off IS NOT NULL AND name IS NOT NULL ORDER BY off;
		SQL
    for my $row ( split /\n/, $rows ) {
        my ( $offset, $size, $name ) = split /[|]/, $row;
        my $after = $AFTER{$name} // "anonymous after $name";
        push @layers, [ $start + $offset, $end, "shared: $name" ],
          [ $start + $offset + $size, $end, "shared: $after" ];
    }
    return @layers;
}

sub mappings ($pid) {
    my @mappings;
    for my $line ( grep { !/\[vsyscall\]/ } split /\n/, read_file("/proc/$pid/maps") ) {
        my ( $range, $access, $path ) = $line =~ /^(\S+) (\S+)(?: \S+){3} *(.*)/;
        my ( $start, $end ) = map { unpack 'Q>', pack 'H16', sprintf '%016s', $_ } split /-/,
          $range;
        my $owner = ( $path || $mappings[-1]{path} ) =~ m{/postgres$} ? 'postgres' : 'libraries';
        my $name =
            $access =~ /s/     ? 'shared: other mappings'
          : $path eq '[heap]'  ? 'private: heap inherited from the postmaster'
          : $path eq '[stack]' ? 'private: stack'
          : $access =~ /w/     ? "private: variables of $owner"
          :                      "file: constants of $owner";
        push @mappings, { start => $start, end => $end, path => $path, name => $name };
    }
    return @mappings;
}

# Returns [start, name] for the whole address space, in ascending order.
sub regions ($server) {
    my @mappings = mappings( $server->{pid} );
    my ( $heap,   $stack )  = grep { $_->{path} =~ /^\[(?:heap|stack)\]/ } @mappings;
    my ( $lowest, @higher ) = grep { $_->{start} >= $heap->{end} && $_ != $stack } @mappings;
    my ($top) = grep { $_->{path} =~ m{/ld-} } reverse @higher;
    my @segment =
      grep { $_->{path} =~ m{^/(?:dev/zero|anon_hugepage|SYSV)} && $_->{end} - $_->{start} > 2**16 }
      @mappings;

    # Later layers lie on top of earlier ones.
    my $later  = 'mapped after fork: large allocations and dynamic shared memory';
    my @layers = (
        [ 0,            ~0,                                  'pgbench' ],
        [ $heap->{end}, $heap->{end} + $HEAP_BYTES,          'private: heap grown after fork' ],
        [ $stack->{end} - $STACK_BYTES,       $stack->{end}, 'private: stack' ],
        [ $lowest->{start} - $MAPPINGS_BYTES, $top->{end},   $later ],
        ( map { [ @{$_}{qw(start end name)} ] } @mappings ),
        shared_layers( $server, $segment[0]{start}, $segment[-1]{end} )
    );
    my @edges = sort { $a <=> $b } uniq map { @{$_}[ 0, 1 ] } @layers;
    my %index = map  { $edges[$_] => $_ } 0 .. $#edges;
    my @names;
    for my $layer (@layers) {
        $names[$_] = $layer->[2] for $index{ $layer->[0] } .. $index{ $layer->[1] } - 1;
    }
    return
      map { [ $edges[$_], $names[$_] ] } grep { !$_ || $names[$_] ne $names[ $_ - 1 ] } keys @names;
}

1;
