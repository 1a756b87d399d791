/* A copy between strided layouts. A block takes one tile at a time, reads it in the source's order and writes it in the
   target's, so that both are coalesced. Where the two orders differ, the tile passes through shared memory. */

template <int... Items> struct df_list {
  static constexpr int length = sizeof...(Items), product = (Items * ...);
  __device__ static constexpr int at(int position) {
    const int items[] = {Items...};
    return items[position];
  }
};

template <class T, int Width> struct alignas(sizeof(T) * Width) df_vector { T items[Width]; };

/* Calls `visit(turn, offset, slot)` for each group of `Width` neighbours that is this thread's and inside the array.
   `Order` lists the axes from the fastest. `offset` is in the array, and `slot` in shared memory. */
template <class Tile, class Order, class Pitch, int Threads, int Width, class Visit>
__device__ __forceinline__ void df_each_group(const int *extent, const int64_t *strides, Visit visit) {
  constexpr unsigned groups = Tile::product / Width;
#pragma unroll
  for (unsigned turn = 0; turn < (groups + Threads - 1) / Threads; turn++) {
    unsigned rest = (turn * Threads + threadIdx.x % Threads) * Width;
    bool inside = rest < Tile::product;
    int64_t offset = 0;
    int slot = 0;
#pragma unroll
    for (int rank = 0; rank < Tile::length; rank++) {
      const int axis = Order::at(rank), at = rest % Tile::at(axis);
      rest /= Tile::at(axis);
      inside &= at < extent[axis], offset += at * strides[axis], slot += at * Pitch::at(axis);
    }
    if (inside) visit(turn, offset, slot);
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

/* All of a thread's loads are issued before `use(offset, slot, group)` gets the first. */
template <class Tile, class Order, class Pitch, int Threads, int Width, class T, class Use>
__device__ __forceinline__ void df_read_tile(const T *source, const int *extent, const int64_t *from, const int64_t *to, Use use) {
  typedef df_vector<T, Width> Group;
  Group held[(Tile::product / Width + Threads - 1) / Threads];
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, from, [&](int turn, int64_t offset, int) {
    held[turn] = *(const Group *)(source + offset);
  });
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, to, [&](int turn, int64_t offset, int slot) {
    use(offset, slot, held[turn]);
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_stage_tile(T *staged, const T *source, const int *extent, const int64_t *from) {
  df_read_tile<Tile, Order, Pitch, Threads, Width>(source, extent, from, from, [&](int64_t, int slot, df_vector<T, Width> group) {
#pragma unroll
    for (int item = 0; item < Width; item++) staged[slot + item * Pitch::at(Order::at(0))] = group.items[item];
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_write_tile(T *target, const T *staged, const int *extent, const int64_t *to) {
  df_each_group<Tile, Order, Pitch, Threads, Width>(extent, to, [&](int, int64_t offset, int slot) {
    df_vector<T, Width> group;
#pragma unroll
    for (int item = 0; item < Width; item++) group.items[item] = staged[slot + item * Pitch::at(Order::at(0))];
    *(df_vector<T, Width> *)(target + offset) = group;
  });
}

template <class Tile, class Order, class Pitch, int Threads, int Width, class T>
__device__ __forceinline__ void df_move_tile(T *target, const T *source, const int *extent, const int64_t *to, const int64_t *from) {
  df_read_tile<Tile, Order, Pitch, Threads, Width>(source, extent, from, to, [&](int64_t offset, int, df_vector<T, Width> group) {
    *(df_vector<T, Width> *)(target + offset) = group;
  });
}

/* `Staged` counts the elements of shared memory, padding included, and is 0 for a copy that needs none. */
template <class T, class Tile, class To, class From, class Pitch, int Staged, int Threads, int ToWidth, int FromWidth>
__device__ __forceinline__ void df_copy(T *target, const T *source, int64_t tiles, const int64_t (&sizes)[Tile::length],
                                        const int64_t (&to)[Tile::length], const int64_t (&from)[Tile::length]) {
  constexpr int Rank = Tile::length;
#pragma unroll 1
  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    T *written = target;
    const T *read = source;
    int extent[Rank];
    uint64_t rest = tile;
#pragma unroll
    for (int rank = 0; rank < Rank; rank++) {
      const int axis = To::at(rank), side = Tile::at(axis);
      const uint64_t across = (uint64_t)(sizes[axis] + side - 1) / side, beyond = rank + 1 < Rank ? rest / across : 0;
      const int64_t corner = (rest - beyond * across) * side;
      extent[axis] = sizes[axis] - corner < side ? sizes[axis] - corner : side;
      rest = beyond, written += corner * to[axis], read += corner * from[axis];
    }
    const bool reads_wide = df_is_wide<FromWidth, Rank>(read, extent, from, From::at(0));
    const bool writes_wide = df_is_wide<ToWidth, Rank>(written, extent, to, To::at(0));
    if constexpr (Staged == 0) {
      if (reads_wide && writes_wide) df_move_tile<Tile, To, Pitch, Threads, ToWidth>(written, read, extent, to, from);
      else df_move_tile<Tile, To, Pitch, Threads, 1>(written, read, extent, to, from);
    } else {
      __shared__ T staged[Staged];
      if (reads_wide) df_stage_tile<Tile, From, Pitch, Threads, FromWidth>(staged, read, extent, from);
      else df_stage_tile<Tile, From, Pitch, Threads, 1>(staged, read, extent, from);
      __syncthreads();
      if (writes_wide) df_write_tile<Tile, To, Pitch, Threads, ToWidth>(written, staged, extent, to);
      else df_write_tile<Tile, To, Pitch, Threads, 1>(written, staged, extent, to);
      if (tile + gridDim.x < tiles) __syncthreads();
    }
  }
}
