package Reports;

# What the tests of the reports share.

use v5.36;
use Carp            qw(croak);
use Exporter        qw(import);
use List::Util      qw(max sum0);
use NumaTest::Build qw(pg_version);
use NumaTest::Util  qw(poll_until);
use Test::More      ();

our @EXPORT_OK = qw(advice follow_steps hint_steps hollow_table mends own_reads report_queries summary);

# A query for each view, and for each function that only reads. They come from
# the catalog, so that no report can be left out.
sub report_queries ( $server, $max_samples = 64 ) {
    my %value = (
        max_samples => $max_samples,
        pid         => 'pg_catalog.pg_backend_pid()',
        relation    => q{'pg_catalog.pg_class'},
        toast       => 'true',
    );
    my @reports = $server->rows(<<~'SQL');
        SELECT format('%s.%s', coalesce(relnamespace, pronamespace)::regnamespace,
                      coalesce(relname, proname)) AS name,
               array_to_string(proargnames[:pronargs], ' ') AS arguments
        FROM pg_depend
        JOIN pg_extension e ON refobjid = e.oid AND deptype = 'e'
        LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
        LEFT JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
        WHERE extname = 'numa_placement' AND coalesce(relname, proname)
            NOT IN ('numa_rebalance', 'numa_placement_stats_reset')
        ORDER BY 1, 2
        SQL
    my %is_view = map { $_->{name} => 1 } grep { !defined $_->{arguments} } @reports;
    die 'the catalog shows no reports' if !%is_view;
    my @views     = sort keys %is_view;
    my @functions = map { "$_->{name}(" . join( ', ', @value{ split ' ', $_->{arguments} } ) . ')' }
      grep { !$is_view{ $_->{name} } } @reports;
    return map { "SELECT * FROM $_" } @views, @functions;
}

# Settings under which a backend fills its buffers itself, and no I/O worker does.
sub own_reads () { return pg_version() >= 18 ? ( io_method => 'sync' ) : () }

# The findings, by name.
sub advice ($server) {
    return { map { $_->{name} => $_ } $server->rows('TABLE numa_placement_advice') };
}

# Each topic of the summary, as "state: summary" on one line; of the next steps, the last.
# "hints" has all hints. Dies if psql would need more than 100 columns.
sub summary ($server) {
    my @rows  = $server->rows('TABLE numa_placement_summary');
    my $width = 11 + sum0 map {
        my $column = $_;
        max map { length } $column, map { split /\n/, $_->{$column} // '' } @rows
    } qw(topic state summary hint);
    croak 'the summary has ' . @rows . " rows of $width columns" if $width > 100 || @rows > 12;
    return {
        hints => join( "\n", map { $_->{hint} // () } @rows ),
        map { $_->{topic} => "$_->{state}: $_->{summary}" =~ tr/\n/ /r } @rows
    };
}

# The test that each finding must have: it is shown, someone follows its hint, and then
# the gain has come and the finding is gone.
#
#   on => $server, by => sub ($hint) {...}, gain => 'what it is', seen => sub {...}
#
# "seen" must be false at first.
sub mends ( $name, $fact, %test ) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $advice = advice( $test{on} );
    my $found  = $advice->{$name} // croak "there is no $name, but only: ", join ' ', keys %$advice;
    Test::More::note("$found->{finding}\n$found->{hint}");
    Test::More::like( $found->{finding}, $fact, "$name is found" );
    Test::More::isnt( summary( $test{on} )->{hints}, '', '... and the summary has a next step' );
    Test::More::ok( !$test{seen}->(), "... and it is not yet true that $test{gain}" );
    $test{by}->( $found->{hint} );
    Test::More::ok( poll_until( $test{gain}, $test{seen} ), "after its hint, $test{gain}" );
    Test::More::is( advice( $test{on} )->{$name}{finding}, undef, '... and it is gone' );
    return;
}

# The numbered steps of a hint, each as [instruction, lines to type].
sub hint_steps ($hint) {
    return map { [ /\A(.*)/, join '', /^   (.*\n)/mg ] } grep { length } split /^\d+\. /m, "$hint\n";
}

# Takes those of a hint's steps that need no root, on a server of this machine.
sub follow_steps ( $node, $hint ) {
    for ( hint_steps($hint) ) {
        my ( $instruction, $lines ) = @$_;
        $node->safe_psql( 'postgres', $lines ) if $instruction =~ /^Run in psql/;
        $node->restart_with                    if $instruction =~ /^Restart/;
    }
    return;
}

# Make an empty table's file a hole of this size. It reads as empty pages, which
# fill buffers like any others, and cost neither time to write nor memory to keep.
sub hollow_table ( $server, $table, $mb ) {
    my $file = $server->dir . '/' . $server->sql("SELECT pg_relation_filepath('$table')");
    $server->machine->run("exec truncate -s ${mb}M $file");
    return;
}

1;
