/* The samplers of NumPy's `Generator` and `RandomState`. Those of a Generator call NumPy's own compiled functions.
   NumPy does not export those of a RandomState, but has promised never to change their streams. */

#include "draws.h"

/* The positions in `df_stream.numpy`. streams.py looks these names up in NumPy. */
enum {
  random_standard_uniform_f, random_standard_normal, random_standard_normal_f, random_standard_exponential,
  random_standard_exponential_f, random_standard_gamma, random_normal, random_uniform, random_exponential, random_gamma,
  random_beta, random_chisquare, random_f, random_standard_cauchy, random_standard_t, random_pareto, random_weibull,
  random_power, random_laplace, random_gumbel, random_logistic, random_lognormal, random_rayleigh, random_wald,
  random_vonmises, random_triangular, random_poisson, random_binomial, random_binomial_btpe, random_geometric,
  random_geometric_search, random_negative_binomial, random_zipf, random_interval, random_bounded_uint64,
  random_bounded_uint64_fill
};

/* NumPy's `bitgen_t`, and the end of its `aug_bitgen_t`. */
typedef struct { void *state, *next_uint64, *next_uint32; double (*next_double)(void *); } bit_generator;
typedef struct { int is_there; double value; } spare_normal;

/* Each argument must be a double, a pointer or an int64_t, as in NumPy's prototype. */
#define NUMPY(type, function, ...) ((type(*)())stream->numpy[function])(stream->state, ##__VA_ARGS__)
#define A REAL(0)
#define B REAL(1)
#define C REAL(2)
#define NO_SETUP ((int64_t[32]){0}) /* an empty `binomial_t`, which only saves work between draws */

INLINE double uniform(const df_stream *stream) {
  const bit_generator *bits = stream->state;
  return stream->words ? twisted_double(stream) : bits->next_double(bits->state);
}

/* What both kinds of generator do alike */

