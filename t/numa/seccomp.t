# Whatever a seccomp filter refuses, and however, the server starts and serves.
use v5.36;
use List::Util qw(uniq);
use NumaTest;
use NumaTest::Parallel qw(parallel_settings);
use NumaTest::Pool     qw(kernel_pages status warnings);
use Test::More;

my $lab    = boot( nodes => 4, cpus => 2, mb => 512 );
my @POLICY = qw(get_mempolicy set_mempolicy mbind move_pages);
my $server = $lab->server(
    scale    => 1,
    prefix   => $lab->refuse( 'EPERM', @POLICY ),
    settings => { parallel_settings() }
);
my $work = NumaTest::Parallel->new($server);

sub under ( $action, @calls ) {
    $server->restart( prefix => $lab->refuse( $action, @calls ) );
    return;
}

sub group_nodes () { return $work->nodes_of_run( $work->session( 1, pin_workers => 'on' ), 1 ) }

sub serves_ok ($name) {
    my $session = $work->session( 1, pin_backends => 'on', parallel_memory => 'interleave' );
    is $session->error(<<~'SQL'), '', "$name: queries and all reports run";
        SELECT count(*) FROM held a JOIN held b USING (i);
        TABLE numa_backends; TABLE numa_nodes; TABLE numa_kernel_status;
        SELECT numa_buffer_distribution(256), numa_relation_distribution('held'),
            numa_shmem_distribution(64), numa_pgproc_distribution(), numa_huge_page_status(),
            numa_backend_memory(pg_backend_pid()), numa_rebalance()
        SQL
    unlike $server->log_text, qr/terminated by signal/, '... and no process died';
    return;
}

sub verdict () { return status($server) . ' ' . ( () = warnings($server) ) }

# Docker's default. first_touch.t shows where the pool goes.
is verdict(), 'active|ok 0', 'EPERM: the pool is placed by first touch, with no warning';
like group_nodes(), qr/^\d$/, '... and workers are still pinned';
my @pinned = map { $work->session( 0, pin_backends => 'on' ) } 1 .. 4;
my $places = join ' ', uniq map { join ',', $lab->allowed_nodes( $_->pid ) } @pinned;
like $places, qr/^\d(?: \d)+$/, '... as are backends, and not all to the node that has PGPROC';
$_->disconnect for @pinned;
serves_ok 'EPERM';

under 'ENOSYS', @POLICY;
is verdict(), 'active|ok 0', 'ENOSYS: the same';

under 'EPERM', @POLICY, qw(sched_setaffinity mremap);
is verdict(), 'failed|call_refused 1', 'nor masks or aliases: nothing is placed, with one warning';
like $server->log_text, qr/Operation not permitted\n.*HINT: .*SYS_NICE/, '... and the remedy';
is $server->sql('SELECT count(node), count(*) FROM numa_buffer_distribution()'), '0|1',
  '... and the node of the buffers is NULL';

# Docker with SYS_NICE, and Podman.
under 'EPERM', qw(move_pages mincore);
equal_shares_ok kernel_pages($server), [ 0 .. 3 ], 4, 'no move_pages or mincore: placed';
is status($server), 'active|ok', '... and active';
like $server->sql('SELECT reason FROM numa_placement_status'),
  qr/^striped .* descriptors stay interleaved, since move_pages\(\) is refused/,
  '... with a reason that says what stays as it was born';
like $server->sql(q{SELECT reason FROM numa_placement_features WHERE feature = 'pgproc'}),
  qr/^interleaved .* move_pages/, '... as PGPROC does';
is scalar( () = warnings($server) ), 0, '... and no warning';
is $server->sql(<<~'SQL'), '4|0|0',     '... with used buffers located, and resident ones NULL';
    SELECT count(used_buffers), sum(misplaced_buffers), count(resident_buffers)
    FROM numa_buffer_distribution(0)
    SQL
like $server->sql(q{SELECT reason FROM numa_placement_features WHERE feature = 'page_reports'}),
  qr/mincore/, '... for a reason that is given';
equal_shares_ok $server->pairs('SELECT node, slots FROM numa_pgproc_distribution()'), [ 0 .. 3 ],
  5, '... and PGPROC is spread';
serves_ok 'no move_pages or mincore';

under 'EPERM', 'get_mempolicy';
is $server->sql('SELECT count(node), sum(misplaced_buffers) FROM numa_buffer_distribution(0)'),
  '4|0', 'no get_mempolicy: reports ask with move_pages';

under 'KILL', qw(mremap);
is status($server), 'partial|call_refused', 'no mremap: the status says so';
equal_shares_ok kernel_pages($server), [ 0 .. 3 ], 4, '... and the pool is interleaved instead';

under 'EPERM', 'sched_setaffinity';
is group_nodes(), '0,1,2,3', 'no sched_setaffinity: the group runs free';
is $server->sql('SELECT sum(failures), sum(workers_pinned) FROM numa_placement_stats'), '1|0',
  '... which is counted';

# systemd without SystemCallErrorNumber.
$server->reload(
    'numa_placement.prefault'       => 'on',
    'numa_placement.process_memory' => 'interleave',
    'numa_placement.nodes'          => '0-2',
    'numa_placement.recovery_nodes' => '1'
);
my @OTHERS = qw(mincore madvise mlock getcpu sched_getaffinity sched_setaffinity);
for my $calls ( [ @POLICY, @OTHERS ], ['set_mempolicy'],
    [ 'move_pages', grep { !/getaff/ } @OTHERS ] )
{
    under 'KILL', @$calls;
    serves_ok "killed by @$calls";
    like status($server), qr/^(?:partial|failed)\|call_refused$/, '... and the status says so';
}
is $server->run( 'find ' . $server->dir . q{ -maxdepth 1 -name 'core*'} ), '',
  'no core file is left';

done_testing;
