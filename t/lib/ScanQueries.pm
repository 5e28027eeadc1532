package ScanQueries;

# Tables, writers and generated queries for comparing local scans with stock ones.
# SCAN_SEED picks other queries.

use v5.36;
use Exporter qw(import);

our @EXPORT_OK = qw(comparison scan_seed scan_settings scan_tables writer_script);

sub scan_seed () { return $ENV{SCAN_SEED} // 1 }

# Under these, every table is scanned in parallel.
sub scan_settings () {
    return (
        max_worker_processes            => 16,
        max_parallel_workers            => 12,
        max_parallel_workers_per_gather => 3,
        min_parallel_table_scan_size    => 0,
        parallel_setup_cost             => 0,
        parallel_tuple_cost             => 0,
    );
}

# "wide" has about $rows / 30 blocks, "parts" a third of that, and "small" a few.
sub scan_tables ($rows) {
    return split /;\n/, <<~"SQL";
        CREATE TABLE wide (id int, gone int, k int, pad text) WITH (parallel_workers = 8);
        INSERT INTO wide SELECT i, 0, i % 97, rpad(i::text, 220) FROM generate_series(1, $rows) i;
        ALTER TABLE wide DROP gone, ADD late int DEFAULT 7;
        CREATE INDEX ON wide (id);
        CREATE TABLE parts (id int, k int, pad text, late int) PARTITION BY RANGE (k);
        CREATE TABLE part_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
        CREATE TABLE part_2 PARTITION OF parts FOR VALUES FROM (10) TO (60);
        CREATE TABLE part_3 (late int, pad text, k int, id int);
        ALTER TABLE parts ATTACH PARTITION part_3 FOR VALUES FROM (60) TO (100);
        CREATE TABLE part_empty PARTITION OF parts DEFAULT;
        INSERT INTO parts SELECT * FROM wide WHERE id % 3 = 0;
        CREATE TABLE small AS SELECT * FROM wide WHERE id <= 200;
        ANALYZE wide, parts, small
        SQL
}

# For pgbench: changes, moves and adds rows, and now and then prunes.
sub writer_script ($rows) {
    return <<~"SQL";
        \\set id random(1, $rows)
        \\set k random(0, 96)
        \\set choice random(1, 100)
        UPDATE wide SET k = :k, late = :id WHERE id = :id;
        INSERT INTO wide SELECT -:id, :k, rpad('new', 900), g FROM generate_series(1, 2) g;
        INSERT INTO parts VALUES (-:id, :k, rpad('new', 900), 1);
        \\if :choice <= 30
        DELETE FROM wide WHERE id = :id + 1;
        \\elif :choice = 100
        VACUUM wide;
        \\endif
        SQL
}

sub one_of (@choices) { return $choices[ rand @choices ] }
sub table ()          { return one_of(qw(wide wide parts parts small)) }

sub filter ($alias) {
    my $k = int rand 97;
    return one_of(
        'true',
        "$alias.k < $k",
        "$alias.k = $k",
        "$alias.id % 7 = $k % 7",
        "$alias.pad LIKE '$k%'",
        "$alias.late <> 7",
        "$alias.k >= (SELECT $k)",
        "$alias.k NOT IN (SELECT k FROM small WHERE id < $k)",
        "($alias.ctid::text::point)[1] = $k % 30",
    );
}

sub columns ($alias) {
    return one_of(
        "$alias.*",
        "$alias.ctid, $alias.tableoid, $alias.xmin",
        "$alias.late, $alias.id + $alias.k",
        "$alias AS whole_row", ''
    );
}

sub scan () { return 'SELECT ' . columns('a') . ' FROM ' . table() . ' a WHERE ' . filter('a') }

sub query () {
    my ( $one, $other, $where, $also ) = ( table(), table(), filter('a'), filter('b') );
    my $join  = one_of( 'JOIN', 'LEFT JOIN', 'FULL JOIN' );
    my $limit = 1 + int rand 500;
    return one_of(
        scan(),
        scan() . ' OFFSET 0',
        "SELECT k, count(*), sum(id), max(pad) FROM $one a WHERE $where GROUP BY k",
        "SELECT a.ctid, b.ctid FROM $one a $join $other b USING (id) WHERE $where AND $also",
        "SELECT a.ctid, b.ctid FROM parts a $join parts b USING (k, id) WHERE $where AND $also",
        "SELECT a.id FROM $one a WHERE $where AND "
          . one_of( '', 'NOT' )
          . " EXISTS (SELECT FROM $other b WHERE b.id = a.id + 1 AND $also)",
        "SELECT id, k FROM $one a WHERE $where ORDER BY k, id LIMIT $limit",
        "SELECT count(*) FROM (SELECT FROM $one a WHERE $where LIMIT $limit) some_rows",
        "SELECT id FROM $one a WHERE $where UNION ALL SELECT k FROM $other b WHERE $also",
        "SELECT (SELECT count(*) FROM $one a WHERE $where), count(*) FROM $other b WHERE $also",
        "SELECT * FROM (VALUES (1), (2)) v (n) LEFT JOIN"
          . " (SELECT k, count(*) FROM $one a WHERE $where GROUP BY k) g ON true",
    );
}

sub settings ($most_workers) {
    my %choices = (
        max_parallel_workers_per_gather => [ 1 .. $most_workers ],
        max_parallel_workers            => [ 0, 1, (12) x 6 ],
        work_mem                        => [qw('64kB' '8MB' '8MB')],
        'numa_placement.pin_workers'    => [qw(auto auto on spread off)],
        map { $_ => [qw(on on off)] }
          qw(parallel_leader_participation synchronize_seqscans enable_parallel_append
          enable_parallel_hash enable_hashagg enable_material enable_gathermerge
          enable_partitionwise_aggregate enable_partitionwise_join),
    );
    return 'SET LOCAL enable_indexscan = off', 'SET LOCAL enable_bitmapscan = off',
      'SET LOCAL enable_nestloop = off',
      map { "SET LOCAL $_ = " . one_of( @{ $choices{$_} } ) } sort keys %choices;
}

# A random transaction. Its first and second result are digests of a query's rows,
# under one snapshot: from stock scans, and from local or counted ones. The caller seeds rand().
sub comparison ($most_workers) {
    my $digest = 'SELECT count(*), sum(hashtextextended(q::text, 0)) FROM (' . query() . ') q';
    return (
        'BEGIN ISOLATION LEVEL ' . one_of( 'REPEATABLE READ', 'SERIALIZABLE' ),
        settings($most_workers),
        'SET LOCAL numa_placement.local_scans = off',
        $digest,
        'SET LOCAL numa_placement.local_scans = ' . one_of(qw(on on on count)),
        $digest,
        'COMMIT',
    );
}

1;
