/* What a kernel sees of a GPU, for a host compiler. The threads themselves are in machine.c. */
struct Coordinates { unsigned x, y, z; };
extern "C" {
extern Coordinates threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned emulated_shuffle(unsigned mask, unsigned value, int lane);
void emulated_atomic(const void *address, int size);
}
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static /* blocks run one at a time, and the module's variables are poisoned before each */
#define memcpy __builtin_memcpy
#define __ffsll __builtin_ffsll
inline unsigned __shfl_sync(unsigned mask, unsigned value, int lane) { return emulated_shuffle(mask, value, lane); }
inline void __syncwarp(unsigned mask) { emulated_shuffle(mask, 0, 0); }

struct alignas(16) uint4 { unsigned x, y, z, w; };
template <class T> void __stwb(T *at, T value) { *at = value; }

#define ATOMIC(name, result) \
  template <class T> T name(T *at, T b) { \
    emulated_atomic(at, sizeof b); \
    T a = *at; \
    return *at = result, a; \
  }
ATOMIC(atomicAdd, a + b) ATOMIC(atomicMin, a < b ? a : b) ATOMIC(atomicMax, a > b ? a : b)
ATOMIC(atomicAnd, a & b) ATOMIC(atomicOr, a | b) ATOMIC(atomicXor, a ^ b)
template <class T> T atomicCAS(T *at, T expected, T value) {
  emulated_atomic(at, sizeof value);
  T old = *at;
  return *at = old == expected ? value : old, old;
}

#define UNARY(name) extern "C" { double name(double) noexcept; float name##f(float) noexcept; }
#define BINARY(name) extern "C" { double name(double, double) noexcept; float name##f(float, float) noexcept; }
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sin)
UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh)
UNARY(atanh) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(fabs) UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
BINARY(pow) BINARY(hypot) BINARY(atan2) BINARY(fmod) BINARY(copysign) BINARY(nextafter) BINARY(fmin) BINARY(fmax)
extern "C" { double fma(double, double, double) noexcept; float fmaf(float, float, float) noexcept; }
#define isinf(value) (__builtin_isinf(value) != 0)
#define signbit(value) (__builtin_signbit(value) != 0)

/* As the driver does, a launch takes the number and the sizes of its parameters from the kernel. */
template <class T> struct Plain { typedef T type; };
template <class T> struct Plain<const T> { typedef T type; };
template <class T> T parameter(void **addresses, int at) {
  typename Plain<T>::type value;
  memcpy(&value, addresses[at], sizeof value);
  return value;
}
template <int... At> struct Positions {};
template <class... P, int... At> void run(void (*kernel)(P...), void **addresses, Positions<At...>) { kernel(parameter<P>(addresses, At)...); }
template <class... P> void run(void (*kernel)(P...), void **addresses) { run(kernel, addresses, Positions<__integer_pack(sizeof...(P))...>()); }
template <class... P> int size_of(void (*)(P...), int at) { return ((const int[]){sizeof(P)..., 0})[at]; }
#define EXPORT(kernel) \
  extern "C" void kernel##_run(void **addresses) { run(kernel, addresses); } \
  extern "C" int kernel##_size(int at) { return size_of(kernel, at); }
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" void poison_shared_memory() { __builtin_memset(__bss_start, 0xff, _end - __bss_start); }
