// Instructions that touch memory, each access checked for bounds, alignment, initialisation and races.
#include <inttypes.h>
#include <string.h>

#include "tests/gpu/ptx/shadow.h"

#define SPECIALISED static inline __attribute__((always_inline))

// What one instruction moves: up to 16 bytes for each lane.
typedef struct {
  Warp *warp;
  const Instruction *instruction;
  uint64_t addresses[LANES];
  _Alignas(16) uint8_t bytes[LANES][16];
  LaneMask defined[4];  // For each element; only local memory may hold an undefined one.
} Transfer;

static const char *const SPACE_NAMES[] = {"generic", "global", "shared", "local", "parameter"};

static void start_transfer(Transfer *transfer, Warp *warp, const Instruction *instruction, int which,
                           LaneMask lanes) {
  Operand base = instruction->sources[which];
  require_defined(warp, instruction, base, lanes, "an address");
  transfer->warp = warp;
  transfer->instruction = instruction;
  memset(transfer->defined, 0xFF, sizeof transfer->defined);
  uint64_t offset = instruction->offsets[which];
  const void *bases = values_of(warp, base);
  for (int lane = 0; lane < LANES; lane++)
    transfer->addresses[lane] = base.is_wide ? ((const uint64_t *)bases)[lane] + offset
                                             : (uint32_t)(((const uint32_t *)bases)[lane] + offset);
}

// Takes from `remaining` the lanes whose addresses are in one space, and makes those addresses that space's.
static LaneMask take_space(Transfer *transfer, LaneMask *remaining, Space *space) {
  LaneMask lanes = *remaining;
  *space = transfer->instruction->space;
  if (*space == SPACE_GENERIC) {
    LaneMask windowed = 0;
    for (*space = SPACE_PARAMETER; *space > SPACE_GLOBAL; (*space)--) {
      FOR_LANES(lane, lanes)
      windowed |= (LaneMask)((transfer->addresses[lane] - window_of(*space)) >> 32 == 0) << lane;
      if (windowed != 0) break;
    }
    FOR_LANES(lane, windowed) transfer->addresses[lane] -= window_of(*space);
    if (windowed != 0) lanes = windowed;
  }
  *remaining &= ~lanes;
  return lanes;
}

static _Noreturn void fail_on_address(const Transfer *transfer, unsigned lane, Space space, int size,
                                      const Allocation *near) {
  uint64_t address = transfer->addresses[lane];
  if (near == NULL || near->size == 0)
    fail(transfer->warp, transfer->instruction, lane, FAULT_ADDRESS,
         "out of bounds: %s address 0x%" PRIx64 " is in %s", SPACE_NAMES[space], address,
         near == NULL || space != SPACE_GLOBAL ? "no allocation" : "a freed allocation");
  bool inside = allocation_holds(near, address, size);
  fail(transfer->warp, transfer->instruction, lane, inside ? FAULT_ALIGNMENT : FAULT_ADDRESS,
       "%s: %d bytes at offset %" PRId64 " of %" PRIu64 " bytes of %s memory",
       inside ? "misaligned" : "out of bounds", size, (int64_t)(address - near->address), near->size,
       SPACE_NAMES[space]);
}

static _Noreturn void fail_on_verdict(const Transfer *transfer, unsigned lane, Space space, Verdict verdict,
                                      const Allocation *allocation, uint64_t offset) {
  const Times *times = &transfer->warp->machine->times;
  Stamp other = (verdict == RACES_WITH_READ ? allocation->readers : allocation->writers)[offset];
  const char *problem = verdict == RACES_WITH_READ ? "race with a read" : "race with a write";
  const char *party = by_another_block(times, other)  ? " by another block"
                      : by_another_warp(times, other) ? " by another warp"
                                                      : " by another lane of the warp";
  if (verdict == UNINITIALISED) problem = "uninitialised read", party = "";
  if (verdict == STALE) problem = "ld.global.nc of what this launch wrote", party = "";
  if (other == STAMP_OF_PENDING_COPY) problem = "access before the wait for a cp.async", party = "";
  fail(transfer->warp, transfer->instruction, lane, FAULT_UNDEFINED_BEHAVIOUR,
       "%s%s, at offset %" PRIu64 " of %s memory", problem, party, offset, SPACE_NAMES[space]);
}

