# What bench/run runs: the built-in workloads, which use pgbench's tables, and a user's
# own scripts and dump.
package Bench::Workload;

use v5.36;
use Cwd            qw(abs_path);
use List::Util     qw(max sum sum0);
use Bench::Machine qw(cpus_of nodes read_file);
use Bench::Meter;

my $SERIAL = '-c max_parallel_workers_per_gather=0';
my $HASH   = '-c enable_mergejoin=off';
my $HEAP   = "$HASH -c enable_indexonlyscan=off";

# One client's query with exactly so many workers, however small the table is.
sub parallel ( $name, $script, $workers, $options = q{} ) {
    $options =
      "-c max_parallel_workers_per_gather=$workers -c min_parallel_table_scan_size=0 $options";
    my %query = ( script => $script, workers => $workers, options => $options );
    return { name => "$name$workers", each => 1, clients => 1, %query };
}

# In the order in which they run on one start of the server. Scans come after
# the other readers, so that the kernel's NUMA balancing has had time to act.
# The planner serves "join" from the index alone; "heapjoin" must read the table.
# In the lab, "each" client runs the given number of transactions.
sub builtin () {
    return (
        { name => 'sorts',    each => 1,   script => 'sorts', options => $SERIAL, no_table => 1 },
        { name => 'select',   each => 400, arguments => [qw(-S -M prepared)] },
        { name => 'join',     each => 1,   script    => 'join',  options => $HASH, clients => 1 },
        { name => 'scans',    each => 2,   script    => 'scans', options => $SERIAL },
        { name => 'heapjoin', each => 1,   script    => 'join',  options => $HEAP, clients => 1 },
        ( map { parallel( 'scan',     'scans', $_ ) } 2, 3, 7 ),
        ( map { parallel( 'heapjoin', 'join',  $_, $HEAP ) } 1, 7 ),
        { name => 'connect', each => 10,  arguments => [qw(-S -C)],       reconnects => 1 },
        { name => 'write',   each => 100, arguments => [qw(-M prepared)], writes     => 1 },
        { name => 'large',   each => 40,  script => 'large', options => $SERIAL, small_pool => 1 }
    );
}

# Makes workloads of a user's pgbench scripts, each named after its file. Nothing
# is known of what they do, so they are taken to write.
sub from_files (@paths) {
    my %taken = map { $_->{name} => 1 } builtin();
    my @scripts;
    for my $path (@paths) {
        die "--script: $path is a directory\n" if -d $path;
        my $text = eval { read_file($path) } // die "--script: $@";
        die "--script: $path is not text\n"     if $text =~ /\0/;
        die "--script: $path has no commands\n" if $text !~ /^\s*(?!--)\S/m;

        my $base = $path =~ s{.*/}{}sr =~ s/(?<=.)[.][^.]*\z//sr =~ s/[^\w.+-]/_/agr;
        my ( $name, $number ) = ( $base, 1 );
        $name = "$base-" . ++$number while $taken{$name}++;
        push @scripts, { name => $name, path => $path, text => $text, each => 100, writes => 1 };
    }
    return @scripts;
}

