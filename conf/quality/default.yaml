# Each entry becomes a Great Expectations expectation on one statistic of the data. One that
# fails stops the run, unless it has `blocking: false`. docs/pipeline.md lists the statistics.
raw:
  faces: {min: 1}
  people: {min: 2}
  face_share: {min: 0.5}
  repeated_face_ids: {max: 0}
  faces_with_bad_landmarks: {max: 0}
  unreadable_share: {max: 0.01, blocking: false}
  unlabelled_share: {max: 0.01, blocking: false}
  repeated_photo_share: {max: 0.2, blocking: false}
clean:
  training_people: {min: 2}
  test_people: {min: 2}
  fewest_training_faces_per_person: {min: 3}
  people_in_two_roles: {max: 0}
  dropped_share: {max: 0.9}
  repeated_photo_share: {max: 0, blocking: false}
