// Decodes instructions. This first version knows only `ret`, so it refuses every kernel that does work.
#include "tests/gpu/ptx/parser.h"

void decode_instruction(Parser *parser) {
  if (!accept_token(parser, "ret"))
    reject(parser, "unknown instruction '%.*s'", TOKEN_ARGUMENTS(parser->token));
}

bool ptx_run(const Launch *launch, Memory *memory, bool counting, Fault *fault) {
  (void)memory, (void)counting, (void)fault;
  launch->kernel->launches++;
  return true;
}

void ptx_print_counters(Text *text, const Kernel *kernel) {
  text_print(text, "{\"name\": \"%s\", \"launches\": %lu}", kernel->name, kernel->launches);
}
