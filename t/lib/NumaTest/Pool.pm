package NumaTest::Pool;

# Filling a server's pool from one backend, and asking the kernel where that went.

use v5.36;
use Exporter qw(import);
use NumaTest;

our @EXPORT_OK = qw(fill_pool kernel_pages status warnings);

# Reads pgbench's accounts in a session of their own, which is returned.
sub fill_pool ($server) {
    my $session = $server->session;
    $session->sql( 'CREATE EXTENSION IF NOT EXISTS pg_prewarm; '
          . q{SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')} );
    return $session;
}

# {node => pages} of the segment that a new backend maps as it reads the accounts.
sub kernel_pages ($server) {
    my $session = fill_pool($server);
    $session->sql( 'SET max_parallel_workers_per_gather = 0; '
          . q{SELECT count(filler) FROM pgbench_accounts} );
    return $server->machine->segment_pages( $session->pid );
}

sub status ($server) { return $server->sql('SELECT state, reason_code FROM numa_placement_status') }

sub warnings ($server) { return $server->log_text =~ /WARNING:  (.*)/g }

1;
