/* target += factor * ((left_scale * left) * (right_scale * right)). A block of 256 threads computes 64 by 64 elements,
   each thread 4 by 4 of them, from panels that pass through shared memory.
   Strides are along the rows, then the columns, of each matrix. */

#include "device.cuh"

enum { DF_SIDE = 64, DF_DEPTH = 16, DF_TERMS_IN_BLOCK = 1024 };

template <class T> __device__ __forceinline__ T df_scaled(T scale, T value) { return scale == T(1) ? value : scale * value; }

__device__ __forceinline__ float df_multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
__device__ __forceinline__ double df_multiply_add(double a, double b, double c) { return fma(a, b, c); }
template <template <class> class Complex, class T>
__device__ __forceinline__ Complex<T> df_multiply_add(Complex<T> a, Complex<T> b, Complex<T> c) {
  c.real = df_multiply_add(a.real, b.real, df_multiply_add(-a.imag, b.imag, c.real));
  c.imag = df_multiply_add(a.real, b.imag, df_multiply_add(a.imag, b.real, c.imag));
  return c;
}

/* Neighbouring threads read along whichever axis is nearer in memory. Beyond the matrix, the panel holds zeros. */
template <class T>
__device__ __forceinline__ void df_read_panel(T (*panel)[DF_SIDE + 1], const T *corner, int64_t lines, int64_t terms,
                                              int64_t line_stride, int64_t term_stride, T scale) {
  const bool along_terms = (term_stride < 0 ? -term_stride : term_stride) < (line_stride < 0 ? -line_stride : line_stride);
#pragma unroll
  for (int turn = 0; turn < DF_SIDE * DF_DEPTH / 256; turn++) {
    const int at = turn * 256 + threadIdx.x;
    const int line = along_terms ? at / DF_DEPTH : at % DF_SIDE, term = along_terms ? at % DF_DEPTH : at / DF_SIDE;
    panel[term][line] = line < lines && term < terms ? df_scaled(scale, corner[line * line_stride + term * term_stride]) : T(0);
  }
}

/* `sizes` are the rows, the columns and the terms. */
template <class T, int Accumulates>
__device__ __forceinline__ void df_product(T *target, const T *left, const T *right, T factor, T left_scale, T right_scale,
                                           const int64_t (&sizes)[3], const int64_t (&to)[2], const int64_t (&in_left)[2], const int64_t (&in_right)[2]) {
  __shared__ T lefts[DF_DEPTH][DF_SIDE + 1], rights[DF_DEPTH][DF_SIDE + 1];
  const int64_t across = (sizes[1] + DF_SIDE - 1) / DF_SIDE, tiles = (sizes[0] + DF_SIDE - 1) / DF_SIDE * across;
  const int y = threadIdx.x / 16, x = threadIdx.x % 16;
  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const int64_t row = tile / across * DF_SIDE, column = tile % across * DF_SIDE;
    T sums[4][4] = {}, totals[4][4] = {};
    for (int64_t first = 0; first < sizes[2]; first += DF_DEPTH) {
      df_read_panel(lefts, left + row * in_left[0] + first * in_left[1], sizes[0] - row, sizes[2] - first, in_left[0], in_left[1], left_scale);
      df_read_panel(rights, right + first * in_right[0] + column * in_right[1], sizes[1] - column, sizes[2] - first, in_right[1], in_right[0], right_scale);
      __syncthreads();
#pragma unroll
      for (int term = 0; term < DF_DEPTH; term++)
#pragma unroll
        for (int at = 0; at < 16; at++)
          sums[at / 4][at % 4] = df_multiply_add(lefts[term][y + at / 4 * 16], rights[term][x + at % 4 * 16], sums[at / 4][at % 4]);
      __syncthreads();
      if (first % DF_TERMS_IN_BLOCK) continue;
#pragma unroll
      for (int at = 0; at < 16; at++) /* one running sum would grow too coarse for its terms */
        totals[at / 4][at % 4] = totals[at / 4][at % 4] + sums[at / 4][at % 4], sums[at / 4][at % 4] = T(0);
    }
#pragma unroll
    for (int at = 0; at < 16; at++) {
      const int64_t i = row + y + at / 4 * 16, j = column + x + at % 4 * 16;
      if (i >= sizes[0] || j >= sizes[1]) continue;
      T sum = df_scaled(factor, totals[at / 4][at % 4] + sums[at / 4][at % 4]);
      if (factor != T(1) && sum - sum != T(0)) { /* the factor may have come too late to stop an overflow */
        sum = T(0);
        for (int64_t k = 0; k < sizes[2]; k++)
          sum = sum + factor * (df_scaled(left_scale, left[i * in_left[0] + k * in_left[1]]) *
                                df_scaled(right_scale, right[k * in_right[0] + j * in_right[1]]));
      }
      T &element = target[i * to[0] + j * to[1]];
      element = Accumulates ? element + sum : sum;
    }
  }
}
