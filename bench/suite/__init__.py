"""The benchmarks, which bench/run starts."""
