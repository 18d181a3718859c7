// One test of one call, as plain data. Plans, the fuzzer, case files and tests all make Cases.
#pragma once

#include <opcert/specs/attrs.h>
#include <opcert/specs/data.h>
#include <opcert/specs/layout.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Where a storage lies in device memory.
struct Placement {
  enum class Edge : std::uint8_t {
    none,   // 256-byte aligned, between guard bands
    end,    // followed by an unmapped page, so its base may be only element-aligned
    start,  // after an unmapped page
  };
  Edge edge = Edge::none;
  std::int64_t slack = 0;  // bytes of guard band between the storage and that page

  bool operator==(const Placement&) const = default;
};

// One operand: a view of a storage, a plain number, or an optional tensor that is left out.
struct InputSpec {
  enum class Kind : std::uint8_t { tensor, scalar, absent };
  static constexpr int own_storage = -1;

  Kind kind = Kind::tensor;
  DType dtype = f32;
  Layout layout;
  DataSpec data;  // unused in an `out`, which starts as poison where it overlaps no input
  Scalar scalar;

  // Operands with the same number here are views of one storage, and have one dtype. The first of
  // them places it.
  int storage = own_storage;
  Placement placement;
  std::int64_t storage_size = 0;  // elements, if the storage is to be longer than its views need

  static InputSpec tensor(DType dtype, const Layout& layout, DataSpec data = {});
  static InputSpec number(Scalar value);
  static InputSpec absent();

  bool is_tensor() const { return kind == Kind::tensor; }
  const Dims& shape() const { return layout.shape; }
};

// In the order of opcert_form. `new` is a keyword, hence `fresh`; its name in files is "new".
enum class CallForm : std::uint8_t { fresh, out, inplace };
std::string_view name(CallForm form);
CallForm parse_call_form(std::string_view text);

enum class StreamMode : std::uint8_t {
  plain,
  // After a plain call, once more on a non-blocking stream whose inputs are written late; only that
  // stream is waited for.
  delayed,
};

// Results from an outside source, which check the reference.
struct Claim {
  struct Result {
    Dims shape;
    Array values;
  };
  bool error = false;
  std::vector<Result> results;
};

// Several, as where kernels are used; and a number that few extents are a multiple of.
inline constexpr int usual_threads = 3;

struct Case {
  std::string name;
  std::string op;
  CallForm call = CallForm::fresh;
  Attrs attrs;                    // only those that the caller gives
  std::vector<InputSpec> inputs;  // PyTorch's order, a tensor list flattened
  std::vector<InputSpec> outs;    // of an `out` call
  std::optional<Claim> expect;

  StreamMode stream = StreamMode::plain;
  int repeats = 1;              // the call is made and judged this many times, on rebuilt operands
  int threads = usual_threads;  // that OpenMP gives the call
  std::uint64_t seed = 0;       // handed to the backend, to choose among its configurations
  // Calls made first, in order and in the same process. They have no `before` of their own.
  std::vector<Case> before;

  // Inputs, then outs.
  int operand_count() const { return static_cast<int>(inputs.size() + outs.size()); }
  const InputSpec& operand(int index) const;
  InputSpec& operand(int index);
};

// The dtype by which a case is filtered and reported: that of its first tensor.
DType main_dtype(const Case& test);

// The storages that a Case needs.
struct StorageSpec {
  DType dtype;
  std::int64_t size;  // elements
  Placement placement;
};
struct Storages {
  std::vector<StorageSpec> list;
  std::vector<int> of_operand;  // index into `list`, or -1 for what is no tensor
};
Storages storages(const Case& test);

// Whether two operands have an element in common; and whether they are the very same view.
bool overlap(const InputSpec& a, const InputSpec& b);
bool same_view(const InputSpec& a, const InputSpec& b);
// Whether any two of the first `operands` overlap.
bool any_overlap(const Case& test, int operands);

// The checks that need no OpSpec: layouts, data and storages. Throws Error, naming the operand.
void validate(const Case& test);

// The sequence that ends in one of a case's earlier calls. If that call failed, it is its traits
// that diagnoses and known failures have to be matched with.
Case up_to(const Case& test, int earlier_call);

// The elements of all of a case's operands, which its time and memory go by.
std::int64_t element_count(const Case& test);

}  // namespace opcert
