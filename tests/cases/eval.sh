mlec eval normal data/sample.txt --at mu=-1,sigma=2