// Checks and makes the accesses of `lanes` to global or shared memory. A read takes the first `length` bytes
// of an aligned `size`. With `as_warp`, the bytes go to other lanes than the one that names them.
SPECIALISED void move_bytes(Transfer *transfer, Space space, Access access, int size, int length,
                            LaneMask lanes, bool as_warp) {
  Machine *machine = transfer->warp->machine;
  Accessor accessor = {.times = machine->times, .oldest_write = machine->times.block};
  if (space == SPACE_SHARED) accessor.times.launch = accessor.times.block;
  Allocation allocation = space == SPACE_SHARED ? machine->shared : (Allocation){0};
  FOR_LANES(lane, lanes) {
    uint64_t address = transfer->addresses[lane];
    if (!allocation_holds(&allocation, address, length) || address % size != 0) {
      const Allocation *near =
          space == SPACE_SHARED ? &machine->shared : memory_near(machine->memory, address);
      if (!allocation_holds(near, address, length) || address % size != 0)
        fail_on_address(transfer, lane, space, length, near);
      allocation = *near;
      accessor.oldest_write = allocation.all_written ? 0 : STAMP_OF_HOST;
    }
    uint64_t offset = address - allocation.address;
    uint8_t *bytes = allocation.bytes + offset;
    Stamp *writers = allocation.writers + offset, *readers = allocation.readers + offset;
    accessor.stamp = accessor.times.now + (as_warp ? SEVERAL_LANES : lane);
    bool same_value = access == WRITE && memcmp(bytes, transfer->bytes[lane], length) == 0;
    bool writers_alike = length == size && (writes_are_settled(&accessor, access, writers, size) ||
                                            stamps_are_alike(writers, size));
    if (!writers_alike || !stamps_are_alike(readers, size) ||
        record_access(&accessor, access, writers, readers, size, same_value) != FINE) {
      for (int byte = 0; byte < length; byte++) {
        Verdict verdict = record_access(&accessor, access, writers + byte, readers + byte, 1, same_value);
        if (verdict != FINE) fail_on_verdict(transfer, lane, space, verdict, &allocation, offset + byte);
      }
    }
    if (access == WRITE)
      memcpy(bytes, transfer->bytes[lane], length);
    else
      memcpy(transfer->bytes[lane], bytes, length);
  }
}

SPECIALISED void move_sized(Transfer *transfer, Space space, Access access, int size, LaneMask lanes) {
  switch (size) {
    case 1: move_bytes(transfer, space, access, 1, 1, lanes, false); break;
    case 2: move_bytes(transfer, space, access, 2, 2, lanes, false); break;
    case 4: move_bytes(transfer, space, access, 4, 4, lanes, false); break;
    case 8: move_bytes(transfer, space, access, 8, 8, lanes, false); break;
    default: move_bytes(transfer, space, access, 16, 16, lanes, false); break;
  }
}

// Parameters and locals, which no other thread can see.
static void move_private_bytes(Transfer *transfer, Space space, bool is_store, int size, LaneMask lanes) {
  Warp *warp = transfer->warp;
  const Launch *launch = warp->machine->launch;
  int element_bytes = size / transfer->instruction->count;
  Allocation frame = {.size = space == SPACE_LOCAL ? launch->kernel->local_bytes
                              : is_store           ? 0
                                                   : launch->kernel->parameter_bytes};
  FOR_LANES(lane, lanes) {
    uint64_t address = transfer->addresses[lane];
    if (!allocation_holds(&frame, address, size) || (address & (size - 1)) != 0)
      fail_on_address(transfer, lane, space, size, &frame);
    if (space == SPACE_PARAMETER) {
      memcpy(transfer->bytes[lane], launch->parameters + address, size);
      continue;
    }
    uint8_t *bytes = warp->local_bytes + lane * frame.size + address,
            *defined = warp->local_defined + lane * frame.size + address;
    memcpy(is_store ? bytes : transfer->bytes[lane], is_store ? transfer->bytes[lane] : bytes, size);
    for (int element = 0; element < transfer->instruction->count; element++, defined += element_bytes) {
      if (is_store)
        memset(defined, (int)(transfer->defined[element] >> lane & 1), element_bytes);
      else if (memchr(defined, 1, element_bytes) == NULL)
        transfer->defined[element] &= ~(1U << lane);
    }
  }
}

