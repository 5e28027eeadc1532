# Provoke each finding of numa_placement_advice, paste its hint, and see it go and the gain come.
# Needs Debian packages: numactl procps

use v5.36;
use File::Temp ();
use List::Util qw(first sum0);
use NumaTest;
use Reports qw(advice hint_steps hollow_table mends own_reads summary);
use Test::More;

my $MB  = 2**20;
my $lab = boot( nodes => 2, cpus => 2, mb => 768, swap => 256 );
$lab->write_file( '/proc/sys/kernel/numa_balancing', 0 );
$lab->count_free_memory_closely;
my $server = $lab->server(
    capabilities => ['sys_nice'],
    settings     => { own_reads(), shared_buffers => '128MB', 'numa_placement.enabled' => 'off' }
);
$server->sql(
    'CREATE EXTENSION pg_prewarm; CREATE EXTENSION pageinspect; CREATE TABLE filler (i integer)');
hollow_table( $server, 'filler', 320 );

sub warm ($mb) { return $server->sql("SELECT pg_prewarm('filler', last_block => $mb * 128 - 1)") }

sub warm_from_node_0 ($mb) {
    $lab->run( 'exec taskset -pc 0 ' . $server->sql('SELECT pg_backend_pid()') );
    return warm($mb);
}

sub kernel_share ($node) {
    return share( $lab->segment_pages( $server->sql('SELECT pg_backend_pid()') ), $node );
}

# Returns the finding's hint.
sub finds ( $name, $fact ) {
    my $advice = advice($server);
    like( $advice->{$name}{finding}, $fact, "$name is found" ) or diag explain $advice;
    note "$_: ", $advice->{$name}{$_} // '' for qw(finding hint);
    return $advice->{$name}{hint} // die "there is no hint for $name";
}

sub is_silent ($name) {
    my $advice = advice($server);
    return is_deeply( [ keys %$advice ], [], $name ) || diag explain $advice;
}

sub is_gone ($name) { return is( advice($server)->{$name}{finding}, undef, "$name is gone" ) }

# Into psql or into a root shell, as an administrator would.
sub type_in ($lines) {
    my $path = shell_quote( bindir() );
    $lab->write_file( '/var/tmp/hint', "$lines\n" );
    $lab->run( "export PATH=$path:\$PATH PGUSER=postgres PGHOST=@{[ $server->dir ]}; exec "
          . ( $lines =~ /^(?:ALTER|SELECT) / ? 'psql -X -v ON_ERROR_STOP=1 -f' : 'sh -e' )
          . ' /var/tmp/hint' );
    return;
}

sub take_step ( $instruction, $lines ) {
    return type_in($lines)  if $instruction =~ /^Run (?:as root|in psql)/;
    return $server->stop    if $instruction =~ /^Stop the server/;
    return $server->start   if $instruction =~ /^Start the server/;
    return $server->restart if $instruction =~ /^Restart the server/;
    return                  if $instruction =~ /^If this server has standbys/;
    die "cannot follow: $instruction";
}

sub paste ($hint) {
    if ( $hint =~ /^1\. / ) {
        take_step(@$_) for hint_steps($hint);
        return;
    }
    type_in($hint);
    $server->restart if $hint =~ /then restart the server/;
    $server->reload  if $hint =~ /pg_reload_conf/;    # to wait until it has arrived
    return;
}

# Stop the server, and forget what the hints have set.
sub stop () {
    $server->stop;
    $lab->write_file( $server->dir . '/postgresql.auto.conf', '' );
    return;
}

# What most findings' tests have in common.
my @PASTED = ( on => $server, by => \&paste );

# By how much those of the kernel's counters whose names match rise during some work.
sub rise_of ( $names, $work ) {
    my $read   = sub { sum0( $lab->read_file('/proc/vmstat') =~ /^$names (\d+)/mg ) };
    my $before = $read->();
    $work->();
    return $read->() - $before;
}

# Runs the job for a second on the node that it was not on.
sub change_nodes ($job) {
    state $cpu = 0;
    $cpu = 2 - $cpu;
    $lab->run( "exec taskset -pc $cpu " . $job->pid );
    return $server->sql('SELECT pg_sleep(1)');
}

