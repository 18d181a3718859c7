// Attention in 16 bits, by the method of FlashAttention-2 (Dao, 2023): a block keeps some queries
// in shared memory and takes them through the keys a tile at a time, with an online softmax.
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/tensor_cores/paths.h>
#include <opcert/kernels/tensor_cores/staging.h>
#include <opcert/kernels/tensor_cores/tile.h>

#include <numbers>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

using namespace mma;

constexpr int threads = 4 * warp_lanes;
[[maybe_unused]] constexpr float log2_e = std::numbers::log2e_v<float>;
// A row's sums are rescaled only when a weight would pass 2 to this power.
[[maybe_unused]] constexpr float headroom = 6;

struct Arguments {
  Strided query;
  Strided key;
  Strided value;
  Strided mask;
  Strided out;
  float scale;  // in powers of two
  bool causal;
  int matrices;
  int query_blocks;  // of a matrix
  int section;       // so many matrices are worked on at once
};

// Rows of one head of a tensor.
template <class T>
struct Rows {
  __device__ Rows(const Strided& tensor, const Strided& out, int matrix)
      : data(reinterpret_cast<T*>(tensor.data) + tensor.head_offset(out, matrix)),
        stride(static_cast<int>(tensor.strides[tensor.rank - 2])),
        count(static_cast<int>(tensor.shape[tensor.rank - 2])),
        length(static_cast<int>(tensor.shape[tensor.rank - 1])) {}

  // Starts to copy `rows` of them from `first` on. What the tensor lacks becomes zero.
  template <int rows, int width>
  __device__ __forceinline__ void fetch(Tile<width> tile, int first) const {
    constexpr int at_once = threads / tile.row_vectors;
    const int row = static_cast<int>(threadIdx.x) / tile.row_vectors;
    const int vector = static_cast<int>(threadIdx.x) % tile.row_vectors;
    const int left = vector * vector_lanes < length ? count - first - row : 0;
    const T* source = data + std::int64_t{first + row} * stride + vector * vector_lanes;
    OPCERT_UNROLL
    for (int i = 0; i < rows; i += at_once, source += std::int64_t{at_once} * stride) {
      start_copy(tile.below(i / 8 * 8).start + tile.offset(row + i % 8, vector), source, i < left);
    }
  }

  T* data;
  int stride;
  int count;
  int length;
};

// Queries, keys and values have up to `width` elements. Only a `masked` kernel reads a mask, or
// takes a scale that is not positive.
template <class Element, int tile_width, bool has_mask>
struct Shape {
  using T = Element;
  static constexpr int width = tile_width;
  static constexpr bool masked = has_mask;
  // As much as registers hold.
  static constexpr int down = width <= 128 && !masked ? 2 : 1;
  static constexpr int keys = width <= 128 ? 64 : 32;
  static constexpr int warp_queries = 16 * down;
  static constexpr int queries = threads / warp_lanes * warp_queries;
  // The next keys and values arrive while these are used.
  static constexpr int shared_bytes = (queries + 4 * keys) * Tile<width>::row_bytes;
};

// A warp's queries. A lane has a part of 2 * down of their rows, which it shares with three others.
template <class S>
class OnlineSoftmax {
 public:
  using T = typename S::T;
  using Scores = SumBlock<S::down, S::keys / 8>;

  __device__ OnlineSoftmax() {
    OPCERT_UNROLL
    for (float& top : tops_.items) top = -INFINITY;
  }

