# A fault shows in the features, the status, the advice and the log, each time with a
# code, the cause and a hint that an administrator can follow. Faults that take several
# nodes or reserved huge pages are in t/numa/.

use v5.36;
use NumaTest::Node;
use Errno          qw(EACCES EINVAL);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use List::Util     qw(any);
use Names          qw(findings reason_codes);
use PostgreSQL::Test::Utils;
use Test::More;

my $MB       = 2**20;
my %CODES    = map { $_ => 1 } reason_codes();
my %SEVERITY = findings();

# One node, on any machine.
my ($cpu) = kernel->allowed_cpus($$);
system_or_bail( qw(taskset -pc), $cpu, $$ );

my %BASE   = ( shared_buffers => '16MB', huge_pages => 'off' );
my $node   = new_node( settings => \%BASE );
my ($only) = kernel->allowed_nodes( $node->pid );

# What a hint may send the reader to.
my %EXISTS = map { $_ => 1 } 'numa_placement', split /\n/, $node->safe_psql( 'postgres', <<~'SQL' );
    SELECT name FROM pg_settings UNION SELECT proname FROM pg_proc UNION SELECT relname FROM pg_class
    SQL

# A command under which t/lib/$shim.c is loaded, and finds these files.
sub shim ( $shim, %files ) {
    my %variable =
      ( fail_call => 'FAULTS', fake_cgroup => 'FAKE_CGROUP', fake_kernel => 'FAKE_KERNEL' );
    my $root = PostgreSQL::Test::Utils::tempdir();
    for my $path ( keys %files ) {
        make_path( dirname("$root$path") );
        append_to_file( "$root$path", $files{$path} );
    }
    return ( 'env', 'LD_PRELOAD=' . program( $shim, qw(-shared -fPIC) ), "$variable{$shim}=$root" );
}

sub cgroup (%mb) {
    return shim(
        'fake_cgroup',
        '/proc/self/cgroup' => "0::/db\n",
        map { ( "/sys/fs/cgroup/db/memory.$_" => $mb{$_} * $MB . "\n" ) } keys %mb
    );
}

# Restart with these settings and no others. Ours are named without their prefix.
sub restart ( $settings, @command ) {
    state %previous;
    my %now = map { ( $EXISTS{$_} ? $_ : "numa_placement.$_" ) => $settings->{$_} } keys %$settings;
    $node->stop;
    $node->configure( ( map { $_ => undef } keys %previous ), %BASE, %now );
    %previous = %now;
    return @command ? $node->start_under(@command) : $node->start;
}

sub amiss () {
    return $node->rows(q{SELECT * FROM numa_placement_features WHERE state IN ('partial', 'failed')});
}

# Each of our warnings, as [message, hint]. One from a client's backend has the level LOG.
sub warnings () {
    my @entries = $node->log_text =~ /((?:WARNING|LOG):  numa_placement: .*\n(?:.*(?:DETAIL|HINT):  .*\n)*)/g;
    return map { [ /numa_placement: (.*)/, /\bHINT:  (.*)/ ] } grep { /\AWARNING|\bHINT:/ } @entries;
}

# Without /proc the view cannot sample the pool. Its error must then do for a finding.
sub advice ($may_fail) {
    my $query = 'TABLE numa_placement_advice';
    my $error = $may_fail && $node->error($query) or return $node->rows($query);
    my %row   = ( name => 'placement_incomplete', severity => 'warning' );
    @row{qw(finding hint)} = ( $error =~ /^ERROR:  (.*)/m, $error =~ /^HINT:  (.*)/m );
    return \%row;
}

