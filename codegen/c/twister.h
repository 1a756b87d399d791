/* The Mersenne Twister, on the state of a `random.Random` or of NumPy's `MT19937`. The two draw alike. */

#pragma once
#include "streams.h"

enum { WORDS = 624, SHIFT = 397 };

static inline uint32_t twisted(uint32_t own, uint32_t next, uint32_t far) {
  return far ^ ((own & 0x80000000u) | (next & 0x7fffffffu)) >> 1 ^ (-(next & 1) & 0x9908b0dfu);
}

static __attribute__((noinline)) void refill(uint32_t *words) {
  for (int at = 0; at < WORDS - SHIFT; at++) words[at] = twisted(words[at], words[at + 1], words[at + SHIFT]);
  for (int at = WORDS - SHIFT; at < WORDS - 1; at++)
    words[at] = twisted(words[at], words[at + 1], words[at + SHIFT - WORDS]);
  words[WORDS - 1] = twisted(words[WORDS - 1], words[0], words[SHIFT - 1]);
}

static inline uint32_t tempered(uint32_t y) {
  y ^= y >> 11, y ^= y << 7 & 0x9d2c5680u, y ^= y << 15 & 0xefc60000u;
  return y ^ y >> 18;
}

static inline uint32_t word(const df_stream *stream) {
  uint32_t at = *stream->position;
  if (__builtin_expect(at >= WORDS, 0)) refill(stream->words), at = 0;
  *stream->position = at + 1;
  return tempered(stream->words[at]);
}

/* From 0 up to 1, with 53 random bits of two words. */
static inline __attribute__((always_inline)) double twisted_double(const df_stream *stream) {
  const uint32_t at = *stream->position, *words = stream->words;
  int64_t high, low;
  if (__builtin_expect(at < WORDS - 1, 1))
    high = tempered(words[at]), low = tempered(words[at + 1]), *stream->position = at + 2;
  else
    high = word(stream), low = word(stream);
  return (high >> 5 << 26 | low >> 6) * 0x1p-53;
}
