// Launchers on contiguous f32, each with one fault on a GPU or with none.
#pragma once

#include <opcert/view.h>

#include <cuda_runtime.h>

using In = opcert::View<const float>;
using Out = opcert::View<float>;

void sum_of_unwritten_slots(In x, Out y, cudaStream_t stream);
void mean_without_atomics(In x, Out y, cudaStream_t stream);
void square_by_fast_power(In x, Out y, cudaStream_t stream);
void ceil_through_a_host_pointer(In x, Out y, cudaStream_t stream);
void scatter_in_any_order(In x, opcert::View<const int64_t> index, In source, Out y,
                          cudaStream_t stream);
void neg_on_the_default_stream(In x, Out y);
void abs_that_is_not_waited_for(In x, Out y);
