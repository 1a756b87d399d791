/* Copies between two strided layouts at the speed of memory. Compiled once for each ITEM, the bytes in an element.

   The axes are sorted and merged, then cut into tiles. In a tile, the axes that lie together in the target count as its
   rows and those that lie together in the source as its columns, so that short axes join to fill a vector. Squares of
   these are transposed in registers. A copy too large for the caches is put together on a small stage, and streamed
   out from there in whole lines, which spares reading the target first. */

#include "routine.h"

#ifndef ITEM
#define ITEM 8
#endif

enum { LINE = 64, VECTOR = 16, LANES = VECTOR / ITEM, PER_LINE = LINE / ITEM };

/* In cells. */
enum { LONGEST_SIDE = 1024, SHORTEST_SIDE = 128, CROWDED_COLUMNS = 256 };
enum { CACHED_ROWS = 256, CACHED_COLUMNS = ITEM < 4 ? 2 * PER_LINE : 32 };

/* In bytes. */
enum {
  WORTH_STREAMING = 8 << 20,
  WORTH_A_THREAD = 256 << 10,
  LONGEST_CELL = 64 << 10,
  LONG_CELL = 2048,    /* streamed straight from the source */
  SHORT_RUN = 512,     /* in the target: too much of it shares a line with others to be worth streaming alone */
  STEP = 1024,         /* about how much is read between two turns at writing */
  CELLS_PIECE = 256,   /* how much of a run is written at a time, where that is not one line */
  CROWDED_PIECE = 512,
  CROWDED_STRIDE = 1024,
  LEAD = 384,          /* how far the scout is ahead in each of many rows */
  SINGLE_LEAD = 2048,  /* and where the rows follow one another */
};

/* Vectors */

#define TIMES_2(lane, n) lane(n), lane(n + 1)
#define TIMES_4(lane, n) TIMES_2(lane, n), TIMES_2(lane, n + 2)
#define TIMES_8(lane, n) TIMES_4(lane, n), TIMES_4(lane, n + 4)
#define TIMES_16(lane, n) TIMES_8(lane, n), TIMES_8(lane, n + 8)
#if ITEM == 1
typedef uint8_t word;
#define EACH_WORD TIMES_16
#elif ITEM == 2
typedef uint16_t word;
#define EACH_WORD TIMES_8
#elif ITEM == 4
typedef uint32_t word;
#define EACH_WORD TIMES_4
#else
typedef uint64_t word;
#define EACH_WORD TIMES_2
#endif

/* A wide register holds two vectors, and transposes two squares at once. */
#if defined(__AVX2__) && (defined(__clang__) || __GNUC__ >= 12)
#define STACKED 2
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, EACH_WORD(order, 0), EACH_WORD(order, WORDS))
#elif defined(__clang__)
#define STACKED 1
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, EACH_WORD(order, 0))
#else
#define STACKED 1
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (vector){EACH_WORD(order, 0)})
#endif
enum { WORDS = VECTOR / sizeof(word) };
#define IN_ORDER(n) (n)
#define ZIP_LOW(n) ((n) / WORDS * WORDS + (n) % WORDS / 2 + (n) % 2 * STACKED * WORDS)
#define ZIP_HIGH(n) (ZIP_LOW(n) + WORDS / 2)

typedef word vector __attribute__((vector_size(VECTOR), aligned(1), may_alias));
typedef word wide __attribute__((vector_size(STACKED * VECTOR), aligned(1), may_alias));
typedef long long aligned_wide __attribute__((vector_size(STACKED * VECTOR), may_alias));
#if ITEM == 16
typedef vector item;
#else
typedef word item __attribute__((aligned(1), may_alias));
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

#define UNROLLED _Pragma("GCC unroll 16")

typedef struct { int64_t size, to, from, tile; } axis; /* with its strides in the target and the source */

/* The rows or the columns of a block: where each lies, and the step from one to the next, or 0 if that varies. */
typedef struct { int64_t count, *to, *from, to_step, from_step; } side;

