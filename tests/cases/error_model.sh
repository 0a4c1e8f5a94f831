mlec fit models/misspelt.model data/sample.txt
mlec check models/no_density.model
mlec fit nromal data/sample.txt
mlec fit normal data/sample.txt --fix sigam=1
mlec check models/circular.model
