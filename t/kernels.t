# Kernels that differ from the one at hand: faulty releases, other switches, and files
# that cannot be read. All are made up; t/numa/small_mappings.t has a real one.

use v5.36;
use NumaTest::Node;
use Errno          qw(EACCES EBUSY EINVAL EMFILE ENOENT ENOMEM);
use File::Basename qw(dirname);
use File::Path     qw(make_path remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;

my $ROOT    = PostgreSQL::Test::Utils::tempdir();
my $SHIM    = program( 'fake_kernel', qw(-shared -fPIC) );
my $SETTING = 'numa_placement.transparent_huge_pages';
my $THP     = '/sys/kernel/mm/transparent_hugepage';

# One node, on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my $node = new_node( settings => { shared_buffers => '1GB' } );

sub sql ($sql) { return $node->safe_psql( 'postgres', $sql ) }

# Each file appears at once, and undef removes it.
sub fake (%files) {
    for my $path ( sort keys %files ) {
        make_path( dirname("$ROOT$path") );
        if ( defined $files{$path} ) {
            append_to_file( "$ROOT/new", $files{$path} );
            rename "$ROOT/new", "$ROOT$path" or BAIL_OUT("$path: $!");
        }
        else { unlink "$ROOT$path" }
    }
    return;
}

sub restart_on ( $settings, %files ) {
    $node->stop;
    remove_tree( $ROOT, { keep_root => 1 } );
    fake(%files);
    $node->configure(%$settings);
    return $node->start_under( 'env', "LD_PRELOAD=$SHIM", "FAKE_KERNEL=$ROOT" );
}

sub linux ($release) { return ( '/proc/version' => "Linux version $release (cc) #1 SMP\n" ) }

sub swap ($kb) {
    return ( '/proc/meminfo' => slurp_file('/proc/meminfo') =~ s/^SwapTotal: *\K\d+/$kb/mr );
}

sub feature () {
    return sql( q{SELECT state, reason_code, reason, hint FROM numa_placement_features}
          . q{ WHERE feature = 'transparent_huge_pages'} );
}

sub becomes ( $pattern, $name ) {
    return ok( poll_until( $name, sub { feature() =~ $pattern } ), $name );
}

sub workers () {
    return scalar grep { /numa_placement/ } values %{ kernel->children( $node->pid ) };
}

sub huge_buffers () {
    return sql('SELECT coalesce(sum(huge_buffers), 0) FROM numa_huge_page_distribution(0)');
}

# 16 MB, of one row to a block.
sub use_buffers () {
    return sql(<<~'SQL');
        DROP TABLE IF EXISTS filler;
        CREATE UNLOGGED TABLE filler (text text) WITH (fillfactor = 10);
        INSERT INTO filler SELECT repeat('x', 500) FROM generate_series(1, 2048)
        SQL
}

subtest 'transparent huge pages' => sub {
    restart_on( {}, linux('6.12.78'), swap(1024) );
    plan skip_all => 'this machine cannot make transparent huge pages of 2 MB, or needs none'
      if feature() !~ /^active.* 2 MB/;
    unlike( feature(), qr/small mappings/, 'this release needs no word on small mappings' );
    use_buffers();
    ok( poll_until( 'pages are huge', \&huge_buffers ),
        'the control: 6.12.78 gets them with swap' );

    restart_on( { max_connections => 600 }, linux('6.12.77'), swap(0) );
    use_buffers();
    like(
        feature(),
        qr/^inactive\|kernel_unsafe\|.*corrupt them in swap\|Upgrade/,
        'on 6.12.77 auto declines even without swap, and says why'
    );
    is( workers() . huge_buffers(), '00', '... and has no worker and no huge page' );
    like( sql(q{SELECT hint FROM numa_placement_advice WHERE name = 'large_page_tables'}),
        qr/\A(?!.*transparent)./s, '... nor does the advice propose them' );
    restart_on( { max_connections => undef }, '/proc/version.errno' => EACCES );
    like( feature(), qr/^inactive\|kernel_unsafe\|.*does not say/, 'so on an unknown release' );

    restart_on( { $SETTING => 'on' }, linux('6.13.5'), swap(1024) );
    like( feature(), qr/^failed\|kernel_unsafe\|.*swap is on/, 'with swap, "on" declines too' );
    restart_on( {}, linux('6.13.5'), swap(0) );
    like( feature(), qr/^active\|ok/, 'without, it goes ahead' );
    fake( swap(1024) );
    becomes( qr/^failed\|kernel_unsafe/, '... until swap comes on' );
    like( $node->log_text, qr/WARNING: .*swap is on.*\n.*HINT: +Stop the server/, '... and warns' );

    my $switch = "$THP/hugepages-2048kB/shmem_enabled";
    restart_on(
        { $SETTING => undef }, linux('6.12.100'),
        '/collapse.errno' => EINVAL,
        $switch           => "always inherit within_size [advise] never\n"
    );
    use_buffers();
    becomes(
        qr/^inactive\|transparent_denied\|.*"inherit" to \Q$switch\E/,
        'EINVAL is put down to the switch for their size'
    );
    fake( $switch => "always [inherit] within_size advise never\n" );
    becomes( qr/^active\|collapse_failed\|.*Invalid argument/, '... only if that is closed' );

    for my $case ( [ EBUSY, 'memory_short' ], [ ENOMEM, 'memory_fragmented' ] ) {
        my ( $errno, $code ) = @$case;
        restart_on( {}, linux('6.14.0'), '/collapse.errno' => $errno );
        use_buffers();
        becomes( qr/^active\|$code\|/, "error $errno is $code" );
    }
    fake( '/collapse.errno' => undef );
    becomes( qr/^active\|ok/, 'a success ends the report of a failure' );
};

subtest 'a limit that only throttles' => sub {
    restart_on(
        { shared_buffers => '512MB' },
        '/proc/self/cgroup'             => "0::/db\n",
        '/sys/fs/cgroup/db/memory.max'  => "max\n",
        '/sys/fs/cgroup/db/memory.high' => 300 * 2**20 . "\n"
    );
    like(
        sql(q{SELECT finding, hint FROM numa_placement_advice WHERE name = 'cgroup_memory_limit'}),
        qr{db/memory.high allows only 300 MB.*throttled.*\|echo \d+ > ".*db/memory.high"},
        'memory.high is a finding that names the file'
    );
};

subtest 'a topology that is read in part' => sub {
    my $nodes = '/sys/devices/system/node';
    my $other = $cpu + 1;

    # Node 1 has a CPU that only the parent cgroup allows, and memory that none does.
    my %machine = (
        "$nodes/online"                           => "0-1\n",
        "$nodes/node0/cpulist"                    => "$cpu\n",
        "$nodes/node1/cpulist"                    => "$other\n",
        '/proc/self/cgroup'                       => "0::/db\n",
        '/sys/fs/cgroup/cpuset.cpus.effective'    => "$cpu,$other\n",
        '/sys/fs/cgroup/db/cpuset.cpus.effective' => "$cpu\n",
        map {
            (
                "$nodes/node$_/meminfo"  => "Node $_ MemTotal: 8000000 kB\n",
                "$nodes/node$_/distance" => "10 10\n"
            )
        } 0,
        1
    );
    restart_on( { shared_buffers => '16MB' }, %machine, "$nodes/node0/meminfo.once" => '' );
    fake( '/proc/' . $node->pid . '/cgroup' => "0::/db\n" );
    like( $node->log_text, qr/node 0 is the only usable/, 'one failure at start does no harm' );

    # numa_rebalance() follows any change, before it returns.
    my $session = $node->background_psql('postgres');
    my $changes = sub (%files) {
        my $offset = -s $node->logfile;
        fake(%files);
        $session->query_safe('SELECT FROM numa_rebalance()');
        fake( map { $_ => $machine{$_} } keys %files );
        return join '', slurp_file( $node->logfile, $offset ) =~ /numa_placement: (.*changed.*)/g;
    };
    my $cpuset = '/sys/fs/cgroup/db/cpuset.cpus.effective';
    is( $changes->( "$nodes/$_.errno" => ENOENT ), '', "without $_, the old one stands" )
      for qw(online node0/meminfo node0/cpulist);
    is( $changes->( "$cpuset.errno" => EMFILE ),    '', '... and if the cpuset cannot be opened' );
    is( $changes->( "$cpuset.once"  => '' ),        '', '... or seems gone for a moment' );
    is( $changes->( "$nodes/node0/cpulist" => '' ), '', '... and if a file is empty' );
    is( $changes->( "$nodes/node0/meminfo" => 'Node 0 MemTotal: 0' ), '', '... or breaks off' );

    fake( "$nodes/online.errno" => EMFILE );
    $node->configure( 'numa_placement.enabled' => 'off' );
    $node->reload;
    ok(
        poll_until(
            'it is off', sub { $session->query_safe('SELECT'); $node->log_text =~ /switched off/ }
        ),
        'a setting is followed all the same'
    );
    fake( "$nodes/online.errno" => undef );
    $node->configure( 'numa_placement.enabled' => undef );
    $node->reload;
    poll_until( 'it is on',
        sub { $session->query_safe('SELECT'); $node->log_text =~ /switched on/ } );
    like(
        $changes->( "$cpuset.errno" => ENOENT ),
        qr/allowed CPUs changed/,
        'the control: a cpuset that is gone for good is a change'
    );
    $session->quit;
};

done_testing;
