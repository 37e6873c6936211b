#include "runtime/replicas/launch.h"

#include <limits.h>
#include <stdlib.h>

#include "base/arena.h"

// -1 if the variable holds none.
static int number_in(const char *name) {
  const char *text = getenv(name);
  char *end = NULL;
  long number = text != NULL ? strtol(text, &end, 10) : -1;
  return number >= 0 && number <= INT_MAX && end != text && *end == '\0' ? (int)number : -1;
}

// Within Slurm, mpirun's own variables come first. SLURM_NTASKS would not do: a batch script has it too.
JobLaunch find_job_launch(void) {
  static const struct {
    const char *launcher, *index, *count;
    bool may_be_separate;
  } launchers[] = {{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", false},
                   {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", true},
                   {"mpiexec", "PMI_RANK", "PMI_SIZE", false}};
  for (int kind = 0; kind < COUNT_OF(launchers); kind++) {
    int index = number_in(launchers[kind].index), count = number_in(launchers[kind].count);
    if (index >= 0 && index < count)
      return (JobLaunch){launchers[kind].launcher, index, count, launchers[kind].may_be_separate};
  }
  return (JobLaunch){.count = 1};
}
