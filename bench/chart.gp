# The chart of bench/run, which puts these before it: "lab", "nodes", "cases", "configs", and
# the data blocks $panel1 and $panel2.
set terminal svg size (cases > 6 ? 200 + 85 * cases : 760),660 noenhanced font 'sans,12' \
    background 'white'
set output 'chart.svg'

# Bars are medians, and whiskers reach from the lowest round to the highest.
set style data histogram
set style histogram errorbars gap 1.5 linewidth 1
set style fill solid 1 border rgb '#333333'
set linetype 1 linecolor rgb '#bbbbbb'
set linetype 2 linecolor rgb '#e69f00'
set linetype 3 linecolor rgb '#0072b2'
set linetype 4 linecolor rgb '#56b4e9'
set border 3
set grid ytics
set tics nomirror
set xtics scale 0 font ',10'
set bmargin 5
set key outside right top reverse Left
set xrange [-0.6:cases - 0.4]
set yrange [0:*]

if (lab) {
    heading = 'Cache misses counted in an emulator, not timings of real hardware'
    first = 'Local share, % (higher is better)'
    second = sprintf('Share of the busiest node, %% (%.0f is ideal)', 100.0 / nodes)
    set yrange [0:100]
} else {
    heading = sprintf('Measured on %d NUMA node%s', nodes, nodes > 1 ? 's' : '')
    first = 'Throughput, % of ' . word(configs, 1) . ' (higher is better)'
    second = 'Mean latency, % of ' . word(configs, 1) . ' (lower is better)'
}

bars = 'using 3 * i - 1 : 3 * i : 3 * i + 1 : xtic(1) title word(configs, i) linetype i'
set multiplot layout 2,1 title heading
set title first
plot for [i = 1:words(configs)] $panel1 @bars
set title second
plot for [i = 1:words(configs)] $panel2 @bars
unset multiplot
