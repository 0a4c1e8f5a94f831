# Odds ratios, rate ratios and censoring.
mlec fit bernoulli data/trial.csv --column cured --with "regress p ~ dose + site"
mlec fit poisson data/trial.csv --column visits --with "regress rate ~ dose" --cluster site
mlec fit weibull data/trial.csv --column weeks --with "censored right if relapsed == 0"
