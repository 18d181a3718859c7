// Reads a tensor that a backend describes, trusting nothing in the description.
#pragma once

#include <opcert/harness/device/own_memory.h>
#include <opcert/harness/memory/workspace.h>
#include <opcert/specs/array.h>
#include <opcert/specs/layout.h>

#include <variant>

namespace opcert::detail {

// Each of these gives what was asked for, or words that follow "the result".

std::variant<DType, std::string> checked_dtype(DLDataType type);

// Row-major if `strides` is null. The lowest address in use is 0.
std::variant<Layout, std::string> checked_layout(std::int32_t rank, const std::int64_t* shape,
                                                 const std::int64_t* strides);

// The lowest address that a tensor with that checked layout uses; in a backend's own memory,
// counted from the start of the handle's storage.
std::int64_t lowest_address(const opcert_tensor& tensor, const Layout& layout, DType dtype,
                            bool own);

// The elements in row-major order. `own` is null unless the tensor lies in that memory.
std::variant<Array, std::string> copy_elements(const opcert_tensor& tensor, const Layout& layout,
                                               DType dtype, Runtime& runtime, const OwnMemory* own,
                                               const Workspace::Relay& relay);

}  // namespace opcert::detail
