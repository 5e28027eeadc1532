#!/usr/bin/perl
# bench/run with a user's own scripts and dump, its plan, and its last table.
# Also a tiny bench/homes. All of it runs on this machine, and no time is judged.
# Needs Debian packages: gnuplot-nox numactl
use v5.36;
use File::Temp      qw(tempdir);
use NumaTest::Build qw(bindir checkout template);
use NumaTest::Util  qw(shell_quote);
use lib checkout() . '/bench/lib';
use Bench::Machine qw(read_file write_file);
use Bench::Process qw(capture);
use Bench::Server;
use Bench::Workload;
use Test::More;

my $dir = tempdir( CLEANUP => 1 );
chmod 0755, $dir;

sub file ( $name, $text ) {
    write_file( "$dir/$name", $text );
    return "$dir/$name";
}

# Returns the output, after "refused: " if the run failed.
sub run (@options) {
    my $command = shell_quote( checkout() . '/bench/run',
        '--bindir', bindir(), '--output', "$dir/results", @options );
    my $text = qx($command 2>&1);
    return $? == 0 ? $text : "refused: $text";
}

sub error_of ($code) {
    return eval { $code->(); 'accepted' } // $@;
}

is( Bench::Workload::fullest_node(<<~'MAPS'), 75, q{only the pool's pages are counted by node} );
	55d0 default heap anon=900 N1=900 kernelpagesize_kB=4
	7f00 default file=/dev/zero\040(deleted) dirty=1024 N0=512 N1=512 kernelpagesize_kB=4
	7f80 default file=/anon_hugepage\040(deleted) huge dirty=2 N0=2 kernelpagesize_kB=2048
	MAPS

# The server's user may be unable to enter the checkout.
chdir '/' or die "/: $!\n";
my $home = "$dir/home";
Bench::Server::make_home($_) for $home, "$home/data";
capture( qw(tar -xf), template( templates => 1 ), '-C', "$home/data" );
my $server = Bench::Server->start(
    { bindir => bindir(), home => $home },
    { name   => 'original' },
    fsync => 'off'
);
$server->psql(<<~'SQL');
	CREATE ROLE clerk;
	CREATE SCHEMA shop;
	CREATE TABLE shop."Orders" (id int PRIMARY KEY, note text);
	CREATE TABLE empty (id int);
	INSERT INTO shop."Orders" SELECT i, 'größe ' || i FROM generate_series(1, 1000) i;
	ALTER TABLE shop."Orders" OWNER TO clerk;
	GRANT SELECT ON empty TO clerk;
	SQL
$server->client( 'pg_dump', "--format=$_", "--file=$dir/$_" )->finish
  for qw(plain custom directory tar);
$server->client( 'pg_dump', '--create', "--file=$dir/create" )->finish;
$server->psql('DROP OWNED BY clerk; DROP ROLE clerk;');

sub load ($path) {
    $server->psql('DROP SCHEMA IF EXISTS shop CASCADE; DROP TABLE IF EXISTS empty;');
    return Bench::Workload::load_dump( Bench::Workload::inspect_dump($path), $server );
}

for my $format (qw(plain custom directory tar)) {
    my $table = load("$dir/$format");
    is( $server->psql("SELECT count(*) FROM $table"),
        "1000\n", "a $format dump loads, though its owner is unknown here" );
}

my ( $plain, $custom ) = map { read_file("$dir/$_") } qw(plain custom);
for my $bad (
    [ "$dir/absent", qr/absent: No such file/ ],
    [ $home,         qr/directory without toc.dat/ ],
    [ "$dir/create", qr/dump without --create/ ],
    [ file( nothing => q{} ),                       qr/is empty/ ],
    [ file( packed  => "\x1f\x8b\x08\0" ),          qr/compressed with gzip/ ],
    [ file( program => "\x7fELF\0" ),               qr/neither SQL nor an archive/ ],
    [ file( short   => $plain =~ s/^500\t.*//msr ), qr/is cut short/ ],
    [ file( torn    => substr $custom, 0, -1000 ),  qr/could not load .*torn:\npg_restore: error/ ],
    [ file( wrong   => "\nCREATE TABLE t (a typo);" ), qr/wrong:2: ERROR: +type "typo" does not/ ],
    [ file( bare    => 'SELECT 1;' ),                  qr/holds no table/ ],
    [ file( all     => "--\n-- PostgreSQL database cluster dump\n" ), qr/from pg_dumpall/ ],
  )
{
    my ( $path, $cause ) = @{$bad};
    like(
        error_of( sub { load($path) } ),
        qr/^--dump: .*$cause/s,
        'refused: ' . $path =~ s{.*/}{}r
    );
}
$server->stop;

# It fails unless the dump is there, whole, and the setting is in force.
my $script = file( 'my orders.sql', <<~'SQL' );
	\set id random(1, 1000)
	SELECT note FROM shop."Orders" WHERE id = :id AND current_setting('work_mem') = '5MB' \gset
	SQL
for my $bad (
    [ "$dir/absent",                  qr/absent: No such file/ ],
    [ $home,                          qr/is a directory/ ],
    [ "$dir/custom",                  qr/is not text/ ],
    [ file( idle => "-- to do\n\n" ), qr/has no commands/ ],
  )
{
    my ( $path, $cause ) = @{$bad};
    like(
        error_of( sub { Bench::Workload::from_files($path) } ),
        qr/^--script: .*$cause/,
        'refused as a script: ' . $path =~ s{.*/}{}r
    );
}
is(
    join( q{ },
        map { $_->{name} } Bench::Workload::from_files( ($script) x 2, file( 'join.sql', 'x' ) ) ),
    'my_orders my_orders-2 join-2',
    'every workload has a name of its own'
);
like( run( '--dump', "$dir/plain" ),  qr/^refused: --dump needs a --script/, 'a dump alone' );
like( run(qw(--published --pool 32)), qr/^refused: .*does not fit a pool/,   'too small a pool' );

mkdir "$dir/idle.bin";
chmod 0755, file( 'idle.bin/postgres', "#!/bin/sh\ntouch $dir/started\n" );
like(
    run( qw(--published --dry-run --bindir), "$dir/idle.bin" ),
    qr/\Awhere: .*^starts: \ +15\ .*select,\ scans:\ 4096\ MB\ pool
       .*^time: \ +about\ \d+\ minutes .*^memory: \ +about\ \d+[.]\d\ GB .*^disk: \ +about\ /msx,
    'a dry run tells the plan'
);
ok( !-e "$dir/started" && !-e "$dir/results", 'and neither starts nor writes anything' );

my @tiny = qw(--pool 32 --pages small --clients 2 --seconds 1 --rounds 1);
my $text =
  run( @tiny, '--script', $script, '--dump', "$dir/custom", qw(--warmup one --set work_mem=5MB) );
my $cell = qr/[\d.]+ \([+-][\d.]+%, noise unknown\)/;
like(
    $text,
qr/^\| workload +\| stock +\| numactl +\| numa_placement .*\n.*\n\| my_orders +\| [\d.]+ +\| $cell +\| $cell /m,
    'a script runs on its dump, on all three servers'
);
like( $text, qr/stock had \d+% of its used pool on one node/, 'the warm-up is checked' );
my $report = read_file("$dir/results/report.md");
like( $text, qr/\n\n(?=\| workload)\Q$report\E\z/, 'the output ends in the report' );

like(
    run( @tiny, '--script', $script, qw(--scale 1 --configs stock --warmup all) ),
    qr/^refused: .*^stock, \Q$script\E: .*relation "shop.Orders" does not exist/ms,
    'a script that fails is named, with the cause'
);

$text = capture(
    checkout() . '/bench/homes',
    '--bindir',
    bindir(),
    '--output',
    "$dir/homes",
    '--figures',
    'at_home,select,moved',
    qw(--on host --configs homes --pool 96 --scale 1 --clients 1),
    qw(--pages small --settle 1 --lead 0.1 --seconds 1)
);
like(
    $text,
    qr/\| select +\| tps +\| homes +\| 1 +\| [\d.]*[1-9]/,
    'bench/homes counts transactions'
);
like( $text, qr/\| at_home +\| lowest_percent +\| homes +\| 1 +\| \d/, 'looks for the buffers' );
like( $text, qr/\| moved +\| by_extension +\| homes +\| 1 +\| \d/,     'and counts what is moved' );

done_testing;
