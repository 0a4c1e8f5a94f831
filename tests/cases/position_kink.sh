mlec fit laplace data/sample.txt