sub clients           ( $job, $workload ) { return $workload->{clients} // $job->{clients} }
sub transactions_each ( $job, $workload ) { return int( $workload->{each} * $job->{work} ) || 1 }

# Returns transactions per second and their mean latency.
sub run ( $server, $workload, @when_started ) {
    my $job     = $server->{job};
    my $clients = clients( $job, $workload );
    my $each    = transactions_each( $job, $workload );
    local $ENV{PGOPTIONS} = $workload->{options} // q{};
    return $server->pgbench(
        @when_started,
        "--client=$clients",
        "--jobs=$clients",
        "--random-seed=$job->{round}",
        $job->{lab}       ? "--transactions=$each" : "--time=$job->{seconds}",
        $workload->{path} ? ( '-s', $job->{scale}, '-f', "$job->{dir}/$workload->{name}.pgbench" )
        : $workload->{script} ? $job->pgbench_script( $workload->{script} )
        :                       @{ $workload->{arguments} }
    );
}

# Runs a workload under the meter. Returns the number of transactions that were
# counted, or nothing if that is not known.
sub run_metered ( $server, $workload ) {
    my $job     = $server->{job};
    my $clients = clients( $job, $workload );
    my $count   = $clients * transactions_each( $job, $workload );

    if ( $workload->{workers} ) {
        local $ENV{PGOPTIONS} = $workload->{options};
        my $query   = read_file( $job->sql_file( $workload->{script} ) );
        my $session = $server->session;
        my $plan    = $session->ask("EXPLAIN $query")->answer;
        die "$workload->{name} is not planned with $workload->{workers} workers:\n$plan\n"
          if $plan !~ /Workers Planned: $workload->{workers}$/m;
        Bench::Meter::resume();
        $session->ask( $query x $count )->answer;
        Bench::Meter::pause();
        return $count;
    }
    if ( !$job->{steady} ) {
        Bench::Meter::resume();
        run( $server, $workload );
        return $count;
    }

    # A lock holds the clients back until all are connected and the meter runs.
    my $gate = $server->session;
    $gate->ask('BEGIN; LOCK pgbench_accounts;')->answer;
    my $open_gate = sub ($pgbench) {
        $server->wait_for_sessions( $clients + 1, $pgbench ) if !$workload->{reconnects};
        Bench::Meter::resume();
        $gate->ask('ROLLBACK;')->answer;
    };
    run( $server, $workload, $open_gate );
    return $workload->{reconnects} || $workload->{no_table} ? () : $count;
}

# Takes lines of numa_maps. Returns the percentage of the pool's pages, of those
# that the process has touched, on the node with the most; nothing without any.
sub fullest_node ($maps) {
    my %kb;
    for my $line ( $maps =~ m{^(.* file=/(?:dev/zero|anon_hugepage|SYSV).*)}mg ) {
        my ($page_kb) = $line =~ /kernelpagesize_kB=(\d+)/ or next;
        my %pages = $line =~ / N(\d+)=(\d+)/g;
        $kb{$_} += $pages{$_} * $page_kb for keys %pages;
    }
    return %kb ? 100 * max( values %kb ) / sum( values %kb ) : ();
}

# Reads pgbench_accounts into the pool, or with $job->{warm_all} every table and
# index: "one" backend on the first node reads it all, or "all" clients read a
# slice each. Where one has read everything, returns what fullest_node() says.
sub warm_up ($server) {
    my $job = $server->{job};

    # The first commit has the WAL writer clear all WAL buffers, once. Left to
    # chance, that adds a quarter of a million misses to some workload.
    my $commit = "SET synchronous_commit = off;\nCOMMENT ON DATABASE postgres IS 'warm';\n";
    if ( $job->{warmup} eq 'all' ) {
        my @clients = map { "--$_=$job->{clients}" } qw(client jobs define=clients);
        $server->warm_up($commit);
        $server->pgbench( @clients, '-t1',
            $job->pgbench_script( $job->{warm_all} ? 'warm-all' : 'warm' ) );
        return;
    }
    my $cpus = join q{,}, cpus_of( ( nodes() )[0] );
    my $maps = "SELECT pg_read_file('/proc/self/numa_maps', 0, 100000000, true);";
    my $read =
      $job->{warm_all}
      ? read_file( $job->sql_file('warm-all') ) . $maps
      : "SELECT pg_prewarm('pgbench_accounts');";
    my $output = $server->warm_up( $commit . <<~"SQL" );
		SELECT pg_backend_pid() AS pid, 0 AS client_id, 1 AS clients \\gset
		\\setenv BACKEND :pid
		\\! taskset -pc $cpus \$BACKEND && echo confined
		$read
		SQL
    die "could not confine the warm-up to one node:\n$output\n" if $output !~ /^confined$/m;
    return fullest_node($output);
}

my $PEEK_BYTES = 65_536;

# How a file begins that cannot be loaded as a dump, and why not. The first match counts.
my @NOT_A_DUMP = (
    [ qr/\A\x1f\x8b/,         'is compressed with gzip; unpack it first' ],
    [ qr/\ABZh\d/,            'is compressed with bzip2; unpack it first' ],
    [ qr/\A\xfd7zXZ/,         'is compressed with xz; unpack it first' ],
    [ qr/\A\x28\xb5\x2f\xfd/, 'is compressed with zstd; unpack it first' ],
    [ qr/\A\x04\x22\x4d\x18/, 'is compressed with lz4; unpack it first' ],
    [ qr/\0/,                 'is neither SQL nor an archive of pg_dump' ],
    [ qr/^\\connect /m,       'connects to another database; dump without --create' ]
);

# A guess at the size of tables and indexes, for each byte of a dump.
my %GROWTH = ( plain => 2, tar => 2, custom => 8, directory => 8 );

# The private server has none of the original's roles and tablespaces.
my $HARMLESS = qr/role ".*" does not exist|invalid value for parameter "default_tablespace"/;

sub dump_format ($path) {
    my $refuse = sub ($why) { die "--dump: $path $why\n" };
    stat $path or die "--dump: could not read $path: $!\n";
    return -f "$path/toc.dat" ? 'directory' : $refuse->('is a directory without toc.dat') if -d _;
    -f _ or $refuse->('is not a regular file');
    -s _ or $refuse->('is empty');

    open my $in, '<:raw', $path or die "--dump: could not read $path: $!\n";
    read $in, my ($head), $PEEK_BYTES;
    seek $in, -length $head, 2;
    read $in, my ($tail), $PEEK_BYTES;
    close $in;
    return 'custom' if $head =~ /\APGDMP/;
    return 'tar'    if $head =~ /\Atoc[.]dat\0/;
    $refuse->('is from pg_dumpall; dump one database with pg_dump')
      if $head =~ /^-- PostgreSQL database cluster dump/m;
    $refuse->( $_->[1] ) for grep { $head =~ $_->[0] } @NOT_A_DUMP;

    # psql would load the first part of a table without complaint.
    $refuse->(q{is cut short: it lacks pg_dump's last lines})
      if $head =~ /^-- PostgreSQL database dump$/m
      && $tail !~ /^-- PostgreSQL database dump complete/m;
    return 'plain';
}

# Only reads the file. Dies, saying why, if it cannot be a dump to load.
sub inspect_dump ($path) {
    my $format = dump_format($path);
    my $bytes  = sum0( map { -s } $format eq 'directory' ? glob "\Q$path\E/*" : $path );
    return { path => abs_path($path), format => $format, mb => $GROWTH{$format} * $bytes / 2**20 };
}

# Returns the name of the largest table.
sub load_dump ( $dump, $server ) {
    my @restore = qw(pg_restore -e --no-owner --no-privileges --no-tablespaces --no-subscriptions);
    my $plain   = $dump->{format} eq 'plain';
    my $loader =
      $server->client( $plain ? qw(psql -Xq -o /dev/null -f) : @restore, $dump->{path}, '-d' );

    # Stop at the first error that matters, which ON_ERROR_STOP cannot tell.
    eval {
        while ( $plain && defined( my $line = $loader->next_line ) ) {
            die $line if $line =~ /\b(?:ERROR|FATAL|error): / && $line !~ $HARMLESS;
        }
        $loader->finish;
    } // die "--dump: could not load $dump->{path}:\n" . $@ =~ s/\A.* failed:\n|\s+\z//gr . "\n";

    chomp( my $table = $server->psql(<<~'SQL') );
		SELECT oid::regclass FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm')
		ORDER BY pg_relation_size(oid) DESC LIMIT 1;
		SQL
    return $table || die "--dump: $dump->{path} holds no table\n";
}

1;
