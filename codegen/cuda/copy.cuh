/* A copy between strided layouts. A block takes one tile, reads it in the source's order and writes it in the
   target's, so that both are coalesced. Where the two orders differ, the tile passes through shared memory. */

#include "device.cuh"

template <int... Items> struct df_list {
  static constexpr int length = sizeof...(Items), product = (Items * ...);
  __device__ static constexpr int at(int position) {
    const int items[] = {Items...};
    return items[position];
  }
};

template <class T, int Width> struct alignas(sizeof(T) * Width) df_vector { T items[Width]; };

/* Left to itself, the compiler takes a wide store apart, to share its code with the narrow ones. */
template <class T, int Width> __device__ __forceinline__ void df_store(T *target, df_vector<T, Width> group) {
  if constexpr (Width == 1) *target = group.items[0];
  else if constexpr (sizeof group == 16) __stwb((uint4 *)target, df_bits<uint4>(group));
  else if constexpr (sizeof group == 8) __stwb((uint64_t *)target, df_bits<uint64_t>(group));
  else if constexpr (sizeof group == 4) __stwb((uint32_t *)target, df_bits<uint32_t>(group));
  else __stwb((uint16_t *)target, df_bits<uint16_t>(group));
}

/* Calls `visit(turn, inside, offset, slot)` for each group of `Width` neighbours in the tile that is this thread's.
   `Order` lists the axes from the fastest. `offset` is in the array, and `slot` in shared memory. */
template <class Tile, class Order, class Pitch, int Threads, int Width, class Visit>
__device__ __forceinline__ void df_each_group(const int *extent, const int64_t *strides, Visit visit) {
  constexpr unsigned groups = Tile::product / Width;
  /* With powers of two, what the thread adds and what the turn adds are separate bits, and are worked out apart. */
  constexpr bool apart = !(groups & (groups - 1)) && !(Threads & (Threads - 1));
#pragma unroll
  for (unsigned turn = 0; turn < (groups + Threads - 1) / Threads; turn++) {
    unsigned common = apart ? turn * Threads * Width : 0, own = (turn * Threads + threadIdx.x % Threads) * Width - common;
    if (groups % Threads && (turn + 1) * Threads > groups && own >= Tile::product) return;
    bool inside = true;
    int64_t own_offset = 0, common_offset = 0;
    int slot = 0;
#pragma unroll
    for (int rank = 0; rank < Tile::length; rank++) {
      const int axis = Order::at(rank), side = Tile::at(axis), at = own % side, shift = common % side;
      own /= side, common /= side;
      inside &= at < extent[axis] - shift, slot += (at + shift) * Pitch::at(axis);
      own_offset += at * strides[axis], common_offset += shift * strides[axis];
    }
    visit(turn, inside, own_offset + common_offset, slot);
  }
}

/* Whether every group of a tile is aligned, and either all inside the array or all outside. */
template <int Width, int Rank, class T>
__device__ __forceinline__ bool df_is_wide(const T *corner, const int *extent, const int64_t *strides, int fastest) {
  uint64_t bits = (uint64_t)corner / sizeof(T) | extent[fastest];
#pragma unroll
  for (int axis = 0; axis < Rank; axis++) bits |= axis == fastest ? 0 : strides[axis];
  return Width > 1 && strides[fastest] == 1 && bits % Width == 0;
}

/* All of a thread's loads are issued before `use(inside, offset, slot, group)` gets the first. Beyond the array, the
   corner is read instead: loads under conditions would soon use up the predicates, and then wait for one another. */
template <class Tile, class Order, class Pitch, int Threads, int Width, class T, class Use>
__device__ __forceinline__ void df_read_tile(const T *source, const int *extent, const int64_t *from, const int64_t *to, Use use) {
  typedef df_vector<T, Width> Group;
  Group held[(Tile::product / Width + Threads - 1) / Threads];
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, from, [&](int turn, bool inside, int64_t offset, int) {
    held[turn] = *(const Group *)(source + (inside ? offset : 0));
  });
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, to, [&](int turn, bool inside, int64_t offset, int slot) {
    use(inside, offset, slot, held[turn]);
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_stage_tile(T *staged, const T *source, const int *extent, const int64_t *from) {
  df_read_tile<Tile, Order, Pitch, Threads, Width>(source, extent, from, from, [&](bool, int64_t, int slot, df_vector<T, Width> group) {
#pragma unroll
    for (int item = 0; item < Width; item++) staged[slot + item * Pitch::at(Order::at(0))] = group.items[item];
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_write_tile(T *target, const T *staged, const int *extent, const int64_t *to) {
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, to, [&](int, bool inside, int64_t offset, int slot) {
    df_vector<T, Width> group;
#pragma unroll
    for (int item = 0; item < Width; item++) group.items[item] = staged[slot + item * Pitch::at(Order::at(0))];
    if (inside) df_store(target + offset, group);
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_move_tile(T *target, const T *source, const int *extent, const int64_t *to, const int64_t *from) {
  df_read_tile<Tile, Order, Pitch, Threads, Width>(source, extent, from, to, [&](bool inside, int64_t offset, int, df_vector<T, Width> group) {
    if (inside) df_store(target + offset, group);
  });
}

/* `Staged` counts the elements of shared memory, padding included, and is 0 for a copy that needs none.
   `Walk` lists the axes in the order in which the blocks take their tiles. */
template <class T, class Tile, class To, class From, class Pitch, int Staged, int Threads, int ToWidth, int FromWidth, class Walk>
__device__ __forceinline__ void df_copy(T *target, const T *source, int64_t tiles, const int64_t (&sizes)[Tile::length],
                                        const int64_t (&to)[Tile::length], const int64_t (&from)[Tile::length]) {
  constexpr int Rank = Tile::length;
  int extent[Rank];
  uint64_t rest = blockIdx.x + (uint64_t)gridDim.x * blockIdx.y;
  if (rest >= tiles) return;
#pragma unroll
  for (int rank = 0; rank < Rank; rank++) {
    const int axis = Walk::at(rank), side = Tile::at(axis);
    const uint64_t across = (uint64_t)(sizes[axis] + side - 1) / side, beyond = rank + 1 < Rank ? rest / across : 0;
    const int64_t corner = (rest - beyond * across) * side;
    extent[axis] = sizes[axis] - corner < side ? sizes[axis] - corner : side;
    rest = beyond, target += corner * to[axis], source += corner * from[axis];
  }
  const bool reads_wide = df_is_wide<FromWidth, Rank>(source, extent, from, From::at(0));
  const bool writes_wide = df_is_wide<ToWidth, Rank>(target, extent, to, To::at(0));
  if constexpr (Staged == 0) {
    if (reads_wide && writes_wide) df_move_tile<Tile, To, Pitch, Threads, ToWidth>(target, source, extent, to, from);
    else df_move_tile<Tile, To, Pitch, Threads, 1>(target, source, extent, to, from);
  } else {
    __shared__ T staged[Staged];
    if (reads_wide) df_stage_tile<Tile, From, Pitch, Threads, FromWidth>(staged, source, extent, from);
    else df_stage_tile<Tile, From, Pitch, Threads, 1>(staged, source, extent, from);
    __syncthreads();
    if (writes_wide) df_write_tile<Tile, To, Pitch, Threads, ToWidth>(target, staged, extent, to);
    else df_write_tile<Tile, To, Pitch, Threads, 1>(target, staged, extent, to);
  }
}
