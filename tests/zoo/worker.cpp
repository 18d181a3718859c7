// A worker process and nothing else, so that the zoo needs no more than the runner.
#include <opcert/harness/runner.h>

int main() { return opcert::worker_main(); }
