// copy, and the kernels that do a batch of transfers in one launch.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/packed.h>
#include <opcert/kernels/core/transfer.h>
#include <opcert/kernels/core/walk.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/map.h>
#include <opcert/specs/layout.h>

#include <algorithm>
#include <array>
#include <vector>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* general_path = "copy.general";
constexpr const char* rows_path = "copy.rows";
constexpr const char* tiled_path = "copy.tiled";
constexpr const char* cast_path = "copy.float_cast";
constexpr const char* table_path = "copy.table";

// So many pieces travel as a kernel's parameter; more go through scratch memory.
constexpr int inline_pieces = 8;

// For Walk.
template <class To, class From = To>
struct CastRuns {
  using Out = To;
  template <int>
  using In = From;
  static constexpr int arity = 1;
  static constexpr bool light = true;
  static constexpr int size = sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From);
  static constexpr int width = run_width(size);

  __device__ static bool reads(int /*input*/) { return true; }

  __device__ RunBits<To, width> operator()(RunBits<From, width> run) const {
    if constexpr (std::is_same_v<To, From>) {
      return run;
    } else {
      return same_bits<RunBits<To, width>>(Packed<To>::of(same_bits<Packed<From>>(run).widened()));
    }
  }
};

struct GeneralCopy {
  WideIndexer<2> indexer;
  std::int64_t count;
  void* target;
  const void* source;
  DType target_dtype;
  DType source_dtype;
};

// One transfer, and where its blocks start in the grid.
template <class Work>
struct Piece {
  unsigned first_block;
  Work work;
};

template <class Work>
__device__ __forceinline__ const Piece<Work>& find_piece(const Piece<Work>* pieces, int count) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (pieces[middle].first_block <= blockIdx.x) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return pieces[low];
}

// Each of these has the body of a kernel, and says how many threads a piece needs.

struct General {
  using Work = GeneralCopy;
  static std::int64_t threads(const Work& work) { return work.count; }

  __device__ static void run(const Work& work, unsigned block) {
    const std::int64_t index = std::int64_t{block} * blockDim.x + threadIdx.x;
    if (index >= work.count) return;
    const auto at = work.indexer.offsets(index);
    copy_elements(work.target, at[0], 0, work.target_dtype, work.source, at[1], 0,
                  work.source_dtype, 1);
  }
};

template <class T, bool with_tiles>
struct Fast {
  using Work = Tiling;
  static std::int64_t threads(const Work& work) {
    return std::int64_t{work.total} * (work.staged != 0 ? block_threads : 1);
  }

  __device__ __forceinline__ static void run(const Work& work, unsigned block) {
    if (with_tiles && work.staged != 0) {
      Walk<CastRuns<T>>::tile(work, {}, block);
    } else {
      Walk<CastRuns<T>>::row(work, {}, block * blockDim.x + threadIdx.x);
    }
  }
};

template <class Body>
using InlinePieces = Fixed<Piece<typename Body::Work>, inline_pieces>;

template <class Body>
__global__ void copy_few(__grid_constant__ InPlace<InlinePieces<Body>> pieces, int count) {
  const auto& piece = find_piece(&pieces[0], count);
  Body::run(piece.work, blockIdx.x - piece.first_block);
}

template <class Body>
__global__ void copy_many(const Piece<typename Body::Work>* pieces, int count) {
  const auto& piece = find_piece(pieces, count);
  Body::run(piece.work, blockIdx.x - piece.first_block);
}

template <class Body>
void enqueue_pieces(const Call& call, const std::vector<typename Body::Work>& works,
                    std::size_t shared_bytes = 0) {
  std::int64_t threads = 1;
  for (const auto& work : works) threads = std::max(threads, Body::threads(work));
  threads = std::min<std::int64_t>(threads, block_threads);

  std::vector<Piece<typename Body::Work>> pieces;
  pieces.reserve(works.size());
  std::int64_t blocks = 0;
  for (const auto& work : works) {
    pieces.push_back({static_cast<unsigned>(blocks), work});
    blocks += ceil_div(Body::threads(work), threads);
  }
  const LaunchConfig config = grid_of(blocks, threads, shared_bytes);
  const int count = static_cast<int>(pieces.size());
  if (count > inline_pieces) {
    call.note_path(table_path);
    enqueue(call, copy_many<Body>, config, upload(call, pieces), count);
    return;
  }
  InlinePieces<Body> few{};
  std::copy(pieces.begin(), pieces.end(), &few[0]);
  enqueue(call, copy_few<Body>, config, few, count);
}

