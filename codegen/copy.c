/* Copies between two strided layouts at the speed of memory. Compiled once for each ITEM, the bytes in an element.

   The axes are sorted and merged, then cut into tiles that are long in both layouts. Within a tile, the axes that lie
   together in the target count as rows and those that lie together in the source as columns, so that short axes join
   to fill a vector, and squares of these are transposed in registers. A copy too large for the caches builds each tile
   in a buffer, and streams that out in whole lines, which spares reading the target first. */

#define UNROLLED _Pragma("GCC unroll 16")
#define KEPT_SMALL __attribute__((noinline, cold))

extern int64_t P[24]; int64_t P[24] = {512,1024,384,0,8<<20,512<<10,128,128,64,256,1,128,1024,2048,256,1024,1,0,0};
enum { LINE = 64, VECTOR = 16, LANES = VECTOR / ITEM, PER_LINE = LINE / ITEM, LONGEST_SIDE = 1024, LONG_RUN = 2048, STAGE = 1200 << 10 };

#if ITEM == 16
typedef struct { uint64_t low, high; } __attribute__((packed, may_alias)) item;
typedef uint64_t lane;
#else
#if ITEM == 8
typedef uint64_t lane;
#elif ITEM == 4
typedef uint32_t lane;
#elif ITEM == 2
typedef uint16_t lane;
#else
typedef uint8_t lane;
#endif
typedef lane item __attribute__((aligned(1), may_alias));
#endif
typedef lane vector __attribute__((vector_size(VECTOR), aligned(1), may_alias));

#if defined(__AVX2__) && (defined(__clang__) || __GNUC__ >= 12)
#define STACKED 2
#else
#define STACKED 1
#endif
typedef lane wide __attribute__((vector_size(STACKED * VECTOR), aligned(1), may_alias));
typedef long long aligned_wide __attribute__((vector_size(STACKED * VECTOR), may_alias));

#define TIMES_1(item, n) item(n)
#define TIMES_2(item, n) TIMES_1(item, n), TIMES_1(item, n + 1)
#define TIMES_4(item, n) TIMES_2(item, n), TIMES_2(item, n + 2)
#define TIMES_8(item, n) TIMES_4(item, n), TIMES_4(item, n + 4)
#define TIMES_16(item, n) TIMES_8(item, n), TIMES_8(item, n + 8)
#if ITEM == 1
#define EACH_LANE TIMES_16
#elif ITEM == 2
#define EACH_LANE TIMES_8
#elif ITEM == 4
#define EACH_LANE TIMES_4
#else
#define EACH_LANE TIMES_2
#endif
enum { N = VECTOR / sizeof(lane) };
#define SAME(n) (n)
#define LOW(n) ((n) / N * N + (n) % N / 2 + (n) % 2 * STACKED * N)
#define HIGH(n) (LOW(n) + N / 2)
#if STACKED == 2
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, EACH_LANE(order, 0), EACH_LANE(order, N))
#elif defined(__clang__)
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, EACH_LANE(order, 0))
#else
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (vector){EACH_LANE(order, 0)})
#endif

#if defined(__clang__)
#define STREAM(to, value) __builtin_nontemporal_store(value, to)
#elif STACKED == 2
#define STREAM(to, value) __builtin_ia32_movntdq256(to, value)
#elif defined(__SSE2__)
#define STREAM(to, value) __builtin_ia32_movntdq(to, value)
#else
#define STREAM(to, value) (*(to) = (value))
#endif
#ifdef __SSE2__
#define FINISH_STREAMING() __builtin_ia32_sfence()
#else
#define FINISH_STREAMING() __sync_synchronize()
#endif

typedef struct { int64_t size, to, from, tile; } axis; /* with its strides in the target and the source */

/* The rows or the columns of a block: where each lies, and the step from one to the next, or 0 if that varies. */
typedef struct { int64_t count, *to, *from, to_step, from_step; } side;