/* Rows times columns of cells. A cell is one element, or a run along an axis that is the fastest in both layouts. */
typedef struct { side rows, columns; axis cell; } block;

enum { CELL, ROW, COLUMN, OUTER };
typedef struct {
  int rank, streams, crowded;
  axis axes[MOST_AXES];     /* the target's fastest first */
  int by_source[MOST_AXES]; /* their numbers, the source's fastest first */
  int role[MOST_AXES];
  int64_t tiles;
  item *to;
  const item *from;
} plan;

/* What one thread works in. */
typedef struct {
  int64_t offsets[4][LONGEST_SIDE], slots[LONGEST_SIDE];
  char stage[];
} workspace;

/* Moving a block through the cache */

INLINE void transpose_squares(item *to, const int64_t *columns, const item *from, const int64_t *rows, int squares) {
  wide old[LANES], new[LANES];
  UNROLLED EACH(n, LANES) {
    const vector upper = *(const vector *)(from + rows[n]);
    const vector lower = *(const vector *)(from + rows[n + (squares - 1) * LANES]);
    old[n] = SHUFFLE(upper, lower, IN_ORDER);
  }
  UNROLLED for (int width = 1; width < LANES; width *= 2) {
    UNROLLED EACH(n, LANES / 2) {
      new[2 * n] = SHUFFLE(old[n], old[n + LANES / 2], ZIP_LOW);
      new[2 * n + 1] = SHUFFLE(old[n], old[n + LANES / 2], ZIP_HIGH);
    }
    UNROLLED EACH(n, LANES) old[n] = new[n];
  }
  UNROLLED EACH(n, LANES) {
    if (squares == STACKED) *(wide *)(to + columns[n]) = old[n];
    else __builtin_memcpy(to + columns[n], &old[n], VECTOR);
  }
}

/* Strips of `squares` squares, left to right. The last strip and the last square step back, to end with the block. */
INLINE void transpose(item *to, const item *from, side rows, side columns, int squares) {
  for (int64_t r = 0; r < rows.count; r += squares * LANES) {
    int64_t row[PER_LINE], column[LANES];
    r = least(r, rows.count - squares * LANES);
    UNROLLED EACH(n, squares * LANES) row[n] = rows.from[r + n];
    for (int64_t c = 0; c < columns.count; c += LANES) {
      c = least(c, columns.count - LANES);
      UNROLLED EACH(n, LANES) column[n] = columns.to[c + n];
      UNROLLED for (int n = 0; n < squares; n += STACKED)
        transpose_squares(to + r + n * LANES, column, from + c, row + n * LANES, least(squares, STACKED));
    }
  }
}

/* For 2 to 4 rows or columns, packed side by side like the colours of a picture. Compilers vectorise these loops. */
INLINE void interleave(item *restrict to, const item *restrict from, const int64_t *rows, int64_t count, int ways) {
  const item *row[4];
  UNROLLED EACH(way, ways) row[way] = from + rows[way];
  EACH(n, count) UNROLLED EACH(way, ways) to[n * ways + way] = row[way][n];
}

INLINE void separate(item *restrict to, const item *restrict from, const int64_t *columns, int64_t count, int ways) {
  item *column[4];
  UNROLLED EACH(way, ways) column[way] = to + columns[way];
  DF_INDEPENDENT EACH(n, count) UNROLLED EACH(way, ways) column[way][n] = from[n * ways + way];
}

VECTORISED int move_colours(item *to, const item *from, const side *rows, const side *columns) {
  UNROLLED for (int ways = 2; ways <= 4 && ways < LANES; ways++) {
    if (rows->count == ways && columns->to_step == ways)
      return interleave(to + *columns->to, from, rows->from, columns->count, ways), 1;
    if (columns->count == ways && rows->from_step == ways)
      return separate(to, from + *rows->from, columns->to, rows->count, ways), 1;
  }
  return 0;
}

VECTORISED void move_strided(item *restrict to, const item *restrict from, const axis *a) {
  const int64_t size = a->size, to_stride = a->to, from_stride = a->from;
  if (to_stride == 1 && from_stride == 0) EACH(n, size) to[n] = *from;
  else if (to_stride == 1 && from_stride == -1) EACH(n, size) to[n] = from[-n];
  else EACH(n, size) to[n * to_stride] = from[n * from_stride];
}

