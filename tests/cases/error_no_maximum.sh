mlec fit normal data/zeros.txt
mlec fit bernoulli data/separated.csv --column cured --with "regress p ~ dose"