static void count_access(const Transfer *transfer, Space space, bool is_store, int size, LaneMask lanes) {
  Counters *counters = counters_of(transfer->warp, transfer->instruction);
  if (counters == NULL) return;
  if (space == SPACE_SHARED) count_shared_access(counters, transfer->addresses, size, lanes);
  if (space != SPACE_GLOBAL) return;
  Row sizes;
  for (int lane = 0; lane < LANES; lane++) sizes.lanes[lane] = size;
  count_global_access(counters, transfer->addresses, sizes.lanes, lanes, is_store);
}

static void read_memory(Transfer *transfer, Space space, int size, LaneMask lanes) {
  if (space == SPACE_SHARED)
    move_sized(transfer, SPACE_SHARED, READ, size, lanes);
  else if (space != SPACE_GLOBAL)
    move_private_bytes(transfer, space, false, size, lanes);
  else if (transfer->instruction->flags & READ_ONLY)
    move_sized(transfer, SPACE_GLOBAL, READ_WITHOUT_COHERENCE, size, lanes);
  else
    move_sized(transfer, SPACE_GLOBAL, READ, size, lanes);
}

static void write_memory(Transfer *transfer, Space space, int size, LaneMask lanes) {
  if (space == SPACE_SHARED)
    move_sized(transfer, SPACE_SHARED, WRITE, size, lanes);
  else if (space == SPACE_GLOBAL)
    move_sized(transfer, SPACE_GLOBAL, WRITE, size, lanes);
  else
    move_private_bytes(transfer, space, true, size, lanes);
  count_access(transfer, space, true, size, lanes);
}

static uint64_t read_element(const uint8_t *bytes, int element, Type type) {
  bool is_signed = type.kind == SIGNED;
  switch (type.bits) {
    case 8: return is_signed ? ((const int8_t *)bytes)[element] : bytes[element];
    case 16: return is_signed ? ((const int16_t *)bytes)[element] : ((const uint16_t *)bytes)[element];
    case 32:
      return is_signed ? ((const int32_t *)bytes)[element] : (int64_t)((const uint32_t *)bytes)[element];
    default: return ((const uint64_t *)bytes)[element];
  }
}

// Moves what was read into the result registers: each lane's own, or lane `only`'s if that is not negative.
static void deliver(Transfer *transfer, LaneMask lanes, int only) {
  const Instruction *instruction = transfer->instruction;
  Type type = instruction->type;
  for (int element = 0; element < instruction->count; element++) {
    Operand result = instruction->results[element];
    _Alignas(64) Row values[2];
    if (only >= 0) {
      fill_rows(values, read_element(transfer->bytes[only], element, type), result.is_wide);
    } else if (result.is_wide) {
      FOR_LANES(lane, lanes)((uint64_t *)values)[lane] = read_element(transfer->bytes[lane], element, type);
    } else if (type.bits == 32) {
      for (int lane = 0; lane < LANES; lane++)
        values->lanes[lane] = ((uint32_t *)transfer->bytes[lane])[element];
    } else {
      FOR_LANES(lane, lanes) values->lanes[lane] = read_element(transfer->bytes[lane], element, type);
    }
    write_result(transfer->warp, result, values, lanes, transfer->defined[element]);
  }
}

static bool addresses_are_alike(const Transfer *transfer, int first) {
  uint64_t differences = 0;
  for (int lane = 0; lane < LANES; lane++)
    differences |= transfer->addresses[lane] ^ transfer->addresses[first];
  return differences == 0;
}

void do_load(Warp *warp, const Instruction *instruction, LaneMask active) {
  Transfer transfer;
  start_transfer(&transfer, warp, instruction, 0, active);
  int size = instruction->count * instruction->type.bits / 8, first = __builtin_ctz(active);
  bool is_broadcast = addresses_are_alike(&transfer, first);
  for (LaneMask remaining = active; remaining != 0;) {
    Space space = SPACE_GENERIC;
    LaneMask lanes = take_space(&transfer, &remaining, &space);
    is_broadcast &= space != SPACE_LOCAL;
    // Two readers of an address leave the same stamps as more would.
    read_memory(&transfer, space, size,
                is_broadcast ? 1U << first | 1U << (31 - __builtin_clz(lanes)) : lanes);
    count_access(&transfer, space, false, size, lanes);
  }
  deliver(&transfer, active, is_broadcast ? first : -1);
}

