# Nothing is lost while blocks are evicted and read again, whatever else goes on.
# The two nodes are make-believe. t/numa/home_buffers.t adds a crash, on real ones.
#
#   STRESS_SECONDS=4   for each io_method
use v5.36;
use IPC::Run        qw(start);
use NumaTest::Build qw(pg_version);
use NumaTest::Node;
use Test::More;
use Time::HiRes qw(sleep time);
use TwoNodes    qw(at_home feature node_on_two_nodes preload set_home settle);

my $SECONDS = $ENV{STRESS_SECONDS} // 4;
my $ROWS    = 4000;

# A home does not hold all of the data, so blocks also make way for others.
my $node = node_on_two_nodes(
    shared_buffers             => '48MB',
    wal_keep_size              => '1GB',
    allow_in_place_tablespaces => 'on',
    bgwriter_lru_maxpages      => 0
);

sub sql ($sql) { return $node->kept_session->sql($sql) }

# Each holds the sum 0, in a thousand blocks.
sub ledger ( $name, $kind = '' ) {
    return
"CREATE $kind TABLE $name (i int PRIMARY KEY, amount int, pad char(800)) WITH (fillfactor = 50);"
      . refill($name);
}
sub refill ($name) { return "INSERT INTO $name SELECT i, 0, i FROM generate_series(1, $ROWS) i;" }

my @LEDGERS = qw(plain unlogged changing);
my $WHOLE   = join ' UNION ', map { "SELECT count(*), sum(amount) FROM $_" } @LEDGERS;

my $standby = $node->standby( prefix => preload() );
sql($_)
  for q{CREATE TABLESPACE other LOCATION ''}, 'CREATE DATABASE shop',
  'CREATE ROLE owner LOGIN CREATEDB';
my $shop = $node->session( database => 'shop' );
$shop->sql( 'CREATE EXTENSION amcheck; CREATE EXTENSION pg_prewarm; CREATE TABLE done (n serial);'
      . ledger('plain')
      . ledger( 'unlogged', 'UNLOGGED' )
      . ledger('changing') );
catch_up();

sub catch_up () {
    my $position = sql('SELECT pg_current_wal_lsn()');
    return poll_until 'the standby has caught up',
      sub { $standby->sql("SELECT pg_last_wal_replay_lsn() >= '$position'") eq 't' };
}

sub restart (%settings) {
    $node->restart_with(%settings);
    return $shop = $node->session( database => 'shop' );
}

sub moved ( $server = $node ) {
    return $server->session->sql('SELECT pages_moved FROM numa_home_stats');
}

my $TRANSFERS = join '', "\\set a random(1, $ROWS / 2)\n\\set b random($ROWS / 2 + 1, $ROWS)\n",
  map {
"BEGIN; UPDATE $_ SET amount = amount + :b WHERE i = :a; UPDATE $_ SET amount = amount - :b WHERE i = :b; END;\n"
  } @LEDGERS;
PostgreSQL::Test::Utils::append_to_file( 'transfers.sql',
    "${TRANSFERS}INSERT INTO done DEFAULT VALUES;\n" );

my @DDL = (
    'VACUUM FULL changing',
    'REINDEX TABLE changing',
    'ALTER TABLE changing SET TABLESPACE other',
    'CHECKPOINT',
    'BEGIN; TRUNCATE changing;' . refill('changing') . 'COMMIT',
    'REINDEX INDEX CONCURRENTLY plain_pkey',
    'ALTER TABLE changing SET TABLESPACE pg_default',
    'DROP TABLE IF EXISTS passing;' . ledger('passing'),
    'DELETE FROM passing WHERE i > 100',
    'VACUUM passing',
    'VACUUM FULL pg_class',
);

# The home changes at each statement, so that blocks are on the move all the time.
sub stress ($method) {
    my ( $before, $turn, $output ) = ( moved(), 0, '' );
    $shop->sql('TRUNCATE done');
    my $load =
      start [ qw(pgbench -n -c 2 -R 300 -f transfers.sql -T), $SECONDS, $node->connstr('shop') ],
      '>&', \$output;
    for ( my $end = time + $SECONDS ; time < $end || $turn < @DDL || moved() < $before + 5000 ; ) {
        set_home( $node, 'DATABASE shop', $turn % 2 );
        $standby->session( database => 'shop' )
          ->error(q{SELECT pg_prewarm('plain'), pg_prewarm('changing')});
        sleep rand 0.2;
        $shop->sql( $DDL[ $turn++ % @DDL ] );
        die "only @{[ moved() - $before ]} blocks have moved\n" if time > $end + 100;
    }
    ok $load->finish, "$method: no transaction fails" or diag $output;
    is $shop->sql('SELECT count(*) FROM done'), ( $output =~ /actually processed: (\d+)/ )[0],
      '... and each is there';
    is $shop->sql($WHOLE), "$ROWS|0", '... and the sums are right';
    note moved() - $before, ' blocks have moved';
    return;
}

