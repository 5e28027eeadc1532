# Too few huge pages, in all, on a node or in a cgroup; and hints that mend it.

use v5.36;
use NumaTest;
use NumaTest::Memory qw(await_prefault buffer_nodes distribution feature fill_pool
  kernel_page_size tally total);
use NumaTest::Status qw(sampled_status);
use Reports          qw(advice);
use Test::More;

my @NODES   = ( 0 .. 3 );
my $BUFFERS = 16_384;

my $lab    = boot( nodes => scalar @NODES );
my $server = $lab->server( start => 0, settings => { shared_buffers => $BUFFERS, huge_pages => 'try' } );
my $needed = $server->run('postgres -C shared_memory_size_in_huge_pages -c log_min_messages=fatal');

sub status () { return $server->row('SELECT * FROM numa_huge_page_status()') }

sub fills_ok ($name) {
    fill_pool( $server, $BUFFERS / 128 );
    my $used = distribution( $server, 'used_buffers' );
    is( total($used), $BUFFERS, "$name: the whole pool can be filled" );
    return $used;
}

subtest 'too few pages in all' => sub {
    $lab->set_huge_pages( [ (2) x @NODES ] );
    $server->start;
    my $status = status();
    is( kernel_page_size($server), 4096, 'the server falls back' );
    is(
        "@$status{qw(requested in_use page_size reason_code pages_needed)}",
        "try f 4096 too_few_pages $needed",
        'and says so'
    );
    $lab->run( $status->{hint} );
    is( $lab->read_file('/proc/sys/vm/nr_hugepages'), $needed, 'the hint makes just enough' );
    is( status()->{reason_code}, 'restart_needed', 'a restart is all that is left to do' );

    await_prefault( $server->restart( settings => { 'numa_placement.prefault' => 'on' } ) );
    is( kernel_page_size($server), 2**21, 'the exact number is enough' );
    is( $server->sql('SELECT state FROM numa_placement_status'), 'active', 'for placement too' );
    equal_shares_ok( fills_ok('no page to spare'), \@NODES, 2, 'in equal shares' );
    is( total( $lab->free_huge_pages ), 0, 'every page was needed' );
};

subtest 'no pages on one node' => sub {
    $server->stop;
    $lab->set_huge_pages( [ 40, 0, 40, 40 ] );
    for my $weights (qw(equal auto)) {
        $server->restart( settings =>
              { 'numa_placement.prefault' => undef, 'numa_placement.weights' => $weights } );
        my $used  = fills_ok($weights);
        my $truth = tally( buffer_nodes( $server, $BUFFERS ) );
        shares_ok(
            $used, { map { $_ => share( $truth, $_ ) } 0, 2, 3 },
            0.5, "$weights: the report shows where it went"
        );
        is( $server->sql('SELECT state, reason_code FROM numa_placement_status'),
            'partial|huge_pool_short', "$weights: the status shows the shortfall" );
    }
    equal_shares_ok( distribution( $server, 'used_buffers' ), [ 0, 2, 3 ], 2, 'auto evens it out' );
    is(
        $server->sql('SELECT node, total_pages FROM numa_huge_page_pools WHERE missing_pages > 0'),
        '1|0', 'numa_huge_page_pools names the node'
    );

    is( advice($server)->{placement_incomplete}, undef, 'the advice gives the cause only once' );

    $lab->run( status()->{hint} );
    like( advice($server)->{placement_incomplete}{hint},
        qr/^Restart/, 'and then asks for a restart' );
    $server->restart;
    is( status()->{reason_code}, 'ok', 'the hint mends it' );
    equal_shares_ok( fills_ok('mended'), \@NODES, 2, 'in equal shares' );
};

subtest 'another program has the pages of two nodes' => sub {
    $server->stop;
    $lab->set_huge_pages( [ 22, 22, 60, 22 ] );
    $lab->run( 'mkdir huge && mount -t hugetlbfs none huge && '
          . 'exec numactl --membind=0,1 fallocate -l 88M huge/taken' );
    $server->start;
    is( share( fills_ok('taken'), 2, 3 ), 100, 'the pool lies on the others' );

    my $status = sampled_status( $server, qr/off plan/ );
    is( "@$status{qw(state reason_code)}", 'partial huge_pool_short', 'the monitor finds that' );
    like( $status->{reason}, qr/holds 0% .* nodes 0-1 lack 3\d huge pages/, 'and the shortfall' );
    is( $server->sql('SELECT array_agg(node) FROM numa_huge_page_pools WHERE missing_pages > 10'),
        '{0,1}', 'so does numa_huge_page_pools' );
    is( status()->{reason_code}, 'huge_pool_short', 'and numa_huge_page_status()' );

    $lab->run( status()->{hint} );
    $server->restart;
    equal_shares_ok( fills_ok('mended'), \@NODES, 2, 'its hint mends it' );
    $lab->run('exec rm huge/taken');
};

