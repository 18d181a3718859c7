// nonzero and masked_scatter, which number the elements that are not zero. One pass marks those
// with a bit each and counts them tile by tile; the last one reads only the marks.
#include <opcert/kernels/core/prefix.h>
#include <opcert/kernels/core/row_major.h>
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/movement/copy.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* marks_path = "mask.marks";

// A block takes a tile, and has a thread for each word of its marks. A warp goes through its words
// in turn, with a lane for each bit.
constexpr int word_bits = 32;
constexpr int together = 8;  // loads under way in a thread

struct Marks {
  // Of this lane's element in the first word of its warp.
  __device__ static std::int64_t first() { return (thread_index() - lane()) * word_bits + lane(); }
  __device__ static int lane() { return static_cast<int>(threadIdx.x % word_bits); }
  // Those of the warp that have elements.
  __device__ int own_words() const {
    const std::int64_t left = (size - (first() - lane()) + word_bits - 1) / word_bits;
    return left < word_bits ? static_cast<int>(left) : word_bits;
  }

  LaunchConfig grid() const {
    return threads_for(ceil_div(size, std::int64_t{word_bits} * word_bits) * word_bits);
  }

  std::int64_t size;
  unsigned* words;
  std::int64_t* starts;  // the marks before each tile, and then all of them
};

template <class T>
__device__ __forceinline__ bool is_set(T element, std::uint64_t magnitude) {
  if constexpr (std::is_same_v<T, Bits128>) {
    return ((element.low | element.high) & magnitude) != 0;
  } else {
    return (element & static_cast<T>(magnitude)) != 0;
  }
}

// Leaves each tile's count in `starts`.
template <class T>
__global__ void mark_kernel(Marks marks, const T* x,
                            __grid_constant__ InPlace<WideIndexer<1>> order,
                            std::uint64_t magnitude) {
  const std::int64_t first = Marks::first();
  unsigned own = 0;
  const auto vote = [&](int word, bool set) {
    const unsigned votes = __ballot_sync(~0U, set);
    if (word == Marks::lane()) own = votes;
  };
  const bool dense = order.rank == 1 && order.strides[0][0] == 1;
  if (dense && first - Marks::lane() + word_bits * word_bits <= marks.size) {
    constexpr int n = sizeof(T) <= 4 ? word_bits : together;
    OPCERT_NO_UNROLL
    for (int word = 0; word < word_bits; word += n) {
      const T* const start = x + (first + word * word_bits);
      Fixed<T, n> elements;
      OPCERT_UNROLL
      for (int k = 0; k < n; ++k) elements[k] = start[k * word_bits];
      OPCERT_UNROLL
      for (int k = 0; k < n; ++k) vote(word + k, is_set(elements[k], magnitude));
    }
  } else {
    OPCERT_NO_UNROLL
    for (int word = 0; word < marks.own_words(); ++word) {
      const std::int64_t at = first + word * word_bits;
      vote(word, at < marks.size && is_set(x[order.offsets(at)[0]], magnitude));
    }
  }
  marks.words[thread_index()] = own;
  const int count = block_prefix(__popc(own)).total;
  if (threadIdx.x == 0) marks.starts[blockIdx.x] = count;
}

// One block turns the counts into starts.
__global__ void start_kernel(std::int64_t* starts, std::int64_t tiles) {
  std::int64_t total = 0;
  for (std::int64_t begin = 0; begin <= tiles; begin += std::int64_t{blockDim.x} * together) {
    const std::int64_t first = begin + threadIdx.x * together;
    Fixed<int, together> counts;
    int sum = 0;
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      counts[k] = first + k < tiles ? static_cast<int>(starts[first + k]) : 0;
      sum += counts[k];
    }
    const Prefix<int> prefix = block_prefix(sum);
    std::int64_t start = total + prefix.before;
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      if (first + k <= tiles) starts[first + k] = start;
      start += counts[k];
    }
    total += prefix.total;
    __syncthreads();
  }
}

// The bits that make an element other than zero: all but the signs of floats.
std::uint64_t magnitude_bits(DType dtype) {
  if (!is_inexact(dtype)) return UINT64_MAX;
  if (dtype == c64) return 0x7FFFFFFF7FFFFFFF;
  return UINT64_MAX >> (65 - 8 * std::min(size_of(dtype), 8));
}

// `x` has elements.
Marks mark(const Call& call, const View& x) {
  call.note_path(marks_path);
  Marks marks{.size = x.numel()};
  const LaunchConfig grid = marks.grid();
  const std::int64_t tiles = grid.blocks.x;
  marks.words = static_cast<unsigned*>(call.scratch(tiles * grid.threads.x * sizeof(unsigned)));
  marks.starts = static_cast<std::int64_t*>(call.scratch((tiles + 1) * sizeof(std::int64_t)));
  WideIndexer<1> order = row_major_indexer<1>(x.shape, {x.strides});
  order.rank = std::max(order.rank, 1);
  visit_size(x.dtype, [&]<class T>(Tag<T>) {
    enqueue(call, mark_kernel<T>, grid, marks, reinterpret_cast<const T*>(x.data), order,
            magnitude_bits(x.dtype));
  });
  const std::int64_t warps = std::min<std::int64_t>(tiles / (word_bits * together) + 1, 32);
  enqueue(call, start_kernel, grid_of(1, warps * word_bits), marks.starts, tiles);
  return marks;
}