# What makes a cause and its hint useless, whatever the fault.
sub flaws ( $cause, $hint ) {
    return 'no cause' if ( $cause // '' ) !~ /\w+ \S/;
    return "no hint for: $cause" if ( $hint // '' ) !~ /\w+ \S/;
    return (
        $hint eq $cause                 ? "the hint repeats the cause: $cause"  : (),
        $hint =~ /\ASee [^.]*\blog\.\z/ ? "the hint only names the log: $cause" : (),
        ( map { "a gap in: $_" } grep { /\(null\)|%[a-z]|: Success|[ ,:]\z/ } $cause, $hint ),
        map { "there is no $_" } grep { !$EXISTS{$_} } "$cause $hint" =~ /\b(numa_\w+(?:\.\w+)?)/g
    );
}

sub all_usable ( $what, @pairs ) {
    return fail("$what: there is nothing") if !@pairs;
    return is( join( "\n", map { flaws( $_->[0], $_->[1] ) } @pairs ), '', "$what: all is of use" );
}

sub tells ( $what, $cause, $remedy, @pairs ) {
    my @matching = grep { $_->[0] =~ $cause && ( $_->[1] // '' ) =~ $remedy } @pairs;
    ok( scalar @matching, "$what has $cause, and the remedy $remedy" ) or diag explain \@pairs;
    return scalar @matching;
}

# Each fault is [feature, "state code", pattern of the cause, pattern of the remedy].
# "status" is the state of the whole, if not partial. "finding" is [name, cause, remedy],
# where the advice has a finding of its own for the faults.
sub reports ( $name, $faults, %options ) {
    return subtest $name => sub {
        my %feature;
        my $all_shown = sub {
            %feature = map { $_->{feature} => $_ } amiss();
            return !any { !$feature{ $_->[0] } } @$faults;
        };
        ok( eval { poll_until( 'the faults show', $all_shown, 20 ) }, 'the faults occur' )
          or return diag explain [ $node->rows('TABLE numa_placement_features') ];

        # A state is published just before it is logged.
        my @log;
        my $all_logged = sub {
            @log = warnings();
            return !any { my $cause = $_->[2]; !any { $_->[0] =~ $cause } @log } @$faults;
        };
        ok( eval { poll_until( 'they are logged', $all_logged, 20 ) }, 'and are logged' );

        my @features = values %feature;
        my $status   = $node->row('TABLE numa_placement_status');
        my @advice   = advice( $options{without_proc} );
        my ( $finding, @finding_says ) = @{ $options{finding} // ['placement_incomplete'] };
        my @found = map { [ @$_{qw(finding hint)} ] } grep { $_->{name} eq $finding } @advice;

        for my $fault (@$faults) {
            my ( $id, $state, @says ) = @$fault;
            is( "@{ $feature{$id} }{qw(state reason_code)}", $state, "$id is $state" );
            tells( $id, @says, [ @{ $feature{$id} }{qw(reason hint)} ] );
            like( $status->{reason}, $says[0], 'the status has the cause' );
            tells( $finding, @finding_says ? @finding_says : @says, @found );
            cmp_ok( tells( 'the log', @says, @log ), '<', 2, 'only once' );
        }

        is( $status->{state}, $options{status} // 'partial', 'the state of the whole' );
        my $summary = sub ($row) { join '|', map { $_ // '' } @$row{qw(reason_code hint)} };
        ok( ( any { $summary->($_) eq $summary->($status) } @features ),
            'its code and hint are those of a feature that is amiss' );
        is( join( ' ', grep { !$CODES{$_} || $_ eq 'ok' } map { $_->{reason_code} // '' } @features ),
            '', 'each feature that is amiss has a code for a fault' );
        is_deeply(
            [ map { $_->{severity} } @advice ],
            [ map { $SEVERITY{ $_->{name} } } @advice ],
            'each finding has its severity'
        );
        all_usable( 'features and status', map { [ @$_{qw(reason hint)} ] } @features, $status );
        all_usable( 'advice',              map { [ @$_{qw(finding hint)} ] } @advice );
        all_usable( 'log',                 @log );
    };
}

restart( { buffers => 'striped' } );
is( $node->row('TABLE numa_placement_status')->{state}, 'active', 'the control: placement works' );
is_deeply( [ amiss(), warnings() ], [], 'and neither a feature nor the log has a fault' );

restart( { nodes => '3-1' } );
reports(
    'a malformed list',
    [ [ nodes => 'failed invalid_nodes', qr/3-1/, qr/numa_nodes|numa_placement\.nodes/ ] ],
    status => 'failed'
);

restart( { nodes => 1023 } );
reports(
    'a list without a usable node',
    [ [ nodes => 'failed no_usable_node', qr/1023/, qr/numa_nodes/ ] ],
    status => 'failed'
);

restart(
    {
        nodes            => "$only,1023",
        weights          => "$only:1,1022:1",
        recovery_nodes   => 1021,
        background_nodes => "$only,1020"
    }
);
reports(
    'lists with nodes that do not exist',
    [
        [ nodes            => 'partial unusable_nodes',   qr/1023/, qr/numa_nodes/ ],
        [ weights          => 'partial unusable_weights', qr/1022/, qr/weights/ ],
        [ recovery_nodes   => 'failed unusable_nodes',    qr/1021/, qr/numa_nodes|recovery_nodes/ ],
        [ background_nodes => 'partial unusable_nodes',   qr/1020/, qr/numa_nodes|background_nodes/ ],
    ]
);

restart(
    {
        nodes                     => $only,
        weights                   => "$only:0",
        parallel_memory           => 'interleave',
        min_dynamic_shared_memory => '1MB'
    }
);
$node->safe_psql( 'postgres', q{ALTER DATABASE postgres SET numa_placement.home_nodes = '1019'} );
reports(
    'settings that cannot be carried out',
    [
        [ weights => 'partial no_weight', qr/weight/, qr/weights/ ],
        [ parallel_memory => 'partial preallocated', qr/hash/, qr/min_dynamic_shared_memory/ ],
        [ home_nodes => 'failed unusable_nodes', qr/1019/, qr/ALTER DATABASE/ ],
    ]
);
$node->safe_psql( 'postgres', 'ALTER DATABASE postgres RESET ALL' );

restart( { home_nodes => '1018' } );
reports( 'a home for the whole server',
    [ [ home_nodes => 'failed unusable_nodes', qr/1018/, qr/server's configuration/ ] ] );

restart( { buffers => 'striped', enabled => 'off' } );
$node->configure( 'numa_placement.enabled' => 'on' );
$node->reload;
reports( 'switching on by reload', [ [ buffers => 'partial restart_needed', qr/start/, qr/restart/i ] ] );

restart( { prefault => 'on', max_worker_processes => 0 } );
reports( 'no worker slot',
    [ [ prefault => 'failed no_worker_slot', qr/slot/, qr/max_worker_processes/ ] ] );

for my $case (
    [ EPERM  => mbind             => buffers        => 'striped', 'failed' ],
    [ ENOSYS => set_mempolicy     => process_memory => 'local',   'partial' ],
    [ EPERM  => sched_setaffinity => pin_workers    => 'on',      'partial' ],
    [ EPERM  => madvise           => prefault       => 'on',      'partial' ],
  )
{
    my ( $error, $call, $setting, $value, $status ) = @$case;
    my @says = ( qr/\b$call\b/, qr/SystemCallFilter=$call$/ );
    restart( { $setting => $value }, refuse( $error, $call ) );
    reports(
        "$call() is refused",
        [ [ $setting => 'failed call_refused', @says ] ],
        status  => $status,
        finding => [ refused_calls => @says ]
    );
}

# This error shows that a call gets through, so it does not count as a refusal.
restart( { buffers => 'interleave' }, shim( 'fail_call', '/order' => '1 mbind 0 ' . EINVAL ) );
reports(
    'the kernel rejects the policy',
    [ [ buffers => 'failed policy_failed', qr/Invalid argument/, qr/cpuset/ ] ],
    status => 'failed'
);

restart( { prefault => 'on' }, cgroup( max => 20 ) );
reports(
    'a cgroup that cannot hold the segment',
    [ [ prefault => 'failed cgroup_limit', qr{db/memory\.max.* 20 MB}, qr/limit/ ] ],
    finding => [ cgroup_memory_limit => qr/20 MB/, qr{echo \d+ > .*db/memory\.max} ]
);

restart( { prefault => 'on' }, cgroup( max => 500, current => 450 ) );
reports( 'a cgroup that is nearly full',
    [ [ prefault => 'partial prefault_failed', qr{db/memory\.max}, qr/room|limit/ ] ] );

restart( { buffers => 'striped' }, shim( 'fake_kernel', '/proc/self/smaps.errno' => EACCES ) );
reports(
    '/proc cannot be read',
    [ [ buffers => 'failed no_procfs', qr{/proc/self/smaps}, qr{/proc} ] ],
    status       => 'failed',
    without_proc => 1
);

my $THP = '/sys/kernel/mm/transparent_hugepage';
restart( { transparent_huge_pages => 'on', shared_memory_type => 'sysv' } );
reports( 'System V memory',
    [ [ transparent_huge_pages => 'failed wrong_memory_type', qr/huge pages/, qr/mmap/ ] ] );

SKIP: {
    restart( { transparent_huge_pages => 'on' } );
    skip 'this machine cannot make transparent huge pages, or needs none', 3
      if $node->safe_psql( 'postgres',
        q{SELECT state FROM numa_placement_features WHERE feature = 'transparent_huge_pages'} ) ne
      'active';

    restart( { transparent_huge_pages => 'on', shared_buffers => '256kB' } );
    reports( 'a pool smaller than a huge page',
        [ [ transparent_huge_pages => 'failed pool_too_small', qr/huge page/, qr/shared_buffers/ ] ] );

    restart( { transparent_huge_pages => 'on' },
        shim( 'fake_kernel', "$THP/shmem_enabled" => "always advise never [deny] force\n" ) );
    reports( 'the kernel denies transparent huge pages',
        [ [ transparent_huge_pages => 'failed transparent_denied', qr/deny/, qr/shmem_enabled/ ] ] );

    restart(
        { transparent_huge_pages => 'on' },
        shim(
            'fake_kernel',
            '/proc/version' => "Linux version 6.13.5 (cc) #1 SMP\n",
            '/proc/meminfo' => slurp_file('/proc/meminfo') =~ s/^SwapTotal: *\K\d+/1024/mr
        )
    );
    reports( 'the kernel could corrupt them',
        [ [ transparent_huge_pages => 'failed kernel_unsafe', qr/swap/, qr/upgrade/i ] ] );
}

done_testing;
