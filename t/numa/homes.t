# Sessions run at home, with their workers and behind a pooler, and spill when they must.
# Also background_nodes. t/numa/home_buffers.t has the buffers.
# Needs Debian packages: pgbouncer
use v5.36;
use List::Util qw(uniq);
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use Test::More;

my $lab    = boot( nodes => 3, cpus => 2, mb => 512 );
my $server = $lab->server( settings => { parallel_settings(), autovacuum => 'on' } );
my $ALL    = '0,1,2';
my $SET    = 'SET numa_placement.home_nodes';

sub nodes_of (@pids) {
    return join ' ', sort( uniq( map { join ',', $lab->allowed_nodes($_) } @pids ) );
}

sub comes_to ( $what, $condition ) { return ok poll_until( $what, $condition, 60 ), $what }

sub app (%options) { return $server->session( user => 'app', %options ) }

$server->sql('CREATE ROLE app LOGIN SUPERUSER');
my $parallel = NumaTest::Parallel->new($server);
my $early    = app();

subtest 'a session' => sub {
    $server->sql("ALTER ROLE app $SET = '2'");
    comes_to 'that is idle follows ALTER ROLE', sub { nodes_of( $early->pid ) eq '2' };
    is nodes_of( $server->session->pid ), $ALL, q{another role's runs free};

    # Such a backend is forked on node 0, and would stay there.
    $lab->run( 'taskset -pc 0 ' . $server->pid . '; taskset -pc 0-5 ' . $server->pid );
    my $session = app();
    is nodes_of( $session->pid ), '2', 'a new one is at home before its first query';
    $session->sql(q{SET work_mem = '32MB'; BEGIN});
    $session->sql('DECLARE c SCROLL CURSOR FOR SELECT * FROM generate_series(1, 300000); FETCH c');
    cmp_ok share( $lab->private_pages( $session->pid ), 2 ), '>', 75, 'with its private memory';

    my $waiting = $lab->spawn(
        $server->command(q{env PGOPTIONS='-c post_auth_delay=20' psql -U app -d postgres -c ''}) );
    my $pid = poll_until 'it has authenticated', sub { $server->child(qr/app postgres .*startup/) };
    is nodes_of($pid), '2', 'it goes there while it is still starting';
    $waiting->signal('TERM')->status;
    $lab->signal( 'TERM', $pid );
};

subtest 'parallel workers' => sub {
    $server->sql("ALTER ROLE app $SET = '1-2'");
    for my $mode (qw(auto off spread)) {
        my $session = app( options => '-c max_parallel_workers_per_gather=2'
              . " -c numa_placement.pin_workers=$mode" );
        my $nodes = nodes_of( $parallel->start( $session, 2 ) );
        $parallel->finish($session);
        is $nodes, $mode eq 'spread' ? '1 2' : '1,2', "pin_workers = $mode keeps them at home";
        is nodes_of( $session->pid ), '1,2',          '... where the leader is afterwards';
    }
};

subtest 'behind PgBouncer' => sub {
    my $dir = $server->dir;
    $lab->write_file( "$dir/pool.ini", <<~"INI" );
        [databases]
        postgres = host=$dir user=app
        [pgbouncer]
        unix_socket_dir = $dir
        auth_type = any
        pool_mode = transaction
        INI
    my $pooler = $server->spawn("/usr/sbin/pgbouncer $dir/pool.ini");
    $pooler->wait_for(qr/process up/);
    my $pid = sub { $server->run(q{psql -XAt -p 6432 -d postgres -c 'SELECT pg_backend_pid()'}) };
    my $backend = $pid->();
    is nodes_of($backend), '1,2', 'the connection that it opens is at home';
    $server->sql("ALTER ROLE app $SET = '0'");
    is $pid->(), $backend, 'it keeps that connection';
    comes_to 'which follows a change', sub { nodes_of($backend) eq '0' };
    $pooler->signal('QUIT')->status;
};

subtest 'a home is a preference' => sub {
    my @sessions = map { app() } 1 .. 4;
    my @pids     = map { $_->pid } @sessions;
    my $away     = sub {
        scalar grep { nodes_of($_) eq $ALL } @pids;
    };
    is $away->(), 0, 'four idle sessions share two CPUs';
    $server->sql('SELECT numa_placement_stats_reset()');

    my $loop = 'DO $$ BEGIN LOOP END LOOP; END $$';
    $_->start($loop) for @sessions[ 0 .. 2 ];
    comes_to 'when three are busy, one leaves', sub { $away->() == 1 };
    cmp_ok $server->sql('SELECT sessions_spilled FROM numa_home_stats'), '>=', 1, '... which is counted';
    $sessions[3]->start($loop);
    comes_to 'when the home is only half of what they need, all do', sub { $away->() == 4 };
    cmp_ok $server->sql('SELECT processes_away FROM numa_homes'), '>=', 4, '... as numa_homes shows';

    $server->sql("ALTER DATABASE postgres $SET = '0'");
    my $advice = q{SELECT hint FROM numa_placement_advice WHERE name = 'home_too_small'};
    my $hint   = poll_until 'the home is too small', sub { $server->sql($advice) };
    like $hint, qr/^ALTER DATABASE postgres (RE)?SET numa_placement.home_nodes/, 'the advice says so';
    $server->sql($hint);
    is $server->sql($advice), '', '... and its hint ends that';
    $server->sql('ALTER DATABASE postgres RESET ALL');

    $_->cancel->result_error for @sessions;
    comes_to 'when they rest, they come back', sub { $away->() == 0 };
};

subtest 'changes' => sub {
    $server->reload( 'numa_placement.enabled' => 'off' );
    comes_to 'enabled = off frees a session', sub { nodes_of( $early->pid ) eq $ALL };
    $server->reload( 'numa_placement.enabled' => 'on' );
    comes_to 'on brings it back', sub { nodes_of( $early->pid ) eq '0' };

    my $cgroup = $lab->cgroup( 'homes', 'cpuset.cpus' => '2-5' );
    $server->restart( cgroup => $cgroup );
    my $session = app();
    is nodes_of( $session->pid ), '1,2', 'a home outside the cpuset stops no login';
    $lab->cgroup( 'homes', 'cpuset.cpus' => '0-5' );
    $server->reload;
    comes_to '... and holds once its CPUs come', sub { nodes_of( $session->pid ) eq '0' };

    $server->crash;
    is nodes_of( app()->pid ), '0', 'after a crash the first session goes home';
};

subtest 'background_nodes' => sub {
    my $sender = $server->spawn( 'pg_receivewal -v --no-sync -D ' . $server->dir . '/pg_notify' );
    my @titles = (
        qr/checkpointer/, qr/background writer/,
        qr/walwriter/,    qr/autovacuum launcher/,
        qr/walsender/,    pg_version() >= 18 ? qr/io worker/ : ()
    );
    $sender->wait_for(qr/starting log streaming/);
    my @pids = map { $server->child($_) } @titles;

    $server->reload( 'numa_placement.background_nodes' => '1' );
    comes_to 'a reload moves the background processes', sub { nodes_of(@pids) eq '1' };
    is nodes_of( $server->pid, $server->session->pid ), $ALL, '... and no other';

    $server->sql('CREATE TABLE dirty WITH (autovacuum_vacuum_cost_delay = 100,'
          . ' autovacuum_vacuum_cost_limit = 1) AS SELECT generate_series(1, 50000)' );
    $server->reload( autovacuum_naptime => 1 );
    my $vacuum = poll_until 'autovacuum is at work', sub {
        $server->sql(q{SELECT pid FROM pg_stat_progress_vacuum WHERE relid = 'dirty'::regclass});
    };
    comes_to 'so is an autovacuum worker that starts later', sub { nodes_of($vacuum) eq '1' };

    $server->reload( 'numa_placement.background_nodes' => '' );
    comes_to 'an empty list frees them', sub { nodes_of( @pids, $vacuum ) eq $ALL };
    $sender->signal('INT')->status;
};

done_testing;
