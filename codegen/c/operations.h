/* The scalar operations that are too long for the table in c_operations.py, with NumPy's meanings.

   No program includes this file. The printer copies the bodies that a program needs, with the operand's real type in
   place of `T`, and the C library's function for that type in place of `F(name)`. */

#include "context.h"

#define T double
#define F(name) name
T exp(T), cos(T), sin(T); /* see vector_math.py */

static inline T fma_float(T a, T b, T c) {
#if defined __FP_FAST_FMA || defined __FMA__ || defined __ARM_FEATURE_FMA
  return F(__builtin_fma)(a, b, c);
#else
  return a * b + c;
#endif
}

static inline T floor_divide_float(T a, T b) {
  if (b == 0) return a / b;
  T r = F(__builtin_fmod)(a, b), q = (a - r) / b;
  if (r != 0 && (r < 0) != (b < 0)) q -= 1;
  if (q == 0) return F(__builtin_copysign)(0, a / b);
  T whole = F(__builtin_floor)(q);
  return q - whole > 0.5 ? whole + 1 : whole;
}

/* Operands nearly always fit in 64 bits, where the CPU divides by itself. */
static inline __int128 floor_divide_int128(__int128 a, __int128 b) {
  if (__builtin_constant_p(b) && b > 0 && !(b & (b - 1)) && b == (int64_t)b) return a >> __builtin_ctzll((int64_t)b);
  if (a == (int64_t)a && b == (int64_t)b && b > 0) return (int64_t)a / (int64_t)b - ((int64_t)a % (int64_t)b < 0);
  return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

static inline __int128 remainder_int128(__int128 a, __int128 b) {
  if (a == (int64_t)a && b == (int64_t)b && b > 0) {
    int64_t r = (int64_t)a % (int64_t)b;
    return r < 0 ? r + (int64_t)b : r;
  }
  __int128 r = b ? a % b : 0;
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

/* A small whole power is a product, and a negative one is divided into 1 by Smith's method. */
static inline T _Complex power_complex(T _Complex a, T _Complex b) {
  T x = __real__ a, y = __imag__ a, n = __real__ b, u = 1, v = 0, t;
  if (b == 0) return 1;
  if (a == 0) return t = n > 0 ? 0 : F(__builtin_nan)(""), __builtin_complex(t, t);
  if (__imag__ b != 0 || !(n > -100 && n < 100) || n != (int)n) return F(__builtin_cpow)(a, b);
  if (n == 1) return a;
  if (n == 2 || n == 3) {
    u = x * x - y * y, v = x * y + y * x;
    return n == 2 ? __builtin_complex(u, v) : __builtin_complex(x * u - y * v, x * v + y * u);
  }
  for (int bits = n < 0 ? -n : n; bits; bits >>= 1) {
    if (bits & 1) t = u * x - v * y, v = u * y + v * x, u = t;
    t = x * x - y * y, y = x * y + y * x, x = t;
  }
  if (n > 0) return __builtin_complex(u, v);
  if (u == 0 && v == 0) return __builtin_complex(1 / (u * u), 0 / (u * u));
  if (F(__builtin_fabs)(u) >= F(__builtin_fabs)(v))
    return t = v / u, x = 1 / (u + v * t), __builtin_complex((1 + 0 * t) * x, (0 - t) * x);
  return t = u / v, x = 1 / (v + u * t), __builtin_complex((t + 0) * x, (0 * t - 1) * x);
}

/* For CPUs only: C has each of the following, but in a form that keeps a loop from being vectorised. */

static inline T _Complex where_complex(_Bool a, T _Complex b, T _Complex c) {
  return __builtin_complex(a ? __real__ b : __real__ c, a ? __imag__ b : __imag__ c);
}

/* Scaled by a power of two, so that the squares fit. */
static inline T absolute_complex(T _Complex a) {
  const double x = __builtin_fabs(__real__ a), y = __builtin_fabs(__imag__ a);
  union { double number; uint64_t bits; } up = {x * 0.25 + y * 0.25 + 0x1p-1000}, down;
  up.bits &= 0x7ff0000000000000, down.bits = 0x7fe0000000000000 - up.bits;
  const double u = x * down.number, v = y * down.number, length = __builtin_sqrt(u * u + v * v) * up.number;
  return ((x == __builtin_inf()) | (y == __builtin_inf())) ? __builtin_inf() : length;
}

/* By Smith's method. */
static inline T _Complex divide_complex(T _Complex a, T _Complex b) {
  const _Bool flat = F(__builtin_fabs)(__real__ b) >= F(__builtin_fabs)(__imag__ b);
  const T large = flat ? __real__ b : __imag__ b, small = flat ? __imag__ b : __real__ b;
  const T x = flat ? __real__ a : __imag__ a, y = flat ? __imag__ a : __real__ a, ratio = small / large;
  const _Bool zero = (large == 0) & (small == 0);
  const T scale = zero ? F(__builtin_inf)() : 1 / (large + small * ratio);
  const T real = zero ? x : x + y * ratio, imaginary = zero ? y : flat ? y - x * ratio : x * ratio - y;
  return __builtin_complex(real * scale, imaginary * scale);
}

/* Part of a large size is multiplied in last, lest it overflow. */
static inline T _Complex exp_complex(T _Complex a) {
  const T x = __real__ a, y = __imag__ a, large = sizeof x == 4 ? 80 : 700;
  const T size = F(exp)(x > large ? x - 8 : x), rest = x > large ? 2980.9579870417283 : 1;
  const T real = size * F(cos)(y) * rest, imaginary = size * F(sin)(y) * rest;
  const _Bool lost = (y - y != 0) & (F(__builtin_fabs)(x) == F(__builtin_inf)());
  return __builtin_complex(lost ? size : real, y == 0 ? y : (lost & (x < 0)) ? size : imaginary);
}

static inline double cast_int64_float64(int64_t a) {
#if defined __AVX2__ && !defined __AVX512DQ__ /* no instruction for it, so each half goes into a mantissa */
  union { uint64_t bits; double number; } low = {(a & 0xffffffff) | 0x4330000000000000},
                                          high = {(uint64_t)a >> 32 ^ 0x4530000080000000};
  return high.number - 0x1.00000801p84 + low.number;
#else
  return a;
#endif
}
