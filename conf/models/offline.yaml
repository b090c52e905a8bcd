# MTCNN and the ResNet of dlib, from packages that are already installed.
pack: offline
