mlec fit models/unclosed.model data/sample.txt
mlec fit normal data/sample.txt --with "report twice = 2mu"
