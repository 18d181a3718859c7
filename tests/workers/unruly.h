// Runs on unruly_worker.cpp, whose backend has round and roll, and misbehaves on f64.
#pragma once

#include <opcert/harness/run/runner.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

namespace opcert::testing {

inline Case round_case(DType dtype, const Dims& shape = {2, 3}) {
  return {.op = "round", .inputs = {InputSpec::tensor(dtype, Layout::row_major(shape))}};
}

inline RunOptions unruly(const std::string& how, decltype(RunOptions::work) work) {
  return {.work = std::move(work), .backend = how, .jobs = 2, .worker_command = {UNRULY_WORKER}};
}

// So many that they share processes and batches. Case i is named "i".
inline constexpr int many = 1100;
inline ReplayWork many_cases(const std::vector<int>& in_f64) {
  ReplayWork work;
  for (int i = 0; i < many; ++i) {
    work.cases.push_back(round_case(std::ranges::count(in_f64, i) > 0 ? f64 : f32));
    work.cases.back().name = std::to_string(i);
  }
  return work;
}

inline ::testing::AssertionResult has(const std::string& text, const std::string& part) {
  return ::testing::AssertionResult(text.find(part) != std::string::npos)
         << "looked for \"" << part << "\" in \"" << text << '"';
}

// The message of the Error that the run ends with.
inline std::string error_of(const RunOptions& options) {
  try {
    run(options);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace opcert::testing
