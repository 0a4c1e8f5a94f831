mlec simulate poisson --at rate=3 -n 5 --seed 2
mlec simulate poisson --with "regress rate ~ dose" --at rate.intercept=0,rate.dose=1 --covariates data/doses.csv