static void collect(Transfer *transfer, Operand source, int element) {
  const void *values = values_of(transfer->warp, source);
  int bits = transfer->instruction->type.bits, stride = 1 + source.is_wide;
  for (int lane = 0; lane < LANES; lane++) {
    uint8_t *bytes = transfer->bytes[lane];
    uint32_t word = ((const uint32_t *)values)[(size_t)lane * stride];
    if (bits == 32)
      ((uint32_t *)bytes)[element] = word;
    else if (bits == 16)
      ((uint16_t *)bytes)[element] = word;
    else if (bits == 8)
      bytes[element] = word;
    else
      ((uint64_t *)bytes)[element] = ((const uint64_t *)values)[lane];
  }
  transfer->defined[element] = defined_lanes(transfer->warp, source);
}

void do_store(Warp *warp, const Instruction *instruction, LaneMask active) {
  Transfer transfer;
  start_transfer(&transfer, warp, instruction, 0, active);
  for (int element = 0; element < instruction->count; element++)
    collect(&transfer, instruction->sources[1 + element], element);
  for (LaneMask remaining = active; remaining != 0;) {
    Space space = SPACE_GENERIC;
    LaneMask lanes = take_space(&transfer, &remaining, &space);
    for (int element = 0; element < instruction->count && space != SPACE_LOCAL; element++)
      require_defined(warp, instruction, instruction->sources[1 + element], lanes, "a stored value");
    write_memory(&transfer, space, instruction->count * instruction->type.bits / 8, lanes);
  }
}

uint64_t combine_integers(unsigned operation, Type type, uint64_t old, uint64_t operand) {
  int unused_bits = 64 - type.bits;
  bool is_less =
      type.kind == SIGNED ? (int64_t)(old << unused_bits) < (int64_t)(operand << unused_bits) : old < operand;
  switch (operation) {
    case ATOMIC_ADD: return old + operand;
    case ATOMIC_MIN: return is_less ? old : operand;
    case ATOMIC_MAX: return is_less ? operand : old;
    case ATOMIC_AND: return old & operand;
    case ATOMIC_OR: return old | operand;
    case ATOMIC_XOR: return old ^ operand;
    case ATOMIC_INC: return is_less ? old + 1 : 0;
    case ATOMIC_DEC: return old == 0 || old > operand ? operand : old - 1;
    default: return operand;
  }
}

static uint64_t lane_value(const Warp *warp, Operand operand, unsigned lane) {
  return operand.is_wide ? ((const uint64_t *)values_of(warp, operand))[lane] : words_of(warp, operand)[lane];
}

void do_atomic(Warp *warp, const Instruction *instruction, LaneMask active) {
  Type type = instruction->type;
  if (type.kind == FLOAT || type.kind == BRAIN_FLOAT)
    fail(warp, instruction, __builtin_ctz(active), FAULT_UNDEFINED_BEHAVIOUR,
         "a floating-point atomic: its result depends on the order of threads");
  Transfer transfer;
  start_transfer(&transfer, warp, instruction, 0, active);
  for (int index = 1; index <= 2; index++)
    require_defined(warp, instruction, instruction->sources[index], active, "a stored value");
  int size = type.bits / 8;
  for (LaneMask remaining = active; remaining != 0;) {
    Space space = SPACE_GENERIC;
    LaneMask lanes = take_space(&transfer, &remaining, &space);
    if (space > SPACE_SHARED) fail_on_address(&transfer, __builtin_ctz(lanes), space, size, NULL);
    FOR_LANES(lane, lanes) {
      move_bytes(&transfer, space, UPDATE, size, size, 1U << lane, false);
      uint64_t old = 0, operand = lane_value(warp, instruction->sources[1], lane),
               address = transfer.addresses[lane];
      memcpy(&old, transfer.bytes[lane], size);
      uint64_t updated = combine_integers(instruction->mode, type, old, operand);
      if (instruction->mode == ATOMIC_CAS)
        updated = old == operand ? lane_value(warp, instruction->sources[2], lane) : old;
      Allocation *allocation =
          space == SPACE_SHARED ? &warp->machine->shared : memory_near(warp->machine->memory, address);
      memcpy(allocation->bytes + (address - allocation->address), &updated, size);
    }
    count_access(&transfer, space, true, size, lanes);
  }
  deliver(&transfer, active, -1);
}

