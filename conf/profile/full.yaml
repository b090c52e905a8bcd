# @package _global_
# Training lengths that fit the data and the hardware.
{}
