#include <opcert/harness/execution/returned.h>

#include <opcert/harness/device/machine.h>
#include <opcert/harness/device/traps.h>
#include <opcert/harness/memory/block.h>
#include <opcert/specs/strfmt.h>

#include <cmath>

namespace opcert::detail {
namespace {

// Downloads the pages that the view touches into an image of its span.
bool fetch_view(Runtime& runtime, const std::byte* base, const Layout& layout, DType dtype,
                Array& values, const Workspace::Relay& relay) {
  if (layout.is_contiguous()) {
    const std::int64_t bytes = values.size_bytes();
    if (relay.room == nullptr) return runtime.fetch(values.data(), base, bytes);
    if (!runtime.fetch(values.data(), base, 1) ||
        !runtime.fetch(values.data(), base + bytes - 1, 1))
      return false;
    relay.download(runtime, values.data(), base, bytes, Stream::service);
    runtime.wait(Stream::service);
    return true;
  }
  BlockPlan plan({dtype, layout.span_end(), {}}, {});
  const Layout* const view = &layout;
  plan.thin_out({&view, 1}, 64 * kib);
  if (plan.touched.empty()) plan.touched.push_back({0, plan.bytes});
  const Pages image(plan.bytes, true);
  for (const Extent& extent : plan.touched) {
    if (!runtime.fetch(image.data() + extent.begin, base + extent.begin, extent.size())) {
      return false;
    }
  }
  gather(image.data(), layout, size_of(dtype), 0, values.size(), values.data());
  return true;
}

}  // namespace

std::variant<DType, std::string> checked_dtype(DLDataType type) {
  const std::optional<DType> dtype = dtype_from_dlpack(type.code, type.bits, type.lanes);
  if (dtype) return *dtype;
  return strfmt("has an unknown dtype (DLPack code {}, {} bits, {} lanes)", int{type.code},
                int{type.bits}, type.lanes);
}

std::variant<Layout, std::string> checked_layout(std::int32_t rank, const std::int64_t* shape,
                                                 const std::int64_t* strides) {
  if (rank < 0 || rank > max_rank) return strfmt("has rank {}", rank);
  Layout layout{Dims::filled(rank, 0), Dims::filled(rank, 0)};
  const auto copy = [&] {
    std::copy_n(shape, rank, layout.shape.data());
    if (strides != nullptr) std::copy_n(strides, rank, layout.strides.data());
  };
  if (rank > 0 && (shape == nullptr || !try_reading(std::ref(copy)))) {
    return "has a shape or strides that cannot be read";
  }
  // In floating point, which cannot overflow.
  constexpr double most = most_block_bytes / 16.0;
  double elements = 1;
  double span = 1;
  for (int dim = 0; dim < rank; ++dim) {
    const auto extent = static_cast<double>(layout.shape[dim]);
    elements *= std::max(extent, 1.0);
    if (extent < 0 || elements > most) return strfmt("has shape [{}]", to_string(layout.shape));
    if (extent <= 1) layout.strides[dim] = 0;
    span += (extent - 1) * std::abs(static_cast<double>(layout.strides[dim]));
  }
  if (strides == nullptr || layout.numel() == 0) return Layout::row_major(layout.shape);
  if (span > most) return strfmt("has strides ({})", to_string(layout.strides));
  return Layout::strided(layout.shape, layout.strides);
}

std::int64_t lowest_address(const opcert_tensor& tensor, const Layout& layout, DType dtype,
                            bool own) {
  const std::uint64_t base = own ? 0 : address_of(tensor.dl.data);
  return static_cast<std::int64_t>(base + tensor.dl.byte_offset - layout.offset * size_of(dtype));
}

std::variant<Array, std::string> copy_elements(const opcert_tensor& tensor, const Layout& layout,
                                               DType dtype, Runtime& runtime, const OwnMemory* own,
                                               const Workspace::Relay& relay) {
  Array values(dtype, layout.numel());
  if (values.empty()) return values;
  if (tensor.dl.data == nullptr) return "has a null pointer";
  const std::int64_t lowest = lowest_address(tensor, layout, dtype, own != nullptr);
  const std::int64_t span = layout.span_end() * size_of(dtype);
  const auto copy_from = [&](const std::byte* base) {
    gather(base, layout, size_of(dtype), 0, values.size(), values.data());
  };
  if (own != nullptr) {
    const auto bytes = static_cast<std::int64_t>(tensor.storage_bytes);
    if (bytes <= 0 || bytes > most_block_bytes || lowest < 0 || lowest > bytes - span) {
      return strfmt("lies outside its storage of {} bytes", tensor.storage_bytes);
    }
    const Pages image(bytes, true);
    own->read(tensor.dl.data, image.data(), bytes);
    copy_from(image.data() + lowest);
    return values;
  }
  const auto* base = reinterpret_cast<const std::byte*>(lowest);
  const auto copy = [&] { copy_from(base); };
  const bool copied = lowest > 0 && lowest < (std::int64_t{1} << 62) &&
                      (runtime.is_host() ? try_reading(std::ref(copy))
                                         : fetch_view(runtime, base, layout, dtype, values, relay));
  if (!copied) return "does not lie in memory of this device that can be read";
  return values;
}

}  // namespace opcert::detail
