// What an op is: its signature, which calls are valid, what they return, and how to draw one.
#pragma once

#include <opcert/specs/case.h>
#include <opcert/specs/domain.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace opcert {

class Draw;
struct Signature;

enum class ParamType : std::uint8_t {
  // In Case::inputs:
  tensor,
  tensor_list,
  tensor_or_scalar,
  // In Case::attrs:
  flag,
  integer,
  number,
  text,
  dtype,
  dim,       // one axis of the first input
  dims,      // one or a list of them
  integers,  // one or a list
  shape,     // the last extents of the first input
};

// What the values of an input mean, which decides how they are drawn and shrunk.
enum class Role : std::uint8_t {
  value,  // takes part in promotion; gets every kind of data
  mask,
  index,  // stays in [0, index_limit)
};

// For an op that accumulates: the data on which one dropped element of a long row shows.
enum class RevealingData : std::uint8_t {
  exact,     // small integers that nearly cancel
  cofactor,  // small integers whose products with an exact row nearly cancel
  factors,   // whose product stays in range
  peak,      // a row's largest value at an end or at a block's edge
  pit,       // its smallest
  peaks,     // a few values there that outweigh all others
  one_true,
  one_false,
};

struct Param {
  std::string name;  // PyTorch's keyword
  ParamType type = ParamType::tensor;
  std::optional<Attr> fallback;  // an attribute's default; without one it is required
  bool optional = false;         // None is taken: an absent tensor, or an attribute without value
  bool keyword_only = false;
  std::vector<std::string> choices;  // of a text attribute

  Role role = Role::value;
  std::function<std::int64_t(const Case&)> index_limit;
  double low = -8;  // the range of everyday values
  double high = 8;
  std::vector<double> points;  // thresholds, poles and overflow edges, to be tried with neighbours
  RevealingData revealing = RevealingData::exact;
  int row_axis = 0;  // if negative: the dim, from the back, that this input's rows run along

  bool is_input() const { return type <= ParamType::tensor_or_scalar; }
};

struct ResultSpec {
  DType dtype = f32;  // as a `new` call returns it
  Dims shape;
  int updates = -1;  // the input that this result overwrites in every call form, if any
};

enum class Validity : std::uint8_t {
  valid,
  invalid,      // the backend must refuse
  optional,     // it may refuse, or else give the reference's result
  unspecified,  // it may refuse or give any values, but must stay inside its outputs
};

struct Inference {
  Validity validity = Validity::valid;
  std::vector<ResultSpec> results;  // empty if invalid
  std::string reason;               // if not valid

  static Inference of(DType dtype, const Dims& shape) { return {.results = {{dtype, shape}}}; }
  static Inference invalid(std::string why) { return {Validity::invalid, {}, std::move(why)}; }
};

// Which dtypes `out`, or the target of an in-place call, may have.
enum class OutDType : std::uint8_t { same, castable, any };

// What it means if `out` is the very same view as an input. Any other overlap is unspecified.
enum class OutAliasing : std::uint8_t {
  unspecified,
  valid,
  invalid,  // and so is any overlap of dense views
};

// One way to draw a call. Plans pair every variant with every other feature.
struct Variant {
  std::string name;
  std::function<void(Draw&)> draw;
};

struct OpSpec {
  std::string name;
  std::string family;
  std::string torch_path;     // "torch.fft.fftshift"; for an op without a `new` form, the method
  std::vector<Param> params;  // in PyTorch's order

  DTypeSet dtypes;          // drawn for the first input
  DTypeSet refused_dtypes;  // a call with one of these is invalid; the rest are not drawn
  std::vector<CallForm> forms{CallForm::fresh};
  OutDType out_dtype = OutDType::same;
  OutAliasing out_aliasing = OutAliasing::unspecified;
  std::vector<DType> further_results;  // after the first: an invalid call needs outs for them too
  Domain domain;                       // of a custom op whose kernels all have one

  // The op's own rule, given attributes with defaults filled in. Call `infer` below instead, which
  // adds the rules that all ops share.
  std::function<Inference(const Case&, const Attrs&)> rule;

  // Of an op with named dims; see attach() in signature/signature.h.
  std::shared_ptr<const Signature> signature;
  // Throws Error for values on which the op is not defined, such as offsets that fall.
  std::function<void(const Case&)> check_contents;

  // The plan chooses a shape of a rank in this range, and a variant turns it into operands.
  int least_rank = 0;
  int most_rank = max_rank;
  bool has_axis = false;     // it works along Draw::axis()
  bool promotes = false;     // its inputs may differ in dtype
  bool accumulates = false;  // it sums along the axis, and needs exact data, spikes and large means
  bool orders = false;       // it compares the values along the axis with each other
  bool elementwise = false;  // its kernels mostly share one loop with those of other ops
  std::vector<Variant> variants;
  std::vector<Variant> invalid_variants;  // one per way to be invalid; dtypes need none

  // Whether an input of the call must be broadcast to another shape. Empty if none ever is.
  std::function<bool(const Case&)> broadcasts;

  // The unit whose halves are this call's ties, where that depends on attributes.
  std::function<double(const Attrs&)> tie_unit;

  // Of an op that arithmetic limits: the multiplications and additions that a valid call needs,
  // given its first result and its attributes with defaults filled in.
  std::function<double(const Case&, const Dims& result, const Attrs&)> operations;

  bool has(CallForm form) const;
  const Param* find_param(std::string_view param) const;
};

// The case's attributes with defaults filled in, in the order of the parameters.
Attrs resolve_attrs(const OpSpec& op, const Case& test);

// The parameter that an input belongs to; and an operand's name in messages: "input", "other",
// "tensors[2]", "out".
const Param& param_of(const OpSpec& op, const Case& test, int input);
std::string operand_name(const OpSpec& op, const Case& test, int operand);
std::vector<std::string> operand_names(const OpSpec& op, const Case& test);

// Throws Error if the case is no call of this op at all: a form that the op lacks, a wrong number
// of operands, an unknown or ill-typed attribute, an `out` of the wrong shape. An invalid call is
// well-formed. Takes a case that passed validate().
Inference infer(const OpSpec& op, const Case& test);

// The operand that holds a result after the call, or -1 if the call returns it.
int result_operand(const Case& test, const Inference& inference, int result);

// Throws Error if an index lies outside its limit, or OpSpec::check_contents does: what such a call
// does is not defined.
void validate_indices(const OpSpec& op, const Case& test);

// The specs of every built-in op.
std::vector<OpSpec> builtin_specs();

}  // namespace opcert
