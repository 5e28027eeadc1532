# The extension is in nobody's way: not in that of other libraries' workers, nor of
# a commit. It also runs from wherever it is preloaded.

use v5.36;
use NumaTest::Node;
use File::Copy qw(copy);
use File::Path qw(make_path);
use PostgreSQL::Test::Utils;
use Reports qw(mends);
use Test::More;

# One node, on any machine. Naming it in a setting makes the server want a monitor.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my $node    = new_node();
my ($only)  = kernel->allowed_nodes( $node->pid );
my $MONITOR = 'numa_placement.background_nodes';

sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

sub child ($title) {
    my $children = kernel->children( $node->pid );
    return ( grep { $children->{$_} =~ $title } keys %$children )[0];
}

sub findings () { return sql('SELECT string_agg(name, $$ $$) FROM numa_placement_advice') }

subtest 'a library outside $libdir' => sub {
    my $libdir = ( run_command( [ bindir() . '/pg_config', '--pkglibdir' ] ) )[0];
    my $temp   = PostgreSQL::Test::Utils::tempdir_short();
    my %places =
      ( short => "$temp/lib", long => "$temp/" . 'l' x 100, 'not ASCII' => "$temp/\xc3\xa9" );
    for my $name ( sort keys %places ) {
        my $file = "$places{$name}/numa_placement.so";
        make_path( $places{$name} );
        copy( "$libdir/numa_placement.so", $file ) or BAIL_OUT("$file: $!");
        $node->restart_with( shared_preload_libraries => $file, $MONITOR => $only );

        # A worker has loaded its library by the time that it waits on its latch.
        my $pid = poll_until(
            'the monitor sleeps or has failed',
            sub {
                my $monitor = child(qr/monitor/);
                return $monitor
                  if $monitor && ( kernel->try_read_file("/proc/$monitor/wchan") // '' ) =~ /poll/;
                return $node->log_text =~ /monitor.* exited|terminated by signal/ && 'none';
            }
        );
        my %loaded = map { $_ => 1 }
          ( kernel->try_read_file("/proc/$pid/maps") // '' ) =~ m{ (/.*numa_placement[.]so)$}mg;
        is( join( ' ', keys %loaded ),
            $file, "with a path that is $name, its worker runs that file" );
    }
};

subtest 'worker slots' => sub {

    # The launcher of logical replication takes one.
    $node->restart_with(
        shared_preload_libraries => 'numa_placement,pg_prewarm',
        max_worker_processes     => 2
    );
    ok(
        poll_until( 'it runs', sub { child(qr/autoprewarm leader/) } ),
        'a library that is listed after us gets the last slot'
    );
    is( sql(q{SELECT state, reason_code FROM numa_placement_features WHERE feature = 'monitor'}),
        'failed|no_worker_slot', '... and we say what we lack' );
    unlike( findings(), qr/worker_slots_used_up/, '... and are not to blame' );

    $node->restart_with( max_worker_processes => 3 );
    sql('CREATE TABLE wide WITH (parallel_workers = 1) AS SELECT 1');
    poll_until( 'all have started', sub { child(qr/autoprewarm leader/) && child(qr/replication launcher/) } );
    mends(
        worker_slots_used_up => qr/^all 3 .* 1 by numa_placement/,
        on                   => $node,
        by                   => sub ($hint) {
            sql( $hint =~ /(ALTER SYSTEM SET max_worker_processes = 6;)/ );
            $node->restart_with;
        },
        gain => 'a parallel query gets a worker',
        seen => sub {
            sql('SET parallel_setup_cost = 0; SET cpu_tuple_cost = 1000; EXPLAIN ANALYZE TABLE wide') =~
              /Workers Launched: 1/;
        }
    );
    sql('ALTER SYSTEM RESET ALL');
    $node->restart_with( max_worker_processes => 4 );
    unlike( findings(), qr/worker_slots_used_up/, 'one free slot is enough' );

    # That the pool is too small shows only once the worker has been registered.
    $node->restart_with(
        shared_preload_libraries                => 'numa_placement',
        shared_buffers                          => '4MB',
        max_worker_processes                    => 2,
        log_min_messages                        => 'debug1',
        'numa_placement.transparent_huge_pages' => 'on',
        $MONITOR                                => undef
    );
    poll_until( 'workers have started', sub { child(qr/logical replication launcher/) } );
    unlike(
        $node->log_text,
        qr/starting background worker process "numa_placement/,
        'a worker without work is never started'
    );
    $node->configure( $MONITOR => $only );
    $node->reload;
    ok( poll_until( 'it runs', sub { sql('SELECT'); child(qr/monitor/) } ),
        '... and its slot is free' );
};

$node->stop;
$node->configure(
    map { $_ => undef } $MONITOR,
    qw(max_worker_processes log_min_messages shared_buffers numa_placement.transparent_huge_pages)
);
$node->start;

# What the server logs while the session runs this, which must succeed.
sub log_of ( $session, $sql ) {
    my $offset = -s $node->logfile;
    $session->query_safe($sql);
    return slurp_file( $node->logfile, $offset );
}

sql('CREATE TABLE t (n int PRIMARY KEY, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)');

# Without a monitor, sessions follow a reload. At these commits, the deferred check and
# the cursor run queries.
subtest 'a commit follows no change' => sub {
    my $session = $node->background_psql('postgres');
    my %work =
      ( off => 'INSERT INTO t VALUES (1, 1)', on => 'DECLARE c CURSOR WITH HOLD FOR TABLE t' );
    for my $value (qw(off on)) {
        $session->query_safe("BEGIN; $work{$value}");
        my $offset = -s $node->logfile;
        $node->configure( 'numa_placement.enabled' => $value );
        $node->reload;
        poll_until( 'it has reloaded',
            sub { $session->query_safe('SHOW numa_placement.enabled') eq $value } );
        $session->query_safe('COMMIT');
        unlike( slurp_file( $node->logfile, $offset ), qr/switched/, "not after $work{$value}" );
        like(
            log_of( $session, 'SELECT' ),
            qr/switched $value/,
            '... but the next transaction does'
        );
    }
    $session->quit;
};

subtest 'homes in a savepoint' => sub {
    my $state = q{SELECT state FROM numa_placement_features WHERE feature = 'home_nodes'};
    my $set   = "ALTER DATABASE postgres SET numa_placement.home_nodes = '$only'";
    sql("BEGIN; SAVEPOINT s; $set; ROLLBACK TO s; COMMIT");
    is( sql($state), 'inactive', 'one that is rolled back has no effect' );
    is( sql("BEGIN; SAVEPOINT s; $set; COMMIT; $state"), 'active', 'one that is kept has' );
};

subtest 'a statement with outdated homes' => sub {
    my ( $session, $holder ) = map { $node->background_psql('postgres') } 1 .. 2;

    # A change in a savepoint leaves the reading to the next transaction.
    my $outdate = q{BEGIN; SAVEPOINT s; ALTER ROLE postgres SET work_mem = '6MB'; COMMIT};
    sql($outdate);
    is( log_of( $session, 'BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; COMMIT' ),
        '', 'can still choose its isolation' );

    # A session that has just lost its caches would have to read pg_class.
    $session->query_safe("SET statement_timeout = '10s'; SELECT");
    $holder->query_safe('BEGIN');
    sql("GRANT SELECT ON pg_db_role_setting TO postgres; ALTER ROLE postgres RESET work_mem; $outdate");
    $holder->query_safe('LOCK pg_class');
    is( log_of( $session, 'SELECT' ), '', 'does not wait for a locked catalog' );
    $_->quit for $holder, $session;
};

subtest 'a catalog that cannot be read' => sub {

    # Only the extension has a reason to read this role's settings, which are toasted.
    my $file = sql(<<~'SQL');
        CREATE ROLE clerk;
        SELECT format('ALTER ROLE clerk SET my.text = %L', string_agg(md5(n::text), ''))
        FROM generate_series(1, 500) AS n \gexec
        SELECT pg_relation_filepath(reltoastrelid) FROM pg_class WHERE relname = 'pg_db_role_setting'
        SQL
    $node->stop;
    chmod 0, $node->data_dir . "/$file" or BAIL_OUT("$file: $!");
    $node->start;
    is( $node->error('SELECT'), '', 'stops no login' );

    my $FAILED  = qr/could not read the home nodes: .*Permission denied/;
    my $session = $node->background_psql('postgres');
    my $outdate = sub { $node->error(q{ALTER ROLE postgres SET work_mem = '5MB'}) };
    $session->query_safe('BEGIN; INSERT INTO t VALUES (2, 1)');
    is( $outdate->(),                 '', '... and no change of a setting' );
    is( log_of( $session, 'COMMIT' ), '', 'a commit does not even try it' );
    like( log_of( $session, 'SELECT' ), $FAILED,
        '... the next transaction does, and only logs it' );
    is( log_of( $session, 'SELECT' ), '', '... once' );
    $session->query_safe('CREATE DATABASE brief');
    unlike( log_of( $session, 'DROP DATABASE brief' ),
        $FAILED, 'nor does DROP DATABASE try, which a cancel must not fail at its end' );
    $session->quit;

    $node->restart_with( 'numa_placement.enabled' => 'off' );
    $outdate->();
    unlike( $node->log_text, $FAILED, 'with enabled = off nobody tries' );
};

done_testing;
