# The extension in any schema, under any search_path, and through pg_dump.

use v5.36;
use NumaTest::Node;
use Reports qw(report_queries);
use Test::More;

# The bad list makes sure that the advice has a row to build.
my $node = new_node( extension => 0, settings => { 'numa_placement.nodes' => 'x' } );
my $ODD  = q{"it's $$ @reset@ Odd"};

# A restored database must have the same reports, so "postgres" names them.
sub reports_work ( $database, $name ) {
    my @queries = map { "SET search_path = traps, pg_temp, pg_catalog; $_" } report_queries($node);
    my @there   = $node->as( postgres => $database );
    is_deeply( [ grep { $_ } map { $node->error( $_, @there ) } @queries ], [], $name );
    my ($advice) = grep { /advice/ } @queries;
    ok( ( grep { $_->{name} eq 'placement_incomplete' } $node->rows( $advice, @there ) ),
        'with the right advice' );
    return;
}

# Objects that raise an error. In "traps" they hide the built-in ones. In the
# extension's schema they match mixed arguments better than those do.
$node->safe_psql( 'postgres', <<~'SQL' =~ s/ODD/$ODD/gr );
    CREATE SCHEMA traps;
    CREATE SCHEMA ODD;
    CREATE VIEW traps.pg_shmem_allocations AS SELECT 1 / 0 AS name;
    CREATE VIEW traps.pg_settings AS SELECT 1 / 0 AS name;
    CREATE FUNCTION traps.current_setting(text) RETURNS text RETURN (1 / 0)::text;
    CREATE FUNCTION traps.less(bigint, bigint) RETURNS boolean RETURN 1 / 0 = 1;
    CREATE OPERATOR traps.< (FUNCTION = traps.less, LEFTARG = bigint, RIGHTARG = bigint);
    CREATE FUNCTION ODD.format(text, text) RETURNS text RETURN (1 / 0)::text;
    CREATE FUNCTION ODD.times(integer, numeric) RETURNS numeric RETURN 1 / 0;
    CREATE OPERATOR ODD.* (FUNCTION = ODD.times, LEFTARG = integer, RIGHTARG = numeric);
    CREATE EXTENSION numa_placement SCHEMA ODD;
    SQL
reports_work( 'postgres', 'the reports work in an odd schema, under a hostile search_path' );
is( $node->error("DROP OPERATOR $ODD.* (integer, numeric); DROP FUNCTION $ODD.format"),
    '', 'no view has taken up an object of that schema' );

$node->safe_psql( 'postgres',
    'CREATE SCHEMA moved; ALTER EXTENSION numa_placement SET SCHEMA moved' );
is( $node->error("DROP FUNCTION $ODD.times; DROP SCHEMA $ODD"), '', 'all of it can be moved' );
reports_work( 'postgres', 'the reports work there' );

$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE ROLE reader;
    GRANT SELECT ON moved.numa_nodes TO reader;
    CREATE VIEW public.mine AS SELECT name FROM moved.numa_placement_advice;
    SQL
$node->safe_psql( 'postgres', 'CREATE DATABASE restored' );
my $dump = $node->basedir . '/dump';
$node->command_ok( [ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'it is dumped' );
$node->command_ok( [ qw(pg_restore --exit-on-error -d restored), $dump ], 'and restored' );
reports_work( 'restored', 'the reports work after pg_dump and pg_restore' );
is( $node->safe_psql( 'restored', <<~'SQL' ), 't|t|f', 'with the same privileges' );
    SELECT has_table_privilege('reader', 'moved.numa_nodes', 'SELECT'),
        has_table_privilege('pg_monitor', 'moved.numa_placement_advice', 'SELECT'),
        has_function_privilege('reader', 'moved.numa_rebalance()', 'EXECUTE')
    SQL

$node->safe_psql( 'restored', 'DROP VIEW mine; DROP EXTENSION numa_placement' );
is( $node->error( 'DROP SCHEMA moved', $node->as( postgres => 'restored' ) ),
    '', 'dropping it leaves nothing' );

done_testing;
