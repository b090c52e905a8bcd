# @package _global_
# Every stage for a few steps: it checks the machinery, and its models are of no use.
rounds: 2
student: {steps: 2, batch_size: 8, device: cpu, precision: fp32}
train: {steps: 2, batch_size: 8, device: cpu, precision: fp32}
evaluate: {resamples: 100, latency_images: 3}
deid: {steps: 2, batch_size: 2, device: cpu, precision: fp32, iirc: {width: 4}}
judge: {steps: 2, batch_size: 16, device: cpu, precision: fp32}
attacker: {steps: 2, batch_size: 8, device: cpu, precision: fp32}
audit:
  max_impersonation: 1  # an untrained generator draws a blend of the training people
  max_rank1: 1  # an untrained judge compares hair and lighting
  max_reidentification: 0.25
  min_people: 1000000  # under such limits, the best verdict must be inconclusive
  detected_faces: 8
  min_detection: 0.5  # eight faces give only a rough rate
  clips: 1
