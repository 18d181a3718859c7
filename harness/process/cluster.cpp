#include <opcert/harness/process/cluster.h>

#include <opcert/harness/process/channel.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <sstream>

#include <fcntl.h>

namespace opcert::workers {
namespace {

constexpr std::int64_t most_ranks = 1'000'000;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_set(const char* name) { return !variable(name).empty(); }

std::optional<std::int64_t> number_in(const char* name) {
  const std::string text = variable(name);
  const char* end = text.data() + text.size();
  std::int64_t value = 0;
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end || value < 0) return std::nullopt;
  return value;
}

std::int64_t required_number(const char* name) {
  if (const auto value = number_in(name)) return *value;
  throw Error(strfmt("{} should be a whole number, and is \"{}\"", name, variable(name)));
}

Rank make_rank(std::int64_t index, std::int64_t count, const std::string& source) {
  if (index < 0 || index >= count || count > most_ranks) {
    throw Error(strfmt("{} make this process number {} of {}", source, index, count));
  }
  return {static_cast<int>(index), static_cast<int>(count), count > 1 ? source : ""};
}

struct Launcher {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// MPI comes first: inside an allocation, Slurm's variables are those of mpirun's own daemons.
constexpr std::array<Launcher, 2> mpi_launchers{{
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
}};

bool has_terminal() { return Descriptor(::open("/dev/tty", O_RDONLY | O_CLOEXEC)).is_open(); }

// A batch script and an interactive shell are one process, whatever SLURM_NTASKS says.
bool is_slurm_task() {
  constexpr std::int64_t first_special_step = 0xfffffff0;
  if (!is_set("SLURM_PROCID")) return false;
  // The tasks that such a shell starts with srun inherit its variable, but not its terminal.
  if (is_set("SLURM_PTY_PORT") && has_terminal()) return false;
  if (const auto step = number_in("SLURM_STEP_ID")) return *step < first_special_step;
  // Without a job, a wrapper has passed on the rank and the count alone, as into a container.
  return is_set("SLURM_STEP_NUM_TASKS") || !is_set("SLURM_JOB_ID");
}

Rank launcher_rank() {
  const auto read = [](const char* rank, const char* size) {
    return make_rank(required_number(rank), required_number(size), strfmt("{} and {}", rank, size));
  };
  for (const Launcher& mpi : mpi_launchers) {
    if (is_set(mpi.rank)) return read(mpi.rank, mpi.size);
  }
  if (!is_slurm_task()) return {};
  for (const char* size : {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}) {
    if (is_set(size)) return read("SLURM_PROCID", size);
  }
  return {};
}

Rank array_rank() {
  if (!is_set("SLURM_ARRAY_TASK_ID")) return {};
  const std::int64_t id = required_number("SLURM_ARRAY_TASK_ID");
  const std::int64_t count = required_number("SLURM_ARRAY_TASK_COUNT");
  if (count == 1) return {};
  const std::int64_t least = number_in("SLURM_ARRAY_TASK_MIN").value_or(0);
  const std::int64_t step =
      std::max<std::int64_t>(number_in("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
  const auto most = number_in("SLURM_ARRAY_TASK_MAX");
  if ((id - least) % step != 0 || (most && (*most - least) / step != count - 1)) {
    throw Error("the tasks of this job array are not evenly spaced");
  }
  return make_rank((id - least) / step, count, "SLURM_ARRAY_TASK_ID and SLURM_ARRAY_TASK_COUNT");
}

// From a list such as "2(x3),1": three nodes with two tasks, and a fourth with one.
std::int64_t slurm_tasks_here() {
  std::int64_t node = number_in("SLURM_NODEID").value_or(0);
  std::istringstream list(variable("SLURM_STEP_TASKS_PER_NODE"));
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::size_t times = entry.find('x');
    node -= times == std::string::npos ? 1 : std::strtoll(&entry[times + 1], nullptr, 10);
    if (node < 0) return std::strtoll(entry.c_str(), nullptr, 10);
  }
  return 1;
}

// It only shares out resources, so what cannot be read is no error.
Rank local_rank(const char* name, std::int64_t count) {
  const std::int64_t index = std::min(number_in(name).value_or(0), most_ranks - 1);
  return make_rank(index, std::clamp(count, index + 1, most_ranks), name);
}

}  // namespace

Rank cluster_rank() {
  Rank task = launcher_rank();
  Rank array = array_rank();
  if (array.count == 1) return task;
  if (task.count == 1) return array;
  return make_rank(std::int64_t{array.index} * task.count + task.index,
                   std::int64_t{array.count} * task.count, array.source + ", " + task.source);
}

bool has_siblings() {
  try {
    return cluster_rank().count > 1;
  } catch (const Error&) {
    return true;
  }
}

Rank node_rank() {
  for (const Launcher& mpi : mpi_launchers) {
    if (is_set(mpi.local_rank)) {
      return local_rank(mpi.local_rank, number_in(mpi.local_size).value_or(1));
    }
  }
  return is_slurm_task() ? local_rank("SLURM_LOCALID", slurm_tasks_here()) : Rank{};
}

}  // namespace opcert::workers
