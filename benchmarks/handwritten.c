/* The loops of programs.py as a careful person would write them with OpenMP. Arguments are in the same order. */

void stencil(const double *restrict A, double *restrict B, long N) {
#pragma omp parallel for
  for (long i = 1; i < N - 1; i++) {
#pragma omp simd
    for (long j = 1; j < N - 1; j++)
      B[i * N + j] = 0.2 * (A[i * N + j] + A[(i - 1) * N + j] + A[(i + 1) * N + j] + A[i * N + j - 1] + A[i * N + j + 1]);
  }
}

void matrix_vector(const double *restrict A, const double *restrict X, double *restrict Y, long N) {
#pragma omp parallel for
  for (long i = 0; i < N; i++) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long j = 0; j < N; j++) sum += A[i * N + j] * X[j];
    Y[i] += sum;
  }
}

void column_sums(const double *restrict A, double *restrict Y, long N) {
#pragma omp parallel for reduction(+ : Y[:N])
  for (long i = 0; i < N; i++) {
#pragma omp simd
    for (long j = 0; j < N; j++) Y[j] += A[i * N + j];
  }
}

/* Unlike the generated code, this one may lose a NaN. */
void maximum(const double *restrict A, double *restrict Y, long N) {
  double most = Y[0];
#pragma omp parallel for simd reduction(max : most)
  for (long i = 0; i < N * N; i++) most = A[i] > most ? A[i] : most;
  Y[0] = most;
}

void five_maps(const double *restrict X, double *restrict Y, long N) {
#pragma omp parallel for simd
  for (long i = 0; i < N; i++) {
    double v = 2 * X[i] + 1;
    Y[i] = 0.5 * (v * v - X[i]);
  }
}
