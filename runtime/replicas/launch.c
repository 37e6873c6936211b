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

static long long setting_or(const char *name, int usual) {
  int number = number_in(name);
  return number >= 0 ? number : usual;
}

// Once a replica has ended, mpirun writes to the machine that it cannot reach, and TCP sends no keepalive
// while data is outstanding. The defaults are Open MPI 4's; later versions call these settings otherwise.
void warn_if_mpirun_would_linger(int limit_seconds, Diagnostics *diagnostics) {
  long long keepalive =
      setting_or("OMPI_MCA_oob_tcp_keepalive_time", 300) +
      setting_or("OMPI_MCA_oob_tcp_keepalive_intvl", 20) * setting_or("OMPI_MCA_oob_tcp_keepalive_probes", 9);
  if (getenv("OMPI_MCA_orte_hnp_uri") == NULL || keepalive < limit_seconds) return;
  int quarter = limit_seconds >= 4 ? limit_seconds / 4 : 1;
  report_warning(
      diagnostics, NOWHERE,
      "if a link is cut, the replicas end after %d s, but mpirun stays, as its own limit is %lld s; "
      "give it --mca oob_tcp_keepalive_time %d --mca oob_tcp_keepalive_intvl %d --mca "
      "oob_tcp_keepalive_probes 2",
      limit_seconds, keepalive, quarter, quarter);
}
