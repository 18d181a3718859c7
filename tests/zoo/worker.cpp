// A worker process and nothing else, so that the zoo needs no more than the runner.
#include <opcert/harness/workers/worker_process.h>

int main() { return opcert::workers::worker_main(); }
