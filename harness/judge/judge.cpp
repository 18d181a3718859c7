#include <opcert/harness/judge/judge.h>

#include <opcert/harness/judge/compare.h>
#include <opcert/harness/judge/conventions.h>
#include <opcert/harness/judge/error_map.h>
#include <opcert/harness/judge/flushing.h>
#include <opcert/harness/judge/typical.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <optional>
#include <tuple>
#include <utility>

namespace opcert {
namespace {

constexpr std::int64_t range_elements = std::int64_t{1} << 20U;
// So many stay in a core's cache, and share a large result out evenly.
constexpr std::int64_t short_range_elements = std::int64_t{1} << 15U;
// Values holds an input of up to so many whole, and is then safe to share between threads.
constexpr std::int64_t held_elements = std::int64_t{1} << 22U;
// A costly result is shared out in pieces of so much arithmetic, but each must read a factor anew.
constexpr double piece_operations = 1 << 28;
constexpr double most_costly_pieces = 64;
constexpr std::int64_t window_rows = 8;
constexpr std::int64_t window_columns = 12;

Kind kind_of(Match match) {
  switch (match) {
    case Match::zero_sign: return Kind::wrong_zero_sign;
    case Match::inaccurate: return Kind::inaccurate;
    case Match::unwritten: return Kind::unwritten_output;
    default: return Kind::wrong_value;
  }
}

void note_allowance(std::vector<Note>& notes, const std::string& text) {
  if (!text.empty()) add_note(notes, {NoteKind::allowance, text});
}

// The wrong elements of one result.
struct Tally {
  Match worst = Match::right;
  std::int64_t first = 0;  // of the worst
  std::int64_t count = 0;
  std::int64_t worst_count = 0;
  std::int64_t plainly_wrong = 0;
  std::int64_t first_wrong = 0;  // of those and the unwritten ones

  void add(Match match, std::int64_t index) {
    if (match == Match::right) return;
    ++count;
    if (match == Match::wrong) ++plainly_wrong;
    if (match >= Match::wrong && worst < Match::wrong) first_wrong = index;
    if (match > worst) std::tie(worst, first, worst_count) = std::tuple(match, index, 0);
    if (match == worst) ++worst_count;
  }

  // A narrow type has so few values that some of many wrong ones equal any poison.
  void discount_chance(DType dtype) {
    if (!is_minifloat(dtype) && (!is_integer(dtype) || size_of(dtype) > 2)) return;
    if (worst != Match::unwritten || worst_count > plainly_wrong) return;
    worst = Match::wrong;
    first = first_wrong;
    worst_count += plainly_wrong;
  }
};

// Judges one result, holding one range of it at a time.
class ResultJudge {
 public:
  ResultJudge(const Reference& reference, const Call& call, int result, const Observed& observed,
              Leeway extra, const JudgeAids& aids)
      : reference_(reference),
        call_(call),
        observed_(observed),
        aids_(aids),
        shape_(call.results[result].shape),
        extra_(extra),
        range_{.result = result} {
    if (reference.granule && shape_.product() > 0) {
      granule_ = std::max<std::int64_t>(reference.granule(call, result), 1);
      step_ = whole_granules(range_elements);
    }
  }

  Tally scan(std::vector<Note>& notes) {
    Tally tally;
    const std::int64_t size = shape_.product();
    const std::int64_t doubtful = first_in_doubt(notes);
    if (doubtful == size) return tally;
    for (std::int64_t begin = doubtful / step_ * step_; begin < size; begin += step_) {
      load(begin);
      if (comparison_.by_alternative) note_allowance(notes, expected_.alternative_note);
      if (comparison_.by_overflow) note_allowance(notes, "overflow");
      scores_.add(got_, expected_, begin);
      conventions_.add(got_, expected_, begin);
      if (comparison_.matches.empty()) continue;
      if (tally.worst < Match::wrong) tell_inaccurate();
      for (std::int64_t i = 0; i < range_.count; ++i) tally.add(comparison_.matches[i], begin + i);
    }
    tally.discount_chance(got_.dtype());
    return tally;
  }

