// The ops that can be tested: each one's spec, joined with its reference.
#pragma once

#include <opcert/reference/reference.h>
#include <opcert/specs/op_spec.h>

#include <deque>
#include <string_view>

namespace opcert {

struct Op {
  OpSpec spec;
  Reference reference;
};

class Catalogue {
 public:
  // The built-in ops. Throws Error if a spec or a reference lacks its partner.
  static Catalogue builtin();

  // Throws Error if the name is taken. References to earlier ops stay valid.
  void add(Op op);

  const Op* find(std::string_view name) const;
  const Op& at(std::string_view name) const;  // throws Error, with the nearest name
  const std::deque<Op>& ops() const { return ops_; }

 private:
  std::deque<Op> ops_;
};

}  // namespace opcert
