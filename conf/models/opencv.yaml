# YuNet and SFace, downloaded once from huggingface.co.
pack: opencv
