# bench/run: every case, for every configuration, on a newly started server, round after round.
package Bench::Run;

use v5.36;
use parent 'Bench::Job';
use List::Util     qw(max min sum0 uniq);
use POSIX          qw(ceil);
use Bench::Machine qw(available_mb balancing cpu_count cpus_of free_huge_mb huge_page_mb nodes
  progress read_file segment_mb write_file);
use Bench::Meter;
use Bench::Process qw(capture);
use Bench::Results qw(change number table);
use Bench::Workload;

my %WORDS = ( pages => '%s pages', balancing => 'balancing %s', warmup => 'warmed by %s' );
my @CASE  = qw(pages balancing warmup);

# Megabytes for each unit of scale: pgbench_accounts, and all of pgbench's tables and indexes.
my ( $TABLE_MB, $TABLES_MB ) = ( 13, 15 );

# For estimates: an empty cluster, max_wal_size, and a backend that sorts or hashes little.
my ( $CLUSTER_MB, $WAL_MB, $CLIENT_MB ) = ( 40, 1024, 20 );

# Rough times and speeds, as seen on a small virtual machine.
my %SECONDS =
  ( build => 30, setup => 3, start => 1, boot => 5, lab_start => 6, lab_workload => 12 );
my ( $LOAD_MB_RATE, $COPY_MB_RATE ) = ( 50, 300 );

# At this scale, the tables and indexes fill three quarters of the pool.
my %PUBLISHED =
  ( pool => 4096, scale => 200, workloads => 'select,scans', warmup => 'one', pages => 'small' );

sub options ($) {
    my @without_default = qw(script=s@ dump=s published dry-run set=s workloads=s pages=s warmup=s
      balancing=s targets profile steady nodes=i pool=i scale=i clients=i);
    return ( 'seconds=i' => 10, 'work=f' => 1, map { $_ => undef } @without_default );
}

