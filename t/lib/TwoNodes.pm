package TwoNodes;

# Servers on this machine that believe in two nodes (two_nodes.c), for the tests of resettling.

use v5.36;
use Exporter qw(import);
use NumaTest::Node;
use Test::More;

our @EXPORT_OK = qw(at_home feature node_on_two_nodes preload set_home settle);

# What to start a server under.
sub preload () { return 'env LD_PRELOAD=' . program( 'two_nodes', qw(-shared -fPIC) ) }

sub node_on_two_nodes (%settings) {
    plan skip_all => 'two nodes take two CPUs, and all of this machine'
      if kernel->read_file('/sys/devices/system/cpu/online') !~ /^0-([1-9]\d*)$/
      || $1 + 1 != ( () = kernel->allowed_cpus($$) );
    return new_node( prefix => preload(), settings => \%settings );
}

sub feature ( $node, $name = 'home_buffers' ) {
    return $node->kept_session->sql(
        "SELECT state, reason_code FROM numa_placement_features WHERE feature = '$name'");
}

# $owner is such as "DATABASE shop". Without nodes, its home is reset.
sub set_home ( $node, $owner, $nodes = undef ) {
    return $node->kept_session->sql( "ALTER $owner "
          . ( defined $nodes ? "SET numa_placement.home_nodes = '$nodes'" : 'RESET ALL' ) );
}

sub settle ($node) {
    return poll_until 'moving has stopped', sub { feature($node) !~ /in_progress/ };
}

# The percentage of the database's buffers that is on this node.
sub at_home ( $node, $database, $home ) {
    return $node->kept_session->sql(
            "SELECT coalesce(100.0 * sum(buffers) FILTER (WHERE node = $home) / sum(buffers), 0)"
          . " FROM numa_database_distribution(0) WHERE datname = '$database'" );
}

1;
