# bench/speed: each configuration has a server of its own, and they take turns. A figure is
# a function of the job and a running server, which returns pairs of metric and value.
package Bench::Speed;

use v5.36;
use parent 'Bench::Job';
use List::Util     qw(max min sum);
use POSIX          qw(ceil);
use Time::HiRes    qw(sleep time);
use Bench::Machine qw(available_mb cpu_count proc_figure progress read_file);
use Bench::Process qw(capture);

my @USUAL        = qw(select lasting lookups scan page_tables connections start cold);
my @SELECT       = qw(-S -M prepared);
my $MB_PER_SCALE = 15;    # pgbench_accounts and its index

# Page tables hardly vary.
my $PAGE_TABLE_ROUNDS = 3;

# These read nearly half of the table's pages into the pool.
my $COLD_TRANSACTIONS_PER_SCALE = 1000;

# The share of the transactions of lasting connections that pgbench logs.
my $SAMPLE = 0.25;

my %ON_WARM_POOL = (
    table   => sub ( $,    $server ) { percent_on_huge_pages => $server->percent_on_huge_pages },
    select  => sub ( $job, $server ) { tps => rate( $server, $job->{clients}, @SELECT ) },
    lookups =>
      sub ( $job, $server ) { tps => rate( $server, cpu_count(), $job->pgbench_script('lookups') ) }
    ,
    connections => sub ( $, $server ) { per_second => rate( $server, cpu_count(), qw(-S -C) ) },
    scan        => \&scan,
    page_tables => \&page_tables
);
my %ON_NEW_SERVER = ( start => \&restart, cold => \&cold, uncached => \&uncached, disk => \&disk );

sub options ($) {
    my %number =
      ( pool => 4096, scale => 150, clients => 100, seconds => 3, wait => 120, age => 120 );
    return (
        map( { ( "$_=i" => $number{$_} ) } keys %number ),
        map { ( "$_=s" => undef ) } qw(figures set pages)
    );
}