  // The weights are 2^(scale * score), with a positive scale.
  __device__ __forceinline__ void add(Scores& scores, float scale, Tile<S::width> values) {
    raise_tops(scores, scale);
    OPCERT_UNROLL
    for (int row = 0; row < rows; ++row) {
      const float top = tops_[row] == -INFINITY ? 0 : tops_[row];
      for_row(scores, row, [&](float& score) {
        score = power_of_two(score * scale - top);
        totals_[row] += score;
      });
    }
    OPCERT_UNROLL
    for (int step = 0; step < S::keys / 16; ++step) {
      Fixed<Fragment, S::down> weights;
      OPCERT_UNROLL
      for (int i = 0; i < 4 * S::down; ++i) {
        const Sums& four = scores[i / 4][2 * step + i % 4 / 2];
        weights[i / 4][i % 4] = pair_of<T>(four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
      OPCERT_UNROLL
      for (int pair = 0; pair < S::width / 16; ++pair) {
        multiply_add<T>(sums_, pair, weights, values.columns_as_right(step, pair));
      }
    }
  }

  // A query without keys gives zeros.
  __device__ __forceinline__ const auto& finish() {
    OPCERT_UNROLL
    for (int row = 0; row < rows; ++row) {
      float total = totals_[row];
      total += __shfl_xor_sync(~0U, total, 1);
      total += __shfl_xor_sync(~0U, total, 2);
      const float factor = total == 0 ? 0 : 1 / total;
      for_row(sums_, row, [&](float& sum) { sum *= factor; });
    }
    return sums_;
  }

 private:
  static constexpr int rows = 2 * S::down;

  template <int across, class Visit>
  __device__ __forceinline__ static void for_row(SumBlock<S::down, across>& block, int row,
                                                 Visit visit) {
    OPCERT_UNROLL
    for (int i = 0; i < 2 * across; ++i) visit(block[row / 2][i / 2][row % 2 * 2 + i % 2]);
  }

  __device__ __forceinline__ void raise_tops(Scores& scores, float scale) {
    Fixed<float, rows> largest;
    bool rises = false;
    OPCERT_UNROLL
    for (int row = 0; row < rows; ++row) {
      largest[row] = -INFINITY;
      for_row(scores, row, [&](float score) { largest[row] = fmaxf(largest[row], score); });
      largest[row] *= scale;
      rises |= largest[row] > tops_[row] + headroom;
    }
    if (!__any_sync(~0U, rises)) return;
    OPCERT_UNROLL
    for (int row = 0; row < rows; ++row) {
      float top = fmaxf(tops_[row], largest[row]);
      top = fmaxf(top, __shfl_xor_sync(~0U, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0U, top, 2));
      const float kept = top == tops_[row] ? 1 : power_of_two(tops_[row] - top);
      tops_[row] = top;
      totals_[row] *= kept;
      for_row(sums_, row, [&](float& sum) { sum *= kept; });
    }
  }

  Fixed<float, rows> tops_;      // the exponent that has a weight of 1
  Fixed<float, rows> totals_{};  // of this lane's weights
  SumBlock<S::down, S::width / 8> sums_{};
};

// Calls visit(score, query, key) for a lane's scores, given the first query and key of its warp's.
template <int down, int across, class Visit>
__device__ __forceinline__ void for_scores(SumBlock<down, across>& scores, int query, int key,
                                           Visit visit) {
  OPCERT_UNROLL
  for (int i = 0; i < down * across * 4; ++i) {
    const int tile_row = i / 4 / across;
    const int tile_column = i / 4 % across;
    visit(scores[tile_row][tile_column][i % 4], query + lane() / 4 + 16 * tile_row + i % 4 / 2 * 8,
          key + lane() % 4 * 2 + 8 * tile_column + i % 2);
  }
}

// Scales the scores, and adds a mask whose elements are of type M.
template <class M, class Scores>
__device__ __forceinline__ void add_mask(Scores& scores, const Arguments& args,
                                         std::int64_t matrix_offset, int first_query,
                                         int first_key) {
  const int last = args.mask.rank - 1;
  const M* const mask = reinterpret_cast<const M*>(args.mask.data) + matrix_offset;
  const auto bounded = [&](int index, int dim) {
    return min(index, static_cast<int>(args.mask.shape[dim]) - 1) *
           static_cast<int>(args.mask.strides[dim]);
  };
  for_scores(scores, first_query, first_key, [&](float& score, int query, int key) {
    const M given = mask[bounded(query, last - 1) + bounded(key, last)];
    if constexpr (std::is_same_v<M, Bool>) {
      score = given.byte != 0 ? score * args.scale : -INFINITY;
    } else {
      score = score * args.scale + static_cast<float>(given) * log2_e;
    }
  });
}

template <class S>
__global__ void __launch_bounds__(threads, 2) attend(__grid_constant__ InPlace<Arguments> args) {
#if OPCERT_HAS_MMA
  using T = typename S::T;
  // Within a section the last queries go first, since under a causal mask they take longest. A
  // short section goes first for the same reason.
  const int from_end = static_cast<int>(gridDim.x - 1 - blockIdx.x);
  const int before = from_end / (args.section * args.query_blocks) * args.section;
  const int in_section = min(args.section, args.matrices - before);
  const int place = from_end - before * args.query_blocks;
  const int matrix = before + place % in_section;
  const int top = place / in_section * S::queries;
  const int first_query = top + warp() * S::warp_queries;

  char* const memory = dynamic_shared<char>();
  const Tile<S::width> queries{shared_address(memory)};
  const Rows<T> key_rows(args.key, args.out, matrix);
  const Rows<T> value_rows(args.value, args.out, matrix);
  const auto keys_from = [&](int key) { return queries.below(S::queries + (key & S::keys) * 2); };
  const auto fetch_keys = [&](int key) {
    key_rows.template fetch<S::keys>(keys_from(key), key);
    value_rows.template fetch<S::keys>(keys_from(key).below(S::keys), key);
    group_copies();
  };
  Rows<T>(args.query, args.out, matrix).template fetch<S::queries>(queries, top);
  fetch_keys(0);

  const std::int64_t mask_offset =
      S::masked && args.mask.present ? args.mask.head_offset(args.out, matrix) : 0;
  const int end = args.causal ? min(key_rows.count, top + S::queries) : key_rows.count;
  OnlineSoftmax<S> softmax;
  for (int key = 0; key < end; key += S::keys) {
    wait_for_copies<0>();
    if (key + S::keys < end) fetch_keys(key + S::keys);
    if (args.causal && key >= first_query + S::warp_queries) continue;

    typename OnlineSoftmax<S>::Scores scores{};
    multiply_rows<T>(scores, queries.below(warp() * S::warp_queries), keys_from(key));
    if constexpr (S::masked) {
      if (!args.mask.present) {
        for_scores(scores, 0, 0, [&](float& score, int, int) { score *= args.scale; });
      } else if (args.mask.dtype == DType::boolean) {
        add_mask<Bool>(scores, args, mask_offset, first_query, key);
      } else {
        add_mask<T>(scores, args, mask_offset, first_query, key);
      }
    }
    if (key + S::keys > (args.causal ? min(end, first_query + 1) : end)) {
      for_scores(scores, first_query, key, [&](float& score, int query, int at) {
        if (at >= (args.causal ? min(end, query + 1) : end)) score = -INFINITY;
      });
    }
    softmax.add(scores, S::masked ? 1 : args.scale, keys_from(key).below(S::keys));
  }

  // The results take the place of the warp's queries, and leave from there as vectors.
  __syncwarp();
  store_sums<T, S::width>(softmax.finish(), memory, first_query - top, 0);
  __syncwarp();
  const Rows<T> out(args.out, args.out, matrix);
  for (int i = lane(); i < S::warp_queries * queries.row_vectors; i += warp_lanes) {
    const int query = first_query + i / queries.row_vectors;
    const int vector = i % queries.row_vectors;
    if (query >= out.count || vector * vector_lanes >= out.length) continue;
    reinterpret_cast<Bits128*>(out.data + query * out.stride)[vector] =
        *reinterpret_cast<const Bits128*>(memory + queries.offset(query - top, vector));
  }
#endif
}

struct Variant {
  template <class S>
  static Variant of() {
    return {attend<S>, S::queries, S::shared_bytes};
  }

  void (*kernel)(InPlace<Arguments>);
  int queries;
  int shared_bytes;
};

template <class T, bool masked>
Variant variant_for(std::int64_t width) {
  if (width <= 64) return Variant::of<Shape<T, 64, masked>>();
  return width <= 128 ? Variant::of<Shape<T, 128, masked>>() : Variant::of<Shape<T, 256, masked>>();
}

template <class T>
Variant variant_for(std::int64_t width, bool masked) {
  return masked ? variant_for<T, true>(width) : variant_for<T, false>(width);
}

Dims with_vectors(const View& view) {
  return in_whole_vectors(view.shape, view.rank() - 1, view.dtype);
}

// As many matrices as have their keys and values in half of the L2 cache.
std::int64_t section_of(const Attention& attention) {
  int device = 0;
  int cache = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&cache, cudaDevAttrL2CacheSize, device));
  const std::int64_t keys = attention.key.shape[attention.key.rank() - 2];
  const std::int64_t bytes = 2 * keys * (attention.key.shape.back() + attention.out.shape.back());
  return std::max<std::int64_t>(cache / 2 / bytes, 1);
}

}  // namespace

