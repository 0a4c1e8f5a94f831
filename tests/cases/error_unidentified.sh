mlec fit models/sum.model data/sample.txt
