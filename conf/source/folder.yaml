# The main source, of any kind: see docs/sources.md. `init` fills in the path.
path: ???