  // After `scan`, for a result whose elements all are admitted, if only under `fast`.
  std::optional<Outcome> judge_together() {
    if (const auto& breach = conventions_.breach()) return outcome_of(*breach);
    const std::optional<std::string> fault = scores_.fault();
    if (!fault) return std::nullopt;
    Outcome outcome = Outcome::failure(Kind::wrong_value, *fault);
    outcome.is_statistical = true;
    if (call_.accuracy == Accuracy::strict) {
      Call relaxed = call_;
      relaxed.accuracy = Accuracy::fast;
      ResultJudge fast(reference_, relaxed, range_.result, observed_, extra_, {});
      std::vector<Note> unused;
      fast.scan(unused);
      if (!fast.scores_.fault()) outcome.kind = Kind::inaccurate;
    }
    outcome.mismatch = describe({Match::wrong, scores_.worst_index(), 1, 1});
    const std::int64_t at = load(scores_.worst_index());
    outcome.mismatch->allowed =
        strfmt("about {:.7g}: off by {:.2g}, and typically by {:.2g}", expected_.exact[at],
               std::abs(error_at(at)), expected_.typical.sizes[at]);
    if (!expected_.typical.drifts.empty()) {
      outcome.mismatch->allowed += strfmt(" past {:.2g}", expected_.typical.drifts[at]);
    }
    if (range_.count == shape_.product()) {
      std::vector<double> scores(range_.count);
      for (std::int64_t i = 0; i < range_.count; ++i)
        scores[i] = score_of(error_at(i), expected_.typical, i);
      outcome.message += error_map(shape_, scores);
    }
    return outcome;
  }

  Mismatch describe(const Tally& tally) {
    Mismatch mismatch{.result = range_.result,
                      .shape = shape_,
                      .first = unravel(tally.first, shape_),
                      .count = tally.count};
    const std::int64_t at = load(tally.first);
    // Payloads are noise, unless they are all that differs.
    const bool bits = element_text(got_, at, false) == element_text(expected_.value, at, false);
    const bool unwritten = tally.worst == Match::unwritten;
    mismatch.got =
        unwritten && !is_complex(got_.dtype()) ? "nothing" : element_text(got_, at, bits);
    mismatch.allowed = allowed_text(expected_, at, bits && !unwritten) + error_text(at);
    place_window(mismatch);
    fill_window(mismatch, tally.first);
    return mismatch;
  }

 private:
  Outcome outcome_of(const Conventions::Breach& breach) {
    Outcome outcome = Outcome::failure(
        Kind::wrong_value, strfmt("{} is not treated the same way throughout", breach.subject));
    outcome.mismatch = describe({Match::wrong, breach.index, 1, 1});
    outcome.mismatch->allowed = element_text(breach.kept, 0, false);
    outcome.message += strfmt(": compare [{}] with [{}]", to_string(outcome.mismatch->first),
                              to_string(unravel(breach.earlier, shape_)));
    return outcome;
  }

  double error_at(std::int64_t at) const { return to_double(got_.get(at)) - expected_.exact[at]; }

  std::string error_text(std::int64_t at) const {
    if (expected_.exact.empty() || expected_.low.empty() || !std::isfinite(error_at(at))) return "";
    const double error = error_at(at);
    const double end = to_double((error < 0 ? expected_.low : expected_.high).get(at));
    return strfmt(": off by {:.2g}, where the limit is {:.2g}", std::abs(error),
                  std::abs(end - expected_.exact[at]));
  }

  std::int64_t whole_granules(std::int64_t elements) const {
    return std::max<std::int64_t>(elements / granule_, 1) * granule_;
  }

  // `largest` is the most elements of any operand.
  std::int64_t piece_of(std::int64_t size, std::int64_t largest) const {
    if (aids_.short_ranges) return whole_granules(short_range_elements / (largest / size));
    const auto pieces = static_cast<std::int64_t>(
        std::clamp(aids_.operations / piece_operations, 1.0, most_costly_pieces));
    return pieces == 1 ? step_ : std::min(step_, whole_granules(size / pieces));
  }