/* Rows times columns of cells. A cell is one element, or a run along the axis that is fastest in both layouts. */
typedef struct { side rows, columns; axis cell; } block;

enum { CELL, ROW, COLUMN, OUTER };
typedef struct {
  int rank, streams;
  axis axes[MOST_AXES];     /* the target's fastest first */
  int by_source[MOST_AXES]; /* their numbers, the source's fastest first */
  int role[MOST_AXES];
  int64_t tiles;
  item *to;
  const item *from;
} plan;

/* What one thread works in. */
typedef struct {
  char stage[STAGE];
  int64_t offsets[4][LONGEST_SIDE], slots[LONGEST_SIDE];
} __attribute__((aligned(LINE))) workspace;


/* Moving a block through the cache */

INLINE void transpose_squares(item *to, const int64_t *columns, const item *from, const int64_t *rows, int squares) {
  wide old[LANES], new[LANES];
  UNROLLED EACH(n, LANES) {
    const vector upper = *(const vector *)(from + rows[n]), lower = *(const vector *)(from + rows[n + (squares - 1) * LANES]);
    old[n] = SHUFFLE(upper, lower, SAME);
  }
  UNROLLED for (int width = 1; width < LANES; width *= 2) {
    UNROLLED EACH(n, LANES / 2) {
      new[2 * n] = SHUFFLE(old[n], old[n + LANES / 2], LOW);
      new[2 * n + 1] = SHUFFLE(old[n], old[n + LANES / 2], HIGH);
    }
    UNROLLED EACH(n, LANES) old[n] = new[n];
  }
  UNROLLED EACH(n, LANES)
    if (squares == STACKED) *(wide *)(to + columns[n]) = old[n];
    else __builtin_memcpy(to + columns[n], &old[n], VECTOR);
}

/* As many rows as fill `squares` vectors. The last square steps back, to end where the columns do. */
INLINE void transpose_strip(item *to, const item *from, const int64_t *rows, side columns, int squares) {
  int64_t row[PER_LINE], column[LANES];
  UNROLLED EACH(n, squares * LANES) row[n] = rows[n];
  for (int64_t start = 0; start < columns.count; start += LANES) {
    const int64_t first = least(start, columns.count - LANES);
    UNROLLED EACH(n, LANES) column[n] = columns.to[first + n];
    UNROLLED for (int n = 0; n < squares; n += STACKED) transpose_squares(to + n * LANES, column, from + first, row + n * LANES, least(squares, STACKED));
  }
}

INLINE void transpose(item *to, const item *from, side rows, side columns, int to_lines) {
  int64_t first = 0;
  for (; to_lines && first + PER_LINE <= rows.count; first += PER_LINE)
    transpose_strip(to + first, from, rows.from + first, columns, LINE / VECTOR);
  for (; rows.count >= STACKED * LANES && first < rows.count; first += STACKED * LANES) {
    first = least(first, rows.count - STACKED * LANES);
    transpose_strip(to + first, from, rows.from + first, columns, STACKED);
  }
  for (; first < rows.count; first += LANES) {
    first = least(first, rows.count - LANES);
    transpose_strip(to + first, from, rows.from + first, columns, 1);
  }
}

/* For 2 to 4 rows or columns, packed side by side like the colours of a picture. Compilers vectorise these loops. */
INLINE void interleave(item *restrict to, const item *restrict from, const int64_t *rows, int64_t count, int ways) {
  const item *row[4];
  EACH(way, ways) row[way] = from + rows[way];
  EACH(n, count) EACH(way, ways) to[n * ways + way] = row[way][n];
}

INLINE void separate(item *restrict to, const item *restrict from, const int64_t *columns, int64_t count, int ways) {
  item *column[4];
  EACH(way, ways) column[way] = to + columns[way];
  _Pragma("GCC ivdep") EACH(n, count) EACH(way, ways) column[way][n] = from[n * ways + way];
}

