/* The type that a routine on numbers is compiled for, and BLAS's letter for it. routines.py defines these
   macros; the values here are only for tools that read a file by itself. */

#pragma once
#include "routine.h"

#ifndef NUMBER
#define NUMBER double
#define LETTER "d"
#define SMALLEST_BLAS_PRODUCT 1
#define BATCHES_WORTH_THREADS 1
#define TILES_WORTH_THREADS 1
#endif
typedef NUMBER number;