# Fills the pool, unless the limit in this file would end that in a crash.
sub fills_under ($file) {
    return $lab->read_file($file) >= $server->sql('SELECT segment_size FROM numa_huge_page_status()')
      && warm(128);
}

# A process that changes nodes again and again, until the advice has noticed.
sub keep_balancing_busy () {
    $lab->run('exec mount -t debugfs none /sys/kernel/debug');
    $lab->write_file( "/sys/kernel/debug/sched/numa_balancing/scan_period_${_}_ms", 100 )
      for qw(min max);
    my $job = $lab->spawn( 'exec ' . shell_quote( qw(taskset -c 0 perl -e), <<~'PERL' ) );
        vec( $memory, 200 * 2**20, 8 ) = 1;
        syswrite STDOUT, "ready\n";
        while (1) { vec( $memory, 4096 * $_, 8 ) = 1 for 1 .. 200 * 256 }
        PERL
    $job->wait_for(qr/ready/);
    poll_until(
        'balancing has a cost',
        sub {
            change_nodes($job);

            # Well past the threshold, lest the average sink below it again.
            my $finding = advice($server)->{numa_balancing}{finding} // '';
            return sum0( $finding =~ /(\d+) page/g ) > 1300;
        }
    );
    return $job;
}

subtest 'NUMA balancing, with enabled = off' => sub {
    is_silent('a healthy server has no finding');
    $lab->write_file( '/proc/sys/kernel/numa_balancing', 1 );
    is_silent('NUMA balancing is no finding while it has little to do');
    my $job = keep_balancing_busy();
    mends(
        numa_balancing => qr/is 1: .* moved [1-9]\d* pages .* and the buffer pool/,
        @PASTED,
        gain => 'a process changes nodes without a page fault',
        seen => sub {
            !rise_of( qr/numa_hint_faults/, sub { change_nodes($job) for 1, 2 } );
        }
    );
    $job->signal('TERM')->status;
    is_silent('nothing else is left');
};

