# What the manual says of containers, with Podman and crun, under Podman's default profile
# and Docker's.
use v5.36;
use NumaTest;
use NumaTest::Memory qw(distribution fill_pool);
use Recipes          qw(feature outer_pid share_after_rebalance unpacked);
use Test::More;

my %DEFAULT = (
    Podman => unpacked('/usr/share/containers/seccomp.json'),
    Docker =>
      unpacked('/usr/share/gocode/src/github.com/docker/docker/profiles/seccomp/default.json'),
);

my $lab    = boot( nodes => 2, cpus => 1, mb => 768 );
my $server = $lab->server( scale => 2, start => 0,
    settings => { shared_buffers => '1GB', huge_pages => 'try' } );
my $data   = $server->dir;

# The kernel would move pages that have no policy to the one backend that reads them.
$lab->write_file( '/proc/sys/kernel/numa_balancing', 0 );

# The image is this machine's /usr, and its user "postgres" owns the data.
$lab->run(<<~"SH");
    set -e
    mount -t tmpfs tmp /var/lib
    mkdir -p image/etc image/usr
    ln -s usr/bin usr/lib usr/lib64 usr/sbin image/
    stat -c 'postgres:x:%u:%g::/:/bin/sh' $data >image/etc/passwd
    stat -c 'postgres:x:%g:' $data >image/etc/group
    : >containers.conf
    SH

# A cgroup of its own would have the kernel patch its code, which can hang the emulator.
my $podman = shell_quote(
    'env',
    'CONTAINERS_CONF=/var/tmp/containers.conf',
    'LD_LIBRARY_PATH=' . join( ':', glob unpacked('/usr/lib/*-linux-gnu') ),
    unpacked('/usr/bin/podman'),
    qw(--runtime crun --storage-driver vfs --cgroup-manager cgroupfs --events-backend none),
    qw(run --rm --rootfs --cgroups disabled --network host --log-driver none),
    map( { ( '--volume', "$_:$_" ) } '/usr', bindir() =~ s{/usr/lib/postgresql/.*}{}r, $data ),
);

my $PLAIN = '--user postgres --cap-drop ALL IMAGE';

# Root gets the capability, and setpriv hands it on to the server's user.
my $CAPABLE = '--cap-add SYS_NICE --entrypoint setpriv IMAGE --reuid postgres --regid postgres'
  . ' --init-groups --inh-caps +sys_nice --ambient-caps +sys_nice';

# Runs the server in a container, and calls $check with a session.
sub in_container ( $profile, $options, $check ) {
    my $job = $lab->spawn(
        join ' ', 'exec', $podman,
        "--security-opt seccomp=$profile",
        $options =~ s{IMAGE}{/var/tmp/image}r,
        shell_quote( bindir() . '/postgres', '-D', $data )
    );
    $job->wait_for(qr/\[1\] LOG:  database system is ready to accept/);
    $check->( $server->session );
    $job->signal('INT')->finish;
    return;
}

sub status ($session) {
    return $session->sql('SELECT state, reason_code FROM numa_placement_status');
}

sub moved () {
    return share_after_rebalance( $lab, sub { $server->session } );
}

sub on_node ( $node, $session ) {
    $lab->run( join ' ', 'exec taskset -pc', $lab->node_cpus($node), outer_pid( $lab, $session->pid ) );
    return $session;
}

