# Facewright's pipeline. A workspace's copy is rewritten on every run: put settings in
# conf/config.yaml, and stages of your own in a dvc.yaml in a subfolder.
#
# `pins` in params.yaml holds what DVC cannot see for itself: a hash of each stage's code, the
# hashes of the pack's models, the list of CAST rounds, and a hash of each named test set.
# `tested` is out/test_sets or, where no set is named, a file that never changes.
stages:
  preflight:
    desc: Compose the settings, list the source, and pin the code and the models.
    cmd: python -m facewright.tasks preflight
    always_changed: true
    outs:
      - params.yaml: {cache: false, persist: true}
      - inputs/listing.parquet: {persist: true}
      - inputs/labels.parquet: {persist: true}
      # A person writes this one. As an out it is cached, pushed and checked out with the rest.
      - inputs/choices.csv: {persist: true}

  ingest:
    desc: Detect, align and embed the face of every photo that its label names.
    cmd: python -m facewright.tasks ingest
    deps: [inputs/listing.parquet, inputs/salt]
    params: [ingest, pins.detector, pins.recogniser, pins.code.ingest]
    outs: [out/faces]
    metrics: [metrics/ingest.json]

  attributes:
    desc: Give each face its labels from the sheets, and measure its pose.
    cmd: python -m facewright.tasks attributes
    deps: [out/faces, inputs/labels.parquet]
    params: [pins.code.attributes]
    outs: [out/attributes]
    metrics: [metrics/attributes.json]

  validate_raw:
    desc: Stop unless the ingested faces meet expectations.
    cmd: python -m facewright.tasks validate_raw
    deps: [out/faces, out/attributes]
    params: [quality.raw, quality.columns, pins.baseline, pins.code.validate_raw]
    outs: [out/gates/raw]
    metrics: [metrics/validate_raw.json]

  split:
    desc: Hold out people for validation and for testing.
    cmd: python -m facewright.tasks split
    deps: [inputs/choices.csv, out/faces, out/gates/raw]
    params: [split, pins.code.split]
    outs: [out/split.parquet]
    metrics: [metrics/split.json]

  test_set:
    foreach: ${pins.test_sets}
    do:
      desc: Find and align the faces of a named test set, once for every model.
      cmd: python -m facewright.tasks test_set@${key}
      params: ["pins.test_sets.${key}.content", pins.detector, pins.recogniser, pins.code.test_set]
      outs: ["out/test_sets/${key}/prepared"]
      metrics: ["metrics/test_set_${key}.json"]

  teacher:
    foreach: ${pins.rounds}
    do:
      desc: Appoint the pack as teacher, or later the better of teacher and student.
      cmd: python -m facewright.tasks teacher@${key}
      deps: [inputs/choices.csv, out/faces, out/split.parquet, "${item.after}", "${item.tested}"]
      params: ["pins.rounds.${key}", pins.recogniser, pins.code.teacher]
      outs: ["out/rounds/${key}/teacher"]
      metrics: ["metrics/teacher_${key}.json"]

  clean:
    foreach: ${pins.rounds}
    do:
      desc: Clean the raw set with this round's teacher.
      cmd: python -m facewright.tasks clean@${key}
      deps:
        - inputs/choices.csv
        - out/faces
        - out/split.parquet
        - out/rounds/${key}/teacher
        - ${item.after}
      params: [clean, pins.code.clean]
      outs: ["out/rounds/${key}/cleaned"]
      metrics: ["metrics/clean_${key}.json"]

  deduplicate:
    desc: Remove near copies, and faces of people who are tested on.
    cmd: python -m facewright.tasks deduplicate
    deps:
      - inputs/choices.csv
      - out/faces
      - out/split.parquet
      - out/rounds/${pins.last}/teacher
      - out/rounds/${pins.last}/cleaned
      - ${pins.tested}
    params: [deduplicate, pins.choices, pins.code.deduplicate]
    outs: [out/dataset]
    metrics: [metrics/deduplicate.json]

  describe:
    desc: Extend the attributes with models, and compare the data before and after cleaning.
    cmd: python -m facewright.tasks describe
    deps: [out/faces, out/split.parquet, out/dataset, out/attributes, out/rounds/1/teacher]
    params: [attributes, pins.attribute_models, pins.code.describe]
    outs: [out/described]
    metrics: [metrics/describe.json]

  validate_clean:
    desc: Stop unless the cleaned dataset meets expectations.
    cmd: python -m facewright.tasks validate_clean
    deps: [out/faces, out/split.parquet, out/dataset, out/attributes]
    params: [quality.clean, quality.columns, pins.baseline, pins.code.validate_clean]
    outs: [out/gates/clean]
    metrics: [metrics/validate_clean.json]

  train:
    desc: Train the recogniser on the cleaned training people.
    cmd: python -m facewright.tasks train
    deps:
      - out/faces
      - out/split.parquet
      - out/dataset
      - out/gates/clean
      - out/rounds/${pins.last}/teacher/model.onnx
    params: [train, pins.code.train]
    outs: [out/model]
    metrics: [metrics/train.json]

  evaluate:
    desc: Score the recogniser, and the pack beside it, on all pairs of the test people.
    cmd: python -m facewright.tasks evaluate
    deps:
      - out/faces
      - out/split.parquet
      - out/dataset
      - out/described
      - out/model
      - out/rounds/1/teacher
    params: [evaluate, pins.code.evaluate]
    outs: [out/evaluation]
    metrics: [metrics/evaluate.json]

  pack_score:
    foreach: ${pins.test_sets}
    do:
      desc: Score the pack on a named test set.
      cmd: python -m facewright.tasks pack_score@${key}
      deps: ["out/test_sets/${key}/prepared"]
      params: [evaluate, "pins.test_sets.${key}.pooling", pins.recogniser, pins.code.pack_score]
      outs: ["out/scores/${key}/pack"]
      metrics: ["metrics/pack_score_${key}.json"]

  score:
    foreach: ${pins.test_sets}
    do:
      desc: Score the recogniser on a named test set, and count the overlap with its training.
      cmd: python -m facewright.tasks score@${key}
      deps:
        - out/faces
        - out/split.parquet
        - out/dataset
        - out/model
        - out/test_sets/${key}/prepared
        - out/scores/${key}/pack
      params: [evaluate, "pins.test_sets.${key}.pooling", pins.code.score]
      outs: ["out/scores/${key}/trained"]
      metrics: ["metrics/score_${key}.json"]

  latency:
    desc: Time detection to matching on one core, for the FRUITS track.
    cmd: python -m facewright.tasks latency
    deps: [out/faces, out/split.parquet, out/dataset, out/model]
    params: [evaluate, pins.detector, pins.code.latency]
    metrics: [metrics/latency.json]

  train_deid:
    desc: Train the identity-conditioned generator, guided by the pack.
    cmd: python -m facewright.tasks train_deid
    deps: [out/faces, out/split.parquet, out/dataset, out/gates/clean, out/rounds/1/teacher]
    params: [deid, pins.code.train_deid]
    outs: [out/generator]
    metrics: [metrics/train_deid.json]

  candidate:
    desc: Replace each face in the cleaned dataset, and fill those that still match.
    cmd: python -m facewright.tasks candidate
    deps: [out/faces, out/split.parquet, out/dataset, out/generator, out/rounds/1/teacher]
    params: [candidate, release.key_fingerprint, pins.detector, pins.code.candidate]
    outs: [out/candidate]
    metrics: [metrics/candidate.json]

  train_judge:
    desc: Train a recogniser from scratch, as an independent judge for the audit.
    cmd: python -m facewright.tasks train_judge
    deps:
      - out/faces
      - out/split.parquet
      - out/dataset
      - out/gates/clean
      - out/rounds/1/teacher/model.onnx
    params: [judge, pins.code.train_judge]
    outs: [out/judge]
    metrics: [metrics/train_judge.json]

  train_attacker:
    desc: Fine-tune the pack's recogniser to see through the training people's released faces.
    cmd: python -m facewright.tasks train_attacker
    deps: [out/faces, out/split.parquet, out/dataset, out/candidate, out/rounds/1/teacher]
    params: [attacker, pins.code.train_attacker]
    outs: [out/attacker]
    metrics: [metrics/train_attacker.json]

  audit:
    desc: Measure how often the candidate's faces are traced to the real people.
    cmd: python -m facewright.tasks audit
    deps:
      - out/faces
      - out/split.parquet
      - out/dataset
      - out/rounds/1/teacher
      - out/generator
      - out/candidate
      - out/judge
      - out/attacker
    params:
      - audit
      - candidate.identity
      - judge.backbone
      - pins.detector
      - pins.recogniser
      - pins.judges
      - pins.code.audit
    metrics: [metrics/audit.json]

  release:
    desc: Publish the candidate under fresh ids if the audit or an opt-in allows, or withhold it.
    cmd: python -m facewright.tasks release
    deps: [out/candidate, metrics/audit.json]
    params: [release, pins.opt_ins, pins.code.release]
    outs: [out/release]
    metrics: [metrics/release.json]

  report:
    desc: Write the report, with faces and without, and the gallery of decisions.
    cmd: python -m facewright.tasks report
    deps: [inputs/choices.csv, metrics, out/faces, out/dataset, out/release, "${pins.tested}"]
    params: [pins.report, pins.code.report]
    outs: [out/report]