  // Looks at a large result in pieces, on the pool. All before the index that it gives is right.
  std::int64_t first_in_doubt(std::vector<Note>& notes) {
    const std::int64_t size = shape_.product();
    std::int64_t largest = size;
    for (const Values& input : call_.inputs) largest = std::max(largest, input.size());
    if (!aids_.expected.empty() || size == 0 || largest <= short_range_elements) return 0;
    const std::int64_t piece = piece_of(size, largest);
    if (piece >= size) return 0;

    std::atomic<std::int64_t> doubtful = size;
    std::vector<Scores> scores((size + piece - 1) / piece);
    bool scored = false;
    std::mutex mutex;
    const auto look = [&](const Call& call, std::int64_t begin) {
      ResultJudge part(reference_, call, range_.result, observed_, extra_, aids_);
      part.step_ = piece;
      part.load(begin);
      const Comparison& found = part.comparison_;
      const auto is_right = [](Match match) { return match == Match::right; };
      const bool right = std::ranges::all_of(found.matches, is_right);
      scores[begin / piece].add(part.got_, part.expected_, begin);
      const std::scoped_lock lock(mutex);
      if (!right) doubtful = std::min(doubtful.load(), begin);
      if (!part.expected_.typical.sizes.empty()) scored = true;
      if (!part.expected_.conventions.empty()) doubtful = 0;  // which the scan alone can follow
      if (found.by_alternative) note_allowance(notes, part.expected_.alternative_note);
      if (found.by_overflow) note_allowance(notes, "overflow");
    };
    // An input that the reference asks for whole is generated now, and shared by the copies below.
    const std::int64_t done = largest > held_elements ? piece : 0;
    if (done > 0) look(call_, 0);
    // Rows are held whole, and each thread would hold its own.
    const bool too_long = granule_ > 1 && piece * (largest / size) > 2 * held_elements;
    detail::for_each_piece(
        too_long ? nullptr : aids_.pool, size - done, piece, largest, [&](auto begin, auto) {
          if (done + begin > doubtful) return;
          if (done == 0) return look(call_, begin);
          const std::vector<Values> inputs(call_.inputs.begin(), call_.inputs.end());
          Call own = call_;
          own.inputs = inputs;
          look(own, done + begin);
        });
    // Scores count for the whole result, so the scan must start anew if there is any doubt.
    Scores all;
    for (const Scores& some : scores) all.add(some);
    return scored && (doubtful < size || all.fault()) ? 0 : doubtful.load();
  }

  // Makes the range that holds element `index` the current one, and returns its place there.
  std::int64_t load(std::int64_t index) {
    if (index < range_.begin || index >= range_.begin + range_.count) {
      range_.begin = index / step_ * step_;
      range_.count = std::min(step_, shape_.product() - range_.begin);
      got_ = observed_.read(range_.begin, range_.count);
      const bool foreseen = !aids_.expected.empty() && range_.count == shape_.product();
      expected_ = foreseen ? aids_.expected[range_.result] : reference_.expect(call_, range_);
      expected_.leeway |= extra_;
      comparison_ = compare(got_, expected_, observed_.poison);
      for (Match& match : comparison_.matches) {
        if (match != Match::poison_nan) continue;
        match = inputs_hold_poison() ? Match::right : Match::unwritten;
      }
      excuse_flushing(reference_, call_, range_, got_, expected_, comparison_.matches);
    }
    return index - range_.begin;
  }

