// The CPU schedules, and the loops that they are made of.
#pragma once

#include "codegen/axes.h"
#include "codegen/codegen.h"

enum { LINE_ELEMENTS = 16 };  // In a line of a cache.

typedef struct {
  Code *code;
  Emitter *emitter;
  const Kernel *kernel;
  const Target *target;
  Value first_task, task_end, scratch;
  bool is_hot;  // Whether it has enough arithmetic to repay longer code.
  bool is_reversible;
  int64_t task_count, scratch_bytes;
} CpuKernel;

void schedule_map(CpuKernel *cpu);
void schedule_reduction(CpuKernel *cpu);
void schedule_product(CpuKernel *cpu);
void schedule_pack(CpuKernel *cpu);
void schedule_scatter(CpuKernel *cpu);
void schedule_added_rows(CpuKernel *cpu);
void schedule_attention(CpuKernel *cpu);

// The lanes for fused elementwise work. It is mostly long chains of dependent instructions, so two registers'
// worth at a time keep a core busier than one.
static inline int working_lanes(const Target *target) { return 2 * target->lanes; }

// Opens the loop over `count` pieces of work, and returns a piece's number. They become the kernel's tasks if
// `elements`, the work of all of them, is worth waking other threads for.
Value open_tasks(CpuKernel *cpu, int64_t count, int64_t elements);
// Likewise for products, of that many FLOPs in all.
Value open_product_tasks(CpuKernel *cpu, int64_t count, int64_t flops);
Value claim_scratch(CpuKernel *cpu, int64_t elements);

typedef struct {
  Value begin, end;
} Span;

Span whole_span(Code *code, int64_t size);
// Piece `number` of [0, size), in pieces of `step`.
Span piece_of(Code *code, Value number, int64_t step, int64_t size);
// Piece `number` of that many, which differ by a `unit` at most.
Span fair_piece_of(Code *code, Value number, int64_t pieces, int64_t unit, int64_t size);
// The multiple of `unit` that cuts `size` into the fewest, most even pieces of about `limit` at most.
int64_t even_step(int64_t size, int64_t limit, int64_t unit);
Value span_length(Code *code, Span span);
Value open_span(Code *code, Span span);
// Opens the loop over a span's pieces of `step`.
Span open_pieces(Code *code, Span span, int64_t step);
// Opens loops over a span of row-major positions along `axes`, sets those indices, and returns the position.
// What does not depend on the innermost of them is computed outside its loop.
Value open_places(Code *code, Span span, const Type *type, Integers axes, Index *index);

// A span as whole vectors, then as one narrower vector if it reaches a ragged end. The loop's body is written
// once for each: for (Strips strips = strips_of(...); next_strip(code, &strips);) { ...strips.position... }
typedef struct {
  Span span;  // Begins at a multiple of `lanes`, and ends at one or at `size`.
  int64_t size, done;
  int lanes;
  bool has_even_tails;  // The ragged end goes in powers of two, as it must if the body has loops.
  bool is_open;
  Value position;
} Strips;

Strips strips_of(Span span, int64_t size, int lanes);
bool next_strip(Code *code, Strips *strips);
