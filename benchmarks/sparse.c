/* The dense convolution as one would write it by hand, knowing that the filter has three taps. */
void convolve(double *restrict out, const double *restrict x, const double *restrict f, long count) {
  const double a = f[0], b = f[1], c = f[2];
#pragma omp parallel for simd
  for (long p = 0; p < count; p++) out[p] += x[p] * a + x[p + 1] * b + x[p + 2] * c;
}
