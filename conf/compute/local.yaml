# Every core of this machine.
workers: null
