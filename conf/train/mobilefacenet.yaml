# A small network from scratch. It needs thousands of people.
backbone: mobilefacenet
