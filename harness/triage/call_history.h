// The cases that one worker process has run, kept for a fault that needs an earlier call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace opcert::detail {

// Cases begin, begin + step, ... of one op.
struct Span {
  int op = 0;
  std::int64_t begin = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

// Forgets the oldest cases rather than grow.
class CallHistory {
 public:
  void clear() { spans_.clear(); }

  void add(int op, std::span<const std::int64_t> indices) {
    for (const std::int64_t index : indices) {
      if (spans_.empty() || !extend(spans_.back(), op, index)) spans_.push_back({op, index, 1, 1});
    }
    if (std::ssize(spans_) > most_spans) spans_.erase(spans_.begin(), spans_.end() - most_spans);
  }

  // Up to `most` cases, oldest first, that end `omitted` cases before the last.
  std::vector<Span> recent(std::int64_t most, std::int64_t omitted) const {
    std::vector<Span> kept;
    for (auto span = spans_.rbegin(); span != spans_.rend() && most > 0; ++span) {
      const std::int64_t end = std::max<std::int64_t>(0, span->count - omitted);
      omitted -= span->count - end;
      const std::int64_t count = std::min(end, most);
      most -= count;
      if (count == 0) continue;
      kept.push_back({span->op, span->begin + (end - count) * span->step, span->step, count});
    }
    std::ranges::reverse(kept);
    return kept;
  }

 private:
  static constexpr std::int64_t most_spans = 1024;

  static bool extend(Span& span, int op, std::int64_t index) {
    if (span.op != op) return false;
    if (span.count == 1) span.step = index - span.begin;
    if (index != span.begin + span.count * span.step) return false;
    ++span.count;
    return true;
  }

  std::vector<Span> spans_;
};

}  // namespace opcert::detail
