#include <opcert/harness/python/api.h>

#include <opcert/harness/execution/backend_caller.h>
#include <opcert/harness/python/check.h>
#include <opcert/harness/python/declaration.h>
#include <opcert/harness/python/fused.h>
#include <opcert/harness/python/hosted.h>
#include <opcert/harness/python/messages.h>
#include <opcert/harness/workers/worker_process.h>
#include <opcert/specs/error.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/files/json_tree.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <sstream>

namespace {

using namespace opcert;  // NOLINT(google-build-using-namespace): this file is all extern "C"
using detail::BackendCaller;

const char* kept(std::string text) {
  thread_local std::string last;
  last = std::move(text);
  return last.c_str();
}

const char* json_or_error(const std::function<std::string()>& answer) {
  try {
    return kept(answer());
  } catch (const std::exception& error) {
    return kept("{\"error\":" + json_string(error.what()) + "}");
  }
}

std::vector<std::string> lines_of(const char* text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace

const char* opcert_py_ops() { return kept(python::describe_ops(builtin_specs())); }

const char* opcert_py_unknown_name(const char* what, const char* given, const char* known) {
  return kept(unknown_name(what, given, lines_of(known)));
}

const char* opcert_py_dims(const char* signature) {
  return json_or_error([&] { return python::describe_dims(signature); });
}

const char* opcert_py_draw(const char* signature, std::int32_t dtype, const opcert_domain* domain,
                           std::uint64_t seed, std::int32_t has_other_extents) {
  return json_or_error([&] {
    return python::describe_call({"op", {static_cast<DType>(dtype)}, signature},
                                 domain != nullptr ? from_c(*domain) : Domain{}, seed,
                                 has_other_extents != 0);
  });
}

const char* opcert_py_refute(const char* json, const opcert_py_array* results, std::int32_t count) {
  static const Catalogue catalogue = Catalogue::builtin();
  try {
    const Case test = parse_cases(json, "call").at(0);
    const OpSpec& op = catalogue.at(test.op).spec;
    const Inference inference = infer(op, test);
    if (inference.validity == Validity::invalid) return kept(inference.reason);
    // A recording keeps no values, so where those make the shape, only its rank can agree.
    Case of_zeros = test;
    for (InputSpec& input : of_zeros.inputs) input.data = DataSpec::of(DataKind::zeros);
    const bool by_values = !std::ranges::equal(infer(op, of_zeros).results, inference.results, {},
                                               &ResultSpec::shape, &ResultSpec::shape);
    const auto has_shape = [&](const ResultSpec& spec, const opcert_py_array& array) {
      const Dims shape = python::shape_of(array);
      return by_values ? spec.shape.size() == shape.size() : spec.shape == shape;
    };
    std::vector<ResultSpec> returned = inference.results;
    std::erase_if(returned, [](const ResultSpec& spec) { return spec.updates >= 0; });
    const bool agrees = std::ranges::equal(returned, std::span(results, count), has_shape);
    return agrees ? "" : "it means something else in the catalogue";
  } catch (const std::exception& error) {
    return kept(error.what());
  }
}

const char* opcert_py_check(const opcert_py_backend* backend, const opcert_py_request* request) {
  try {
    return kept(python::check(backend, *request));
  } catch (const std::exception& error) {
    return kept("{\"error\":" + json_string(error.what()) + "}");
  }
}

std::int32_t opcert_py_worker(std::int32_t (*fork_child)(), const opcert_py_backend* (*load)()) {
  try {
    Catalogue catalogue = Catalogue::builtin();
    if (!workers::supervise(fork_child)) return 0;
    workers::serve([&](const std::string& /*backend*/) {
      const opcert_py_backend* table = load();
      workers::LoadedBackend loaded = python::hosted(table, std::move(catalogue));
      loaded.new_files = [table] { return lines_of(table->new_files()); };
      return loaded;
    });
  } catch (const Error& error) {
    std::fprintf(stderr, "opcert: %s\n", error.what());
    return 2;
  }
}

void opcert_py_return(const opcert_call* call, std::int32_t index, const std::int64_t* view) {
  const auto dtype = static_cast<DType>(view[2]);
  const auto rank = static_cast<std::int32_t>(view[4]);
  std::array<std::int64_t, std::size_t{2} * max_rank> sizes{};
  if (rank <= max_rank) std::copy_n(view + 5, 2 * rank, sizes.begin());
  opcert_tensor result{.storage_bytes = static_cast<std::uint64_t>(view[1])};
  result.dl.data = reinterpret_cast<void*>(view[0]);
  result.dl.ndim = rank;
  result.dl.dtype = to_dlpack(dtype);
  result.dl.shape = sizes.data();
  result.dl.strides = sizes.data() + std::min(rank, max_rank);
  result.dl.byte_offset = view[3] * size_of(dtype);

  Array poison(dtype, 1);
  opcert_py_poison(poison.data(), poison.size_bytes(),
                   opcert_py_poison_word(call, static_cast<int>(dtype)));
  BackendCaller::of(*call).adopt_result(index, result, poison);
}

void opcert_py_reject(const opcert_call* call, const char* kind, const char* message) {
  BackendCaller::of(*call).reject(parse_kind(kind), message);
}

void opcert_py_message(const opcert_call* call, const char* message) {
  call->set_message(call, message);
}

// On small tensors, running out of memory says more of the kernel than of the machine.
void opcert_py_no_room(const opcert_call* call, const char* message) {
  constexpr double large_bytes = 1 << 28;
  detail::CallRecord& record = BackendCaller::of(*call).record();
  double bytes = record.prepared->device_bytes;
  for (const ResultSpec& result : record.prepared->inference.results) {
    bytes += static_cast<double>(result.shape.product()) * size_of(result.dtype);
  }
  if (bytes > large_bytes) record.no_room = message;
}

void opcert_py_note(const opcert_call* call, std::int32_t kind, const char* text) {
  add_note(BackendCaller::of(*call).record().notes, {static_cast<NoteKind>(kind), text});
}

void opcert_py_pause(const opcert_call* call, std::int32_t paused) {
  call->pause_clock(call, paused);
}

std::int32_t opcert_py_result_dtype(const opcert_call* call, std::int32_t index) {
  const auto& results = BackendCaller::of(*call).record().prepared->inference.results;
  return index < std::ssize(results) ? static_cast<std::int32_t>(results[index].dtype) : -1;
}

// NaN in every floating type, and not the NaN that any arithmetic makes; else far from zero.
std::int32_t opcert_py_poison_word(const opcert_call* call, std::int32_t dtype) {
  // A 16-bit NaN has so few payloads that a computed one can be any, but it is never signalling.
  const auto type = static_cast<DType>(dtype);
  if (type == f16) return 0xFD55;
  if (type == bf16) return 0xFF95;
  if (is_inexact(type) && !is_minifloat(type)) return 0xFFD5;
  // A wrong integer or byte may equal it, which the executor tells by calling again with other
  // poison.
  const detail::PreparedCase& prepared = *BackendCaller::of(*call).record().prepared;
  return 0xA5A5 - 0x0707 * static_cast<std::int32_t>(prepared.poison_seed - prepared.test->seed);
}

void opcert_py_poison(void* memory, std::int64_t bytes, std::int32_t word) {
  auto* start = static_cast<std::byte*>(memory);
  std::int64_t done = std::min<std::int64_t>(bytes, 2);
  std::memcpy(start, &word, done);
  for (; done < bytes; done *= 2) std::memcpy(start + done, start, std::min(done, bytes - done));
}

std::int64_t opcert_py_changed(const void* memory, std::int64_t bytes, std::int32_t word) {
  const auto* start = static_cast<const std::uint8_t*>(memory);
  if (bytes >= 2 && std::memcmp(start, &word, 2) == 0 &&
      std::memcmp(start, start + 2, bytes - 2) == 0) {
    return 0;
  }
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < bytes; ++i) count += start[i] != (word >> i % 2 * 8 & 0xFF) ? 1 : 0;
  return count;
}