INLINE void move_line(char *to, const char *from) {
  UNROLLED EACH(n, LINE / sizeof(wide)) ((wide *)to)[n] = ((const wide *)from)[n];
}

/* Not `memcpy`, which on some CPUs is several times slower between addresses that agree in their low bits. */
INLINE void move_lines(char *to, const char *from, int64_t bytes) {
  move_line(to, from);
  for (int64_t at = LINE - (uint64_t)to % LINE; at < bytes - LINE; at += LINE) move_line(to + at, from + at);
  move_line(to + bytes - LINE, from + bytes - LINE);
}

/* Two moves of a fixed width, which may overlap, serve for any length from that width to twice as much. */
#define BOTH_ENDS(width) \
  (__builtin_memcpy(to, from, width), __builtin_memcpy(to + bytes - width, from + bytes - width, width))
#define BY_LENGTH(DO)                                         \
  if (bytes >= LINE) DO(move_lines(to, from, bytes))          \
  else if (bytes > 32) DO(BOTH_ENDS(32))                      \
  else if (bytes >= 16 || ITEM == 16) DO(BOTH_ENDS(16))       \
  else if (bytes >= 8 || ITEM == 8) DO(BOTH_ENDS(8))          \
  else if (bytes >= 4 || ITEM == 4) DO(BOTH_ENDS(4))          \
  else DO(BOTH_ENDS(2))

HOT void move_cells(item *target, const item *source, side outer, side inner, axis cell) {
#define EACH_CELL(move)                                                     \
  EACH(r, outer.count) {                                                    \
    item *line_to = target + outer.to[r];                                   \
    const item *line_from = source + outer.from[r];                         \
    EACH(c, inner.count) {                                                  \
      char *restrict to = (char *)(line_to + inner.to[c]);                  \
      const char *restrict from = (const char *)(line_from + inner.from[c]); \
      move;                                                                 \
    }                                                                       \
  }
  const int64_t bytes = cell.size * ITEM;
  if (cell.size == 1) EACH_CELL(*(item *)to = *(const item *)from)
  else if (cell.to != 1 || cell.from != 1) EACH_CELL(move_strided((item *)to, (const item *)from, &cell))
  else BY_LENGTH(EACH_CELL)
}

/* `by_lines` fills whole lines of the target at a time. Without it, fewer rows of the source are read at once. */
HOT void move_block(item *to, const item *from, const block *b, int by_lines) {
  const side rows = b->rows, columns = b->columns;
  if (b->cell.size == 1 && rows.to_step == 1 && columns.from_step == 1) {
    const item *left = from + *columns.from;
    if (columns.count >= LANES) {
      if (rows.count >= PER_LINE && by_lines && ITEM >= 4) return transpose(to, left, rows, columns, LINE / VECTOR);
      if (rows.count >= STACKED * LANES) return transpose(to, left, rows, columns, STACKED);
      if (rows.count >= LANES) return transpose(to, left, rows, columns, 1);
    }
    if (move_colours(to, left, &rows, &columns)) return;
  }
  if (columns.count >= least(rows.count, 8)) move_cells(to, from, rows, columns, b->cell);
  else move_cells(to, from, columns, rows, b->cell);
}

/* Streaming a block past the cache */

INLINE void stream_line(char *to, const char *from) {
  UNROLLED EACH(n, LINE / sizeof(wide)) STREAM((aligned_wide *)to + n, (aligned_wide)((const wide *)from)[n]);
}

/* Continues a run of which `done` bytes were given before, the last line of them again just in front of `from`.
   A line that is not full waits for the next call. Those shared with other runs, at the ends, go through the cache. */
