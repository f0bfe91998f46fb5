"""A script that prints the UUID and the bytes of each visible GPU, in CUDA's order.

It runs in a process of its own, since a process that has initialised CUDA cannot safely fork.
"""

import ctypes


def main() -> None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    count, device, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    uuid = ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return
    for ordinal in range(count.value):
        if (
            cuda.cuDeviceGet(ctypes.byref(device), ordinal)
            or cuda.cuDeviceGetUuid_v2(uuid, device)
            or cuda.cuDeviceTotalMem_v2(ctypes.byref(size), device)
        ):
            return
        print(uuid.raw.hex(), size.value)


if __name__ == "__main__":
    main()
