// scaled_dot_product_attention: a thread takes one query through its keys, with an online softmax.
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/tensor_cores/paths.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// Every tensor has the result's batch dims, except that keys and values may have fewer heads.
struct Attend {
  __device__ double mask_at(std::int64_t offset) const {
    if (!mask.present) return 0;
    const double given = mask.read(offset);
    return mask.dtype != DType::boolean ? given : given != 0 ? 0 : -INFINITY;
  }

  __device__ void operator()(std::int64_t row) const {
    const int last = out.rank - 1;
    const std::int64_t queries = out.shape[last - 1];
    const std::int64_t width = out.shape[last];
    const std::int64_t query_at = query.offset(row, 0, last);
    const std::int64_t keys_at = key.head_offset(out, row / queries);
    const std::int64_t values_at = value.head_offset(out, row / queries);
    const std::int64_t masks_at = mask.present ? mask.offset(row, 0, last) : 0;
    double* const totals = sums + row * width;
    double top = -INFINITY;
    double weights = 0;
    for (std::int64_t j = 0; j < key.shape[last - 1] && (!causal || j <= row % queries); ++j) {
      const double added = mask_at(masks_at + j * mask.strides[last]);
      if (added == -INFINITY) continue;
      double score = 0;
      for (std::int64_t i = 0; i < key.shape[last]; ++i) {
        score += query.read(query_at + i * query.strides[last]) *
                 key.read(keys_at + j * key.strides[last - 1] + i * key.strides[last]);
      }
      score = score * scale + added;
      if (score == -INFINITY) continue;
      const double kept = score > top ? exp(top - score) : 1;
      top = fmax(top, score);
      const double weight = exp(score - top);
      weights = weights * kept + weight;
      for (std::int64_t c = 0; c < width; ++c) {
        const std::int64_t at = values_at + j * value.strides[last - 1] + c * value.strides[last];
        totals[c] = totals[c] * kept + weight * value.read(at);
      }
    }
    const std::int64_t out_at = out.offset(row, 0, last);
    for (std::int64_t c = 0; c < width; ++c) {
      out.write(out_at + c * out.strides[last], weights == 0 ? 0 : totals[c] / weights);
    }
  }

  Strided query;
  Strided key;
  Strided value;
  Strided mask;
  Strided out;
  double* sums;
  double scale;
  bool causal;
};

// The dims before a tensor's matrices; with grouped heads, as if it had the query's.
Dims batch_of(const View& tensor, const View& query, bool grouped) {
  Dims batch(std::span(tensor.shape.data(), tensor.rank() - 2));
  if (!grouped) return batch;
  require(!batch.empty() && query.rank() > 2, "grouped heads need a dim of heads");
  const std::int64_t heads = query.shape[query.rank() - 3];
  require(batch.back() == heads || (batch.back() > 0 && heads % batch.back() == 0),
          "the heads of key and value must divide those of query");
  batch.back() = heads;
  return batch;
}

Dims with_matrix(Dims batch, std::int64_t rows, std::int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

void attention(const Call& call) {
  const View query = floating_tensor(call, 0);
  const View key = call.tensor(1);
  const View value = call.tensor(2);
  std::optional<View> mask = optional_tensor(call, 3);
  require(key.dtype == query.dtype && value.dtype == query.dtype, "the inputs differ in dtype");
  require(std::min({query.rank(), key.rank(), value.rank()}) >= 2, "the inputs must be matrices");
  const auto rows_of = [](const View& tensor) { return tensor.shape[tensor.rank() - 2]; };
  require(key.shape.back() == query.shape.back(), "query and key differ in size");
  require(rows_of(key) == rows_of(value), "there must be a value for each key");
  if (real_attr(call, "dropout_p", 0) != 0) throw Unsupported("there is no kernel for dropout");

  const bool grouped = call.integer("enable_gqa", 0) != 0;
  Dims batch = broadcast_shapes(batch_of(query, query, grouped), batch_of(key, query, grouped));
  if (mask) {
    require(mask->dtype == boolean || mask->dtype == f32 || mask->dtype == query.dtype,
            "attn_mask must be bool, f32 or of the query's dtype");
    mask = mask->expanded(with_matrix(batch, rows_of(query), rows_of(key)));
  }
  batch = broadcast_shapes(batch, batch_of(value, query, grouped));
  const auto spread = [&](const View& tensor, bool keeps_heads) {
    Dims own = batch;
    if (keeps_heads) own.back() = tensor.shape[tensor.rank() - 3];
    return tensor.expanded(with_matrix(own, rows_of(tensor), tensor.shape.back()));
  };
  const View out = call.result(query.dtype, with_matrix(batch, rows_of(query), value.shape.back()));
  if (out.numel() == 0) return;
  const double scale =
      real_attr(call, "scale", 1 / std::sqrt(static_cast<double>(key.shape.back())));
  if (mask) mask = spread(*mask, false);
  const Attention task{spread(query, false),
                       spread(key, grouped),
                       spread(value, grouped),
                       mask,
                       out,
                       scale,
                       call.integer("is_causal", 0) != 0};
  if constexpr (on_gpu) {
    if (attend_on_tensor_cores(call, task)) return;
  }
  for_each_index(call, out.numel() / out.shape.back(),
                 Attend{Strided::of(task.query), Strided::of(task.key), Strided::of(task.value),
                        Strided::of(mask), Strided::of(out),
                        zeroed_scratch<double>(call, out.numel()), scale, task.causal});
}

}  // namespace

Family attention_family() {
  return {
      {{"scaled_dot_product_attention", attention}}, {}, {attention_path, masked_attention_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
