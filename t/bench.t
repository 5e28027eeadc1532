#!/usr/bin/perl
# The benchmarks' arithmetic on known samples, their refusals, and a tiny run of
# bench/speed that gives every figure. No time is judged.
use v5.36;
use File::Temp      qw(tempdir);
use NumaTest::Build qw(bindir checkout);
use NumaTest::Util  qw(shell_quote);
use lib checkout() . '/bench/lib';
use Bench::Homes;
use Bench::Machine qw(read_file);
use Bench::Results;
use Test::More;

my $output = tempdir( CLEANUP => 1 );

# Returns what it printed, after "refused: " if it failed.
sub bench ( $program, @options ) {
    my $command = shell_quote( checkout() . "/bench/$program", '--output', $output, @options );
    my $text    = qx($command 2>&1);
    return $? == 0 ? $text : "refused: $text";
}

subtest 'medians and ratios' => sub {
    Bench::Results->new( $output, ['figure'], 0 )->add(<<~'CSV');
		scan,tps,mine,1,150
		scan,tps,stock,1,100
		scan,tps,numactl,1,50
		scan,tps,stock,2,90
		scan,tps,mine,2,99
		CSV
    my $results = Bench::Results->new( $output, ['figure'], 'append' );
    is( $results->last_round, 2, 'appended rounds go on counting' );
    $results->add(<<~'CSV');
		scan,tps,stock,3,200
		scan,tps,mine,3,120
		scan,tps,numactl,3,70
		idle,tps,stock,3,0
		idle,tps,mine,3,5
		CSV
    is( read_file("$output/summary.csv"), <<~'CSV', 'the summary' );
		figure,metric,config,runs,median,min,max,spread_percent,to_stock,to_numactl
		scan,tps,stock,3,100,90,200,110.0,1.0000,
		scan,tps,numactl,2,60,50,70,33.3,0.6000,1.0000
		scan,tps,mine,3,120,99,150,42.5,1.2000,2.0000
		idle,tps,stock,1,0,0,0,,,
		idle,tps,mine,1,5,5,5,0.0,,
		CSV
    like( $results->overview, qr/\| mine .*\| 1.100 \(0.600-1.500\) \|$/m,
        'ratios within a round' );
    is( Bench::Results->new( $output, ['figure'], 0 )->last_round, 0, 'a new run starts afresh' );
    like( bench(qw(homes --append)), qr/^refused: .*another kind of run/, 'kinds are not mixed' );
};

subtest 'differences and noise' => sub {
    my $change = \&Bench::Results::change;
    my $stock  = [ 99, 100, 101 ];

    # With three rounds of this spread, the line is at 2.27.
    is( $change->( [ 101.4, 102.4, 103.4 ], $stock ), '+2.4%', 'just above the noise' );
    is( $change->( [ 101.1, 102.1, 103.1 ], $stock ), '+2.1%, within noise', 'just within' );
    is( $change->( [ 89, 90, 91 ],          $stock ), '-10.0%',              'a loss' );
    is( $change->( [ 102, 130, 190 ], $stock ), '+30.0%, within noise',      'large but unsteady' );
    is( $change->( [150],             $stock ), '+50.0%, noise unknown',     'one round' );
    is( $change->( [ 5, 5 ], [ 5, 5 ] ), '+0.0%, within noise', 'no spread and no difference' );
};

subtest 'turns' => sub {
    my $job = bless { round_numbers => [ 2, 3 ] }, 'Bench::Job';
    my @turns;
    $job->take_turns( [qw(x y)], [qw(A B C)],
        sub (@turn) { push @turns, join q{}, $job->{round}, @turn } );
    is( "@turns", '2xB 2xC 2xA 2yB 2yC 2yA 3xC 3xA 3xB 3yC 3yA 3yB',
        'each round starts one later' );
};