#define BOTH(name, type, is_usual, value) \
  REPEATED(generator_##name, type, is_usual, value) REPEATED(legacy_##name, type, is_usual, value)

BOTH(random, double, 1, uniform(stream))
BOTH(uniform, double, FINITE(B - A) && NON_NEGATIVE(B - A), NUMPY(double, random_uniform, A, B - A))
BOTH(laplace, double, NON_NEGATIVE(B), NUMPY(double, random_laplace, A, B))
BOTH(gumbel, double, NON_NEGATIVE(B), NUMPY(double, random_gumbel, A, B))
BOTH(logistic, double, NON_NEGATIVE(B), NUMPY(double, random_logistic, A, B))
BOTH(triangular, double, A <= B && B <= C && A < C, NUMPY(double, random_triangular, A, B, C))
BOTH(poisson, int64_t, NON_NEGATIVE(A) && A < 1e18, NUMPY(int64_t, random_poisson, A))

SAMPLER(generator_shuffle) {
  SHUFFLE(operands[1], COUNT, layout[1], WHOLE(0), NUMPY(uint64_t, random_interval, last))
  return 1;
}
SAMPLER(legacy_shuffle) { return generator_shuffle(stream, layout, operands); }

/* From `low` up to and including `last`. */
static inline int integers(const df_stream *stream, int64_t low, int64_t last, int masked, int64_t count, void *out) {
  ((void (*)(void *, uint64_t, uint64_t, int64_t, _Bool, void *))stream->numpy[random_bounded_uint64_fill])(
      stream->state, low, last - low, count, masked, out);
  return 1;
}

SAMPLER(generator_weighted) {
  double few[FEW], *sums = running_sums(layout, operands, few);
  if (!sums) return 0;
  const double total = sums[layout[2] - 1];
  const int is_usual = __builtin_fabs(total - 1) + layout[2] * 0x1p-52 < 1e-8; /* surely within NumPy's tolerance */
  EACH(at, is_usual ? layout[2] : 0) sums[at] /= total;
  EACH(at, is_usual ? COUNT : 0) INDICES[at] = bisect(sums, layout[2], uniform(stream));
  if (sums != few) __builtin_free(sums);
  return is_usual;
}
SAMPLER(legacy_weighted) { return generator_weighted(stream, layout, operands); }

/* Generator */

#define GENERATOR(name, type, is_usual, ...) \
  REPEATED(generator_##name, type, is_usual, NUMPY(type, random_##name, ##__VA_ARGS__))

GENERATOR(standard_normal, double, 1)
GENERATOR(standard_exponential, double, 1)
GENERATOR(standard_cauchy, double, 1)
GENERATOR(standard_gamma, double, NON_NEGATIVE(A), A)
GENERATOR(normal, double, NON_NEGATIVE(B), A, B)
GENERATOR(lognormal, double, NON_NEGATIVE(B), A, B)
GENERATOR(exponential, double, NON_NEGATIVE(A), A)
GENERATOR(gamma, double, NON_NEGATIVE(A) && NON_NEGATIVE(B), A, B)
GENERATOR(beta, double, A > 0 && B > 0, A, B)
GENERATOR(chisquare, double, A > 0, A)
GENERATOR(f, double, A > 0 && B > 0, A, B)
GENERATOR(standard_t, double, A > 0, A)
GENERATOR(pareto, double, A > 0, A)
GENERATOR(weibull, double, NON_NEGATIVE(A), A)
GENERATOR(power, double, A > 0, A)
GENERATOR(rayleigh, double, NON_NEGATIVE(A), A)
GENERATOR(wald, double, A > 0 && B > 0, A, B)
GENERATOR(vonmises, double, NON_NEGATIVE(B), A, B)
GENERATOR(binomial, int64_t, WHOLE(0) >= 0 && NON_NEGATIVE(B) && B <= 1, B, WHOLE(0), NO_SETUP)
GENERATOR(negative_binomial, int64_t, A > 1e-9 && A < 1e9 && B > 1e-6 && B <= 1, A, B)
GENERATOR(geometric, int64_t, A > 0 && A <= 1, A)
GENERATOR(zipf, int64_t, A > 1 && A < 1000, A)
REPEATED(generator_random_float32, float, 1, NUMPY(float, random_standard_uniform_f))
REPEATED(generator_standard_normal_float32, float, 1, NUMPY(float, random_standard_normal_f))
REPEATED(generator_standard_exponential_float32, float, 1, NUMPY(float, random_standard_exponential_f))

SAMPLER(generator_integers) {
  return WHOLE(0) < WHOLE(1) && integers(stream, WHOLE(0), WHOLE(1) - 1, 0, COUNT, INDICES);
}
SAMPLER(generator_closed) { return WHOLE(0) <= WHOLE(1) && integers(stream, WHOLE(0), WHOLE(1), 0, COUNT, INDICES); }
SAMPLER(generator_choice) { return WHOLE(0) > 0 && integers(stream, 0, WHOLE(0) - 1, 0, COUNT, INDICES); }

static inline int64_t up_to(const df_stream *stream, int64_t last) {
  return ((uint64_t(*)(void *, uint64_t, uint64_t, uint64_t, _Bool))stream->numpy[random_bounded_uint64])(
      stream->state, 0, last, 0, 0);
}

/* Floyd's algorithm, which is NumPy's for a few items. */
SAMPLER(generator_distinct) {
  if (COUNT > FEW || COUNT > WHOLE(0)) return 0;
  EACH(at, COUNT) {
    const int64_t last = WHOLE(0) - COUNT + at, value = up_to(stream, last);
    INDICES[at] = is_among(value, INDICES, at) ? last : value;
  }
  SHUFFLE(INDICES, COUNT, 1, 8, up_to(stream, last))
  return 1;
}

/* RandomState */

/* Marsaglia's polar method, which gives two at a time. */
INLINE double normal(const df_stream *stream) {
  spare_normal *spare = stream->spare;
  if (spare->is_there) {
    const double value = spare->value;
    return spare->is_there = 0, spare->value = 0, value;
  }
  double x, y, square;
  do {
    x = 2 * uniform(stream) - 1;
    y = 2 * uniform(stream) - 1;
    square = x * x + y * y;
  } while (square >= 1 || square == 0);
  const double factor = sqrt(-2 * log(square) / square);
  return spare->is_there = 1, spare->value = factor * x, factor * y;
}

static inline double exponential(const df_stream *stream) { return -log(1 - uniform(stream)); }

static double standard_gamma(const df_stream *stream, double shape) {
  if (shape == 1) return exponential(stream);
  if (shape == 0) return 0;
  while (shape < 1) {
    const double u = uniform(stream), v = exponential(stream);
    const double y = u <= 1 - shape ? 0 : -log((1 - u) / shape);
    const double x = pow(u <= 1 - shape ? u : 1 - shape + shape * y, 1 / shape);
    if (x <= v + y) return x;
  }
  for (const double b = shape - 1. / 3, c = 1 / sqrt(9 * b);;) { /* Marsaglia and Tsang */
    const double x = normal(stream), root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root, u = uniform(stream);
    if (u < 1 - 0.0331 * (x * x) * (x * x) || log(u) < 0.5 * x * x + b * (1 - v + log(v))) return b * v;
  }
}

static double beta(const df_stream *stream, double a, double b) {
  while (a <= 1 && b <= 1) { /* Johnk */
    const double u = uniform(stream), v = uniform(stream), x = pow(u, 1 / a), y = pow(v, 1 / b);
    if (x + y > 1) continue;
    if (x + y > 0) return x / (x + y);
    const double log_x = log(u) / a, log_y = log(v) / b, top = log_x > log_y ? log_x : log_y;
    return exp(log_x - top - log(exp(log_x - top) + exp(log_y - top)));
  }
  const double first = standard_gamma(stream, a), second = standard_gamma(stream, b);
  return first / (first + second);
}

static double cauchy(const df_stream *stream) {
  const double numerator = normal(stream);
  return numerator / normal(stream);
}

static double student(const df_stream *stream, double freedom) {
  const double numerator = normal(stream);
  return sqrt(freedom / 2) * numerator / sqrt(standard_gamma(stream, freedom / 2));
}

/* For a chance of at most a half. */
static int64_t binomial(const df_stream *stream, int64_t n, double p) {
  const double q = 1 - p, mean = n * p;
  if (mean > 30) return NUMPY(int64_t, random_binomial_btpe, n, p, NO_SETUP);
  const double of_none = exp(n * log(q)), far = mean + 10 * sqrt(mean * q + 1);
  for (const int64_t bound = n < far ? n : far;;) {
    double u = uniform(stream), chance = of_none;
    for (int64_t x = 1; x <= bound + 1; x++) {
      if (u <= chance) return x - 1;
      u -= chance, chance = (n - x + 1) * p * chance / (x * q);
    }
  }
}

#define SIZE(x) (NON_NEGATIVE(x) && FINITE(x))
#define POSITIVE(x) ((x) > 1e-300 && FINITE(x))

REPEATED(legacy_standard_normal, double, 1, normal(stream))
REPEATED(legacy_standard_exponential, double, 1, exponential(stream))
REPEATED(legacy_standard_cauchy, double, 1, cauchy(stream))
REPEATED(legacy_standard_gamma, double, SIZE(A), standard_gamma(stream, A))
REPEATED(legacy_normal, double, SIZE(B), A + B * normal(stream))
REPEATED(legacy_lognormal, double, SIZE(B), exp(A + B * normal(stream)))
REPEATED(legacy_exponential, double, SIZE(A), A * exponential(stream))
REPEATED(legacy_gamma, double, SIZE(A) && SIZE(B), B * standard_gamma(stream, A))
REPEATED(legacy_beta, double, POSITIVE(A) && POSITIVE(B), beta(stream, A, B))
REPEATED(legacy_chisquare, double, POSITIVE(A), 2 * standard_gamma(stream, A / 2))
REPEATED(legacy_standard_t, double, POSITIVE(A), student(stream, A))
REPEATED(legacy_pareto, double, POSITIVE(A), exp(exponential(stream) / A) - 1)
REPEATED(legacy_weibull, double, POSITIVE(A), pow(exponential(stream), 1 / A))
REPEATED(legacy_power, double, POSITIVE(A), pow(1 - exp(-exponential(stream)), 1 / A))
REPEATED(legacy_rayleigh, double, SIZE(A), A * sqrt(-2 * log1p(-uniform(stream))))
REPEATED(legacy_geometric, int64_t, A > 1e-12 && A <= 1,
         A >= 1. / 3 ? NUMPY(int64_t, random_geometric_search, A)
                     : (int64_t)__builtin_ceil(log1p(-uniform(stream)) / log(1 - A)))
REPEATED(legacy_binomial, int64_t,
         WHOLE(0) >= 0 && NON_NEGATIVE(B) && B <= 1 &&
             (stream->numpy[random_binomial_btpe] || WHOLE(0) * (B <= 0.5 ? B : 1 - B) <= 30),
         B <= 0.5 ? binomial(stream, WHOLE(0), B) : WHOLE(0) - binomial(stream, WHOLE(0), 1 - B))

SAMPLER(legacy_randint) { return WHOLE(0) < WHOLE(1) && integers(stream, WHOLE(0), WHOLE(1) - 1, 1, COUNT, INDICES); }
SAMPLER(legacy_choice) { return WHOLE(0) > 0 && integers(stream, 0, WHOLE(0) - 1, 1, COUNT, INDICES); }

/* The start of a permutation. */
SAMPLER(legacy_distinct) {
  const int64_t count = WHOLE(0);
  int64_t *all = 0 < count && COUNT <= count && count < 1 << 30 ? __builtin_malloc(count * sizeof *all) : 0;
  if (!all) return 0;
  EACH(at, count) all[at] = at;
  SHUFFLE(all, count, 1, 8, NUMPY(uint64_t, random_interval, last))
  EACH(at, COUNT) INDICES[at] = all[at];
  return __builtin_free(all), 1;
}
