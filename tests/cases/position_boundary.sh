mlec fit bernoulli data/zeros.txt