  // A kernel may pass a NaN's payload on, and a sweep over all bit patterns feeds it the poison's.
  bool inputs_hold_poison() {
    const auto holds_poison = [&](const Values& input) {
      if (input.is_absent() || !is_inexact(input.dtype())) return false;
      for (std::int64_t begin = 0; begin < input.size(); begin += range_elements) {
        const Array values = input.read(begin, std::min(range_elements, input.size() - begin));
        if (may_become(values, observed_.poison)) return true;
      }
      return false;
    };
    if (!inputs_hold_poison_) inputs_hold_poison_ = std::ranges::any_of(call_.inputs, holds_poison);
    return *inputs_hold_poison_;
  }

  void tell_inaccurate() {
    std::vector<Match>& matches = comparison_.matches;
    if (call_.accuracy == Accuracy::fast || std::ranges::max(matches) != Match::wrong) return;
    Call relaxed = call_;
    relaxed.accuracy = Accuracy::fast;
    const std::vector<Match> fast = compare(got_, reference_.expect(relaxed, range_), {}).matches;
    for (std::size_t i = 0; i < matches.size(); ++i) {
      if (matches[i] == Match::wrong && (fast.empty() || fast[i] < Match::wrong)) {
        matches[i] = Match::inaccurate;
      }
    }
  }

  void place_window(Mismatch& mismatch) const {
    const int rank = shape_.size();
    mismatch.window_shape = shape_;
    mismatch.window_origin = Dims::filled(rank, 0);
    if (shape_.product() <= window_rows * window_columns) return;
    for (int dim = 0; dim < rank; ++dim) {
      std::int64_t most = 1;
      if (dim == rank - 2) most = window_rows;
      if (dim == rank - 1) most = window_columns;
      const std::int64_t extent = std::min(most, shape_[dim]);
      mismatch.window_shape[dim] = extent;
      // Errors tend to run on from the first, so most of the window lies after it.
      mismatch.window_origin[dim] =
          std::clamp<std::int64_t>(mismatch.first[dim] - extent / 4, 0, shape_[dim] - extent);
    }
  }

  void fill_window(Mismatch& mismatch, std::int64_t first) {
    const DType dtype = got_.dtype();
    const std::int64_t size = mismatch.window_shape.product();
    mismatch.window_got = Array(dtype, size);
    mismatch.window_expected = Array(dtype, size);
    for (std::int64_t i = 0; i < size; ++i) {
      Dims position = unravel(i, mismatch.window_shape);
      for (int dim = 0; dim < position.size(); ++dim) position[dim] += mismatch.window_origin[dim];
      const std::int64_t index = ravel(position, shape_);
      const std::int64_t at = load(index);
      const bool wrong = !comparison_.matches.empty() && comparison_.matches[at] != Match::right;
      std::memcpy(mismatch.window_got.at(i), got_.at(at), size_of(dtype));
      std::memcpy(mismatch.window_expected.at(i), expected_.value.at(at), size_of(dtype));
      mismatch.window_wrong.push_back(wrong || index == first ? 1 : 0);
    }
  }

  const Reference& reference_;
  const Call& call_;
  const Observed& observed_;
  JudgeAids aids_;
  const Dims& shape_;
  Leeway extra_;
  std::int64_t granule_ = 1;
  std::int64_t step_ = range_elements;
  std::optional<bool> inputs_hold_poison_;

