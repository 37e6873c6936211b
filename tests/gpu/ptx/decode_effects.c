// Decodes the instructions that touch memory, exchange registers between lanes, or change the flow.
#include "tests/gpu/ptx/forms.h"
#include "tests/gpu/ptx/machine.h"

Space take_space_modifier(Opcode *opcode) {
  static const Space SPACES[] = {SPACE_GENERIC, SPACE_GLOBAL, SPACE_GLOBAL,   SPACE_SHARED,
                                 SPACE_SHARED,  SPACE_LOCAL,  SPACE_PARAMETER};
  return SPACES[1 + TAKE_CHOICE(opcode, ".global", ".const", ".shared", ".shared::cta", ".local", ".param")];
}

static void set_effect(Form *form, Action action, Effect *effect) {
  form->instruction.action = action;
  form->instruction.effect = effect;
}

static void take_prefetch_hint(Opcode *opcode) { TAKE_CHOICE(opcode, ".L2::64B", ".L2::128B", ".L2::256B"); }

// Hints for the caches change no result. A volatile access is checked for races like any other.
static void decode_access(Opcode *opcode, Form *form) {
  Instruction *instruction = &form->instruction;
  instruction->space = take_space_modifier(opcode);
  TAKE_CHOICE(opcode, ".weak", ".volatile");
  TAKE_CHOICE(opcode, ".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt");
  TAKE_CHOICE(opcode, ".L1::evict_normal", ".L1::evict_unchanged", ".L1::evict_first", ".L1::evict_last",
              ".L1::no_allocate");
  instruction->count = 1 << (1 + TAKE_CHOICE(opcode, ".v2", ".v4"));
  Type type = instruction->type = take_type_modifier(opcode);
  if (type.kind > FLOAT || (type.kind == FLOAT && type.bits == 16) || type.is_pair ||
      type.bits * instruction->count > 128)
    reject_opcode(opcode);
}

static void read_load(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  take_vector(parser, take_loose_result, instruction->type, instruction->count, instruction->results);
  expect_token(parser, ",");
  take_address(parser, instruction->space, &instruction->sources[0], &instruction->offsets[0]);
  emit(parser, *instruction);
}

static void decode_load(Opcode *opcode, Form *form) {
  decode_access(opcode, form);
  take_prefetch_hint(opcode);
  if (form->instruction.space == SPACE_GLOBAL && take_modifier(opcode, ".nc"))
    form->instruction.flags = READ_ONLY;
  set_effect(form, DO_LOAD, do_load);
  form->read_operands = read_load;
}

static void read_store(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  take_address(parser, instruction->space, &instruction->sources[0], &instruction->offsets[0]);
  expect_token(parser, ",");
  take_vector(parser, take_loose_source, instruction->type, instruction->count, &instruction->sources[1]);
  emit(parser, *instruction);
}

static void decode_store(Opcode *opcode, Form *form) {
  if (take_modifier(opcode, ".const")) reject_opcode(opcode);
  decode_access(opcode, form);
  set_effect(form, DO_EFFECT, do_store);
  form->read_operands = read_store;
}

static void read_atomic(Parser *parser, const Form *form, Instruction *instruction) {
  bool has_result = form->types[0].bits != 0;
  instruction->results[0] = has_result ? take_result(parser, instruction->type)
                                       : new_register(parser, instruction->type.bits == 64);
  if (has_result) expect_token(parser, ",");
  take_address(parser, instruction->space, &instruction->sources[0], &instruction->offsets[0]);
  for (int index = 1; index <= (instruction->mode == ATOMIC_CAS ? 2 : 1); index++) {
    expect_token(parser, ",");
    instruction->sources[index] = take_source(parser, instruction->type);
  }
  emit(parser, *instruction);
}

static int require_choice(const Opcode *opcode, int choice) {
  if (choice < 0) reject_opcode(opcode);
  return choice;
}

