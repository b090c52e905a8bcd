# The packaged defaults. A workspace's conf/config.yaml starts from this file. A setting that no
# file here mentions has the default of its Pydantic model: see docs/configuration.md.
defaults:
  - _self_
  - source: folder
  - models: offline
  - quality: default
  - clean: derived
  - train: finetune
  - evaluate: default
  - deid: iirc_small
  - compute: local
  - storage: embedded
  - profile: full

# `auto` is chosen from the data and the hardware on the first run, and kept in resolved.yaml.
ingest:
  shards: auto
split:
  test_share: auto
  validation_share: auto
student:
  steps: auto
  device: auto
  precision: auto
train:
  steps: auto
  device: auto
  precision: auto
deid:
  steps: auto
  device: auto
  precision: auto
judge:
  backbone: micro
  seed: 1  # or it could start from the same weights as a pack that was trained here
  steps: auto
  device: auto
  precision: auto
attacker:
  steps: auto
  device: auto
  precision: auto
