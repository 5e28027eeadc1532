package Stress::Actions;

# What the stress test does to its server. An action is given a Stress::Rig. It must work in
# any state that the others leave, and must cost a server without the extension nothing but time.
#
# One that returns code has begun a condition, which that code ends some steps later. The server
# may have crashed or restarted meanwhile. One that returns false found nothing to act on.

use v5.36;
use Carp       qw(croak);
use Exporter   qw(import);
use List::Util qw(pairkeys);
use NumaTest   qw(expand_list pg_version program shell_quote);

our @EXPORT_OK = qw(act action_names pick restarts);

my $MB = 2**20;

my %VALUES = (
    enabled         => [qw(on on on off)],
    weights         => [ 'auto', 'memory', '0:3,1:1', '2:0', '1:5,3:2' ],
    process_memory  => [qw(inherit local interleave)],
    pin_workers     => [qw(auto auto on spread off)],
    local_scans     => [qw(on on auto count off)],
    parallel_memory => [qw(auto local interleave)],
    pin_backends    => [qw(off auto on)],
);

# CPUs and memory nodes, by the number of nodes. Each has an even CPU, which is never offline.
my %CPUSETS = (
    4 => [ '0-7 0-3', '0-7 0-3', '0-5 0-2', '2-7 1,3', '4-5 2' ],
    2 => [ '0-7 0-1', '0-7 0-1', '0-5 0-1', '2-7 0',   '4-7 1', '0,2,4,6 0-1' ],
);

sub pick (@choices) { return $choices[ rand @choices ] }

# Some of these nodes may be outside the cpuset, and there is no node 9.
sub _node_list ($rig) {
    my ( $one, $other ) = map { pick $rig->nodes } 1, 2;
    return pick $one, $one, "$one,$other", "$one,9", join ',', $rig->nodes;
}

sub _usable_cpu ($rig) {
    return pick grep { $_ % 2 == 0 } expand_list( $rig->reading('cpuset.cpus') );
}

sub _hang_up (@sessions) {
    $_->disconnect for grep { $_->connected } @sessions;
    return;
}

# Settings

sub reload ($rig) {
    $rig->reload( map { $_ => pick @{ $VALUES{$_} } } sort keys %VALUES );
    return 1;
}

sub background_nodes ($rig) {
    $rig->reload( background_nodes => pick '', map { _node_list($rig) } 1 .. 3 );
    return 1;
}