// Neither an atomic's ordering nor a fence orders other accesses here, so what relies on them is a race.
static void decode_atomic(Opcode *opcode, Form *form) {
  Instruction *instruction = &form->instruction;
  instruction->space = take_space_modifier(opcode);
  TAKE_CHOICE(opcode, ".relaxed", ".acquire", ".release", ".acq_rel");
  TAKE_CHOICE(opcode, ".cta", ".gpu", ".sys");
  take_modifier(opcode, ".noftz");
  instruction->mode = require_choice(opcode, TAKE_CHOICE(opcode, ATOMIC_OPERATIONS));
  instruction->type = take_type_modifier(opcode);
  instruction->count = 1;
  if (instruction->type.kind < FLOAT ? instruction->type.bits < 32 : instruction->type.kind > BRAIN_FLOAT)
    reject_opcode(opcode);
  if (token_is(opcode->name, "atom")) form->types[0] = instruction->type;
  set_effect(form, DO_EFFECT, do_atomic);
  form->read_operands = read_atomic;
}

static void read_nothing(Parser *parser, const Form *form, Instruction *instruction) {
  (void)parser, (void)form, (void)instruction;
}

static void decode_fence(Opcode *opcode, Form *form) {
  TAKE_CHOICE(opcode, ".sc", ".acq_rel");
  require_choice(opcode, TAKE_CHOICE(opcode, ".cta", ".gl", ".gpu", ".sys"));
  form->read_operands = read_nothing;
}

// [shared], [global], cp-size{, src-size | ignore-src}. The form's `count` is the least cp-size.
static void read_copy(Parser *parser, const Form *form, Instruction *instruction) {
  take_address(parser, SPACE_SHARED, &instruction->sources[0], &instruction->offsets[0]);
  expect_token(parser, ",");
  take_address(parser, SPACE_GLOBAL, &instruction->sources[1], &instruction->offsets[1]);
  expect_token(parser, ",");
  int size = take_count(parser);
  if ((size != 4 && size != 8 && size != 16) || size < form->instruction.count)
    reject(parser, "this cp.async cannot copy %d bytes", size);
  instruction->count = size;
  instruction->sources[2] = constant_operand(parser, size, false);
  if (accept_token(parser, ",")) {
    instruction->mode = at_predicate(parser);
    instruction->sources[2] =
        instruction->mode ? take_predicate(parser, instruction) : take_source(parser, TYPE_B32);
  }
  emit(parser, *instruction);
}

static void read_wait_for_groups(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  instruction->mode = take_count(parser);
  emit(parser, *instruction);
}

static void read_wait_for_all(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  Instruction commit = *instruction;
  commit.effect = do_commit_copies;
  commit.opcode = NULL;
  emit(parser, commit);
  emit(parser, *instruction);
}

static void decode_copy(Opcode *opcode, Form *form) {
  require_modifier(opcode, ".async");
  if (take_modifier(opcode, ".commit_group")) {
    set_effect(form, DO_EFFECT, do_commit_copies);
    return;
  }
  int wait = TAKE_CHOICE(opcode, ".wait_group", ".wait_all");
  if (wait >= 0) {
    set_effect(form, DO_EFFECT, do_await_copies);
    form->read_operands = wait == 0 ? read_wait_for_groups : read_wait_for_all;
    return;
  }
  form->instruction.count = require_choice(opcode, TAKE_CHOICE(opcode, ".ca", ".cg")) == 0 ? 4 : 16;
  require_modifier(opcode, ".global");
  if (take_space_modifier(opcode) != SPACE_SHARED) reject_opcode(opcode);
  take_prefetch_hint(opcode);
  set_effect(form, DO_EFFECT, do_copy_async);
  form->read_operands = read_copy;
}

static void set_matrix_effect(Opcode *opcode, Form *form, Effect *effect) {
  require_modifier(opcode, ".sync");
  require_modifier(opcode, ".aligned");
  set_effect(form, DO_COLLECTIVE, effect);
  form->instruction.members = (Operand){.row = ALL_LANES_ROW};
  form->instruction.flags = NEEDS_WHOLE_WARP;
}

