mlec compare data/waits.txt normal gamma lognormal
mlec compare data/waits.txt exponential weibull --nested
mlec compare data/counts.txt poisson negative_binomial --gof --replicates 99
