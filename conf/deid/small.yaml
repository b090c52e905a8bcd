# A generator that trains in minutes on a CPU.
{}
