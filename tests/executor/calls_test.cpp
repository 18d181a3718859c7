// Loading backends, what they are told, and what their answers earn.
#include <executor/support.h>

#include <opcert/specs/files/case_file.h>

#include <cstring>
#include <utility>

namespace opcert::test {
namespace {

Case invalid_round() { return round_into(input({2}).dtype(c64), output({2}).dtype(c64)); }

TEST(Backend, LoadsAPluginWithAShorterTable) {
  const Backend backend = Backend::load(PLUGIN);
  EXPECT_EQ(backend.info().memory, OPCERT_MEMORY_HOST);
  EXPECT_EQ(backend.info().name, PLUGIN);
  EXPECT_EQ(backend.domain("round")->dtypes, DTypeSet{f32});
  EXPECT_FALSE(backend.domain("cat"));
  Executor executor(catalogue(), backend);
  EXPECT_EQ(text(executor.run(round_of())), "refused_valid: refused a valid call: not today");
  EXPECT_EQ(label(executor.run(round_of(input({2}).dtype(f16)))), "unsupported");
  EXPECT_EQ(text(executor.run({.op = "hstack", .inputs = {input({1}).spec()}})),
            "unsupported: the backend has no hstack");
}

TEST(Backend, SaysWhyItCannotBeUsed) {
  EXPECT_HAS(error_of([] { Backend::load("hots"); }), "\"host\"");
  EXPECT_EQ(error_of([] { Backend::load("no/such.so"); }), "no/such.so: No such file or directory");
  EXPECT_HAS(error_of([] { Backend::load("cases/round.json"); }), "does not load");
  EXPECT_HAS(error_of([] { Backend::load(NOT_A_PLUGIN); }), "does not export opcert_backend_v1");

  opcert_backend table = Backend::load("host").table();
  const auto error = [&] { return error_of([&] { const Backend backend(&table); }); };
  table.memory_kind = OPCERT_MEMORY_OWN;
  EXPECT_HAS(error(), "needs `memory`");
  table.start = [](void*) { return "no licence"; };
  EXPECT_EQ(error(), "backend host cannot run here: no licence");
  table.run = nullptr;
  EXPECT_HAS(error(), "both `supports` and `run`");
  table.interface_version = 2;
  EXPECT_HAS(error(), "interface version 2");
  table.struct_size = 0;
  EXPECT_HAS(error(), "struct_size is 0");
}

TEST(Executor, PassesPyTorchsResultsOnTheHostBackend) {
  Executor executor(catalogue(), Backend::load("host"));
  EXPECT_TRUE(executor.checks_not_made().empty());
  for (const std::string file : {"copy", "join", "round", "shift"}) {
    std::vector<Case> cases = read_case_file("cases/" + file + ".json");
    for (const Outcome& outcome : executor.run(cases)) EXPECT_EQ(text(outcome), "passed") << file;
    for (Case& test : cases) {
      test.stream = StreamMode::delayed;
      for (int i = 0; i < test.operand_count(); ++i) test.operand(i).placement.edge = Edge::end;
      EXPECT_EQ(text(executor.run(test)), "passed") << test.name;
    }
  }
}

TEST(Executor, DescribesTheCall) {
  Case test{.op = "roll", .attrs = {{"shifts", std::int64_t{2}}}, .seed = 77};
  test.inputs = {input({2, 3}).dtype(boolean).flipped(1).offset(5).spec()};
  const auto kernel = [](const opcert_call& call) {
    EXPECT_STREQ(call.op, "roll");
    EXPECT_EQ(call.seed, 77U);
    const opcert_tensor& x = first_input(call);
    EXPECT_EQ(x.dl.dtype.code, OPCERT_DL_BOOL);
    EXPECT_EQ(x.dl.byte_offset, 7U);
    EXPECT_EQ(x.storage_bytes, 11U);
    EXPECT_EQ(x.dl.strides[1], -1);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.dl.data) % 256, 0U);
    EXPECT_EQ(call.attr_count, 2);
    const opcert_value& shifts = *opcert_find_attr(&call, "shifts");
    EXPECT_EQ(shifts.count, 1);
    EXPECT_EQ(shifts.integers[0], 2);
    EXPECT_TRUE(call.attrs[0].given);
    EXPECT_FALSE(call.attrs[1].given);
    call.note_path(&call, "tiled");
    call.note_path(&call, "tiled");
    return OPCERT_UNSUPPORTED;
  };
  const Outcome outcome = run(kernel, test);
  EXPECT_EQ(label(outcome), "unsupported");
  EXPECT_EQ(outcome.notes, (std::vector<Note>{{NoteKind::path, "tiled"}}));
}

