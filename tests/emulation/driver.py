"""The driver's functions, as C sees them. Each is as lazy and as unforgiving as the real one may be.

Nothing that is queued runs before somebody waits for it. Every allocation is poisoned when fresh, ends at a page that
cannot be touched, and is closed to the host. Breaking a rule is noted in `complaints`, and returns an error.
"""

import ctypes
import itertools
import mmap
import threading
from collections import defaultdict, deque
from ctypes import c_char_p, c_int, c_ubyte, c_uint, c_uint64

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, ILLEGAL_ADDRESS = 1, 2, 100, 700
OUTCOMES = ["", "a bad access", "undefined behaviour", "a partial barrier", "a partial shuffle", "a misaligned atomic"]
CONTEXT, POOL, DEFAULT_STREAM = 0xC0, 0xB0, 1
ATTRIBUTES = {75: 9, 76: 0, 115: 1}  # an sm_90, with memory pools
LIMITS = (2**31 - 1, 65535, 65535, 256, 256, 64)  # the kernels' launch bounds are 256 threads

libc = ctypes.CDLL(None)
libc.mmap.restype, libc.mmap.argtypes = c_uint64, [c_uint64, c_uint64, c_int, c_int, c_int, c_uint64]
libc.mprotect.argtypes, libc.munmap.argtypes = [c_uint64, c_uint64, c_int], [c_uint64, c_uint64]

PROTOTYPES = {}


def api(*types, since=0, context=True):
    """`since` is the version that gave the function this prototype."""

    def register(function):
        PROTOTYPES[function.__name__] = ctypes.CFUNCTYPE(c_int, *types), since, context
        return function

    return register


def put(address, value, kind=c_uint64):
    kind.from_address(address).value = value


