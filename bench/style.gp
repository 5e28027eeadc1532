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
