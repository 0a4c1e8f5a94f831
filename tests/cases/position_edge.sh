mlec fit uniform data/sample.txt
