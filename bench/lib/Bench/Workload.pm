# The workloads and the warm-ups. All use pgbench and its tables.
package Bench::Workload;

use v5.36;
use Bench::Machine;

my $SERIAL = '-c max_parallel_workers_per_gather=0';

# In the order in which they run on one start of the server. Scans come after
# the other readers, so that the kernel's NUMA balancing has had time to act.
# The planner serves "join" from the index alone; "heapjoin" must read the table.
# In the lab, each client runs the given number of transactions.
my @WORKLOADS = (
    { name => 'sorts',  transactions => 1,   script    => 'sorts', options => $SERIAL },
    { name => 'select', transactions => 400, arguments => [qw(-S -M prepared)] },
    {
        name         => 'join',
        transactions => 1,
        script       => 'join',
        clients      => 1,
        options      => '-c enable_mergejoin=off'
    },
    { name => 'scans', transactions => 2, script => 'scans', options => $SERIAL },
    {
        name         => 'heapjoin',
        transactions => 1,
        script       => 'join',
        clients      => 1,
        options      => '-c enable_mergejoin=off -c enable_indexonlyscan=off'
    },
    { name => 'connect', transactions => 10,  arguments => [qw(-S -C)],       reconnects => 1 },
    { name => 'write',   transactions => 100, arguments => [qw(-M prepared)], writes     => 1 },
    { name => 'large', transactions => 40, script => 'large', options => $SERIAL, small_pool => 1 }
);

sub names () {
    return map { $_->{name} } @WORKLOADS;
}

sub named ($name) {
    return ( grep { $_->{name} eq $name } @WORKLOADS )[0];
}

sub script_arguments ( $job, $name ) {
    return ( '-s', $job->{scale}, '-f', "$job->{top}/bench/sql/$name.sql" );
}

# Returns transactions per second and their mean latency. $when_connected is
# called as soon as pgbench has started up and opened its lasting connections.
sub run ( $job, $server, $workload, $seed, $when_connected = undef ) {
    my $clients = $workload->{clients} // $job->{clients};
    my $count   = int( $workload->{transactions} * $job->{work} ) || 1;

    my $watch = sub ($pid) {
        $server->wait_for_sessions( $clients, $pid ) if !$workload->{reconnects};
        $when_connected->();
    };

    local $ENV{PGOPTIONS} = $workload->{options} // q{};
    return $server->pgbench(
        $when_connected ? $watch : (),
        "--client=$clients",
        "--jobs=$clients",
        "--random-seed=$seed",
        $job->{lab} ? "--transactions=$count" : "--time=$job->{seconds}",
        $workload->{script}
        ? script_arguments( $job, $workload->{script} )
        : @{ $workload->{arguments} }
    );
}

# Reads pgbench_accounts into the pool: "one" backend on the first node reads
# it all, or "all" clients read a slice each.
sub warm_up ( $job, $server, $from ) {

    # The first commit has the WAL writer clear all WAL buffers, once. Left to
    # chance, that adds a quarter of a million misses to some workload.
    my $script = "SET synchronous_commit = off;\nCOMMENT ON TABLE pgbench_history IS 'warm';\n"
      . $server->status_sql;

    $server->wait_for_prefault;
    if ( $from eq 'one' ) {
        my $cpus = join q{,}, @{ ( Bench::Machine::cpus_by_node() )[0] };
        $script .= <<~"SQL";
			SELECT pg_backend_pid() AS pid \\gset
			\\setenv BACKEND :pid
			\\! taskset -pc $cpus \$BACKEND && echo confined
			SELECT pg_prewarm('pgbench_accounts');
			SQL
    }
    my $output = $server->psql($script);
    $server->check_status($output);
    if ( $from eq 'all' ) {
        $server->pgbench(
            "--client=$job->{clients}", "--jobs=$job->{clients}", '--transactions=1',
            "--define=clients=$job->{clients}",
            script_arguments( $job, 'warm' )
        );
    }
    elsif ( $output !~ /^confined$/m ) {
        die "could not confine the warm-up to one node:\n$output\n";
    }
    return;
}

1;
