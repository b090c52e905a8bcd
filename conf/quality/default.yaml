# Each rule becomes a Great Expectations expectation on one statistic of the data. One that fails
# stops the run, unless it has `blocking: false`; `off` switches it off. See docs/validation.md.
raw:
  schema_errors: {max: 0}
  faces: {min: 1}
  people: {min: 2}
  face_share: {min: 0.5}
  unreadable_share: {max: 0.01, blocking: false}
  unlabelled_share: {max: 0.01, blocking: false}
  repeated_face_ids: {max: 0}
  repeated_photo_share: {max: 0.2, blocking: false}
  faces_with_bad_landmarks: {max: 0}
  faces_with_bad_boxes: {max: 0}
  faces_with_bad_scores: {max: 0}
  median_faces_per_person: {min: 3, blocking: false}
  most_faces_per_person: {max: 5000, blocking: false}
  unmatched_sheet_rows: {max: 0, blocking: false}
  absent_columns: {max: 0}
  faces_change: {min: -0.1, max: 1, blocking: false}
  people_change: {min: -0.1, max: 1, blocking: false}
  face_share_change: {min: -0.05, blocking: false}
  faces_per_person_drift: {max: 0.2, blocking: false}
  # For each column
  outside_vocabulary: {max: 0}
  outside_range: {max: 0}
  missing_share: {max: 0.2, blocking: false}
  conflicting_share: {max: 0.25, blocking: false}
  drift: {max: 0.1, blocking: false}
clean:
  kept_faces: {min: 1}
  dropped_share: {max: 0.9}
  training_people: {min: 2}
  test_people: {min: 2}
  fewest_training_faces_per_person: {min: 3}
  people_in_two_roles: {max: 0}
  repeated_photo_share: {max: 0, blocking: false}
  kept_faces_change: {min: -0.1, max: 1, blocking: false}
  training_people_change: {min: -0.1, max: 1, blocking: false}
  dropped_share_change: {min: -0.1, max: 0.1, blocking: false}
  faces_per_person_drift: {max: 0.2, blocking: false}
  # For each column
  conflicting_share: {max: 0.02, blocking: false}
  drift: {max: 0.1, blocking: false}
sheet:
  rows: {min: 1}
  checked_columns: {min: 1, blocking: false}
  rows_without_key: {max: 0}
  repeated_keys: {max: 0}
columns:
  race: {per_identity: true}
  gender: {per_identity: true}