/* Moves between `width` and twice as many bytes. */
#define BOTH_ENDS(width) \
  (__builtin_memcpy(to, from, width), __builtin_memcpy(to + bytes - width, from + bytes - width, width))
#define BY_LENGTH(DO)                                                                 \
  if (bytes > 4 * LINE) DO(__builtin_memcpy(to, from, bytes))                         \
  else if (bytes > 2 * LINE) DO(BOTH_ENDS(2 * LINE))                                  \
  else if (bytes > LINE) DO(BOTH_ENDS(LINE))                                          \
  else if (bytes > 32) DO(BOTH_ENDS(32))                                              \
  else if (bytes >= 16) DO(BOTH_ENDS(16))                                             \
  else if (bytes >= 8) DO(BOTH_ENDS(8))                                               \
  else if (bytes >= 4) DO(BOTH_ENDS(4))                                               \
  else if (bytes >= 2) DO(BOTH_ENDS(2))                                               \
  else if (bytes > 0) DO(*to = *from)

static void move_bytes(char *to, const char *from, int64_t bytes) {
#define ONCE(move) move;
  BY_LENGTH(ONCE)
}

static void move_cells(item *target, const item *source, side rows, side columns, axis cell) {
#define EACH_CELL(move)                                                                \
  EACH(r, rows.count) {                                                                \
    item *row_to = target + rows.to[r];                                                \
    const item *row_from = source + rows.from[r];                                      \
    EACH(c, columns.count) {                                                           \
      char *restrict to = (char *)(row_to + columns.to[c]);                            \
      const char *restrict from = (const char *)(row_from + columns.from[c]);          \
      move;                                                                            \
    }                                                                                  \
  }
  const int64_t bytes = cell.size * ITEM;
  if (cell.size == 1) EACH_CELL(*(item *)to = *(const item *)from)
  else if (cell.to == 1 && cell.from == 0) EACH_CELL(EACH(n, cell.size) ((item *)to)[n] = *(const item *)from)
  else if (cell.to != 1 || cell.from != 1)
    EACH_CELL(EACH(n, cell.size) ((item *)to)[n * cell.to] = ((const item *)from)[n * cell.from])
  else BY_LENGTH(EACH_CELL)
}

static void move_block(item *to, const item *from, const block *b, int to_lines) {
  const side rows = b->rows, columns = b->columns;
  if (b->cell.size == 1 && rows.to_step == 1 && columns.from_step == 1) {
    if (rows.count >= LANES && columns.count >= LANES) return transpose(to, from + *columns.from, rows, columns, to_lines);
#define FEW(ways)                                                               \
  if (ways < LANES && rows.count == ways && columns.to_step == ways)            \
    return interleave(to, from + *columns.from, rows.from, columns.count, ways); \
  if (ways < LANES && columns.count == ways && rows.from_step == ways)          \
    return separate(to, from + *rows.from + *columns.from, columns.to, rows.count, ways);
    FEW(2) FEW(3) FEW(4)
  }
  const int across = columns.count >= least(rows.count, 8);
  move_cells(to, from, across ? rows : columns, across ? columns : rows, b->cell);
}

/* Streaming a block past the cache */

INLINE void stream_line(char *to, const char *from) {
  UNROLLED EACH(n, LINE / sizeof(wide)) STREAM((aligned_wide *)to + n, (aligned_wide)((const wide *)from)[n]);
}

INLINE void move_line(char *to, const char *from) {
  UNROLLED EACH(n, LINE / sizeof(wide)) ((wide *)to)[n] = ((const wide *)from)[n];
}

/* Continues a run of which `done` bytes were given before, the last line of them again just in front of `from`.
   A line that is not full waits for the next call; those shared with other runs, at the ends, go through the cache. */
