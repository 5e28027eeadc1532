# Everything at once, in a seeded random order, for STRESS_SECONDS.
use v5.36;
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use Test::More;

my $seconds = $ENV{STRESS_SECONDS} // 15;
my $seed    = $ENV{STRESS_SEED}    // 1;
srand $seed;
note "seed $seed, $seconds s";

my $lab    = boot( nodes => 4, cpus => 2, mb => 512, limit => $seconds + 900 );
my $server = $lab->server(
    scale        => 1,
    cgroup       => $lab->cgroup( 'db', 'cpuset.cpus' => '0-7', 'cpuset.mems' => '0-3' ),
    capabilities => ['sys_nice'],
    settings     => {
        parallel_settings(),
        autovacuum                              => 'on',
        restart_after_crash                     => 'on',
        'numa_placement.transparent_huge_pages' => 'on',
        'numa_placement.local_scans'            => 'on',
    }
);
$server->sql('CREATE EXTENSION amcheck');
$lab->run('mount -t debugfs debug /sys/kernel/debug');

my %SCRIPTS = (
    parallel => <<~'SQL',
        SELECT 1 / (count(*) = 5000)::int FROM pgbench_accounts a
            JOIN pgbench_accounts b USING (aid) WHERE a.aid <= 5000 AND b.aid <= 5000;
        SELECT 1 / (count(*) = 100000 AND sum(aid) = 5000050000)::int
            FROM pgbench_accounts WHERE filler IS NOT NULL;
        SQL
    reports => <<~'SQL',
        TABLE numa_placement_status; TABLE numa_backends; TABLE numa_nodes;
        TABLE numa_placement_stats; TABLE numa_scan_stats; TABLE numa_placement_advice;
        SELECT numa_buffer_distribution(512), numa_shmem_distribution(256),
            numa_relation_distribution('pgbench_accounts', 256), numa_pgproc_distribution(),
            numa_backend_memory(pg_backend_pid()), numa_huge_page_distribution(256);
        SQL
);
$lab->write_file( "/var/tmp/$_.sql", $SCRIPTS{$_} ) for keys %SCRIPTS;

my @load;

sub start_load () {
    my $limit = $seconds + 600;
    @load = map { $server->spawn_pgbench("-T $limit $_") } '-c 2', '-C -R 2',
      map { "-R 1 -f /var/tmp/$_.sql" } sort keys %SCRIPTS;
    return;
}

# The load ends only when we end it, so one that has gone has met an error.
my @errors;

sub check_load () {
    push @errors, map { $_->output } grep { !$_->running } @load;
    return;
}

sub stop_load () {
    $_->signal('TERM') for grep { $_->running } @load;
    $_->status for @load;
    return;
}

sub pick (@choices) { return $choices[ rand @choices ] }

my %VALUES = (
    enabled         => [qw(on on on off)],
    weights         => [ 'auto', 'memory', '0:3,1:1', '2:0', '1:5,3:2' ],
    process_memory  => [qw(inherit local interleave)],
    pin_workers     => [qw(auto auto on spread off)],
    local_scans     => [qw(on on auto off)],
    parallel_memory => [qw(auto local interleave)],
    pin_backends    => [qw(off auto on)],
);
my $offline = 0;
my %ACTIONS = (
    reload => sub {
        $server->reload(
            map { ( "numa_placement.$_" => pick @{ $VALUES{$_} } ) }
            sort keys %VALUES
        );
    },
    rebalance => sub { $server->sql('SELECT numa_rebalance()') },
    split     => sub { $lab->write_file( '/sys/kernel/debug/split_huge_pages', 1 ) },
    hotplug   => sub {
        my $cpu = $offline || pick 1, 3, 5, 7;
        $lab->write_file( "/sys/devices/system/cpu/cpu$cpu/online", $offline ? 1 : 0 );
        $offline = $offline ? 0 : $cpu;
    },
    cpuset => sub {
        my ( $cpus, $mems ) = split ' ', pick '0-7 0-3', '0-7 0-3', '0-5 0-2', '2-7 1,3', '4-5 2';
        $lab->cgroup( 'db', 'cpuset.cpus' => $cpus, 'cpuset.mems' => $mems );
    },
    kill => sub {
        check_load();
        my $pinned = $server->session( options => '-c numa_placement.pin_backends=on' );
        $server->crash( $pinned->pid );
        stop_load();
        start_load();
    },
);

# Each action once, so that even a short run has them all, and then at random.
start_load();
my @script = qw(reload cpuset rebalance split hotplug kill);
my %done;
for ( my $end = time + $seconds ; @script || time < $end ; ) {
    my $action = shift @script // pick 'kill', (qw(reload cpuset rebalance split hotplug)) x 6;
    $lab->pause( 0.5 + rand 1.5 );
    $ACTIONS{$action}->();
    $done{$action}++;
}
note join ', ', map { "$_: $done{$_}" } sort keys %done;

# A change frees every pin, so the last one must come before the load ends.
$ACTIONS{hotplug}->() if $offline;
$lab->cgroup( 'db', 'cpuset.cpus' => '0-7', 'cpuset.mems' => '0-3' );
$server->reload( map { ( "numa_placement.$_" => undef ) } keys %VALUES );
$lab->pause(3);
check_load();
stop_load();
is_deeply \@errors, [], 'no query failed';

my @deaths = $server->log_text =~ /terminated by signal (\d+)/g;
is_deeply \@deaths, [ (9) x $done{kill} ], 'the only crashes were the injected ones';
unlike $server->log_text, qr/PANIC|TRAP|numa_placement \w+" .* exited with/, 'no worker failed';
cmp_ok $server->sql('SELECT count(*) FROM pgbench_history'), '>', 0, 'pgbench got work done';
ok $server->balanced, 'its balances are consistent';

ok poll_until(
    'nothing is pinned',
    sub {
        my @cpus = $server->map_processes( sub ($pid) { join '', $lab->allowed_cpus($pid) } );
        return !( grep { $_ ne '01234567' } @cpus )
          && $server->sql('SELECT count(pinned_nodes) FROM numa_backends') == 0;
    },
    30
  ),
  'no process is still pinned';

# A claim that had leaked would keep its node from ever being chosen.
my $work   = NumaTest::Parallel->new($server);
my @groups = map { $work->session(1) } 0 .. 3;
ok poll_until(
    'four groups get a node each',
    sub {
        my @nodes = map { $work->nodes_of( $work->start( $_, 1 ) ) } @groups;
        $work->finish($_) for @groups;
        return join( ' ', sort @nodes ) eq '0 1 2 3';
    },
    60
  ),
  'no CPU is still claimed';

is $server->run('pg_amcheck --heapallindexed -t "pgbench*" postgres'), '', 'pg_amcheck is clean';
$server->stop;
like $server->run('pg_checksums'), qr/Bad checksums: +0$/m, 'so are the checksums';

done_testing;
