"""Margin-softmax training, and the loop that every trained model shares."""
