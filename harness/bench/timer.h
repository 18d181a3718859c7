// The hold of `opcert bench` on opcert-bench, the program that has Google Benchmark.
#pragma once

#include <opcert/harness/process/channel.h>

#include <cstdint>
#include <functional>
#include <string>

namespace opcert::bench {

// Functions throw Error if the program is not there, does not start, or ends.
class Timer {
 public:
  Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  struct Statistics {
    double median = 0;  // seconds
    double deviation = 0;
  };
  // `time_call` gives the seconds of one call, or 0 to give up. If it throws, only `report` may
  // follow.
  Statistics run(const std::string& name, int repetitions, std::int64_t bytes,
                 const std::function<double()>& time_call);
  // Lets the last run into the report.
  void keep() { send("keep"); }
  // Google Benchmark's own JSON, for the tools that read it. Ends the program.
  std::string report();

 private:
  void send(const std::string& line);
  bool receive();  // false at the end of its output
  std::string next_line();

  int pid_ = -1;
  workers::Descriptor socket_;
  workers::Descriptor errors_;
  std::string received_;
};

}  // namespace opcert::bench