sub plan ($job) {
    die "an emulator's times mean nothing; bench/run counts there\n"
      if ( $job->{on} // q{} ) eq 'lab';
    my @configs = $job->choose_configs('stock,defaults');
    my @figures =
      $job->choose( 'figures', join( q{,}, @USUAL ), @USUAL, qw(uncached disk resettling) );
    $job->{moves} = grep { $_ eq 'resettling' } @figures;
    $job->{warm}  = [ grep { !$ON_NEW_SERVER{$_} && $_ ne 'resettling' } @figures ];
    $job->{new}   = [ grep { $ON_NEW_SERVER{$_} } @figures ];
    $job->{pages} = $job->choose_one( 'pages', qw(transparent small) );
    $job->{keys}  = ['figure'];
    $job->{rounds} //= 9;
    $job->{settings} = {
        max_connections => max( 100, $job->{clients} + 20 ),
        autovacuum      => 'off',
        %{ $job->{set} }
    };

    my $data_mb = $job->{scale} * $MB_PER_SCALE;
    my $needed  = @configs * ( $data_mb + min( $data_mb, $job->{pool} ) );
    die "scale $job->{scale} does not fit a pool of $job->{pool} MB\n"
      if $data_mb > 0.95 * $job->{pool} && @{ $job->{warm} };
    die "the pools and the kernel's cache need $needed MB of memory; choose a smaller --scale\n"
      if $needed > available_mb();
    return;
}

sub load ( $clients, $seed ) {
    return ( "--client=$clients", '--jobs=' . min( $clients, cpu_count() ), "--random-seed=$seed" );
}

# Transactions per second in one short run.
sub rate ( $server, $clients, @arguments ) {
    my $job = $server->{job};
    return (
        $server->pgbench( @arguments, load( $clients, $job->{round} ), "--time=$job->{seconds}" ) )
      [0];
}

sub scan ( $job, $server ) {
    my $tps = rate( $server, 1, $job->pgbench_script('scans') );
    return ( tps => $tps, ms => 1000 / $tps );
}

# The sum of each process's peak. Watching costs time, so it has a run of its own.
sub page_tables ( $job, $server ) {
    return if $job->{round} - $job->{round_numbers}[0] >= $PAGE_TABLE_ROUNDS;
    my %kb;
    my $watch = sub ($pgbench) {
        $server->wait_for_sessions( $job->{clients}, $pgbench );
        do {
            $kb{$_} = max( $kb{$_} // 0, proc_figure( "$_/status", 'VmPTE' ) )
              for $server->{pid}, $server->children;
            sleep 0.1;
        } while $pgbench->is_running;
    };
    rate( $server, $job->{clients}, $watch, @SELECT );
    return ( mb => sum( values %kb ) / 1024 );
}

# A restart, so that what ran before is the same for every server.
sub restart ( $job, $server ) {
    $server->stop;
    return ( ms => $job->start_server( $server->{config} )->{start_ms} );
}

# A client that is stalled sends nothing, so a percentile alone could hide a stall.
sub latencies ( $job, $server, @load ) {
    my ($tps) =
      $server->pgbench( @load, load( cpu_count(), $job->{round} ), $server->log_arguments );
    my @micros = sort { $a <=> $b } $server->take_logs =~ /^\d+ \d+ (\d+)/mg;
    my ( $p99, $p999 ) = map { $micros[ ceil( $_ * @micros ) - 1 ] } 0.99, 0.999;
    return ( p99_us => $p99, p999_us => $p999, max_us => $micros[-1], tps => $tps );
}

sub cold ( $job, $server ) {
    my $each = ceil( $COLD_TRANSACTIONS_PER_SCALE * $job->{scale} / cpu_count() );
    return latencies( $job, $server, @SELECT, "--transactions=$each" );
}

# The latency of one server at rest, and while its database moves to a home. So that one node
# will do, it is shown two. Its sessions run free either way, and only the moving differs.
sub resettling ($job) {
    my $shim = "$job->{home}/two_nodes.so";
    capture( qw(cc -O2 -shared -fPIC -o), $shim, "$job->{top}/t/lib/two_nodes.c" );
    my $server = $job->start_server(
        { %{ Bench::Job::with_extension('homes:') }, wrapper => [ 'env', "LD_PRELOAD=$shim" ] } );
    my $home  = 'numa_placement.home_nodes';
    my $moved = 'SELECT bytes_moved / 2^20 FROM numa_home_stats';
    $server->warm_up("SELECT pg_prewarm('pgbench_accounts'); ALTER ROLE postgres SET $home = '';");
    $server->wait_for_huge_pages;
    my $measure = sub ( $load, $state ) {
        $server->psql("ALTER DATABASE postgres SET $home = '@{[ $job->{round} % 2 ]}'")
          if $state eq 'moving';
        my $before = $server->psql($moved);
        my @times  = latencies( $job, $server, $load, qw(-M prepared), "--time=$job->{seconds}" );
        $server->save( "$state $load", @times, mb_moved => $server->psql($moved) - $before );
        $server->psql('ALTER DATABASE postgres RESET ALL');
        sleep 0.2
          while $server->psql(
q{SELECT feature FROM numa_placement_features WHERE feature = 'home_buffers' AND state <> 'inactive'}
          );
    };
    return $job->take_turns( [qw(-S -N)], [qw(resting moving)], $measure );
}

sub uncached ( $job, $server ) {
    my $query   = read_file( $job->sql_file('scans') );
    my $session = $server->session;
    $session->ask("EXPLAIN $query")->answer;
    my ( $calls, $began ) = ( $server->read_calls, time );
    $session->ask($query)->answer;
    return ( ms => 1000 * ( time - $began ), read_calls => $server->read_calls - $calls );
}

# Leaves the table in the kernel's cache, as it found it.
sub disk ( $job, $server ) {
    chomp( my $file = "$server->{home}/data/"
          . $server->psql(q{SELECT pg_relation_filepath('pgbench_accounts')}) );
    capture( 'dd', "if=$_", qw(iflag=nocache count=0) ) for $file, glob "\Q$file\E.*";
    return uncached( $job, $server );
}

# Throughput of connections that have worked for minutes. A new backend takes a page fault
# for each part of the pool that it touches, and an old one does not.
#
# Each server has one pgbench for the whole time. They age together, and then take turns of
# a second, by being stopped and continued. That is too short for a session to count as idle.
sub lasting ( $job, @servers ) {
    progress('lasting connections');
    my $limit = $job->{age} + 60 + 2 * @servers * $job->{rounds} * $job->{seconds};
    my @load  = ( @SELECT, load( 4 * cpu_count(), 1 ), "--sampling-rate=$SAMPLE" );
    my %load  = map { $_ => $_->start_load( 'postgres', $limit, @load ) } @servers;
    my %turns;
    my $turn = sub ( $, $server ) {
        my $began = time;
        kill 'CONT', $load{$server}{pid};
        sleep 1;
        kill 'STOP', $load{$server}{pid};
        push @{ $turns{$server}{ $job->{round} } }, [ $began, time ];
    };
    sleep $job->{age};
    kill 'STOP', map { $_->{pid} } values %load;
    $job->take_turns( [ 1 .. $job->{seconds} ], \@servers, $turn );

    my %ends = map { $_ => Bench::Server::end_times( $_->finish_loads( $load{$_} ) ) } @servers;
    my $save = sub ( $figure, $server ) {
        my ( $count, $seconds );
        for my $span ( @{ $turns{$server}{ $job->{round} } } ) {
            $count   += grep { $_ >= $span->[0] && $_ < $span->[1] } @{ $ends{$server} };
            $seconds += $span->[1] - $span->[0];
        }
        $server->save( $figure, tps => $count / $SAMPLE / $seconds );
    };
    return $job->take_turns( ['lasting'], \@servers, $save );
}

sub on_warm_pools ( $job, @figures ) {
    progress('warming the pools');
    my @servers;
    for my $config ( @{ $job->{configs} } ) {
        push @servers, $job->start_server($config);
        $servers[-1]
          ->warm_up( join q{}, map { "SELECT pg_prewarm('pgbench_accounts$_');\n" } '_pkey', q{} );
        $servers[-1]->wait_for_huge_pages;
    }
    my $measure = sub ( $figure, $server ) {
        $server->save( $figure, $ON_WARM_POOL{$figure}->( $job, $server ) );
    };
    $job->take_turns( [ grep { $ON_WARM_POOL{$_} } 'table', @figures ], \@servers, $measure );
    $job->lasting(@servers) if grep { $_ eq 'lasting' } @figures;
    return;
}

sub measure ($job) {
    my $configs = $job->{configs};
    $job->fresh_cluster( $configs->[$_]{home} = "$job->{home}$_" ) for 1 .. $#{$configs};

    # Else the kernel would write the copies out during the runs.
    unlink $job->{archive};
    capture( qw(sync --file-system), $job->{home} );
    $job->on_warm_pools( @{ $job->{warm} } ) if @{ $job->{warm} };
    $job->resettling                         if $job->{moves};

    # One server runs at a time, and only for one figure.
    my $measure = sub ( $figure, $config ) {
        my $server = $job->start_server($config);
        $server->save( $figure, $ON_NEW_SERVER{$figure}->( $job, $server ) );
    };
    return $job->take_turns( $job->{new}, $configs, $measure );
}

1;
