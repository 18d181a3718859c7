#include <opcert/harness/run/op_queue.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace opcert::detail {
namespace {

// Batches grow until they take this long: enough to hide the exchange, and little to lose.
struct Pace {
  double seconds;
  std::int64_t growth;
  std::int64_t largest;
};
constexpr Pace host_pace{0.1, 4, 512};
// A device stands idle while a batch's first case is generated and its last one judged.
constexpr Pace device_pace{0.8, 16, 8192};
// If the device is lost for good, a whole batch has to be saved as the finding.
constexpr Pace in_process_pace{0.1, 4, 64};

// A crash on the host costs milliseconds, and the cases after it may show other faults.
constexpr int most_hangs = 3;
constexpr int most_crashes = 50;
constexpr int most_slow_crashes = 4;
constexpr double most_seconds_lost = 5;

constexpr std::int64_t rehearsed_at_once = 32;

std::int64_t first_of(const std::set<std::int64_t>& indices) {
  return indices.empty() ? std::numeric_limits<std::int64_t>::max() : *indices.begin();
}

}  // namespace

OpQueue::OpQueue(int id, const OpSummary& summary) : op(id), name(summary.name) {
  report.domain = summary.domain ? to_string(*summary.domain) : "none";
  report.lacking = !summary.domain;
  results.domain = summary.domain;
}

void OpQueue::set_entries(std::vector<Entry> entries) {
  entries_ = std::move(entries);
  set_count(std::ssize(entries_));
}

void OpQueue::set_count(std::optional<std::int64_t> count) {
  size_ = count;
  stage = Stage::ready;
}

void OpQueue::restore(std::span<const JournalEntry> earlier) {
  for (const JournalEntry& entry : earlier) {
    if (entry.digest != results.plan_summary.digest) {
      throw Error(strfmt("cannot resume: the backend's domain for {} has changed", name));
    }
    report.add(entry.tally);
    for (std::size_t i = 0; i < entry.indices.size(); ++i) {
      if (const std::optional<Kind> kind = mark::kind_of(entry.marks[i])) {
        failed_before_[entry.indices[i]] = *kind;
      } else {
        results.marks.at(entry.indices[i]) = entry.marks[i];
      }
    }
  }
  const auto rest = std::ranges::stable_partition(
      entries_, [&](const Entry& entry) { return results.marks[entry.index] != mark::missing; });
  next_ = settled_ = rest.begin() - entries_.begin();
}

bool OpQueue::has_next() const {
  return why_given_up_.empty() && (!size_ || next_ < *size_ || held() > 0);
}

bool OpQueue::next_is_plain() const {
  return next_ < std::ssize(entries_) && !entries_[next_].large && !entries_[next_].isolated;
}

std::int64_t OpQueue::first_unready() const {
  return std::min(first_of(to_rehearse_), first_of(with_scout_));
}

bool OpQueue::has_ready() const {
  return !ready_.empty() && (!in_order || first_of(ready_) < first_unready());
}

bool OpQueue::can_take() const {
  if (!has_next()) return false;
  return has_ready() || held() == 0;
}

void OpQueue::add_to(workers::Batch& batch, std::int64_t index) const {
  batch.indices.push_back(index);
  if (!replayed.empty()) batch.cases.push_back(replayed[index]);
  if (const auto before = failed_before_.find(index); before != failed_before_.end()) {
    batch.failed_before.insert(*before);
  }
}

BatchTask OpQueue::take() {
  BatchTask batch_task{{.op = op}};
  const std::vector<std::int64_t>& indices = batch_task.batch.indices;
  const bool from_held = has_ready();
  while (has_ready() && std::ssize(indices) < batch_size_) {
    add_to(batch_task.batch, ready_.extract(ready_.begin()).value());
  }
  // Any case that the scout has not seen may have to be compiled.
  const std::int64_t most = rehearses_ ? std::min(batch_size_, rehearsed_at_once) : batch_size_;
  while (!from_held && (!size_ || next_ < *size_) && std::ssize(indices) < most &&
         !batch_task.isolated) {
    const Entry entry = entries_.empty() ? Entry{next_} : entries_[next_];
    if (entry.large || entry.isolated) {
      if (!indices.empty()) break;
      batch_task.large = entry.large;
      batch_task.isolated = true;
    }
    add_to(batch_task.batch, entry.index);
    ++next_;
  }
  in_flight_[indices.front()] = batch_task.isolated ? std::vector<std::int64_t>{} : indices;
  return batch_task;
}