// An unwritten 16-bit element is tried again with other poison, but in the same configuration.
TEST(Executor, KeepsAnUnwrittenOutputOverAnotherConfigurationsMilderFault) {
  const Case test =
      round_into(input({1}).dtype(f16).data(DataSpec::constant(-0.0)), output({1}).dtype(f16));
  const Kernel by_seed = [](const opcert_call& call) {
    if (call.seed != 0) *static_cast<std::uint16_t*>(opcert_data(call.outs)) = 0;
    return OPCERT_OK;
  };
  EXPECT_EQ(label(run(by_seed, test)), "unwritten_output");
  Case other = test;
  other.seed = 1;
  EXPECT_EQ(label(run(by_seed, other)), "wrong_zero_sign");
}

TEST(Executor, WeighsTheStatusAgainstValidity) {
  Case unspecified = round_into(input({2}).dtype(i32), output({2}).dtype(i32));
  unspecified.attrs.set("decimals", std::int64_t{1});
  const Case optional{.op = "fft_fftshift", .inputs = {input({}).spec()}};
  EXPECT_EQ(label(run(answering(OPCERT_OK), invalid_round())), "accepted_invalid");
  EXPECT_EQ(label(run(answering(OPCERT_REFUSED), invalid_round())), "passed");
  EXPECT_EQ(label(run(answering(OPCERT_UNSUPPORTED), invalid_round())), "unsupported");
  EXPECT_EQ(label(run(answering(OPCERT_REFUSED), optional)), "passed");
  EXPECT_EQ(label(run(answering(OPCERT_REFUSED), unspecified)), "passed");
  EXPECT_EQ(label(run(answering(OPCERT_OK), unspecified)), "passed");
  EXPECT_EQ(label(run(answering(OPCERT_OK), round_into())), "unwritten_output");
  EXPECT_EQ(text(run(answering(OPCERT_FAILED, "no launch"), round_of())),
            "crash: the backend failed: no launch");
  EXPECT_EQ(text(run(answering(OPCERT_BAD_RESULT, "returned None"), round_of())),
            "wrong_shape: returned None");
  EXPECT_EQ(label(run(answering(OPCERT_BAD_DTYPE, "is float8"), round_of())), "wrong_dtype");
  EXPECT_EQ(label(run([](auto&) -> opcert_status { throw std::logic_error("x"); }, round_of())),
            "crash");
  EXPECT_EQ(error_of([] { run(answering(OPCERT_SETUP_ERROR, "bad signature"), round_of()); }),
            "the backend cannot run round: bad signature");
}

TEST(Executor, ChecksAClaimWhateverTheBackendDoes) {
  Case test = round_of(input({1}).data({2.5}));
  test.expect = Claim{.results = {{{1}, Array::of(f32, {3})}}};
  EXPECT_EQ(label(run(right_round, test)), "reference_mismatch");
  EXPECT_EQ(label(executor_of({right_round, {}, {.dtypes = OPCERT_F16}}).run(test)),
            "reference_mismatch");
  test.expect = Claim{.results = {{{1}, Array::of(f32, {2})}}};
  EXPECT_EQ(label(run(right_round, test)), "passed");
}

TEST(Executor, IgnoresTheDomainOnRequest) {
  const Fake narrow{right_round, {}, {.layouts = OPCERT_LAYOUTS_CONTIGUOUS}};
  const Case strided = round_of(input({2, 3}).column_major());
  EXPECT_EQ(label(executor_of(narrow).run(strided)), "unsupported");
  EXPECT_EQ(label(executor_of(narrow, {.ignore_domain = true}).run(strided)), "passed");
}

