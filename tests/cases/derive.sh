mlec derive bernoulli
mlec derive exponential --latex