void OpQueue::begin_rehearsals() {
  rehearses_ = true;
  for (const auto& [first, indices] : in_flight_) overdue_.insert(indices.begin(), indices.end());
}

bool OpQueue::can_rehearse(std::int64_t most_waiting) const {
  return rehearses_ && why_given_up_.empty() && std::ssize(with_scout_) < most_waiting &&
         (!overdue_.empty() || !to_rehearse_.empty() || next_is_plain());
}

workers::Batch OpQueue::take_to_rehearse() {
  workers::Batch batch{.op = op};
  while (!overdue_.empty() && std::ssize(batch.indices) < rehearsed_at_once) {
    add_to(batch, overdue_.extract(overdue_.begin()).value());
  }
  if (!batch.indices.empty()) return batch;
  while (std::ssize(to_rehearse_) < rehearsed_at_once && next_is_plain()) {
    to_rehearse_.insert(entries_[next_++].index);
  }
  while (!to_rehearse_.empty() && std::ssize(batch.indices) < rehearsed_at_once) {
    add_to(batch, *with_scout_.insert(to_rehearse_.extract(to_rehearse_.begin())).position);
  }
  return batch;
}

void OpQueue::set_ready(std::int64_t index) {
  if (with_scout_.erase(index) > 0) ready_.insert(index);
}

void OpQueue::rehearse_anew() { to_rehearse_.merge(with_scout_); }

void OpQueue::end_rehearsals() {
  rehearses_ = false;
  ready_.merge(to_rehearse_);
  ready_.merge(with_scout_);
}

void OpQueue::finish(const BatchTask& batch_task, double seconds) {
  in_flight_.erase(batch_task.batch.indices.front());
  if (batch_task.isolated) return;
  const Pace& pace = in_process ? in_process_pace : on_device ? device_pace : host_pace;
  const double fitting =
      static_cast<double>(batch_task.batch.indices.size()) * pace.seconds / seconds;
  const auto most = static_cast<double>(std::min(pace.largest, pace.growth * batch_size_));
  batch_size_ = static_cast<std::int64_t>(std::clamp(fitting, 1.0, most));
}

bool OpQueue::is_settled_before(std::int64_t index, bool with_held) const {
  const bool has_held =
      with_held && why_given_up_.empty() && std::min(first_of(ready_), first_unready()) < index;
  return !has_held && (in_flight_.empty() || in_flight_.begin()->first > index);
}

bool OpQueue::has_tried_each_feature() const {
  if (!has_next()) return stage == Stage::ready;
  const std::int64_t fresh = next_ < std::ssize(entries_) ? entries_[next_].index : next_;
  return std::min({fresh, first_of(ready_), first_unready()}) >= single_features;
}

void OpQueue::record(const BatchResult& settled) {
  settled_ += settled.cases;
  report.add(settled.tally);
  if (results.marks.empty()) return;
  for (std::size_t i = 0; i < settled.indices.size(); ++i) {
    results.marks.at(settled.indices[i]) = settled.marks.at(i);
  }
}

void OpQueue::charge(Kind kind, double seconds) {
  if (!why_given_up_.empty()) return;
  if (kind == Kind::hang) {
    if (++hangs_ == most_hangs) why_given_up_ = strfmt("given up after {} hangs", hangs_);
    return;
  }
  seconds_lost_ += seconds;
  if (++crashes_ >= (seconds_lost_ > most_seconds_lost ? most_slow_crashes : most_crashes)) {
    why_given_up_ = strfmt("given up after {} crashes", crashes_);
  }
}

std::int64_t OpQueue::close(const std::string& why) {
  report.cut_early = stage != Stage::ready || (!size_ && settled_ == 0) ||
                     std::cmp_less(results.marks.find(mark::missing), single_features);
  const std::int64_t rest = size_.value_or(next_) - settled_;
  if (rest == 0) return 0;
  report.counts.not_run += rest;
  for (std::size_t i = 0; i < results.marks.size(); ++i) {
    if (results.marks[i] == mark::missing)
      ++report.dtypes[results.plan_summary.cases[i].dtype].not_run;
  }
  report.skipped[why_given_up_.empty() ? why : why_given_up_] += rest;
  return rest;
}

}  // namespace opcert::detail
