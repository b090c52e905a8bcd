# @package _global_
# CAST as published (Zhu et al., WebFace260M). Its cosines suit ArcFace models only.
ingest:
  match_label: false
clean:
  merge: true
  move: false
  paper:
    similarity: [0.5, 0.55, 0.6]
    merge: 0.7
    delete: 0.5
    duplicate: 0.95
    overlap: 0.7
