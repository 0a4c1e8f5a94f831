mlec fit models/two_rates.model data/sample.txt
