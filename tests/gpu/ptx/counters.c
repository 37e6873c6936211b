// Counts what a warp's accesses would cost, and reports a kernel's counts.
#include <inttypes.h>

#include "tests/gpu/ptx/machine.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

void count_global_access(Counters *counters, const uint64_t *addresses, const uint32_t *sizes, LaneMask lanes,
                         bool is_store) {
  uint64_t sectors[LANES], used_bytes[LANES];
  int count = 0;
  FOR_LANES(lane, lanes) {
    uint64_t sector = addresses[lane] / SECTOR_BYTES;
    int index = count - 1;
    while (index >= 0 && sectors[index] != sector) index--;
    if (index < 0) {
      index = count++;
      sectors[index] = sector;
      used_bytes[index] = 0;
    }
    used_bytes[index] |= ((1ULL << sizes[lane]) - 1) << addresses[lane] % SECTOR_BYTES;
  }
  *(is_store ? &counters->global_store_sectors : &counters->global_load_sectors) += count;
  for (int index = 0; index < count; index++)
    *(is_store ? &counters->global_store_bytes : &counters->global_load_bytes) +=
        __builtin_popcountll(used_bytes[index]);
}

// Lanes are served 128 bytes' worth at a time: all 32, or 16 of 8 bytes, or 8 of 16 bytes. Each such phase
// takes a wavefront for every distinct word in its busiest bank; those past the first are conflicts.
void count_shared_access(Counters *counters, const uint64_t *addresses, int size, LaneMask lanes) {
  int width = size < BANK_BYTES ? BANK_BYTES : size, phase_lanes = BANKS * BANK_BYTES / width;
  for (int first = 0; first < LANES; first += phase_lanes) {
    uint32_t units[BANKS][LANES];
    uint8_t counts[BANKS] = {0}, wavefronts = 0;
    FOR_LANES(lane, lanes & (ALL_LANES >> (LANES - phase_lanes) << first)) {
      uint32_t unit = addresses[lane] >> __builtin_ctz(width), bank = unit & (phase_lanes - 1), index = 0;
      while (index < counts[bank] && units[bank][index] != unit) index++;
      if (index == counts[bank]) units[bank][counts[bank]++] = unit;
      if (counts[bank] > wavefronts) wavefronts = counts[bank];
    }
    counters->shared_wavefronts += wavefronts;
    if (wavefronts > 0) counters->shared_conflicts += wavefronts - 1;
  }
}

static void print_counts(Text *text, const Counters *counters) {
#define PRINT_COUNTER(name) text_print(text, ", \"" #name "\": %" PRIu64, counters->name);
  COUNTERS(PRINT_COUNTER)
}

void ptx_print_counters(Text *text, const Kernel *kernel) {
  const Code *code = kernel->code;
  text_print(text,
             "{\"name\": \"%s\", \"launches\": %" PRIu64 ", \"idle_launches\": %" PRIu64 ", \"lines\": [",
             kernel->name, kernel->launches, kernel->idle_launches);
  Counters total = {0};
  const char *separator = "\n";
  for (int index = 0; code->counters != NULL && index < code->instruction_count; index++) {
    const Instruction *instruction = &code->instructions[index];
    const Counters *counters = &code->counters[index];
    if (instruction->opcode == NULL) continue;
    uint64_t sum = 0;
#define ADD_COUNTER(name) total.name += counters->name, sum += counters->name;
    COUNTERS(ADD_COUNTER)
    if (sum == counters->executions) continue;
    text_print(text, "%s {\"line\": %d, \"opcode\": \"%s\", \"in_loop\": %s", separator, instruction->line,
               instruction->opcode, instruction->is_in_loop ? "true" : "false");
    print_counts(text, counters);
    text_print(text, "}");
    separator = ",\n";
  }
  text_print(text, "]");
  print_counts(text, &total);
  text_print(text, "}");
}
