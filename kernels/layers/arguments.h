// Reading the arguments of a model's layers. All of these throw Refused for a bad one.
#pragma once

#include <opcert/kernels/core/call.h>

#include <optional>
#include <string_view>

namespace opcert::kernels {

void require(bool condition, const char* complaint);

// Throws Unsupported for the dtypes that PyTorch takes on some devices only.
View floating_tensor(const Call& call, int input);
std::optional<View> optional_tensor(const Call& call, int input);

double real_attr(const Call& call, const char* name, double otherwise);
std::string_view text_attr(const Call& call, const char* name, std::string_view otherwise);

// A value of at least `least` for each of `rank` dims; a single one stands for all. None, or an
// empty list, gives `otherwise`.
Dims per_dim_attr(const Call& call, const char* name, int rank, std::int64_t least,
                  const Dims& otherwise);

}  // namespace opcert::kernels