INLINE void stream(char *run, int64_t done, const char *from, int64_t bytes, int ends) {
  char *to = run + done;
  int64_t at = -((uint64_t)to % LINE);
  if (done + at < 0) at += LINE, move_bytes(run, from - done, done + least(at, bytes));
  for (; at + LINE <= bytes; at += LINE) stream_line(to + at, from + at);
  if (ends && at < bytes) move_bytes(to + at, from + at, bytes - at);
}

static void stream_cells(item *to, const item *from, const block *b) {
  EACH(r, b->rows.count) EACH(c, b->columns.count)
    stream((char *)(to + b->rows.to[r] + b->columns.to[c]), 0, (const char *)(from + b->rows.from[r] + b->columns.from[c]),
           b->cell.size * ITEM, 1);
}

/* The usual number, unless that would leave too few to fill a vector. */
INLINE int64_t portion(int64_t left, int64_t usual) { return left < usual + least(LANES, usual) ? left : usual; }

/* Asks for the part of the source that will be read a little later. */
typedef struct { int64_t row, column; } lookout;

INLINE void look_ahead(lookout *l, const item *from, const block *b, int64_t rows, int64_t columns) {
  const int64_t end = least(l->row + rows, b->rows.count), bytes = columns * b->cell.size * ITEM;
  for (int64_t at = 0; at < bytes; at += LINE) {
    const item *ahead = (const item *)((const char *)(from + b->columns.from[l->column]) + at);
    _Pragma("GCC unroll 4") for (int64_t n = l->row; n < end; n++) __builtin_prefetch(ahead + b->rows.from[n]);
  }
  if ((l->column += columns) >= b->columns.count) l->column -= b->columns.count, l->row += rows;
}

static lookout first_lookout(const block *b, int64_t strip, int64_t group) {
  const int64_t lead = most(parts(P[2], b->cell.size * ITEM), group), width = b->columns.count;
  const int in_order = b->rows.from_step && magnitude(b->rows.from_step) * ITEM <= 2 * LINE; /* the CPU sees that coming */
  return (lookout){in_order ? b->rows.count : lead / width * strip, lead % width};
}

static __attribute__((noinline)) void empty_slots(item *to, const int64_t *columns, int64_t count, char *slot, int64_t slot_bytes, int64_t done, int64_t bytes, int ends) {
  if (bytes == LINE && done && !ends)
    for (int64_t n = 0; n < count; n++, slot += slot_bytes) {
      char *next = (char *)(to + columns[n]) + done;
      const int64_t waiting = (uint64_t)next % LINE;
      stream_line(next - waiting, slot - waiting);
      move_line(slot - LINE, slot);
    }
  else
    for (int64_t n = 0; n < count; n++, slot += slot_bytes) {
      stream((char *)(to + columns[n]), done, slot, bytes, ends);
      move_line(slot - LINE, slot + bytes - LINE);
    }
}

/* Each column is a run in the target, and has a slot in the stage. Strips of rows are read from left to right; a slot
   is emptied just before the next strip fills it, when its stores have long landed. */