bool attend_on_tensor_cores(const Call& call, const Attention& attention) {
  const auto& [query, key, value, mask, out, scale, causal] = attention;
  const std::int64_t width = std::max(key.shape.back(), value.shape.back());
  if (size_of(out.dtype) != 2 || width > 256 || !(std::abs(scale) < 0x1p64)) return false;
  for (const View* view : {&query, &key, &value, &out}) {
    if (!can_stage(*view, with_vectors(*view))) return false;
  }
  if (mask && (mask->dtype == f32 || !can_stage(*mask, Dims::filled(mask->rank(), 1))))
    return false;
  const bool masked = mask || scale < 0x1p-64;
  const Variant variant = out.dtype == f16 ? variant_for<__half>(width, masked)
                                           : variant_for<__nv_bfloat16>(width, masked);
  if (!can_run(variant.kernel, variant.shared_bytes)) return false;

  call.note_path(masked ? masked_attention_path : attention_path);
  const int last = out.rank() - 1;
  const bool direct = has_vectors_along(out, last);
  const View result = direct ? out : scratch_tensor(call, out.dtype, with_vectors(out));
  const std::int64_t matrices = out.shape.product(0, last - 1);
  const std::int64_t query_blocks = ceil_div(out.shape[last - 1], variant.queries);
  const Arguments args{Strided::of(with_vector_rows(call, query)),
                       Strided::of(with_vector_rows(call, key)),
                       Strided::of(with_vector_rows(call, value)),
                       Strided::of(mask),
                       Strided::of(result),
                       static_cast<float>(scale * std::numbers::log2e),
                       causal,
                       static_cast<int>(matrices),
                       static_cast<int>(query_blocks),
                       static_cast<int>(std::min(section_of(attention), matrices))};
  enqueue(call, variant.kernel, grid_of(matrices * query_blocks, threads, variant.shared_bytes),
          args);
  if (!direct) copy_view(call, out, corner(result, out.shape));
  return true;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
