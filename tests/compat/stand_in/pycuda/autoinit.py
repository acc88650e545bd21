"""Makes a context of its own, not the primary one, and destroys it at exit while engines still live, as PyCUDA does."""

import atexit
from ctypes import byref, c_void_p

from . import driver

context = c_void_p()
if driver.library:
    driver.call("cuCtxCreate_v2", byref(context), 0, 0)
    atexit.register(driver.call, "cuCtxDestroy_v2", context)
