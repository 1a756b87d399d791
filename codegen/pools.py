"""The allocator of a paged container's slots, and the list of its active blocks. Both are arrays of 64-bit words.

A pool is a header, and then a record for each slot. A block keeps its slot from its activation until a collection
finds it inactive, by which time the program has zeroed it. So slots never move under a loop, and need no clearing.
"""

from __future__ import annotations

import ctypes

CAPACITY, USED, PEAK, FREE, LOCK, CHANGED, GARBAGE, GROW = range(8)
"""The header: the last slot that may be, is, and ever was in use; the first free one below those; flags; and the
address of a `Grower`, or 0."""
HEADER = 8
ACTIVE, KEY, ENTRY, NEXT = range(4)
"""A record: the mask, the block's row-major number, its place in the table, and the next free slot or `TAKEN`."""
RECORD = 4
TAKEN = -1

ITEM_KEY, ITEM_SLOT, ITEM_ROW = range(3)
"""A list is a count and then items. `ITEM_ROW` is the number of the first item with the same first coordinate."""
ITEM = 3

_ENUM = ", ".join(f"DF_{name} = {value}" for name, value in dict(globals()).items() if name.isupper())

Grower = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""Takes a full pool, and raises its capacity if it can. No block moves."""

# These run seldom or briefly, so they are compiled for a quick build.
_START = """\
#ifdef __clang__
#define DF_POOL static __attribute__((noinline, minsize)) void
#else
#define DF_POOL static __attribute__((noinline, optimize("O1"))) void
#endif"""

_FUNCTIONS = {
    "pool_activate": """\
__attribute__((cold))
DF_POOL df_pool_activate(df_context *context, int64_t *pool, int32_t *table, int64_t entry, int64_t key) {
  while (__atomic_exchange_n(&pool[DF_LOCK], 1, __ATOMIC_ACQUIRE))
    while (__atomic_load_n(&pool[DF_LOCK], __ATOMIC_RELAXED)) {}
  int64_t *records = pool + DF_HEADER, slot = table[entry];
  if (!slot && (slot = pool[DF_FREE])) pool[DF_FREE] = records[slot * DF_RECORD + DF_NEXT];
  if (!slot && pool[DF_USED] == pool[DF_CAPACITY] && pool[DF_GROW]) ((void (*)(int64_t *))pool[DF_GROW])(pool);
  if (!slot && pool[DF_USED] < pool[DF_CAPACITY]) slot = ++pool[DF_USED];
  if (slot) {
    int64_t *record = records + slot * DF_RECORD;
    record[DF_ACTIVE] = pool[DF_CHANGED] = 1;
    record[DF_KEY] = key, record[DF_ENTRY] = entry, record[DF_NEXT] = DF_TAKEN;
    if (slot > pool[DF_PEAK]) pool[DF_PEAK] = slot;
    __atomic_store_n(&table[entry], slot, __ATOMIC_RELEASE);
  }
  __atomic_store_n(&pool[DF_LOCK], 0, __ATOMIC_RELEASE);
  if (!slot) context->fail(context, DF_NO_MEMORY, 0, 0);
}""",
    "pool_collect": """\
DF_POOL df_pool_collect(df_context *context, int64_t *pool, int32_t *table) {
  if (!pool[DF_GARBAGE]) return;
  pool[DF_GARBAGE] = pool[DF_FREE] = 0;
  for (int64_t slot = pool[DF_USED]; slot; slot--) {
    int64_t *record = pool + DF_HEADER + slot * DF_RECORD;
    if (record[DF_ACTIVE]) continue;
    if (record[DF_NEXT] == DF_TAKEN) table[record[DF_ENTRY]] = 0;
    record[DF_NEXT] = pool[DF_FREE];
    if (slot == pool[DF_USED]) pool[DF_USED]--;
    else pool[DF_FREE] = slot;
  }
}""",
    # A radix sort by key, to and fro between the two halves of the list's memory.
    "pool_list": """\
DF_POOL df_pool_list(df_context *context, int64_t *pool, int64_t *list, int64_t key_bytes, int64_t row) {
  if (!pool[DF_CHANGED]) return;
  typedef struct { int64_t key, slot, row; } item;
  item *from = (item *)(list + 1), *to = from + pool[DF_USED], *other;
  if (key_bytes & 1) other = from, from = to, to = other;
  int64_t count = pool[DF_CHANGED] = 0;
  for (int64_t slot = 1; slot <= pool[DF_USED]; slot++) {
    int64_t *record = pool + DF_HEADER + slot * DF_RECORD;
    if (record[DF_ACTIVE]) from[count++] = (item){record[DF_KEY], slot};
  }
  for (int shift = 0; shift < 8 * key_bytes; shift += 8, other = from, from = to, to = other) {
    uint32_t starts[257] = {0};
    for (int64_t at = 0; at < count; at++) starts[(from[at].key >> shift & 255) + 1]++;
    for (int digit = 0; digit < 256; digit++) starts[digit + 1] += starts[digit];
    for (int64_t at = 0; at < count; at++) to[starts[from[at].key >> shift & 255]++] = from[at];
  }
  for (int64_t at = 0, first = 0, end = 0; at < count; from[at++].row = first)
    if (from[at].key >= end) first = at, end = (from[at].key / row + 1) * row;
  list[0] = count;
}""",
}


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


def helpers_for(function: str) -> dict[str, str]:
    """The C that a call needs, if it is a call of one of the functions above."""
    return {"pools": f"enum {{ {_ENUM} }};\n{_START}", function: _FUNCTIONS[function]} if function in _FUNCTIONS else {}
