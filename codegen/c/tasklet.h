/* What the C that users write in tasklets starts with. It stands after all of the generated code, which their macros
   and headers therefore cannot change. */

#pragma once

#include <assert.h>
#include <float.h>
#include <iso646.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h> /* as in C++, sqrt of a float is a float */
#undef I
#undef complex

/* C would let these pass with a warning, and compute nonsense. */
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wimplicit-int"
#pragma GCC diagnostic error "-Wint-conversion"
#pragma GCC diagnostic error "-Wincompatible-pointer-types"

#define DF_WITH(x, y, value) ({ const __auto_type df_a = (x); const __auto_type df_b = (y); value; })
#define DF_MIN(x, y) DF_WITH(x, y, df_b < df_a ? df_b : df_a)
#define DF_MAX(x, y) DF_WITH(x, y, df_a < df_b ? df_b : df_a)
#define DF_INT_CEIL(x, y) DF_WITH(x, y, (df_a + df_b - 1) / df_b)
#define DF_IPOW(x, y) DF_WITH(x, y, __typeof__(df_a + 0) df_p = 1; for (int64_t df_k = 0; df_k < df_b; df_k++) df_p *= df_a; df_p)
/* C's own abs would cut a double down to an int. */
#define DF_ABS(x)                                                                                                    \
  _Generic((x), float: fabsf, double: (fabs), long double: fabsl, float _Complex: cabsf, double _Complex: cabs, \
           default: llabs)(x)
