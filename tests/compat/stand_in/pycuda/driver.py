import ctypes
from ctypes import byref, c_size_t, c_void_p

import numpy as np

try:
    library = ctypes.CDLL("libcuda.so.1")
    library = library if library.cuInit(0) == 0 else None
except OSError:
    library = None


def call(function, *arguments):
    status = getattr(library, function)(*arguments)
    assert status == 0, f"{function} gave {status}"


class DeviceAllocation:
    """It starts full of NaNs, so that whatever is left unwritten shows."""

    def __init__(self, size):
        self._address = c_void_p()
        if library:
            call("cuMemAlloc_v2", byref(self._address), c_size_t(size))
        else:
            self._memory = np.empty(size, np.uint8)
            self._address.value = self._memory.ctypes.data
        memcpy_htod(self, np.full(size, 255, np.uint8))

    def __int__(self):
        return self._address.value


class Stream:
    def __init__(self):
        handle = c_void_p()
        if library:
            call("cuStreamCreate", byref(handle), 1)  # It does not wait for the default stream.
        self.handle = handle.value or 0

    def synchronize(self):
        if library:
            call("cuStreamSynchronize", c_void_p(self.handle))


def _copy(to, source, size, stream):
    if library is None:
        ctypes.memmove(to, source, size)
        return
    call("cuMemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), c_void_p(stream and stream.handle))
    if stream is None:
        call("cuCtxSynchronize")


def memcpy_htod(to, array, stream=None):
    assert array.flags.c_contiguous
    _copy(int(to), array.ctypes.data, array.nbytes, stream)


def memcpy_dtoh(array, source, stream=None):
    _copy(array.ctypes.data, int(source), array.nbytes, stream)


def pagelocked_empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if library is None:
        return np.empty(shape, dtype)
    address = c_void_p()
    call("cuMemAllocHost_v2", byref(address), c_size_t(size))
    return np.frombuffer((ctypes.c_char * size).from_address(address.value), dtype).reshape(shape)


mem_alloc = DeviceAllocation
memcpy_htod_async = memcpy_htod
memcpy_dtoh_async = memcpy_dtoh
