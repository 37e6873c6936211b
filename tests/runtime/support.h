// What the runtime's tests share: cmocka, and a scratch folder and captured messages for each test.
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/diagnostics.h"

// The test runs in an empty working directory, with an empty arena and no messages.
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

extern Arena *test_arena;
extern Diagnostics test_diagnostics;

// The messages since the last call.
const char *take_messages(void);

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, const char *file, int line);

void put_text(const char *path, const char *text);

// `format` is libsndfile's, and `samples` are interleaved.
void put_audio(const char *path, int format, int sample_rate, int channels, const float *samples, int frames);

#define ENGLISH             \
  "# A comment\n<blank>\n " \
  "\na\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\nm\nn\no\np\nq\nr\ns\nt\nu\nv\nw\nx\ny\nz\n'\n"
#define HEADER "PATH\tDURATION\tTRANSCRIPT\n"
