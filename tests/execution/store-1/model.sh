#!/bin/sh
. ./deck
[ $k = 2.0 ] && { echo diverged; exit 3; }
printf "t y\n0 $k\n0.5 $x\n1 $(cat mesh)\n" > out
echo END
