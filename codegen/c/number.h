/* The type that a routine on numbers is compiled for, and BLAS's letter for it. routines.py defines both. */

#pragma once
#include "routine.h"

#ifndef NUMBER
#define NUMBER double
#define LETTER "d"
#endif
typedef NUMBER number;
