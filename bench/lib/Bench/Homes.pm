# bench/homes: several databases in one server, each with a node as its home.
package Bench::Homes;

use v5.36;
use parent 'Bench::Job';
use List::Util     qw(first max min pairkeys pairs sum0);
use Time::HiRes    qw(sleep time);
use Bench::Machine qw(balancing nodes progress read_file segment_mb);
use Bench::Meter;

my @DATABASES = map { "db$_" } 0 .. 3;
my %BUILTIN   = ( select => '-S', update => '-N' );

my $SETTLED_PERCENT = 95;
my $POLL_SECONDS    = 1;

# Clients end by themselves if nobody is left to stop them.
my $LIMIT_SECONDS = 3600;

# The server's regions by purpose. The first match counts, and pgbench's have none.
my @KINDS = (
    'buffer blocks'        => qr/Buffer Blocks/,
    'buffer descriptors'   => qr/Buffer Descriptors|Buffer IO Condition/,
    'buffer mapping table' => qr/Shared Buffer Lookup Table/,
    'PGPROC'               => qr/PGPROC|Proc Header|Proc Array/,
    'locks'                => qr/LWLock|LOCK\w* hash|Fast.Path/,
    'WAL'                  => qr/XLOG/,
    'other shared memory'  => qr/^shared:/,
    'private memory'       => qr/^private:|^mapped after fork/,
    'program constants'    => qr/^file:/
);

sub options ($) {
    my %size  = ( 'pool=i'   => 512, 'scale=i' => 4, 'clients=i' => 2 );
    my %times = ( 'settle=i' => 60,  'lead=f'  => 8, 'seconds=f' => 8 );
    return ( %size, %times,
        map { $_ => undef } qw(figures=s pages=s balancing=s loaded profile verbose) );
}

