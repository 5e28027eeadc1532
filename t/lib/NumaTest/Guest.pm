package NumaTest::Guest;

# A machine emulated by lab/guest. NumaTest has the manual.

use v5.36;
use Carp              qw(croak);
use File::Basename    qw(dirname);
use File::Temp        ();
use NumaTest::Build   qw(bindir cache_dir checkout pg_config program);
use NumaTest::Channel ();
use NumaTest::Util    qw(check_options shell_quote);
use parent 'NumaTest::Machine';

my @OPTIONS = qw(nodes cpus mb layout sockets kernel kernel_args limit);

sub _console ($job) {
    open my $file, '<', "$job/console" or return '';
    my $text = do { local $/ = undef; <$file> };
    close $file;
    return $text eq '' ? '' : "\nThe guest's console:\n$text";
}

sub new ( $class, %options ) {
    check_options( \%options, @OPTIONS );
    $options{kernel} //= $ENV{KERNEL} || '6.12';
    $options{limit}  //= 3600;

    # The emulator reuses translated code when its addresses stay the same.
    $options{kernel_args} = join ' ', 'norandmaps', $options{kernel_args} // ();
    my $share = join ':', cache_dir(), dirname( bindir() ), dirname( pg_config('--bindir') );
    my $agent = shell_quote( program('agent') );

    my $job = File::Temp->newdir( 'numa_placement-XXXXXX', TMPDIR => 1 );
    open my $script, '>', "$job/job.sh" or croak "$job/job.sh: $!";
    print {$script} "until [ -e /dev/vport*p1 ]; do sleep 0.01; done\n",
      "exec $agent <>/dev/vport*p1\n";
    close $script or croak "$job/job.sh: $!";

    my $channel = NumaTest::Channel->new(
        sub ($socket) {
            local @ENV{ map { uc } @OPTIONS } = map { $_ // '' } @options{@OPTIONS};
            local @ENV{qw(SHARE METER)} = ( $share, '' );
            open STDOUT, '>',  "$job/console" or croak "$job/console: $!";
            open STDERR, '>&', \*STDOUT       or croak "dup: $!";
            exec checkout() . '/lab/guest', "$job",
              -chardev => 'socket,id=agent,fd=' . fileno $socket,
              -device  => 'virtio-serial-pci,max_ports=2',
              -device  => 'virtserialport,chardev=agent,nr=1'
              or croak "lab/guest: $!";
        },
        sub { _console($job) }
    );
    return
      bless { dir => '/var/tmp', kernel => $options{kernel}, channel => $channel, job => $job },
      $class;
}

sub is_guest ($self) { return 1 }
sub is_root  ($self) { return 1 }
sub kernel   ($self) { return $self->{kernel} }

sub set_huge_pages ( $self, $counts, $kb = 2048 ) {
    for my $node ( grep { defined $counts->[$_] } 0 .. $#$counts ) {
        my $file = $self->huge_page_file( $node, 'nr_hugepages', $kb );
        $self->write_file( $file, $counts->[$node] );
        my $got = $self->read_file($file);
        croak "node $node has $got huge pages of $kb kB, not $counts->[$node]"
          if $got != $counts->[$node];
    }
    return;
}

sub cgroup ( $self, $name, %files ) {
    my $dir = "/sys/fs/cgroup/$name";
    if ( !$self->list_files($dir) ) {
        $self->write_file( '/sys/fs/cgroup/cgroup.subtree_control', '+cpuset +hugetlb' );
        $self->run( 'mkdir ' . shell_quote($dir) );
    }
    for my $file ( sort keys %files ) {
        $self->write_file( '/sys/fs/cgroup/cgroup.subtree_control', '+' . $file =~ s/\..*//r )
          if $file !~ /^cgroup\./;
        $self->write_file( "$dir/$file", "$files{$file}\n" );
    }
    return $dir;
}

sub halt ($self) {
    $self->channel->finish('TERM');
    return;
}

1;
