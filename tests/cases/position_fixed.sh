mlec fit normal data/sample.txt --fix sigma=1
