# Lists as people type them, and wrong ones, in ALTER SYSTEM and at start.

use v5.36;
use NumaTest::Node;
use Test::More;

my $node  = new_node();
my $first = $node->safe_psql( 'postgres', 'SELECT min(node) FROM numa_nodes WHERE used' );

sub alter ( $name, $value ) {
    return $node->error("ALTER SYSTEM SET numa_placement.$name = '$value'");
}

sub status_with (%values) {
    $node->restart_with( map { ( "numa_placement.$_" => $values{$_} ) }
          qw(nodes weights recovery_nodes) );
    return $node->safe_psql( 'postgres',
        'SELECT state, reason_code, nodes, buffers FROM numa_placement_status' );
}

my %typed = (
    nodes          => [ ' 0, 2 - 3 ',     'AUTO',  ' All ',  '0,0',     '0,', '0 1' ],
    weights        => [ ' 0 : 3 , 1:1, ', 'Equal', 'MEMORY', '0:2,0:2', '0-1:2' ],
    recovery_nodes => [ '',               ' 0, 2 - 3 ' ],
);
for my $name ( sort keys %typed ) {
    is( alter( $name, $_ ), '', "$name takes '$_'" ) for @{ $typed{$name} };
}

for my $name ( sort keys %typed ) {
    my $good = $name eq 'weights' ? '1:1' : '1';
    for my $bad ( qw(3-1 -1 x 0: 99999999999), $name eq 'weights' ? '0:1.5' : '0:1' ) {
        like(
            alter( $name, "$good, $bad" ),
            qr/"numa_placement.$name": "\Q$bad\E" .*\nHINT/,
            "$name rejects $bad by name"
        );
    }
    like(
        alter( $name, "$good," x 2**19 ),
        qr/\A.{0,80}$name.* is longer than 16384 bytes/,
        "$name rejects a megabyte without repeating it"
    );
}
like( alter( $_, ' , ' ), qr/names no node/, "$_ rejects an empty list" ) for qw(nodes weights);
$node->safe_psql( 'postgres', 'ALTER SYSTEM RESET ALL' );

is( status_with( nodes => " $first - $first , $first, ", weights => " $first : 3 ," ),
    "active|ok|{$first}|striped", 'typed lists take effect at start' );
is(
    status_with( nodes => "$first,1023" ),
    "partial|unusable_nodes|{$first}|striped",
    'an unusable node is left out'
);
like( $node->log_text, qr/WARNING: .*unusable nodes 1023/, 'with a warning' );
is( status_with( nodes => '1023' ), 'failed|no_usable_node|{}|off', 'no usable node is a failure' );

for my $bad ( '3-1', 'x' x 2**20 ) {
    my $part = length $bad > 3 ? '...' : $bad;
    is( status_with( nodes => $bad ), 'failed|invalid_nodes|{}|off', "and so is \"$part\"" );
    like(
        $node->safe_psql( 'postgres', 'SELECT reason FROM numa_placement_status' ),
        qr/numa_placement.nodes "\Q$part\E"/,
        'the status names the bad part'
    );
    cmp_ok( length $node->log_text, '<', 4000, 'the log is not flooded' );
}
my $session = $node->background_psql('postgres');
$node->reload;
$node->wait_for_log(qr/received SIGHUP/);

# The postmaster accepts again only when it has signalled every child.
$node->safe_psql( 'postgres', 'SELECT' );
is( $session->query_safe('SELECT state FROM numa_placement_status'),
    'failed', 'a reload does not hide it' );
$session->quit;

is( status_with( nodes => $first, weights => '0:', recovery_nodes => 'x' ),
    "active|ok|{$first}|striped", 'the other lists fall back to their defaults' );
like( $node->log_text, qr/WARNING: .*weights": "0:"/, 'with a warning' );
done_testing;
