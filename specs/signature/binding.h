// The extents that one call gives to the dims of a signature.
#pragma once

#include <opcert/specs/signature/signature.h>

#include <optional>
#include <string>

namespace opcert {

struct Binding {
  Dims batch;  // "..."
  Extents extents;

  bool operator==(const Binding&) const = default;
};

// Without broadcasting. Nothing if an extent is negative or has no value.
std::optional<Dims> shape_at(const Shape& shape, const Binding& binding);

// Why the signature has no call with these extents; nothing if it has one.
std::optional<std::string> objection(const Signature& signature, const Binding& binding);

// Whether there is a tensor of the operand's shape, that can hold its contents.
bool is_feasible(const Operand& operand, const Binding& binding);

// The extents of a call. Nothing if it does not fit the signature; `why` then gets the reason. A
// dim that only an absent input has takes its least extent.
std::optional<Binding> binding_of(const OpSpec& op, const Case& test, std::string* why = nullptr);
std::optional<Binding> binding_of(const Signature& signature, std::span<const InputSpec> inputs,
                                  const Attrs& attrs, std::string* why = nullptr);

// The elements of the largest operand, and the multiplications of the call.
double largest_operand(const Signature& signature, const Binding& binding);
double work_at(const Signature& signature, const Binding& binding);

}  // namespace opcert
