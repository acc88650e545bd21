"""The little of PyCUDA that the scripts use, on the driver itself. Without a GPU, device memory is the host's."""
