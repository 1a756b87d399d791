/* The layout of a call plan, which plans.py writes and runtime.c reads. plans.py takes the order of the fields from
   here, so each must be an int64_t.

   plan_header | a source for each parameter | a position for each size of the results | a record for each argument */

#pragma once
#include "context.h"

typedef struct { int64_t entry, prints, may_overlap, most_threads, parameter_count, size_count; } plan_header;

enum { ABSENT, SIZE, IGNORED, BUFFER, PACKED, INTEGER, REAL, COMPLEX }; /* a record's `kind` */

typedef struct { int64_t kind; } bare_record;                                     /* SIZE, IGNORED */
typedef struct { int64_t kind, value; } absent_record;                            /* ABSENT */
typedef struct { int64_t kind, width, least, most; } integer_record;              /* INTEGER */
typedef struct { int64_t kind, width; } float_record;                             /* REAL, COMPLEX */
typedef struct { int64_t kind, written, alignment, format, rank; } buffer_record; /* then `rank` of one of these: */
typedef struct { int64_t length, stride; } exact_axis;                            /* BUFFER */
typedef struct { int64_t size, extra, most; } packed_axis;                        /* PACKED; see `plans.Axis` */
