"""The CUDA dialect of the printer, and the way to NVRTC and the driver. NVIDIA's packages are imported on first use."""