sub plan ($job) {
    my $in_lab = ( $job->{on} //= nodes() > 1 && !$job->{profile} ? 'host' : 'lab' ) eq 'lab';
    die "--$_ is for the lab\n" for grep { $job->{$_} && !$in_lab } qw(profile balancing);
    my @figures = $job->choose( 'figures', undef, qw(at_home select update moved busy) );
    my @configs = $job->choose_configs( 'stock,homes', homes => q{} );
    $_->{homes} = !Bench::Job::is_builtin( $_->{name} ) for @configs;
    die "at_home and moved need a configuration with homes\n"
      if !grep( { !/at_home|moved/ } @figures ) && !grep { $_->{homes} } @configs;

    $job->{figures}   = { map { $_ => 1 } @figures };
    $job->{pages}     = $job->choose_one( 'pages', qw(transparent small huge) );
    $job->{balancing} = $in_lab ? $job->choose_one( 'balancing', qw(on off) ) : balancing();
    $job->{settings} =
      { max_connections => max( 100, 2 * @DATABASES * $job->{clients} ), autovacuum => 'off' };
    @{$job}{qw(keys databases insist_on_pages)} =
      ( [qw(on pages balancing figure)], \@DATABASES, 1 );
    $job->{rounds} //= 1;

    # A node has room for the cluster's files beside its part of the pool.
    $job->{lab} = { NODES => 4, CPUS => 2, MB => max( 1536, $job->{pool} ), METER => 1 } if $in_lab;
    return;
}

# Those of the figures that were asked for, and that this configuration has.
sub wanted ( $job, $config, @figures ) {
    return grep { $job->{figures}{$_} && ( $config->{homes} || !/at_home|moved/ ) } @figures;
}

# Returns pairs of a database and its node.
sub homes () {
    my @nodes = nodes();
    return map { $DATABASES[$_] => $nodes[ $_ % @nodes ] } keys @DATABASES;
}

# Each database has a session that reads its tables, wherever the server runs it.
sub warm_up ($server) {
    my @homes = map { "ALTER DATABASE $_->[0] SET numa_placement.home_nodes = '$_->[1]';\n" }
      pairs $server->{config}{homes} ? homes() : ();

    # The first commit has the WAL writer clear all WAL buffers, once.
    $server->warm_up( join q{}, "COMMENT ON DATABASE postgres IS 'warm';\n", @homes );
    my @sessions = map { $server->session($_) } @DATABASES;
    $_->ask(q{SELECT pg_prewarm('pgbench_accounts_pkey'), pg_prewarm('pgbench_accounts');})
      for @sessions;
    $_->answer for @sessions;
    return progress("$server->{config}{name} is warm");
}

# Returns once all clients are connected. No seed is given: with one, all databases' clients
# would pick the same rows.
sub start_loads ( $server, $figure, $clients, @databases ) {
    my @arguments = ( "--client=$clients", "--jobs=$clients", $BUILTIN{$figure}, qw(-M prepared) );
    my @loads     = map { $server->start_load( $_, $LIMIT_SECONDS, @arguments ) } @databases;
    $server->wait_for_sessions( $clients * @databases, @loads );
    return @loads;
}

# Without homes there is no sign that it is over, so that takes the whole time.
sub settle ( $job, $server ) {
    my $began = time;
    my @loads = $job->{loaded} ? start_loads( $server, 'select', $job->{clients}, @DATABASES ) : ();
    my $session = $server->{config}{homes} && $server->session;
    my $state   = 'no homes';
    while ( ( my $left = $began + $job->{settle} - time ) > 0 ) {
        sleep( $session ? min( $left, $POLL_SECONDS ) : $left );
        next if !$session;
        my ( $code, @shares ) = split q{ },
          $session->ask( read_file( $job->sql_file('settled') ) )->answer;
        $state = join q{ }, "home_buffers is $code", map { "$_%" } @shares;
        last if is_settled( $code, @shares );
    }
    $server->finish_loads(@loads);
    return progress( sprintf 'settled for %.0f s; %s', time - $began, $state );
}

# A database whose home the extension has not seen yet has no share.
sub is_settled ( $code, @shares ) {
    return $code eq 'ok' && @shares >= @DATABASES && min(@shares) >= $SETTLED_PERCENT;
}

sub at_home ( $job, $server ) {
    my %home = homes();
    my ( %used, %there );
    for my $row ( split /\n/,
        $server->psql('SELECT datname, node, buffers FROM numa_database_distribution(0)') )
    {
        my ( $database, $node, $buffers ) = split /[|]/, $row, -1;
        next if !exists $home{$database} || !$buffers;
        $used{$database}  += $buffers;
        $there{$database} += $buffers if $node eq $home{$database};
    }
    my @shares =
      map { 100 * ( $there{$_} // 0 ) / ( $used{$_} // die "$_ has no buffers\n" ) } @DATABASES;
    progress( 'at home: ' . join ', ', map { sprintf '%.1f%%', $_ } @shares );
    return $server->save( 'at_home', lowest_percent => min(@shares) );
}

# The meter's counts as pairs of metric and value. The clients' misses are told
# from the server's by their addresses.
sub miss_figures ( $count, $transactions ) {
    my %remote = map { $_ => 0 } pairkeys @KINDS;
    my $local  = 0;
    for my $figure ( pairs @{ $count->{profile} } ) {
        my ( $where, $name ) = split / in /, $figure->key, 2;
        my $kind = first { $name =~ $_->value } pairs @KINDS or next;
        ( $where eq 'local' ? $local : $remote{ $kind->key } ) += $figure->value;
    }
    my $remote = sum0( values %remote );
    return (
        remote_per_transaction => $remote / $transactions,
        local_share            => 100 * $local / ( $local + $remote ),
        remote_with_pgbench    => $count->{remote} / $transactions,
        ( map { ( "per transaction in $_" => $remote{$_} / $transactions ) } pairkeys @KINDS ),
        @{ $count->{profile} }
    );
}

sub show_view ( $server, $view ) {
    return if !$server->{job}{verbose} || !$server->{config}{homes};
    return progress( "$view:\n" . $server->client( qw(psql -Xqc), "SELECT * FROM $view" )->finish );
}

# Stops the loads, and returns the number of transactions that ended between two times.
sub transactions_between ( $server, $from, $to, @loads ) {
    show_view( $server, 'numa_databases' );
    my $ends = Bench::Server::end_times( $server->finish_loads(@loads) );
    return grep( { $_ >= $from && $_ < $to } @{$ends} )
      || die "no transaction ended in $server->{job}{seconds} s; raise --lead or --seconds\n";
}

sub transactions ( $job, $server, $figure ) {
    $server->{regions} //= [ Bench::Meter::regions($server) ] if $job->{lab};
    my @loads = start_loads( $server, $figure, $job->{clients}, @DATABASES );
    my ( $from, $to );
    my $watch = sub {
        sleep $job->{lead};
        Bench::Meter::resume() if $job->{lab};
        $from = time;
        sleep $job->{seconds};
        $to = time;
    };
    my $count = $job->{lab} ? Bench::Meter::count( $watch, @{ $server->{regions} } ) : $watch->();
    my $done  = transactions_between( $server, $from, $to, @loads );
    return $server->save(
        $figure,
        transactions => $done,
        $job->{lab} ? miss_figures( $count, $done ) : ( tps => $done / ( $to - $from ) )
    );
}

# What the extension moves is counted while the transactions run.
sub steady_state ( $job, $server ) {
    my @figures = $job->wanted( $server->{config}, qw(select update) );
    my $moved   = $job->wanted( $server->{config}, 'moved' );
    my $bytes   = sub { $server->psql('SELECT bytes_moved FROM numa_home_stats') };
    my ( $before, $began ) = ( $moved && $bytes->(), time );
    $job->transactions( $server, $_ ) for @figures ? @figures : qw(select update);
    return if !$moved;
    my $seconds = time - $began;
    my $percent = 100 * ( $bytes->() - $before ) / ( $job->{pool} * 2**20 );
    return $server->save( 'moved', seconds => $seconds, by_extension => $percent * 60 / $seconds );
}

# Throughput and CPU seconds in a second, while all clients use the first database: those that
# the server uses, and those that nobody does, since pgbench and the kernel take some too.
sub busy ( $job, $server ) {
    my @loads = start_loads( $server, 'select', $job->{clients} * @DATABASES, $DATABASES[0] );
    my $clocks =
      sub { ( $server->cpu_seconds, ( split q{ }, read_file('/proc/uptime') )[1], time ) };
    sleep $job->{lead};
    my ( $used, $idle, $from ) = $clocks->();
    sleep $job->{seconds};
    my ( $used_after, $idle_after, $to ) = $clocks->();
    return $server->save(
        'busy',
        cpus      => ( $used_after - $used ) / ( $to - $from ),
        idle_cpus => ( $idle_after - $idle ) / ( $to - $from ),
        tps       => transactions_between( $server, $from, $to, @loads ) / ( $to - $from )
    );
}

# Returns the number of parts that failed. One failure does not cost the others.
sub run_server ( $job, $config ) {
    my @parts = (
        $job->wanted( $config, 'at_home' )               ? 'at_home'      : (),
        $job->wanted( $config, qw(select update moved) ) ? 'steady_state' : (),
        $job->wanted( $config, 'busy' )                  ? 'busy'         : ()
    );
    return 0            if !@parts;
    $job->fresh_cluster if delete $job->{changed};
    $job->{changed} = $job->wanted( $config, qw(update moved) );
    my $server = $job->start_server($config);
    warm_up($server);

    # Without homes, nothing moves in an idle server.
    $job->settle($server) if $parts[0] ne 'busy' && ( $config->{homes} || $job->{loaded} );
    {
        local $server->{database} = $DATABASES[0];
        $server->wait_for_huge_pages;
    }
    my $failures = 0;
    for my $part (@parts) {
        next   if eval { $job->$part($server); 1 };
        die $@ if $@ eq "interrupted\n";
        warn "$config->{name}, $part: $@";
        $failures++;
    }
    show_view( $server, 'numa_home_stats' );
    progress( "the server's log:\n" . $server->log_text ) if $job->{verbose} || $failures;

    # The next server may start on the same cluster.
    $server->psql( join q{}, map { "ALTER DATABASE $_ RESET ALL;\n" } @DATABASES )
      if $config->{homes} && !$job->{changed};
    return $failures;
}

sub measure ($job) {
    my $failures = 0;
    $job->prepare_kernel( $job->{pages} eq 'huge' ? segment_mb( $job->{pool} ) : 0 );
    $job->take_turns( ['all'], $job->{configs},
        sub ( $, $config ) { $failures += $job->run_server($config) } );
    die "some figures could not be taken\n" if $failures;
    return;
}

1;
