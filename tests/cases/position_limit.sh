mlec fit negative_binomial data/even_counts.txt
