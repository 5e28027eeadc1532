# bench/cost. A measure is a function of the job and a configuration.
package Bench::Cost;

use v5.36;
use parent 'Bench::Job';
use List::Util     qw(max min pairmap sum);
use Time::HiRes    qw(sleep);
use Bench::Machine qw(available_mb read_file segment_mb write_file);
use Bench::Results qw(median);

my $TRANSACTIONS   = 4000;
my $DECISIONS      = 300;
my $COLD_DECISIONS = 15;
my $PREWARM        = q{SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')};

# A count of instructions repeats, and a round has many decisions, so those are taken once.
# Filling the pool is slow, so "reports" does all its rounds on one start.
my %MEASURES = (
    instructions => { code => \&instructions, once => 1, valgrind => 1 },
    scan         => { code => \&scan,         once => 1, valgrind => 1 },
    connections  => { code => \&connections },
    start        => { code => \&startup },
    reports      => { code => \&reports,  once => 1, extension_only => 1 },
    decision     => { code => \&decision, once => 1, extension_only => 1 }
);

sub options ($) { return ( 'measure=s' => undef, 'pools=s' => '819,8192', 'seconds=i' => 3 ) }

sub plan ($job) {
    my $in_lab   = ( $job->{on} //= 'host' ) eq 'lab';
    my @measures = $job->choose(
        'measure',
        $in_lab ? 'connections,start,decision' : undef,
        qw(instructions scan connections start reports decision)
    );
    my %chosen = map { $_ => 1 } @measures;
    $job->choose_configs('stock,striped');

    die qq{--pools wants sizes in MB, such as 819,8192, not "$job->{pools}"\n}
      if $job->{pools} !~ /^[1-9]\d*(?:,[1-9]\d*)*$/;
    my @pools = split /,/, $job->{pools};
    splice @pools, 1 if !$chosen{start} && !$chosen{reports};
    my $needed = segment_mb( max @pools );
    die "filling the pool needs $needed MB of memory; choose smaller --pools\n"
      if $chosen{reports} && $needed > available_mb();

    @{$job}{qw(measures pools pool pages scale)} = ( \@measures, \@pools, $pools[0], 'small', 1 );
    $job->{keys}     = [qw(on subject)];
    $job->{settings} = { autovacuum => 'off' };
    $job->{programs} = ['valgrind'] if grep { $MEASURES{$_}{valgrind} } @measures;
    $job->{lab} = { NODES => 4, CPUS => 2, MB => max( 1024, int( $needed / 4 ) + 256 ) } if $in_lab;
    $job->{rounds} //= $in_lab ? 3 : 9;
    return;
}

sub start ( $job, $config, %settings ) {
    my $server = $job->start_server( $config, %settings );
    $server->warm_up(q{}) if $config->{extension};
    return $server;
}

# A process leaves its count in a file as it ends. The postmaster counts nothing,
# so that its children inherit nothing.
sub start_counted ( $job, $config, %settings ) {
    my @wrapper = (
        @{ $config->{wrapper} // [] },
        qw(valgrind -q --tool=callgrind --collect-atstart=no),
        qw(--toggle-collect=PostgresMain --toggle-collect=ParallelWorkerMain),
        "--callgrind-out-file=$job->{home}/callgrind.%p"
    );
    return $job->start( { %{$config}, wrapper => \@wrapper }, %settings );
}

# What a process executed, once it has ended.
sub instructions_of ( $job, $pid ) {
    sleep 0.05 while kill 0, $pid;
    my ($total) = read_file("$job->{home}/callgrind.$pid") =~ /^totals: ([1-9]\d*)/m
      or die "callgrind counted nothing for process $pid\n";
    return $total;
}

# The difference between two runs leaves out what connecting costs.
sub instructions ( $job, $config ) {
    my $server = $job->start_counted( $config, log_connections => 'on' );
    $server->psql($PREWARM);
    my ( undef, $short, $long ) = map {
        $server->pgbench( qw(-S -M prepared --random-seed=1 -t), $_ );

        # pgbench's first connection only asks for the scale.
        $job->instructions_of(
            ( $server->log_text =~ /\[(\d+)\] LOG: +connection authorized/g )[-1] );
    } 10, 100, 100 + $TRANSACTIONS;
    return $server->save( 'pgbench -S -M prepared',
        instructions_per_transaction => ( $long - $short ) / $TRANSACTIONS );
}

# What a new connection and its parallel workers executed, and how many those were.
sub script_instructions ( $job, $server, $script ) {
    my $before  = length $server->log_text;
    my ($pid)   = $server->psql("SELECT pg_backend_pid();\n$script") =~ /(\d+)/;
    my @workers = substr( $server->log_text, $before ) =~ /"parallel worker" \(PID (\d+)\) exited/g;
    return ( sum( map { $job->instructions_of($_) } $pid, @workers ), scalar @workers );
}

# The table is large enough that starting the workers is a small part.
sub scan ( $job, $config ) {
    $job->start($config)->psql(<<~'SQL');
		CREATE TABLE IF NOT EXISTS scanned AS
			SELECT a.* FROM pgbench_accounts a, generate_series(1, 8);
		VACUUM (FREEZE, ANALYZE) scanned;
		SQL
    my $server = $job->start_counted( $config, log_min_messages => 'debug1' );
    my $query  = "SELECT sum(abalance) FROM scanned;\n";
    $server->psql("SELECT pg_prewarm('scanned');\nEXPLAIN $query");
    my ($without) = $job->script_instructions( $server, "EXPLAIN $query" );
    my ( $with, $workers ) = $job->script_instructions( $server, "EXPLAIN $query$query" );
    die "$config->{name}: the scan had no workers\n" if !$workers;
    return $server->save( "cached scan with $workers workers",
        instructions_per_scan => $with - $without );
}

sub connections ( $job, $config ) {
    my $server = $job->start($config);
    $server->psql($PREWARM);
    my ($tps) = $server->pgbench( qw(-S -C -T), $job->{seconds} );
    return $server->save( 'pgbench -S -C', connections_per_second => $tps );
}

sub startup ( $job, $config ) {
    for my $pool ( @{ $job->{pools} } ) {
        my $server = $job->start( $config, shared_buffers => "${pool}MB" );
        $server->save( "pool of $pool MB", start_ms => $server->{start_ms} );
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
    my $first = "$server->{home}/data/$path";
    for ( my $segment = 0 ; $segment * $segment_mb < $mb ; $segment++ ) {
        my $file = $segment ? "$first.$segment" : $first;
        write_file( $file, q{} );
        truncate $file, min( $mb - $segment * $segment_mb, $segment_mb ) * 2**20
          or die "could not extend $file: $!\n";
        chown +( stat $first )[ 4, 5 ], $file;
    }
    return $server->psql(q{SELECT pg_prewarm('holes')});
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

sub reports ( $job, $config ) {
    for my $pool ( @{ $job->{pools} } ) {
        my $server = $job->start( $config, shared_buffers => "${pool}MB" );
        fill_pool( $server, $pool );
        my @queries = (
            qw{numa_buffer_distribution() numa_buffer_distribution(0)},
            split /\n/,
            $server->psql(q{SELECT viewname FROM pg_views WHERE viewname ~ '^numa_' ORDER BY 1})
        );
        for my $round ( @{ $job->{all_rounds} } ) {
            local $job->{round} = $round;
            $server->save( "$_ on $pool MB", time_query( $server, $_ ) ) for @queries;
            $server->save( "$queries[0] on $pool MB",
                error_points => $server->psql( read_file( $job->sql_file('sampling-error') ) ) );
        }
    }
    return;
}

# What pinning adds to a parallel query: choosing nodes, setting the mask and
# restoring it. The limit keeps workers from starting, as a fork would drown that.
# Also with a pause between queries, which leaves the processor's caches cold.
sub decision ( $job, $config ) {
    my $mode = $job->{lab} ? 'auto' : 'on';
    my %free =
      map { $_ => 0 } qw(parallel_setup_cost parallel_tuple_cost min_parallel_table_scan_size);
    my $server = $job->start( $config, %free, max_parallel_workers_per_gather => 1 );
    my $query  = 'SELECT * FROM pgbench_tellers WHERE tbalance < 0 LIMIT (SELECT 0);';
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
        $server->save( "pin_workers = $mode; queries $pause s apart",
            decision_median_us => 1000 * median( pairmap { $b - $a } @ms ) );
    }
    return;
}

sub measure ($job) {
    my $rounds = $job->{all_rounds} = $job->{round_numbers};
    for my $name ( @{ $job->{measures} } ) {
        my $measure = $MEASURES{$name};
        my @configs = grep { $_->{extension} || !$measure->{extension_only} } @{ $job->{configs} };
        local $job->{round_numbers} = $measure->{once} ? [ $rounds->[0] ] : $rounds;
        $job->take_turns( [$name], \@configs,
            sub ( $, $config ) { $measure->{code}->( $job, $config ) } );
    }
    return;
}

1;
