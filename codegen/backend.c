#include "codegen/backend.h"

#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/IR.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <mlir-c/Target/LLVMIR.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef STAPES_HAS_MIMALLOC
#include <mimalloc.h>

// Passes, MLIR and LLVM chase pointers all over the heap, and take a tenth less time if it has huge pages.
__attribute__((constructor)) static void ask_for_huge_pages(void) {
  mi_option_set_enabled_default(mi_option_large_os_pages, true);
}
#endif

// The emitter has already vectorised, shared and hoisted, so LLVM only puts variables in registers and tidies
// up.
static const char MLIR_PASSES[] =
    "builtin.module(convert-scf-to-cf,convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts)";
static const char LLVM_PASSES[] = "function(mem2reg,instsimplify,simplifycfg,loop(loop-rotate),simplifycfg)";

// A GPU needs the full set, to merge accesses into vectors and to simplify shared memory's addresses.
static const char GPU_PASSES[] = "default<O2>";

static const char *llvm_passes(const Target *target) {
  return target->capability > 0 ? GPU_PASSES : LLVM_PASSES;
}

struct Backend {
  Arena *arena;
  const Target *target;
  Text messages;
  MlirContext mlir;
  MlirPassManager passes;
  LLVMContextRef llvm;
  LLVMTargetMachineRef machine, quick_machine;
};

static void initialize_libraries(void) {
  mlirRegisterAllPasses();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

void initialize_backends(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_libraries);
}

static void append_message(MlirStringRef piece, void *messages) {
  text_append(messages, piece.data, piece.length);
}

static MlirLogicalResult keep_diagnostic(MlirDiagnostic diagnostic, void *messages) {
  mlirLocationPrint(mlirDiagnosticGetLocation(diagnostic), append_message, messages);
  text_print(messages, ": ");
  mlirDiagnosticPrint(diagnostic, append_message, messages);
  return mlirLogicalResultSuccess();
}

static const char *take_message(Arena *arena, char *message, void (*dispose)(char *)) {
  const char *copy = copy_string(arena, message, strlen(message));
  dispose(message);
  return copy;
}

bool compiles_quickly(const Target *target) {
  const char *wish = getenv("STAPES_QUICK_COMPILE");
  return target->capability == 0 && wish != NULL && *wish != '\0' && !same_string(wish, "0");
}

Backend *backend_create(Arena *arena, const Target *target, const char **error) {
  initialize_backends();
  LLVMTargetRef family = NULL;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(target->triple, &family, &message)) {
    *error = take_message(arena, message, LLVMDisposeMessage);
    return NULL;
  }
  Backend *backend = NEW(arena, Backend);
  *backend = (Backend){
      .arena = arena, .target = target, .messages = text_create(arena), .llvm = LLVMContextCreate()};
  // LLVM writes the oldest PTX that knows the card, and before sm_70 that has no shfl.sync.
  const char *features = target->capability > 0 && target->capability < 70 ? "+ptx60" : "";
  backend->machine = LLVMCreateTargetMachine(family, target->triple, target->processor, features,
                                             LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
  if (compiles_quickly(target))
    backend->quick_machine =
        LLVMCreateTargetMachine(family, target->triple, target->processor, features, LLVMCodeGenLevelNone,
                                LLVMRelocPIC, LLVMCodeModelDefault);
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  backend->mlir = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirRegisterAllLLVMTranslations(backend->mlir);
  mlirContextAttachDiagnosticHandler(backend->mlir, keep_diagnostic, &backend->messages, NULL);
  backend->passes = mlirPassManagerCreate(backend->mlir);
  // Parsing verifies the text; verifying again after each conversion would add an eighth to the time.
  mlirPassManagerEnableVerifier(backend->passes, false);
  MlirOpPassManager top = mlirPassManagerGetAsOpPassManager(backend->passes);
  if (mlirLogicalResultIsSuccess(mlirParsePassPipeline(top, mlirStringRefCreateFromCString(MLIR_PASSES),
                                                       append_message, &backend->messages)))
    return backend;
  *error = backend->messages.bytes;
  backend_destroy(backend);
  return NULL;
}

void backend_destroy(Backend *backend) {
  if (backend == NULL) return;
  mlirPassManagerDestroy(backend->passes);
  mlirContextDestroy(backend->mlir);
  LLVMDisposeTargetMachine(backend->machine);
  if (backend->quick_machine != NULL) LLVMDisposeTargetMachine(backend->quick_machine);
  LLVMContextDispose(backend->llvm);
}

const char *backend_identity(Arena *arena, const Target *target) {
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return format_string(arena, "%u.%u.%u %s %s %s %s", major, minor, patch, target->triple, target->processor,
                       MLIR_PASSES, llvm_passes(target));
}

static LLVMModuleRef aim_at_target(const Backend *backend, LLVMModuleRef module) {
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(backend->machine);
  LLVMSetTarget(module, backend->target->triple);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  return module;
}

LLVMModuleRef create_empty_module(Backend *backend) {
  return aim_at_target(backend, LLVMModuleCreateWithNameInContext("program", backend->llvm));
}

LLVMModuleRef lower_kernel(Backend *backend, const char *mlir, const char **error) {
  backend->messages = text_create(backend->arena);
  LLVMModuleRef module = NULL;
  MlirModule parsed = mlirModuleCreateParse(backend->mlir, mlirStringRefCreateFromCString(mlir));
  if (!mlirModuleIsNull(parsed)) {
    MlirOperation operation = mlirModuleGetOperation(parsed);
    if (mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(backend->passes, operation)))
      module = mlirTranslateModuleToLLVMIR(operation, backend->llvm);
    mlirModuleDestroy(parsed);
  }
  if (module == NULL) {
    *error = backend->messages.bytes;
    return NULL;
  }
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef failure =
      LLVMRunPasses(aim_at_target(backend, module), llvm_passes(backend->target), backend->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (failure == NULL) return module;
  *error = take_message(backend->arena, LLVMGetErrorMessage(failure), LLVMDisposeErrorMessage);
  LLVMDisposeModule(module);
  return NULL;
}

static const void *emit_with(Backend *backend, LLVMTargetMachineRef machine, LLVMModuleRef module,
                             size_t *bytes, const char **error) {
  char *message = NULL;
  LLVMMemoryBufferRef buffer = NULL;
  bool failed = LLVMTargetMachineEmitToMemoryBuffer(
      machine, module, backend->target->capability > 0 ? LLVMAssemblyFile : LLVMObjectFile, &message,
      &buffer);
  LLVMDisposeModule(module);
  if (failed) {
    *error = take_message(backend->arena, message, LLVMDisposeMessage);
    return NULL;
  }
  *bytes = LLVMGetBufferSize(buffer);
  const void *object = arena_copy(backend->arena, LLVMGetBufferStart(buffer), *bytes);
  LLVMDisposeMemoryBuffer(buffer);
  return object;
}

const void *emit_object(Backend *backend, LLVMModuleRef module, size_t *bytes, const char **error) {
  return emit_with(backend, backend->machine, module, bytes, error);
}

const void *emit_object_quickly(Backend *backend, LLVMModuleRef module, size_t *bytes, const char **error) {
  return emit_with(backend, backend->quick_machine, module, bytes, error);
}
