# Lists as people type them, and wrong ones, in ALTER SYSTEM and at start.

use v5.36;
use NumaTest;
use Test::More;

my $server = host->server;
my $node   = $server->sql('SELECT min(node) FROM numa_nodes WHERE used');

sub alter ( $name, $value ) {
    return $server->error("ALTER SYSTEM SET numa_placement.$name = '$value'");
}

sub status_with (%values) {
    $server->restart( settings =>
          { map { ( "numa_placement.$_" => $values{$_} ) } qw(nodes weights recovery_nodes) } );
    return $server->sql('SELECT state, reason_code, nodes, buffers FROM numa_placement_status');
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
$server->sql('ALTER SYSTEM RESET ALL');

is( status_with( nodes => " $node - $node , $node, ", weights => " $node : 3 ," ),
    "active|ok|{$node}|striped", 'typed lists take effect at start' );
is(
    status_with( nodes => "$node,1023" ),
    "partial|unusable_nodes|{$node}|striped",
    'an unusable node is left out'
);
like( $server->log_text, qr/WARNING: .*unusable nodes 1023/, 'with a warning' );
is( status_with( nodes => '1023' ), 'failed|no_usable_node|{}|off', 'no usable node is a failure' );

for my $bad ( '3-1', 'x' x 2**20 ) {
    my $part = length $bad > 3 ? '...' : $bad;
    is( status_with( nodes => $bad ), 'failed|invalid_nodes|{}|off', "and so is \"$part\"" );
    like(
        $server->sql('SELECT reason FROM numa_placement_status'),
        qr/numa_placement.nodes "\Q$part\E"/,
        'the status names the bad part'
    );
    cmp_ok( length $server->log_text, '<', 4000, 'the log is not flooded' );
}
$server->reload;
is( $server->sql('SELECT state FROM numa_placement_status'), 'failed',
    'a reload does not hide it' );

is( status_with( nodes => $node, weights => '0:', recovery_nodes => 'x' ),
    "active|ok|{$node}|striped", 'the other lists fall back to their defaults' );
like( $server->log_text, qr/WARNING: .*weights": "0:"/, 'with a warning' );
done_testing;
