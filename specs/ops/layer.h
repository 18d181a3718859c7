// What the specs of a model's layers share: attention, convolutions, pools, norms and losses.
#pragma once

#include <opcert/specs/draw.h>
#include <opcert/specs/rules.h>

namespace opcert {

// An op of torch.nn.functional on floating tensors, which returns a new one.
OpSpec layer_spec(const std::string& name, std::string family);

// Throws Error for an input of another dtype: PyTorch may take it, but opcert has no rule for it.
void require_floating(const Case& test);

// Each leaves an inference that is already less valid as it is.
Inference optional_if(bool condition, Inference inference, const char* reason);
Inference unspecified_if(bool condition, Inference inference, const char* reason);

// A floating dtype that no op takes beside the drawn one.
DType mismatched_dtype(const Draw& draw);

// A seed for data that a variant draws itself.
std::uint64_t data_seed(Draw& draw);

}  // namespace opcert
