#include <opcert/harness/python/fused_cases.h>

#include <opcert/harness/python/fused.h>
#include <opcert/harness/python/stand_ins.h>
#include <opcert/harness/support/digest.h>
#include <opcert/specs/error.h>
#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::python {
namespace {

// A statistical failure has to come on so many draws in a row.
constexpr int draws_to_fail = 3;
// The attribute `random_data` is a hash times this, plus the number of the call.
constexpr std::int64_t most_samples = 10000;

std::int64_t hash_of(std::span<const Values> inputs) {
  std::uint64_t hash = 0;
  for (const Values& input : inputs) {
    const Array& values = input.all();
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    hash =
        derive_seed(hash, content_digest({bytes, static_cast<std::size_t>(values.size_bytes())}));
  }
  return static_cast<std::int64_t>(hash >> 32U) + 1;
}

bool is_on_random_data(const Call& call) {
  const std::int64_t hash = call.attrs.integer(random_data) / most_samples;
  return hash != 0 && hash == hash_of(call.inputs);
}

Op op_for_all_data(const FusedOp& fused) {
  Op op = fused.op(Data::any);
  op.spec.params.push_back({.name = std::string(random_data),
                            .type = ParamType::integer,
                            .fallback = Attr(std::int64_t{0}),
                            .keyword_only = true});
  const auto both = std::make_shared<std::array<Reference, 2>>(
      std::array{op.reference, fused.op(Data::random).reference});
  op.reference.expect = [both](const Call& call, const Range& range) {
    return both->at(is_on_random_data(call) ? 1 : 0).expect(call, range);
  };
  op.reference.verify = [both](const Call& call, std::span<const Array> results) {
    return both->at(is_on_random_data(call) ? 1 : 0).verify(call, results);
  };
  return op;
}

// Without a plan, the given calls take turns at the ways in which a call can be made.
void vary_execution(std::vector<Case>& cases) {
  constexpr std::int64_t alignment = 64;  // of PyTorch's tensors
  for (std::size_t i = 1; i < cases.size(); ++i) {
    Case& test = cases[i];
    test.seed = i;
    const auto shape = &InputSpec::shape;
    if (i % 4 == 1 && std::ranges::equal(test.inputs, cases[i - 1].inputs, {}, shape, shape)) {
      test.before = {cases[i - 1]};
      test.before[0].attrs.erase(random_data);
    } else if (i % 4 == 2) {
      test.stream = StreamMode::delayed;
    } else if (i % 4 == 3) {
      for (InputSpec& input : test.inputs) {
        const std::int64_t bytes = input.layout.numel() * size_of(input.dtype);
        input.placement = {Placement::Edge::end, (alignment - bytes % alignment) % alignment};
      }
    }
  }
}

class FusedCases {
 public:
  explicit FusedCases(const opcert_py_op& given)
      : given_(given), fused_(given.name, *given.fused), op_(op_for_all_data(fused_)) {
    if (fused_.calls() != nullptr) stand_ins_.emplace(*fused_.calls());
  }

  const Op& op() const { return op_; }

  std::vector<Case> samples(Data data) const {
    std::vector<Case> cases;
    std::optional<Case> test;
    for (int index = 0; index < most_samples && sample(data, index, 0, test); ++index) {
      if (test) cases.push_back(std::move(*test));
    }
    return cases;
  }

  workers::CaseList list(const Domain& domain, Profile profile, std::uint64_t seed) const {
    workers::CaseList list;
    std::vector<Case>& cases = list.cases;
    const auto add = [&](std::vector<Case> more) {
      std::ranges::move(more, std::back_inserter(cases));
    };
    if (given_.has_plan != 0) {
      add(samples(Data::any));
      const std::size_t examples = cases.size();
      auto [singles, others, skewed] = fused_.planned(domain, profile, seed);
      add(std::move(singles));
      list.needed = std::ssize(cases);
      add(samples(Data::random));
      add(std::move(skewed));
      add(std::move(others));
      if (cases.size() == examples) {
        throw Error(
            strfmt("too little can be judged: the reference of {} takes no call but the "
                   "example; declare the inputs",
                   op_.spec.name));
      }
    } else {
      add(samples(Data::random));
      list.needed = std::ssize(cases);
      vary_execution(cases);
    }
    return list;
  }