stress('the default');
for my $method ( pg_version() < 18 ? () : qw(sync io_uring) ) {
    next
      if sql("SELECT '$method' = ANY (enumvals) FROM pg_settings WHERE name = 'io_method'") eq 'f';
    restart( io_method => $method );
    stress("io_method = $method");
}
if ( pg_version() >= 18 ) {
    restart( debug_io_direct => 'data' );
    stress('with direct I/O');
}

subtest 'the standby' => sub {
    catch_up();
    cmp_ok moved($standby), '>', 0, 'has moved blocks while it replayed';
    my $contents =
      q{SELECT sum(hashtext(a::text)), count(*) FROM (TABLE plain UNION ALL TABLE changing) a};
    is $standby->session( database => 'shop' )->sql($contents), $shop->sql($contents),
      '... and has the same rows';
    $standby->stop;
};

subtest 'a write that fails' => sub {
    restart( shared_buffers => '128MB', debug_io_direct => undef );
    $shop->sql(q{SELECT pg_prewarm('plain')});
    settle($node);
    my $home = sql('SELECT 1 - home_nodes::int FROM numa_homes');
    $shop->sql(
"CHECKPOINT; UPDATE plain SET amount = amount + 1 WHERE i % 2 = 0; UPDATE plain SET amount = amount - 1 WHERE i % 2 = 1"
    );
    my $rows = $shop->sql('SELECT sum(hashtext(plain::text)) FROM plain');

    # New processes can write only the start of a file. That is all of a WAL segment.
    $node->run( 'prlimit --fsize=2097152: --pid ' . $node->pid );
    poll_until 'no older worker lingers', sub {
        !sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'numa_placement resettle'});
    };
    set_home( $node, 'DATABASE shop', $home );
    ok poll_until( 'it is reported', sub { feature($node) eq 'partial|moves_fail' } ),
      'is reported';
    like $node->log_text, qr/ERROR:  could not write block.*File too large/,
      '... with its cause in the log';
    $node->run( 'prlimit --fsize=unlimited: --pid ' . $node->pid );
    ok poll_until( 'it is over', sub { feature($node) eq 'active|ok' } ),
      'moving goes on when it is mended';
    cmp_ok at_home( $node, 'shop', $home ), '>', 95, '... to the end';
    is $shop->sql('SELECT sum(hashtext(plain::text)) FROM plain'), $rows,
      '... and no update is lost';
};

subtest 'statements that need a database to themselves' => sub {
    my $owner  = $node->session( user => 'owner' );
    my $offset = length $node->log_text;
    my $visitor =
q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'doomed' AND backend_type ~ 'resettle'};
    my $turn = 0;
    $owner->sql('CREATE DATABASE doomed STRATEGY file_copy');
    $node->session( database => 'doomed' )->sql( ledger('a') . ledger('b') . ledger('c') );

    # Returns while the worker is in that database, or has only just left.
    my $during_visit = sub {
        for ( my $end = time + 60 ; time < $end ; ) {
            set_home( $node, 'DATABASE doomed', $turn++ % 2 );
            for ( 1 .. 1000 ) { return 1 if sql($visitor) }
        }
        return 0;
    };
    for my $statement (
        'CREATE DATABASE copied TEMPLATE doomed',
        'BEGIN; ALTER DATABASE doomed RENAME TO gone; ROLLBACK',
        'DROP DATABASE doomed WITH (FORCE)'
      )
    {
        ok $during_visit->(), 'a worker is in the database';
        is $owner->error($statement), '', "... and its owner can $statement";
    }
    settle($node);
    unlike substr( $node->log_text, $offset ), qr/FATAL|ERROR/, 'no worker was ended by force';
};

$node->command_ok( [qw(pg_amcheck --heapallindexed --parent-check shop)], 'pg_amcheck is clean' );
$node->stop;
$node->command_like(
    [ 'pg_checksums', $node->data_dir ],
    qr/Bad checksums: +0$/m,
    'so are the checksums'
);
unlike $_->whole_log, qr/PANIC|TRAP|terminated by signal|leak|was not closed/,
  'no process died or leaked'
  for $node, $standby;

done_testing;