static __attribute__((noinline)) void stream_columns(item *to, const item *from, const block *b, workspace *w) {
  const int64_t height = b->rows.count, width = b->columns.count, cell = b->cell.size * ITEM;
  /* Memory banks take turns badly when runs are a large power of two apart; longer pieces make up for it. */
  const int64_t piece = width > 1 && b->columns.to[1] * ITEM % P[13] == 0 ? P[9] : cell > ITEM ? P[14] : P[8];
  const int64_t strip = parts(most(piece, P[12] / width / LINE * LINE), cell);
  const int64_t group = cell > ITEM ? parts(P[12], strip * cell) : PER_LINE * P[10];
  const int64_t slot = (parts(strip * cell, LINE) + 1) * PER_LINE;
  EACH(n, width) w->slots[n] = n * slot + PER_LINE;
  lookout l = first_lookout(b, strip, group);
  block part = *b;
  part.columns.to_step = slot;
  for (int64_t r = 0; r < height; r += strip) {
    const int64_t rows = least(strip, height - r), last = r + rows == height;
    /* A last strip too thin for vectors starts early; what it repeats lands on the same bytes in front of the slot. */
    const int64_t early = cell == ITEM && r && rows < LANES ? LANES - rows : 0;
    part.rows.count = rows + early, part.rows.from = b->rows.from + r - early;
    for (int64_t c = 0; c < width; c += part.columns.count) {
      const int64_t count = part.columns.count = portion(width - c, group), *columns = b->columns.to + c;
      char *slots = (char *)((item *)w->stage + w->slots[c]);
      part.columns.from = b->columns.from + c, part.columns.to = w->slots + c;
      if (P[16]) look_ahead(&l, from, b, strip, count);
      if (r == strip) EACH(n, least(count, width - c - count)) __builtin_prefetch(to + columns[count + n], 1);
      if (last) EACH(n, least(count, width - c - count)) __builtin_prefetch(to + columns[count + n] + height * b->cell.size - 1, 1);
      if (r) empty_slots(to, columns, count, slots, slot * ITEM, (r - strip) * cell, strip * cell, 0);
      if (!P[17] || part.rows.count % 8) move_block((item *)w->stage - early, from, &part, P[18]);
      else for (int64_t n = 0; n < part.rows.count; n += 8) {
        block sub = part; sub.rows.count = 8; sub.rows.from += n;
        if (P[17] > 1) { int64_t ahead = n + P[17], cc = c, rr = r; if (ahead >= part.rows.count) { ahead -= part.rows.count; cc += count; if (cc >= width) cc = 0, rr += strip; }
          if (rr + ahead + 8 <= height) EACH(m, 8) for (int64_t at = 0; at <= count; at += PER_LINE) __builtin_prefetch(from + b->rows.from[rr + ahead + m] + cc + at, 0, 2); }
        move_block((item *)w->stage - early + n * b->cell.size, from, &sub, 0);
      }
      if (last) empty_slots(to, columns, count, slots, slot * ITEM, r * cell, rows * cell, 1);
    }
  }
}

/* The columns are short, but each `joined` of them make one run in the target. */
static __attribute__((noinline)) void stream_joined(item *to, const item *from, const block *b, int64_t joined, workspace *w) {
  const int64_t height = b->rows.count * b->cell.size, width = b->columns.count;
  const int64_t group = parts(P[15], height * LINE) * PER_LINE;
  char *stage = w->stage + LINE;
  EACH(n, least(joined, group + LANES)) w->slots[n] = n * height;
  lookout l = first_lookout(b, b->rows.count, group);
  block part = *b;
  part.columns.to = w->slots, part.columns.to_step = height;
  for (int64_t first = 0; first < width; first += joined) {
    const item *next = to + b->columns.to[least(first + joined, width - 1)];
    __builtin_prefetch(next, 1), __builtin_prefetch(next + joined * height - 1, 1);
    for (int64_t c = 0; c < joined; c += part.columns.count) {
      const int64_t count = part.columns.count = portion(joined - c, group), bytes = count * height * ITEM;
      part.columns.from = b->columns.from + first + c;
      look_ahead(&l, from, b, b->rows.count, count);
      move_block((item *)stage, from, &part, 0);
      stream((char *)(to + b->columns.to[first]), c * height * ITEM, stage, bytes, c + count == joined);
      __builtin_memmove(stage - LINE, stage + bytes - LINE, LINE);
    }
  }
}

/* Walking the tiles */