  void confirm(Case& test, Outcome& outcome, const std::function<Outcome(const Case&)>& run) const {
    if (!test.attrs.has(random_data)) return;
    const auto index = static_cast<int>(test.attrs.integer(random_data) % most_samples);
    for (int attempt = 1; attempt < draws_to_fail && outcome.is_statistical; ++attempt) {
      std::optional<Case> again;
      if (stand_ins_) {
        again = redrawn(plain(test), index, derive_seed(test.seed, attempt));
      } else {
        sample(Data::random, index, attempt, again);
      }
      if (!again) {
        outcome = {.status = Status::not_run, .message = "its data could not be drawn again"};
        return;
      }
      again->seed = test.seed;
      test = std::move(*again);
      const Kind before = outcome.kind;
      outcome = run(test);
      if (outcome.is_statistical) outcome.kind = std::max(outcome.kind, before);
    }
    // Any other failure does not rest on the data being random.
    if (!outcome.is_statistical) test.attrs.erase(random_data);
  }

  std::vector<std::optional<Case>> stand_ins(std::span<const Case> cases,
                                             std::span<const Outcome> outcomes) {
    std::vector<std::optional<Case>> found(cases.size());
    if (!stand_ins_) return found;
    const auto is_refused = [&](std::size_t i) {
      return outcomes[i].status == Status::unsupported;
    };
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (outcomes[i].status != Status::not_run) stand_ins_->note(plain(cases[i]), is_refused(i));
    }
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (is_refused(i)) found[i] = stand_ins_->nearer(plain(cases[i]));
      if (!found[i] || !cases[i].attrs.has(random_data)) continue;
      const std::int64_t index = cases[i].attrs.integer(random_data) % most_samples;
      found[i] = redrawn(*found[i], index, cases[i].seed);
    }
    return found;
  }

 private:
  static Case plain(Case test) {
    test.attrs.erase(random_data);
    return test;
  }

  static void mark_as_random(Case& test, std::int64_t index) {
    test.attrs.set(std::string(random_data), hash_of(materialise(test)) * most_samples + index);
  }

  std::optional<Case> redrawn(const Case& like, std::int64_t index, std::uint64_t seed) const {
    std::optional<Case> test = fused_.calls()->with_random_data(like, seed);
    if (test) mark_as_random(*test, index);
    return test;
  }

  bool sample(Data data, int index, int attempt, std::optional<Case>& test) const {
    const bool exists = fused_.sample(data, index, attempt, test);
    if (!test) return exists;
    test->name = strfmt("{}/{}/{}", test->op, data == Data::random ? "random" : "example", index);
    if (data == Data::random) mark_as_random(*test, index);
    return exists;
  }

  const opcert_py_op& given_;
  FusedOp fused_;
  Op op_;
  std::optional<StandIns> stand_ins_;  // if it has a plan
};

}  // namespace

void add_op(workers::LoadedBackend& backend, const opcert_py_op& op) {
  const auto cases = std::make_shared<FusedCases>(op);
  backend.catalogue.add(cases->op());
  backend.listed[op.name] = {
      .has_plan = op.has_plan != 0,
      .list = std::bind_front(&FusedCases::list, cases),
      .examples = std::bind_front(&FusedCases::samples, cases, Data::any),
      .confirm = std::bind_front(&FusedCases::confirm, cases),
      .stand_ins = std::bind_front(&FusedCases::stand_ins, cases),
      // A process may have seen nothing but empty calls or NaNs, until it has had random data.
      .shortfall = [&op](const Case& test) {
        return std::string(test.attrs.has(random_data) ? op.shortfall() : "");
      }};
}

}  // namespace opcert::python