INLINE void stream(char *run, int64_t done, const char *from, int64_t bytes, int ends) {
  char *to = run + done;
  int64_t at = -((uint64_t)to % LINE);
  if (done + at < 0) at += LINE, __builtin_memcpy(run, from - done, done + least(at, bytes));
  for (; at + LINE <= bytes; at += LINE) stream_line(to + at, from + at);
  if (ends && at < bytes) __builtin_memcpy(to + at, from + at, bytes - at);
}

HOT void stream_cells(item *to, const item *from, const block *b) {
  EACH(r, b->rows.count) EACH(c, b->columns.count) {
    const item *cell = from + b->rows.from[r] + b->columns.from[c];
    stream((char *)(to + b->rows.to[r] + b->columns.to[c]), 0, (const char *)cell, b->cell.size * ITEM, 1);
  }
}

/* The usual number of columns, unless that would leave too few to fill a vector. */
INLINE int64_t portion(int64_t left, int64_t usual) { return left < usual + least(LANES, usual) ? left : usual; }

/* Runs a little ahead of the reading, strip by strip, and asks for the source before it is needed. */
typedef struct { int64_t row, column, skip; } scout;

INLINE scout first_scout(const block *b, int64_t strip, int64_t group) {
  const int64_t lead = most(parts(LEAD, b->cell.size * ITEM), group), width = b->columns.count;
  const int64_t row_bytes = magnitude(b->rows.from_step) * ITEM;
  if (row_bytes && row_bytes < LINE) return (scout){parts(SINGLE_LEAD, row_bytes), 0, LINE / row_bytes};
  return (scout){lead / width * strip, lead % width, 1};
}

INLINE void look_ahead(scout *s, const item *from, const block *b, int64_t rows, int64_t columns) {
  const int64_t end = least(s->row + rows, b->rows.count), bytes = columns * b->cell.size * ITEM;
  /* A ragged piece ends a row, so no next piece asks for the line that it spills into. */
  const int64_t reach = bytes % LINE ? bytes + LINE - ITEM : bytes;
  for (int64_t at = 0; at < reach; at += LINE) {
    const item *ahead = from + b->columns.from[s->column] + at / ITEM;
    for (int64_t n = s->row; n < end; n += s->skip) __builtin_prefetch(ahead + b->rows.from[n]);
  }
  if ((s->column += columns) >= b->columns.count) s->column -= b->columns.count, s->row += rows;
}

/* Streams `bytes` more of each of some columns from their slots, and keeps each slot's last line in front of it. */
HOT void empty_slots(item *to, const side *columns, char *slot, int64_t done, int64_t bytes, int ends) {
  const int64_t count = columns->count, *offsets = columns->to, apart = columns->to_step * ITEM;
  if (bytes == LINE && done && !ends)
    for (int64_t n = 0; n < count; n++, slot += apart) {
      char *next = (char *)(to + offsets[n]) + done;
      const int64_t waiting = (uint64_t)next % LINE;
      stream_line(next - waiting, slot - waiting);
      move_line(slot - LINE, slot);
    }
  else
    for (int64_t n = 0; n < count; n++, slot += apart) {
      stream((char *)(to + offsets[n]), done, slot, bytes, ends);
      if (!ends) move_line(slot - LINE, slot + bytes - LINE);
    }
}

/* Crowded rows would push each other out of the nearest cache, so each is fetched whole, between turns at writing. */
HOT void fetch_while_emptying(item *to, const item *from, const block *part, side runs, char *slots, int64_t done,
                              int64_t bytes) {
  const int64_t rows = part->rows.count, width = runs.count;
  int64_t *offsets = runs.to;
  EACH(r, rows) {
    for (int64_t at = 0; at <= width; at += PER_LINE) __builtin_prefetch(from + part->rows.from[r] + at, 0, 2);
    const int64_t first = r * width / rows;
    runs.count = (r + 1) * width / rows - first, runs.to = offsets + first;
    if (done >= 0) empty_slots(to, &runs, slots + first * runs.to_step * ITEM, done, bytes, 0);
  }
}

INLINE int64_t piece_for(int64_t cell, int crowded) {
  return crowded ? CROWDED_PIECE : cell > ITEM ? CELLS_PIECE : LINE;
}

