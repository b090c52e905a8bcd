# A CIAGAN that trains in minutes on a CPU.
method: ciagan