TEST(Results, MayBePreallocatedOrInPlace) {
  Executor executor = executor_of({right_round, {.flags = OPCERT_PREALLOCATED}});
  EXPECT_EQ(text(executor.run(round_of())), "passed");
  EXPECT_EQ(label(executor.run(round_of(input({2}).dtype(c64)))), "unsupported");
  Case inplace = round_of(input({2, 3}).stepped(1, 2));
  inplace.call = CallForm::inplace;
  EXPECT_EQ(text(executor.run(inplace)), "passed");
  EXPECT_EQ(label(run(answering(OPCERT_OK), inplace)), "wrong_value");
}

TEST(Results, MayUpdateAnInput) {
  Op op = catalogue().at("round");
  op.spec.name = "round_update";
  op.spec.rule = [](const Case& test, const Attrs&) {
    return Inference{.results = {{f32, test.inputs[0].shape(), 0}}};
  };
  Catalogue ops;
  ops.add(op);
  const auto update = [](const opcert_call& call) {
    round_tensor(first_input(call), first_input(call));
    return OPCERT_OK;
  };
  const Case test{.op = "round_update", .inputs = {input({4}).arange(0.25).spec()}};
  EXPECT_EQ(text(Executor(ops, backend_of({update})).run(test)), "passed");
  EXPECT_EQ(label(Executor(ops, backend_of({answering(OPCERT_OK)})).run(test)), "wrong_value");
}

TEST(Results, AWrongRequestIsTheFinding) {
  const auto request = [](int index, DLDataType type, int rank, const Dims& shape) {
    const auto kernel = [&](const opcert_call& call) {
      return call.request_result(&call, index, type, rank, shape.data()) ? OPCERT_OK
                                                                         : OPCERT_FAILED;
    };
    return text(run(kernel, round_of()));
  };
  const DLDataType single{kDLFloat, 32, 1};
  EXPECT_EQ(request(0, single, 2, {3, 2}),
            "wrong_shape: requested the result as f32[3,2], expected f32[2,3]");
  EXPECT_EQ(request(0, {kDLFloat, 64, 1}, 2, {2, 3}),
            "wrong_dtype: requested the result as f64[2,3], expected f32[2,3]");
  EXPECT_HAS(request(0, {kDLFloat, 24, 1}, 2, {2, 3}), "wrong_dtype");
  EXPECT_EQ(request(0, single, 99, {}), "wrong_shape: the requested result has rank 99");
  EXPECT_HAS(request(0, single, 2, {-2, 3}), "has shape [-2,3]");
  EXPECT_HAS(request(0, single, 2, {INT64_MAX, INT64_MAX}), "wrong_shape");
  EXPECT_HAS(request(0, single, 1, {1LL << 40}), "wrong_shape");
  EXPECT_HAS(request(1, single, 2, {2, 3}), "result 1, which this call does not return");
  EXPECT_EQ(text(run(answering(OPCERT_OK), round_of())),
            "wrong_shape: the result was neither requested nor returned");
}

// Rounds into column-major memory of its own, and returns that after `change`.
std::string returned(const std::function<void(opcert_tensor&, const opcert_call&)>& change,
                     const Case& test = round_of()) {
  const auto kernel = [&](const opcert_call& call) {
    std::array<float, 6> memory{};
    Dims strides{1, 2};
    opcert_tensor result = first_input(call);
    result.dl.data = memory.data();
    result.dl.strides = strides.data();
    round_tensor(first_input(call), result);
    change(result, call);
    call.return_result(&call, 0, &result);
    memory.fill(0);
    return OPCERT_OK;
  };
  return text(run(kernel, test));
}

TEST(Results, ReturnedMemoryIsProbed) {
  using Result = opcert_tensor&;
  EXPECT_EQ(returned([](Result, auto&) {}), "passed");
  EXPECT_HAS(returned([](Result r, auto&) { element(r, 4) += 1; }), "wrong_value");
  EXPECT_EQ(returned([](Result r, auto& call) { r = first_input(call); }),
            "result_aliases_input: the result shares memory with input");
  EXPECT_EQ(returned([](Result r, auto& call) { r = first_input(call); }, round_of(input({0, 3}))),
            "passed");
  EXPECT_EQ(returned([](Result r, auto&) { r.dl.strides[0] = 0; }),
            "wrong_shape: the result overlaps itself, with strides (0,2)");
  EXPECT_EQ(returned([](Result r, auto&) { r.dl.ndim = -1; }),
            "wrong_shape: the result has rank -1");
  EXPECT_HAS(returned([](Result r, auto&) { r.dl.strides[0] = INT64_MIN; }), "has strides");
  EXPECT_HAS(returned([](Result r, auto&) { r.dl.data = nullptr; }), "null pointer");
  EXPECT_HAS(returned([](Result r, auto&) { r.dl.data = reinterpret_cast<void*>(64); }),
             "wrong_shape: the result does not lie in memory");
  EXPECT_HAS(returned([](Result r, auto&) { r.dl.shape = reinterpret_cast<std::int64_t*>(64); }),
             "shape or strides that cannot be read");
  EXPECT_HAS(returned([](Result r, auto& call) { r.dl.data = call.scratch(&call, 24); }),
             "unwritten_output");
}

