/* The allocator of a paged container's slots, and the list of its active blocks. See pools.py. */

#pragma once
#include "context.h"

/* A pool's header: the last slot that may be, is, and ever was in use; the first free one below those; flags; and the
   address of a function that raises the capacity, or 0. The last member of each of these enums is the size. */
enum { DF_CAPACITY, DF_USED, DF_PEAK, DF_FREE, DF_LOCK, DF_CHANGED, DF_GARBAGE, DF_GROW, DF_HEADER };
/* A slot's record: the mask, the block's row-major number, its place in the table, and the next free slot. */
enum { DF_ACTIVE, DF_KEY, DF_ENTRY, DF_NEXT, DF_RECORD };
enum { DF_TAKEN = -1 }; /* in place of the next free slot */
/* A list is a count and then items. An item's row is the number of the first item with the same first coordinate. */
enum { DF_ITEM_KEY, DF_ITEM_SLOT, DF_ITEM_ROW, DF_ITEM };

/* These run seldom or briefly, so they are compiled for a quick build. */
#ifdef __clang__
#define DF_POOL static __attribute__((noinline, minsize)) void
#else
#define DF_POOL static __attribute__((noinline, optimize("O1"))) void
#endif

/* Gives a slot to the block at `table[entry]`. Any thread may call it. */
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
}

/* Frees the slots of the blocks that are no longer active. */
DF_POOL df_pool_collect(DF_UNUSED df_context *context, int64_t *pool, int32_t *table) {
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
}

/* Lists the active blocks, by a radix sort on their keys between the two halves of the list's memory. */
DF_POOL df_pool_list(DF_UNUSED df_context *context, int64_t *pool, int64_t *list, int64_t key_bytes, int64_t row) {
  if (!pool[DF_CHANGED]) return;
  typedef struct { int64_t key, slot, row; } item;
  item *from = (item *)(list + 1), *to = from + pool[DF_USED], *other;
  if (key_bytes & 1) other = from, from = to, to = other;
  int64_t count = pool[DF_CHANGED] = 0;
  for (int64_t slot = 1; slot <= pool[DF_USED]; slot++) {
    int64_t *record = pool + DF_HEADER + slot * DF_RECORD;
    if (record[DF_ACTIVE]) from[count++] = (item){record[DF_KEY], slot, 0};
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
}