  Range range_;
  Array got_;
  Expected expected_;
  Comparison comparison_;
  Scores scores_;
  Conventions conventions_;
};

std::string summary(const Tally& tally, const Dims& shape) {
  const bool one = tally.worst_count == 1;
  std::string_view fault = one ? "is wrong" : "are wrong";
  if (tally.worst == Match::unwritten) fault = one ? "was never written" : "were never written";
  if (tally.worst == Match::inaccurate) fault = one ? "is inaccurate" : "are inaccurate";
  if (tally.worst == Match::zero_sign) fault = one ? "has the wrong zero" : "have the wrong zero";
  return strfmt("{} of {} element{} {}", tally.worst_count, shape.product(),
                shape.product() == 1 ? "" : "s", fault);
}

std::optional<Violation> verify(const Reference& reference, const Call& call,
                                std::span<const Observed> results) {
  std::vector<Array> whole;
  whole.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::int64_t size = call.results[i].shape.product();
    whole.push_back(size == 0 ? Array(call.stored[i], 0) : results[i].read(0, size));
  }
  return reference.verify(call, whole);
}

Outcome judge_with(const Reference& reference, const Call& call, std::span<const Observed> results,
                   Leeway extra, const JudgeAids& aids) {
  Outcome outcome;
  std::vector<Note> notes;
  Match worst = Match::right;
  std::optional<Outcome> together;
  for (int result = 0; result < std::ssize(results); ++result) {
    ResultJudge one(reference, call, result, results[result], extra, aids);
    const Tally tally = one.scan(notes);
    if (tally.worst < Match::wrong && (!together || together->kind != Kind::wrong_value)) {
      if (std::optional<Outcome> own = one.judge_together()) together = std::move(own);
    }
    if (tally.worst <= worst) continue;
    worst = tally.worst;
    outcome = Outcome::failure(kind_of(worst), summary(tally, call.results[result].shape));
    outcome.mismatch = one.describe(tally);
  }

  if (together && (outcome.passed() || together->kind < outcome.kind)) {
    if (together->kind == Kind::wrong_value) return *std::move(together);
    outcome = *std::move(together);
  }

  // A pedantic fault, which a user may choose to let pass, must not hide a broken predicate.
  if (reference.verify && worst < Match::wrong) {
    if (const std::optional<Violation> violation = verify(reference, call, results)) {
      outcome = Outcome::failure(Kind::wrong_value, violation->message);
      const int result = violation->result;
      if (result >= 0 && result < std::ssize(results) && violation->index >= 0 &&
          violation->index < call.results[result].shape.product()) {
        outcome.mismatch = ResultJudge(reference, call, result, results[result], extra, aids)
                               .describe({Match::wrong, violation->index, 1, 1});
        outcome.mismatch->allowed = "a value that fits the rest of the result";
      }
    }
  }
  if (outcome.passed()) outcome.notes = std::move(notes);
  return outcome;
}

Outcome mismatch_with_claim(std::string message) {
  return Outcome::failure(Kind::reference_mismatch, std::move(message));
}

}  // namespace

Outcome judge(const Reference& reference, const Call& call, std::span<const Observed> results,
              const JudgeAids& aids) {
  return judge_with(reference, call, results, leeway::none, aids);
}

Outcome check_claim(const Claim& claim, const Inference& inference, const Reference& reference,
                    const Call& call) {
  if (claim.error) {
    if (inference.validity != Validity::valid) return {};
    return mismatch_with_claim("the case expects an error, but the call is valid");
  }
  if (inference.validity == Validity::invalid) {
    return mismatch_with_claim("the case expects results, but the call is invalid: " +
                               inference.reason);
  }
  if (inference.validity == Validity::unspecified) return {};
  if (claim.results.size() != call.results.size()) {
    return mismatch_with_claim(strfmt("the case expects {} results, but the op has {}",
                                      claim.results.size(), call.results.size()));
  }

  std::vector<Observed> claimed;
  for (std::size_t i = 0; i < claim.results.size(); ++i) {
    const Claim::Result& result = claim.results[i];
    if (result.values.dtype() != call.stored[i] || result.shape != call.results[i].shape) {
      return mismatch_with_claim(strfmt("the case expects {}[{}], but the reference gives {}[{}]",
                                        name(result.values.dtype()), to_string(result.shape),
                                        name(call.stored[i]), to_string(call.results[i].shape)));
    }
    claimed.push_back({.read = [&result](std::int64_t begin, std::int64_t count) {
      return result.values.slice(begin, count);
    }});
  }
  // An outside source writes "nan", whatever the payload was.
  Outcome outcome = judge_with(reference, call, claimed, leeway::nan_payload, {});
  if (outcome.passed()) return {};
  outcome.kind = Kind::reference_mismatch;
  outcome.message = "the reference does not admit what the case expects: " + outcome.message;
  return outcome;
}

}  // namespace opcert
