package Stress::Rig;

# The stress test's guest and server, the load on it, and the record of what went wrong.
#
# The guest has 8 CPUs and 2 GB: four nodes of two cores, or with two threads for each core,
# two such nodes. The server runs in the cgroup db/server, and its limits are set on db.
#
# The kernel patches its code when a cgroup controller gets its first user or loses its last,
# which can hang the emulator. So all are switched on before the load begins, and stay on.

use v5.36;
use NumaTest           qw(boot);
use NumaTest::Parallel qw(parallel_settings);

my %SETTINGS = (
    parallel_settings(),
    autovacuum                              => 'on',
    huge_pages                              => 'off',
    restart_after_crash                     => 'on',
    'numa_placement.transparent_huge_pages' => 'on',
    'numa_placement.local_scans'            => 'on',
);

my %SCRIPTS = (
    parallel => <<~'SQL',
        SELECT 1 / (count(*) = 5000)::int FROM pgbench_accounts a
            JOIN pgbench_accounts b USING (aid) WHERE a.aid <= 5000 AND b.aid <= 5000;
        SELECT 1 / (count(*) = 100000 AND sum(aid) = 5000050000)::int
            FROM pgbench_accounts WHERE filler IS NOT NULL;
        SQL
    reports => <<~'SQL',
        TABLE numa_placement_summary; TABLE numa_placement_status; TABLE numa_backends; TABLE numa_nodes;
        TABLE numa_placement_stats; TABLE numa_scan_stats; TABLE numa_placement_advice;
        TABLE numa_databases; TABLE numa_homes; TABLE numa_home_stats; TABLE numa_resettle_stats;
        SELECT numa_buffer_distribution(512), numa_shmem_distribution(256),
            numa_relation_distribution('pgbench_accounts', 256), numa_pgproc_distribution(),
            numa_backend_memory(pg_backend_pid()), numa_huge_page_distribution(256),
            numa_database_distribution(256);
        SQL
);

sub new ( $class, $threads, $seconds ) {
    my $count = 4 / $threads;
    my $lab   = boot(
        nodes       => $count,
        cpus        => 8 / $count,
        mb          => 2048 / $count,
        threads     => $threads,
        swap        => 1024,
        kernel_args => 'hugepages=128',
        limit       => $seconds + 1200
    );
    my $self = bless {
        lab        => $lab,
        nodes      => [ 0 .. $count - 1 ],
        seconds    => $seconds + 1200,
        load       => [],
        errors     => [],
        conditions => {},
        changed    => {},
        kills      => 0,
    }, $class;

    $self->limit( 'cpu.weight' => 100 );
    $self->widen;
    $lab->run(<<~'SH');
        set -e
        mount -t debugfs debug /sys/kernel/debug
        mkdir /var/tmp/huge /sys/fs/cgroup/db/server /sys/fs/cgroup/db/neighbour
        mount -t hugetlbfs huge /var/tmp/huge
        SH
    $lab->write_file( "/var/tmp/$_.sql", $SCRIPTS{$_} ) for keys %SCRIPTS;
    $self->{server} = $lab->server(
        scale        => 1,
        templates    => 1,
        cgroup       => '/sys/fs/cgroup/db/server',
        capabilities => ['sys_nice'],
        settings     => {%SETTINGS}
    );
    return $self;
}

sub lab    ($self) { return $self->{lab} }
sub server ($self) { return $self->{server} }
sub nodes  ($self) { return @{ $self->{nodes} } }
sub errors ($self) { return @{ $self->{errors} } }
sub kills  ($self) { return $self->{kills} }

# Those that are offline too.
sub cpus_of ( $self, @nodes ) {
    my $each = 8 / $self->nodes;
    return map { $_ * $each .. ( $_ + 1 ) * $each - 1 } @nodes;
}

# In a session of its own, which no earlier action has touched.
sub sql ( $self, $sql, %options ) { return $self->server->session(%options)->sql($sql) }

