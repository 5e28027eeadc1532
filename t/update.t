# A database that has a released version, with a user's views and grants on top: it works
# under this library, and ALTER EXTENSION UPDATE makes it equal to a fresh one.

use v5.36;
use NumaTest::Node;
use PostgreSQL::Test::Utils;
use Reports qw(report_queries);
use Test::More;

my @RELEASED = qw(1.0 1.1);
my ($CURRENT) = slurp_file( checkout() . '/numa_placement.control' ) =~ /default_version = '(.*)'/;

# The bad list gives the advice something to say on any machine, and "try" on most.
my $node = new_node(
    extension => 0,
    settings  => { 'numa_placement.nodes' => 'x', huge_pages => 'try' }
);

sub sql ( $sql, @as ) { return $node->safe_psql( 'postgres', $sql, @as ) }

# What a role needs to read the advice of 1.0, besides the view.
my @SOURCES = map { "numa.numa_$_" } qw(
  placement_status placement_features placement_stats nodes
  kernel_status huge_page_status huge_page_pools buffer_distribution);

my $SCHEMA = 'CREATE SCHEMA numa; GRANT USAGE ON SCHEMA numa TO PUBLIC';
my $GRANTS = <<~"SQL";
    GRANT SELECT ON numa.numa_placement_advice, numa.numa_nodes TO reader WITH GRANT OPTION;
    GRANT SELECT (state) ON numa.numa_placement_status TO reader;
    GRANT EXECUTE ON FUNCTION @{[ join ', ', @SOURCES ]}, numa.numa_rebalance TO reader;
    REVOKE EXECUTE ON FUNCTION numa.numa_placement_stats_reset FROM postgres;
    CREATE VIEW my_advice AS SELECT name, hint FROM numa.numa_placement_advice;
    GRANT SELECT ON my_advice TO reader;
    SQL

sql('CREATE ROLE reader LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor; CREATE DATABASE fresh');
my @FRESH = $node->as( 'postgres', 'fresh' );
sql( "$SCHEMA; DROP EXTENSION plpgsql", @FRESH );
is( $node->error( 'CREATE EXTENSION numa_placement SCHEMA numa', @FRESH ),
    '', 'the extension can be created without plpgsql' );
sql( $GRANTS, @FRESH );

# Gives the user a view on each report that the installed version has. Returns their names.
sub create_views () {
    my @queries = report_queries($node);
    sql( join '', map { "CREATE VIEW mine_$_ AS $queries[$_];" } 0 .. $#queries );
    sql('GRANT SELECT ON ALL TABLES IN SCHEMA public TO watcher');
    return map { "mine_$_" } 0 .. $#queries;
}

# Returns the advice.
sub works ( $when, @views ) {
    is( $node->error( join( '', map { "TABLE $_;" } @views ), $node->as('watcher') ),
        '', "$when: pg_monitor reads the user's views on " . @views . ' reports' );
    is( $node->error('SELECT * FROM numa.numa_rebalance(); SELECT numa.numa_placement_stats_reset()'),
        '', "$when: the functions that change something run" );
    is(
        $node->error(
            'TABLE my_advice; SELECT state FROM numa.numa_placement_status',
            $node->as('reader')
        ),
        '',
        "$when: a role reads what it was granted"
    );
    for my $function (@SOURCES) {
        my $name = $function =~ s/.*\.//r;
        like(
            $node->error(<<~"SQL"),
                BEGIN;
                REVOKE EXECUTE ON FUNCTION $function FROM reader;
                SET ROLE reader;
                TABLE numa.numa_placement_advice
                SQL
            qr/permission denied for function $name$/, "$when: but not the advice, without $name"
        );
    }
    return sql( 'SELECT name, severity, finding FROM numa.numa_placement_advice',
        $node->as('reader') );
}

# Of each function and view: its arguments, and then its columns in their order.
sub signatures () {
    return { map { $_->{name} => $_->{signature} } $node->rows(<<~'SQL') };
        SELECT oid::regprocedure::text AS name,
            pg_get_function_arguments(oid) || ': ' || pg_get_function_result(oid) AS signature
        FROM pg_proc WHERE pronamespace = 'numa'::regnamespace
        UNION ALL
        SELECT attrelid::regclass::text,
            string_agg(format('%s %s, ', attname, atttypid::regtype), '' ORDER BY attnum)
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'numa'::regnamespace GROUP BY attrelid
        SQL
}

# The extension's members and all else in its schema, with the privileges that they
# have and those that pg_dump takes for given.
sub catalog ($database) {
    return [ $node->rows( <<~'SQL', $node->as( 'postgres', $database ) ) ];
        SELECT pg_describe_object(classid, objid, 0) AS object,
            string_agg(deptype::text, '' ORDER BY deptype) AS bonds,
            min(coalesce(pg_get_functiondef(p.oid), pg_get_viewdef(c.oid))) AS definition,
            min(c.reloptions::text) AS options,
            min(obj_description(objid, classid::regclass::text)) AS comment,
            min(coalesce(proacl, relacl)::text) AS privileges,
            min((SELECT string_agg(attname || attacl::text, ' ' ORDER BY attnum)
                 FROM pg_attribute WHERE attrelid = c.oid)) AS column_privileges,
            min((SELECT initprivs::text FROM pg_init_privs
                 WHERE (classoid, objoid, objsubid) = (classid, objid, 0))) AS initial_privileges
        FROM pg_depend
        LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
        LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
        WHERE refobjid IN ('numa'::regnamespace,
                           (SELECT oid FROM pg_extension WHERE extname = 'numa_placement'))
        GROUP BY classid, objid ORDER BY 1
        SQL
}

sub update_from ($version) {
    sql( "$SCHEMA; CREATE EXTENSION IF NOT EXISTS plpgsql;"
          . " CREATE EXTENSION numa_placement SCHEMA numa VERSION '$version';"
          . " DROP EXTENSION plpgsql; $GRANTS" );

    # The control files of those releases named the library in this way.
    sql(q{UPDATE pg_proc SET probin = '$libdir/numa_placement' WHERE probin = 'numa_placement'});
    my @views      = create_views();
    my $advice     = works( 'before the update', @views );
    my $signatures = signatures();
    like( $advice, qr/^placement_incomplete\|/m, 'the advice has findings' );

    is( $node->error('ALTER EXTENSION numa_placement UPDATE'), '', 'the update needs no plpgsql' );
    is( sql('SELECT extversion FROM pg_extension'), $CURRENT, "it leads to $CURRENT" );
    is( works( 'after the update', @views ),        $advice,  'the findings are the same' );
    is_deeply( catalog('postgres'), catalog('fresh'),
        'definitions, comments and privileges are as if fresh' );

    my $now = signatures();
    is( substr( $now->{$_} // '', 0, length $signatures->{$_} ),
        $signatures->{$_}, "$_ has kept its columns" )
      for sort keys %$signatures;
    sql('DROP SCHEMA numa CASCADE');
    return;
}

is(
    sql(q{SELECT version FROM pg_available_extension_versions WHERE name = 'numa_placement' ORDER BY 1}),
    join( "\n", @RELEASED, $CURRENT ),
    'there is no other version to update from'
);
subtest "from $_", \&update_from, $_ for @RELEASED;

done_testing;
