/* DF_VECTOR(name, type, v or vv, lanes in 128, 256 and 512 bits) lets loops that call a function of the C library be
   vectorised. glibc's forms for each vector width, and its scalar one, all round differently. So one of them does all
   the work: the symbols of the others are defined here, for this library alone, and forward to it.

   DF_SCALAR(name, type, v or vv) is the plain function, which no compiler may vectorise. Both define df_<name>. */

#define DF_PARAMETERS_v(T) T a
#define DF_PARAMETERS_vv(T) T a, T b
#define DF_EACH_v(change) change(a)
#define DF_EACH_vv(change) change(a), change(b)

#ifdef __clang__
#define DF_OPAQUE __attribute__((noinline, const, unused))
#else
#define DF_OPAQUE inline
#endif
#define DF_SCALAR(name, T, v) \
  static DF_OPAQUE T df_##name(DF_PARAMETERS_##v(T)) { return __builtin_##name(DF_EACH_##v()); }

/* Clang calls the form for AVX2 wherever it has AVX. */
#if defined __x86_64__ && (defined __AVX2__ || !defined __AVX__ || !defined __clang__) && __has_include(<gnu/libc-version.h>)
#include <features.h>
#define DF_GLIBC __GLIBC_MINOR__
#else
#define DF_GLIBC 0
#endif

/* The form that does the work is the one that the compiler prefers. */
#if defined __AVX512F__ && !defined __clang__ && (defined __tune_znver3__ || defined __tune_znver4__ || defined __tune_znver5__)
#define DF_BYTES 64
#define DF_SYMBOL(name, v, b, d, e) "_ZGVeN" #e #v "_" #name
#define DF_OTHERS(name, T, v, b, d, e) DF_FORM(name, T, v, 16, "_ZGVbN" #b) DF_FORM(name, T, v, 32, "_ZGVdN" #d)
#elif defined __AVX2__
#define DF_BYTES 32
#define DF_SYMBOL(name, v, b, d, e) "_ZGVdN" #d #v "_" #name
#ifdef __AVX512F__
#define DF_OTHERS(name, T, v, b, d, e) DF_FORM(name, T, v, 16, "_ZGVbN" #b) DF_FORM(name, T, v, 64, "_ZGVeN" #e)
#else
#define DF_OTHERS(name, T, v, b, d, e) DF_FORM(name, T, v, 16, "_ZGVbN" #b)
#endif
#else
#define DF_BYTES 16
#define DF_SYMBOL(name, v, b, d, e) "_ZGVbN" #b #v "_" #name
#define DF_OTHERS(name, T, v, b, d, e) /* the form for AVX calls this one twice */
#endif

#define DF_OF(T, bytes) T __attribute__((vector_size(bytes)))
/* Spare lanes repeat the others, since a special value such as 0 would take the slow path. */
#define DF_LANES(x) ({ __typeof__(part) lanes; for (int k = 0; k < n; k++) lanes[k] = x[(first + k) % count]; lanes; })
#define DF_FORM(name, T, v, bytes, prefix) \
  __attribute__((used)) static DF_OF(T, bytes) df_##name##_##bytes(DF_PARAMETERS_##v(DF_OF(T, bytes))) { \
    enum { n = DF_BYTES / sizeof(T), count = bytes / sizeof(T) }; \
    __typeof__(a) result; \
    for (int first = 0; first < count; first += n) { \
      DF_OF(T, DF_BYTES) part; \
      part = df_##name##_work(DF_EACH_##v(DF_LANES)); \
      for (int k = 0; k < n && k < count; k++) result[first + k] = part[k]; \
    } \
    return result; \
  } \
  __asm__(".set " prefix #v "_" #name ", df_" #name "_" #bytes);

/* A constant argument must not be worked out when compiling. GCC does not know the function under another name. */
#if defined __clang__ && DF_GLIBC
#define DF_VECTORISABLE __attribute__((const))
__attribute__((used)) static const float df_minus_zero = -0.0f;
__attribute__((visibility("hidden"))) extern const float df_nothing;
__asm__(".set df_nothing, df_minus_zero");
#define DF_UNKNOWN(x) x + df_nothing
#else
#define DF_VECTORISABLE __attribute__((const, nothrow, simd("notinbranch")))
#define DF_UNKNOWN(x) x
#endif
#define DF_SPREAD(x) x - (__typeof__(result)){0}
#define DF_VECTOR(name, T, v, b, d, e) \
  DF_OF(T, DF_BYTES) df_##name##_work(DF_PARAMETERS_##v(DF_OF(T, DF_BYTES))) __asm__(DF_SYMBOL(name, v, b, d, e)); \
  DF_OTHERS(name, T, v, b, d, e) \
  __attribute__((used)) static T df_##name##_one(DF_PARAMETERS_##v(T)) { \
    DF_OF(T, DF_BYTES) result = df_##name##_work(DF_EACH_##v(DF_SPREAD)); \
    return result[0]; \
  } \
  __asm__(".set " #name ", df_" #name "_one"); \
  DF_VECTORISABLE T df_##name##_any(DF_PARAMETERS_##v(T)) __asm__(#name); \
  static inline T df_##name(DF_PARAMETERS_##v(T)) { return df_##name##_any(DF_EACH_##v(DF_UNKNOWN)); }
