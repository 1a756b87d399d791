/* A team is 1 thread, a warp, or a block of 256. All its threads call these together. */

#include "device.cuh"

__device__ inline void df_wait(int lanes) {
  if (lanes > 32) __syncthreads();
  else if (lanes == 32) __syncwarp(0xffffffffu);
}

/* The value that a lane of the warp holds, of any type. */
template <class T> __device__ inline T df_from_lane(T value, int lane) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int at = 0; at < (sizeof(T) + 3) / 4; at++) words[at] = __shfl_sync(0xffffffffu, words[at], lane);
  memcpy(&value, words, sizeof(T));
  return value;
}

/* Every thread gets the very same bits, since the team may branch on them. */
template <class T, class Combine> __device__ inline T df_combined(T value, int lanes, Combine combine) {
  if (lanes == 1) return value;
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z), lane = thread % 32;
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value = combine(value, df_from_lane(value, lane ^ distance));
  if (lanes == 32) return df_from_lane(value, 0);
  __shared__ T of_warp[8];
  if (lane == 0) of_warp[thread / 32] = value;
  __syncthreads();
  value = of_warp[0];
#pragma unroll
  for (int warp = 1; warp < 8; warp++) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

__device__ inline bool df_any(int lanes, bool holds) {
  return df_combined((int)holds, lanes, [](int a, int b) { return a | b; });
}

/* Orders this thread's accesses as the whole device sees them. */
__device__ inline void df_fence() {
#ifdef __CUDA_ARCH__
  __threadfence();
#endif
}

__device__ inline bool df_is_last(uint32_t *arrived, int64_t teams, int lanes) {
  bool is_last = false;
  if ((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % lanes == 0) {
    df_fence();
    is_last = atomicAdd(arrived, 1u) == teams - 1;
    df_fence();
  }
  return df_any(lanes, is_last);
}
