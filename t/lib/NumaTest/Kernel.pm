package NumaTest::Kernel;

# A machine's methods that read /proc and /sys. They share no code with the
# extension, whose reports they check. NumaTest has the manual.

use v5.36;
use Carp           qw(croak);
use List::Util     qw(reduce);
use NumaTest::Util qw(expand_list);

no warnings 'portable';    ## no critic (ProhibitNoWarnings) addresses have 64 bits

my $NODES = '/sys/devices/system/node';

sub nodes ($self) { return expand_list( $self->read_file("$NODES/online") ) }

sub node_cpus ( $self, @nodes ) {
    my @cpus = sort { $a <=> $b }
      map { expand_list( $self->read_file("$NODES/node$_/cpulist") ) } @nodes;
    return @cpus;
}

sub process_status ( $self, $pid ) {
    return { $self->read_file("/proc/$pid/status") =~ /^(\w+):[ \t]*(.*)$/mg };
}

sub allowed_cpus ( $self, $pid ) {
    return expand_list( $self->process_status($pid)->{Cpus_allowed_list} );
}

sub allowed_nodes ( $self, $pid ) {
    my %allowed = map { $_ => 1 } $self->allowed_cpus($pid);
    return grep {
        grep { $allowed{$_} }
          $self->node_cpus($_)
    } $self->nodes;
}

sub children ( $self, $pid ) {
    my %title;
    for my $child ( split ' ', $self->read_file("/proc/$pid/task/$pid/children") ) {
        my $title = $self->try_read_file("/proc/$child/cmdline") or next;
        $title{$child} = $title =~ tr/\0/ /r =~ s/\s+\z//r;
    }
    return \%title;
}

sub _mappings ( $self, $pid ) {
    my @mappings;
    for ( split /\n/, $self->read_file("/proc/$pid/maps") ) {
        my ( $range, $mode, undef, $device, $inode, $name ) = split ' ', $_, 6;
        my ( $start, $end ) = map { hex } split /-/, $range;

        # A System V segment shows its id as the inode, which another object may have.
        $name //= '';
        push @mappings,
          {
            start  => $start,
            end    => $end,
            shared => scalar( $mode =~ /s$/ ),
            object => "$device $inode $name",
            name   => $name,
          };
    }
    return @mappings;
}

# The main segment is the largest shared object that is not a file. Whatever
# lies between its ends counts as part of it.
sub segment_mappings ( $self, $pid ) {
    my @mappings = $self->_mappings($pid);
    my ( %size, %parts );
    for ( grep { $_->{shared} && $_->{name} =~ m{^/(?:dev/zero|anon_hugepage|SYSV)} } @mappings ) {
        $size{ $_->{object} } += $_->{end} - $_->{start};
        push @{ $parts{ $_->{object} } }, $_;
    }
    my $main = reduce { $size{$a} > $size{$b} ? $a : $b } keys %size;
    croak "process $pid has no shared memory segment" if !defined $main;
    my ( $start, $end ) = ( $parts{$main}[0]{start}, $parts{$main}[-1]{end} );
    return grep { $_->{start} >= $start && $_->{end} <= $end } @mappings;
}

# Add to each mapping its policy, its page size, and its 4 kB pages by node.
sub _with_pages ( $self, $pid, @mappings ) {
    my %line = map { /^(\w+) (.*)/ ? ( hex $1 => $2 ) : () } split /\n/,
      $self->read_file("/proc/$pid/numa_maps");
    @mappings = grep { $line{ $_->{start} } } @mappings;
    for my $mapping (@mappings) {
        my $line  = $line{ $mapping->{start} };
        my ($kb)  = $line =~ /kernelpagesize_kB=(\d+)/;
        my %pages = $line =~ /\bN(\d+)=(\d+)/g;
        ( $mapping->{policy} ) = $line =~ /^((?:prefer \(many\)|weighted interleave)?\S*)/;
        $mapping->{page_size} = $kb && $kb * 1024;
        $mapping->{pages}     = { map { $_ => $pages{$_} * $kb / 4 } keys %pages };
    }
    return @mappings;
}

sub _total (@mappings) {
    my %total;
    for my $pages ( map { $_->{pages} } @mappings ) {
        $total{$_} += $pages->{$_} for keys %$pages;
    }
    return \%total;
}

sub numa_maps ( $self, $pid ) { return $self->_with_pages( $pid, $self->_mappings($pid) ) }

sub segment_pages ( $self, $pid ) {
    return _total( $self->_with_pages( $pid, $self->segment_mappings($pid) ) );
}

sub private_pages ( $self, $pid ) {
    return _total( grep { !$_->{shared} && $_->{name} !~ m{^/} } $self->numa_maps($pid) );
}

sub memory_policy ( $self, $pid ) {
    my ($stack) = grep { $_->{name} eq '[stack]' } $self->numa_maps($pid);
    return $stack ? $stack->{policy} : croak "process $pid has no stack";
}

sub huge_page_file ( $self, $node, $name, $kb = 2048 ) {
    return "$NODES/node$node/hugepages/hugepages-${kb}kB/$name";
}

sub free_huge_pages ( $self, $kb = 2048 ) {
    return { map { $_ => $self->read_file( $self->huge_page_file( $_, 'free_hugepages', $kb ) ) }
          expand_list( $self->read_file("$NODES/has_memory") ) };
}

1;
