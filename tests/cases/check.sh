mlec check binomial
mlec check models/doubled.model data/sample.txt
