# All pairs of the test people, with 95% intervals, and the FRUITS latency.
confidence: 0.95
