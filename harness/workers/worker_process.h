// The two halves of a worker process, for a program that has to load its backend in its own way.
//
//   if (supervise(fork)) serve(load);
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/workers/listed_op.h>
#include <opcert/harness/workers/rehearsal.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace opcert::workers {

// Forks a child whenever the parent wants one, and tells the parent how it ended. Returns true in
// each child. In the supervisor it returns false, once the parent is gone and the last child's
// process group with it. Call it before anything touches CUDA, which does not survive a fork.
//
// `fork_child` behaves as fork(). Throws Error if opcert did not start this process as a worker.
bool supervise(const std::function<int()>& fork_child);

struct LoadedBackend {
  Backend backend;
  Catalogue catalogue;
  std::string file;  // that holds the kernels, if that is known
  // Gives the files of code that it has loaded since the last call, beside shared libraries.
  std::function<std::vector<std::string>()> new_files;
  std::map<std::string, ListedOp> listed;  // by name
  std::optional<Rehearsal> rehearsal;
};

// The life of a child: loads the backend, and runs what the parent asks for. `load` gets the text
// after --backend, and throws Error with the cause if it cannot be loaded. The process ends without
// running destructors or exit handlers, which a damaged backend could hang in.
[[noreturn]] void serve(const std::function<LoadedBackend(const std::string& backend)>& load);

// The whole life of a worker for a built-in or plug-in backend. Returns its exit status.
int worker_main();

}  // namespace opcert::workers