subtest 'pages that the kernel makes on demand' => sub {
    $server->stop;
    $lab->set_huge_pages( [ (0) x @NODES ] );
    $lab->write_file( '/proc/sys/vm/nr_overcommit_hugepages', 100 );
    $server->start;
    like(
        $server->sql('SELECT state, reason, hint FROM numa_placement_status'),
        qr/^partial.*nr_overcommit_hugepages.*numa_huge_page_status/,
        'the status names the cause'
    );
    note status()->{hint};
    $lab->run( status()->{hint} );
    $server->restart;
    is( $server->sql('SELECT state FROM numa_placement_status'), 'active', 'the hint mends it' );
    equal_shares_ok( fills_ok('reserved'), \@NODES, 2, 'in equal shares' );
    cmp_ok( $lab->read_file('/proc/sys/vm/nr_hugepages'), '<=', $needed + @NODES, 'without waste' );
    $lab->write_file( '/proc/sys/vm/nr_overcommit_hugepages', 0 );
};

subtest "a container runtime's limits" => sub {
    my $cgroup = $lab->cgroup( 'pod', map { ( "hugetlb.2MB.$_" => 2**26 ) } qw(max rsvd.max) );
    $server->restart( cgroup => $cgroup );
    my $status = status();
    like(
        "@$status{qw(in_use reason_code reason)}",
        qr{^f cgroup_limit .*\Q$cgroup\E/hugetlb.2MB.rsvd.max allows only 64 MB},
        'the server falls back, and the report names the file'
    );
    is( advice($server)->{cgroup_huge_page_limit}, undef, 'no crash is foretold' );
    $lab->run( $status->{hint} );
    $server->restart;
    is( "@{ status() }{qw(in_use reason_code)}", 't ok', 'the hint mends it' );

    $lab->cgroup( 'pod', 'hugetlb.2MB.rsvd.max' => 'max' );
    $lab->write_file( '/proc/sys/vm/nr_hugepages', $needed + 2 * @NODES );
    $lab->run("echo \$\$ > $cgroup/cgroup.procs; exec fallocate -l 2M huge/neighbour");
    is( status()->{reason_code}, 'cgroup_limit', 'what a neighbour takes counts against a limit' );
    $lab->run('exec rm huge/neighbour');
    fills_ok('without the neighbour');
};

subtest 'a cgroup limit' => sub {
    my $cgroup = $lab->cgroup( 'limited', 'hugetlb.2MB.max' => 2**26 );
    $server->restart( cgroup => $cgroup, settings => { 'numa_placement.prefault' => 'on' } );
    like(
        $server->log_text,
        qr{WARNING: .*\Q$cgroup\E/hugetlb.2MB.max allows only 64 MB},
        'a warning at start names it'
    );
    my $status = status();
    is( "@$status{qw(reason_code cgroup_limit)}", 'cgroup_limit ' . 2**26, 'so does the report' );
    is( feature( $server, 'prefault' ),           'failed|cgroup_limit',   'prefault declines' );
    is( $lab->read_file("$cgroup/hugetlb.2MB.events"), 'max 0', 'nothing has run into it' );

    $lab->run( $status->{hint} );
    fills_ok('after the hint');
    ok(
        poll_until(
            'the limit is seen',
            sub { feature( $server, 'huge_page_limit' ) =~ /^inactive/ }
        ),
        'the feature follows the limit'
    );
    like(
        advice($server)->{placement_incomplete}{finding},
        qr/not prefaulting/,
        'the advice says what is left'
    );
    await_prefault( $server->restart );
    unlike( $server->log_text, qr/WARNING/, 'and the next start has no warning' );
};

subtest 'a confined server with System V memory' => sub {
    $server->stop;
    $lab->set_huge_pages( [ (0) x @NODES ] );
    $server->start(
        cgroup   => undef,
        settings => {
            shared_memory_type        => 'sysv',
            'numa_placement.nodes'    => '2',
            'numa_placement.prefault' => undef
        }
    );
    is( status()->{reason_code}, 'wrong_memory_type', 'the memory type is the first obstacle' );
    $server->run( status()->{hint} );
    $server->restart;
    is( status()->{reason_code}, 'too_few_pages', 'the pool is the second' );
    $lab->run( status()->{hint} );
    $server->restart;
    is( kernel_page_size($server), 2**21, 'the two hints lead to huge pages' );
    is_deeply( fills_ok('confined'), { 2 => $BUFFERS }, "on the server's node" );
};

unlike( $server->whole_log, qr/terminated by signal/, 'no process got SIGBUS' );

done_testing;
