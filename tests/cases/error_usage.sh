mlec fit normal
mlec fit normal data/sample.txt --levle 0.9
mlec fit normal data/sample.txt --level 95
mlec fit normal data/sample.txt --plot fit.pdf
mlec fit normal data/sample.txt -o nowhere/fit.txt
# An option that would be ignored is rejected.
mlec fit normal data/sample.txt --replicates 50
mlec fit normal data/trial.csv --se expected --cluster site
mlec check normal --skip 1
mlec simulate normal --at mu=0,sigma=1 -n 5 --no-header
mlec derive normal --csv
mlec compare data/sample.txt --nested
mlec predict normal data/sample.txt --ci profile
mlec study normal --at mu=0,sigma=1 -n 10 --start mu=1