// Lane 8 m + r names row r of matrix m. Lane l receives elements 2 (l % 4) and the next of row l / 4.
void do_load_matrices(Warp *warp, const Instruction *instruction, LaneMask active) {
  LaneMask rows = ALL_LANES >> (LANES - 8 * instruction->count);
  Transfer transfer;
  start_transfer(&transfer, warp, instruction, 0, rows);
  for (int lane = 0; lane < LANES && instruction->space == SPACE_GENERIC; lane++)
    transfer.addresses[lane] -= window_of(SPACE_SHARED);
  move_bytes(&transfer, SPACE_SHARED, READ, 16, 16, rows, true);
  count_access(&transfer, SPACE_SHARED, false, 16, rows);
  for (int matrix = 0; matrix < instruction->count; matrix++) {
    const void *elements = transfer.bytes[(size_t)8 * matrix];
    Row transposed;
    if (instruction->flags & TRANSPOSES) transpose_matrix(&transposed, elements);
    write_result(warp, instruction->results[matrix], instruction->flags & TRANSPOSES ? &transposed : elements,
                 active, ALL_LANES);
  }
}

// The bytes arrive at once, but their stamps forbid any access until the copy is awaited.
// sources[2] is the number of bytes to read or, if `mode` is set, a predicate that means none.
void do_copy_async(Warp *warp, const Instruction *instruction, LaneMask active) {
  int size = instruction->count;
  require_defined(warp, instruction, instruction->sources[2], active, "a copy's size");
  Row lengths = *(const Row *)values_of(warp, instruction->sources[2]);
  LaneMask whole = 0, partial = 0;
  FOR_LANES(lane, active) {
    if (instruction->mode) lengths.lanes[lane] = lengths.lanes[lane] ? 0 : size;
    uint32_t length = lengths.lanes[lane];
    if (length > (uint32_t)size)
      fail(warp, instruction, lane, FAULT_UNDEFINED_BEHAVIOUR, "src-size %u exceeds cp-size %d", length,
           size);
    if (length != 0) *(length == (uint32_t)size ? &whole : &partial) |= 1U << lane;
  }
  Transfer transfer;
  start_transfer(&transfer, warp, instruction, 1, whole | partial);
  memset(transfer.bytes, 0, sizeof transfer.bytes);
  read_memory(&transfer, SPACE_GLOBAL, size, whole);
  FOR_LANES(lane, partial)
  move_bytes(&transfer, SPACE_GLOBAL, READ, size, (int)lengths.lanes[lane], 1U << lane, false);
  Counters *counters = counters_of(warp, instruction);
  if (counters != NULL)
    count_global_access(counters, transfer.addresses, lengths.lanes, whole | partial, false);

  start_transfer(&transfer, warp, instruction, 0, active);
  write_memory(&transfer, SPACE_SHARED, size, active);
  PendingCopy copy = {.lanes = active, .size = size};
  FOR_LANES(lane, active) {
    copy.destinations[lane] = transfer.addresses[lane] - SHARED_START;
    copy.groups[lane] = warp->committed_groups[lane];
    set_stamps(warp->machine->shared.writers + copy.destinations[lane], size, STAMP_OF_PENDING_COPY);
  }
  APPEND(warp->machine->memory->arena, warp->copies, copy);
}

void do_commit_copies(Warp *warp, const Instruction *instruction, LaneMask active) {
  (void)instruction;
  FOR_LANES(lane, active) warp->committed_groups[lane]++;
}

static void complete_copies(Warp *warp, LaneMask lanes, int64_t groups_left) {
  Machine *machine = warp->machine;
  int kept = 0;
  for (int index = 0; index < warp->copies.count; index++) {
    PendingCopy *copy = &warp->copies.items[index];
    FOR_LANES(lane, copy->lanes & lanes) {
      if (copy->groups[lane] + groups_left >= warp->committed_groups[lane]) continue;
      set_stamps(machine->shared.writers + copy->destinations[lane], copy->size, machine->times.now + lane);
      copy->lanes &= ~(1U << lane);
    }
    if (copy->lanes != 0) warp->copies.items[kept++] = *copy;
  }
  warp->copies.count = kept;
}

void do_await_copies(Warp *warp, const Instruction *instruction, LaneMask active) {
  complete_copies(warp, active, instruction->mode);
}

void abandon_copies(Warp *warp) { complete_copies(warp, ALL_LANES, -1); }
