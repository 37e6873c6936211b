// A few kernels written twice, in C and in PTX, so that one hand-built image runs on either device.
#pragma once

#include "tests/runtime/image_builder.h"

enum { COPY_WORDS = 4, COPY_SHARED_BYTES = 100 << 10 };

// note(trace, value) appends an i32 to a trace, whose first element is its length.
void twin_note(void *const *arguments, int64_t begin, int64_t end, void *scratch);

// add(sum, amount), of i32s.
void twin_add(void *const *arguments, int64_t begin, int64_t end, void *scratch);

// copy(to, from) moves COPY_WORDS words a task. On a GPU they pass through the end of its shared memory.
void twin_copy(void *const *arguments, int64_t begin, int64_t end, void *scratch);

// `directives` are the PTX's .version and .target lines. The builder stays as it was.
StapesHeader *image_finish_for_cuda(const ImageBuilder *builder, const char *directives);
#define PLAIN_PTX ".version 7.0\n.target sm_80\n"
