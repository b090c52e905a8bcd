# CAST with thresholds derived from the scores of each teacher.
merge: true
move: true
paper: null
