# Rows that are left out, and a group with no fit: every score in the west is 7.
mlec fit normal data/trial.csv --column score --where "site != \"west\""
mlec fit normal data/trial.csv --column score --by site
