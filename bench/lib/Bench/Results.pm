# Keeps a run's samples in samples.csv, and their medians in summary.csv.
package Bench::Results;

use v5.36;
use File::Path  qw(make_path);
use List::Util  qw(max min uniq);
use Bench::Util qw(median read_file write_file);

my @STATISTICS = qw(runs median min max spread_percent to_stock to_numactl);

# $keys are the columns that tell one case from another.
sub new ( $class, $dir, $keys, $append ) {
    my $self = bless { dir => $dir, keys => $keys }, $class;
    my $head = join( q{,}, @{$keys}, qw(metric config round value) ) . "\n";

    make_path( $dir, { error => \my $ignored } );
    die "cannot write to the directory $dir\n" if !-d $dir || !-w $dir;
    $self->{text} = $append && -e "$dir/samples.csv" ? read_file("$dir/samples.csv") : $head;
    die "$dir/samples.csv is from another kind of run\n" if index( $self->{text}, $head ) != 0;
    return $self;
}

sub samples ($self) {
    my ( $head, @lines ) = split /\n/, $self->{text};
    my @samples;
    @{ $samples[$_] }{ split /,/, $head } = split /,/, $lines[$_] for 0 .. $#lines;
    return @samples;
}

# Appended rounds go on counting, and so go on rotating.
sub next_rounds ( $self, $count ) {
    my $done = max( 0, map { $_->{round} } $self->samples );
    return [ $done + 1 .. $done + $count ];
}

# A row for each case, metric and configuration, in the order first measured.
sub summary ($self) {
    my ( @cases, @configs, %samples, @rows );
    for my $sample ( $self->samples ) {
        push @cases, join q{,}, @{$sample}{ @{ $self->{keys} }, 'metric' };
        push @configs,                                         $sample->{config};
        push @{ $samples{ $cases[-1] }{ $sample->{config} } }, $sample;
    }
    @configs = uniq( qw(stock numactl), @configs );
    for my $case ( uniq @cases ) {
        my %row_of;
        for my $config ( grep { $samples{$case}{$_} } @configs ) {
            my @values = map { $_->{value} } @{ $samples{$case}{$config} };
            my $row    = $row_of{$config} = {
                %{ $samples{$case}{$config}[0] },
                runs   => scalar @values,
                median => median(@values),
                min    => min(@values),
                max    => max(@values)
            };
            $row->{spread_percent} = sprintf '%.1f',
              100 * ( $row->{max} - $row->{min} ) / $row->{median}
              if $row->{median};
            $row->{"to_$_"} = sprintf '%.4f', $row->{median} / $row_of{$_}{median}
              for grep { $row_of{$_} && $row_of{$_}{median} } qw(stock numactl);
            push @rows, $row;
        }
    }
    return @rows;
}

sub add ( $self, $lines ) {
    my @columns = ( @{ $self->{keys} }, qw(metric config), @STATISTICS );

    $self->{text} .= $lines;
    write_file( "$self->{dir}/samples.csv", $self->{text} );
    write_file(
        "$self->{dir}/summary.csv",
        join q{},
        map {
            join( q{,}, map { $_ // q{} } @{$_} ) . "\n"
        } \@columns,
        map { [ @{$_}{@columns} ] } $self->summary
    );
    return;
}

1;