TEST(Repeats, FailingAtTimesIsUnstable) {
  int calls = 0;
  Case test = round_into();
  test.repeats = 4;
  EXPECT_HAS(text(run(round_then([&](auto& call) { out(call)[0] += ++calls == 3; }), test)),
             "unstable: passed only 3 of 4 times (wrong_value");
  EXPECT_EQ(label(run(round_then([](auto& call) { out(call)[0] += 1; }), test)), "wrong_value");
  // Each repeat starts from the case's values, or rounding in place would not be tested again.
  Case inplace = round_of(input({1}).data({0.75}));
  inplace.call = CallForm::inplace;
  inplace.repeats = 3;
  const auto kernel = [](const opcert_call& call) {
    EXPECT_EQ(*in(call), 0.75F);
    return right_round(call);
  };
  EXPECT_EQ(text(run(kernel, inplace)), "passed");
}

TEST(EarlierCalls, RunFirstAndCount) {
  std::int64_t cached = 0;
  const auto stale = [&](const opcert_call& call) {
    if (cached == 0) cached = opcert_numel(call.outs);
    const std::int64_t count = std::min(cached, opcert_numel(call.outs));
    for (std::int64_t i = 0; i < count; ++i) out(call)[i] = std::nearbyint(in(call)[i]);
    return OPCERT_OK;
  };
  Case test = round_into();
  test.before = {round_into(input({2}), output({2}))};
  EXPECT_EQ(label(run(stale, test)), "unwritten_output");
  test = round_into(input({2}), output({2}));
  test.before = {test, round_into()};
  EXPECT_HAS(text(run(stale, test)), "unwritten_output: in earlier call 2");
}

TEST(Streams, AHostKernelMustWait) {
  const auto waiting = [](const opcert_call& call) {
    *out(call) = 0;  // outputs are the kernel's from the start
    auto* stream = static_cast<opcert_host_stream*>(call.stream);
    stream->wait(stream);
    return right_round(call);
  };
  const opcert_backend streams{.flags = OPCERT_HOST_STREAMS};
  Case test = round_into();
  EXPECT_EQ(text(executor_of({right_round, streams}).run(test)), "passed");
  test.stream = StreamMode::delayed;
  EXPECT_EQ(text(executor_of({waiting, streams}).run(test)), "passed");
  EXPECT_EQ(label(executor_of({right_round, streams}).run(test)), "wrong_stream");
  EXPECT_EQ(label(executor_of({answering(OPCERT_OK), streams}).run(test)), "unwritten_output");

  Executor without = executor_of({right_round});
  EXPECT_EQ(text(without.run(test)), "passed");
  EXPECT_EQ(without.checks_not_made(), std::vector<std::string>{"wrong_stream"});
}

TEST(Activity, NamesTheCaseThatIsRunning) {
  Activity now;
  std::vector<std::int64_t> seen;
  const auto kernel = [&](const opcert_call& call) {
    call.pause_clock(&call, 1);
    EXPECT_EQ(now.phase, Activity::Phase::paused);
    call.pause_clock(&call, 0);
    EXPECT_EQ(now.phase, Activity::Phase::backend);
    EXPECT_EQ(now.count, 1);
    EXPECT_TRUE(std::cmp_equal(now.first, call.seed));
    seen.push_back(now.first);
    return right_round(call);
  };
  std::vector<Case> cases(5, round_of());
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  cases[1].inputs[0].dtype = f16;
  cases[3].inputs[0].placement.edge = Edge::start;
  executor_of({kernel, {}, {.dtypes = OPCERT_F32}}, {.watch = [&](auto& it) { now = it; }})
      .run(cases);
  EXPECT_EQ(seen, (std::vector<std::int64_t>{0, 2, 3, 4}));
  EXPECT_EQ(now.phase, Activity::Phase::harness);
}

