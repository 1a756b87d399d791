/* The samplers of Python's `random.Random`. Its lock is the GIL, so they run with that held. */

#include "draws.h"

typedef struct PyObject PyObject;
extern PyObject _Py_NoneStruct;
PyObject *PyUnicode_InternFromString(const char *), *PyObject_GetAttr(PyObject *, PyObject *);
PyObject *PyFloat_FromDouble(double);
int PyObject_SetAttr(PyObject *, PyObject *, PyObject *);
double PyFloat_AsDouble(PyObject *);
void Py_DecRef(PyObject *), PyErr_Clear(void), *PyErr_Occurred(void);

#define uniform twisted_double

/* From 1 to 64 of them. */
static inline uint64_t bits(const df_stream *stream, int count) {
  const uint64_t low = word(stream);
  return count <= 32 ? low >> (32 - count) : low | (uint64_t)(word(stream) >> (64 - count)) << 32;
}

static inline uint64_t below(const df_stream *stream, uint64_t limit) {
  for (uint64_t value;;)
    if ((value = bits(stream, 64 - __builtin_clzll(limit))) < limit) return value;
}

/* Kinderman and Monahan. */
static double normal(const df_stream *stream) {
  for (;;) {
    const double u = uniform(stream), v = 1 - uniform(stream), z = 1.7155277699214135 * (u - 0.5) / v;
    if (z * z / 4 <= -log(v)) return z;
  }
}

static double standard_gamma(const df_stream *stream, double shape) {
  if (shape == 1) return -log(1 - uniform(stream));
  for (const double e = 2.718281828459045, b = (e + shape) / e; shape < 1;) { /* Ahrens and Dieter */
    const double p = b * uniform(stream), x = p <= 1 ? pow(p, 1 / shape) : -log((b - p) / shape);
    if (uniform(stream) <= (p > 1 ? pow(x, shape - 1) : exp(-x))) return x;
  }
  for (const double root = sqrt(2 * shape - 1);;) { /* Cheng */
    const double u = uniform(stream);
    if (!(1e-7 < u && u < 0.9999999)) continue;
    const double z = u * u * (1 - uniform(stream)), v = log(u / (1 - u)) / root, x = shape * exp(v);
    const double r = shape - 1.3862943611198906 + (shape + root) * v - x;
    if (r + 2.504077396776274 - 4.5 * z >= 0 || r >= log(z)) return x;
  }
}

static double beta(const df_stream *stream, double a, double b) {
  const double y = standard_gamma(stream, a);
  return y ? y / (y + standard_gamma(stream, b)) : 0;
}

#define A REAL(0)
#define B REAL(1)
#define MODERATE(x) ((x) > 0.06 && (x) < 1e100) /* so that no power overflows, for which Python would raise */

REPEATED(python_random, double, 1, uniform(stream))
REPEATED(python_uniform, double, 1, A + (B - A) * uniform(stream))
REPEATED(python_normalvariate, double, 1, A + normal(stream) * B)
REPEATED(python_lognormvariate, double, A + 13 * __builtin_fabs(B) < 700, exp(A + normal(stream) * B))
REPEATED(python_expovariate, double, A != 0, -log(1 - uniform(stream)) / A)
REPEATED(python_gammavariate, double, MODERATE(A) && B > 0, standard_gamma(stream, A) * B)
REPEATED(python_betavariate, double, MODERATE(A) && MODERATE(B), beta(stream, A, B))
REPEATED(python_paretovariate, double, MODERATE(A), pow(1 - uniform(stream), -1 / A))
REPEATED(python_weibullvariate, double, MODERATE(B), A * pow(-log(1 - uniform(stream)), 1 / B))
REPEATED(python_getrandbits, int64_t, 0 < WHOLE(0) && WHOLE(0) < 64, bits(stream, WHOLE(0)))
REPEATED(python_choice, int64_t, WHOLE(0) > 0, below(stream, WHOLE(0)))
REPEATED(python_choices, int64_t, WHOLE(0) > 0, uniform(stream) * WHOLE(0))
REPEATED(python_randint, int64_t, WHOLE(0) <= WHOLE(1) && WHOLE(1) - WHOLE(0) != -1,
         WHOLE(0) + below(stream, WHOLE(1) - WHOLE(0) + 1))
REPEATED(python_randrange, int64_t, WHOLE(0) < WHOLE(1) && WHOLE(2) > 0,
         WHOLE(0) + WHOLE(2) * below(stream, (uint64_t)(WHOLE(1) - WHOLE(0) - 1) / WHOLE(2) + 1))

/* Box and Muller. The second of a pair waits in the attribute `gauss_next`. */
SAMPLER(python_gauss) {
  static PyObject *name;
  if (COUNT != 1 || !(name || (name = PyUnicode_InternFromString("gauss_next")))) return PyErr_Clear(), 0;
  PyObject *none = &_Py_NoneStruct, *spare = PyObject_GetAttr(stream->state, name), *next = 0;
  double z = spare && spare != none ? PyFloat_AsDouble(spare) : 0;
  Py_DecRef(spare);
  if (PyErr_Occurred()) return PyErr_Clear(), 0;
  if (spare == none) {
    const double angle = uniform(stream) * 6.283185307179586, radius = sqrt(-2 * log(1 - uniform(stream)));
    z = cos(angle) * radius, next = PyFloat_FromDouble(sin(angle) * radius);
  }
  PyObject_SetAttr(stream->state, name, next ? next : none);
  Py_DecRef(next);
  return *(double *)operands[1] = A + z * B, 1;
}

SAMPLER(python_shuffle) {
  SHUFFLE(operands[1], COUNT, layout[1], WHOLE(0), below(stream, last + 1))
  return 1;
}

SAMPLER(python_weighted) {
  double few[FEW], *sums = running_sums(layout, operands, few);
  if (!sums) return 0;
  const double total = sums[layout[2] - 1];
  const int is_usual = total > 0 && FINITE(total);
  EACH(at, is_usual ? COUNT : 0) INDICES[at] = bisect(sums, layout[2] - 1, uniform(stream) * total);
  if (sums != few) __builtin_free(sums);
  return is_usual;
}

/* Python takes from a pool if that is smaller than a set of the chosen would be, and otherwise draws again. */
SAMPLER(python_distinct) {
  const int64_t count = WHOLE(0), is_pool = count <= 21 + (COUNT <= 5 ? 0 : COUNT <= 21 ? 64 : 256);
  if (COUNT > FEW || COUNT > count) return 0;
  int64_t pool[21 + 256];
  EACH(at, is_pool ? count : 0) pool[at] = at;
  EACH(at, COUNT) {
    int64_t value = below(stream, is_pool ? count - at : count);
    while (!is_pool && is_among(value, INDICES, at)) value = below(stream, count);
    INDICES[at] = is_pool ? pool[value] : value;
    if (is_pool) pool[value] = pool[count - at - 1];
  }
  return 1;
}
