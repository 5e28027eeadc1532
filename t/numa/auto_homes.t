# Homes under load: those that "auto" assigns, those that the advice proposes, and a home
# that is too small for its sessions. t/unit/assign.c has the decisions over time.
#
#   SHIFT=1   also sees a server ignore a short shift of load and follow a lasting one (3 minutes)
use v5.36;
use NumaTest;
use Reports qw(mends summary);
use Test::More;

my $SET    = 'SET numa_placement.home_nodes';
my $lab    = boot( nodes => 2, cpus => 2, mb => 512 );
my $server = $lab->server(
    templates => 1,
    settings  => { shared_buffers => '64MB', max_parallel_workers_per_gather => 0 }
);

sub comes_to ( $what, $condition ) { return ok poll_until( $what, $condition ), $what }

sub at_node ( $database, $node ) {
    return share(
        $server->pairs(
            "SELECT node, buffers FROM numa_database_distribution(0) WHERE datname = '$database'"),
        $node
    );
}

sub homes () {
    return $server->sql(
q{SELECT string_agg(concat_ws(' ', datname, rolname, home_nodes, automatic), ', ' ORDER BY datname, rolname) FROM numa_homes}
    ) // '';
}

# By the log, since asking again and again would make the asker a busy tenant.
sub await_homes_of (@tenants) {
    $server->wait_for_log(qr/the home of $_ .*changed.*\n.*DETAIL/) for @tenants;
    return poll_until 'they are published', sub { homes() };
}

# Clients that keep a CPU busy each, with a statement of their own for each scan.
sub load ( $database, $clients, $role = 'postgres' ) {
    return $server->spawn(
        "pgbench -n -T 600 -c $clients -U $role -f " . $lab->dir . "/scan.sql $database" );
}

sub stop (@loads) {
    $_->signal('TERM')->status for @loads;
    return;
}

sub table ($name) {
    return
      "CREATE UNLOGGED TABLE $name WITH (fillfactor = 10) AS SELECT generate_series(1, 16000) i;";
}

# While shop and wiki have a node each, shop comes to fill the machine.
sub shift_load () {
    my $changes = sub { scalar( () = $server->log_text =~ /the home of .* changed/g ) };
    my $before  = $changes->();
    my $burst   = load( 'shop', 6 );
    $lab->pause(25);
    stop($burst);
    $lab->pause(45);
    is $changes->(), $before, 'a short shift of load changes no home';

    my $lasting = load( 'shop', 6 );
    ok poll_until( 'a home changes', sub { $lab->pause(5); $changes->() > $before }, 240 ),
      'a lasting one does';
    like $server->log_text, qr/"shop" changed from 0 to none\n.*DETAIL: .*had no room/,
      '... and the log says why';
    $lab->pause(40);
    is $changes->(), $before + 1, '... once';
    return stop($lasting);
}

$lab->write_file( $lab->dir . '/scan.sql', 'SELECT sum(i) FROM t' );
$server->sql("CREATE DATABASE $_ STRATEGY file_copy") for qw(shop wiki);
$server->sql("CREATE ROLE $_ LOGIN SUPERUSER")        for qw(ann bob);
$server->session( database => $_ )->sql( table('t') ) for qw(shop wiki);
$server->sql( "CREATE SCHEMA $_;" . table("$_.t") )   for qw(ann bob);

subtest 'two databases that share a home, while the other node idles' => sub {
    $server->sql("ALTER DATABASE shop $SET = '0'; ALTER DATABASE wiki $SET = '0'");
    comes_to 'have their buffers there at first',
      sub { at_node( 'shop', 0 ) > 95 && at_node( 'wiki', 0 ) > 95 };

    # So many that they overfill the home even while the session that asks takes a share.
    my @loads = map { load( $_, 3 ) } qw(shop wiki);
    comes_to 'they are spread again once the sessions have had to leave',
      sub { at_node( 'shop', 0 ) < 65 && at_node( 'wiki', 0 ) < 65 };

    my $advice = q{SELECT hint FROM numa_placement_advice WHERE name = 'home_too_small'};
    is poll_until( 'the home is too small', sub { $server->sql($advice) } ),
      "ALTER DATABASE wiki $SET = '1';", 'the advice moves one to the idle node';
    like summary($server)->{homes}, qr/ [1-6] of \d processes have spilled/, 'the summary shows the harm';
    mends(
        home_too_small => qr/^database wiki keeps/,
        on             => $server,
        by             => sub ($hint) { $server->sql($hint) },
        gain           => 'its buffers are on the idle node',
        seen           => sub { at_node( 'wiki', 1 ) > 95 }
    );

    $server->sql('ALTER DATABASE shop RESET ALL; ALTER DATABASE wiki RESET ALL');
    stop(@loads);
};

subtest 'two busy databases' => sub {
    my @loads  = map { load( $_, 1 ) } qw(shop wiki);
    my $advice = q{SELECT hint FROM numa_placement_advice WHERE name = 'databases_without_home'};
    is poll_until( 'homes are proposed', sub { $server->sql($advice) } ),
      "ALTER DATABASE shop $SET = '0'; ALTER DATABASE wiki $SET = '1';",
      'the advice gives them a node each';

    # On a slow machine, all that asking has made this session's database a busy tenant too.
    $server->kept_session->disconnect;
    $server->reload( 'numa_placement.home_nodes' => 'auto' );
    await_homes_of( 'database "shop"', 'database "wiki"' );
    is homes(), 'shop 0 t, wiki 1 t', '"auto" does the same';
    like $server->log_text,
      qr/"wiki" changed from none to 1\n.*DETAIL:  It keeps [\d.]+ CPUs busy/, '... and logs why';
    is $server->sql($advice), '', '... and the advice is gone';
    my $settled = sub {
        $server->sql(
'SELECT count(*) FROM numa_databases WHERE buffers_at_home_pct > 95 AND sessions_at_home = 1'
        ) == 2;
    };
    comes_to 'their sessions and buffers go there', $settled;
    like summary($server)->{homes}, qr/^active: (?:9\d|100)% of \d+ MB of buffers are at home/,
      '... as the summary says';
    shift_load() if $ENV{SHIFT};
    $server->sql("ALTER DATABASE wiki $SET = '0'");
    is $server->sql(q{SELECT home_nodes FROM numa_databases WHERE datname = 'wiki'}), 0,
      'a home that is set stands';
    $server->sql('ALTER DATABASE wiki RESET ALL');
    $server->reload( 'numa_placement.home_nodes' => '' );
    comes_to 'without "auto" they have none', sub { homes() eq '' };

    poll_until 'homes are proposed again', sub { $server->sql($advice) };
    mends(
        databases_without_home => qr/^2 of the busy databases/,
        on                     => $server,
        by                     => sub ($hint) { $server->sql($hint) },
        gain                   => 'both read their buffers locally',
        seen                   => $settled
    );
    $server->sql('ALTER DATABASE shop RESET ALL; ALTER DATABASE wiki RESET ALL');
    stop(@loads);
};

subtest 'two busy roles with their own schemas' => sub {
    my @loads = map { load( 'postgres', 1, $_ ) } qw(ann bob);
    $server->reload( 'numa_placement.home_nodes' => 'auto' );
    await_homes_of( 'role "ann"', 'role "bob"' );
    is homes(), 'postgres ann 0 t, postgres bob 1 t', 'get a node each';
    comes_to '... and their tables follow', sub {
        share(
            $server->pairs(
q{SELECT node, buffers FROM numa_relation_distribution('bob.t', 0) WHERE fork = 'main'}
            ),
            1
        ) > 95;
    };
    stop(@loads);
};

done_testing;