Loop loop_of(const Transfer& transfer) {
  return Loop::over(std::array{transfer.target, transfer.source});
}

void copy_general(const Call& call, std::span<const Transfer> transfers) {
  std::vector<GeneralCopy> works;
  for (const Transfer& transfer : transfers) {
    if (transfer.target.numel() == 0) continue;
    const Loop loop = loop_of(transfer);
    works.push_back({WideIndexer<2>::of(loop), loop.numel(), loop.data[0], loop.data[1],
                     transfer.target.dtype, transfer.source.dtype});
  }
  call.note_path(general_path);
  enqueue_pieces<General>(call, works);
}

// The casts of mixed-precision models, between f32 and a 16-bit type, have kernels of their own.
bool copy_float_cast(const Call& call, const Transfer& transfer) {
  const DType to = transfer.target.dtype;
  const DType from = transfer.source.dtype;
  const DType narrow = to == f32 ? from : to;
  if ((to != f32 && from != f32) || (narrow != f16 && narrow != bf16)) return false;
  const Loop loop = loop_of(transfer);
  if (!loop.fits_32_bits()) return false;
  call.note_path(cast_path);
  const Tiling tiling = Tiling::of(loop);
  if (to == f16) enqueue_walk(call, tiling, CastRuns<__half, float>{});
  if (to == bf16) enqueue_walk(call, tiling, CastRuns<__nv_bfloat16, float>{});
  if (from == f16) enqueue_walk(call, tiling, CastRuns<float, __half>{});
  if (from == bf16) enqueue_walk(call, tiling, CastRuns<float, __nv_bfloat16>{});
  return true;
}

void copy(const Call& call) {
  const View out = call.out();
  const Transfer transfer{out, call.tensor(0).expanded(out.shape)};
  if (out.dtype != transfer.source.dtype &&
      (is_packed(out.dtype) || is_packed(transfer.source.dtype))) {
    throw Refused("a packed dtype has no casts");
  }
  if (out.numel() == 0) return;
  check_aliasing(out, transfer.source);
  if (!copy_float_cast(call, transfer)) copy_views(call, {&transfer, 1});
}

}  // namespace

void copy_views(const Call& call, std::span<const Transfer> transfers) {
  std::vector<Tiling> tilings;
  unsigned shared_bytes = 0;
  for (const Transfer& transfer : transfers) {
    if (transfer.target.numel() == 0) continue;
    const Loop loop = loop_of(transfer);
    if (transfer.target.dtype != transfer.source.dtype || !loop.fits_32_bits()) {
      copy_general(call, transfers);
      return;
    }
    tilings.push_back(Tiling::of(loop));
    shared_bytes = std::max(shared_bytes, tilings.back().shared_bytes);
  }
  if (tilings.empty()) return;
  call.note_path(shared_bytes > 0 ? tiled_path : rows_path);
  visit_size(transfers[0].target.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if (shared_bytes > 0) {
      enqueue_pieces<Fast<T, true>>(call, tilings, shared_bytes);
    } else {
      enqueue_pieces<Fast<T, false>>(call, tilings);
    }
  });
}

View scratch_tensor(const Call& call, DType dtype, const Dims& shape) {
  const std::int64_t bytes = std::max<std::int64_t>(shape.product(), 1) * size_of(dtype);
  return {static_cast<char*>(call.scratch(bytes)), dtype, shape, Layout::row_major(shape).strides};
}

void copy_view(const Call& call, const View& target, const View& source) {
  const Transfer transfer{target, source};
  if (!same_elements(target, source)) copy_views(call, {&transfer, 1});
}

View dense_copy(const Call& call, const View& source) {
  const View copy = scratch_tensor(call, source.dtype, source.shape);
  copy_view(call, copy, source);
  return copy;
}

View as_dense(const Call& call, const View& view) {
  return is_dense(view) ? view : dense_copy(call, view);
}

Family copy_family() {
  return {{{"copy", copy, known_dtypes}},
          {general_path, rows_path, tiled_path, cast_path, table_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
