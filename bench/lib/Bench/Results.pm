# Keeps a run's samples in samples.csv and their medians in summary.csv, and makes tables of them.
package Bench::Results;

use v5.36;
use Exporter       qw(import);
use List::Util     qw(first max min pairs sum uniq);
use Bench::Machine qw(read_file write_file);
use Bench::Process qw(capture);

our @EXPORT_OK = qw(change median number table);

my @STATISTICS    = qw(runs median min max spread_percent to_stock to_numactl);
my $PROFILE       = qr/^(local|remote) in (.*)/;
my $PROFILE_FLOOR = 0.002;    # smaller shares of all misses are summed up

# Pairs of degrees of freedom and, from so many upwards, Student's t for 95% on both sides.
my @CRITICAL = pairs qw(60 2.00  30 2.04  20 2.09  15 2.13  12 2.18  10 2.23  8 2.31
  7 2.36  6 2.45  5 2.57  4 2.78  3 3.18  2 4.30  1 12.71);

sub median (@values) {
    @values = sort { $a <=> $b } @values;
    return ( $values[ $#values / 2 ] + $values[ @values / 2 ] ) / 2;
}

# Returns the mean, and the square of its standard error.
sub estimate (@values) {
    my $mean = sum(@values) / @values;
    return ( $mean, sum( map { ( $_ - $mean )**2 } @values ) / $#values / @values );
}

# Welch's test, for two lists of two or more rounds. The tables show medians, so
# those must differ in the same direction as the means.
sub differ ( $these, $those ) {
    my ( $mean,       $error )       = estimate( @{$these} );
    my ( $other_mean, $other_error ) = estimate( @{$those} );
    return 0 if ( $mean - $other_mean ) * ( median( @{$these} ) - median( @{$those} ) ) <= 0;

    my $errors   = $error + $other_error or return 1;
    my $freedom  = $errors**2 / ( $error**2 / $#{$these} + $other_error**2 / $#{$those} );
    my $critical = first { $_->[0] <= $freedom + 1e-9 } @CRITICAL;
    return abs( $mean - $other_mean ) > $critical->[1] * sqrt $errors;
}

sub change ( $values, $base ) {
    return q{} if !$values || !$base || !median( @{$base} );
    my $percent = sprintf '%+.1f%%', 100 * ( median( @{$values} ) / median( @{$base} ) - 1 );
    return "$percent, noise unknown" if @{$values} < 2 || @{$base} < 2;
    return differ( $values, $base ) ? $percent : "$percent, within noise";
}

sub number ($value) {
    return sprintf abs $value >= 1000 ? '%.0f' : abs $value >= 10 ? '%.1f' : '%.3g', $value;
}

# In Markdown, with the columns aligned. A column that is empty in all rows is left out.
sub table ( $head, @rows ) {
    my ( @widths, $text );
    for my $column ( keys @{$head} ) {
        my $width = max( map { length( $_->[$column] // q{} ) } @rows );
        $widths[$column] = $width && max( $width, length $head->[$column] );
    }
    for my $row ( $head, [ map { '-' x $_ } @widths ], @rows ) {
        $text .= sprintf '| %-*s ', $widths[$_], $row->[$_] // q{}
          for grep { $widths[$_] } keys @widths;
        $text .= "|\n";
    }
    return $text;
}

# $keys are the columns that tell one case from another.
sub new ( $class, $dir, $keys, $append ) {
    my $head = join( q{,}, @{$keys}, qw(metric config round value) ) . "\n";
    die "cannot write to the directory $dir\n" if !eval { capture( qw(mkdir -p), $dir ); -w $dir };
    my $text = $append && -e "$dir/samples.csv" ? read_file("$dir/samples.csv") : $head;
    die "$dir/samples.csv is from another kind of run\n" if index( $text, $head ) != 0;
    return bless { dir => $dir, keys => $keys, text => $text }, $class;
}

# Appended rounds go on counting, and so go on rotating.
sub last_round ($self) { return max( 0, $self->{text} =~ /,(\d+),[^,\n]*$/mg ) }

# A row for each case, metric and configuration, in the order first measured. Besides the
# columns of summary.csv it has "values", and those again in the hash "by_round".
sub summary ($self) {
    my ( undef, @lines ) = split /\n/, $self->{text};
    my ( @cases, @configs, %rows_of, @rows );
    for my $line (@lines) {
        my ( $case, $config, $round, $value ) = $line =~ /(.*),(.*),(.*),(.*)/;
        my $row = $rows_of{$case}{$config} //= { config => $config };
        @{$row}{ @{ $self->{keys} }, 'metric' } = split /,/, $case;
        push @{ $row->{values} }, $row->{by_round}{$round} = $value;
        push @cases,              $case;
        push @configs,            $config;
    }
    @configs = uniq qw(stock numactl), @configs;
    for my $of ( @rows_of{ uniq @cases } ) {
        for my $row ( map { $of->{$_} // () } @configs ) {
            my @values = @{ $row->{values} };
            @{$row}{qw(runs median min max)} =
              ( 0 + @values, median(@values), min(@values), max(@values) );
            $row->{spread_percent} = sprintf '%.1f',
              100 * ( $row->{max} - $row->{min} ) / $row->{median}
              if $row->{median};
            $row->{"to_$_"} = sprintf '%.4f', $row->{median} / $of->{$_}{median}
              for grep { $of->{$_} && $of->{$_}{median} } qw(stock numactl);
            $row->{within_a_round} = round_ratios( $row->{by_round}, $of->{stock}{by_round} )
              if $of->{stock} && $row != $of->{stock};
            push @rows, $row;
        }
    }
    return @rows;
}

# Divides each sample by stock's of the same round, which cancels a slow drift.
sub round_ratios ( $ours, $stock ) {
    my @ratios = map { $ours->{$_} / $stock->{$_} } grep { $stock->{$_} } keys %{$ours};
    return @ratios > 1
      ? sprintf '%.3f (%.3f-%.3f)', median(@ratios), min(@ratios), max(@ratios)
      : q{};
}

sub add ( $self, $lines ) {
    my @columns = ( @{ $self->{keys} }, qw(metric config), @STATISTICS );
    write_file( "$self->{dir}/samples.csv", $self->{text} .= $lines );
    my @rows = map {
        join q{,},
          map { $_ // q{} }
          @{$_}{@columns}
    } $self->summary;
    return write_file( "$self->{dir}/summary.csv", join "\n", join( q{,}, @columns ), @rows, q{} );
}

sub overview ($self) {
    my @columns = (
        @{ $self->{keys} },
        qw(metric config runs median min max to_stock to_numactl within_a_round)
    );
    my @rows = grep { $_->{metric} !~ $PROFILE } $self->summary;
    for my $row (@rows) { $_ = number($_) for @{$row}{qw(median min max)} }
    return table( \@columns, map { [ @{$_}{@columns} ] } @rows );
}

# Takes local and remote misses by the name of the memory.
sub profile_table (%misses) {
    my $all    = sum( map { values %{$_} } values %misses );
    my $remote = sum( map { $_->{remote} } values %misses ) || 1;
    for my $name ( grep { sum( values %{ $misses{$_} } ) < $PROFILE_FLOOR * $all } keys %misses ) {
        my $small = delete $misses{$name};
        $misses{'all the rest'}{$_} += $small->{$_} for keys %{$small};
    }
    my @rows = map {
        my ( $near, $far ) = @{ $misses{$_} }{qw(local remote)};
        my @shares = ( ( $near + $far ) / $all, $near / ( $near + $far || 1 ), $far / $remote );
        [ $_, $near + $far, map { sprintf '%5.1f', 100 * $_ } @shares ]
    } sort { $misses{$b}{remote} <=> $misses{$a}{remote} } keys %misses;
    return table( [ 'memory', 'misses', '% of all', '% local', '% of remote' ], @rows );
}

sub profiles ($self) {
    my ( @titles, %misses );
    for my $row ( $self->summary ) {
        my ( $kind, $name ) = $row->{metric} =~ $PROFILE or next;
        push @titles, join ', ', map { "$_ $row->{$_}" } 'config', @{ $self->{keys} };
        $misses{ $titles[-1] }{$name}{$kind} = sum( @{ $row->{values} } );
    }
    return
      map { "\nMisses of all rounds by memory: $_\n" . profile_table( %{ $misses{$_} } ) }
      uniq @titles;
}

1;
