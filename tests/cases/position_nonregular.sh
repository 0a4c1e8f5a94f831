mlec fit weibull3 data/waits.txt
