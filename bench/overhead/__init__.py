"""What a call, an object and a start cost on miniray, on Ray and in the standard library."""

NUM_CPUS = 2
