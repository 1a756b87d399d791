/* C's complex numbers. The functions compute in float64 for either type. */

#include "device.cuh"

template <class T> struct alignas(2 * sizeof(T)) df_complex {
  T real, imag;
  df_complex() = default;
  __device__ df_complex(T real, T imag = 0) : real(real), imag(imag) {}
  template <class U> __device__ df_complex(df_complex<U> z) : real(z.real), imag(z.imag) {}
  __device__ explicit operator bool() const { return real != 0 || imag != 0; }
  __device__ explicit operator float() const { return real; }
  __device__ explicit operator double() const { return real; }
  __device__ explicit operator int64_t() const { return real; }
  __device__ df_complex operator+() const { return *this; }
  __device__ df_complex operator-() const { return {-real, -imag}; }
  __device__ df_complex operator~() const { return {real, -imag}; }
  __device__ df_complex operator+(df_complex b) const { return {real + b.real, imag + b.imag}; }
  __device__ df_complex operator-(df_complex b) const { return {real - b.real, imag - b.imag}; }
  __device__ df_complex operator*(df_complex b) const { return {real * b.real - imag * b.imag, real * b.imag + imag * b.real}; }
  __device__ bool operator==(df_complex b) const { return real == b.real && imag == b.imag; }
  __device__ bool operator!=(df_complex b) const { return !(*this == b); }
  /* Smith's method, as in NumPy. */
  __device__ df_complex operator/(df_complex b) const {
    const T wide = fabs((double)b.real), high = fabs((double)b.imag);
    if (wide == 0 && high == 0) return {real / wide, imag / wide};
    if (wide >= high) {
      const T ratio = b.imag / b.real, scale = b.real + b.imag * ratio;
      return {(real + imag * ratio) / scale, (imag - real * ratio) / scale};
    }
    const T ratio = b.real / b.imag, scale = b.imag + b.real * ratio;
    return {(real * ratio + imag) / scale, (imag * ratio - real) / scale};
  }
};
template <class T> __device__ inline df_complex<T> df_complex_of(T real, T imag) { return {real, imag}; }

typedef df_complex<double> df_wide;
/* A product in which an exact 0 outweighs an infinity. */
__device__ inline double df_scaled(double size, double part) { return part == 0 ? copysign(1.0, size) * part : size * part; }
__device__ inline double df_cabs(df_wide z) { return hypot(z.real, z.imag); }
__device__ inline df_wide df_cexp(df_wide z) {
  const double half = exp(z.real / 2);
  if (half == 0 && z.imag - z.imag != 0) return {0, 0};
  return {half * cos(z.imag) * half, df_scaled(half, df_scaled(half, sin(z.imag)))};
}
__device__ inline df_wide df_clog(df_wide z) {
  const double size = df_cabs(z), large = fmax(fabs(z.real), fabs(z.imag)), small = fmin(fabs(z.real), fabs(z.imag));
  const bool near_one = size > 0.71 && size < 1.73;
  return {near_one ? log1p((large - 1) * (large + 1) + small * small) / 2 : log(size), atan2(z.imag, z.real)};
}
__device__ inline df_wide df_csqrt(df_wide z) {
  if (isinf(z.imag)) return {df_inf(), z.imag};
  if (z == 0) return {0, z.imag};
  const double scale = fabs(z.real) > 0x1p1000 || fabs(z.imag) > 0x1p1000 ? 0.5 : df_cabs(z) < 0x1p-1000 ? 0x1p60 : 1;
  const double x = z.real * scale * scale, y = z.imag * scale * scale;
  const double large = sqrt((fabs(x) + hypot(x, y)) / 2) / scale, small = fabs(z.imag) / (2 * large);
  return z.real >= 0 ? df_wide(large, copysign(small, z.imag)) : df_wide(small, copysign(large, z.imag));
}
template <class T> __device__ inline df_complex<T> df_cpow(df_complex<T> z, df_complex<T> exponent) {
  if (z == 0 && exponent.real > 0) return {0, 0};
  return df_cexp(df_wide(exponent) * df_clog(z));
}
__device__ inline df_wide df_csinh(df_wide z) { return {sinh(z.real) * cos(z.imag), df_scaled(cosh(z.real), sin(z.imag))}; }
__device__ inline df_wide df_ccosh(df_wide z) { return {cosh(z.real) * cos(z.imag), df_scaled(sinh(z.real), sin(z.imag))}; }
__device__ inline df_wide df_ccos(df_wide z) { return df_ccosh({-z.imag, z.real}); }
__device__ inline df_wide df_csin(df_wide z) {
  const df_wide turned = df_csinh({-z.imag, z.real});
  return {turned.imag, -turned.real};
}
