# A fit, and digits that suit the standard error at any scale.
mlec fit normal data/sample.txt
mlec fit normal data/offset.txt
mlec fit normal data/tiny.txt
mlec fit normal data/sample.txt --with "report cv = sigma / mu" --ci profile --level 0.9
mlec fit normal data/rows.txt --column all --se robust