/* Each column is a run in the target, and has a slot on the stage. Strips of rows are read a group of columns at a
   time. A slot is emptied just before the next strip fills it, when its stores have long landed. */
HOT void stream_columns(item *to, const item *from, const block *b, int crowded, workspace *w) {
  const int64_t height = b->rows.count, width = b->columns.count, cell = b->cell.size * ITEM;
  const int64_t strip = parts(most(piece_for(cell, crowded), STEP / width / LINE * LINE), cell);
  const int64_t group = crowded ? width : cell > ITEM ? parts(STEP, strip * cell) : PER_LINE;
  const int64_t slot = (parts(strip * cell, LINE) + 1) * PER_LINE;
  EACH(n, width) w->slots[n] = n * slot + PER_LINE;
  scout ahead = first_scout(b, strip, group);
  block part = *b;
  part.columns.to_step = slot;
  for (int64_t r = 0; r < height; r += strip) {
    const int64_t rows = least(strip, height - r), last = r + rows == height;
    /* A last strip too thin for vectors starts early. What it repeats lands on its own copy, in front of the slot. */
    const int64_t early = cell == ITEM && r && rows < LANES ? LANES - rows : 0;
    part.rows.count = rows + early, part.rows.from = b->rows.from + r - early;
    for (int64_t c = 0; c < width; c += part.columns.count) {
      const side runs = {portion(width - c, group), b->columns.to + c, 0, slot, 0};
      char *slots = w->stage + w->slots[c] * ITEM;
      part.columns.count = runs.count, part.columns.from = b->columns.from + c, part.columns.to = w->slots + c;
      if (r == strip || last) /* the lines at the ends of the next group's runs */
        for (int64_t n = runs.count; n < least(2 * runs.count, width - c); n++) {
          if (r <= strip) __builtin_prefetch(to + runs.to[n], 1);
          if (last) __builtin_prefetch(to + runs.to[n] + height * b->cell.size - 1, 1);
        }
      if (crowded) fetch_while_emptying(to, from, &part, runs, slots, (r - strip) * cell, strip * cell);
      else look_ahead(&ahead, from, b, strip, runs.count);
      if (r && !crowded) empty_slots(to, &runs, slots, (r - strip) * cell, strip * cell, 0);
      move_block((item *)w->stage - early, from, &part, !crowded);
      if (last) empty_slots(to, &runs, slots, r * cell, rows * cell, 1);
    }
  }
}

/* The columns are short, but each `joined` of them make one run in the target. */
HOT void stream_joined(item *to, const item *from, const block *b, int64_t joined, workspace *w) {
  const int64_t height = b->rows.count * b->cell.size, width = b->columns.count;
  const int64_t group = parts(STEP, height * LINE) * PER_LINE;
  char *stage = w->stage + LINE;
  EACH(n, least(joined, group + LANES)) w->slots[n] = n * height;
  scout ahead = first_scout(b, b->rows.count, group);
  block part = *b;
  part.columns.to = w->slots, part.columns.to_step = height;
  for (int64_t first = 0; first < width; first += joined) {
    const item *next = to + b->columns.to[least(first + joined, width - joined)];
    __builtin_prefetch(next, 1), __builtin_prefetch(next + joined * height - 1, 1);
    for (int64_t c = 0; c < joined; c += part.columns.count) {
      const int64_t count = part.columns.count = portion(joined - c, group), bytes = count * height * ITEM;
      part.columns.from = b->columns.from + first + c;
      look_ahead(&ahead, from, b, b->rows.count, count);
      move_block((item *)stage, from, &part, 0);
      stream((char *)(to + b->columns.to[first]), c * height * ITEM, stage, bytes, c + count == joined);
      move_line(stage - LINE, stage + bytes - LINE);
    }
  }
}

/* Walking the tiles */

HOT void add_axis(side *s, int64_t size, const axis *a) {
  const int64_t count = s->count, to = a->to, from = a->from;
  if (size == 1) return;
  if (count == 1) s->to_step = to, s->from_step = from;
  if (to != s->to_step * count) s->to_step = 0;
  if (from != s->from_step * count) s->from_step = 0;
  for (int64_t n = 1, at = count; n < size; n++)
    for (int64_t m = 0; m < count; m++, at++) s->to[at] = s->to[m] + n * to, s->from[at] = s->from[m] + n * from;
  s->count *= size;
}