// The numbers of a warp's marked elements. All threads of a block make theirs together.
class Numbers {
 public:
  __device__ explicit Numbers(const Marks& marks) : start_(marks.starts[blockIdx.x]) {
    __shared__ Fixed<Word, block_threads> words;
    const unsigned own = marks.words[thread_index()];
    words[threadIdx.x] = {own, block_prefix(__popc(own)).before};
    __syncwarp();
    words_ = &words[threadIdx.x - Marks::lane()];
  }

  // Of this lane's element in one of the words; negative if that has no mark.
  __device__ std::int64_t at(int word) const {
    const Word found = words_[word];
    const unsigned bit = 1U << Marks::lane();
    return (found.marks & bit) != 0 ? start_ + (found.before + __popc(found.marks & (bit - 1)))
                                    : -1;
  }

 private:
  struct alignas(8) Word {
    unsigned marks;
    int before;
  };

  std::int64_t start_;
  const Word* words_;
};

// An element keeps its value if the source has run out.
template <class T>
__global__ void fill_marked(Marks marks, T* out, const T* x, const T* source,
                            std::int64_t available) {
  const Numbers numbers(marks);
  const int words = marks.own_words();
  OPCERT_NO_UNROLL
  for (int word = 0; word < words; word += together) {
    const std::int64_t first = Marks::first() + word * word_bits;
    Fixed<T, together> values{};
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      const std::int64_t at = first + k * word_bits;
      const std::int64_t number = numbers.at(word + k);
      if (at < marks.size)
        values[k] = *(number >= 0 && number < available ? source + number : x + at);
    }
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      if (first + k * word_bits < marks.size) out[first + k * word_bits] = values[k];
    }
  }
}

void masked_scatter(const Call& call) {
  const View source = call.tensor(2);
  const Dims shape = broadcast_shapes(call.tensor(0).shape, call.tensor(1).shape);
  require(call.tensor(1).dtype == boolean, "the mask must be bool");
  require(source.dtype == call.tensor(0).dtype, "source must have the dtype of the input");
  const View out = call.result(source.dtype, shape);
  if (out.numel() == 0) return;
  const Marks marks = mark(call, call.tensor(1).expanded(shape));
  const View x = as_dense(call, call.tensor(0).expanded(shape));
  const View from = share_memory(out, source) ? dense_copy(call, source) : as_dense(call, source);
  const View target = is_dense(out) ? out : scratch_tensor(call, out.dtype, shape);
  visit_size(out.dtype, [&]<class T>(Tag<T>) {
    enqueue(call, fill_marked<T>, marks.grid(), marks, reinterpret_cast<T*>(target.data),
            reinterpret_cast<const T*>(x.data), reinterpret_cast<const T*>(from.data),
            source.numel());
  });
  copy_view(call, out, target);
}

struct Coordinates {
  int rank;
  Fixed<std::int64_t, max_rank> shape;
  Fixed<Divider, max_rank> dividers;  // the same, if there are fewer than 2^31 elements
};

// `out` is row-major.
__global__ void write_marked(Marks marks, __grid_constant__ InPlace<Coordinates> coordinates,
                             std::int64_t* out) {
  const Numbers numbers(marks);
  const int words = marks.own_words();
  OPCERT_NO_UNROLL
  for (int word = 0; word < words; ++word) {
    const std::int64_t number = numbers.at(word);
    if (number < 0) continue;
    std::int64_t* const row = out + number * coordinates.rank;
    const auto write = [&](auto rest, const auto& extents) {
      OPCERT_NO_UNROLL
      for (int dim = coordinates.rank - 1; dim > 0; --dim) row[dim] = split(rest, extents[dim]);
      row[0] = rest;
    };
    const std::int64_t at = Marks::first() + word * word_bits;
    marks.size <= INT32_MAX ? write(static_cast<unsigned>(at), coordinates.dividers)
                            : write(at, coordinates.shape);
  }
}

// The result's shape has to be known on the host, so this waits for the stream.
void nonzero(const Call& call) {
  if (call.integer("as_tuple", 0) != 0) throw Unsupported("there is no kernel for as_tuple");
  const View x = call.tensor(0);
  Marks marks{};
  std::int64_t count = 0;
  if (x.numel() > 0) {
    marks = mark(call, x);
    auto* const stream = static_cast<cudaStream_t>(call.stream());
    check(cudaMemcpyAsync(&count, marks.starts + marks.grid().blocks.x, sizeof(count),
                          cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
  }
  const View out = call.result(i64, {count, x.rank()});
  if (out.numel() == 0) return;
  Coordinates coordinates{.rank = x.rank()};
  for (int dim = 0; dim < x.rank(); ++dim) {
    coordinates.shape[dim] = x.shape[dim];
    if (marks.size <= INT32_MAX) coordinates.dividers[dim] = Divider::by(x.shape[dim]);
  }
  const View target = is_dense(out) ? out : scratch_tensor(call, i64, out.shape);
  enqueue(call, write_marked, marks.grid(), marks, coordinates,
          reinterpret_cast<std::int64_t*>(target.data));
  copy_view(call, out, target);
}

}  // namespace

Family mask_family() {
  return {{{"masked_scatter", masked_scatter}, {"nonzero", nonzero}}, {marks_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
