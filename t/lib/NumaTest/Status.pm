package NumaTest::Status;

# A status in the lab that rests on the monitor's sample of the pool.

use v5.36;
use Exporter qw(import);
use NumaTest;

our @EXPORT_OK = qw(sampled_status);

# Has the monitor sample the pool, as it does after each reload. Returns the status,
# as a hash, once its reason matches.
sub sampled_status ( $server, $reason ) {
    return poll_until(
        "the status matches $reason",
        sub {
            my $status = $server->row('TABLE numa_placement_status');
            return $status if $status->{reason} =~ $reason;
            $server->sql('SELECT pg_reload_conf(), pg_sleep(0.2)');
            return;
        }
    );
}

1;
