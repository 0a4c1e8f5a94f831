mlec predict poisson data/trial.csv --column visits --with "regress rate ~ dose" --new data/doses.csv
