# 1,000 calls of each report leave a backend's memory and open files flat.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Reports qw(report_queries);
use Test::More;

my $CALLS = 1000;

# An explicit mode is carried out even on one node, so there is a plan to report.
my $node =
  new_node( settings => { shared_buffers => '1MB', 'numa_placement.buffers' => 'striped' } );

sub usage ($session) {
    my $pid = $session->query_safe('SELECT pg_backend_pid()');
    return {
        files    => scalar( () = slurp_dir("/proc/$pid/fd") ),
        mappings => scalar( () = slurp_file("/proc/$pid/maps") =~ /\n/g ),
        heap     => 1024 * ( kernel->process_status($pid)->{VmData} =~ /(\d+)/ )[0],
        contexts => $session->query_safe('SELECT sum(used_bytes) FROM pg_backend_memory_contexts'),
    };
}

# What grows when a statement is run again and again in one transaction. A leak
# of 16 bytes a call shows in the contexts, and one of 300 in the heap.
sub growth ($statement) {
    my %allowed = ( files => 0, mappings => 0, heap => 300 * $CALLS, contexts => 15 * $CALLS );

    # A new backend, since memory that an old one has freed would hide growth.
    my $session = $node->background_psql('postgres');
    $session->query_safe("PREPARE report AS $statement");
    $session->query_safe( 'BEGIN;' . 'EXECUTE report;' x 10 );
    usage($session);
    my $before = usage($session);
    $session->query_safe( 'EXECUTE report;' x $CALLS );
    my $after = usage($session);
    $session->quit;
    return {
        map  { $_ => $after->{$_} - $before->{$_} }
        grep { $after->{$_} - $before->{$_} > $allowed{$_} } keys %allowed
    };
}

is_deeply( growth("SELECT count(r) FROM ($_) r"), {}, $_ ) for report_queries($node);

my $control = growth(q{SELECT pg_notify('kept', repeat(random()::text, 100))});
ok( $control->{$_}, "the control, a statement that keeps memory, grows the $_" )
  for qw(contexts heap);

done_testing;
