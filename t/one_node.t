# With one usable node the defaults do nothing and say so, and explicit settings
# are carried out. taskset makes any machine such a one.

use v5.36;
use NumaTest;
use Test::More;

my ($cpu)  = host->allowed_cpus($$);
my $server = host->server( prefix => "taskset -c $cpu" );
my ($node) = host->allowed_nodes( $server->pid );

sub status () {
    return $server->sql('SELECT state, reason_code, buffers FROM numa_placement_status');
}
sub log_lines () { return [ $server->log_text =~ /(\w+:  numa_placement.*)/g ] }

sub policies () {
    my @shared = grep { $_->{shared} } host->numa_maps( $server->pid );
    return [ grep { $_ ne 'default' } map { $_->{policy} } @shared ];
}

is( status(), 'inactive|single_node|off', 'the status says why nothing is placed' );
is_deeply(
    log_lines(),
    ["LOG:  numa_placement: not placing shared buffers: node $node is the only usable node"],
    'and so does one line in the log'
);
is_deeply( policies(), [], 'the kernel has no policy for the segment' );
is( scalar( grep { /numa_placement/ } values %{ $server->children } ), 0, 'no worker is started' );
is( $server->sql(<<~"SQL"), 't|t', 'the report shows the node, and no plan' );
    SELECT used_buffers > 0, planned_buffers IS NULL
    FROM numa_buffer_distribution(0) WHERE node = $node
    SQL

my %explicit = ( 'numa_placement.buffers' => 'striped' );
$server->restart( settings => \%explicit );
is( status(), 'active|ok|striped', 'an explicit value is carried out' );
is_deeply(
    log_lines(),
    ["LOG:  numa_placement: striped 128 MB of shared buffers over node $node"],
    'with one line in the log'
);
isnt( scalar @{ policies() }, 0, 'the kernel has a policy for the segment' );

$server->restart( settings => { 'numa_placement.enabled' => 'off' } );
is( status(), 'inactive|disabled|off', 'but not with enabled = off' );
is_deeply( policies(), [], 'which leaves the kernel without a policy' );

$server->restart(
    settings => { 'numa_placement.enabled' => 'on' },
    prefix   => host->refuse( 'EPERM', qw(mbind set_mempolicy get_mempolicy move_pages) )
      . " taskset -c $cpu"
);
is( status(), 'failed|call_refused|off', 'if the kernel refuses, the server starts and says so' );
is( scalar( grep { /^WARNING/ } @{ log_lines() } ), 1, 'with one warning' );
done_testing;
