# The workloads and the warm-ups. All use pgbench and its tables.
package Bench::Workload;

use v5.36;
use Bench::Machine;
use Bench::Meter;
use Bench::Util qw(read_file);

my $SERIAL = '-c max_parallel_workers_per_gather=0';
my $HEAP   = '-c enable_mergejoin=off -c enable_indexonlyscan=off';

# One client's query with exactly so many workers, however small the table is.
sub parallel ( $name, $script, $workers, $options = q{} ) {
    return {
        name         => "$name$workers",
        transactions => 1,
        script       => $script,
        clients      => 1,
        workers      => $workers,
        options      =>
          "-c max_parallel_workers_per_gather=$workers -c min_parallel_table_scan_size=0 $options"
    };
}

# In the order in which they run on one start of the server. Scans come after
# the other readers, so that the kernel's NUMA balancing has had time to act.
# The planner serves "join" from the index alone; "heapjoin" must read the table.
# In the lab, each client runs the given number of transactions.
my @WORKLOADS = (
    { name => 'sorts',  transactions => 1,   script => 'sorts', options => $SERIAL, no_table => 1 },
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
        options      => $HEAP
    },
    ( map { parallel( 'scan',     'scans', $_ ) } 2, 3, 7 ),
    ( map { parallel( 'heapjoin', 'join',  $_, $HEAP ) } 1, 7 ),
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

sub clients ( $job, $workload ) { return $workload->{clients} // $job->{clients}; }

sub transactions_each ( $job, $workload ) {
    return int( $workload->{transactions} * $job->{work} ) || 1;
}

# Returns transactions per second and their mean latency. $when_started, if
# given, is called with pgbench's pid.
sub run ( $job, $server, $workload, $seed, $when_started = undef ) {
    my $clients = clients( $job, $workload );

    local $ENV{PGOPTIONS} = $workload->{options} // q{};
    return $server->pgbench(
        $when_started // (),
        "--client=$clients",
        "--jobs=$clients",
        "--random-seed=$seed",
        $job->{lab} ? '--transactions=' . transactions_each( $job, $workload )
        : "--time=$job->{seconds}",
        $workload->{script} ? script_arguments( $job, $workload->{script} )
        : @{ $workload->{arguments} }
    );
}

# Returns a session that is ready for a workload's parallel query, and the query.
sub open_parallel ( $job, $server, $workload ) {
    local $ENV{PGOPTIONS} = $workload->{options};
    my $query   = read_file("$job->{top}/bench/sql/$workload->{script}.sql");
    my $session = $server->session;
    my $plan    = $session->query("EXPLAIN $query");
    die "$workload->{name} is not planned with $workload->{workers} workers:\n$plan\n"
      if $plan !~ /Workers Planned: $workload->{workers}$/m;
    return ( $session, $query );
}

# Runs a workload under the meter. Returns the number of transactions that were
# counted, or nothing if that is not known.
sub run_metered ( $job, $server, $workload, $seed, $start_meter ) {
    my $clients = clients( $job, $workload );
    my $count   = $clients * transactions_each( $job, $workload );

    if ( $workload->{workers} ) {
        my ( $session, $query ) = open_parallel( $job, $server, $workload );
        $start_meter->();
        $session->query( $query x $count );
        Bench::Meter::pause();
        return $count;
    }
    if ( !$job->{steady} ) {
        $start_meter->();
        run( $job, $server, $workload, $seed );
        return $count;
    }

    # A lock holds the clients back until all are connected and the meter runs.
    my $gate = $server->session;
    $gate->query('BEGIN; LOCK pgbench_accounts;');
    my $open_gate = sub ($pid) {
        $server->wait_for_sessions( $clients + 1, $pid ) if !$workload->{reconnects};
        $start_meter->();
        $gate->query('ROLLBACK;');
    };
    run( $job, $server, $workload, $seed, $open_gate );
    return $workload->{reconnects} || $workload->{no_table} ? () : $count;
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
