mlec study exponential --at rate=2 -n 10,100 --replicates 200