static void decode_load_matrices(Opcode *opcode, Form *form) {
  Instruction *instruction = &form->instruction;
  set_matrix_effect(opcode, form, do_load_matrices);
  require_modifier(opcode, ".m8n8");
  require_modifier(opcode, ".b16");
  instruction->count = 1 << require_choice(opcode, TAKE_CHOICE(opcode, ".x1", ".x2", ".x4"));
  if (take_modifier(opcode, ".trans")) instruction->flags |= TRANSPOSES;
  instruction->space = take_space_modifier(opcode);
  if (instruction->space != SPACE_GENERIC && instruction->space != SPACE_SHARED) reject_opcode(opcode);
  instruction->type = TYPE_B32;
  form->read_operands = read_load;
}

static void decode_move_matrix(Opcode *opcode, Form *form) {
  set_matrix_effect(opcode, form, do_transpose);
  require_modifier(opcode, ".m8n8");
  require_modifier(opcode, ".trans");
  require_modifier(opcode, ".b16");
  form->types[0] = form->types[1] = TYPE_B32;
}

static void read_multiply_matrices(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  take_vector(parser, take_result, TYPE_B32, 4, instruction->results);
  int counts[3] = {2 * instruction->count, instruction->count, 4};
  for (int matrix = 0, first = 0; matrix < 3; first += counts[matrix++]) {
    expect_token(parser, ",");
    take_vector(parser, take_source, TYPE_B32, counts[matrix], &instruction->sources[first]);
  }
  emit(parser, *instruction);
}

static void decode_multiply_matrices(Opcode *opcode, Form *form) {
  set_matrix_effect(opcode, form, do_multiply_matrices);
  int depth = 4 << require_choice(opcode, TAKE_CHOICE(opcode, ".m16n8k4", ".m16n8k8", ".m16n8k16"));
  static const char *const RESTS[] = {".row.col.f32.bf16.bf16.f32", ".row.col.f32.f16.f16.f32",
                                      ".row.col.f32.tf32.tf32.f32"};
  bool is_known = false;
  for (int index = 0; index < COUNT_OF(RESTS); index++)
    is_known |= opcode->count == 6 && same_string(opcode->modifiers[0].start, RESTS[index]);
  if (!is_known) reject_opcode(opcode);
  type_named(opcode->modifiers[3], &form->instruction.source_type);
  opcode->count = 0;
  form->instruction.count = depth * form->instruction.source_type.bits / 128;
  if (form->instruction.count != 1 && form->instruction.count != 2) reject_opcode(opcode);
  form->read_operands = read_multiply_matrices;
}

static void set_collective(Opcode *opcode, Form *form, Effect *effect, int mode) {
  require_modifier(opcode, ".sync");
  set_effect(form, DO_COLLECTIVE, effect);
  form->instruction.mode = require_choice(opcode, mode);
  form->has_members = true;
}

static void decode_shuffle(Opcode *opcode, Form *form) {
  set_collective(opcode, form, do_shuffle, TAKE_CHOICE(opcode, ".up", ".down", ".bfly", ".idx"));
  require_modifier(opcode, ".b32");
  form->types[0] = form->types[1] = form->types[2] = form->types[3] = TYPE_B32;
}

static void decode_vote(Opcode *opcode, Form *form) {
  set_collective(opcode, form, do_vote, TAKE_CHOICE(opcode, ".all", ".any", ".uni", ".ballot"));
  bool is_ballot = form->instruction.mode == VOTE_BALLOT;
  require_modifier(opcode, is_ballot ? ".b32" : ".pred");
  form->types[0] = is_ballot ? TYPE_B32 : TYPE_PREDICATE;
  form->types[1] = TYPE_PREDICATE;
}

static void decode_reduce(Opcode *opcode, Form *form) {
  set_collective(opcode, form, do_reduce, TAKE_CHOICE(opcode, ATOMIC_OPERATIONS));
  Type type = form->types[0] = form->types[1] = form->instruction.type = take_type_modifier(opcode);
  if (form->instruction.mode > ATOMIC_XOR || type.bits != 32 || type.kind > SIGNED) reject_opcode(opcode);
}