# The machine of docs/performance.md.
sub size_for_lab ($job) {
    $job->{pool}    //= 512;
    $job->{scale}   //= 4;
    $job->{clients} //= 8;
    $job->{lab} =
      { NODES => $job->{nodes} // 4, CPUS => 2, MB => max( 1024, $job->{pool} ), METER => 1 };

    # At the same addresses, the emulator need not translate a program at each start.
    # But a profile tells pgbench by its addresses.
    $job->{lab}{KERNEL_ARGS} = join q{ }, 'norandmaps', $ENV{KERNEL_ARGS} // () if !$job->{profile};
    return ( max_parallel_workers_per_gather => 1 );
}

# As in the lab, the table is a tenth of the pool, and each CPU has a client.
sub size_for_host ($job) {
    $job->{pool}  //= max( 128, min( 32_768, int max( available_mb() / 4, free_huge_mb() / 2 ) ) );
    $job->{scale} //= ceil( $job->{pool} / 10 / $TABLE_MB );
    $job->{clients} //= cpu_count();
    return (
        max_connections                 => max( 100, 2 * $job->{clients} ),
        max_parallel_workers_per_gather => max( 1,   min( 7, cpus_of( ( nodes() )[0] ) - 1 ) )
    );
}

sub page_sizes ($job) {
    my @pages = $job->choose( 'pages', 'small,huge', qw(small huge transparent) );
    my $mb    = segment_mb( $job->{pool} );
    return @pages if $job->{lab} || !grep( { $_ eq 'huge' } @pages ) || free_huge_mb() >= $mb;

    my $count = ceil( $mb / huge_page_mb() );
    my $why =
      "a pool of $job->{pool} MB on huge pages needs $count free ones (sysctl vm.nr_hugepages)";
    die "$why\n" if $job->{pages};
    warn "using small pages only: $why\n";
    return 'small';
}

sub balancing_modes ($job) {
    my @modes = $job->choose( 'balancing', $job->{targets} ? 'on' : 'on,off', qw(on off) );
    return @modes if $job->{lab};
    die
"--balancing: kernel.numa_balancing is @{[ balancing() ]} here, and only the lab's is changed\n"
      if $job->{balancing} && "@modes" ne balancing();
    return balancing();
}

# A case is one start of a server. A workload that needs a small pool has its own.
sub cases_by_pool ( $job, $case, @workloads ) {
    my $small = min( $job->{pool}, ceil( $job->{scale} * $TABLE_MB / 3 ) );
    my %by_pool;
    push @{ $by_pool{ $_->{small_pool} ? $small : $job->{pool} } }, $_ for @workloads;
    return
      map { +{ %{$case}, pool => $_, workloads => $by_pool{$_} } } sort { $b <=> $a } keys %by_pool;
}

sub cases ( $job, @workloads ) {
    my @pages = $job->page_sizes;
    my @modes = $job->balancing_modes;
    my @cases;
    for my $pages (@pages) {

        # Huge pages are reserved from the first, before memory is fragmented, and
        # given up only where "try" must fail.
        my $reserve = $pages ne 'transparent' && grep { $_ eq 'huge' } @pages;
        for my $balancing (@modes) {
            for my $warmup ( $job->choose( 'warmup', 'one,all', qw(one all) ) ) {
                my $aside = ( !$job->{warmup} && $warmup eq 'all' )
                  || ( !$job->{balancing} && $balancing ne $modes[0] );
                my %case = ( pages => $pages, balancing => $balancing, warmup => $warmup );
                $case{reserved_mb} = $reserve ? segment_mb( $job->{pool} ) : 0;
                $case{sides} =
                  [ grep { $_->{extension} || !$aside || !$job->{targets} } @{ $job->{configs} } ];
                my @builtin = grep { !$aside || $_->{name} eq 'scans' } @workloads;
                push @cases, $job->cases_by_pool( \%case, @builtin, @{ $job->{scripts} } );
            }
        }
    }
    return \@cases;
}

sub builtin_workloads ($job) {
    return if $job->{script} && !defined $job->{workloads} && !$job->{targets};
    my $usual =
      'sorts,select,join,scans' . ( $job->{targets} ? q{} : ',heapjoin,connect,write,large' );
    my %named = map { $_->{name} => $_ } my @all = Bench::Workload::builtin();
    return @named{ $job->choose( 'workloads', $usual, map { $_->{name} } @all ) };
}

sub plan ($job) {
    die "--dump needs a --script to run on it\n" if defined $job->{dump} && !$job->{script};
    die "--steady cannot hold back a --script\n" if $job->{steady}       && $job->{script};
    die "--published and --$_ exclude each other\n"
      for grep { $job->{published} && $job->{$_} } qw(targets script);
    die "--set: use --pool and --pages for shared_buffers and huge_pages\n"
      if grep { exists $job->{set}{$_} } qw(shared_buffers huge_pages);
    $job->{$_} //= $PUBLISHED{$_} for $job->{published} ? keys %PUBLISHED : ();
    $job->{scripts} = [ Bench::Workload::from_files( @{ $job->{script} // [] } ) ];
    $job->{dump}    = Bench::Workload::inspect_dump( $job->{dump} ) if defined $job->{dump};

    # These are meant for the machine at hand, whatever it has.
    my $proof = $job->{warm_all} = $job->{script} || $job->{published};
    $job->{on} //= ( nodes() > 1 || $proof ) && !$job->{profile} && !$job->{nodes} ? 'host' : 'lab';
    die "--$_ is for the lab\n" for grep { $job->{$_} && $job->{on} eq 'host' } qw(profile nodes);

    my @workloads = $job->builtin_workloads;
    $job->{pgbench_tables} = @workloads || !$job->{dump};
    $job->{scale} //= 1 if !$job->{pgbench_tables};
    my %sized  = $job->{on} eq 'lab' ? $job->size_for_lab : $job->size_for_host;
    my %always = ( work_mem => '64MB', synchronize_seqscans => 'off', max_worker_processes => 16 );
    $job->{settings} = { %always, %sized, %{ $job->{set} } };
    $job->choose_configs(
        'stock,numactl,defaults' . ( $job->{targets} || $proof ? q{} : ',pin_backends' ) );
    $job->{rounds} //= $proof ? 5 : 3;
    $job->{cases}  = $job->cases(@workloads);
    $job->{starts} = $job->{rounds} * sum0( map { 0 + @{ $_->{sides} } } @{ $job->{cases} } );
    @{$job}{qw(keys programs insist_on_pages)} = ( [ qw(on workload), @CASE ], ['gnuplot'], 1 );
    die "--published: scale $job->{scale} does not fit a pool of $job->{pool} MB\n"
      if $job->{published} && $TABLES_MB * $job->{scale} > 0.95 * $job->{pool};
    printf { $job->{'dry-run'} ? *STDOUT : *STDERR } "%-8s %s\n", split q{ }, $_, 2
      for $job->describe, $job->estimates;
    return;
}

sub writes ($case) {
    return scalar grep { $_->{writes} } @{ $case->{workloads} };
}

sub words ( $case, @keys ) {
    return map { sprintf $WORDS{$_}, $case->{$_} } @keys;
}

sub size ($mb) { return $mb < 1024 ? ceil($mb) . ' MB' : sprintf '%.1f GB', $mb / 1024 }

sub need ( $mb, $available ) {
    my $warning = $mb > $available ? ': THAT MAY NOT BE ENOUGH' : q{};
    return sprintf 'about %s, of %s available%s', size($mb), size($available), $warning;
}

sub describe ($job) {
    my ( $lab, $dump ) = @{$job}{qw(lab dump)};
    my @lines = (
        $lab
        ? "where: in an emulator with $lab->{NODES} nodes of $lab->{CPUS} CPUs"
        : 'where: on this machine, whose CPUs it keeps busy; no system setting is changed',
        "starts: $job->{starts} private servers, one at a time and without a TCP port,"
          . " in $job->{rounds} round(s); before them, one to load the data"
    );
    for my $config ( @{ $job->{configs} } ) {
        my @settings =
          map { "--$_=$config->{settings}{$_}" } sort keys %{ $config->{settings} // {} };
        push @lines, join q{ }, "server: $config->{name}:", @{ $config->{wrapper} // [] },
          'postgres', @settings;
    }
    for my $case ( grep { @{ $_->{sides} } } @{ $job->{cases} } ) {
        my $names = join ', ', map { $_->{name} } @{ $case->{workloads} };
        push @lines, join ', ', "runs: $names: $case->{pool} MB pool", words( $case, @CASE );
    }
    push @lines, "clients: pgbench with up to $job->{clients} clients"
      . ( $lab ? q{} : ", for $job->{seconds} s each time" );
    push @lines, "data: pgbench's tables at scale $job->{scale}" if $job->{pgbench_tables};
    push @lines,
      "data: $dump->{path} ($dump->{format} format), guessed to become " . size( $dump->{mb} )
      if $dump;
    return @lines;
}

sub estimates ($job) {
    my ( $lab, @cases ) = ( $job->{lab}, @{ $job->{cases} } );
    my $data = $CLUSTER_MB + ( $job->{pgbench_tables} ? $TABLES_MB * $job->{scale} : 0 );
    $data += $job->{dump}{mb} if $job->{dump};

    # At each start the data is read into the pool, and copied anew if it has been changed.
    my $seconds =
      $SECONDS{setup} + $data / $LOAD_MB_RATE + ( $job->{bindir} ? 0 : $SECONDS{build} );
    $seconds += $SECONDS{boot} if $lab;
    for my $case (@cases) {
        my $start =
            $lab
          ? $SECONDS{lab_start}
          : $SECONDS{start} + ( writes($case) ? 2 : 1 ) * $data / $COPY_MB_RATE;
        my $each = $lab ? $SECONDS{lab_workload} * $job->{work} : $job->{seconds};
        $seconds +=
          $job->{rounds} * @{ $case->{sides} } * ( $start + $each * @{ $case->{workloads} } );
    }

    # The archive and its copy, which the lab keeps in its memory.
    my $wal = !$lab        && grep( { writes($_) } @cases ) ? $WAL_MB      : min( $data, $WAL_MB );
    my $dir = $ENV{TMPDIR} && -w $ENV{TMPDIR}               ? $ENV{TMPDIR} : '/tmp';
    my ($free) = capture( qw(df -m --output=avail), $dir ) =~ /(\d+)/;
    my $pool   = segment_mb( max map { $_->{pool} } @cases );
    my $memory = $lab ? $lab->{NODES} * $lab->{MB} : $pool + $job->{clients} * $CLIENT_MB;
    my $huge   = !$lab && grep( { $_->{pages} eq 'huge' } @cases ) ? free_huge_mb() : 0;
    return (
        'time: about '
          . ( $seconds < 90 ? ceil($seconds) . ' seconds' : ceil( $seconds / 60 ) . ' minutes' ),
        'memory: ' . need( $memory, available_mb() + $huge ),
        'disk: ' . need( ( $lab ? 1 : 2 ) * $data + $wal, $free ) . ", in $dir"
    );
}

# Returns pairs of metric and value.
sub run_workload ( $job, $server, $workload ) {
    if ( !$job->{lab} ) {
        my ( $tps, $latency ) = Bench::Workload::run( $server, $workload );
        return ( tps => $tps, latency_ms => $latency );
    }
    my $transactions;
    my $run   = sub { $transactions = Bench::Workload::run_metered( $server, $workload ) };
    my $count = Bench::Meter::count( $run, $job->{profile} ? Bench::Meter::regions($server) : () );
    return (
        %{$count}{qw(local_share busiest_node misses)},
        $transactions ? ( remote_per_transaction => $count->{remote} / $transactions ) : (),
        @{ $count->{profile} }
    );
}

sub run_case ( $job, $config ) {
    $job->prepare_kernel( $job->{reserved_mb} );
    my $server  = $job->start_server($config);
    my @fullest = map { ( pool_on_one_node => $_ ) } Bench::Workload::warm_up($server);
    $server->wait_for_huge_pages;
    for my $workload ( @{ $job->{workloads} } ) {
        my @figures = eval { $job->run_workload( $server, $workload ) }
          or die "$config->{name}, " . ( $workload->{path} // $workload->{name} ) . ": $@";
        $server->save( $workload->{name}, @figures, @fullest );
    }
    return;
}

sub measure ($job) {
    my ( $starts, $changed );
    my $measure = sub ( $case, $config ) {
        progress( join ', ', 'start ' . ++$starts . " of $job->{starts}", words( $case, @CASE ) );
        $job->fresh_cluster if $changed;
        $job->with( %{$case} )->run_case($config);
        $changed = writes($case);
    };
    return $job->take_turns( $job->{cases}, undef, $measure );
}

sub varies ( $key, @rows ) {
    return scalar grep { $_->{$key} ne $rows[0]{$key} } @rows;
}

# Arranges the summary's rows of one metric: the configurations, and for each case a hash
# of its label and of its rows by configuration. A label names only what varies.
sub grid ( $metric, @rows ) {
    @rows = grep { $_->{metric} eq $metric } @rows;
    my @varying = grep { varies( $_, @rows ) } @CASE;
    my ( @labels, %rows_of );
    for my $row (@rows) {
        push @labels, join ', ', $row->{workload}, words( $row, @varying );
        $rows_of{ $labels[-1] }{ $row->{config} } = $row;
    }
    return ( [ uniq map { $_->{config} } @rows ],
        map { +{ label => $_, of => $rows_of{$_} } } uniq @labels );
}

# Returns gnuplot's data for one panel: a cluster of bars for each case. Timed workloads
# differ by orders of magnitude, so those are shown as percentages of the first bar.
sub bars ( $job, $configs, @cases ) {
    my $data = q{};
    for my $case (@cases) {
        my @rows = map { $case->{of}{$_} } @{$configs};
        my $unit = $job->{lab} ? 1 : ( grep { $_ } @rows )[0]{median} / 100;
        my @bars =
          map { defined($_) ? $_ / $unit : 'NaN' } map { @{ $_ // {} }{qw(median min max)} } @rows;
        $data .= qq{"$case->{label}" @bars\n} =~ s/, /\\n/gr;
    }
    return $data;
}

sub write_chart ( $job, @rows ) {
    my $script = 'lab = ' . ( $job->{lab} ? 1 : 0 ) . "\n";
    my ( $panel, $configs, @cases );
    for my $metric ( $job->{lab} ? qw(local_share busiest_node) : qw(tps latency_ms) ) {
        ( $configs, @cases ) = grid( $metric, @rows );
        $script .= '$panel' . ++$panel . " << END\n" . $job->bars( $configs, @cases ) . "END\n";
    }
    $script .= sprintf "nodes = %d\ncases = %d\nconfigs = '%s'\n",
      $job->{lab} ? $job->{lab}{NODES} : scalar nodes(), scalar @cases, "@{$configs}";
    write_file( "$job->{output}/chart.gp", $script . read_file("$job->{top}/bench/chart.gp") );
    return capture( qw(env -C), $job->{output}, qw(gnuplot chart.gp) );
}

# Each configuration beside stock, with a word on whether the difference can be told from the noise.
sub verdict ( $configs, @cases ) {
    my ($ours) = grep { !/^(?:stock|numactl)$/ } @{$configs};
    my @head = map { s/^defaults\b(?![+-])/numa_placement/r } @{$configs},
      ( $ours // q{} ) . ' over numactl';
    my @rows;
    for my $case (@cases) {
        my %values = map { $_ => $case->{of}{$_}{values} } keys %{ $case->{of} };
        my @cells  = map {
            my $change = $_ ne 'stock' && change( @values{ $_, 'stock' } );
            $values{$_} && number( $case->{of}{$_}{median} ) . ( $change && " ($change)" )
        } @{$configs};
        push @rows, [ $case->{label}, @cells, $ours && change( @values{ $ours, 'numactl' } ) ];
    }
    return table( [ 'workload', @head ], @rows );
}

sub what_was_measured ($job) {
    return 'Remote cache misses for each transaction (fewer is better), and the change from stock.',
      "Counted on $job->{lab}{NODES} emulated nodes, not timed."
      if $job->{lab};
    my ( $release, $architecture ) = ( POSIX::uname() )[ 2, 4 ];
    my ($model) = ( read_file('/proc/cpuinfo') =~ /^model name\s*:\s*(.*)/m, $architecture );
    return 'Transactions a second (more is better), and the change from stock.',
      sprintf '%s, %d CPUs, %d NUMA node(s), Linux %s.', $model, cpu_count(), scalar nodes(),
      $release;
}

# The lines below the verdict. What all cases have in common is said here, once.
sub notes ( $job, @rows ) {
    my ($version) = capture( "$job->{bindir}/postgres", '--version' ) =~ /(\d\S*)/;
    my @setup = (
        "PostgreSQL $version",
        "$job->{pool} MB pool",
        $job->{pgbench_tables} ? "scale $job->{scale}" : (),
        "$job->{clients} clients",
        $job->{lab} ? () : "runs of $job->{seconds} s",
        ( map { "$_=$job->{set}{$_}" } sort keys %{ $job->{set} } ),
        words( $rows[0], grep { !varies( $_, @rows ) } @CASE )
    );

    # On stock, a warm-up from one node leaves the pool there only if the node has room.
    my $share =
      min map { $_->{min} } grep { "@{$_}{qw(config metric)}" eq 'stock pool_on_one_node' } @rows;
    my $rounds = join '-', uniq( ( sort { $a <=> $b } map { $_->{runs} } @rows )[ 0, -1 ] );
    my $pool   = 'Warmed by one, stock had %d%% of its used pool on one node (lowest round).';
    return $job->what_was_measured, join( ', ', @setup ) . q{.},
      $share ? sprintf( $pool, $share ) : (),
      $rounds eq '1'
      ? 'One round cannot tell a difference from noise.'
      : "Medians of $rounds rounds. Within noise: not significant at 95% by Welch's t-test.";
}

sub conclude ( $job, @rows ) {
    @rows = grep { $_->{on} eq $job->{on} && $_->{metric} !~ / / } @rows;
    $job->write_chart(@rows);
    my ( $configs, @cases ) = grid( $job->{lab} ? 'remote_per_transaction' : 'tps', @rows );
    my $report = @cases ? join "\n", verdict( $configs, @cases ), $job->notes(@rows), q{} : q{};
    write_file( "$job->{output}/report.md", $report );
    print "and chart.svg and report.md\n\n$report";
    return;
}

1;
