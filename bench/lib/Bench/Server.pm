# A throwaway server, reachable only through a socket in a private directory, and its
# clients. It stops when the object goes out of scope.
package Bench::Server;

use v5.36;
use List::Util     qw(all pairmap sum0);
use POSIX          ();
use Time::HiRes    qw(sleep time);
use Bench::Machine qw(peek proc_figure progress read_file write_file);
use Bench::Process;

my $START_SECONDS     = 600;
my $HUGE_PAGE_SECONDS = 120;
my $HUGE_PERCENT      = 97;
my @PSQL              = qw(psql -XqAt -v ON_ERROR_STOP=1);

# The server refuses to run as root.
sub unprivileged () {
    my ( $uid, $gid ) = ( getpwnam 'nobody' )[ 2, 3 ];
    return $> == 0 ? ( 'setpriv', "--reuid=$uid", "--regid=$gid", '--clear-groups' ) : ();
}

sub make_home ($dir) {
    -d $dir or mkdir $dir, 0700 or die "could not create $dir: $!\n";
    chown +( getpwnam 'nobody' )[ 2, 3 ], $dir if $> == 0;
    return;
}

# Runs the cluster "data" in the configuration's home, or else in the job's. The
# configuration's settings win, and its libraries are added.
sub start ( $class, $job, $config, %settings ) {
    my $home = $config->{home} // $job->{home};
    my $self = bless { job => $job, config => $config, home => $home, database => 'postgres' },
      $class;

    my $own       = $config->{settings} // {};
    my @libraries = map { $_->{shared_preload_libraries} || () } \%settings, $own;
    my %socket    = ( listen_addresses => q{}, unix_socket_directories => $home, port => 5432 );
    %settings = ( %socket, %settings, %{$own} );
    $settings{shared_preload_libraries} = join q{,}, @libraries if @libraries;
    my @command = ( unprivileged(), @{ $config->{wrapper} // [] }, "$job->{bindir}/postgres" );
    push @command, '-D', "$home/data", map { "--$_=$settings{$_}" } sort keys %settings;

    # pg_ctl polls too coarsely to time a start.
    open my $log, '>', "$home/log" or die "could not write $home/log: $!\n";
    my $began = time;
    $self->{process} = Bench::Process->start( \@command, log => $log, signal => 'INT' );
    $self->{pid}     = $self->{process}{pid};
    close $log;
    while ( peek("$home/data/postmaster.pid") !~ /^ready/m ) {
        die "$config->{name}: the server did not start:\n" . $self->log_text . "\n"
          if !$self->{process}->is_running || time - $began > $START_SECONDS;
        sleep( $job->{lab} ? 0.01 : 0.0005 );
    }
    $self->{start_ms} = 1000 * ( time - $began );

    # A mistyped setting only warns, and would be measured as the default.
    die "$config->{name}: $1\n"
      if $self->log_text =~ /WARNING: +(invalid (?:value for|configuration) parameter .*)/;
    return $self;
}

sub stop ($self) {
    delete $self->{process};
    return;
}

sub log_text ($self) { return read_file("$self->{home}/log") }

# Takes pairs of metric and value. Written at once, they outlast a later failure. The
# subject goes into the key column for which the job has no value.
sub save ( $self, $subject, @figures ) {
    return if !@figures;
    my ( $job, $name ) = ( $self->{job}, $self->{config}{name} );
    my $case = join q{,}, map { $job->{$_} // $subject } @{ $job->{keys} };
    my @lines =
      pairmap { sprintf "%s,%.15g\n", "$case,$a,$name,$job->{round}", sprintf '%.8g', $b } @figures;
    write_file( $job->{samples}, join( q{}, @lines ), '>>' );
    my @brief = pairmap { $a =~ / / ? () : sprintf '%s %.6g', $a, $b } @figures;
    return progress( "round $job->{round}, $name, $subject: " . join ', ', @brief );
}

# Starts one of PostgreSQL's programs, connected to $self->{database}.
sub client ( $self, $program, @arguments ) {
    my @command = ( "$self->{job}{bindir}/$program", '-h', $self->{home}, qw(-p 5432 -U postgres) );
    return Bench::Process->start( [ @command, @arguments, $self->{database} ] );
}

# A connection that stays open. The end of its input ends it, so it needs no signal.
sub session ( $self, $database = $self->{database} ) {
    local $self->{database} = $database;
    my $session = $self->client(@PSQL);
    $session->{signal} = 0;
    return $session;
}

# Runs a script in one new connection. Columns are separated by "|".
sub psql ( $self, $script ) {
    write_file( "$self->{home}/script.sql", $script );
    return $self->client( @PSQL, '-f', "$self->{home}/script.sql" )->finish;
}

# Returns transactions per second and their mean latency in milliseconds. If the first
# argument is code, it is called with the process once that has printed a line.
sub pgbench ( $self, @arguments ) {
    my $when_started = ref $arguments[0] ? shift @arguments : sub { };
    my $pgbench      = $self->client( 'pgbench', @arguments, '-n' );
    $pgbench->next_line;
    $when_started->($pgbench);
    my ( $latency, $tps ) = $pgbench->finish =~ /^latency average = ([\d.]+).*^tps = ([\d.]+)/ms
      or die "pgbench finished no transaction:\n$pgbench->{output}\n";
    return ( $tps, $latency );
}

sub log_arguments ($self) { return ( '--log', "--log-prefix=$self->{home}/transactions" ) }

# Returns what pgbench has logged since the last call.
sub take_logs ($self) {
    my @logs = glob "\Q$self->{home}\E/transactions.*";
    my $text = join q{}, map { read_file($_) } @logs;
    unlink @logs;
    return $text;
}

# A load is a pgbench that runs until it is told to stop, or at most for so many seconds.
sub start_load ( $self, $database, $seconds, @arguments ) {
    local $self->{database} = $database;
    return $self->client( qw(pgbench -n), "--time=$seconds", $self->log_arguments, @arguments );
}

# SIGALRM is how pgbench learns that its time is up. Returns the logs.
sub finish_loads ( $self, @loads ) {
    kill $_, map { $_->{pid} } @loads for qw(ALRM CONT);
    $_->finish for @loads;
    return $self->take_logs;
}

# Returns the times at which the transactions in pgbench's logs ended.
sub end_times ($logs) {
    my @times;
    push @times, $1 + $2 / 1e6 while $logs =~ / (\d+) (\d+)$/mg;
    return \@times;
}

sub children ($self) {
    return split q{ }, read_file("/proc/$self->{pid}/task/$self->{pid}/children");
}

# Runs the first script of a server, once the background allocation is done: that is part
# of the start. Figures from an extension that could not do as asked would mislead.
sub warm_up ( $self, $script ) {
    return $self->psql($script) if !$self->{config}{extension};

    # A prefault that only follows the pool's use would never end.
    sleep 0.2 while $self->psql(<<~'SQL');
		SELECT feature FROM numa_placement_features
		WHERE feature = 'prefault' AND reason_code = 'in_progress' AND reason !~ 'as it fills';
		SQL
    my $output = $self->psql("SELECT state, reason FROM numa_placement_status;\n$script");
    my ( $state, $reason ) = $output =~ /^(\w+)[|](.*)/m;
    my $line = "$self->{config}{name}: numa_placement is $state: $reason";
    die "$line\n"  if $state eq 'failed';
    warn "$line\n" if $state ne 'active';
    return $output;
}

# Gives up when a client has ended.
sub wait_for_sessions ( $self, $count, @clients ) {
    my $is_session = sub ($pid) { peek("/proc/$pid/cmdline") =~ /\[local\] (?:idle|[A-Z])/ };
    while ( grep( { $is_session->($_) } $self->children ) < $count ) {
        return if !all { $_->is_running } @clients;
        sleep 0.02;
    }
    return;
}

# Sums a counter over all the server's processes. The kernel adds the count of a child that
# has ended to its parent's, so none may end while they are summed.
sub total ( $self, $counter ) {
    my ( $total, @pids );
    until ( defined $total && "@pids" eq join q{ }, $self->children ) {
        @pids  = $self->children;
        $total = sum0( map { $counter->($_) } @pids, $self->{pid} );
    }
    return $total;
}

sub read_calls ($self) {
    die "this kernel does not count read calls in /proc/PID/io\n" if !-e '/proc/self/io';
    return $self->total( sub ($pid) { proc_figure( "$pid/io", 'syscr' ) } );
}

sub cpu_seconds ($self) {
    my $ticks = sub ($pid) { ( split q{ }, peek("/proc/$pid/stat") =~ s/.*[)]//sr )[ 11 .. 14 ] };
    return $self->total($ticks) / POSIX::sysconf( POSIX::_SC_CLK_TCK() );
}

# The percentage of the largest table, which must be in the pool, that is on
# transparent huge pages. The kernel tells of those that a process has touched,
# and a tenth of the blocks leaves out no huge page.
sub percent_on_huge_pages ($self) {
    my $table   = $self->{job}{table} // 'pgbench_accounts';
    my $session = $self->session;
    my ( $pid, $kb ) = split /[|]/, $session->ask(<<~"SQL")->answer;
		SELECT pg_backend_pid(), pg_relation_size(\$name\$$table\$name\$) / 1024, count(*)
		FROM $table TABLESAMPLE SYSTEM (10);
		SQL
    my $huge = proc_figure( "$pid/smaps_rollup", 'ShmemPmdMapped' )
      // die "could not read ShmemPmdMapped in /proc/$pid/smaps_rollup\n";
    return $huge >= $kb ? 100 : 100 * $huge / $kb;
}

# Dies rather than let small pages be measured as transparent huge ones.
sub wait_for_huge_pages ($self) {
    return if !$self->{job}->gets_transparent_pages( $self->{config} );
    my ( $began, $seconds ) = ( time, $self->{job}{wait} // $HUGE_PAGE_SECONDS );
    while ( ( my $percent = int $self->percent_on_huge_pages ) < $HUGE_PERCENT ) {
        die "$self->{config}{name}: after $seconds s, $percent% of the table is on"
          . " transparent huge pages. The server's log:\n@{[ $self->log_text ]}\n"
          if time > $began + $seconds;
        sleep 0.5;
    }
    return;
}

1;
