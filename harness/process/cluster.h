// Where this process stands among those that Slurm or MPI started with the same command.
#pragma once

#include <string>

namespace opcert::workers {

struct Rank {
  int index = 0;
  int count = 1;
  std::string source;  // the variables that say so, for messages; empty if count is 1
};

// Among all processes: the tasks of srun or the ranks of mpirun, in every task of a job array.
// Throws Error if the variables are malformed, or the array's tasks cannot be numbered.
Rank cluster_rank();

// Whether there are other such processes. It does not throw.
bool has_siblings();

// Among the processes of one srun or mpirun on this machine, which share its cores and GPUs.
Rank node_rank();

}  // namespace opcert::workers
