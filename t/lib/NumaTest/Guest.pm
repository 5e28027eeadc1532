package NumaTest::Guest;

# A machine emulated by lab/guest. NumaTest has the manual.

use v5.36;
use Carp              qw(croak);
use File::Basename    qw(dirname);
use File::Temp        ();
use NumaTest::Build   qw(bindir cache_dir checkout pg_config program);
use NumaTest::Channel ();
use NumaTest::Server  ();
use NumaTest::Util    qw(check_options shell_quote);
use Test::More        ();
use parent 'NumaTest::Machine';

my @OPTIONS = qw(nodes cpus mb layout sockets threads swap kernel kernel_args limit);

# Longer than lab/guest takes to give up on a boot, with all its tries.
my $BOOT_SECONDS = 300;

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
    return bless { kernel => $options{kernel}, channel => $channel, job => $job }, $class;
}

# Wait for the agent. A boot that lab/guest had to repeat shows in the test's output.
sub await_boot ($self) {
    $self->channel->await_agent($BOOT_SECONDS);
    Test::More::diag($_) for _console( $self->{job} ) =~ /^(guest: .*booting again.*)/mg;
    return $self;
}

sub kernel  ($self) { return $self->{kernel} }
sub channel ($self) { return $self->{channel} }
sub dir     ($self) { return '/var/tmp' }

sub server ( $self, %options ) { return NumaTest::Server->create( $self, %options ) }

sub server_defaults ($self) { return () }

# A guest that has a /usr of its own has the extension installed there. This machine's
# PostgreSQL still makes the data directories.
sub server_bindir ($self) { return $ENV{GUEST_USR} ? pg_config('--bindir') : bindir() }

sub server_place ($self) {
    my $dir = $self->dir . '/s' . $self->{servers}++;
    return ( port => 5432, host => $dir, data_dir => $dir );
}

sub as_server_user ( $self, @capabilities ) {
    my $list = join ',', map { "+$_" } @capabilities;
    return NumaTest::Build::as_server_user() . ( $list && " --inh-caps=$list --ambient-caps=$list" );
}

# One job for each start of the server. The postmaster is that job and the log is its output,
# which spares the emulator pg_ctl's processes and polling.
sub _jobs ( $self, $server ) { return $self->{postmasters}{ $server->name } //= [] }
sub _job  ( $self, $server ) { return $self->_jobs($server)->[-1] }

sub start_server ( $self, $server ) {
    my $job = $self->spawn( $server->launch_script('postgres') );
    push @{ $self->_jobs($server) }, $job;
    my $pid = $job->wait_for( $server->ready_message );

    # In a pid namespace of its own, the log does not have the pid that we see.
    ($pid) = keys %{ $self->children( $job->pid ) } if $pid == 1;
    return $pid;
}

sub stop_server ( $self, $server, $mode ) {
    my $signal = { smart => 'TERM', fast => 'INT', immediate => 'QUIT' }->{$mode}
      // croak "\"$mode\" is not a shutdown mode";
    croak "the server has stopped by itself:\n" . $server->log_text if !$server->running;
    $self->signal( $signal, $server->pid );
    $self->_job($server)->finish;
    return 1;
}

# The server itself ends with the guest.
sub leave_server ( $self, $server ) {
    return PostgreSQL::Test::Utils::append_to_file( $server->logfile, $server->whole_log );
}

sub server_runs ( $self, $server ) { return $self->_job($server) && $self->_job($server)->running }

sub server_log ( $self, $server ) {
    return $self->_job($server) ? $self->_job($server)->output : '';
}

sub whole_server_log ( $self, $server ) {
    return join '', map { $_->output_so_far } @{ $self->_jobs($server) };
}

sub server_log_end ( $self, $server ) { return length $self->server_log($server) }

sub await_server_log ( $self, $server, $pattern, $offset ) {
    return $self->_job($server)->wait_for( $pattern, $offset );
}

# A new backend costs the emulator more than most queries.
sub query_session ( $self, $server ) { return $server->kept_session }

sub refuse ( $self, $action, @calls ) {
    return shell_quote( NumaTest::Build::refuse( $action, @calls ) );
}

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

sub node_memory ( $self, $node ) {
    my %kb =
      $self->read_file("/sys/devices/system/node/node$node/meminfo") =~ /(\S+):\s+(\d+) kB/g;
    return {
        free      => 1024 * $kb{MemFree},
        available => 1024 * ( $kb{MemFree} + $kb{'Active(file)'} + $kb{'Inactive(file)'} )
    };
}

# In steps, since the kernel gives up other memory too as the node fills.
sub fill_node ( $self, $node, $left ) {
    my $size = 0;
    $self->run("exec mount -t tmpfs -o mpol=bind:$node hog /run");
    for ( 1 .. 5 ) {
        my $excess = $self->node_memory($node)->{available} - $left * 2**20;
        last if $excess < 2**20;
        $size += $excess;
        $self->run("exec fallocate -l $size /run/hog");
    }
    return;
}

# Each CPU keeps free pages for itself, which are in no count: up to an eighth of a node.
# Call this right after the boot, since it does not take back what they already keep.
sub count_free_memory_closely ($self) {

    # Nor may the kernel reclaim file cache unasked, to mend fragmentation.
    $self->write_file( '/proc/sys/vm/watermark_boost_factor', 0 );
    return $self->write_file( '/proc/sys/vm/percpu_pagelist_high_fraction', 1000 );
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
    $self->channel->finish;
    return;
}

1;
