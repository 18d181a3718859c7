#include <opcert/kernels/layers/arguments.h>

#include <algorithm>
#include <string>

namespace opcert::kernels {

void require(bool condition, const char* complaint) {
  if (!condition) throw Refused(complaint);
}

View floating_tensor(const Call& call, int input) {
  const View view = call.tensor(input);
  if (floating_dtypes.contains(view.dtype)) return view;
  const std::string complaint = "there is no kernel for " + std::string(name(view.dtype));
  if (is_inexact(view.dtype)) throw Unsupported(complaint);
  throw Refused(complaint);
}

std::optional<View> optional_tensor(const Call& call, int input) {
  if (input >= call.input_count() || call.input(input).kind == OPCERT_VALUE_NONE) return {};
  return call.tensor(input);
}

double real_attr(const Call& call, const char* name, double otherwise) {
  const opcert_value& value = call.attr(name);
  if (value.kind == OPCERT_VALUE_NONE) return otherwise;
  return value.kind == OPCERT_VALUE_REAL ? value.real : static_cast<double>(call.integer(name, 0));
}

std::string_view text_attr(const Call& call, const char* name, std::string_view otherwise) {
  const opcert_value& value = call.attr(name);
  return value.kind == OPCERT_VALUE_TEXT ? value.text : otherwise;
}

Dims per_dim_attr(const Call& call, const char* name, int rank, std::int64_t least,
                  const Dims& otherwise) {
  const auto given = call.integers(name);
  if (!given || given->empty()) {
    if (otherwise.empty()) throw Refused(std::string(name) + " is missing");
    return otherwise;
  }
  if (given->size() != 1 && std::ssize(*given) != rank) {
    throw Refused(std::string(name) + " must have " + std::to_string(rank) + " values, or one");
  }
  if (std::ranges::min(*given) < least) {
    throw Refused(std::string(name) + " must be at least " + std::to_string(least));
  }
  return given->size() == 1 ? Dims::filled(rank, given->front()) : Dims(*given);
}

}  // namespace opcert::kernels
