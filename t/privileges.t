# Who may read the reports, and what they show of other roles' sessions.

use v5.36;
use NumaTest;
use Reports qw(report_queries);
use Test::More;

my $server = host->server( templates => 0 );
$server->sql(<<~'SQL');
    CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
    CREATE ROLE plain LOGIN;
    CREATE ROLE team LOGIN;
    CREATE ROLE granted LOGIN IN ROLE team;
    GRANT SELECT ON numa_backends TO granted;
    GRANT EXECUTE ON FUNCTION numa_backends(), numa_backend_memory(integer) TO granted;
    SQL
my %as  = map { $_ => $server->session( user => $_ ) } qw(watcher plain team granted postgres);
my %pid = map { $_ => $as{$_}->pid } keys %as;
$pid{checkpointer} =
  $server->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'});

my $DENIED = qr/permission denied for (?:view|function) numa_/;
for my $query ( report_queries($server) ) {
    is( $as{watcher}->error($query), '', "pg_monitor may: $query" );
    like( $as{plain}->error($query), $DENIED, 'and an ordinary role may not' );
}
for my $function (qw(numa_rebalance numa_placement_stats_reset)) {
    like( $as{watcher}->error("SELECT $function()"), $DENIED, "pg_monitor may not call $function" );
    $server->sql("GRANT EXECUTE ON FUNCTION $function() TO plain");
    is( $as{plain}->error("SELECT $function()"), '', 'but it can be granted' );
}

my %visible = ( granted => 1, team => 1, plain => 0, postgres => 0, checkpointer => 0 );
for my $who ( sort keys %visible ) {
    my $pid = $pid{$who};
    my $row = $as{granted}->row("SELECT * FROM numa_backends WHERE pid = $pid");
    is( $as{granted}->sql("SELECT count(backend_type) FROM pg_stat_activity WHERE pid = $pid"),
        $visible{$who}, "pg_stat_activity " . ( $visible{$who} ? 'shows' : 'hides' ) . " $who" );
    my $memory = "SELECT sum(private_size) > 0 FROM numa_backend_memory($pid)";
    if ( $visible{$who} ) {
        is( $row->{backend_type},       'client backend', 'so does numa_backends' );
        is( $as{granted}->sql($memory), 't',              'and numa_backend_memory' );
    }
    else {
        is_deeply( [ grep { defined $row->{$_} } keys %$row ], ['pid'], 'so does numa_backends' );
        like( $as{granted}->error($memory), qr/permission denied to examine/, 'and the memory' );
    }
    is( $as{watcher}->sql($memory), 't', 'which pg_monitor sees' );
}
like(
    $as{granted}->error( 'SELECT numa_backend_memory(' . $server->pid . ')' ),
    qr/permission denied to examine/,
    'the postmaster is hidden too'
);

# The helper's agent is a live process, but not the server's.
my %stranger = ( 'is gone' => $pid{plain}, 'is not ours' => host->run('echo $PPID') );
delete( $as{plain} )->disconnect;
for my $why ( sort keys %stranger ) {
    is( $as{watcher}->sql("SELECT count(*) FROM numa_backend_memory($stranger{$why})"),
        0, "a process that $why has no rows" );
    like( $as{watcher}->notices, qr/PID $stranger{$why} is not a process of this server/,
        'and a warning' );
}

done_testing;
