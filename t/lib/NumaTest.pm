package NumaTest;

use v5.36;
use Carp            qw(croak);
use Exporter        qw(import);
use List::Util      qw(any sum0 uniq);
use NumaTest::Build qw(bindir checkout pg_config pg_version program);
use NumaTest::Guest ();
use NumaTest::Util  qw(expand_list poll_until shell_quote);
use Test::More      ();

## no critic (ProhibitAutomaticExportation) as in Test::More
our @EXPORT = qw(boot poll_until share shares_ok equal_shares_ok
  bindir checkout expand_list pg_config pg_version program shell_quote);
## use critic

# Report a failure at the test's line, not at one of these modules'.
$Carp::Internal{$_}++    ## no critic (ProhibitPackageVars)
  for __PACKAGE__, map { "NumaTest::$_" }
  qw(Build Channel Guest Job Kernel Local Machine Psql Server Session Util Workers);

my $test_pid = $$;
my @machines;

sub boot (%options) {
    $_->halt for @machines;
    push @machines, NumaTest::Guest->new(%options);
    return $machines[-1]->await_boot;
}

sub share ( $counts, @nodes ) {
    my $total = sum0( map { $_ // 0 } values %$counts ) or croak 'nothing was counted';
    return 100 * sum0( map { $_ // 0 } @$counts{@nodes} ) / $total;
}

sub shares_ok ( $counts, $expected, $points, $name ) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    if ( !any { $_ } values %$counts ) {
        Test::More::fail($name);
        return Test::More::diag('nothing was counted');
    }
    my @nodes = sort { $a cmp $b } uniq keys %$counts, keys %$expected;
    my $wrong = any { abs( share( $counts, $_ ) - ( $expected->{$_} // 0 ) ) > $points } @nodes;
    my $table = join '', map {
        sprintf "node %s: %s, %.1f%%, expected %.1f%% +/- %s\n", $_, $counts->{$_} // 0,
          share( $counts, $_ ), $expected->{$_} // 0, $points
    } @nodes;
    Test::More::ok( !$wrong, $name ) ? Test::More::note($table) : Test::More::diag($table);
    return !$wrong;
}

sub equal_shares_ok ( $counts, $nodes, $points, $name ) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    return shares_ok( $counts, { map { $_ => 100 / @$nodes } @$nodes }, $points, $name );
}

END {
    if ( $$ == $test_pid ) { $_->halt for @machines }
}

1;

__END__

=head1 NAME

NumaTest - throwaway PostgreSQL servers on emulated NUMA nodes

=head1 SYNOPSIS

    use v5.36;
    use NumaTest;
    use Test::More;

    my $lab    = boot( nodes => 4 );
    my $server = $lab->server( scale => 4, settings => { shared_buffers => '512MB' } );
    $server->sql('SELECT sum(abalance) FROM pgbench_accounts');
    equal_shares_ok(
        $server->pairs('SELECT node, used_buffers FROM numa_buffer_distribution(0)'),
        [ 0 .. 3 ], 2, 'the pool is spread' );
    done_testing;

Run it with C<tools/test t/numa/NAME.t>. For servers on this machine, see
L<NumaTest::Node>.

=head1 DESCRIPTION

The test runs on this machine and drives an agent in the guest. The extension is
built and staged on first use; that, C programs and template data directories
are kept in F<$TMPDIR/numa_placement-test-UID>, which may be removed.

Everything dies on failure unless it says otherwise, and every wait has a
timeout; C<$seconds> overrides it. A failed test shows the end of each server's
log, and of its own, which has its standard error, and leaves them in F</tmp>.
A failed assertion or a report by UBSan in any log fails it.
Servers and guests end with the test. Nothing is tried twice, except that
F<lab/guest> repeats a boot that the emulator hung or lost.

In the guest, queries and file access are cheap, new processes are not, and
boots and servers cost most: prefer C<restart> to a new server.

    PG_CONFIG           the PostgreSQL to test
    KERNEL              the guest's default kernel, 6.12 or 6.1
    GUEST_USR, NUMA_TEST_CC     an ARM guest's /usr, and the compiler for program();
                        tools/check-arm64 sets them
    NUMA_TEST_TIMEOUT   seconds for each wait (120)
    NUMA_TEST_BINDIR    use this installation as it is, and stage nothing

=head1 FUNCTIONS

    boot(%options)      a guest; halts the one before it. The options are those of
                        lab/guest: nodes, cpus, mb, layout, sockets, threads, swap,
                        kernel, kernel_args, limit

    poll_until($what, sub {...}, $seconds)        the sub's first true result
    shares_ok(\%counts, {0 => 75, 1 => 25}, $points, $name)
                                                  other nodes are to have none
    equal_shares_ok(\%counts, [0 .. 3], $points, $name)
    share(\%counts, @nodes)                       their percentage

    program($name, @cc_flags)   the path of t/lib/$name.c, compiled
    pg_version()                the major version
    pg_config($option), bindir(), checkout(), shell_quote(@words), expand_list('0,2-3')

=head1 GUESTS

Commands are for F</bin/sh>, and run as root in the guest, in the writable
directory C<dir>. Output includes standard error. It and C<read_file> lose their
last newline.

    server(%options)            see SERVERS
    run($command, $seconds)     its output
    try_run($command, $seconds) (output, exit status); does not die
    spawn($command)             see JOBS
    read_file($path), write_file($path, $text), list_files($glob)
    try_read_file($path)        as it is, or undef
    signal('TERM', $pid)        false if the process is gone
    pause($seconds)             sleep, while still taking output
    refuse('EPERM', @calls)     a prefix under which those system calls fail;
                                also 'ENOSYS' and 'KILL'
    dir, halt

What the kernel says. Pages are counted in units of 4 kB, and only those that
the process has mapped: ask about the backend that touched them.

    nodes, node_cpus(@nodes), allowed_cpus($pid)    sorted lists
    allowed_nodes($pid)         the nodes of those CPUs
    segment_pages($pid)         {node => pages} of the main shared memory segment
    private_pages($pid)         {node => pages} of private, anonymous memory
    segment_mappings($pid)      the mappings inside the segment, or their number
    numa_maps($pid)             every mapping: {start, end, shared, name, policy,
                                page_size, pages => {node => pages}}
    memory_policy($pid)         such as 'default' or 'interleave:0-3'
    process_status($pid)        /proc/PID/status as a hash
    children($pid)              {pid => process title}
    free_huge_pages($kb = 2048) {node => huge pages}

Its configuration:

    set_huge_pages([64, 0, 64], $kb = 2048)     each node's pool; undef skips one
    node_memory($node)                          { free, available } in bytes, the latter with file cache
    fill_node($node, $mb)                       leave it so much available, until /run is unmounted
    count_free_memory_closely()                 for a test that fills a node to the megabyte
    cgroup($name, 'cpuset.mems' => '0-1', ...)  make or change one; its directory
    kernel                                      '6.12' or '6.1'

=head1 SERVERS

A server is a NumaTest::Server, which is a PostgreSQL::Test::Cluster, whether it
comes from a guest's C<server> or from C<new_node> in L<NumaTest::Node>. Of
Cluster's own methods, use those that version 15 has. Those that run a program or
open a file, such as C<safe_psql> and C<backup>, work on this machine only.

Options of C<server> and C<new_node>. Those of the first group can also be
changed by C<start> and C<restart>, and then stay; C<undef> removes one, or a
setting.

    settings => {...}           for postgresql.conf
    prefix => 'taskset -c 0'    a command to run the postmaster under
    setup => 'ulimit -l 64'     shell commands before it; in a guest, as root
    cgroup => $directory        in a guest
    capabilities => ['sys_nice']        in a guest

    scale => 4                  with pgbench's tables
    stock => 1                  without the extension, preloaded or created
    extension => 0 or 1         whether it is created, whatever "stock" says
    templates => 1              with template0 and template1, for CREATE DATABASE;
                                the default on this machine
    start => 0                  leave it stopped

Its superuser is "postgres". It has data checksums, and no autovacuum, JIT or
TCP port.

    start(%options), restart(%options), stop('fast'), running
    configure(%settings)        change postgresql.conf
    restart_with(%settings)     stop, configure and start
    start_under(@command)       start once under a command such as taskset
    discard                     stop it and free its files' memory
    reload(%settings)           every session's next statement sees them
    crash($pid)                 kill a backend (by default its own) and wait for
                                the restart
    standby(%options)           a streaming standby with the same settings; make it
                                before the primary has written 32 MB of WAL
    pid, children, dir, machine
    child($pattern)             the pid of a child with such a title, or undef
    map_processes(sub ($pid) {...})     for the postmaster and each child that lives
    log_text                    the log since the last start
    wait_for_log(qr/.../, $offset)      in a guest, the captures of a match in
                                log_text; on this machine, Cluster's, on logfile
    session(user => ..., database => ..., options => '-c ...')
                                a new connection, see SESSIONS
    session_on($node, ...)      one held on that node's CPUs, as are the I/O workers
                                that read for it from 18 on
    sql, row, rows, pairs, error        as a session's. In a guest they share one
                                that stays open, so SET lasts. On this machine each
                                runs psql, and takes Cluster's %params for that
    as($role, $database)        such %params, to connect as that role; the
                                database is "postgres" by default
    pgbench('-S -T 2')          its output
    spawn_pgbench('-T 60')      a job
    balanced                    whether pgbench's balances and history agree
    run('pg_amcheck ...', $seconds), spawn(...)
                                one program, as the server's user and with its
                                PATH, PGDATA and PGHOST
    command('postgres -C ...')  the shell text of that, for the guest's try_run

A start, a reload, a change of cpuset or home, and a pool that fills all set the
extension's workers going. Before looking at what they may change, wait for
them or stop them. C<$name> is C<monitor> or C<filler>.

    await_workers               until each has gone round its loop, as after a
                                reload, and sleeps or has exited. Not for a
                                prefault that follows the fill
    worker($name)               its pid, or undef
    freeze_worker($name)        stop it between two rounds; its pid, to signal CONT

=head1 SESSIONS

Values are text, and NULL is undef. Of several statements, the last that has a
result counts. A session closes when the last reference to it goes.

    sql($sql)       a single value; else lines of values joined by "|"
    row($sql)       the only row, as a hash
    rows($sql)      a list of hashes
    pairs($sql)     {first column => second column}
    error($sql)     the error with its DETAIL, HINT and SQLSTATE, or '' if none
    notices         the notices and warnings since it was last called

    start($sql)     send a query without waiting; then one of
    result($seconds), result_rows($seconds), result_error($seconds)
    busy, cancel, pid
    disconnect      returns when the backend has exited

=head1 JOBS

    finish($seconds)    wait for success; its output
    status($seconds)    wait; its exit status, or 128 plus the signal
    wait_for(qr/.../, $offset), output, running, pid
    signal('INT')       to its process group

=cut
