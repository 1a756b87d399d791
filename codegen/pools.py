"""The allocator of a paged container's slots, and the list of its active blocks. Both are arrays of 64-bit words.

A pool is a header, and then a record for each slot. A block keeps its slot from its activation until a collection
finds it inactive, by which time the program has zeroed it. So slots never move under a loop, and need no clearing.
The layout, and the functions that programs call, are in c/pools.h.
"""

import ctypes

from codegen.sources import enum_values


def _declared(names: str) -> list[int]:
    return [enum_values("pools.h")[f"DF_{name}"] for name in names.split()]


CAPACITY, USED, PEAK, FREE = _declared("CAPACITY USED PEAK FREE")
CHANGED, GARBAGE, GROW, HEADER = _declared("CHANGED GARBAGE GROW HEADER")
ACTIVE, KEY, ENTRY, NEXT, RECORD, TAKEN = _declared("ACTIVE KEY ENTRY NEXT RECORD TAKEN")
ITEM_KEY, ITEM_SLOT, ITEM_ROW, ITEM = _declared("ITEM_KEY ITEM_SLOT ITEM_ROW ITEM")

Grower = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""Takes a full pool, and raises its capacity if it can. No block moves."""


def slots_for(capacity: int) -> int:
    """How many slots each of a pool's arrays needs: slot 0 and the header come on top."""
    return capacity + 1 + HEADER // RECORD


def activate(pool: memoryview, table: memoryview, entry: int, key: int) -> None:
    """`pool_activate`, for Python to write an element without compiling anything."""
    if not (slot := table[entry]) and (slot := pool[FREE]):
        pool[FREE] = pool[HEADER + slot * RECORD + NEXT]
    if not slot:
        if pool[USED] == pool[CAPACITY] and pool[GROW]:
            Grower(pool[GROW])(ctypes.addressof(ctypes.c_char.from_buffer(pool)))
        if pool[USED] == pool[CAPACITY]:
            raise MemoryError(f"a pointer node has no room for more than {pool[USED]} blocks. Deactivate some.")
        slot = pool[USED] = pool[USED] + 1
    record = pool[HEADER + slot * RECORD :]
    record[ACTIVE] = pool[CHANGED] = 1
    record[KEY], record[ENTRY], record[NEXT] = key, entry, TAKEN
    pool[PEAK], table[entry] = max(pool[PEAK], slot), slot
