# @package _global_
# Every stage for a few steps: it checks the machinery, and its models are of no use.
rounds: 2
student: {steps: 2, batch_size: 8, device: cpu, precision: fp32}
train: {steps: 2, batch_size: 8, device: cpu, precision: fp32}
evaluate: {resamples: 100, latency_images: 3}
deid: {steps: 2, batch_size: 2, width: 4, device: cpu, precision: fp32}
# An untrained generator draws no faces. The limits on re-identification still hold.
audit: {min_detection: 0, max_impersonation: 1}
