#include <dlfcn.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "cli/shared_libraries.h"
#include "runtime/core/cuda/driver.h"
#include "runtime/libraries/library_names.h"
#include "runtime/replicas/nccl.h"
#include "runtime/text/sentencepiece.h"

// Leaves the advice in place unless the library loads.
static void *look_for(Arena *arena, LibraryName name, Diagnosis *diagnosis) {
  SharedLibrary library = find_shared_library(arena, name.file);
  diagnosis->detail = library.handle != NULL ? library.path : library.problem;
  if (library.handle != NULL) diagnosis->advice = NULL;
  return library.handle;
}

static const char *advice_to_install(Arena *arena, LibraryName name) {
  return format_string(arena, "On Debian: apt install %s", name.package);
}

static void add_version(Arena *arena, Diagnosis *diagnosis, const char *version) {
  diagnosis->detail =
      format_string(arena, "%s (%.*s)", diagnosis->detail, (int)strcspn(version, ",\n"), version);
}

static Diagnosis check_audio_library(Arena *arena, Diagnosis diagnosis, LibraryName name,
                                     const char *version_function) {
  diagnosis.advice = advice_to_install(arena, name);
  void *handle = look_for(arena, name, &diagnosis);
  const char *(*version)(void) = handle != NULL && version_function != NULL
                                     ? (const char *(*)(void))dlsym(handle, version_function)
                                     : NULL;
  if (version != NULL) add_version(arena, &diagnosis, version());
  return diagnosis;
}

static Diagnosis check_sentencepiece(Arena *arena) {
  LibraryName name = {SENTENCEPIECE_LIBRARY};
  Diagnosis diagnosis = {"sentencepiece", "SentencePiece vocabularies",
                         .advice = advice_to_install(arena, name)};
  LibraryError error;
  if (look_for(arena, name, &diagnosis) == NULL || sentencepiece_open_library(&error)) return diagnosis;
  diagnosis.detail = format_string(arena, "%s", error.text);
  diagnosis.advice = advice_to_install(arena, name);
  return diagnosis;
}

static StapesStatus list_gpus(const CudaDriver *driver, Text *list, StapesError *error) {
  int count = 0;
  TRY_DRIVER(driver, cuDeviceGetCount, &count);
  for (int ordinal = 0; ordinal < count; ordinal++) {
    int gpu = 0, major = 0, minor = 0;
    char name[128] = "";
    TRY_DRIVER(driver, cuDeviceGet, &gpu, ordinal);
    TRY_DRIVER(driver, cuDeviceGetName, name, sizeof name - 1, gpu);
    TRY_DRIVER(driver, cuDeviceGetAttribute, &major, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               gpu);
    TRY_DRIVER(driver, cuDeviceGetAttribute, &minor, DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
               gpu);
    text_print(list, "; GPU %d is %s, sm_%d%d", ordinal, name, major, minor);
  }
  return STAPES_OK;
}

static Diagnosis check_driver(Arena *arena) {
  Diagnosis diagnosis = {"driver", "running on an NVIDIA GPU; compiling for one does without it",
                         .advice =
                             "Install NVIDIA's driver, for CUDA 11.4 or later. On Debian: apt install "
                             "nvidia-driver, from non-free"};
  if (look_for(arena, (LibraryName){"libcuda.so.1", NULL}, &diagnosis) == NULL) return diagnosis;
  CudaDriver driver = {0};
  StapesError error;
  Text gpus = text_create(arena);
  if (stapes_open_driver(&driver, &error) == STAPES_OK && list_gpus(&driver, &gpus, &error) == STAPES_OK) {
    add_version(arena, &diagnosis,
                format_string(arena, "CUDA %d.%d", driver.version / 1000, driver.version % 1000 / 10));
    diagnosis.detail = format_string(arena, "%s%s", diagnosis.detail, gpus.bytes);
  } else {
    diagnosis.detail = format_string(arena, "%s: %s", diagnosis.detail, error.message);
    diagnosis.advice =
        "See that nvidia-smi lists a GPU and CUDA 11.4 or later, and that CUDA_VISIBLE_DEVICES hides none";
  }
  return diagnosis;
}

static Diagnosis check_nccl(Arena *arena) {
  static const char advice[] =
      "Install libnccl2 from NVIDIA's repository, or put the folder of a libnccl.so.2 (2.9 or later) on "
      "LD_LIBRARY_PATH";
  Diagnosis diagnosis = {"nccl", "training on several GPUs", .advice = advice};
  void *handle = look_for(arena, (LibraryName){NCCL_LIBRARY}, &diagnosis);
  if (handle == NULL) return diagnosis;
  Capture capture;
  bool serves = open_nccl(begin_capture(&capture));
  const char *problem = end_capture(arena, &capture);
  if (!serves) return (Diagnosis){diagnosis.name, diagnosis.purpose, .detail = problem, .advice = advice};
  int version = 0;
  ((NcclResult(*)(int *))dlsym(handle, "ncclGetVersion"))(&version);
  add_version(arena, &diagnosis,
              format_string(arena, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100));
  return diagnosis;
}

static Diagnosis check_mpi(Arena *arena) {
  enum { MOST_VERSION_BYTES = 8192 };
  LibraryName name = {MPI_LIBRARY};
  Diagnosis diagnosis = {"mpi", "training under mpirun or srun, on CPUs or on several machines",
                         .advice = format_string(arena, "%s. On a cluster, load its module of Open MPI",
                                                 advice_to_install(arena, name))};
  void *handle = look_for(arena, name, &diagnosis);
  int (*get_version)(char *, int *) =
      handle != NULL ? (int (*)(char *, int *))dlsym(handle, "MPI_Get_library_version") : NULL;
  char version[MOST_VERSION_BYTES] = "";
  if (get_version != NULL && get_version(version, &(int){0}) == 0) add_version(arena, &diagnosis, version);
  return diagnosis;
}

void check_libraries(Arena *arena, Diagnoses *diagnoses) {
  APPEND(arena, *diagnoses,
         check_audio_library(arena, (Diagnosis){"sndfile", .purpose = "audio other than MP3 and plain WAV"},
                             (LibraryName){SNDFILE_LIBRARY}, "sf_version_string"));
  APPEND(arena, *diagnoses,
         check_audio_library(arena, (Diagnosis){"mpg123", .purpose = "MP3"}, (LibraryName){MPG123_LIBRARY},
                             NULL));
  APPEND(arena, *diagnoses,
         check_audio_library(arena, (Diagnosis){"soxr", .purpose = "resampling and speed perturbation"},
                             (LibraryName){SOXR_LIBRARY}, "soxr_version"));
  APPEND(arena, *diagnoses, check_sentencepiece(arena));
  APPEND(arena, *diagnoses, check_driver(arena));
  APPEND(arena, *diagnoses, check_nccl(arena));
  APPEND(arena, *diagnoses, check_mpi(arena));
}
