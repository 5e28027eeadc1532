# The manual's reference tables have an entry for everything that the extension has, and
# for nothing else. The names in its prose exist, its links hold, and its examples work.

use v5.36;
use File::Glob qw(bsd_glob);
use List::Util qw(any mesh uniq);
use NumaTest::Node;
use Names qw(alerts findings metrics reason_codes);
use PostgreSQL::Test::Utils;
use Test::More;

my $top   = checkout();
my @PAGES = ( 'README.md', 'CHANGELOG.md', map { s{.*/}{docs/}r } bsd_glob("$top/docs/*.md") );

sub page ($page) { return slurp_file("$top/$page") }

# The words that stand alone between backticks.
sub quoted ($text) { return ( $text // '' ) =~ /`(\w+)`/g }

sub cells ($line) { return map { s/^ +| +$//gr } $line =~ /\|((?:\\.|[^|\\])*)(?=\|)/g }

# The rows of the text's tables that have this heading, each as a hash by heading.
sub rows_under ( $heading, $text ) {
    my @rows;
    for my $table ( $text =~ /((?:^\|.*\n)+)/mg ) {
        my ( $headings, undef, @lines ) = map { [ cells($_) ] } split /\n/, $table;
        push @rows, map { +{ mesh $headings, $_ } } @lines if any { $_ eq $heading } @$headings;
    }
    return @rows;
}

# The same rows, by each name in that column.
sub entries ( $heading, $text ) {
    my %entries;
    for my $row ( rows_under( $heading, $text ) ) {
        $entries{$_} = $row for quoted( $row->{$heading} );
    }
    return %entries;
}

sub lacking ( $wanted, $present ) {
    my %present = map { $_ => 1 } @$present;
    return grep { !$present{$_} } uniq( sort @$wanted );
}

sub none ( $what, @culprits ) { return is( join( ' ', @culprits ), '', $what ) }

sub same_names ( $what, $real, $documented ) {
    return fail("$what: found none to check") if !@$real;
    return none(
        "$what: the manual has all, and no others",
        ( map { "missing:$_" } lacking( $real, $documented ) ),
        map { "unknown:$_" } lacking( $documented, $real )
    );
}

sub explained ( $what, $entries, @headings ) {
    for my $heading (@headings) {
        none( "$what: each has its \"$heading\"",
            grep { ( $entries->{$_}{$heading} // '' ) !~ /\w/ } sort keys %$entries );
    }
    return;
}

my $node = new_node( settings => { shared_buffers => '16MB' } );
my $first = $node->safe_psql( 'postgres', 'SELECT min(node) FROM numa_nodes WHERE used' );

my %settings = map { $_->{name} => $_ } $node->rows(<<~'SQL');
    SELECT substr(name, 16) AS name, boot_val, context,
        CASE vartype WHEN 'bool' THEN 'on off' ELSE array_to_string(enumvals, ' ') END AS words
    FROM pg_settings WHERE name LIKE 'numa_placement.%'
    SQL

# The functions and views, with the names of their arguments and columns.
my %objects = map { $_->{name} => $_ } $node->rows(<<~'SQL');
    SELECT name, coalesce(string_agg(part, ' ') FILTER (WHERE is_argument), '') AS arguments,
        coalesce(string_agg(part, ' ') FILTER (WHERE NOT is_argument), '') AS columns
    FROM pg_depend, LATERAL (
        SELECT proname, proargnames[i], i <= pronargs
        FROM pg_proc LEFT JOIN generate_subscripts(proargnames, 1) i ON true
        WHERE classid = 'pg_proc'::regclass AND oid = objid
        UNION
        SELECT relname, attname, false FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE classid = 'pg_class'::regclass AND oid = objid) parts (name, part, is_argument)
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'numa_placement')
    GROUP BY name
    SQL

my %severity = findings();

# The rows of the SQL reference, by the name of their function or view.
my %reference = map { ( $_->{name} =~ /`(\w+)/ )[0] => $_ } rows_under( columns => page('docs/sql.md') );

subtest 'settings' => sub {
    my %changes_at = (
        postmaster => qr/^restart/,
        sighup     => qr/^reload/,
        superuser  => qr/^any time, by a superuser/,
        user       => qr/^any time, by any user/
    );
    my %entries = entries( setting => page('docs/settings.md') );
    same_names( 'settings', [ keys %settings ], [ keys %entries ] );
    explained( 'settings', \%entries, 'meaning' );
    for my $name ( grep { $entries{$_} } sort keys %settings ) {
        my ( $real, $entry ) = ( $settings{$name}, $entries{$name} );
        my @shown = quoted( $entry->{values} );
        like( $entry->{'changes at'}, $changes_at{ $real->{context} }, "$name: when it changes" );
        is(
            $entry->{values} =~ s/,.*//r,
            length $real->{boot_val} ? "`$real->{boot_val}`" : 'empty',
            "$name: the default comes first"
        );
        if ( $real->{words} ) {
            same_names( "values of $name", [ split ' ', $real->{words} ], \@shown );
        }
        elsif (@shown) {
            is( $node->error( join '', map { "ALTER SYSTEM SET numa_placement.$name = '$_';" } @shown ),
                '', "$name takes @shown" );
        }
    }
    like( $entries{pin_backends}{meaning}, qr/'1'.*home_nodes/, 'pin_backends points to home_nodes' );

    my @lines = uniq map { page($_) =~ /^ *(numa_placement\.\w+ = (?:'.*?'|\w+))/mg } @PAGES;
    cmp_ok( scalar @lines, '>', 0, 'there are lines for postgresql.conf' );
    is( $node->error("ALTER SYSTEM SET $_"), '', "the server takes $_" ) for @lines;
};

subtest 'functions and views' => sub {
    same_names( 'entries', [ keys %objects ], [ keys %reference ] );
    for my $name ( grep { $reference{$_} } sort keys %objects ) {
        my ($arguments) = $reference{$name}{name} =~ /\((.*)\)/;
        is_deeply(
            [ sort( ( $arguments // '' ) =~ /\w+/g ) ],
            [ sort( uniq( split ' ', $objects{$name}{arguments} ) ) ],
            "arguments of $name"
        );

        # What stands in parentheses explains a column.
        my @columns = split ' ', $objects{$name}{columns};
        my @listed  = quoted( $reference{$name}{columns} =~ s/\(.*?\)//gr );
        same_names( "columns of $name", \@columns, \@listed ) if @columns || @listed;
    }

    my @features = split /\n/,
      $node->safe_psql( 'postgres', 'SELECT feature FROM numa_placement_features' );
    same_names(
        'features that are no setting',
        [ grep { !$settings{$_} } @features ],
        [ quoted( $reference{numa_placement_features}{rows} ) ]
    );
};
$node->stop;

subtest 'reason codes' => sub {
    my %codes = entries( 'reason code' => page('docs/troubleshooting.md') );
    same_names( 'reason codes', [ reason_codes() ], [ keys %codes ] );
    explained( 'reason codes', \%codes, 'meaning' );
};

subtest 'findings, metrics and alerts' => sub {
    my $text     = page('docs/monitoring.md');
    my %findings = entries( name => $text );
    same_names( 'findings', [ keys %severity ], [ keys %findings ] );
    explained( 'findings', \%findings, 'shown when', 'remedy' );
    none( 'each has its real severity',
        grep { $findings{$_}{severity} ne ( $severity{$_} // '' ) } sort keys %findings );

    my %metrics = metrics();
    my %entries = entries( metric => $text );
    same_names( 'metrics', [ keys %metrics ], [ keys %entries ] );
    is_deeply( [ quoted( $entries{$_}{labels} ) ], $metrics{$_}{labels}, "labels of $_" )
      for sort keys %metrics;

    my %alerts = entries( alert => $text );
    same_names( 'alerts', [ alerts() ], [ keys %alerts ] );
};

subtest 'names in the prose' => sub {
    my @real = (
        'numa_placement',
        ( map { "numa_placement.$_" } keys %settings ),
        keys %objects, keys %severity, map { split ' ', $_->{columns} } values %objects
    );

    # Not the names of files.
    my $name = qr{(?<![/.\w])(numa_\w++(?:\.\w++)?+)}a;
    my $file = qr/\.(?:so|c|control|spec)$|^numa_maps$/;
    cmp_ok( scalar( () = page('docs/guide.md') =~ /$name/g ), '>', 10, 'they are found' );
    none( "$_: each exists", lacking( [ grep { !/$file/ } page($_) =~ /$name/g ], \@real ) ) for @PAGES;
};

sub prose ($page) { return page($page) =~ s/^```.*?^```//msgr }

sub leads_somewhere ( $page, $link ) {
    my ( $file, $anchor ) = split /#/, $link;
    my $target = length $file ? $page =~ s{[^/]*$}{$file}r : $page;
    return 0 if !-e "$top/$target";
    return 1 if !defined $anchor;
    return any { lc( s/[^\w -]//gr =~ tr/ /-/r ) eq $anchor } prose($target) =~ /^#+ (.*)/mg;
}

subtest 'links' => sub {
    my $count = 0;
    for my $page ( @PAGES, 'src/README.md' ) {
        my @links = prose($page) =~ /\]\(([^):]+)\)/g;
        $count += @links;
        none( "$page: none is broken", grep { !leads_somewhere( $page, $_ ) } @links );
    }
    cmp_ok( $count, '>', 50, 'they are found' );
};

# A server on which every report has something to show. Node 1023 is a fault.
sub example_server ($examples) {
    my $server = new_node(
        extension => 0,
        settings  => {
            shared_buffers               => '16MB',
            'numa_placement.nodes'       => "$first,1023",
            'numa_placement.local_scans' => 'on',
            map { $_ => 0 } qw(parallel_setup_cost min_parallel_table_scan_size)
        }
    );
    my $version = $examples =~ /ALTER EXTENSION/ ? q{VERSION '1.0'} : '';
    my @setup   = (
        'CREATE TABLE scanned AS SELECT generate_series(1, 10000)',
        $examples =~ /CREATE EXTENSION/ ? () : "CREATE EXTENSION numa_placement $version",
        $examples =~ /\breporting\b/    ? 'CREATE ROLE reporting' : (),
        $examples =~ /\bshop\b/         ? 'CREATE DATABASE shop'  : (),
        $examples =~ /FROM orders/      ? 'CREATE TABLE orders AS SELECT 1 AS amount' : ()
    );
    $server->safe_psql( 'postgres', join ';', @setup );
    return $server;
}

# $shown is the output that the manual prints after the statement, if any.
sub example_works ( $server, $statement, $shown ) {
    my $name   = substr $statement =~ s/\s+/ /gr, 0, 70;
    my $before = $statement =~ /scan/ ? "SELECT count(*) FROM scanned \\gset\n" : '';
    my ( $status, $output, $messages ) = $server->psql( 'postgres', $before . $statement,
        extra_params => [ map { ( '--pset', $_ ) } qw(tuples_only=off footer=off null=NULL) ] );
    is( $status . $messages, '0', "runs without a complaint: $name" ) or return;
    return if $statement !~ /\A(?:SELECT|WITH|TABLE|SHOW)\b/;

    my ( $heading, $rows ) = split /\n/, $output, 2;
    is( $heading, join( '|', $shown =~ /\A(.*)/ && $1 =~ /\w+/g ), '... has the columns shown' )
      if defined $shown;

    # This function returns nothing, and not every kernel has pools of huge pages.
    return if $statement =~ /stats_reset\(\)/;
    return if $statement =~ /numa_huge_page_pools/ && !-d "/sys/devices/system/node/node$first/hugepages";
    ok( ( any { $_ ne 'NULL' } split /[|\n]/, $rows // '' ), '... returns something' );
    return;
}

my $statements = 0;
for my $page (@PAGES) {
    my @blocks = page($page) =~ /^ *```sql\n(.*?)^ *```\n(?:\n```\n(.*?)^```)?/msg or next;
    subtest "examples of $page" => sub {
        my $server = example_server( join '', grep { defined } @blocks );
        while ( my ( $block, $shown ) = splice @blocks, 0, 2 ) {
            my @statements = grep { /\S/ } map { s/\A\s+//r } split /;(?: *--.*)?\n/, $block;
            $statements += @statements;
            example_works( $server, $statements[$_], $_ == $#statements ? $shown : undef )
              for 0 .. $#statements;
        }
        $server->stop;
    };
}
cmp_ok( $statements, '>', 30, 'the examples are found' );

done_testing;
