# A job is a hash of the options and of what follows from them, so that it can be sent
# to the lab. Each command is a subclass, with these methods:
#
#   options    pairs of a specification for Getopt::Long and a default
#   plan       checks the options, and sets "keys" (the columns that tell one case from
#              another), "configs", "rounds", "settings", and "lab" to run there
#   measure    runs on the machine that is measured. Modules load slowly in the lab, and
#              the meter counts our misses too, so the library uses few and small ones
#   conclude   may add to the report
package Bench::Job;

use v5.36;
use Bench::Machine qw(huge_page_mb write_file);
use Bench::Meter;
use Bench::Process qw(capture);
use Bench::Server;

# The servers that are compared: two without the extension, and the settings of the others.
my %BASELINES = ( stock => {}, numactl => { wrapper => [qw(numactl --interleave=all)] } );
my %VARIANTS  = (
    defaults     => q{},
    pin_backends => 'pin_backends=auto',
    striped      => 'buffers=striped pgproc=striped',
    interleave   => 'buffers=interleave pgproc=interleave'
);
my %HUGE_PAGES = ( small => 'off', huge => 'on', transparent => 'try' );

# Less than this is written out too quickly to matter.
my $SYNC_BYTES = 2**27;

sub with ( $job, %changes ) { return bless { %{$job}, %changes }, ref $job }

# Returns the members of an option's comma-separated list, in the order of @known.
sub choose ( $job, $name, $default, @known ) {
    my $list   = $job->{$name} // $default // return @known;
    my %chosen = map  { $_ => 1 } split /\s*,\s*/, $list;
    my @result = grep { delete $chosen{$_} } @known;
    my ($bad)  = sort keys %chosen;
    return @result if @result && !defined $bad;
    die qq{--$name: "@{[ $bad // $list ]}" is not one of } . join( ', ', @known ) . "\n";
}

# The first of @known is the default.
sub choose_one ( $job, $name, @known ) {
    my ( $chosen, @more ) = $job->choose( $name, $known[0], @known );
    return @more ? die "--$name wants one of @{[ join ', ', @known ]}\n" : $chosen;
}

sub with_extension ($text) {
    my ( $name, $words ) = $text =~ /^([\w+-]+):(.*)$/s
      or die qq{--add wants 'NAME: SETTING=VALUE ...', not "$text"\n};
    my %settings = ( shared_preload_libraries => 'numa_placement' );
    for my $word ( split q{ }, $words ) {
        my ( $server, $key, $value ) = $word =~ /^(pg[.])?([\w.]+)=(.*)$/
          or die qq{configuration $name: "$word" is not SETTING=VALUE\n};
        $settings{ $server || $key =~ /[.]/ ? $key : "numa_placement.$key" } = $value;
    }
    return { name => $name, extension => 1, settings => \%settings };
}

sub is_builtin ($name) { return $BASELINES{$name} || defined $VARIANTS{$name} }

# Replaces the option "configs" with the configurations. %own are further variants.
sub choose_configs ( $job, $default, %own ) {
    my %variants = ( %VARIANTS, %own );
    my $known    = join ', ', sort keys %BASELINES, keys %variants;
    my @named    = map {
            $BASELINES{$_}        ? { name => $_, %{ $BASELINES{$_} } }
          : defined $variants{$_} ? with_extension("$_: $variants{$_}")
          : die qq{unknown configuration "$_"; choose from $known\n}
    } split /\s*,\s*/, $job->{configs} // $default;
    my @added = map { with_extension($_) } @{ $job->{add} // [] };
    my %seen;
    is_builtin( $_->{name} ) and die qq{--add: the name "$_->{name}" is taken\n} for @added;
    $seen{ $_->{name} }++ and die qq{configuration "$_->{name}" is given twice\n}
      for @named, @added;
    $job->{configs} = [ @named, @added ];
    return %seen ? @{ $job->{configs} } : die "no configuration is chosen\n";
}

sub execute ($job) {
    Bench::Meter::pause() if $job->{lab} && $job->{lab}{METER};
    $job->fresh_cluster;
    return $job->measure;
}

sub conclude ( $, @ ) { return }

sub fresh_cluster ( $job, $home = $job->{home} ) {
    Bench::Server::make_home($home);
    capture( qw(rm -rf), "$home/data" );
    capture( qw(tar --record-size=1M -xf), $job->{archive}, '-C', $home );

    # Else the kernel would write the copy out while something is timed.
    capture( qw(sync --file-system), $home ) if !$job->{lab} && -s $job->{archive} > $SYNC_BYTES;
    return;
}

# The measuring loop: in every round, $measure gets each subject with each side, which is a
# configuration or a server. Each round starts one side later, so that none is always first.
# A subject that is a hash names its own sides.
sub take_turns ( $job, $subjects, $sides, $measure ) {
    for my $round ( @{ $job->{round_numbers} } ) {
        local $job->{round} = $round;
        for my $subject ( @{$subjects} ) {
            my @sides = @{ ref $subject ? $subject->{sides} : $sides };
            $measure->( $subject, $sides[ ( $_ + $round - 1 ) % @sides ] ) for 0 .. $#sides;
        }
    }
    return;
}

# Only the lab's own kernel is ever changed.
sub prepare_kernel ( $job, $reserved_mb ) {
    return if !$job->{lab};
    write_file( '/proc/sys/vm/nr_hugepages',       int( $reserved_mb / huge_page_mb() ) );
    write_file( '/proc/sys/kernel/numa_balancing', $job->{balancing} eq 'on' ? 1 : 0 );
    return;
}

sub gets_transparent_pages ( $job, $config ) {
    return $job->{pages} eq 'transparent' && $config->{extension};
}

# Starts a server with the job's pool, pages and settings. Those that follow win.
sub start_server ( $job, $config, %settings ) {
    my $insist = $job->{insist_on_pages} && $job->gets_transparent_pages($config);
    return Bench::Server->start(
        $job, $config,
        shared_buffers => "$job->{pool}MB",
        huge_pages     => $HUGE_PAGES{ $job->{pages} },
        $insist ? ( 'numa_placement.transparent_huge_pages' => 'on' ) : (),
        %{ $job->{settings} }, %settings
    );
}

sub sql_file       ( $job, $name ) { return "$job->{top}/bench/sql/$name.sql" }
sub pgbench_script ( $job, $name ) { return ( '-s', $job->{scale}, '-f', $job->sql_file($name) ) }

1;
