/* What the kernels of every program start with. */

#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define __FP_FAST_FMA 1
#define DF_ROUNDED(product) (product)

template <class To, class From> __device__ inline To df_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
__device__ inline double df_inf() { return df_bits<double>(0x7ff0000000000000ull); }
__device__ inline double df_nan() { return df_bits<double>(0x7ff8000000000000ull); }
__device__ inline float df_inff() { return df_bits<float>(0x7f800000u); }
__device__ inline float df_nanf() { return df_bits<float>(0x7fc00000u); }
__device__ inline int df_trailing_zeros(int64_t a) { return __ffsll(a) - 1; }
template <class T> __device__ inline T df_negated(T a) { return (T)(0 - (uint64_t)a); }

/* The first failure of a call. Launches count from 1. */
struct df_fault { uint64_t launch; int64_t code, count, values[61]; };

/* The same for every thread of a launch, even while one of them fails: so none is left alone at a barrier.
   A stale value gives the same answer, so the load may be cached, and the warps do not all queue for one address. */
__device__ inline bool df_failed_earlier(const df_fault *fault, int64_t launch) {
  const int64_t failed = fault->launch;
  return failed != 0 && failed < launch;
}

template <class... Values> __device__ inline void df_fail(df_fault *fault, int64_t launch, int code, Values... values) {
  if (atomicCAS(&fault->launch, 0ull, (uint64_t)launch) != 0) return;
  int count = 0;
  ((count < 61 ? (void)(fault->values[count++] = values) : (void)0), ...);
  fault->code = code, fault->count = count;
}
