#include "tests/runtime/twin_kernels.h"

#include <string.h>

// Leaves the two arguments in %rd0 and %rd1.
#define ENTRY(name)                                                                       \
  ".visible .entry " name                                                                 \
  "(.param .u64 first, .param .u64 second, .param .u64 guard, .param .s32 threshold) {\n" \
  "  .reg .pred %p<1>;\n"                                                                 \
  "  .reg .b32 %r<4>;\n"                                                                  \
  "  .reg .b64 %rd<4>;\n"                                                                 \
  "  ld.param.u64 %rd0, [guard];\n"                                                       \
  "  ld.global.u32 %r0, [%rd0];\n"                                                        \
  "  ld.param.u32 %r1, [threshold];\n"                                                    \
  "  setp.le.s32 %p0, %r0, %r1;\n"                                                        \
  "  @%p0 bra DONE;\n"                                                                    \
  "  ld.param.u64 %rd0, [first];\n"                                                       \
  "  ld.param.u64 %rd1, [second];\n"
#define END "DONE:\n  ret;\n}\n"

void twin_note(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  int32_t *trace = arguments[0];
  trace[++trace[0]] = *(int32_t *)arguments[1];
}

static const char note_ptx[] = ENTRY("note")
    "  ld.global.u32 %r0, [%rd0];\n"
    "  add.s32 %r0, %r0, 1;\n"
    "  st.global.u32 [%rd0], %r0;\n"
    "  mul.wide.s32 %rd2, %r0, 4;\n"
    "  add.s64 %rd2, %rd0, %rd2;\n"
    "  ld.global.u32 %r1, [%rd1];\n"
    "  st.global.u32 [%rd2], %r1;\n" END;

void twin_add(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)begin, (void)end, (void)scratch;
  *(uint32_t *)arguments[0] += *(uint32_t *)arguments[1];  // It wraps, as PTX does.
}

static const char add_ptx[] = ENTRY("add_to")
    "  ld.global.u32 %r0, [%rd0];\n"
    "  ld.global.u32 %r1, [%rd1];\n"
    "  add.s32 %r0, %r0, %r1;\n"
    "  st.global.u32 [%rd0], %r0;\n" END;

void twin_copy(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  memcpy((int32_t *)arguments[0] + begin * COPY_WORDS, (int32_t *)arguments[1] + begin * COPY_WORDS,
         (size_t)(end - begin) * COPY_WORDS * sizeof(int32_t));
}

static const char copy_ptx[] = ".extern .shared .align 4 .b8 tile[];\n" ENTRY("copy")
    "  mov.u32 %r0, %ctaid.x;\n"
    "  mov.u32 %r1, %ntid.x;\n"
    "  mov.u32 %r2, %tid.x;\n"
    "  mad.lo.s32 %r0, %r0, %r1, %r2;\n"
    "  mul.wide.s32 %rd2, %r0, 4;\n"
    "  add.s64 %rd0, %rd0, %rd2;\n"
    "  add.s64 %rd1, %rd1, %rd2;\n"
    "  mov.u32 %r3, tile;\n"
    "  mad.lo.s32 %r3, %r2, 4, %r3;\n"
    "  ld.global.u32 %r0, [%rd1];\n"
    "  st.shared.u32 [%r3+102384], %r0;\n"
    "  ld.shared.u32 %r1, [%r3+102384];\n"
    "  st.global.u32 [%rd0], %r1;\n" END;

StapesHeader *image_finish_for_cuda(const ImageBuilder *builder, const char *directives) {
  ImageBuilder twin = *builder;
  twin.strings = text_create(test_arena);
  text_append(&twin.strings, builder->strings.bytes, builder->strings.length);
  twin.header.architecture = image_name(&twin, "cuda");
  StapesCudaKernel *kernels = NEW_ARRAY(test_arena, StapesCudaKernel, twin.kernels.count);
  for (int index = 0; index < twin.kernels.count; index++) {
    // Control commands leave a NULL among the kernels, which is never launched.
    StapesKernel kernel = twin.kernels.items[index];
    kernels[index] =
        kernel == twin_copy
            ? (StapesCudaKernel){image_name(&twin, "copy"), COPY_WORDS, COPY_SHARED_BYTES}
            : (StapesCudaKernel){image_name(&twin, kernel == twin_add ? "add_to" : "note"), 1, 0};
  }
  const char *ptx =
      format_string(test_arena, "%s.address_size 64\n%s%s%s", directives, note_ptx, add_ptx, copy_ptx);
  image_attach(&twin, "cuda/ptx", ptx, strlen(ptx));
  image_attach(&twin, "cuda/kernels", kernels, (size_t)twin.kernels.count * sizeof *kernels);
  return image_finish(&twin);
}
