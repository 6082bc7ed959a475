# Draws the table of `compare PREFIX sizes --csv FILE`, for near or for far cores:
#   gnuplot -c chart.gnuplot FILE far >sizes.svg
set terminal svg size 960,380 font "sans,12" background "white"
set datafile separator comma
stats ARG1 using 4 skip 1 nooutput
last = STATS_columns - 1
bytes(kind) = strcol(3) eq ARG2 && strstrt(strcol(1), kind . ":") == 1 ? real(strcol(1)[strlen(kind) + 2:]) : NaN

set multiplot layout 1,2
set key top left reverse Left
set grid
set datafile missing NaN
set logscale x 2
set xrange [1:2**28]
set xtics ("1 B" 1, "32 B" 32, "1 KiB" 2**10, "32 KiB" 2**15, "1 MiB" 2**20, "32 MiB" 2**25)

set title "Latency, one way (µs)"
set logscale y
plot for [i=4:last] ARG1 using (bytes("latency")):i with lines linewidth (i == last ? 3 : 1.2) title columnhead(i)

set title "Bandwidth (GB/s)"
unset logscale y
plot for [i=4:last] ARG1 using (bytes("bandwidth")):i with lines linewidth (i == last ? 3 : 1.2) title columnhead(i)