static void add_axis(side *s, int64_t size, const axis *a) {
  const int64_t count = s->count;
  if (size == 1) return;
  if (count == 1) s->to_step = a->to, s->from_step = a->from;
  if (a->to != s->to_step * count) s->to_step = 0;
  if (a->from != s->from_step * count) s->from_step = 0;
  int64_t to = 0, from = 0;
  for (int64_t n = count; n < count * size; n += count) {
    to += a->to, from += a->from;
    for (int64_t m = 0; m < count; m++) { s->to[n + m] = s->to[m] + to, s->from[n + m] = s->from[m] + from; __asm__(""); }
  }
  s->count *= size;
}

static block block_of(const plan *p, const int64_t *sizes, workspace *w) {
  block b = {{1, w->offsets[0], w->offsets[1], 1, 1}, {1, w->offsets[2], w->offsets[3], 1, 1}, {1, 1, 1}};
  EACH(n, 4) w->offsets[n][0] = 0;
  if (p->role[0] == CELL) b.cell = p->axes[0], b.cell.size = sizes[0];
  EACH(n, p->rank) {
    const int k = p->by_source[n];
    if (p->role[n] == ROW) add_axis(&b.rows, sizes[n], &p->axes[n]);
    if (p->role[k] == COLUMN) add_axis(&b.columns, sizes[k], &p->axes[k]);
  }
  return b;
}

/* How many columns at a time follow each other in the target without a gap. */
static int64_t joined_columns(const block *b) {
  int64_t count = 1;
  while (count < b->columns.count && b->columns.to[count] == count * b->rows.count * b->cell.size) count++;
  return count;
}

static void copy_tiles(const plan *p, int64_t first, int64_t end, workspace *w) {
  int64_t at[MOST_AXES], sizes[MOST_AXES], rest = first, joined = 1;
  int order[MOST_AXES];
  EACH(n, p->rank) order[n] = P[3] ? n : p->by_source[n];
  EACH(n, p->rank) {
    const int k = order[n];
    const int64_t count = parts(p->axes[k].size, p->axes[k].tile);
    at[k] = rest % count * p->axes[k].tile, rest /= count, sizes[k] = 0;
  }
  for (block b; first < end; first++) {
    item *to = p->to;
    const item *from = p->from;
    int changed = 0;
    EACH(k, p->rank) {
      const int64_t size = least(p->axes[k].tile, p->axes[k].size - at[k]);
      to += at[k] * p->axes[k].to, from += at[k] * p->axes[k].from;
      changed |= size != sizes[k], sizes[k] = size;
    }
    if (changed) b = block_of(p, sizes, w), joined = b.rows.count * b.cell.size <= P[11] && b.rows.count * b.cell.size * ITEM <= 512 ? joined_columns(&b) : 1;
    if (!p->streams || joined * b.rows.count * b.cell.size * ITEM < 512) move_block(to, from, &b, 1);
    else if (b.cell.size * ITEM < LONG_RUN) joined > 1 ? stream_joined(to, from, &b, joined, w) : stream_columns(to, from, &b, w);
    else if (b.cell.from == 1) stream_cells(to, from, &b);
    else move_block(to, from, &b, 1);
    EACH(n, p->rank) {
      const int k = order[n];
      if ((at[k] += p->axes[k].tile) < p->axes[k].size) break;
      at[k] = 0;
    }
  }
  if (p->streams) FINISH_STREAMING();
}

/* Planning */