# Write and read the files of the cgroup db.
sub limit   ( $self, %files ) { return $self->lab->cgroup( 'db', %files ) }
sub reading ( $self, $file )  { return $self->lab->read_file("/sys/fs/cgroup/db/$file") }

sub widen ($self) {
    return $self->limit( 'cpuset.cpus' => '0-7', 'cpuset.mems' => join ',', $self->nodes );
}

sub start_load ($self) {
    $self->{load} = [
        map { $self->server->spawn_pgbench("-T $self->{seconds} $_") } '-c 2',
        '-C -R 2',
        map { "-R 1 -f /var/tmp/$_.sql" } sort keys %SCRIPTS
    ];
    return;
}

# The load ends only when we end it, so one that has gone has met an error.
sub check_load ($self) {
    push @{ $self->{errors} }, map { "the load failed:\n" . $_->output }
      grep { !$_->running || $_->output =~ /error/ } @{ $self->{load} };
    return;
}

sub stop_load ($self) {
    my @load = splice @{ $self->{load} };
    $_->signal('TERM') for @load;
    $_->status for @load;
    return;
}

# Before the server stops, since at a shutdown every worker exits with a complaint.
sub check_workers ($self) {
    push @{ $self->{errors} },
      grep { !( /\(PID (\d+)\)/ && $self->{terminated}{$1} ) }
      $self->server->log_text =~ /^(.*numa_placement \w+" .* exited with.*)$/mg;
    return;
}

sub terminate_worker ( $self, $pid ) {
    $self->{terminated}{$pid} = 1;
    return $self->lab->signal( 'TERM', $pid );
}

sub crash ( $self, $pid ) {
    $self->check_load;
    $self->{kills}++;
    $self->server->crash($pid);
    $self->stop_load;
    $self->start_load;
    return;
}

sub stop ($self) {
    $self->check_load;
    $self->stop_load;
    $self->check_workers;
    $self->server->stop;
    return;
}

# Takes the options of a server's start(). They last until the next start.
sub start ( $self, %options ) {
    my $settings = delete $options{settings} // {};
    my @former   = keys %{ $self->{started_with} // {} };
    $self->{started_with} = $settings;
    $self->server->start(
        prefix       => undef,
        capabilities => ['sys_nice'],
        settings     => { ( map { $_ => $SETTINGS{$_} } @former ), %$settings },
        %options
    );
    $self->start_load;

    # The next start may come before the load has got this far.
    $self->sql( $SCRIPTS{$_} ) for sort keys %SCRIPTS;
    return;
}

sub restart ( $self, %options ) {
    $self->stop;
    return $self->start(%options);
}

sub was_restarted ($self) { return defined $self->{started_with} }

# The names are without "numa_placement.". They last until calm().
sub reload ( $self, %values ) {
    my %settings = map { ( "numa_placement.$_" => $values{$_} ) } keys %values;
    $self->{changed}{$_} = 1 for keys %settings;
    $self->server->reload(%settings);
    return;
}

# A condition has a name, lasts for a number of steps, and ends by a call of $end.
sub begin_condition ( $self, $name, $steps, $end ) {
    $self->{conditions}{$name} = { steps => $steps, end => $end };
    return;
}

sub end_condition ( $self, $name ) {
    my $condition = delete $self->{conditions}{$name} // return;
    $condition->{end}->();
    return;
}

sub age_conditions ($self) {
    my $conditions = $self->{conditions};
    $self->end_condition($_) for grep { --$conditions->{$_}{steps} < 0 } sort keys %$conditions;
    return;
}

# Undo everything but the options of the last start.
sub calm ($self) {
    $self->end_condition($_) for sort keys %{ $self->{conditions} };
    $self->widen;
    $self->server->reload( map { $_ => $SETTINGS{$_} } keys %{ $self->{changed} } );
    return;
}

1;
