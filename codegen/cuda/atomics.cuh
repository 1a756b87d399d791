/* Reductions into an element that other threads reduce into as well. */

#include "device.cuh"

template <bool Wide> struct df_word { typedef uint32_t type; };
template <> struct df_word<true> { typedef uint64_t type; };

/* Any operation, by compare-and-swap on the word that holds the element. */
template <class T, class Combine> __device__ inline void df_atomic(T *element, T value, Combine combine) {
  typedef typename df_word<sizeof(T) == 8>::type Word;
  const int skipped = sizeof(T) < 4 ? (uint64_t)element % 4 : 0;
  Word *word = (Word *)((char *)element - skipped), seen = *(volatile Word *)word, expected;
  do {
    expected = seen;
    const T old = df_bits<T>(expected >> 8 * skipped), combined = combine(old, value);
    Word before = 0, after = 0;
    memcpy(&before, &old, sizeof(T));
    memcpy(&after, &combined, sizeof(T));
    if (before == after) return;
    seen = atomicCAS(word, expected, expected ^ (before ^ after) << 8 * skipped);
  } while (seen != expected);
}

/* The instruction for float32 flushes subnormal numbers to zero. Beside a term this large, none can matter. */
__device__ inline void df_atomic_add(float *element, float value) {
  if (fabsf(value) >= 0x1p-100f) atomicAdd(element, value);
  else df_atomic(element, value, [](float a, float b) { return a + b; });
}
__device__ inline void df_atomic_add(double *element, double value) { atomicAdd(element, value); }
template <template <class> class Complex, class T> __device__ inline void df_atomic_add(Complex<T> *element, Complex<T> value) {
  df_atomic_add(&element->real, value.real);
  df_atomic_add(&element->imag, value.imag);
}

#define DF_ON_BITS(name, native) \
  template <class T> __device__ inline void df_atomic_##name(T *element, T value) { \
    typedef typename df_word<sizeof(T) == 8>::type Word; \
    native((Word *)element, (Word)value); \
  }
DF_ON_BITS(add, atomicAdd)
DF_ON_BITS(bitwise_and, atomicAnd)
DF_ON_BITS(bitwise_or, atomicOr)
DF_ON_BITS(bitwise_xor, atomicXor)
template <class T> __device__ inline void df_atomic_minimum(T *element, T value) { atomicMin(element, value); }
template <class T> __device__ inline void df_atomic_maximum(T *element, T value) { atomicMax(element, value); }
