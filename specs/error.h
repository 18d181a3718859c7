// The exception for input that opcert cannot use, and help in wording it.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Bad input or a set-up that cannot work; never a fault of the kernel under test. The message names
// the cause and is fit to show to a user. The command line turns it into exit status 2.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `unknown op "rond"; did you mean "round"?`, or the known names if none is near and they are few.
std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& known);

// The machine has no GPU or no driver, or opcert was built without CUDA: the only reasons to skip a
// test that needs one. A GPU that is there and does not work gives a plain Error.
class NoDevice : public Error {
 public:
  using Error::Error;
};

}  // namespace opcert