subtest 'a lopsided pool, with enabled = off' => sub {
    warm_from_node_0(32);
    is_silent('little data on one node is no finding');
    warm(96);
    cmp_ok( kernel_share(0), '>', 85, 'the kernel has the pool on node 0' );
    my $report = $server->run( 'psql -Xq <' . shell_quote( checkout() . '/monitoring/report.sql' ) );
    note $report;
    like( $report, qr/^ +0 .* #{36}.*\n +1 .*\.{36} /m, 'so do the bars of the report script' );
    like( summary($server)->{balance}, qr/^inactive: 2 nodes hold \d% to (?:9\d|100)% each/, 'and the summary' );
    mends(
        lopsided_pool => qr/^node 0 holds (?:9\d|100)% of the \d+ MB .* is 5\d%/,
        on            => $server,
        by            => sub ($hint) { paste($hint); warm_from_node_0(96) },
        gain          => 'the kernel has it spread',
        seen          => sub { kernel_share(0) < 55 }
    );
    like( summary($server)->{balance}, qr/^active: 2 nodes hold (?:4\d% to )?5\d% each/, 'as the summary says' );
    is_silent('nothing else is left');
};

subtest 'misplaced buffers' => sub {
    $server->reload( 'numa_placement.weights' => '0:3,1:1' );
    $server->wait_for_log(qr/planned anew/);
    is(
        finds( misplaced_buffers => qr/off plan: node 0 holds \d\d% of it instead of 7\d%/ ),
        'SELECT * FROM numa_rebalance();',
        'the hint names a function that is on the path without its schema'
    );
    is(
        advice($server)->{misplaced_buffers}{finding} =~ s/\d+%//gr,
        $server->sql(q{SELECT reason FROM numa_placement_features WHERE feature = 'buffers'}) =~
          s/\d+%//gr,
        'the finding and the feature have one text'
    );
    mends(
        misplaced_buffers => qr/off plan/,
        on                => $server,
        by                => sub ($) {
            $server->sql('CREATE SCHEMA "Far away"; ALTER EXTENSION numa_placement SET SCHEMA "Far away"');
            paste( $server->sql('SELECT hint FROM "Far away".numa_placement_advice') );
            $server->sql('ALTER EXTENSION numa_placement SET SCHEMA public');
        },
        gain => 'the kernel has moved them, by the hint from another schema',
        seen => sub { kernel_share(0) > 70 }
    );
    is_silent('unequal weights are not lopsided');
};

subtest 'a setting that cannot be carried out' => sub {
    $server->reload( 'numa_placement.weights' => '0:3,1:1,7:1' );
    $server->wait_for_log(qr/unusable nodes 7/);
    like( finds( placement_incomplete => qr/unusable nodes 7/ ), qr/Correct \S+weights/, 'hint' );
    $server->reload( 'numa_placement.weights' => '0:3,1:1' );
    poll_until( 'the monitor follows',
        sub { $server->sql('SELECT state FROM numa_placement_status') eq 'active' } );
    is_silent('it is gone');
};

subtest 'workers that spill' => sub {
    $server->sql('CREATE TABLE wide WITH (parallel_workers = 5) AS SELECT 1 AS i');
    $server->reload( max_parallel_workers_per_gather => 5 );
    my $session = $server->session( options => '-c parallel_setup_cost=0 -c cpu_tuple_cost=1000' );
    my $spilled = 'SELECT sum(workers_spilled) FROM numa_placement_stats';
    $session->sql('SELECT count(*) FROM wide');
    cmp_ok( $server->sql($spilled), '>', 0, 'five workers do not fit on a node' );
    is_silent('a few are no finding');
    poll_until( '50 workers have spilled',
        sub { $session->sql('SELECT count(*) FROM wide') && $server->sql($spilled) >= 50 } );
    $server->sql('SET max_parallel_workers_per_gather = 3');
    is_silent('nor are many, where a group would fit an idle machine');
    $server->sql('RESET max_parallel_workers_per_gather');
    mends(
        workers_spill => qr/^5\d of 5\d parallel workers/,
        @PASTED,
        gain => 'the count starts anew, which is all that it promises',
        seen => sub { $server->sql($spilled) == 0 }
    );
    is( $server->sql('SHOW max_parallel_workers_per_gather'), 5, 'the hint takes no worker away' );
    is_silent('it is gone');
};

subtest 'a pool that is swapped out' => sub {
    my $cgroup = $lab->cgroup('swapping');
    $server->restart( cgroup => $cgroup, settings => { 'numa_placement.weights' => undef } );
    warm(64);
    is_silent('a pool in memory is no finding');
    poll_until(
        'the kernel has swapped much out',
        sub {
            $lab->run("echo 28M >$cgroup/memory.reclaim || true");    # it may find less
            return $lab->read_file("$cgroup/memory.swap.current") > 50 * $MB;
        }
    );

    # A limit that leaves no room for it to come back.
    $lab->write_file( "$cgroup/memory.high", $lab->read_file("$cgroup/memory.current") + 32 * $MB );
    like( finds( pool_swapped_out => qr/./ ), qr/shared_buffers = '64MB'/, 'without room, it shrinks' );
    $lab->write_file( "$cgroup/memory.high", 'max' );

    mends(
        pool_swapped_out => qr/^[1-6]\d MB of the 6\d MB of buffers in use/,
        on               => $server,
        by               => sub ($hint) {
            paste($hint);

            # A scan would touch only the head of each empty block.
            $server->sql(q{SELECT count(get_raw_page('filler', i)) FROM generate_series(0, 8191) i});
        },
        gain => 'the buffers have come back',
        seen => sub {
            $server->sql('SELECT sum(resident_buffers) FROM numa_buffer_distribution(0)') >= 8192;
        }
    );
    is( $lab->read_file('/proc/sys/vm/swappiness'), 1, 'with room, the kernel is told to swap less' );

    $lab->run('exec swapoff /dev/vda');
};

subtest 'a server on one node of two' => sub {
    $server->restart(
        cgroup   => undef,
        prefix   => 'taskset -c 2,3',
        settings => { shared_buffers => '800MB' }
    );
    my ( $name, $value ) =
      finds( confined_to_one_node => qr/to node 1, one of 2/ ) =~ /set (\S+) = '(\d+)'/;
    mends(
        confined_to_one_node => qr/CPU mask/,
        on                   => $server,
        by                   => sub ($) { $server->restart( prefix => undef ) },
        gain                 => 'sessions may run on both nodes',
        seen => sub { 2 == ( () = $lab->allowed_nodes( $server->sql('SELECT pg_backend_pid()') ) ) }
    );
    $server->restart( prefix => 'taskset -c 2,3', settings => { $name => $value } );
    is_gone('confined_to_one_node');
    mends(
        pool_exceeds_nodes => qr/800 MB, but the nodes in \S+ have only [67]\d\d MB/,
        @PASTED,
        gain => 'the node has room for all of the pool',
        seen => sub {
            $server->sql(q{SELECT pg_size_bytes(current_setting('shared_buffers'))}) <
              $lab->node_memory(1)->{available};
        }
    );
    is_silent('both are gone');
};

subtest 'what the service manager imposes' => sub {
    my $cgroup = $lab->cgroup( 'small', 'memory.max' => 100 * $MB );
    stop();
    $server->start(
        settings => {
            'numa_placement.enabled' => undef,
            'numa_placement.nodes'   => undef,
            shared_buffers           => '128MB'
        },
        prefix => 'numactl --interleave=all ' . $lab->refuse( 'EPERM', qw(mincore move_pages) ),
        cgroup => $cgroup
    );
    mends(
        cgroup_memory_limit => qr{small/memory.max allows only 100 MB},
        @PASTED,
        gain => 'the whole pool can be filled',
        seen => sub { fills_under("$cgroup/memory.max") }
    );
    mends(
        inherited_interleave => qr/private memory/,
        @PASTED,
        gain => 'the kernel keeps private memory local',
        seen => sub { $lab->memory_policy( $server->sql('SELECT pg_backend_pid()') ) eq 'default' }
    );
    is_deeply( [ keys %{ advice($server) } ], ['refused_calls'], 'those two are gone' );

    mends(
        refused_calls => qr/move_pages, mincore/,
        on            => $server,
        by            => sub ($hint) {
            my %refused = ( mincore => 1, move_pages => 1 );
            unlike( $hint, qr/SYS_NICE/, 'no capability is proposed that would not allow them' );
            my ($allowed) = $hint =~ /SystemCallFilter=(.*)/;
            delete @refused{ split ' ', $allowed };
            $server->restart( prefix => $lab->refuse( 'EPERM', 'swapon', keys %refused ) );
        },
        gain => 'a rebalance runs',
        seen => sub { $server->sql('SELECT reason IS NULL FROM numa_rebalance()') eq 't' }
    );
    is_silent('under a filter that allows the calls in the hint, that is gone too');
};

subtest "the first look under a container's default profile" => sub {
    stop();
    $server->start(
        prefix   => $lab->refuse( 'EPERM', qw(mbind set_mempolicy get_mempolicy move_pages) ),
        settings => { shared_preload_libraries => '', 'numa_placement.enabled' => undef }
    );
    is_deeply( [ keys %{ advice($server) } ], ['not_preloaded'], 'asks for no other profile' );
    like( summary($server)->{balance}, qr/^possible/, 'and promises a balance' );
    paste( finds( not_preloaded => qr/would spread/ ) );
    like( summary($server)->{status}, qr/^active: .* by first touch/, 'which the lines to add bring' );
    is_silent('with nothing left to do');
    $server->configure( shared_preload_libraries => 'numa_placement' );
};

subtest 'huge pages' => sub {
    my $in_use = 'SELECT in_use FROM numa_huge_page_status()';
    stop();
    $server->start( settings => { huge_pages => 'try' }, prefix => undef, cgroup => undef );
    mends(
        huge_pages_fell_back => qr/needs \d+ huge pages of 2 MB/,
        @PASTED,
        gain => 'huge pages are in use',
        seen => sub { $server->sql($in_use) eq 't' }
    );
    warm_from_node_0(72);
    like(
        join( "\n", @{ summary($server) }{ 'huge pages', 'page tables' } ),
        qr/^active: all .* reserved ones of 2048 kB\nactive: up to 256 kB saved/,
        'the summary has them, and what they save'
    );
    is_silent('the fall-back is gone');

    stop();
    $lab->set_huge_pages( [ 80, 4 ] );
    my $cgroup = $lab->cgroup( 'few', 'hugetlb.2MB.max' => 100 * $MB );
    $server->start( cgroup => $cgroup );
    mends(
        cgroup_huge_page_limit => qr{few/hugetlb.2MB.max allows only 100 MB},
        @PASTED,
        gain => 'the whole pool can be filled',
        seen => sub { fills_under("$cgroup/hugetlb.2MB.max") }
    );
    my $cause = $server->sql(q{SELECT reason FROM numa_placement_features WHERE feature = 'weights'});
    like( $cause, qr/^nodes 1 lack 3\d huge pages/, 'the feature names the node that is short' );
    mends(
        huge_pool_short => qr/^\Q$cause/,
        on              => $server,
        by              => sub ($hint) { paste($hint); warm_from_node_0(72) },
        gain            => 'node 1 has its share',
        seen            => sub { kernel_share(1) > 40 }
    );
    is_silent('both are gone');
};

# With so many locks, a worker's slot takes more than a huge page.
my %FEW_PROCESSES = (
    max_connections           => 8,
    max_locks_per_transaction => 8192,
    max_wal_senders           => 0,
    max_worker_processes      => 1,
    autovacuum_max_workers    => 1,
);

subtest 'from no preloading, on huge pages that are counted exactly' => sub {
    my $needed = 'SHOW shared_memory_size_in_huge_pages';
    stop();
    $lab->set_huge_pages( [ 120, 120 ] );
    $server->start( 
        cgroup => undef,
        settings => { %FEW_PROCESSES, huge_pages => 'on', shared_preload_libraries => 'pg_prewarm' }
    );
    warm_from_node_0(96);
    like( finds( lopsided_pool => qr/^node 0 holds/ ), qr/hint of not_preloaded/, 'hint' );
    is( ( $server->rows('TABLE numa_placement_advice') )[-1]{name},
        'not_preloaded', 'the advice ends in the lines to add' );

    my $count_exactly = sub {
        my $pages = $server->sql($needed);
        $server->stop;
        $lab->set_huge_pages( [ int( $pages / 2 ), $pages - int( $pages / 2 ) ] );
        $server->start;
        return $pages;
    };
    my $exactly = $count_exactly->();
    paste( finds( not_preloaded => qr/would spread the buffer pool over 2 nodes/ ) );
    cmp_ok( $server->sql($needed), '>', $exactly, 'the old huge pages would not have done' );
    is( $server->sql('SHOW shared_preload_libraries'),
        'pg_prewarm, numa_placement', 'the other library stays' );
    warm_from_node_0(96);
    cmp_ok( abs( kernel_share(0) - 50 ), '<', 10, 'the kernel has the pool spread' );
    is_silent('both are gone, and the slots suffice');

    # The other library's worker and the launcher take both of these.
    $server->sql('ALTER SYSTEM SET max_worker_processes = 2');
    $server->restart;
    $count_exactly->();
    mends(
        placement_incomplete => qr/no background worker slot/,
        @PASTED,
        gain => 'the monitor runs',
        seen => sub { $server->worker('monitor') }
    );
    is_silent('with more slots, and huge pages for them, nothing is left');
};

# t/summary.t has the hint where the kernel allows transparent huge pages.
subtest 'large page tables' => sub {
    stop();
    $lab->write_file( '/sys/kernel/mm/transparent_hugepage/shmem_enabled', 'deny' );
    $lab->set_huge_pages( [ 0, 0 ] );
    $server->start(
        cgroup   => undef,
        settings => {
            ( map { $_ => undef } keys %FEW_PROCESSES ),
            shared_preload_libraries => 'numa_placement',
            huge_pages               => 'off',
            shared_buffers           => '512MB',
            max_connections          => 1024,
            'numa_placement.buffers' => 'striped'
        }
    );
    paste( finds( large_page_tables => qr/1024 kB of page tables, or 1024 MB at/ ) );
    poll_until(
        'the stripes are allocated',
        sub {
            $server->sql('SELECT sum(resident_buffers) FROM numa_buffer_distribution(64)') == 65536;
        }
    );

    # The stripes are 256 MB wide, and where the first one ends depends on the version.
    my $one_sided = first {
        warm( 32 * $_ );
        my $used = $server->pairs('SELECT node, used_buffers FROM numa_buffer_distribution(512)');
        abs( share( $used, 0 ) - 50 ) > 25;
    } 2 .. 10;
    ok( $one_sided, 'three quarters of the data lie on one node' );
    is_silent('it is gone, and coarse stripes are not lopsided');
};

subtest 'a full node' => sub {
    stop();

    # Unused huge pages shrink the nodes, so that they are quick to fill.
    $lab->set_huge_pages( [ 0, 0 ] );
    $lab->write_file( '/proc/sys/vm/min_free_kbytes', 4096 );
    $lab->set_huge_pages( [ map { int( $lab->node_memory($_)->{available} / $MB / 2 ) - 160 } 0, 1 ] );
    $server->start( settings =>
          { shared_buffers => '128MB', max_connections => undef, 'numa_placement.buffers' => undef }
    );
    is_silent('both nodes have room');

    my $file = File::Temp->new( DIR => '/tmp' );
    truncate $file, $lab->node_memory(0)->{free} or die "$file: $!";
    my $read = "dd if=$file of=/dev/null bs=1M";
    $lab->run("exec numactl --preferred=0 $read");

    $lab->write_file( '/proc/sys/vm/zone_reclaim_mode', 1 );
    mends(
        zone_reclaim_mode => qr/is 1: /,
        @PASTED,
        gain => 'a process on a full node gets memory without a stall to evict files',
        seen => sub {
            my $size = $lab->node_memory(0)->{free} + 8 * $MB;
            !rise_of( qr/pgscan_direct|zone_reclaim_\w+/,
                  sub { $lab->run("exec taskset -c 0 dd if=/dev/zero of=/dev/null bs=$size count=1") } );
        }
    );

    $lab->run("exec numactl --preferred=0 $read");
    my $drop;
    mends(
        node_full_of_file_cache => qr/takes \d+ MB of node 0/,
        on                      => $server,
        by                      => sub ($hint) {
            ( my $prefix, $drop ) = $hint =~ s/FILE/$file/r =~ /under (numactl \S+)\..* run: (dd .*?=0)\./;
            $lab->run("exec $drop");
            is_gone('node_full_of_file_cache');
            $lab->run("exec taskset -c 0 $prefix $read");
        },
        gain => 'node 0 has room for its share of the pool, even after the next read',
        seen => sub { $lab->node_memory(0)->{free} > 64 * $MB }
    );
    $lab->run("exec $drop");

    warm(128);

    # In steps, since the kernel gives up other memory too as the node fills.
    my $size = 0;
    while ( ( my $excess = $lab->node_memory(0)->{available} - 28 * $MB ) > 0 ) {
        $size += int( $excess / 2 ) + 2 * $MB;
        $lab->run("exec numactl --membind=0 fallocate -l $size /var/tmp/ballast");
    }
    mends(
        node_low_on_memory => qr/^node 0 has \d+ [kM]B of \d+ MB .* 6\d MB of buffers/,
        on                 => $server,
        by                 => sub ($hint) { paste($hint); warm(128) },
        gain               => 'node 0 has more room beside the full pool',
        seen               => sub { $lab->node_memory(0)->{available} > 40 * $MB }
    );
    cmp_ok( kernel_share(0), '<', 35, 'the kernel has less of the pool on node 0' );
};

done_testing;