# The home of the load's sessions changes a few times, and is reset in the end.
sub _moving_home ( $rig, $owner ) {
    my $session = $rig->server->session;
    for ( 1 .. 3 ) {
        $session->sql( "ALTER $owner SET numa_placement.home_nodes = '" . _node_list($rig) . q{'} );
        $rig->lab->pause( rand 0.5 );
    }
    return sub { $rig->sql("ALTER $owner RESET numa_placement.home_nodes") };
}

sub database_home ($rig) { return _moving_home( $rig, 'DATABASE postgres' ) }
sub role_home     ($rig) { return _moving_home( $rig, 'ROLE postgres' ) }

sub auto_homes ($rig) {
    $rig->reload( home_nodes => 'auto' );
    return sub { $rig->reload( home_nodes => '' ) };
}

# A session acts as a role with a home: in turn with its own, as behind a pooler, and then
# for good. The role is dropped under it.
sub set_role ($rig) {
    my $session = $rig->server->session;
    my $read    = 'SELECT count(*) FROM pgbench_tellers';
    $session->sql('CREATE ROLE lodger IN ROLE pg_read_all_data');
    $session->sql( q{ALTER ROLE lodger SET numa_placement.home_nodes = '} . _node_list($rig) . q{'} );
    for my $role (qw(lodger NONE lodger NONE lodger)) {
        $rig->lab->pause( rand 0.5 );
        $session->sql($_) for "SET ROLE $role", $read;
    }
    return sub {
        $rig->sql('DROP ROLE lodger');
        _hang_up($session);
    };
}

# A database with a home is created, used, and dropped under a session.
sub tenant ($rig) {
    my $move = sub {
        $rig->sql(
            q{ALTER DATABASE tenant SET numa_placement.home_nodes = '} . _node_list($rig) . q{'} );
    };
    $rig->sql('CREATE DATABASE tenant');
    $move->();
    my $resident = $rig->server->session( database => 'tenant' );
    $resident->sql('CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 10000) i');
    return sub {
        $move->();
        my $sum = $rig->sql( 'SELECT sum(i) FROM t', database => 'tenant' );
        $rig->sql('DROP DATABASE tenant WITH (FORCE)');
        undef $resident;
        croak "the tenant's rows add up to $sum" if $sum != 50_005_000;
    };
}

# CPUs

sub cpuset ($rig) {
    $rig->end_condition('outside_neighbour');
    my ( $cpus, $mems ) = split ' ', pick @{ $CPUSETS{ $rig->nodes } };
    return $rig->limit( 'cpuset.cpus' => $cpus, 'cpuset.mems' => $mems );
}

sub hotplug ($rig) {
    my $file = '/sys/devices/system/cpu/cpu' . pick( 1, 3, 5, 7 ) . '/online';
    $rig->lab->write_file( $file, 0 );
    return sub { $rig->lab->write_file( $file, 1 ) };
}

# The server gets a cpuset of its own below db's, and loses it. Linux 6.1 resets all masks.
sub cpuset_controller ($rig) {
    $rig->limit( 'cgroup.subtree_control' => '+cpuset' );
    return sub { $rig->limit( 'cgroup.subtree_control' => '-cpuset' ) };
}

# One loop for each of the node's CPUs. Returns the code that ends them.
sub _busy_loops ( $rig, $node, $nice ) {
    my @cpus = $rig->cpus_of($node);
    my $list = join ',', @cpus;
    my @jobs = map {
        $rig->lab->spawn(
            "exec nice -n $nice taskset -c $list sh -c 'echo busy; while :; do :; done'")
    } @cpus;
    $_->wait_for(qr/busy/) for @jobs;
    return sub {
        $_->signal('KILL') for @jobs;
        $_->status for @jobs;
    };
}

# This may starve the whole server, so nothing else is asked of it meanwhile.
sub _starve ( $rig, $nice, $weight ) {
    my $node = int _usable_cpu($rig) / $rig->cpus_of(0);
    $rig->limit( 'cpu.weight' => $weight );
    my $end = _busy_loops( $rig, $node, $nice );
    $rig->lab->pause( 2 + rand 3 );
    $end->();
    return $rig->limit( 'cpu.weight' => 100 );
}

sub greedy_neighbour ($rig) { return _starve( $rig, -20, 100 ) }
sub low_weight       ($rig) { return _starve( $rig, 0,   1 ) }

sub outside_neighbour ($rig) {
    my ( $outside, @inside ) = reverse $rig->nodes;
    $rig->limit( 'cpuset.cpus' => join ',', $rig->cpus_of( reverse @inside ) );
    return _busy_loops( $rig, $outside, 0 );
}

# One parallel query sleeps, and another waits for a lock.
sub sleepers ($rig) {
    my @sessions =
      map { $rig->server->session( options => '-c max_parallel_workers_per_gather=1' ) } 1, 2;
    my $scan = 'SELECT count(*) FROM pgbench_accounts WHERE';
    $sessions[0]->sql('SELECT pg_advisory_lock(2)');
    $sessions[0]->start("$scan pg_sleep(abalance * 0 + 3600) IS NULL");
    $sessions[1]->start("$scan wait_for_lock(abalance)");
    return sub { _hang_up( reverse @sessions ) };
}

sub taskset ($rig) {
    my $session = $rig->server->session( options => '-c numa_placement.pin_backends=on' );
    my @others  = split /\n/, $session->sql(<<~'SQL');
        SELECT pid FROM numa_backends
        WHERE pinned_nodes IS NOT NULL AND backend_type IN ('client backend', 'parallel worker')
        SQL

    # The others may be gone by now, and keep their masks until the load is started anew.
    my $cpu = _usable_cpu($rig);
    $rig->lab->run( join '; ', map { "taskset -pc $cpu $_" } @others, $session->pid );
    $session->sql('SELECT sum(abalance) FROM pgbench_accounts');
    return sub { _hang_up($session) };
}

# Memory

sub rebalance ($rig) {
    $rig->sql('SELECT numa_rebalance()');
    return 1;
}

sub narrow_rebalance ($rig) {
    my $node    = pick $rig->nodes;
    my $session = $rig->server->session;
    my %cpuset  = ( 'cpuset.cpus' => join( ',', $rig->cpus_of($node) ), 'cpuset.mems' => $node );
    $rig->lab->write_file( $rig->lab->cgroup( 'narrow', %cpuset ) . '/cgroup.procs',
        $session->pid );

    # It may be refused, but not by an internal error or a lost connection.
    my $error = $session->error('SELECT numa_rebalance()');
    croak $error if $error !~ /\A\z|SQLSTATE:  (?!XX)/;
    _hang_up($session);
    return 1;
}

sub split_huge_pages ($rig) {
    $rig->lab->write_file( '/sys/kernel/debug/split_huge_pages', 1 );
    return 1;
}

# What is asked of idle processes must do no harm in the midst of any work.
sub unmap_huge_pages ($rig) {
    for ( 1 .. 5 ) {
        $rig->lab->signal( 'WINCH', $_ ) for $rig->server->pid, keys %{ $rig->server->children };
    }
    return 1;
}

# The write fails if the kernel finds less than that.
sub swap_out ($rig) {
    my @ignored = $rig->lab->try_run('echo 32M >/sys/fs/cgroup/db/memory.reclaim');
    return $rig->reading('memory.swap.current') > 0;
}

# The swap device is the only file here that the kernel caches and can read quickly.
sub file_cache ($rig) {
    my ( $node, $megabytes ) = ( pick( $rig->nodes ), 2048 / $rig->nodes );
    my $reader =
      $rig->lab->spawn(
        "exec numactl --membind=$node dd if=/dev/vda of=/dev/null bs=1M count=$megabytes");
    return sub {
        $reader->finish;
        $rig->lab->run('exec dd if=/dev/vda iflag=nocache count=0');
    };
}

# A neighbour takes 64 MB in the server's cgroup, whose limit then leaves so much room.
sub _limit_memory ( $rig, $room, $swap ) {
    $rig->lab->run( 'echo $$ >/sys/fs/cgroup/db/neighbour/cgroup.procs'
          . ' && exec fallocate -l 64M /var/tmp/neighbour' );
    my $used = $rig->reading('memory.current') + $rig->reading('memory.swap.current');
    $rig->limit( 'memory.max' => $used + $room, 'memory.swap.max' => $swap );
    return sub {
        $rig->limit( 'memory.max' => 'max', 'memory.swap.max' => 'max' );
        $rig->lab->run('exec rm /var/tmp/neighbour');
    };
}

# Other actions may need more than that, so the server may swap.
sub memory_limit ($rig) { return _limit_memory( $rig, 48 * $MB, 'max' ) }

# Processes

sub kill_backend ($rig) {
    my $pinned = $rig->server->session( options => '-c numa_placement.pin_backends=on' );
    $rig->crash( $pinned->pid );
    return 1;
}

# There is none without a slot, after some starts, and for a while after it was terminated.
sub _monitor ($rig) { return $rig->server->child(qr/numa_placement monitor/) }

# It may hold a lock, so nothing else is asked of the server meanwhile.
sub stop_monitor ($rig) {
    my $pid = _monitor($rig) // return 0;
    $rig->lab->signal( 'STOP', $pid );
    $rig->lab->pause( pick 2, 3, 5, 15 );
    return $rig->lab->signal( 'CONT', $pid );
}

sub terminate_monitor ($rig) { return $rig->terminate_worker( _monitor($rig) // return 0 ) }

sub kill_monitor ($rig) {
    $rig->crash( _monitor($rig) // return 0 );
    return 1;
}

# Restarts, whose options last until the next

sub _restart ( $rig, %options ) {
    $rig->restart(%options);
    return 1;
}

sub _after_mount ($arguments) {
    return shell_quote( qw(unshare --mount sh -c), qq{mount $arguments && exec "\$@"}, 'sh' );
}

sub start_plain ($rig) {
    my @methods = pg_version() >= 18 ? ( io_method => pick(qw(sync worker io_uring)) ) : ();
    return _restart( $rig, settings => {@methods} );
}

sub start_on_forgetful_kernel ($rig) {
    return _restart( $rig,
        prefix => 'env LD_PRELOAD=' . program( 'forget_mask', qw(-shared -fPIC) ) );
}

sub start_without_slots ($rig) {
    return _restart( $rig,
        settings => { max_worker_processes => pick( 0 .. 2 ), 'numa_placement.prefault' => 'on' } );
}

sub start_with_dynamic_memory ($rig) {
    return _restart( $rig,
        settings =>
          { min_dynamic_shared_memory => '16MB', 'numa_placement.nodes' => _node_list($rig) } );
}

sub start_confined ($rig) {
    my $cpus = join ',', $rig->cpus_of( int _usable_cpu($rig) / $rig->cpus_of(0) );
    return _restart( $rig, prefix => "numactl --interleave=all taskset -c $cpus",
        capabilities => [] );
}

# As in a container with its default profile.
sub start_without_policies ($rig) {
    return _restart(
        $rig,
        prefix => $rig->lab->refuse( 'EPERM', qw(get_mempolicy set_mempolicy mbind move_pages) ),
        capabilities => [],
        settings     => { 'numa_placement.transparent_huge_pages' => pick qw(on on off) }
    );
}

sub start_without_proc ($rig) {
    return _restart( $rig, prefix => _after_mount('-t proc -o subset=pid proc /proc') );
}

sub start_with_false_cpus ($rig) {
    $rig->lab->write_file( '/var/tmp/online', "0-1\n" );
    return _restart( $rig,
        prefix => _after_mount('--bind /var/tmp/online /sys/devices/system/cpu/online') );
}

# Restarts that would endanger any server, or mislead the actions above, and so stand alone

sub _episode ( $rig, $begin, @actions ) {
    $rig->calm;
    $rig->stop;
    my $end = $begin->();
    for my $name (@actions) {
        $rig->lab->pause(1.5);
        act( $rig, $name );
    }
    $rig->stop;
    $end->();
    $rig->start;
    return 1;
}

# Half of the pool would fit, and there is no swap. The load needs far less.
sub start_short_of_memory ($rig) {
    my $begin = sub {
        my $end = _limit_memory( $rig, 256 * $MB, 0 );
        $rig->start( settings => { shared_buffers => '512MB', 'numa_placement.prefault' => 'on' } );
        return $end;
    };
    return _episode( $rig, $begin, qw(reload rebalance reload) );
}

# Another program takes half of the huge pages, emptying the pools of half of the nodes.
sub start_short_of_huge_pages ($rig) {
    my $begin = sub {
        my $node = pick $rig->nodes;
        $rig->lab->run("exec numactl --preferred=$node fallocate -l 128M /var/tmp/huge/taken");
        $rig->start(
            settings => {
                huge_pages                          => 'on',
                'numa_placement.pgproc_small_pages' => pick(qw(on off)),
                'numa_placement.prefault'           => pick(qw(auto on)),
            }
        );
        return sub { $rig->lab->run('exec rm /var/tmp/huge/taken') };
    };
    return _episode( $rig, $begin, qw(database_home reload rebalance) );
}

# The pool of huge pages is taken, so the server gets those that the kernel makes, if any.
sub start_on_surplus_huge_pages ($rig) {
    my $surplus = '/proc/sys/vm/nr_overcommit_hugepages';
    my $begin   = sub {
        $rig->lab->run('exec fallocate -l 256M /var/tmp/huge/taken');
        $rig->lab->write_file( $surplus, 64 );
        $rig->start( settings => { huge_pages => 'try' } );
        return sub { $rig->lab->run("rm /var/tmp/huge/taken && echo 0 >$surplus") };
    };
    return _episode( $rig, $begin, qw(reload rebalance) );
}

sub start_under_huge_page_limit ($rig) {
    my $begin = sub {
        $rig->limit( 'hugetlb.2MB.rsvd.max' => 16 * $MB );
        $rig->start( settings => { huge_pages => 'try' } );
        return sub { $rig->limit( 'hugetlb.2MB.rsvd.max' => 'max' ) };
    };
    return _episode( $rig, $begin, qw(reload rebalance) );
}

# The kernel makes them by itself: of 64 kB where it can, which Linux 6.1 cannot.
sub start_on_kernels_huge_pages ($rig) {
    my ($file) = grep { defined $rig->lab->try_read_file($_) }
      map { "/sys/kernel/mm/transparent_hugepage/${_}shmem_enabled" } 'hugepages-64kB/', '';
    my $begin = sub {
        $rig->lab->write_file( $file, 'always' );
        $rig->start;
        return sub { $rig->lab->write_file( $file, 'never' ) };
    };
    return _episode( $rig, $begin, qw(database_home reload rebalance) );
}

sub start_larger_than_node ($rig) {
    my $megabytes = 2048 / $rig->nodes + 64;
    my $begin     = sub {
        $rig->start( settings =>
              { shared_buffers => "${megabytes}MB", 'numa_placement.nodes' => pick $rig->nodes } );
        return sub { };
    };
    return _episode( $rig, $begin, qw(reload rebalance) );
}

sub start_in_pid_namespace ($rig) {
    my $begin = sub {
        $rig->start( prefix => 'unshare --pid --fork' );
        return sub { };
    };
    return _episode( $rig, $begin, qw(database_home background_nodes reload rebalance) );
}

# In an order in which each finds something to act on.
my @ACTIONS = map { $_ => __PACKAGE__->can($_) } qw(
  sleepers taskset database_home tenant background_nodes role_home set_role auto_homes
  narrow_rebalance cpuset_controller memory_limit reload cpuset rebalance split_huge_pages unmap_huge_pages
  swap_out hotplug stop_monitor kill_monitor file_cache greedy_neighbour low_weight terminate_monitor kill_backend
  outside_neighbour start_short_of_memory start_short_of_huge_pages start_on_surplus_huge_pages
  start_under_huge_page_limit start_on_kernels_huge_pages start_larger_than_node
  start_in_pid_namespace start_without_slots start_with_dynamic_memory start_confined
  start_without_policies start_without_proc start_with_false_cpus start_on_forgetful_kernel start_plain
);
my %ACTIONS = @ACTIONS;

sub action_names () { return pairkeys @ACTIONS }

# Whether the action renews shared memory, and so wipes out what may have leaked.
sub restarts ($name) { return scalar $name =~ /^(?:start|kill)_/ }

# Returns whether there was anything to act on. A condition that still lasts is ended first.
sub act ( $rig, $name ) {
    my $action = $ACTIONS{$name} // croak "there is no action \"$name\"";
    $rig->end_condition($name);
    my $result = $action->($rig);
    $rig->begin_condition( $name, 1 + int rand 8, $result ) if ref $result;
    return !!$result;
}

1;