static void decode_active_mask(Opcode *opcode, Form *form) {
  require_modifier(opcode, ".b32");
  set_effect(form, DO_EFFECT, do_active_mask);
  form->types[0] = TYPE_B32;
}

// A barrier's number does not matter, since all threads must be at one instruction.
static void read_barrier(Parser *parser, const Form *form, Instruction *instruction) {
  bool reduces = form->types[0].bits != 0;
  if (reduces) {
    instruction->results[0] = take_result(parser, form->types[0]);
    expect_token(parser, ",");
  }
  if (take_count(parser) > 15) reject(parser, "there are only 16 barriers");
  if (accept_token(parser, ",") != reduces || (reduces && !at_predicate(parser)))
    reject(parser, "barriers of part of a block are not implemented");
  if (reduces) instruction->sources[0] = take_predicate(parser, instruction);
  emit(parser, *instruction);
}

static void decode_barrier(Opcode *opcode, Form *form) {
  if (take_modifier(opcode, ".warp")) {
    set_collective(opcode, form, do_warp_barrier, 0);
    return;
  }
  take_modifier(opcode, ".cta");
  take_modifier(opcode, ".aligned");
  form->instruction.action = DO_BARRIER;
  form->instruction.members = (Operand){.row = ALL_LANES_ROW};
  form->read_operands = read_barrier;
  if (require_choice(opcode, TAKE_CHOICE(opcode, ".sync", ".red")) == 0) return;
  static const int VOTES[] = {VOTE_ALL, VOTE_ANY, VOTE_COUNT};
  form->instruction.mode = VOTES[require_choice(opcode, TAKE_CHOICE(opcode, ".and", ".or", ".popc"))];
  require_modifier(opcode, form->instruction.mode == VOTE_COUNT ? ".u32" : ".pred");
  form->types[0] = form->instruction.mode == VOTE_COUNT ? TYPE_B32 : TYPE_PREDICATE;
}

static void read_branch(Parser *parser, const Form *form, Instruction *instruction) {
  (void)form;
  if (instruction->action == DO_INDEXED_BRANCH) {
    instruction->sources[0] = take_source(parser, TYPE_B32);
    expect_token(parser, ",");
  }
  KernelParser *body = &parser->body;
  APPEND(body->arena, body->jumps, (Jump){body->instructions.count, take_token(parser)});
  emit(parser, *instruction);
}

static void decode_branch(Opcode *opcode, Form *form) {
  bool is_indexed = token_is(opcode->name, "brx");
  if (is_indexed) require_modifier(opcode, ".idx");
  take_modifier(opcode, ".uni");
  form->instruction.action = is_indexed ? DO_INDEXED_BRANCH : DO_BRANCH;
  form->read_operands = read_branch;
}

static void decode_exit(Opcode *opcode, Form *form) {
  if (token_is(opcode->name, "trap"))
    set_effect(form, DO_EFFECT, do_trap);
  else
    form->instruction.action = DO_EXIT;
}

bool decode_effect(Opcode *opcode, Form *form) {
  static const struct {
    const char *name;
    void (*decode)(Opcode *, Form *);
  } DECODERS[] = {
      {"ld", decode_load},
      {"st", decode_store},
      {"atom", decode_atomic},
      {"red", decode_atomic},
      {"fence", decode_fence},
      {"membar", decode_fence},
      {"cp", decode_copy},
      {"ldmatrix", decode_load_matrices},
      {"movmatrix", decode_move_matrix},
      {"mma", decode_multiply_matrices},
      {"shfl", decode_shuffle},
      {"vote", decode_vote},
      {"redux", decode_reduce},
      {"activemask", decode_active_mask},
      {"bar", decode_barrier},
      {"barrier", decode_barrier},
      {"bra", decode_branch},
      {"brx", decode_branch},
      {"ret", decode_exit},
      {"exit", decode_exit},
      {"trap", decode_exit},
  };
  for (int index = 0; index < COUNT_OF(DECODERS); index++) {
    if (!token_is(opcode->name, DECODERS[index].name)) continue;
    DECODERS[index].decode(opcode, form);
    return true;
  }
  return false;
}
