# Only drop faces: no face ever changes its label.
merge: false
move: false
paper: null
