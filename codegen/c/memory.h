/* The memory that programs borrow for transients and queues. It is compiled as part of the runtime.
   The system takes longer to map fresh pages than a program takes to fill them, so a few large blocks are kept from
   one use to the next. */

#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sys/mman.h>

#include "context.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, SMALLEST_KEPT = 256 << 10, MOST_KEPT = 8, MOST_BYTES_KEPT = 512 << 20 };

/* The oldest first. Nobody waits for `busy`, since a fork may leave it set: whoever finds it so does without. */
static struct { int busy, count; int64_t bytes; df_block *blocks[MOST_KEPT]; } kept;

static int lock_kept(void) { return !__atomic_exchange_n(&kept.busy, 1, __ATOMIC_ACQUIRE); }
static void unlock_kept(void) { __atomic_store_n(&kept.busy, 0, __ATOMIC_RELEASE); }

static df_block *remove_kept(int at) {
  df_block *block = kept.blocks[at];
  kept.count--, kept.bytes -= block->bytes;
  __builtin_memmove(kept.blocks + at, kept.blocks + at + 1, (kept.count - at) * sizeof block);
  return block;
}

static void release(df_block *block) {
  if (block->bytes < SMALLEST_KEPT || block->bytes > MOST_BYTES_KEPT || !lock_kept()) {
    __builtin_free(block->start);
    return;
  }
  while (kept.count == MOST_KEPT || kept.bytes + block->bytes > MOST_BYTES_KEPT) __builtin_free(remove_kept(0)->start);
  kept.blocks[kept.count++] = block, kept.bytes += block->bytes;
  unlock_kept();
}

/* The newest block that is large enough, and not much larger. */
static df_block *reused_block(int64_t bytes) {
  df_block *block = 0;
  if (bytes < SMALLEST_KEPT || !lock_kept()) return 0;
  for (int at = kept.count - 1; at >= 0 && !block; at--)
    if (kept.blocks[at]->bytes >= bytes && kept.blocks[at]->bytes / 2 <= bytes) block = remove_kept(at);
  unlock_kept();
  return block;
}

/* Frees what is kept. Returns how many bytes that was. */
int64_t dataflow_release_memory(void) {
  if (!lock_kept()) return 0;
  int64_t bytes = kept.bytes;
  while (kept.count) __builtin_free(remove_kept(0)->start);
  unlock_kept();
  return bytes;
}

static df_block *new_block(int64_t bytes, int zeroed) {
  uint64_t padded = (uint64_t)bytes + sizeof(df_block) + CACHE_LINE;
  char *start = zeroed ? __builtin_calloc(padded, 1) : __builtin_malloc(padded);
  if (!start) return 0;
#ifdef MADV_HUGEPAGE
  uint64_t first = ((uint64_t)start + HUGE_PAGE - 1) & -(uint64_t)HUGE_PAGE;
  if (bytes >= 2 * HUGE_PAGE) madvise((void *)first, (uint64_t)start + padded - first, MADV_HUGEPAGE);
#endif
  df_block *block = (df_block *)(((uint64_t)start + sizeof(df_block) + CACHE_LINE) & -(uint64_t)CACHE_LINE) - 1;
  *block = (df_block){release, start, bytes};
  return block;
}

static void *allocate(int64_t count, int64_t size, int zeroed) {
  int64_t bytes;
  if (count < 0 || __builtin_mul_overflow(count, size, &bytes)) return 0;
  df_block *block = reused_block(bytes);
  if (block && zeroed) __builtin_memset(block + 1, 0, bytes);
  if (!block) block = new_block(bytes, zeroed);
  if (!block && dataflow_release_memory()) block = new_block(bytes, zeroed);
  return block ? block + 1 : 0;
}

static int grow(df_queue *queue, int64_t size) {
  if (queue->head) __builtin_memmove(queue->items, queue->items + queue->head * size, queue->length * size);
  queue->head = 0;
  int64_t capacity = 2 * queue->length + 64;
  char *items = __builtin_realloc(queue->items, capacity * size);
  if (items) queue->items = items, queue->capacity = capacity;
  return items != 0;
}