PLAIN block block_of(const plan *p, const int64_t *sizes, workspace *w) {
  block b = {{1, w->offsets[0], w->offsets[1], 1, 1}, {1, w->offsets[2], w->offsets[3], 1, 1}, {1, 1, 1, 0}};
  EACH(n, 4) w->offsets[n][0] = 0;
  if (p->role[0] == CELL) b.cell = p->axes[0], b.cell.size = sizes[0];
  EACH(n, p->rank) {
    const int k = p->by_source[n];
    if (p->role[n] == ROW) add_axis(&b.rows, sizes[n], &p->axes[n]);
    if (p->role[k] == COLUMN) add_axis(&b.columns, sizes[k], &p->axes[k]);
  }
  return b;
}

/* How many short columns at a time follow each other in the target without a gap. */
PLAIN int64_t joined_columns(const block *b) {
  const int64_t height = b->rows.count * b->cell.size;
  int64_t count = 1;
  while (height * ITEM <= SHORT_RUN && count < b->columns.count && b->columns.to[count] == count * height) count++;
  return count;
}

PLAIN void copy_tiles(const plan *p, int64_t first, int64_t end, workspace *w) {
  int64_t at[MOST_AXES], sizes[MOST_AXES], rest = first, joined = 1;
  EACH(n, p->rank) {
    const int k = p->by_source[n];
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
    if (changed) b = block_of(p, sizes, w), joined = p->streams ? joined_columns(&b) : 1;
    const int64_t cell = b.cell.size * ITEM;
    const int streams = p->streams && joined * b.rows.count * cell >= SHORT_RUN;
    if (!streams || (cell >= LONG_CELL && b.cell.from != 1)) move_block(to, from, &b, 1);
    else if (cell >= LONG_CELL) stream_cells(to, from, &b);
    else if (joined > 1) stream_joined(to, from, &b, joined, w);
    else stream_columns(to, from, &b, p->crowded, w);
    EACH(n, p->rank) {
      const int k = p->by_source[n];
      if ((at[k] += p->axes[k].tile) < p->axes[k].size) break;
      at[k] = 0;
    }
  }
  if (p->streams) FINISH_STREAMING();
}

/* Planning */

/* Sorts and merges the axes. Returns 0 unless it is plain that the target's elements are all different. */
PLAIN int take_axes(plan *p, const int64_t *layout) {
  int count = 0;
  EACH(k, layout[0]) {
    axis a = {layout[1 + 3 * k], layout[2 + 3 * k], layout[3 + 3 * k], 0};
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
    axis *last = &p->axes[most(p->rank - 1, 0)];
    if (a.to <= reach) return 0;
    reach += (a.size - 1) * a.to;
    if (p->rank && a.to == last->to * last->size && a.from == last->from * last->size) last->size *= a.size;
    else p->axes[p->rank++] = a;
  }
  EACH(k, p->rank) { /* a stride of 0 wraps round to the end: an axis that is broadcast reads nothing new */
    const uint64_t stride = magnitude(p->axes[k].from) - 1;
    int place = k;
    for (; place && (uint64_t)(magnitude(p->axes[p->by_source[place - 1]].from) - 1) > stride; place--)
      p->by_source[place] = p->by_source[place - 1];
    p->by_source[place] = k;
  }
  return p->rank;
}

/* Cuts an axis into equal tiles of at most `limit`, in whole lines if they are long. */
PLAIN void cut(axis *a, int64_t limit) {
  const int64_t unit = limit >= 4 * PER_LINE ? PER_LINE : 1;
  a->tile = a->size <= limit ? a->size : parts(parts(a->size, parts(a->size, limit / unit * unit)), unit) * unit;
}

