mlec fit normal data/word.txt
mlec fit bernoulli data/counts.txt
mlec fit normal data/trial.csv