in_container $DEFAULT{Docker}, $PLAIN, sub ($session) {
    is $session->sql('SELECT refused_calls FROM numa_kernel_status'),
      '{mbind,get_mempolicy,set_mempolicy,move_pages}', "Docker's profile refuses the calls";
    like $lab->process_status( outer_pid( $lab, 1 ) )->{CapEff}, qr/^0+$/, '... to a plain user';
    is status($session), 'active|ok', '... and the status is active';

    $session->sql('SET max_parallel_workers_per_gather = 0');
    fill_pool( $server, 256, on_node( 0, $session ) );
    ok poll_until(
        'the pool is on huge pages',
        sub {
            $session->sql( 'SELECT sum(huge_buffers) > 0.95 * sum(resident_buffers)'
                  . ' FROM numa_huge_page_distribution(512)' ) eq 't';
        }
      ),
      'a pool that one CPU fills gets huge pages';

    # Making them took them out of the backend's page tables.
    $session->sql(q{SELECT count(*) FROM filler WHERE ctid < '(32768,0)'});
    equal_shares_ok $lab->segment_pages( outer_pid( $lab, $session->pid ) ), [ 0, 1 ], 5,
      '... and is spread';
    equal_shares_ok distribution( $session, 'used_buffers' ), [ 0, 1 ], 5, '... as reports measure';

    $session->sql(<<~'SQL');
        SELECT pg_prewarm('pgbench_accounts');
        SET numa_placement.local_scans = on; SET parallel_setup_cost = 0;
        RESET max_parallel_workers_per_gather;
        SELECT sum(abalance) FROM pgbench_accounts
        SQL
    cmp_ok $session->sql('SELECT local_blocks FROM numa_last_scans()'), '>', 1000,
      'a scan finds its local blocks';

    $session->sql('DROP TABLE filler; ALTER DATABASE postgres SET numa_placement.home_nodes = 1');
    my $nodes = q{SELECT node, buffers FROM numa_relation_distribution('pgbench_accounts', 0)}
      . q{ WHERE fork = 'main'};
    ok poll_until( 'the table is at home', sub { share( $session->pairs($nodes), 1 ) >= 95 } ),
      'a home draws its blocks';
    $session->sql('ALTER DATABASE postgres RESET ALL');
};

$server->configure( shared_buffers => '128MB' );
for my $case ( [ Docker => $CAPABLE ], [ Podman => $PLAIN ] ) {
    my ( $runtime, $options ) = @$case;
    in_container $DEFAULT{$runtime}, $options, sub ($session) {
        is feature( $session, 'pgproc' ), 'active|ok',
          $options eq $PLAIN ? "${runtime}'s profile allows policies" : "with SYS_NICE, ${runtime}'s allows policies";
        is feature( $session, 'rebalance' ), 'inactive|call_refused', '... but no moves';
    };

    # A rule that refuses a call prevails, so it is taken out of those first.
    my $allow = '.syscalls |= map(.names -= $calls | select(.names != []))'
      . ' | .syscalls += [{names: $calls, action: "SCMP_ACT_ALLOW"}]';
    $lab->run(qq{jq '["move_pages", "mincore"] as \$calls | $allow' $DEFAULT{$runtime} >numa.json});
    in_container 'numa.json', $CAPABLE, sub ($session) {
        is $session->sql(
            q{SELECT feature FROM numa_placement_features WHERE reason_code = 'call_refused'}),
          '', '... with a copy that allows them, no call is refused';
        is $lab->process_status( outer_pid( $lab, 1 ) )->{Seccomp}, 2, '... by the filter in force';
        cmp_ok moved(), '>', 80, '... and a rebalance moves pages that others have mapped';
    };
}

my $add_only = q{.syscalls += [{names: ["move_pages"], action: "SCMP_ACT_ALLOW"}]};
$lab->run("jq '$add_only' $DEFAULT{Podman} >added.json");
in_container 'added.json', $CAPABLE, sub ($session) {
    is feature( $session, 'rebalance' ), 'inactive|call_refused',
      "a rule that is merely added to Podman's profile allows nothing";
};

# As gosu does.
in_container 'numa.json', $CAPABLE =~ s/--inh-caps.*nice//r, sub ($session) {
    is feature( $session, 'rebalance' ), 'inactive|no_capability',
      'a plain change of user loses SYS_NICE';
    cmp_ok moved(), '<', 65, '... and those pages stay';
};

done_testing;
