# The measuring loop of bench/cost.
package Bench::Cost;

use v5.36;
use List::Util  qw(max min);
use Time::HiRes qw(sleep);
use Bench::Inside;
use Bench::Server;
use Bench::Util qw(median progress read_file rotated write_file);

my $TRANSACTIONS = 4000;
my $DECISIONS    = 30;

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

# What the backend of one pgbench run executed in all.
sub backend_instructions ( $job, $server, $count ) {
    my $before = length $server->log_text;
    $server->pgbench( qw(-S -M prepared --random-seed=1 -t), $count );

    # pgbench's first connection only asks for the scale.
    my $pid =
      ( substr( $server->log_text, $before ) =~ /\[(\d+)\] LOG: +connection authorized/g )[-1];
    sleep 0.05 while kill 0, $pid;
    my ($total) = read_file("$job->{home}/callgrind.$pid") =~ /^(?:summary|totals): (\d+)/m
      or die "callgrind counted nothing for process $pid\n";
    return $total;
}

# The difference between two runs leaves out what connecting costs.
sub instructions ( $job, $config, $round ) {
    my @callgrind =
      ( qw(valgrind -q --tool=callgrind), "--callgrind-out-file=$job->{home}/callgrind.%p" );
    my $server = start(
        $job,
        { %{$config}, wrapper => [ @{ $config->{wrapper} // [] }, @callgrind ] },
        log_connections => 'on'
    );
    $server->psql(q{SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')});
    my ( undef, $short, $long ) = map { backend_instructions( $job, $server, $_ ) } 10, 100,
      100 + $TRANSACTIONS;
    return save(
        $job, $config, $round,
        'pgbench -S -M prepared',
        instructions_per_transaction => ( $long - $short ) / $TRANSACTIONS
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

# Also with a pause between queries, after which the processor's caches are cold.
sub decision ( $job, $config, $round ) {
    my $mode   = $job->{lab} ? 'auto' : 'on';
    my $server = start(
        $job, $config,
        'numa_placement.pin_workers'    => $mode,
        parallel_setup_cost             => 0,
        parallel_tuple_cost             => 0,
        max_parallel_workers_per_gather => 1
    );
    for my $pause ( 0, 0.3 ) {
        my $count  = $pause ? $DECISIONS / 3 : $DECISIONS;
        my @micros = $server->psql(
                "SET client_min_messages = debug2;\nSET min_parallel_table_scan_size = 0;\n"
              . "SELECT pg_sleep($pause);\nSELECT * FROM pgbench_tellers WHERE tbalance < 0;\n" x
              $count ) =~ /numa_placement: decided in ([\d.]+) us/g
          or die "$config->{name}: the server logged no decision\n";
        save(
            $job, $config, $round, "pin_workers = $mode; queries $pause s apart",
            decision_median_us => median(@micros),
            decision_max_us    => max(@micros)
        );
    }
    return;
}

sub measure ($job) {
    my %run = (
        instructions => \&instructions,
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
        splice @rounds, 1 if $name =~ /^(?:instructions|decision)$/;
        for my $round (@rounds) {
            progress("$name: round $round");
            $run{$name}->( $job, $_, $round ) for rotated( $round, @configs );
        }
    }
    return;
}

1;
