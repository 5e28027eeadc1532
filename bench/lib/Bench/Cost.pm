# The measuring loop of bench/cost.
package Bench::Cost;

use v5.36;
use List::Util  qw(min pairmap sum);
use Time::HiRes qw(sleep);
use Bench::Inside;
use Bench::Server;
use Bench::Util qw(median progress read_file rotated write_file);

my $TRANSACTIONS   = 4000;
my $DECISIONS      = 300;
my $COLD_DECISIONS = 15;

sub save ( $job, $config, $round, $subject, @figures ) {
    return Bench::Inside::save(
        $job,
        {
            on      => $job->{lab} ? 'lab' : 'host',
            subject => $subject,
            config  => $config->{name},
            round   => $round
        },
        @figures
    );
}

sub start ( $job, $config, %settings ) {
    my $server = Bench::Server->start(
        $job, $config,
        shared_buffers => "$job->{pools}[0]MB",
        huge_pages     => 'off',
        autovacuum     => 'off',
        %settings
    );
    $server->check_status( $server->psql( $server->status_sql ) ) if $config->{extension};
    $server->wait_for_prefault;
    return $server;
}

# What a process executed, once it has ended.
sub instructions_of ( $job, $pid ) {
    sleep 0.05 while kill 0, $pid;
    my ($total) = read_file("$job->{home}/callgrind.$pid") =~ /^totals: ([1-9]\d*)/m
      or die "callgrind counted nothing for process $pid\n";
    return $total;
}

# What the backend of one pgbench run executed in all.
sub backend_instructions ( $job, $server, $count ) {
    my $before = length $server->log_text;
    $server->pgbench( qw(-S -M prepared --random-seed=1 -t), $count );

    # pgbench's first connection only asks for the scale.
    my $pid =
      ( substr( $server->log_text, $before ) =~ /\[(\d+)\] LOG: +connection authorized/g )[-1];
    return instructions_of( $job, $pid );
}