/* Sorts and merges the axes. Returns 0 unless it is plain that the target's elements are all different. */
static int take_axes(plan *p, const int64_t *layout) {
  int count = 0;
  EACH(k, layout[0]) {
    axis a = {layout[1 + 3 * k], layout[2 + 3 * k], layout[3 + 3 * k], 1};
    if (a.size == 1) continue;
    if (a.size < 1 || count == MOST_AXES) return 0;
    if (a.to < 0) p->to += (a.size - 1) * a.to, p->from += (a.size - 1) * a.from, a.to = -a.to, a.from = -a.from;
    int place = count++;
    for (; place && p->axes[place - 1].to > a.to; place--) p->axes[place] = p->axes[place - 1];
    p->axes[place] = a;
  }
  int64_t reach = 0;
  p->rank = 0;
  EACH(k, count) {
    const axis a = p->axes[k];
    axis *last = &p->axes[p->rank ? p->rank - 1 : 0];
    if (a.to <= reach) return 0;
    reach += (a.size - 1) * a.to;
    if (p->rank && a.to == last->to * last->size && a.from == last->from * last->size) last->size *= a.size;
    else p->axes[p->rank++] = a;
  }
  EACH(k, p->rank) { /* 0 wraps round to the end: an axis that is broadcast reads nothing new */
    int place = k;
    for (; place && magnitude(p->axes[p->by_source[place - 1]].from) - 1ull > magnitude(p->axes[k].from) - 1ull; place--)
      p->by_source[place] = p->by_source[place - 1];
    p->by_source[place] = k;
  }
  return p->rank;
}

/* Cuts an axis into equal tiles of at most `limit`, in whole lines if they are long. */
static void cut(axis *a, int64_t limit) {
  const int64_t unit = limit >= 4 * PER_LINE ? PER_LINE : 1;
  a->tile = a->size <= limit ? a->size : parts(parts(a->size, parts(a->size, limit / unit * unit)), unit) * unit;
}

/* Gives the rows or the columns up to `limit` cells, along the free axes that lie together in their layout. */
static void claim(plan *p, int role, int64_t limit, int most_axes) {
  int64_t count = 1, next = 0;
  for (int n = p->role[0] == CELL; n < p->rank && most_axes--; n++) {
    const int k = role == ROW ? n : p->by_source[n];
    axis *a = &p->axes[k];
    const int64_t stride = role == ROW ? a->to : a->from;
    if ((p->role[k] != OUTER && p->role[k] != role) || (count > 1 && stride != next) || limit < 2 * count) return;
    if (p->streams && role == ROW && count == 1 && n && stride != p->axes[0].tile) return;
    p->role[k] = role, cut(a, limit / count);
    count *= a->tile, next = stride * a->tile;
    if (a->tile < a->size) return;
  }
}

static void choose_tiles(plan *p, int64_t rows, int64_t columns) {
  EACH(k, p->rank) p->role[k] = OUTER, p->axes[k].tile = 1;
  if (p->by_source[0] == 0) {
    p->role[0] = CELL, cut(p->axes, (64 << 10) / ITEM);
    for (int64_t n = p->axes[0].tile; n > 1; n /= 2) *(rows > columns ? &rows : &columns) /= 2;
  }
  claim(p, ROW, rows, 1), claim(p, COLUMN, columns, 1), claim(p, ROW, rows, MOST_AXES), claim(p, COLUMN, columns, MOST_AXES);
  p->tiles = 1;
  EACH(k, p->rank) p->tiles *= parts(p->axes[k].size, p->axes[k].tile);
}

/* `layout` is the rank, then each axis's size and strides in the target and the source. Returns 0 to decline. */
int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {
  plan p;
  p.to = operands[0], p.from = operands[1];
  if (!take_axes(&p, layout)) return 0;
  int64_t bytes = ITEM;
  EACH(k, p.rank) bytes *= p.axes[k].size;
  p.streams = bytes >= P[4] && p.axes[0].to == 1;
  choose_tiles(&p, P[p.streams ? 0 : 6], P[p.streams ? 1 : 7]);
  threads = least(least(threads, p.tiles), parts(bytes, P[5]));
  char *memory = __builtin_malloc(threads * sizeof(workspace) + LINE);
  if (!memory) return 0;
  workspace *spaces = (workspace *)(memory + -(uint64_t)memory % LINE);
  if (threads == 1) copy_tiles(&p, 0, p.tiles, spaces);
  else {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    EACH(n, threads) copy_tiles(&p, p.tiles * n / threads, p.tiles * (n + 1) / threads, spaces + n);
  }
  __builtin_free(memory);
  return 1;
}
