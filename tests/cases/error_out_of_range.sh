mlec fit normal data/vast.txt