# A process leaves its count in a file as it ends. The postmaster counts nothing,
# so that its children inherit nothing.
sub start_counted ( $job, $config, %settings ) {
    my @callgrind = (
        qw(valgrind -q --tool=callgrind --collect-atstart=no),
        qw(--toggle-collect=PostgresMain --toggle-collect=ParallelWorkerMain),
        "--callgrind-out-file=$job->{home}/callgrind.%p"
    );
    return start( $job, { %{$config}, wrapper => [ @{ $config->{wrapper} // [] }, @callgrind ] },
        %settings );
}

# The difference between two runs leaves out what connecting costs.
sub instructions ( $job, $config, $round ) {
    my $server = start_counted( $job, $config, log_connections => 'on' );
    $server->psql(q{SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')});
    my ( undef, $short, $long ) = map { backend_instructions( $job, $server, $_ ) } 10, 100,
      100 + $TRANSACTIONS;
    return save(
        $job, $config, $round,
        'pgbench -S -M prepared',
        instructions_per_transaction => ( $long - $short ) / $TRANSACTIONS
    );
}

# What a new connection and its parallel workers executed, and how many those were.
sub script_instructions ( $job, $server, $script ) {
    my $before  = length $server->log_text;
    my ($pid)   = $server->psql("SELECT pg_backend_pid();\n$script") =~ /(\d+)/;
    my @workers = substr( $server->log_text, $before ) =~ /"parallel worker" \(PID (\d+)\) exited/g;
    return ( sum( map { instructions_of( $job, $_ ) } $pid, @workers ), scalar @workers );
}

# The table is large enough that starting the workers is a small part.
sub scan_instructions ( $job, $config, $round ) {
    start( $job, $config )->psql(<<~'SQL');
		CREATE TABLE IF NOT EXISTS scanned AS
			SELECT a.* FROM pgbench_accounts a, generate_series(1, 8);
		VACUUM (FREEZE, ANALYZE) scanned;
		SQL
    my $server = start_counted( $job, $config, log_min_messages => 'debug1' );
    my $query  = "SELECT sum(abalance) FROM scanned;\n";
    $server->psql("SELECT pg_prewarm('scanned');\nEXPLAIN $query");
    my ($without) = script_instructions( $job, $server, "EXPLAIN $query" );
    my ( $with, $workers ) = script_instructions( $job, $server, "EXPLAIN $query$query" );
    die "$config->{name}: the scan had no workers\n" if !$workers;
    return save(
        $job, $config, $round,
        "cached scan with $workers workers",
        instructions_per_scan => $with - $without
    );
}

sub connections ( $job, $config, $round ) {
    my $server = start( $job, $config );
    $server->psql(q{SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')});
    my ($tps) = $server->pgbench( qw(-S -C -T), $job->{seconds} );
    return save( $job, $config, $round, 'pgbench -S -C', connections_per_second => $tps );
}

sub startup ( $job, $config, $round ) {
    for my $pool ( @{ $job->{pools} } ) {
        my $server = start( $job, $config, shared_buffers => "${pool}MB" );
        save(
            $job, $config, $round,
            "pool of $pool MB",
            start_ms => 1000 * $server->{start_seconds}
        );
    }
    return;
}

# A table of holes fills any pool with valid pages, and takes no room on disk.
sub fill_pool ( $server, $mb ) {
    my ( $path, $segment_mb ) = split /[|]/, $server->psql(<<~'SQL');
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS holes;
		CREATE TABLE holes ();
		SELECT pg_relation_filepath('holes'), pg_size_bytes(current_setting('segment_size')) >> 20;
		SQL
    my $first = "$server->{data}/$path";
    for ( my $segment = 0 ; $segment * $segment_mb < $mb ; $segment++ ) {
        my $file = $segment ? "$first.$segment" : $first;
        write_file( $file, q{} );
        truncate $file, min( $mb - $segment * $segment_mb, $segment_mb ) * 2**20
          or die "could not extend $file: $!\n";
        chown +( stat $first )[ 4, 5 ], $file;
    }
    $server->psql(q{SELECT pg_prewarm('holes')});
    return;
}

# Runs a query first thing in a new connection. Returns pairs of metric and value.
sub time_query ( $server, $query ) {
    my $peak = '\! grep VmPeak /proc/$BACKEND/status';
    my ( $before, $ms, $after ) = $server->psql(<<~"SQL") =~ /^(?:VmPeak|Time):\s*([\d.]+)/mg;
		SELECT pg_backend_pid() AS pid \\gset
		\\setenv BACKEND :pid
		$peak
		\\timing on
		SELECT * FROM $query \\g /dev/null
		$peak
		SQL
    return ( ms => $ms, $query =~ /[(]0[)]/ ? ( memory_growth_kb => $after - $before ) : () );
}

sub sampling_error ($server) {
    return $server->psql(<<~'SQL');
		SELECT max(error) FROM (
			SELECT 100.0 * abs(coalesce(s.used_buffers, 0) - e.used_buffers) /
				sum(e.used_buffers) OVER () AS error
			FROM numa_buffer_distribution(0) e LEFT JOIN numa_buffer_distribution() s USING (node)) errors;
		SQL
}

# Filling the pool is slow, so one start serves all rounds.
sub reports ( $job, $config, @rounds ) {
    for my $pool ( @{ $job->{pools} } ) {
        my $server = start( $job, $config, shared_buffers => "${pool}MB" );
        fill_pool( $server, $pool );
        my @views = split /\n/,
          $server->psql(q{SELECT viewname FROM pg_views WHERE viewname ~ '^numa_' ORDER BY 1});
        for my $round (@rounds) {
            for my $query ( 'numa_buffer_distribution()', 'numa_buffer_distribution(0)', @views ) {
                save( $job, $config, $round, "$query on $pool MB", time_query( $server, $query ) );
            }
            save(
                $job, $config, $round,
                "numa_buffer_distribution() on $pool MB",
                error_points => sampling_error($server)
            );
        }
    }
    return;
}

# What pinning adds to a parallel query: choosing nodes, setting the mask and
# restoring it. The limit keeps workers from starting, as a fork would drown that.
# Also with a pause between queries, which leaves the processor's caches cold.
sub decision ( $job, $config, $round ) {
    my $mode   = $job->{lab} ? 'auto' : 'on';
    my $server = start(
        $job, $config,
        parallel_setup_cost             => 0,
        parallel_tuple_cost             => 0,
        min_parallel_table_scan_size    => 0,
        max_parallel_workers_per_gather => 1
    );
    my $query = 'SELECT * FROM pgbench_tellers WHERE tbalance < 0 LIMIT (SELECT 0);';
    die "the query for a decision is not parallel\n" if $server->psql("EXPLAIN $query") !~ /Gather/;
    for my $pause ( 0, 0.3 ) {
        my $pair = join q{}, map { <<~"SQL" } 'off', $mode;
			SET numa_placement.pin_workers = $_;
			SELECT pg_sleep($pause);
			\\timing on
			$query
			\\timing off
			SQL
        my @ms =
          $server->psql( $pair x ( $pause ? $COLD_DECISIONS : $DECISIONS ) ) =~ /^Time: ([\d.]+)/mg;
        save(
            $job, $config, $round,
            "pin_workers = $mode; queries $pause s apart",
            decision_median_us => 1000 * median( pairmap { $b - $a } @ms )
        );
    }
    return;
}

sub measure ($job) {
    my %run = (
        instructions => \&instructions,
        scan         => \&scan_instructions,
        connections  => \&connections,
        start        => \&startup,
        decision     => \&decision
    );
    for my $name ( @{ $job->{measures} } ) {
        my @configs =
          grep { $_->{extension} || $name !~ /^(?:reports|decision)$/ } @{ $job->{configs} };
        my @rounds = @{ $job->{rounds} };
        if ( $name eq 'reports' ) {
            for my $config (@configs) {
                progress("reports: $config->{name}");
                reports( $job, $config, @rounds );
            }
            next;
        }

        # A count of instructions repeats, and a round has many decisions.
        splice @rounds, 1 if $name =~ /^(?:instructions|scan|decision)$/;
        for my $round (@rounds) {
            progress("$name: round $round");
            $run{$name}->( $job, $_, $round ) for rotated( $round, @configs );
        }
    }
    return;
}

1;
