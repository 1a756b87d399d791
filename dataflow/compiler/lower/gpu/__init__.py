"""The schedule policy for GPUs: what runs on the host, and how the rest is spread over grids of threads."""