class Allocation:
    def __init__(self, size, stream):
        self.length = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        self.mapping = libc.mmap(0, self.length + 2 * mmap.PAGESIZE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        self.start, self.size, self.stream = self.mapping + mmap.PAGESIZE, size, stream
        self.address = self.start + (self.length - size) // 16 * 16
        self.exists = False
        self.protect(True)
        ctypes.memset(self.start, 0xFF, min(self.length, 1 << 26))
        self.protect(False)

    def protect(self, is_open):
        libc.mprotect(self.start, self.length, mmap.PROT_READ | mmap.PROT_WRITE if is_open else 0)


U = c_uint64


class Driver:
    def __init__(self, machine, build):
        """`build` turns a cubin's address into a library for the host."""
        self.machine, self.build = machine, build
        self.plugged_in, self.capacity = False, 5 << 30
        self.version = 13000
        self.lock, self.contexts = threading.RLock(), defaultdict(list)
        self.memory, self.handles, self.numbers = {}, {}, itertools.count(0x1000)
        self.queues, self.done = defaultdict(deque), defaultdict(int)
        self.callbacks = {}
        self.reset_counts()

    def reset_counts(self):
        self.complaints, self.launches = [], []
        self.uploaded = self.downloaded = self.waits = 0
        for name in ("atomics", "shuffles", "barriers"):
            ctypes.c_int64.in_dll(self.machine, name).value = 0

    def count(self, name):
        """Of the atomics, shuffles or barriers that kernels have run."""
        return ctypes.c_int64.in_dll(self.machine, name).value

    def find(self, name, version):
        name = name.decode()
        if name not in PROTOTYPES or version < PROTOTYPES[name][1] or (name.startswith("cuCtx") and version >= 13000):
            return None
        if name not in self.callbacks:
            self.callbacks[name] = PROTOTYPES[name][0](lambda *args: self.enter(name, args))
        return ctypes.cast(self.callbacks[name], ctypes.c_void_p).value

    def enter(self, name, args):
        with self.lock:
            try:
                assert not PROTOTYPES[name][2] or self.contexts[threading.get_ident()], "there is no current context"
                return getattr(self, name)(*args) or 0
            except Exception as error:
                self.complaints.append(f"{name}: {error!r}")
                return ILLEGAL_ADDRESS if "Synchronize" in name else INVALID_VALUE

    def handle(self, address, thing):
        self.handles[number := next(self.numbers)] = thing
        put(address, number)

    # Streams

    def queue(self, stream, action):
        self.queues[stream or DEFAULT_STREAM].append(action)

    def drain(self, stream, until=None):
        while self.queues[stream] and (until is None or self.done[stream] < until):
            self.done[stream] += 1
            self.queues[stream].popleft()()

    def opened(self, allocations, action):
        for one in allocations:
            one.protect(True)
        try:
            return action()
        finally:
            for one in allocations:
                one.protect(False)

    def touch(self, address, size, stream, action):
        def run():
            found = [
                a for a in list(self.memory.values()) if a.exists and a.address <= address <= a.address + a.size - size
            ]
            assert found, f"{size} bytes at {address:#x} are in no allocation"
            self.opened(found, action)

        self.queue(stream, run)

    # Devices and contexts

    @api(c_uint, context=False)
    def cuInit(self, flags):
        return 0 if self.plugged_in else NO_DEVICE

    @api(U, context=False)
    def cuDriverGetVersion(self, version):
        put(version, self.version, c_int)

    @api(U, context=False)
    def cuDeviceGetCount(self, count):
        put(count, 1, c_int)

    @api(U, c_int, context=False)
    def cuDeviceGet(self, device, ordinal):
        assert ordinal == 0
        put(device, 0, c_int)

    @api(U, c_int, c_int, context=False)
    def cuDeviceGetAttribute(self, value, attribute, device):
        put(value, ATTRIBUTES[attribute], c_int)

    @api(U, c_int, since=3020, context=False)
    def cuDeviceTotalMem(self, size, device):
        put(size, self.capacity)

    @api(U, c_int, context=False)
    def cuDevicePrimaryCtxRetain(self, context, device):
        put(context, CONTEXT)

    @api(U, since=4000, context=False)
    def cuCtxPushCurrent(self, context):
        assert context == CONTEXT
        self.contexts[threading.get_ident()].append(context)

    @api(U, since=4000)
    def cuCtxPopCurrent(self, context):
        put(context, self.contexts[threading.get_ident()].pop())

    @api(U, context=False)
    def cuCtxGetCurrent(self, context):
        put(context, CONTEXT if self.contexts[threading.get_ident()] else 0)

    @api(U)
    def cuCtxGetDevice(self, device):
        put(device, 0, c_int)

    @api(U, c_int, U, context=False)
    def cuPointerGetAttribute(self, value, attribute, address):
        assert attribute == 9 and any(0 <= address - one.address < one.size for one in self.memory.values())
        put(value, 0, c_int)

    @api()
    def cuCtxSynchronize(self):
        for stream in list(self.queues):
            self.drain(stream)

    @api(U, c_uint)
    def cuStreamCreate(self, stream, flags):
        self.handle(stream, "stream")

    @api(U)
    def cuStreamSynchronize(self, stream):
        self.waits += 1
        self.drain(stream or DEFAULT_STREAM)

    @api(U, c_uint)
    def cuEventCreate(self, event, flags):
        self.handle(event, None)

    @api(U, U)
    def cuEventRecord(self, event, stream):
        self.handles[event] = stream, self.done[stream] + len(self.queues[stream])

    @api(U, U, U)
    def cuEventElapsedTime(self, milliseconds, start, end):
        """A millisecond for each thing that was queued between the two."""
        put(milliseconds, self.handles[end][1] - self.handles[start][1], ctypes.c_float)

    @api(U, U, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        mark = self.handles[event]
        self.queue(stream, lambda: self.drain(*mark))

    @api(U, since=4000)
    def cuEventDestroy(self, event):
        del self.handles[event]

    # Memory

    @api(U, U)
    def cuMemPoolCreate(self, pool, properties):
        assert list((c_int * 4).from_address(properties)) == [1, 0, 1, 0], "not plain memory of the first device"
        put(pool, POOL)

    @api(U, c_int, U)
    def cuMemPoolSetAttribute(self, pool, attribute, value):
        assert (pool, attribute) == (POOL, 4) and 0 < c_uint64.from_address(value).value < 1 << 40

    @api(U, U, U, U)
    def cuMemAllocFromPoolAsync(self, address, size, pool, stream):
        assert pool == POOL and size > 0
        if size + sum(one.size for one in self.memory.values() if one.stream) > self.capacity:
            return OUT_OF_MEMORY
        one = Allocation(size, stream or DEFAULT_STREAM)
        self.memory[one.address] = one
        self.queue(stream, lambda: setattr(one, "exists", True))
        return put(address, one.address)

    @api(U, U)
    def cuMemFreeAsync(self, address, stream):
        one = self.memory[address]
        assert one.stream, "freed twice"
        one.stream = None

        def free():
            assert one.exists, "freed before it was allocated"
            del self.memory[address]
            libc.munmap(one.mapping, one.length + 2 * mmap.PAGESIZE)

        self.queue(stream, free)

    @api(U, c_ubyte, U, U)
    def cuMemsetD8Async(self, address, byte, size, stream):
        self.touch(address, size, stream, lambda: ctypes.memset(address, byte, size))

    @api(U, U, U, U, since=3020)
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.uploaded += size
        self.touch(target, size, stream, lambda: ctypes.memmove(target, source, size))

    @api(U, U, U, U, since=3020)
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.downloaded += size
        self.touch(source, size, stream, lambda: ctypes.memmove(target, source, size))

    @api(U, U, U, U, since=3020)
    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        held = ctypes.create_string_buffer(size)
        self.touch(source, size, stream, lambda: ctypes.memmove(held, source, size))
        self.touch(target, size, stream, lambda: ctypes.memmove(target, held, size))

    # Kernels

    @api(U, U)
    def cuModuleLoadData(self, module, image):
        self.handle(module, self.build(image))

    @api(U)
    def cuModuleUnload(self, module):
        del self.handles[module]

    @api(U, U, c_char_p)
    def cuModuleGetFunction(self, function, module, name):
        self.handle(function, (module, name.decode()))

    @api(U, *[c_uint] * 7, U, U, U)
    def cuLaunchKernel(self, function, *rest):
        *sizes, shared_bytes, stream, parameters, extra = rest
        assert all(0 < size <= most for size, most in zip(sizes, LIMITS, strict=True)), f"a launch of {sizes}"
        assert sizes[3] * sizes[4] * sizes[5] <= 256 and not shared_bytes and not extra, f"a launch of {sizes}"
        module, name = self.handles[function]
        lengths = itertools.takewhile(bool, map(self.handles[module][f"{name}_size"], itertools.count()))
        addresses = ctypes.cast(parameters, ctypes.POINTER(U))
        values = [ctypes.create_string_buffer(ctypes.string_at(addresses[at], n)) for at, n in enumerate(lengths)]
        self.launches.append((tuple(sizes[:3]), tuple(sizes[3:]), stream))

        def run():
            library, copies = self.handles[module], (U * len(values))(*map(ctypes.addressof, values))
            arguments = library[f"{name}_run"], library.poison_shared_memory, copies, (c_uint * 6)(*sizes)
            existing = [one for one in list(self.memory.values()) if one.exists]
            outcome = self.opened(existing, lambda: self.machine.run_grid(*arguments))
            assert not outcome, f"{name} met {OUTCOMES[outcome]}"

        self.queue(stream, run)