/* Gives the rows or the columns up to `limit` cells, along the free axes that lie together in their layout. */
PLAIN void claim(plan *p, int role, int64_t limit, int most_axes) {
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

/* Whether the target's fastest axis needs no transposing: it is the source's fastest too, or a long broadcast. */
INLINE int has_cells(const plan *p) {
  return p->by_source[0] == 0 || (!p->axes[0].from && p->axes[0].size >= PER_LINE);
}

PLAIN void cut_into_tiles(plan *p, int64_t rows, int64_t columns) {
  EACH(k, p->rank) p->role[k] = OUTER, p->axes[k].tile = 1;
  if (has_cells(p)) {
    p->role[0] = CELL, cut(p->axes, LONGEST_CELL / ITEM);
    for (int64_t n = p->axes[0].tile; n > 1; n /= 2) *(rows > columns ? &rows : &columns) /= 2;
  }
  claim(p, ROW, rows, 1), claim(p, COLUMN, columns, 1);
  claim(p, ROW, rows, MOST_AXES), claim(p, COLUMN, columns, MOST_AXES);
  p->tiles = 1;
  EACH(k, p->rank) p->tiles *= parts(p->axes[k].size, p->axes[k].tile);
}

/* Whether many rows or columns lie a large power of two apart, and so compete for one cache set or memory bank. */
PLAIN int is_crowded(const plan *p) {
  const axis *row = &p->axes[0], *column = &p->axes[p->by_source[0]];
  const int rows_are = row->size > 4 && row->from && row->from * ITEM % CROWDED_STRIDE == 0;
  return !has_cells(p) && (rows_are || (column->size > 4 && column->to * ITEM % CROWDED_STRIDE == 0));
}

/* Long sides stream best, but each thread needs several tiles for their shares to come out even. */
PLAIN void choose_tiles(plan *p, int64_t threads) {
  int64_t rows = p->streams ? LONGEST_SIDE : CACHED_ROWS;
  int64_t columns = !p->streams ? CACHED_COLUMNS : p->crowded ? CROWDED_COLUMNS : LONGEST_SIDE;
  for (;; *(rows > columns ? &rows : &columns) /= 2) {
    cut_into_tiles(p, rows, columns);
    if (p->tiles % threads == 0 || p->tiles >= 8 * threads || most(rows, columns) <= SHORTEST_SIDE) return;
  }
}

/* Room for the slots of `stream_columns`, or for the widest group of `stream_joined`. */
PLAIN int64_t stage_bytes(const plan *p) {
  const int64_t cell = p->role[0] == CELL ? least(p->axes[0].tile * ITEM, LONG_CELL) : ITEM;
  int64_t slots = piece_for(cell, p->crowded) + cell + 2 * LINE;
  EACH(k, p->rank) if (p->role[k] == COLUMN) slots *= p->axes[k].tile;
  return parts(slots + 2 * STEP + (PER_LINE + LANES) * SHORT_RUN, LINE) * LINE;
}

/* `layout` is the rank, then each axis's size and its strides in the target and the source. */
int dataflow_routine(DF_UNUSED df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {
  plan p;
  p.to = operands[0], p.from = operands[1];
  if (!take_axes(&p, layout)) return 0;
  int64_t bytes = ITEM;
  EACH(k, p.rank) bytes *= p.axes[k].size;
  p.streams = bytes >= WORTH_STREAMING && p.axes[0].to == 1, p.crowded = is_crowded(&p);
  threads = most(1, least(threads, bytes / WORTH_A_THREAD));
  choose_tiles(&p, threads);
  const int64_t each = sizeof(workspace) + (p.streams ? stage_bytes(&p) : 0);
  char *memory = __builtin_malloc(threads * each + LINE);
  if (!memory) return 0;
  char *spaces = memory + -(uint64_t)memory % LINE;
  if (threads == 1) copy_tiles(&p, 0, p.tiles, (workspace *)spaces);
  else {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    EACH(n, threads)
      copy_tiles(&p, p.tiles * n / threads, p.tiles * (n + 1) / threads, (workspace *)(spaces + n * each));
  }
  __builtin_free(memory);
  return 1;
}
