mlec test normal data/sample.txt "mu = 5" "sigma = 1"
mlec test normal data/sample.txt "-mu = -4"
mlec test uniform data/sample.txt "theta = 9"
mlec test uniform data/sample.txt "theta = 1"
mlec test normal data/sample.txt "mu = 5" --se robust