subtest 'homes' => sub {
    my @profile = (
        'local in shared: Buffer Blocks'       => 550,
        'remote in shared: Buffer Blocks'      => 300,
        'remote in shared: Buffer Descriptors' => 70,
        'local in private: stack'              => 50,
        'remote in private: stack'             => 30,
        'local in pgbench'                     => 9000,
        'remote in pgbench'                    => 1000
    );
    my %figure = Bench::Homes::miss_figures( { remote => 1400, profile => \@profile }, 10 );
    is( $figure{remote_per_transaction}, 40,  q{the server's remote misses leave out pgbench's} );
    is( $figure{local_share},            60,  'and so does its local share' );
    is( $figure{remote_with_pgbench},    140, 'another figure has them' );
    is( $figure{'per transaction in buffer descriptors'}, 7, 'misses are summed by purpose' );

    ok( Bench::Homes::is_settled(qw(ok 95 100 100 100)),            'settled at 95%' );
    ok( !Bench::Homes::is_settled(qw(ok 100 94 100 100)),           'not with a database below' );
    ok( !Bench::Homes::is_settled(qw(ok 100 100 100)),              'or one that is missing' );
    ok( !Bench::Homes::is_settled(qw(in_progress 100 100 100 100)), 'or while buffers move' );
};

# Were a mistake accepted, this installation would end the run at once.
symlink '/bin/false', "$output/postgres" or die "could not make a link: $!\n";
for my $mistake (
    [ [qw(speed --pool 32 --scale 10)],    qr/scale 10 does not fit a pool of 32 MB/ ],
    [ [qw(speed --set work_mem)],          qr/"work_mem" is not SETTING=VALUE/ ],
    [ [qw(speed --on lab)],                qr/an emulator's times mean nothing/ ],
    [ [qw(homes --lead 0)],                qr/--lead must be positive/ ],
    [ [ qw(homes --pages), 'small,huge' ], qr/--pages wants one of transparent, small, huge/ ],
    [ [qw(homes --configs stock --figures moved)], qr/need a configuration with homes/ ],
    [ [qw(cost --pools 1GB)],                      qr/--pools wants sizes in MB/ ],
    [ [qw(cost --add stock:)],                     qr/the name "stock" is taken/ ],
    [ [qw(run --age 1)],                           qr/Unknown option: age/ ],
  )
{
    my ( $command, $message ) = @{$mistake};
    like( bench( @{$command}, '--bindir', $output ), qr/^refused: .*$message/, "@{$command}" );
}

sub speed (@options) {
    return bench( 'speed', '--bindir', bindir(),
        qw(--pool 32 --scale 1 --clients 4 --rounds 1 --seconds 1 --age 1), @options );
}

my $text = speed( qw(--pages small --figures),
    'select,lasting,lookups,scan,page_tables,connections,start,cold,uncached,disk' );
unlike( $text, qr/^refused/, 'bench/speed runs' ) or die "$text\n";

my %value;
for my $line ( split /\n/, read_file("$output/samples.csv") ) {
    my ( $figure, $metric, $config, undef, $value ) = split /,/, $line;
    $value{$config}{"$figure $metric"} = $value;
}
for my $config (qw(stock defaults)) {
    my $of = $value{$config};
    cmp_ok( $of->{$_}, '>', 0, "$config: $_" )
      for 'select tps', 'lookups tps', 'scan tps', 'page_tables mb', 'connections per_second',
      'lasting tps', 'start ms', 'cold p99_us', 'uncached ms', 'disk ms';
    cmp_ok( $of->{'cold p99_us'}, '<=', $of->{'cold max_us'},
        "$config: the latencies are in order" );

    # The table has 13 MB, and no version reads more than 128 kB at once by default.
    cmp_ok( $of->{'uncached read_calls'}, '>=', 100, "$config: the scan's reads are counted" );
}
my $ratio = sprintf '%.4f', $value{defaults}{'select tps'} / $value{stock}{'select tps'};
like( $text, qr/^\| select +\| tps +\| defaults .*\| \Q$ratio\E /m, 'the table has their ratio' );

SKIP: {
    skip 'this kernel gives huge pages to any pool', 1
      if $value{stock}{'table percent_on_huge_pages'} >= 90;
    like(
        speed(qw(--configs defaults --figures scan --wait 1 --set huge_pages=off)),
        qr/^refused: .*defaults: after 1 s, \d+% of the table is on/s,
        'small pages are not timed as huge ones'
    );
}

done_testing;
