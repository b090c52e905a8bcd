# A folder with one folder of photos per person. `init` fills in the path.
path: ???