// Memory of its own: a handle is a vector of bytes.
using Buffer = std::vector<char>;
constexpr opcert_memory buffers{
    .struct_size = sizeof(opcert_memory),
    .allocate = [](void*, std::uint64_t bytes) -> void* {
      return bytes > 1'000'000 ? nullptr : new Buffer(bytes);
    },
    .free = [](void*, void* handle) { delete static_cast<Buffer*>(handle); },
    .write =
        [](void*, void* handle, const void* source, std::uint64_t bytes) {
          std::memcpy(static_cast<Buffer*>(handle)->data(), source, bytes);
          return OPCERT_OK;
        },
    .read =
        [](void*, void* handle, void* target, std::uint64_t bytes) {
          std::memcpy(target, static_cast<Buffer*>(handle)->data(), bytes);
          return OPCERT_OK;
        },
};

opcert_tensor opened(opcert_tensor tensor) {
  EXPECT_EQ(tensor.storage_bytes, static_cast<Buffer*>(tensor.dl.data)->size());
  tensor.dl.data = static_cast<Buffer*>(tensor.dl.data)->data();
  return tensor;
}

TEST(OwnMemory, GetsWholeImages) {
  const auto kernel = [](const opcert_call& call) {
    const opcert_tensor x = opened(first_input(call));
    const opcert_tensor y =
        opened(*call.request_result(&call, 0, x.dl.dtype, x.dl.ndim, x.dl.shape));
    round_tensor(x, y);
    if (call.seed == 1) (&element(y, 5))[1] = 0;
    if (call.seed == 2) call.return_result(&call, 0, &first_input(call));
    if (call.seed == 3) static_cast<Buffer*>(call.scratch(&call, 100))->at(0) = 1;
    return OPCERT_OK;
  };
  Executor executor = executor_of({kernel, {.memory_kind = OPCERT_MEMORY_OWN, .memory = &buffers}});
  std::vector<Case> cases(5, round_of(input({2, 3}).flipped(0).offset(3)));
  cases[4] = round_of(input({300'000}));
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  const std::vector<Outcome> outcomes = executor.run(cases);
  EXPECT_EQ(text(outcomes[0]), "passed");
  EXPECT_EQ(text(outcomes[1]), "stray_write: wrote 4 bytes past the end of the result");
  EXPECT_EQ(label(outcomes[2]), "result_aliases_input");
  EXPECT_EQ(text(outcomes[3]), "passed");
  EXPECT_HAS(text(outcomes[4]), "not_run: the backend has no room");
  EXPECT_EQ(executor.checks_not_made(), (std::vector<std::string>{"stray_read", "wrong_stream"}));
}

TEST(OwnMemory, WrongTransfersAreNeverAFinding) {
  opcert_memory memory = buffers;
  const Fake fake{answering(OPCERT_OK), {.memory_kind = OPCERT_MEMORY_OWN, .memory = &memory}};
  memory.read = [](void*, void* handle, void* target, std::uint64_t bytes) {
    return buffers.read(nullptr, handle, target, bytes / 4 * 4);
  };
  EXPECT_HAS(error_of([&] { executor_of(fake); }), "of 513 bytes written and read back, byte 512");
  // Wrong only at a size that the first check does not try.
  memory.read = [](void*, void* handle, void* target, std::uint64_t bytes) {
    buffers.read(nullptr, handle, target, bytes);
    if (bytes == 768) static_cast<char*>(target)[256] ^= 1;
    return OPCERT_OK;
  };
  EXPECT_HAS(error_of([&] { executor_of(fake).run(round_into()); }), "before any kernel runs");
  Case inplace = round_of(input({2}).data({0.25, 0.75}));
  inplace.call = CallForm::inplace;
  EXPECT_HAS(error_of([&] { executor_of(fake).run(inplace); }), "before any kernel runs");
}

}  // namespace
}  // namespace opcert::test
